//! Reads text as a declared type, in the file's notation for numbers and dates.

use jiff::civil::DateTime;

use super::{JsonKind, json};
use crate::expr::DateReader;
use crate::flow::words::{listed, quoted};
use crate::model::{AttrType, fits_float};

/// Spreadsheets put any of these between thousands where a person would type a space.
const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];

#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    pub decimal_comma: bool,
    pub thousands: Option<char>,
    pub dates: Option<DateReader>,
}

/// A value's kind, and its text and its JSON wherever they differ from what was read.
pub(super) struct Respelt {
    pub kind: JsonKind,
    pub text: Option<String>,
    pub json: Option<String>,
}

impl Spelling {
    /// Reads `text` as a `ty`, or says why it is not of that type.
    #[inline]
    pub(super) fn read(&self, ty: &AttrType, text: &str) -> Result<Respelt, String> {
        let may_have_point = !self.decimal_comma && self.thousands != Some('.');
        let is_plain = match ty {
            AttrType::Int => is_short_and_plain(text, false),
            AttrType::Decimal => is_short_and_plain(text, may_have_point),
            AttrType::FixedDecimal { .. } => {
                is_short_and_plain(text, may_have_point) && ty.admits(text)
            }
            AttrType::Float => is_short_and_plain(text, may_have_point) && fits_float(text),
            // By a pattern such as `yyyy-dd-MM`, a standard text means another day.
            AttrType::Date | AttrType::DateTime | AttrType::DateTimeNanos
                if self.dates.as_ref().is_some_and(DateReader::has_patterns) =>
            {
                false
            }
            _ if ty.is_nested() => false,
            other => other.admits(text),
        };
        if is_plain {
            return Ok(Respelt { kind: JsonKind::of(ty), text: None, json: None });
        }
        self.read_uncommon(ty, text)
    }

    /// The date and time of a `timestamp` in the reader's `time_zone`. Without that key, they are
    /// the ones that its text shows.
    pub fn local(&self, timestamp: &str) -> Option<DateTime> {
        self.dates.as_ref().unwrap_or(&DateReader::new()).local(timestamp)
    }

    fn read_uncommon(&self, ty: &AttrType, written: &str) -> Result<Respelt, String> {
        let kind = JsonKind::of(ty);
        let text = written.trim();
        if *ty == AttrType::Float
            && let Some(word) = not_finite(text)
        {
            return Ok(Respelt { kind: JsonKind::Text, text: Some(word), json: None });
        }
        let usual = match ty.base() {
            AttrType::Int => self.number(text).map(without_zero_fraction),
            AttrType::Decimal => self.number(text),
            AttrType::Float => self.number(text).map(nearest_float),
            AttrType::Bool => Some(text.to_ascii_lowercase()),
            AttrType::Timestamp | AttrType::Time if ty.admits(text) => Some(text.to_owned()),
            time if is_time(time) => {
                let by_pattern = self.dates.as_ref().and_then(|dates| dates.read_as(time, text));
                by_pattern.or_else(|| Some(text.to_owned()))
            }
            _ if ty.is_nested() && ty.admits(text) => Some(json::on_one_line(text)?.into_owned()),
            _ => Some(text.to_owned()),
        };
        let Some(usual) = usual.filter(|usual| ty.admits(usual)) else {
            return Err(format!("is {}, which is not {}", quoted(written), self.wanted(ty, text)));
        };
        // `007` and `+5` stay as they are in any format that can hold them.
        let is_same_number = kind == JsonKind::Number
            && ty.admits(written)
            && (*ty != AttrType::Float || fits_float(written))
            && !self.thousands.is_some_and(|sign| written.contains(sign));
        if is_same_number {
            return Ok(Respelt { kind, text: None, json: Some(usual) });
        }
        Ok(Respelt { kind, text: Some(usual), json: None })
    }

    /// `text` as JSON spells a number, with all its digits.
    fn number(&self, text: &str) -> Option<String> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (digits, exponent) =
            unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let point = if self.decimal_comma { ',' } else { '.' };
        let (whole, fraction) = digits.split_once(point).unwrap_or((digits, ""));
        let is_gap =
            |c| self.thousands.is_some_and(|it| it == c || it == ' ' && SPACES.contains(&c));
        let groups: Vec<_> = whole.split(is_gap).collect();
        // India groups all but the last three digits in twos.
        if let [first, between @ .., last] = &groups[..]
            && !((1..=3).contains(&first.len())
                && !first.starts_with('0')
                && between.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3)
        {
            return None;
        }
        let whole = groups.concat();
        let mut all = whole.bytes().chain(fraction.bytes()).peekable();
        if all.peek().is_none() || !all.all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let sign = if text.starts_with('-') { "-" } else { "" };
        let whole = Some(whole.trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0");
        let point = if fraction.is_empty() { "" } else { "." };
        Some(format!("{sign}{whole}{point}{fraction}{exponent}"))
    }

