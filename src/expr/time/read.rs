//! Reads the fields of a date by a pattern, as NiFi does: in any case, and with numbers of any
//! width wherever something else marks their end.

use super::Zone;
use super::pattern::{DatePattern, Field, Item};
use super::zone::{ZoneName, read_offset};
use crate::expr::Mode;

/// Under strict rules, two digits from this on are a year of the 1900s, as in POSIX's `strptime`.
const PIVOT: i64 = 69;

/// What a text says, before it is known to make sense.
#[derive(Clone, Default)]
pub(super) struct DateFields<'t> {
    values: [Option<(Field, i64)>; Field::COUNT],
    pub offset: Option<i32>,
    pub zone: Option<ZoneName<'t>>,
}

impl DateFields<'_> {
    pub fn get(&self, field: Field) -> Option<i64> {
        self.values[field as usize].map(|(_, value)| value)
    }

    pub fn all(&self) -> impl Iterator<Item = (Field, i64)> {
        self.values.iter().flatten().copied()
    }

    pub fn has_any(&self, fields: &[Field]) -> bool {
        fields.iter().any(|field| self.get(*field).is_some())
    }

    /// Fails if the text has already given `field` another value.
    fn set(&mut self, field: Field, value: i64) -> Option<()> {
        (self.values[field as usize].get_or_insert((field, value)).1 == value).then_some(())
    }
}

