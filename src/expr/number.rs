//! Numbers: which texts count as one, and how Java writes them.

use std::cmp::Ordering;
use std::fmt::{self, Write as _};
use std::io::Write as _;

use super::value::trim;
use super::{EvalError, Mode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Int(i64),
    Decimal(f64),
}

impl Number {
    /// Reads what NiFi takes for a number, and under strict all that the `decimal` type admits.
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
                None => return Err(EvalError::not(text, "a whole number that fits 64 bits")),
            }
        }
        if radix == 16 {
            let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
            return Ok(hex_decimal(digits).map(|x| Self::Decimal(sign * x)));
        }
        Ok(match mode {
            Mode::Strict => text.parse().ok().filter(|x: &f64| x.is_finite()).map(Self::Decimal),
            Mode::Lenient => java_decimal(text).map(Self::Decimal),
        })
    }

    #[inline]
    pub fn decimal(self) -> f64 {
        match self {
            Self::Int(n) => n as f64,
            Self::Decimal(x) => x,
        }
    }

    /// Drops the fraction. Java clamps what does not fit; strict refuses it.
    #[inline]
    pub fn whole(self, mode: Mode) -> Result<i64, EvalError> {
        const RANGE: std::ops::Range<f64> = i64::MIN as f64..i64::MAX as f64;
        match self {
            Self::Int(n) => Ok(n),
            Self::Decimal(x) if mode == Mode::Lenient || RANGE.contains(&x) => Ok(x as i64),
            Self::Decimal(_) => Err(EvalError::not(self, "a whole number that fits 64 bits")),
        }
    }

    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(&b)),
            _ => self.decimal().partial_cmp(&other.decimal()),
        }
    }
}

/// What follows the `0x` of `0xF.8p2`: hex digits, and a power of two.
fn hex_decimal(text: &str) -> Option<f64> {
    let (digits, power) = text.split_once(['p', 'P']).filter(|_| !text.starts_with('+'))?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let power = f64::from(power.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    Some(mantissa as f64 * power.exp2()).filter(|x| x.is_finite())
}

/// NiFi's decimals need a point with a digit after it.
fn java_decimal(text: &str) -> Option<f64> {
    if matches!(text.strip_prefix(['+', '-']).unwrap_or(text), "NaN" | "Infinity") {
        return text.parse().ok();
    }
    let (_, fraction) = text.split_once('.')?;
    text.parse().ok().filter(|_| fraction.starts_with(|c: char| c.is_ascii_digit()))
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int(n) => n.fmt(f),
            Self::Decimal(x) if x.is_nan() => f.write_str("NaN"),
            Self::Decimal(f64::INFINITY) => f.write_str("Infinity"),
            Self::Decimal(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Self::Decimal(x) if x == 0.0 || (1e-3..1e7).contains(&x.abs()) => write!(f, "{x:?}"),
            Self::Decimal(x) => scientific(x, f),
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
    use super::Number::{self, Decimal, Int};
    use super::*;

    #[test]
    fn decimals_are_written_as_java_writes_them() {
        let cases = [
            (-0.0, "-0.0"),
            (0.001, "0.001"),
            (0.000_25, "2.5E-4"),
            (9_999_999.0, "9999999.0"),
            (1e7, "1.0E7"),
            (f64::MIN, "-1.7976931348623157E308"),
        ];
        for (x, text) in cases {
            assert_eq!(Decimal(x).to_string(), text);
        }
    }

    #[test]
    fn strict_takes_all_that_the_number_types_admit() {
        let cases = [
            ("+5", Some(Int(5)), Some(Int(5))),
            ("5.", Some(Decimal(5.0)), None),
            ("1e3", Some(Decimal(1e3)), None),
            (".5", Some(Decimal(0.5)), Some(Decimal(0.5))),
            (" -0xF ", Some(Int(-15)), Some(Int(-15))),
            ("-0xF.8p2", Some(Decimal(-62.0)), Some(Decimal(-62.0))),
            ("0x1.1", None, None),
            ("Infinity", None, Some(Decimal(f64::INFINITY))),
            ("inf", None, None),
        ];
        for (text, strict, lenient) in cases {
            assert_eq!(Number::parse(text, Mode::Strict), Ok(strict), "{text}");
            assert_eq!(Number::parse(text, Mode::Lenient), Ok(lenient), "{text}");
        }
        let long = "100000000000000000000";
        assert_eq!(Number::parse(long, Mode::Strict), Ok(Some(Decimal(1e20))));
        assert!(Number::parse(long, Mode::Lenient).is_err());
    }
}