    /// What a value should have been, and the option that may be missing.
    fn wanted(&self, ty: &AttrType, text: &str) -> String {
        let is_number_in = |(decimal_comma, thousands)| {
            let usual = Self { decimal_comma, thousands, dates: None }.number(text);
            usual.is_some_and(|usual| ty.admits(&usual))
        };
        let signs = [None, Some(','), Some('.'), Some(' '), Some('\'')];
        let mut others =
            [false, true].into_iter().flat_map(|comma| signs.map(|sign| (comma, sign)));
        if let AttrType::FixedDecimal { precision, scale } = ty
            && self.number(text).is_some()
        {
            let whole = precision.saturating_sub(*scale);
            return format!(
                "of type `{ty}`, with at most {whole} digits before the point and {scale} after it"
            );
        }
        let hint = match ty.base() {
            AttrType::OneOf(words) => return listed(words, "or"),
            time if is_time(time) => &self.date_hint(ty, text),
            AttrType::Int | AttrType::Decimal | AttrType::Float if others.any(is_number_in) => {
                "; the reader's `decimal_comma` and `thousands` say how numbers are written"
            }
            _ => "",
        };
        format!("of type `{ty}`{hint}")
    }

    fn date_hint(&self, ty: &AttrType, text: &str) -> String {
        let dates = self.dates.as_ref();
        let is_timestamp = *ty.base() == AttrType::Timestamp;
        if ty.base().admits(text) {
            "; 64 bits of nanoseconds reach only from 1677 to 2262".into()
        } else if let Some(why) = dates.and_then(|dates| dates.objection(text)) {
            format!(" by any of `date_patterns`: {why}")
        } else if dates.is_some_and(DateReader::has_patterns) {
            " by any of `date_patterns`".into()
        } else if is_timestamp && AttrType::DateTime.admits(text) {
            match dates {
                Some(_) => "; the clocks of the reader's `time_zone` skip that time".into(),
                None => {
                    "; give the reader a `time_zone`, or declare the field as `datetime`".into()
                }
            }
        } else {
            let standard = if is_timestamp { "RFC 3339" } else { "ISO 8601" };
            format!("; for other forms than {standard}, give the reader `date_patterns`")
        }
    }

    /// This spelling with `now`, in milliseconds since 1970, if its dates take their year from that.
    pub(super) fn at(&self, now: i64) -> Option<Self> {
        let dates = self.dates.as_ref()?.at(now)?;
        Some(Self { dates: Some(dates), ..*self })
    }
}

fn is_time(base: &AttrType) -> bool {
    matches!(base, AttrType::Date | AttrType::Time | AttrType::DateTime | AttrType::Timestamp)
}

/// Whether it is a number as JSON spells one, and too short to overflow.
#[inline]
fn is_short_and_plain(text: &str, may_have_point: bool) -> bool {
    const MAX_BYTES: usize = 18;
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (whole, rest) =
        unsigned.split_at(unsigned.iter().take_while(|it| it.is_ascii_digit()).count());
    let has_plain_end = match rest {
        [b'.', fraction @ ..] if may_have_point => {
            !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit)
        }
        rest => rest.is_empty(),
    };
    has_plain_end && unsigned.len() <= MAX_BYTES && matches!(whole, [_] | [b'1'..=b'9', ..])
}

/// Spreadsheets and data frames write the whole number 12 as `12.0`.
fn without_zero_fraction(number: String) -> String {
    match number.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole.into(),
        _ => number,
    }
}

/// The standard text of a word such as `nan` or `-Infinity`.
fn not_finite(text: &str) -> Option<String> {
    let is_word = !text.contains(|c: char| c.is_ascii_digit());
    text.parse::<f64>().ok().filter(|_| is_word).map(|number| number.to_string())
}

/// `number`, or the nearest float if no float has all its digits.
fn nearest_float(number: String) -> String {
    match number.parse::<f64>() {
        Ok(near) if near.is_finite() && !fits_float(&number) => {
            serde_json::Value::from(near).to_string()
        }
        _ => number,
    }
}
