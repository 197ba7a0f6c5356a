//! Numbers that add up exactly, so that a sum is the same in any order. Floats are added as the
//! decimals that they are written as, and only the result is rounded.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use bincode::{Decode, Encode};

use crate::model::Digits;

/// The most digits on either side of the point. Every float has fewer.
pub(super) const MOST_DIGITS: u32 = 400;

#[derive(Clone, Debug, Encode, Decode)]
pub(super) enum Number {
    /// `units`, with the point `scale` digits from the end.
    Small { units: i128, scale: u32 },
    /// The plain text of a number with too many digits for that.
    Large(Box<str>),
    /// NaN, or an infinity.
    NotFinite(f64),
}

impl Number {
    pub fn whole(units: i128) -> Self {
        Self::Small { units, scale: 0 }
    }

    /// `None` unless `text` is a number within [`MOST_DIGITS`].
    #[inline]
    pub fn read(text: &str) -> Option<Self> {
        Self::read_short(text).or_else(|| Self::read_any(text))
    }

    #[inline]
    fn read_short(text: &str) -> Option<Self> {
        const MOST_BYTES: usize = 38;
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if unsigned.len() > MOST_BYTES || !unsigned.ends_with(|last: char| last.is_ascii_digit()) {
            return None;
        }
        let mut units = 0;
        let mut scale = 0;
        for (at, byte) in unsigned.bytes().enumerate() {
            match byte {
                b'0'..=b'9' => units = units * 10 + i128::from(byte - b'0'),
                b'.' if scale == 0 => scale = (unsigned.len() - at - 1) as u32,
                _ => return None,
            }
        }
        Some(Self::Small { units: if unsigned.len() < text.len() { -units } else { units }, scale })
    }

    fn read_any(text: &str) -> Option<Self> {
        let Digits { whole, fraction } = Digits::of(text)?;
        if whole.max(fraction) > MOST_DIGITS || text.len() > 3 * MOST_DIGITS as usize {
            return None;
        }
        let number: BigDecimal = text.parse().ok()?;
        // A zero can have any exponent.
        let scale = number.fractional_digit_count().clamp(0, MOST_DIGITS.into());
        Some(Self::of_big(&number.with_scale(scale)))
    }

    fn of_big(number: &BigDecimal) -> Self {
        let text = number.to_plain_string();
        Self::read_short(&text).unwrap_or_else(|| Self::Large(text.into()))
    }

    /// Zero if it is not finite.
    fn to_big(&self) -> BigDecimal {
        match self {
            Self::Small { units, scale } => BigDecimal::new((*units).into(), (*scale).into()),
            Self::Large(text) => text.parse().unwrap_or_default(),
            Self::NotFinite(_) => BigDecimal::default(),
        }
    }

    /// Zero if it is finite.
    fn not_finite(&self) -> f64 {
        if let Self::NotFinite(float) = self { *float } else { 0.0 }
    }

    /// The units of both in one scale, and that scale, if they fit.
    #[inline]
    fn aligned(&self, other: &Self) -> Option<(i128, i128, u32)> {
        let (&Self::Small { units: ours, scale }, &Self::Small { units: theirs, scale: other }) =
            (self, other)
        else {
            return None;
        };
        let shifted = |units: i128, digits| units.checked_mul(10_i128.checked_pow(digits)?);
        Some(match scale.cmp(&other) {
            Ordering::Equal => (ours, theirs, scale),
            Ordering::Less => (shifted(ours, other - scale)?, theirs, other),
            Ordering::Greater => (ours, shifted(theirs, scale - other)?, scale),
        })
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        if let Some((ours, theirs, scale)) = self.aligned(other)
            && let Some(units) = ours.checked_add(theirs)
        {
            *self = Self::Small { units, scale };
            return;
        }
        let float = self.not_finite() + other.not_finite();
        if !float.is_finite() {
            *self = Self::NotFinite(float);
            return;
        }
        let (ours, theirs) = (self.to_big(), other.to_big());
        // The library drops the places of a zero.
        let scale = ours.fractional_digit_count().max(theirs.fractional_digit_count());
        *self = Self::of_big(&(ours + theirs).with_scale(scale));
    }

    /// NaN is the greatest, as in PostgreSQL.
    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        if let Some((ours, theirs, _)) = self.aligned(other) {
            return ours.cmp(&theirs);
        }
        let (ours, theirs) = (self.not_finite(), other.not_finite());
        let by_float = ours.partial_cmp(&theirs).unwrap_or(ours.is_nan().cmp(&theirs.is_nan()));
        by_float.then_with(|| self.to_big().cmp(&other.to_big()))
    }

    /// With as many places as the longest of its terms had.
    pub fn to_text(&self) -> String {
        match self {
            Self::Small { units, scale: 0 } => units.to_string(),
            Self::Small { units, scale } => {
                let places = *scale as usize;
                let digits = format!("{:0width$}", units.unsigned_abs(), width = places + 1);
                let (whole, fraction) = digits.split_at(digits.len() - places);
                format!("{}{whole}.{fraction}", if *units < 0 { "-" } else { "" })
            }
            Self::Large(text) => text.to_string(),
            Self::NotFinite(float) => float.to_string(),
        }
    }

    /// The float that is nearest to this number divided by `count`.
    pub fn divided_by(&self, count: u64) -> f64 {
        const EXACT: i128 = 1 << f64::MANTISSA_DIGITS;
        if let Some((units, divisor, _)) = self.aligned(&Self::whole(count.into()))
            && units.unsigned_abs() < EXACT as u128
            && divisor < EXACT
        {
            return units as f64 / divisor as f64;
        }
        if let Self::NotFinite(float) = self {
            return *float;
        }
        let quotient = self.to_big() / BigDecimal::from(count);
        quotient.to_scientific_notation().parse().unwrap_or(f64::NAN)
    }
}
