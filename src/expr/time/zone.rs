//! Time zones and offsets, by the names that Java takes and gives.
//!
//! The rules come from the database in the binary, so that every machine gives the same result.

use jiff::civil::{DateTime, datetime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use super::Time;
use super::read::starts_with;
use crate::expr::args::Compile;
use crate::expr::error::quote;
use crate::model::time::SECOND;

/// The abbreviations that `z` reads, each with its zone and the name that `zzzz` writes.
const NAMES: &[(&str, &str, &str)] = &[
    ("UTC", "UTC", "Coordinated Universal Time"),
    ("GMT", "GMT", "Greenwich Mean Time"),
    ("BST", "Europe/London", "British Summer Time"),
    ("WET", "Europe/Lisbon", "Western European Standard Time"),
    ("WEST", "Europe/Lisbon", "Western European Summer Time"),
    ("CET", "Europe/Paris", "Central European Standard Time"),
    ("CEST", "Europe/Paris", "Central European Summer Time"),
    ("EET", "Europe/Bucharest", "Eastern European Standard Time"),
    ("EEST", "Europe/Bucharest", "Eastern European Summer Time"),
    ("MSK", "Europe/Moscow", "Moscow Standard Time"),
    ("IST", "Asia/Kolkata", "India Standard Time"),
    ("HKT", "Asia/Hong_Kong", "Hong Kong Standard Time"),
    ("JST", "Asia/Tokyo", "Japan Standard Time"),
    ("KST", "Asia/Seoul", "Korean Standard Time"),
    ("AEST", "Australia/Sydney", "Australian Eastern Standard Time"),
    ("AEDT", "Australia/Sydney", "Australian Eastern Daylight Time"),
    ("NZST", "Pacific/Auckland", "New Zealand Standard Time"),
    ("NZDT", "Pacific/Auckland", "New Zealand Daylight Time"),
    ("EST", "America/New_York", "Eastern Standard Time"),
    ("EDT", "America/New_York", "Eastern Daylight Time"),
    ("CST", "America/Chicago", "Central Standard Time"),
    ("CDT", "America/Chicago", "Central Daylight Time"),
    ("MST", "America/Denver", "Mountain Standard Time"),
    ("MDT", "America/Denver", "Mountain Daylight Time"),
    ("PST", "America/Los_Angeles", "Pacific Standard Time"),
    ("PDT", "America/Los_Angeles", "Pacific Daylight Time"),
    ("AKST", "America/Anchorage", "Alaska Standard Time"),
    ("AKDT", "America/Anchorage", "Alaska Daylight Time"),
    ("HST", "Pacific/Honolulu", "Hawaii-Aleutian Standard Time"),
];

/// Java's limit for an offset, in seconds.
const MAX_OFFSET_SECONDS: i32 = 18 * 3600;

#[derive(Clone, Debug)]
pub(in crate::expr) struct Zone {
    rules: TimeZone,
    /// The name of a fixed offset. Other zones know their own.
    fixed: Option<String>,
}

impl Zone {
    pub const UTC: Self = Self { rules: TimeZone::UTC, fixed: None };

    /// A zone's id, or an offset with an optional `UTC`, `GMT` or `UT` before it.
    fn named(name: &str) -> Option<Self> {
        let prefix = ["UTC", "GMT", "UT"].into_iter().find(|prefix| name.starts_with(prefix));
        let prefix = prefix.unwrap_or_default();
        let seconds = match &name[prefix.len()..] {
            "" if !prefix.is_empty() => 0,
            "Z" if prefix.is_empty() => 0,
            offset if offset.starts_with(['+', '-']) => whole_offset(offset)?,
            _ => {
                let rules = TimeZoneDatabase::bundled().get(name).ok()?;
                return (!rules.is_unknown()).then_some(Self { rules, fixed: None });
            }
        };
        let id = match (prefix, seconds) {
            ("", 0) => "Z".to_owned(),
            (_, 0) => prefix.to_owned(),
            _ => format!("{prefix}{}", offset_text(seconds, ":", true)),
        };
        Some(Self { rules: Offset::from_seconds(seconds).ok()?.to_time_zone(), fixed: Some(id) })
    }

    /// The zone whose id or name starts `text`, and the length of that.
    pub(super) fn starting(text: &str) -> Option<(Self, usize)> {
        const MAX_ID_BYTES: usize = 40;
        let is_part = |b: &u8| b.is_ascii_alphanumeric() || b"/_+-:".contains(b);
        let word = text.bytes().take(MAX_ID_BYTES).take_while(is_part).count();
        if let Some((_, id, long)) = NAMES.iter().find(|(.., long)| starts_with(text, long)) {
            return Some((Self::named(id)?, long.len()));
        }
        (1..=word).rev().find_map(|length| {
            let name = &text[..length];
            let known = NAMES.iter().find(|(short, ..)| short.eq_ignore_ascii_case(name));
            Some((Self::named(known.map_or(name, |(_, id, _)| id))?, length))
        })
    }

    pub(super) fn id(&self) -> &str {
        self.fixed.as_deref().or(self.rules.iana_name()).unwrap_or("UTC")
    }

    /// Its offset at `time`, in seconds.
    pub(super) fn offset_at(&self, time: Time) -> i32 {
        self.rules.to_offset(nearest_timestamp(time)).seconds()
    }

    /// What its clocks show `nanos` after 1970, which may be past the end of the calendar in UTC.
    pub fn local_at_end(&self, nanos: i128) -> Option<Time> {
        Time::from_nanos(nanos + i128::from(self.offset_at(Time(DateTime::MAX))) * SECOND)
    }

    /// The offset of a clock that shows `local`, and whether a clock ever does. Where clocks
    /// change, it is the offset before the change.
    pub(super) fn offset_of(&self, local: DateTime) -> (i32, bool) {
        match self.rules.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => (offset.seconds(), true),
            AmbiguousOffset::Fold { before, .. } => (before.seconds(), true),
            AmbiguousOffset::Gap { before, .. } => (before.seconds(), false),
        }
    }

    /// The offset for which it uses `abbreviation`: at `local`, or else in the other season, or else
    /// in a recent year.
    fn offset_called(&self, abbreviation: &str, local: DateTime) -> Option<i32> {
        const RECENT: [DateTime; 2] =
            [datetime(2020, 1, 15, 0, 0, 0, 0), datetime(2020, 7, 15, 0, 0, 0, 0)];
        let utc = local.saturating_sub(SignedDuration::from_secs(self.offset_of(local).0.into()));
        let nearby =
            [0, 1, -182, 182].map(|days| utc.saturating_add(SignedDuration::from_hours(days * 24)));
        nearby.into_iter().chain(RECENT).find_map(|time| {
            let info = self.rules.to_offset_info(nearest_timestamp(Time(time)));
            info.abbreviation().eq_ignore_ascii_case(abbreviation).then(|| info.offset().seconds())
        })
    }

    /// Its abbreviation at `time`, or its `long` name. A zone that has none gives its offset.
    pub(super) fn name_at(&self, time: Time, long: bool) -> String {
        let info = self.rules.to_offset_info(nearest_timestamp(time));
        let short = self.fixed.as_deref().unwrap_or(info.abbreviation());
        // Zones far apart share abbreviations, such as `CST`, so the offset must agree too.
        let is_ours = |id: &str| {
            Self::named(id).is_some_and(|zone| zone.offset_at(time) == info.offset().seconds())
        };
        match NAMES.iter().find(|(name, id, _)| long && *name == short && is_ours(id)) {
            Some((.., name)) => (*name).to_owned(),
            None if self.fixed.is_some() || !(long || short.starts_with(['+', '-'])) => {
                short.to_owned()
            }
            None => format!("GMT{}", offset_text(info.offset().seconds(), ":", true)),
        }
    }
}

