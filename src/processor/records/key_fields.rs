//! Turns the values of some fields into a key for the state, so that equal values give equal bytes.
//!
//! These bytes are part of the store's format. Each value is its canonical text and then [`END`], or
//! else [`NULL`], or else [`HASHED`] and 32 bytes. No text has any of those three bytes, so no key is
//! a prefix of another with as many fields.

use std::io::Write;

use sha2::{Digest, Sha256};

use crate::expr::FieldPath;
use crate::flow::Name;
use crate::model::time::{Moment, time_of_day};
use crate::model::{AttrType, Fields};
use crate::record::{JsonKind, Record, Value};

const END: u8 = 0xFF;
const NULL: u8 = 0xFE;
const HASHED: u8 = 0xFD;
/// A longer value is replaced by its SHA-256.
const MOST_VALUE_BYTES: usize = 256;
/// A number that would need more zeros than this is written with an exponent.
const MOST_ZEROS: i64 = 40;

#[derive(Clone, Debug)]
pub(crate) struct KeyFields(Vec<(FieldPath, AttrType)>);

impl KeyFields {
    /// `fields` is what is known of the records that are read.
    pub fn new(names: &[Name], fields: &Fields) -> Self {
        let typed = |name: &Name| {
            (FieldPath::dotted(name), fields.type_of(name).unwrap_or(AttrType::String))
        };
        Self(names.iter().map(typed).collect())
    }

    /// Appends the key of `record`, and tells whether all of its fields have a value.
    #[inline]
    pub fn push(&self, record: &Record, key: &mut Vec<u8>) -> bool {
        let mut is_whole = true;
        for (path, ty) in &self.0 {
            let value = record.get(path);
            is_whole &= value.kind.has_value();
            push_key_value(&value, ty, key);
        }
        is_whole
    }

    /// The names and how each is compared. Keys from before a change of this mean something else.
    pub fn describe(&self) -> String {
        let describe = |(path, ty): &(FieldPath, AttrType)| match ty.base() {
            AttrType::Int | AttrType::Decimal | AttrType::Float => format!("{}: number", path.name),
            ty @ (AttrType::Timestamp | AttrType::DateTime | AttrType::Time | AttrType::Uuid) => {
                format!("{}: {ty}", path.name)
            }
            _ => path.name.clone(),
        };
        Vec::from_iter(self.0.iter().map(describe)).join(", ")
    }
}

/// Appends one part of a key.
#[inline]
pub(crate) fn push_key_value(value: &Value, ty: &AttrType, key: &mut Vec<u8>) {
    if !value.kind.has_value() {
        return key.push(NULL);
    }
    let start = key.len();
    if push_canonical(value, ty, key).is_none() {
        key.truncate(start);
        key.extend_from_slice(value.text.as_bytes());
    }
    if key.len() - start <= MOST_VALUE_BYTES {
        return key.push(END);
    }
    let hash = Sha256::digest(&key[start..]);
    key.truncate(start);
    key.push(HASHED);
    key.extend_from_slice(&hash);
}

/// `None` if the value has only one spelling.
#[inline]
fn push_canonical(value: &Value, ty: &AttrType, key: &mut Vec<u8>) -> Option<()> {
    let text = &*value.text;
    match ty.base() {
        AttrType::Int | AttrType::Decimal | AttrType::Float => push_number(text, key),
        AttrType::Timestamp | AttrType::DateTime => write!(key, "{}", Moment::read(text)?).ok(),
        AttrType::Time => write!(key, "{}", time_of_day(text)?).ok(),
        AttrType::Uuid => {
            key.extend(text.bytes().map(|byte| byte.to_ascii_lowercase()));
            Some(())
        }
        _ if value.kind == JsonKind::Number => push_number(text, key),
        _ if value.kind == JsonKind::Json => {
            let mut json: serde_json::Value = serde_json::from_str(text).ok()?;
            // A number that a float cannot hold would become equal to its neighbours.
            let mut words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
            if words.any(|digits| digits.len() > f64::DIGITS as usize) {
                return None;
            }
            json.sort_all_objects();
            serde_json::to_writer(key, &json).ok()
        }
        _ => None,
    }
}

/// Appends the number without a plus sign, and without zeros that say nothing.
fn push_number(text: &str, key: &mut Vec<u8>) -> Option<()> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    if !all().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let Some(first) = all().position(|digit| digit != b'0') else {
        key.push(b'0');
        return Some(());
    };
    let trailing = all().rev().take_while(|digit| *digit == b'0').count();
    let count = whole.len() + fraction.len() - first - trailing;
    if text.starts_with('-') {
        key.push(b'-');
    }
    let start = key.len();
    key.extend(all().skip(first).take(count));
    // How many of the digits stand before the point.
    let point = whole.len() as i64 + exponent - first as i64;
    let zeros_after = point - count as i64;
    if zeros_after > MOST_ZEROS || point < -MOST_ZEROS {
        write!(key, "e{zeros_after}").ok()?;
    } else if zeros_after >= 0 {
        key.resize(key.len() + zeros_after as usize, b'0');
    } else if point > 0 {
        key.insert(start + point as usize, b'.');
    } else {
        let zeros = std::iter::repeat_n(b'0', -point as usize);
        key.splice(start..start, b"0.".iter().copied().chain(zeros));
    }
    Some(())
}
