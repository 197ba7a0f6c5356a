//! The header of RFC 3164, as senders write it. Each part may be missing, and whatever is not
//! recognised stays in the body.

use std::net::Ipv6Addr;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::{self, TimeZone};

use super::message::{Message, number, rfc_3339};
use crate::expr::MOST_AHEAD;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
/// The abbreviations that stand for one offset, in hours. `CST`, `IST` and `BST` do not.
const ZONES: [(i8, &[&str]); 11] = [
    (-8, &["PST"]),
    (-7, &["PDT", "MST"]),
    (-6, &["MDT"]),
    (-5, &["EST", "CDT"]),
    (-4, &["EDT"]),
    (0, &["UTC", "GMT", "WET"]),
    (1, &["CET", "WEST"]),
    (2, &["CEST", "EET"]),
    (3, &["EEST", "MSK"]),
    (9, &["JST", "KST"]),
    (10, &["AEST"]),
];
/// Formats whose name and colon look like a tag, but are the start of the body.
const EVENT_FORMATS: [&str; 2] = ["CEF", "LEEF"];
/// After Cisco's counter: a host, a sequence number and the time since the start, at most.
const MOST_CISCO_PARTS: usize = 3;

/// Reads what follows the priority. `zone` is that of a time which names none.
pub(super) fn read<'a>(text: &'a str, now: Timestamp, zone: &TimeZone) -> Message<'a> {
    let mut header = cisco(text, now, zone)
        .or_else(|| dated(text, now, zone))
        .unwrap_or(Message { body: text, ..Message::default() });
    if let Some((app, process, body)) = tag(header.body) {
        header.app = Some(app);
        header.process = process;
        header.body = body;
    }
    header
}

/// A time, and perhaps a host.
fn dated<'a>(text: &'a str, now: Timestamp, zone: &TimeZone) -> Option<Message<'a>> {
    let (time, rest) = time(text, now, zone)?;
    let (hostname, body) = match word(rest) {
        (host, after) if is_host(host) => (Some(host), after.strip_prefix(": ").unwrap_or(after)),
        _ => (None, rest),
    };
    Some(Message { time: Some(time), hostname, body, ..Message::default() })
}

/// `123: router: 000045: *Mar  1 18:46:11.123 UTC: %SYS-5-CONFIG_I: text`. A counter, which may be
/// empty, leads it, and the time or the `%` tells it from a body that starts with a number.
fn cisco<'a>(text: &'a str, now: Timestamp, zone: &TimeZone) -> Option<Message<'a>> {
    let is_counter = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let (_, mut rest) = text.split_once(": ").filter(|(counter, _)| is_counter(counter))?;
    let mut hostname = None;
    for _ in 0..=MOST_CISCO_PARTS {
        // A star or a dot marks a clock that is not synchronised.
        if let Some((time, body)) = time(rest.trim_start_matches(['*', '.', ' ']), now, zone) {
            return Some(Message { time: Some(time), hostname, body, ..Message::default() });
        } else if rest.starts_with('%') {
            return Some(Message { hostname, body: rest, ..Message::default() });
        }
        let part;
        (part, rest) = rest.split_once(": ").filter(|(part, _)| !part.contains(' '))?;
        let is_count = part.starts_with(|c: char| c.is_ascii_digit()) && !part.contains(['.', '-']);
        hostname = hostname.or(Some(part).filter(|part| !is_count && is_host(part)));
    }
    None
}

/// The text up to the first space, and what follows that space.
fn word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn is_host(word: &str) -> bool {
    let is_name = word.chars().all(|c| c.is_alphanumeric() || ".-_".contains(c));
    let address = word.split('%').next().unwrap_or_default();
    !word.is_empty() && (is_name || address.parse::<Ipv6Addr>().is_ok())
}

/// The time at the start of `text`, and the text after it.
fn time<'a>(text: &'a str, now: Timestamp, zone: &TimeZone) -> Option<(Timestamp, &'a str)> {
    let (first, after) = word(text);
    let stamped = rfc_3339(first.trim_end_matches(':')).map(|time| (time, after));
    stamped.or_else(|| local_time(text, now, zone))
}

