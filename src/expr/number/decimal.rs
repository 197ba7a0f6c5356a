//! Exact decimals: a whole number of units, and how many of its digits come after the point.
//!
//! An operation gives `None` if its result is past the limits on digits, so those bound its cost.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use num_bigint::{BigInt, Sign};

use super::rounding::{Integer, Rounding};

/// The most digits before the point. The type `decimal` admits every such number.
pub(in crate::expr) const MAX_WHOLE_DIGITS: u32 = 308;
/// The most digits after the point, which is enough for the text of any float.
pub(in crate::expr) const MAX_PLACES: u32 = 400;
/// The most places of a quotient, which is as many as a file gives a `decimal` with no stated scale.
pub(in crate::expr) const QUOTIENT_PLACES: u32 = 20;
/// With no more places than this, two small decimals can be brought to one scale in 128 bits.
const MAX_SMALL_SCALE: u32 = 18;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::expr) enum Decimal {
    /// Amounts of money have this form, which needs no allocation.
    Small {
        units: i64,
        scale: u32,
    },
    Big {
        units: Arc<BigInt>,
        scale: u32,
    },
}

impl From<i64> for Decimal {
    fn from(units: i64) -> Self {
        Self::Small { units, scale: 0 }
    }
}

impl Decimal {
    pub const HALF: Self = Self::Small { units: 5, scale: 1 };

    /// Reads digits with an optional sign, point and exponent, and keeps the places as written.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let (mantissa, exponent) = match unsigned.bytes().position(|b| matches!(b, b'e' | b'E')) {
            Some(at) => (&unsigned[..at], unsigned[at + 1..].parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = || whole.bytes().chain(fraction.bytes()).map(|byte| byte.wrapping_sub(b'0'));
        let count = whole.len() + fraction.len();
        if count == 0 || digits().any(|digit| digit > 9) {
            return None;
        }
        let scale = fraction.len() as i64 - i64::from(exponent);
        if count <= i64::MAX.ilog10() as usize && (0..=MAX_SMALL_SCALE.into()).contains(&scale) {
            let units = digits().fold(0, |units, digit| units * 10 + i64::from(digit));
            return Some(Self::Small { units: sign * units, scale: scale as u32 });
        }
        let significant: Vec<_> = digits().skip_while(|digit| *digit == 0).collect();
        if scale > MAX_PLACES.into() || significant.len() as i64 - scale > MAX_WHOLE_DIGITS.into() {
            return None;
        }
        let units = BigInt::from_radix_be(Sign::Plus, &significant, 10)? * sign;
        Self::of_big(units * power((-scale).max(0) as u32), scale.max(0) as u32)
    }

    #[inline]
    fn of(units: i128, scale: u32) -> Option<Self> {
        match i64::try_from(units) {
            Ok(units) if scale <= MAX_SMALL_SCALE => Some(Self::Small { units, scale }),
            _ => Self::of_big(units.into(), scale),
        }
    }

    fn of_big(units: BigInt, scale: u32) -> Option<Self> {
        let decimal = match i64::try_from(&units) {
            Ok(units) if scale <= MAX_SMALL_SCALE => Self::Small { units, scale },
            _ => Self::Big { units: Arc::new(units), scale },
        };
        (scale <= MAX_PLACES && decimal.is_within(MAX_WHOLE_DIGITS)).then_some(decimal)
    }

    pub fn scale(&self) -> u32 {
        let (Self::Small { scale, .. } | Self::Big { scale, .. }) = self;
        *scale
    }

    /// Whether it has at most `digits` before the point.
    #[inline]
    pub fn is_within(&self, digits: u32) -> bool {
        let digits = digits + self.scale();
        match self {
            Self::Small { units, .. } => {
                units.unsigned_abs().checked_ilog10().is_none_or(|log| log < digits)
            }
            // A digit is worth more than three bits, so the power is seldom needed.
            Self::Big { units, .. } => {
                units.bits() <= u64::from(digits) * 3
                    || units.magnitude() < power(digits).magnitude()
            }
        }
    }

    /// Its units at `scale`, which is no less than its own, if it is small and they fit.
    #[inline]
    fn small_units(&self, scale: u32) -> Option<i128> {
        let Self::Small { units, scale: own } = *self else { return None };
        i128::from(units).checked_mul(10_i128.checked_pow(scale - own)?)
    }

    /// Its units at `scale`, which is no less than its own.
    fn big_units(&self, scale: u32) -> BigInt {
        let factor = power(scale - self.scale());
        match self {
            Self::Small { units, .. } => factor * *units,
            Self::Big { units, .. } => factor * &**units,
        }
    }

