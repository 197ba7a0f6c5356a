//! Writes a time by a pattern.

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::pattern::{DatePattern, Item};
use super::zone::offset_text;
use super::{Time, Zone};

impl DatePattern {
    /// `time` as a clock in `zone` shows it, unless that is outside the calendar.
    pub fn write(&self, time: Time, zone: &Zone) -> Option<String> {
        let offset = zone.offset_at(time);
        let Time(local) = time.plus(SignedDuration::from_secs(offset.into()))?;
        Some(self.write_parts(local, offset, time, zone))
    }

    /// `local` as it is, with the offset and the name that `zone` has then.
    pub fn write_local(&self, local: DateTime, zone: &Zone) -> String {
        let (offset, _) = zone.offset_of(local);
        let time = Time(local.saturating_sub(SignedDuration::from_secs(offset.into())));
        self.write_parts(local, offset, time, zone)
    }

    fn write_parts(&self, local: DateTime, offset: i32, time: Time, zone: &Zone) -> String {
        let mut out = String::with_capacity(self.items.len() * 3);
        let mut pad = 0_usize;
        for item in &self.items {
            let start = out.len();
            match *item {
                Item::Literal(c) => out.push(c),
                Item::Number { field, width, .. } => push_number(&mut out, field.of(local), width),
                Item::ShortYear(field) => push_number(&mut out, field.of(local).abs() % 100, 2),
                Item::Fraction(digits) => {
                    push_number(&mut out, local.subsec_nanosecond().into(), 9);
                    out.truncate(start + digits);
                }
                Item::Name { field, style } => {
                    let (first, names) = field.names();
                    out.extend(names[style].split(',').nth((field.of(local) - first) as usize));
                }
                Item::Offset { zero, .. } if offset == 0 => out.push_str(zero),
                Item::Offset { count, .. } => {
                    let separator = if matches!(count, 3 | 5) { ":" } else { "" };
                    let text = offset_text(offset, separator, count > 3);
                    out.push_str(text.strip_suffix("00").filter(|_| count == 1).unwrap_or(&text));
                }
                Item::GmtOffset { full } => push_gmt(&mut out, offset, full),
                Item::ZoneId => out.push_str(zone.id()),
                Item::ZoneName { long } => out.push_str(&zone.name_at(time, long)),
                Item::Pad(width) => {
                    pad = width;
                    continue;
                }
                Item::Open | Item::Close => {}
            }
            let missing = std::mem::take(&mut pad).saturating_sub(out.len() - start);
            out.insert_str(start, &" ".repeat(missing));
        }
        out
    }
}

fn push_number(out: &mut String, n: i64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(n.unsigned_abs());
    if n < 0 {
        out.push('-');
    }
    out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

fn push_gmt(out: &mut String, offset: i32, full: bool) {
    out.push_str("GMT");
    if offset == 0 {
        return;
    }
    let text = offset_text(offset, ":", true);
    if full {
        return out.push_str(&text);
    }
    let (sign, rest) = text.split_at(1);
    let rest = rest.strip_suffix(":00").unwrap_or(rest);
    out.extend([sign, rest.strip_prefix('0').unwrap_or(rest)]);
}