/// `Mar  2 10:00:00`, perhaps with a year before the month or the time, and a zone and a colon after
/// it. Without a year it is the latest such time that is no more than [`MOST_AHEAD`] after `now`.
fn local_time<'a>(text: &'a str, now: Timestamp, zone: &TimeZone) -> Option<(Timestamp, &'a str)> {
    let (first_year, rest) = year(text);
    let (month, rest) = word(rest);
    let month = MONTHS.iter().position(|name| name.eq_ignore_ascii_case(month))? as i8 + 1;
    let (day, rest) = word(rest.trim_start_matches(' '));
    let day = number(day, 2)? as i8;
    let this_year = zone.to_datetime(now).year();
    let (second_year, rest) = year(rest);
    let years = first_year.or(second_year).map_or(this_year - 1..=this_year + 1, |it| it..=it);
    let (clock, rest) = word(rest);
    let time: Time =
        Some(clock.trim_end_matches(':')).filter(|it| it.contains(':'))?.parse().ok()?;
    let (named, rest) = zone_name(rest).filter(|_| !clock.ends_with(':')).unwrap_or(("", rest));
    let offset = ZONES.iter().find(|(_, names)| names.contains(&named));
    let dates = years.filter_map(|year| Date::new(year, month, day).ok());
    let times = dates.map(|date| date.to_datetime(time)).filter_map(|local| {
        let in_zone = zone.to_timestamp(local).ok()?;
        match offset {
            Some((hours, _)) if zone.to_offset_info(in_zone).abbreviation() != named => {
                tz::offset(*hours).to_timestamp(local).ok()
            }
            _ => Some(in_zone),
        }
    });
    let distance = |time: &Timestamp| {
        let ahead = time.duration_since(now);
        (ahead > MOST_AHEAD, ahead.abs())
    };
    Some((times.min_by_key(distance)?, rest))
}

/// The year at the start of `text`, if there is one, and the text after it.
fn year(text: &str) -> (Option<i16>, &str) {
    match word(text) {
        (year, after) if let Some(year @ 1000..) = number(year, 4) => (Some(year), after),
        _ => (None, text),
    }
}

/// A zone such as `UTC: `. An unknown name could be a tag, unless Cisco's `%` follows.
fn zone_name(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.split_once(": ")?;
    let is_known = ZONES.iter().any(|(_, names)| names.contains(&name));
    let is_capitals = name.bytes().all(|byte| byte.is_ascii_uppercase());
    (is_known || is_capitals && rest.starts_with('%')).then_some((name, rest))
}

/// The program, its process and the body, from `name:`, `name[7]:` or `name[7]` at the start.
fn tag(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (app, rest) = text.split_at(text.find([':', '[', ' ', '"'])?);
    let (process, rest) = match rest.strip_prefix('[') {
        Some(rest) => {
            let (process, rest) = rest.split_once(']').filter(|it| !it.0.contains(' '))?;
            (Some(process), rest.strip_prefix(':').unwrap_or(rest))
        }
        None => (None, rest.strip_prefix(':')?),
    };
    let is_name = app.contains(|c: char| !c.is_ascii_digit()) && !EVENT_FORMATS.contains(&app);
    // With no space after it, it may well be the start of a URL, a path or `key=value`.
    let is_plain = app.chars().all(|c| c.is_alphanumeric() || "%./-_".contains(c))
        && (process.is_some() || !rest.starts_with(['/', '\\', ':']));
    let body = rest.strip_prefix(' ').or((is_plain || rest.is_empty()).then_some(rest))?;
    is_name.then_some((app, process, body))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_with_no_year_is_the_latest_that_is_not_far_ahead() {
        let paris = TimeZone::get("Europe/Paris").unwrap();
        for (now, text, expected) in [
            ("2027-01-01T00:00:05Z", "Dec 31 23:59:59", "2026-12-31T22:59:59Z"),
            ("2026-12-31T22:59:00Z", "Jan  1 00:00:01", "2026-12-31T23:00:01Z"),
            ("2026-12-31T12:00:00Z", "Jun 14 16:53:33", "2026-06-14T14:53:33Z"),
            ("2028-03-01T00:00:00Z", "Feb 29 12:00:00.5", "2028-02-29T11:00:00.5Z"),
            ("2026-07-01T00:00:00Z", "Jul 01 2019 02:00:00:", "2019-07-01T00:00:00Z"),
        ] {
            let (time, _) = local_time(text, now.parse().unwrap(), &paris).unwrap();
            assert_eq!(time.to_string(), expected);
        }
    }
}