    /// Works on the units of both at the larger scale, which the result has too.
    #[inline]
    fn aligned(
        &self,
        other: &Self,
        small: impl Fn(i128, i128) -> i128,
        big: impl Fn(BigInt, BigInt) -> BigInt,
    ) -> Option<Self> {
        let scale = self.scale().max(other.scale());
        match (self.small_units(scale), other.small_units(scale)) {
            (Some(ours), Some(theirs)) => Self::of(small(ours, theirs), scale),
            _ => Self::of_big(big(self.big_units(scale), other.big_units(scale)), scale),
        }
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        self.aligned(other, |a, b| a + b, |a, b| a + b)
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.aligned(other, |a, b| a - b, |a, b| a - b)
    }

    /// `divisor` must not be zero.
    pub fn remainder(&self, divisor: &Self) -> Option<Self> {
        self.aligned(divisor, |a, b| a % b, |a, b| a % b)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let scale = self.scale() + other.scale();
        match (self, other) {
            (Self::Small { units: a, .. }, Self::Small { units: b, .. }) => {
                Self::of(i128::from(*a) * i128::from(*b), scale)
            }
            _ => Self::of_big(self.big_units(self.scale()) * other.big_units(other.scale()), scale),
        }
    }

    /// The quotient, rounded half to even. `divisor` must not be zero.
    ///
    /// As in Python and Java, zeros at its end stay as far as `self` has more places than `divisor`.
    pub fn divided_by(&self, divisor: &Self) -> Option<Self> {
        let scale = self.scale().max(divisor.scale());
        let finer = scale + QUOTIENT_PLACES;
        let least_scale = scale - divisor.scale();
        if let (Some(ours), Some(theirs)) = (self.small_units(finer), divisor.small_units(scale)) {
            let (units, scale) = quotient(ours, theirs, least_scale);
            return Self::of(units, scale);
        }
        let (units, scale) = quotient(self.big_units(finer), divisor.big_units(scale), least_scale);
        Self::of_big(units, scale)
    }

    /// The number with just so many `places`, which must be within the limits on digits. With -1 it
    /// is a multiple of ten.
    pub fn round(&self, places: i32, rounding: Rounding) -> Option<Self> {
        let scale = places.max(0).cast_unsigned();
        let finer = scale.max(self.scale());
        let dropped = finer.checked_add_signed(-places)?;
        if let Some(units) = self.small_units(finer)
            && places >= 0
        {
            return Self::of(rounding.divide(units, 10_i128.pow(dropped)), scale);
        }
        let rounded = rounding.divide(self.big_units(finer), power(dropped));
        Self::of_big(rounded * power(places.min(0).unsigned_abs()), scale)
    }

    /// The same number, but an int gets one place, as Java writes a double.
    pub fn with_point(self) -> Self {
        match self {
            Self::Small { units, scale: 0 } => Self::of(i128::from(units) * 10, 1).unwrap_or(self),
            _ => self,
        }
    }

    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        let scale = self.scale().max(other.scale());
        match (self.small_units(scale), other.small_units(scale)) {
            (Some(ours), Some(theirs)) => ours.cmp(&theirs),
            _ => self.big_units(scale).cmp(&other.big_units(scale)),
        }
    }

    /// -1, 0 or 1.
    pub fn sign(&self) -> i64 {
        self.compare(&0.into()) as i64
    }

    /// Its whole part, if that fits 64 bits.
    pub fn whole(&self) -> Option<i64> {
        match self.round(0, Rounding::Down)? {
            Self::Small { units, .. } => Some(units),
            Self::Big { .. } => None,
        }
    }

    /// The nearest float.
    pub fn float(&self) -> f64 {
        match *self {
            // Both numbers are exact as floats, so only the division rounds.
            Self::Small { units, scale } if units.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => {
                units as f64 / 10_i64.pow(scale) as f64
            }
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }
}

fn power(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

/// The units and scale of a quotient, which ends in no zero past `least_scale`. The scale of
/// `dividend` is [`QUOTIENT_PLACES`] more than that of `divisor`.
fn quotient<T: Integer>(dividend: T, divisor: T, least_scale: u32) -> (T, u32) {
    let mut units = Rounding::HalfEven.divide(dividend, divisor);
    let mut scale = QUOTIENT_PLACES;
    while scale > least_scale && units.is_multiple_of(10) {
        units = units / 10.into();
        scale -= 1;
    }
    (units, scale)
}

/// With all its places, and never with an exponent.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Small { units, scale } => write(itoa::Buffer::new().format(*units), *scale, f),
            Self::Big { units, scale } => write(&units.to_string(), *scale, f),
        }
    }
}

fn write(units: &str, scale: u32, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let scale = scale as usize;
    let (sign, digits) = units.split_at(units.starts_with('-').into());
    if scale == 0 {
        f.write_str(units)
    } else if digits.len() > scale {
        let (whole, fraction) = units.split_at(units.len() - scale);
        write!(f, "{whole}.{fraction}")
    } else {
        write!(f, "{sign}0.{digits:0>scale$}")
    }
}