impl DatePattern {
    /// The fields of `text`, if all of it fits.
    pub(super) fn fields<'t>(&self, mut text: &'t str, mode: Mode) -> Option<DateFields<'t>> {
        let mut fields = DateFields::default();
        // For each open `[`, what to go back to if its section does not fit.
        let mut saved = Vec::new();
        let mut index = 0;
        while let Some(item) = self.items.get(index) {
            match item {
                Item::Open => saved.push((text, fields.clone())),
                Item::Close => _ = saved.pop(),
                _ => match self.read_item(index, text, &mut fields, mode) {
                    Some(length) => text = &text[length..],
                    None => {
                        (text, fields) = saved.pop()?;
                        index = self.end_of_section(index)?;
                    }
                },
            }
            index += 1;
        }
        text.is_empty().then_some(fields)
    }

    fn end_of_section(&self, from: usize) -> Option<usize> {
        let mut depth = 1;
        (from..self.items.len()).find(|&index| {
            match self.items[index] {
                Item::Open => depth += 1,
                Item::Close => depth -= 1,
                _ => {}
            }
            depth == 0
        })
    }

    /// Reads item `index` from the start of `text`, and gives the bytes that it took.
    fn read_item<'t>(
        &self,
        index: usize,
        text: &'t str,
        fields: &mut DateFields<'t>,
        mode: Mode,
    ) -> Option<usize> {
        match self.items[index] {
            Item::Literal(wanted) => {
                let found = text.chars().next()?;
                found.to_lowercase().eq(wanted.to_lowercase()).then(|| found.len_utf8())
            }
            Item::Number { field, width, .. } => {
                let (value, length) = self.read_number(index, text)?;
                // `03/04/24` is not in the year 24.
                let is_short = Field::YEARS.contains(&field) && length < width.clamp(3, 4);
                if is_short && mode == Mode::Strict {
                    return None;
                }
                fields.set(field, value).map(|()| length)
            }
            Item::ShortYear(field) => {
                let (value, length) = self.read_number(index, text)?;
                let century = match (length, mode) {
                    (2, Mode::Strict) if value >= PIVOT => 1900,
                    (2, _) => 2000,
                    (4.., _) | (_, Mode::Lenient) => 0,
                    (_, Mode::Strict) => return None,
                };
                fields.set(field, century + value).map(|()| length)
            }
            Item::Fraction(_) => match digits(text).min(9) {
                0 => Some(0),
                length => {
                    let nanos = text[..length].parse::<i64>().ok()? * 10_i64.pow(9 - length as u32);
                    fields.set(Field::Nano, nanos).map(|()| length)
                }
            },
            Item::Name { field, .. } => {
                let (value, length) =
                    read_name(field, text).or_else(|| self.read_number(index, text))?;
                fields.set(field, value).map(|()| length)
            }
            Item::Offset { count, zero } => {
                let separator = if matches!(count, 3 | 5) { ":" } else { "" };
                let (seconds, length) = read_offset(text, separator)
                    .or_else(|| starts_with(text, zero).then_some((0, zero.len())))?;
                fields.offset = Some(seconds);
                Some(length)
            }
            Item::GmtOffset { .. } => {
                let (seconds, length) = read_gmt(text)?;
                fields.offset = Some(seconds);
                Some(length)
            }
            Item::ZoneName { .. } if mode == Mode::Strict => {
                let (name, length) = ZoneName::starting(text)?;
                fields.zone = Some(name);
                Some(length)
            }
            Item::ZoneId | Item::ZoneName { .. } => {
                let (zone, length) = Zone::starting(text)?;
                fields.zone = Some(ZoneName::Zone(zone));
                Some(length)
            }
            Item::Pad(width) => Some(text.bytes().take(width).take_while(|b| *b == b' ').count()),
            Item::Open | Item::Close => Some(0),
        }
    }

    /// In a run of numbers with nothing between them, as in `yyyyMMdd`, those of fixed width take
    /// just that, and the first takes what they leave.
    fn read_number(&self, index: usize, text: &str) -> Option<(i64, usize)> {
        const MAX_DIGITS: usize = 18;
        let fixed_width = |item: &Item| match *item {
            Item::Number { width, fixed: true, .. } | Item::Fraction(width) => Some(width),
            Item::ShortYear(_) => Some(2),
            _ => None,
        };
        let is_number = |item: &Item| matches!(item, Item::Number { .. } | Item::ShortYear(_));
        let item = &self.items[index];
        let in_run = self.items[..index].last().is_some_and(is_number)
            || self
                .items
                .get(index + 1)
                .is_some_and(|next| is_number(next) || fixed_width(next).is_some());
        let length = match fixed_width(item) {
            Some(width) if in_run => (digits(text) >= width).then_some(width)?,
            width => {
                let after = self.items[index + 1..].iter().take(MAX_DIGITS);
                let reserved: usize = after.map_while(fixed_width).sum();
                let sign = usize::from(width.is_none() && text.starts_with(['+', '-']));
                let found = digits(&text[sign..]);
                sign + found.saturating_sub(reserved).clamp(found.min(1), MAX_DIGITS)
            }
        };
        Some((text[..length].parse().ok()?, length))
    }
}

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

pub(super) fn starts_with(text: &str, start: &str) -> bool {
    text.get(..start.len()).is_some_and(|found| found.eq_ignore_ascii_case(start))
}

/// The full or short name of one of `field`'s values, whichever the pattern asks for.
fn read_name(field: Field, text: &str) -> Option<(i64, usize)> {
    let (first, [short, full, _]) = field.names();
    [full, short]
        .into_iter()
        .flat_map(|names| (first..).zip(names.split(',')))
        .find(|(_, name)| starts_with(text, name))
        .map(|(value, name)| (value, name.len()))
}

/// `GMT`, `GMT+8` or `GMT+08:30`.
fn read_gmt(text: &str) -> Option<(i32, usize)> {
    let rest = starts_with(text, "GMT").then(|| &text["GMT".len()..])?;
    let (seconds, length) = match rest.strip_prefix(['+', '-']) {
        None => (0, 0),
        Some(hours) if digits(hours) == 1 => {
            let tail: String = hours.chars().take("0:00:00".len()).collect();
            let (seconds, length) = read_offset(&format!("{}0{tail}", &rest[..1]), ":")?;
            (seconds, length - 1)
        }
        Some(_) => read_offset(rest, ":")?,
    };
    Some((seconds, "GMT".len() + length))
}
