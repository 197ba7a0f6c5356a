//! Numbers: which texts count as one, and how each kind is written.

mod decimal;
mod pattern;
mod rounding;

use std::cmp::Ordering;
use std::fmt::{self, Write as _};
use std::io::Write as _;

pub(super) use decimal::{Decimal, MAX_PLACES, MAX_WHOLE_DIGITS, QUOTIENT_PLACES};
pub(super) use pattern::NumberPattern;
pub(super) use rounding::Rounding;

use super::error::quote;
use super::value::trim;
use super::{EvalError, Mode};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Number {
    Int(i64),
    Decimal(Decimal),
    Float(f64),
}

impl Number {
    /// Reads what NiFi takes for a number. Strict rules read a fraction exactly, and also take the
    /// other spellings of the `decimal` type.
    #[inline]
    pub fn parse(text: &str, mode: Mode) -> Result<Option<Self>, EvalError> {
        match text.parse() {
            Ok(n) => Ok(Some(Self::Int(n))),
            Err(_) => Self::parse_uncommon(trim(text), mode),
        }
    }

    fn parse_uncommon(text: &str, mode: Mode) -> Result<Option<Self>, EvalError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (digits, radix) = match unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")) {
            Some(digits) => (digits, 16),
            None => (unsigned, 10),
        };
        if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) {
            let sign = if text.starts_with('-') { -1 } else { 1 };
            let whole = i128::from_str_radix(digits, radix).ok();
            match whole.and_then(|n| i64::try_from(sign * n).ok()) {
                Some(n) => return Ok(Some(Self::Int(n))),
                None if mode == Mode::Strict => {}
                None => return Err(not_whole(text)),
            }
        }
        if radix == 16 {
            let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
            return Ok(hex_float(digits).map(|x| Self::Float(sign * x)));
        } else if mode == Mode::Lenient {
            return Ok(java_float(text).map(Self::Float));
        }
        match Decimal::parse(text) {
            None if text.parse().is_ok_and(f64::is_finite) => Err(too_long(text)),
            decimal => Ok(decimal.map(Self::Decimal)),
        }
    }

    #[inline]
    pub fn float(&self) -> f64 {
        match self {
            Self::Int(n) => *n as f64,
            Self::Decimal(decimal) => decimal.float(),
            Self::Float(x) => *x,
        }
    }

    /// A float becomes the shortest decimal that reads as that float, so 0.1 stays 0.1.
    #[inline]
    pub fn decimal(&self) -> Result<Decimal, EvalError> {
        match self {
            Self::Int(n) => Ok((*n).into()),
            Self::Decimal(decimal) => Ok(decimal.clone()),
            Self::Float(x) if !x.is_finite() => Err(EvalError::not(self, "a finite number")),
            Self::Float(x) => Decimal::parse(&format!("{x:?}")).ok_or_else(|| too_long(self)),
        }
    }

    /// Drops the fraction. Java clamps what does not fit; strict refuses it.
    #[inline]
    pub fn whole(&self, mode: Mode) -> Result<i64, EvalError> {
        const RANGE: std::ops::Range<f64> = i64::MIN as f64..i64::MAX as f64;
        match self {
            Self::Int(n) => Ok(*n),
            Self::Decimal(decimal) => decimal.whole().ok_or_else(|| not_whole(self)),
            Self::Float(x) if mode == Mode::Lenient || RANGE.contains(x) => Ok(*x as i64),
            Self::Float(_) => Err(not_whole(self)),
        }
    }

    pub fn is_zero(&self) -> bool {
        self.compare(&Self::Int(0)) == Some(Ordering::Equal)
    }

    #[inline]
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(b)),
            (Self::Float(_), _) | (_, Self::Float(_)) => self.float().partial_cmp(&other.float()),
            _ => Some(self.decimal().ok()?.compare(&other.decimal().ok()?)),
        }
    }
}

