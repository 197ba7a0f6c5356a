//! Lengths of time, sizes and cron expressions.

use crate::flow::Duration;

const DAY_MS: f64 = 86_400_000.0;
const TIME_UNITS: [(&str, f64); 7] = [
    ("ns nano nanos nanosecond nanoseconds", 1e-6),
    ("ms milli millis millisecond milliseconds", 1.0),
    ("s sec secs second seconds", 1e3),
    ("m min mins minute minutes", 6e4),
    ("h hr hrs hour hours", 3.6e6),
    ("d day days", DAY_MS),
    ("w wk wks week weeks", 7.0 * DAY_MS),
];
/// The longest duration that a flow takes.
const MAX_MS: f64 = 36_500.0 * DAY_MS;
/// NiFi's `KB` is our `KiB`.
const SIZE_UNITS: [(&str, &str); 5] =
    [("b", "B"), ("kb", "KiB"), ("mb", "MiB"), ("gb", "GiB"), ("tb", "TiB")];
const DAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

fn split(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, text[end..].trim().to_lowercase()))
}

pub(in crate::import) fn millis(text: &str) -> Option<u64> {
    let (number, unit) = split(text)?;
    let found = TIME_UNITS.iter().find(|(names, _)| names.split(' ').any(|name| name == unit));
    let factor = found.map(|it| it.1).or((number == 0.0).then_some(0.0))?;
    Some((number * factor).min(MAX_MS).ceil() as u64)
}

pub(in crate::import) fn bytes(text: &str) -> Option<u64> {
    let (number, unit) = split(text)?;
    let power = SIZE_UNITS.iter().position(|it| it.0 == unit).or((number == 0.0).then_some(0))?;
    Some((number * 1024_f64.powi(power as i32)) as u64)
}

pub(in crate::import) fn duration(millis: u64) -> String {
    Duration::from_millis(millis).to_string()
}

pub(in crate::import) fn size(bytes: u64) -> String {
    let power = (bytes.trailing_zeros() / 10).min(4);
    format!("{} {}", bytes >> (10 * power), SIZE_UNITS[power as usize].1)
}

/// NiFi 1 counts the days of the week from 1, as Quartz does, and NiFi 2 from 0.
pub(in crate::import) fn cron(text: &str, counts_from: usize) -> Option<String> {
    let fields: Vec<_> = text.split_whitespace().collect();
    let (fields, year) = fields.split_at_checked(6)?;
    let ranges = [(0, 59), (0, 59), (0, 23), (1, 31), (1, 12), (0, 6)];
    let mut ours = Vec::new();
    for (at, (field, (first, last))) in fields.iter().zip(ranges).enumerate() {
        let item = |item: &str| {
            let (range, step) = item.split_at(item.find(['/', '#']).unwrap_or(item.len()));
            let day = |day: &str| match day.parse::<usize>() {
                Ok(number) if at == 5 => {
                    Some(DAYS[number.checked_sub(counts_from)? % 7].to_owned())
                }
                _ if at == 5 && day.contains(|c: char| c.is_ascii_digit()) => None,
                _ => Some(day.replace('?', "*")),
            };
            let mut range = range.split('-').map(day).collect::<Option<Vec<_>>>()?.join("-");
            if step.starts_with('/') && !range.contains(['*', '-']) {
                let is_first = range.parse() == Ok(first);
                range = if is_first { "*".into() } else { format!("{range}-{last}") };
            }
            Some(range + step)
        };
        ours.push(field.split(',').map(item).collect::<Option<Vec<_>>>()?.join(","));
    }
    matches!(year, [] | ["*" | "?"]).then(|| ours[usize::from(ours[0] == "0")..].join(" "))
}
