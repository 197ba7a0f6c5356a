//! The ways to round, and division of whole numbers by each of them.

use std::ops::{Add, Div, Mul, Neg, Rem};

use num_bigint::BigInt;

use crate::expr::args::Compile;
use crate::expr::error::quote;

/// The modes of Java's `RoundingMode`, which SQL and Python have too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::expr) enum Rounding {
    HalfUp,
    HalfEven,
    HalfDown,
    Up,
    Down,
    Ceiling,
    Floor,
}

/// A whole number, of 128 bits or of any size.
pub(super) trait Integer:
    Clone
    + Ord
    + From<i8>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
{
    fn is_multiple_of(&self, factor: i8) -> bool {
        self.clone() % factor.into() == 0.into()
    }
}

impl Integer for i128 {}
impl Integer for BigInt {}

impl Rounding {
    /// The quotient as a whole number. `divisor` must not be zero.
    pub(super) fn divide<T: Integer>(self, dividend: T, divisor: T) -> T {
        let zero = T::from(0);
        let quotient = dividend.clone() / divisor.clone();
        let rest = dividend % divisor.clone();
        if rest == zero {
            return quotient;
        }
        let is_negative = (rest < zero) != (divisor < zero);
        let abs = |n: T| n.clone().max(-n);
        let to_half = (abs(rest) * 2.into()).cmp(&abs(divisor));
        let away_from_zero = match self {
            Self::HalfUp => to_half.is_ge(),
            Self::HalfEven if to_half.is_eq() => !quotient.is_multiple_of(2),
            Self::HalfEven | Self::HalfDown => to_half.is_gt(),
            Self::Up => true,
            Self::Down => false,
            Self::Ceiling => !is_negative,
            Self::Floor => is_negative,
        };
        let step = if is_negative { -1 } else { 1 };
        if away_from_zero { quotient + step.into() } else { quotient }
    }
}

impl Compile for Rounding {
    fn compile(name: &str) -> Result<Self, String> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "half_up" => Self::HalfUp,
            "half_even" => Self::HalfEven,
            "half_down" => Self::HalfDown,
            "up" => Self::Up,
            "down" => Self::Down,
            "ceiling" => Self::Ceiling,
            "floor" => Self::Floor,
            _ => {
                let modes =
                    "`half_up`, `half_even`, `half_down`, `up`, `down`, `ceiling` or `floor`";
                return Err(format!("{} is not a rounding mode; use {modes}", quote(name)));
            }
        })
    }
}