fn not_whole(number: impl fmt::Display) -> EvalError {
    EvalError::not(number, "a whole number that fits 64 bits")
}

/// What is wrong with a number that no decimal holds.
pub(super) fn past_limits() -> String {
    format!("has more than {MAX_WHOLE_DIGITS} digits before the point or {MAX_PLACES} after it")
}

pub(super) fn too_long(number: impl fmt::Display) -> EvalError {
    EvalError::new(format!("{} {}", quote(number), past_limits()))
}

/// What follows the `0x` of `0xF.8p2`: hex digits, and a power of two.
fn hex_float(text: &str) -> Option<f64> {
    let (digits, power) = text.split_once(['p', 'P']).filter(|_| !text.starts_with('+'))?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let power = f64::from(power.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    Some(mantissa as f64 * power.exp2()).filter(|x| x.is_finite())
}

/// NiFi's decimals need a point with a digit after it.
fn java_float(text: &str) -> Option<f64> {
    if matches!(text.strip_prefix(['+', '-']).unwrap_or(text), "NaN" | "Infinity") {
        return text.parse().ok();
    }
    let (_, fraction) = text.split_once('.')?;
    text.parse().ok().filter(|_| fraction.starts_with(|c: char| c.is_ascii_digit()))
}

/// A float is written as Java writes a double.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int(n) => n.fmt(f),
            Self::Decimal(ref decimal) => decimal.fmt(f),
            Self::Float(x) if x.is_nan() => f.write_str("NaN"),
            Self::Float(f64::INFINITY) => f.write_str("Infinity"),
            Self::Float(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Self::Float(x) if x == 0.0 || (1e-3..1e7).contains(&x.abs()) => write!(f, "{x:?}"),
            Self::Float(x) => scientific(x, f),
        }
    }
}

/// `1.0E7`: Rust's shortest digits, with the point that Java always writes.
fn scientific(x: f64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut buffer = [0; 32];
    write!(&mut buffer[..], "{x:E}").map_err(|_| fmt::Error)?;
    for &byte in buffer.iter().take_while(|byte| **byte != 0) {
        if byte == b'E' && !buffer.contains(&b'.') {
            f.write_str(".0")?;
        }
        f.write_char(byte.into())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Number::{self, Float, Int};
    use super::*;

    #[test]
    fn floats_are_written_as_java_writes_them() {
        let cases = [
            (-0.0, "-0.0"),
            (0.001, "0.001"),
            (0.000_25, "2.5E-4"),
            (9_999_999.0, "9999999.0"),
            (1e7, "1.0E7"),
            (f64::MIN, "-1.7976931348623157E308"),
        ];
        for (x, text) in cases {
            assert_eq!(Float(x).to_string(), text);
        }
    }

    #[test]
    fn strict_takes_all_that_the_number_types_admit() {
        let exact = |units, scale| Some(Number::Decimal(Decimal::Small { units, scale }));
        let cases = [
            ("+5", Some(Int(5)), Some(Int(5))),
            ("5.", exact(5, 0), None),
            ("1e3", exact(1000, 0), None),
            (".50", exact(50, 2), Some(Float(0.5))),
            (" -0xF ", Some(Int(-15)), Some(Int(-15))),
            ("-0xF.8p2", Some(Float(-62.0)), Some(Float(-62.0))),
            ("0x1.1", None, None),
            ("Infinity", None, Some(Float(f64::INFINITY))),
            ("inf", None, None),
            ("1e999999999", None, None),
        ];
        for (text, strict, lenient) in cases {
            assert_eq!(Number::parse(text, Mode::Strict), Ok(strict), "{text}");
            assert_eq!(Number::parse(text, Mode::Lenient), Ok(lenient), "{text}");
        }
        let long = "100000000000000000000";
        assert_eq!(Number::parse(long, Mode::Strict).unwrap().unwrap().to_string(), long);
        assert!(Number::parse(long, Mode::Lenient).is_err());
    }
}