/// What a text says of its zone.
#[derive(Clone)]
pub(super) enum ZoneName<'t> {
    Zone(Zone),
    /// Such as `EST`, which is one offset in any season, but not the same one in every country.
    Abbreviation(&'t str),
    /// Such as `Eastern Standard Time`, by its abbreviation.
    Long(&'static str),
}

impl<'t> ZoneName<'t> {
    /// The name that starts `text`, and its length.
    pub fn starting(text: &'t str) -> Option<(Self, usize)> {
        if let Some((short, _, long)) = NAMES.iter().find(|(.., long)| starts_with(text, long)) {
            return Some((Self::Long(short), long.len()));
        }
        let letters = text.bytes().take_while(u8::is_ascii_alphabetic).count();
        let is_abbreviation = (3..=5).contains(&letters);
        match Zone::starting(text) {
            Some((zone, length)) if length > letters || !is_abbreviation => {
                Some((Self::Zone(zone), length))
            }
            _ => is_abbreviation.then(|| (Self::Abbreviation(&text[..letters]), letters)),
        }
    }

    /// As [`Zone::offset_of`]. An abbreviation that `home` uses has the meaning that it has there.
    /// `None` if the abbreviation is unknown.
    pub fn offset_of(&self, local: DateTime, home: &Zone) -> Option<(i32, bool)> {
        let usual = |short: &str| {
            let known = NAMES.iter().find(|(name, ..)| name.eq_ignore_ascii_case(short));
            let zone = Zone::named(known.map_or(short, |(_, id, _)| id))?;
            Some(zone.offset_called(short, local).map_or(zone.offset_of(local), |it| (it, true)))
        };
        match self {
            Self::Zone(zone) => Some(zone.offset_of(local)),
            Self::Long(short) => usual(short),
            Self::Abbreviation(short) => {
                home.offset_called(short, local).map(|it| (it, true)).or_else(|| usual(short))
            }
        }
    }
}

impl Compile for Zone {
    fn compile(name: &str) -> Result<Self, String> {
        let hint = "such as `Europe/Paris`, `UTC` or `+09:00`";
        Self::named(name).ok_or_else(|| format!("{} is not a time zone, {hint}", quote(name)))
    }
}

fn nearest_timestamp(time: Time) -> Timestamp {
    let end = if time.0.year() < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_second(time.millis().div_euclid(1000)).unwrap_or(end)
}

/// `+9`, `+09`, `+0930`, `+09:30` or `+09:30:15`, in seconds.
fn whole_offset(text: &str) -> Option<i32> {
    match text.as_bytes() {
        [sign, hour @ b'0'..=b'9'] => {
            Some(i32::from(hour - b'0') * if *sign == b'-' { -3600 } else { 3600 })
        }
        _ => read_offset(text, if text.contains(':') { ":" } else { "" })
            .filter(|(_, length)| *length == text.len())
            .map(|(seconds, _)| seconds),
    }
}

/// The offset that starts `text`, in seconds, and its length. Minutes and seconds are optional.
pub(super) fn read_offset(text: &str, separator: &str) -> Option<(i32, usize)> {
    let pair = |text: &str| match text.as_bytes() {
        [tens @ b'0'..=b'5', ones @ b'0'..=b'9', ..] => {
            Some(i32::from((tens - b'0') * 10 + (ones - b'0')))
        }
        _ => None,
    };
    let mut seconds = pair(text.strip_prefix(['+', '-'])?)? * 3600;
    let mut length = "+00".len();
    for unit in [60, 1] {
        let Some(count) = text[length..].strip_prefix(separator).and_then(pair) else { break };
        seconds += count * unit;
        length += separator.len() + 2;
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (seconds <= MAX_OFFSET_SECONDS).then_some((sign * seconds, length))
}

/// Hours and minutes with a sign, then the seconds if they are wanted and not zero.
pub(super) fn offset_text(seconds: i32, separator: &str, with_seconds: bool) -> String {
    let sign = if seconds < 0 { '-' } else { '+' };
    let n = seconds.abs();
    let text = format!("{sign}{:02}{separator}{:02}", n / 3600, n / 60 % 60);
    if with_seconds && n % 60 != 0 { format!("{text}{separator}{:02}", n % 60) } else { text }
}
