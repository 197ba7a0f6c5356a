//! How many digits a number needs, and whether a float holds them.

use super::AttrType;

/// The most digits in a decimal of 128 bits. DuckDB, Polars and Spark have no wider one.
pub(crate) const USUAL_PRECISION: u8 = 38;

/// The digits before and after the point, without the zeros at either end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Digits {
    pub whole: u32,
    pub fraction: u32,
}

impl Digits {
    /// `None` unless `number` is digits with an optional sign, point and exponent.
    pub fn of(number: &str) -> Option<Self> {
        let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = || whole.bytes().chain(fraction.bytes());
        let count = whole.len() + fraction.len();
        if count == 0 || !all().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let Some(first) = all().position(|digit| digit != b'0') else {
            return Some(Self::default());
        };
        let end = count - all().rev().take_while(|digit| *digit == b'0').count();
        let point = whole.len() as i64 + exponent;
        let clamped = |digits: i64| digits.clamp(0, i32::MAX.into()) as u32;
        Some(Self { whole: clamped(point - first as i64), fraction: clamped(end as i64 - point) })
    }

    /// Room for the digits of both.
    pub fn max(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), fraction: self.fraction.max(other.fraction) }
    }

    /// Whether a `decimal(precision,scale)` holds them.
    pub fn fit(self, precision: u8, scale: u8) -> bool {
        self.fraction <= scale.into() && self.whole <= precision.saturating_sub(scale).into()
    }

    /// The narrowest `decimal(P,S)` that holds them, unless that has more than the usual precision.
    pub fn narrowest_type(self) -> Option<AttrType> {
        let precision = u8::try_from(self.whole + self.fraction).ok()?.max(1);
        let scale = self.fraction as u8;
        (precision <= USUAL_PRECISION).then_some(AttrType::FixedDecimal { precision, scale })
    }
}

/// Whether the number comes back from a 64-bit float with the same significant digits.
pub(crate) fn fits_float(number: &str) -> bool {
    if number.len() <= f64::DIGITS as usize && !number.contains(['e', 'E']) {
        return true;
    }
    let significant = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['+', '-', '.'], "").trim_matches('0').to_owned()
    };
    let digits = significant(number);
    // Programs print a float either as briefly as they can, or to a fixed number of digits.
    let is_same = |x: f64| {
        let places = digits.len().clamp(1, 17) - 1;
        significant(&format!("{x:e}")) == digits || significant(&format!("{x:.places$e}")) == digits
    };
    number.parse().is_ok_and(|x: f64| x.is_finite() && is_same(x))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zeros_at_either_end_are_not_counted() {
        for (number, whole, fraction) in [
            ("-012.500", 2, 1),
            ("100", 3, 0),
            ("0.00", 0, 0),
            (".05", 0, 2),
            ("1.25e1", 2, 1),
            ("1E3", 4, 0),
            ("120e-4", 0, 3),
        ] {
            assert_eq!(Digits::of(number), Some(Digits { whole, fraction }), "{number}");
        }
        assert!(
            ["", "-", ".", "1e", "e1", "1.2.3", "NaN"].iter().all(|it| Digits::of(it).is_none())
        );
    }

    #[test]
    fn a_float_holds_what_programs_print_for_floats() {
        assert!(
            ["0.1", "0.10000000000000001", "1e300", "9007199254740992"].map(fits_float)
                == [true; 4]
        );
        assert!(
            ["9007199254740993", "0.33333333333333333333", "1e-999"].map(fits_float) == [false; 3]
        );
    }
}
