//! Arithmetic that is exact or fails. Only a quotient is rounded.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal256Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Decimal256Array, Float64Array, Int64Array};
use arrow_buffer::i256;
use arrow_schema::{DECIMAL256_MAX_PRECISION, DataType};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use num_bigint::{BigInt, Sign};

use super::{QUOTIENT_SCALE, convert};
use crate::model::{Digits, USUAL_PRECISION};

const MOST_DIGITS: u32 = DECIMAL256_MAX_PRECISION as u32;
/// A type that would have too many digits keeps this many places: those of two quotients' product.
const MOST_PLACES: u32 = 2 * QUOTIENT_SCALE as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// The most digits of a decimal or an integer of this type.
pub fn digits_of(ty: &DataType) -> Digits {
    match *ty {
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => Digits {
            whole: (i32::from(precision) - i32::from(scale)).unsigned_abs(),
            fraction: scale.max(0).unsigned_abs().into(),
        },
        _ => Digits { whole: i64::MAX.ilog10() + 1, fraction: 0 },
    }
}

/// The narrowest type for these digits, or the widest type if none has them all.
pub fn decimal_type(Digits { whole, fraction }: Digits) -> DataType {
    match whole + fraction {
        all if all <= USUAL_PRECISION.into() => {
            DataType::Decimal128(all.max(1) as u8, fraction as i8)
        }
        all if all <= MOST_DIGITS => DataType::Decimal256(all as u8, fraction as i8),
        _ => DataType::Decimal256(MOST_DIGITS as u8, fraction.min(MOST_PLACES) as i8),
    }
}

impl Arithmetic {
    /// The most digits of its result.
    pub fn digits(self, left: Digits, right: Digits) -> Digits {
        let both = left.max(right);
        match self {
            Self::Add | Self::Subtract => Digits { whole: both.whole + 1, ..both },
            Self::Multiply => {
                Digits { whole: left.whole + right.whole, fraction: left.fraction + right.fraction }
            }
            Self::Divide => {
                Digits { whole: left.whole + right.fraction + 1, fraction: QUOTIENT_SCALE.into() }
            }
            Self::Remainder => both,
        }
    }

    /// A division by zero gives null. Unless `result` is a decimal, the operands have that type too.
    pub(super) fn apply(
        self,
        left: &ArrayRef,
        right: &ArrayRef,
        result: &DataType,
    ) -> Result<ArrayRef> {
        match result {
            DataType::Int64 => {
                let pairs =
                    left.as_primitive::<Int64Type>().iter().zip(right.as_primitive::<Int64Type>());
                let results =
                    pairs.map(|(a, b)| a.zip(b).map_or(Ok(None), |(a, b)| self.of_ints(a, b)));
                Ok(Arc::new(results.collect::<Result<Int64Array>>()?))
            }
            DataType::Float64 => {
                let pairs = left
                    .as_primitive::<Float64Type>()
                    .iter()
                    .zip(right.as_primitive::<Float64Type>());
                Ok(Arc::new(pairs.map(|(a, b)| self.of_floats(a?, b?)).collect::<Float64Array>()))
            }
            _ => convert::exactly(&self.of_decimals(left, right, result)?, result),
        }
    }

    fn of_ints(self, a: i64, b: i64) -> Result<Option<i64>> {
        let (result, sign) = match self {
            Self::Divide | Self::Remainder if b == 0 => return Ok(None),
            Self::Add => (a.checked_add(b), '+'),
            Self::Subtract => (a.checked_sub(b), '-'),
            Self::Multiply => (a.checked_mul(b), '*'),
            Self::Divide => (a.checked_div(b), '/'),
            Self::Remainder => (Some(a.wrapping_rem(b)), '%'),
        };
        if result.is_none() {
            return exec_err!(
                "{a} {sign} {b} overflows an `int`; use `CAST(x AS DECIMAL)` for more digits"
            );
        }
        Ok(result)
    }

    fn of_floats(self, a: f64, b: f64) -> Option<f64> {
        match self {
            Self::Divide | Self::Remainder if b == 0.0 => None,
            Self::Add => Some(a + b),
            Self::Subtract => Some(a - b),
            Self::Multiply => Some(a * b),
            Self::Divide => Some(a / b),
            Self::Remainder => Some(a % b),
        }
    }

    fn of_decimals(self, left: &ArrayRef, right: &ArrayRef, result: &DataType) -> Result<ArrayRef> {
        let digits = self.digits(digits_of(left.data_type()), digits_of(right.data_type()));
        let quick = match self {
            _ if digits.whole + digits.fraction > MOST_DIGITS => None,
            Self::Add => {
                Some(numeric::add as fn(&dyn arrow_array::Datum, &dyn arrow_array::Datum) -> _)
            }
            Self::Subtract => Some(numeric::sub as _),
            Self::Multiply => Some(numeric::mul as _),
            Self::Divide | Self::Remainder => None,
        };
        if let Some(quick) = quick {
            let is_wide = matches!(result, DataType::Decimal256(..));
            return Ok(quick(&as_decimal(left, is_wide)?, &as_decimal(right, is_wide)?)?);
        }
        let (left, right) = (as_decimal(left, true)?, as_decimal(right, true)?);
        let (left, right) =
            (left.as_primitive::<Decimal256Type>(), right.as_primitive::<Decimal256Type>());
        let places = digits_of(result).fraction;
        let scaling = Scaling::new(self, left.scale() as u32, right.scale() as u32, places);
        let results = left.iter().zip(right).map(|(a, b)| match a.zip(b) {
            Some((a, b)) => self.of_big(big(a), big(b), &scaling),
            None => Ok(None),
        });
        let results = results.collect::<Result<Decimal256Array>>()?;
        Ok(Arc::new(results.with_precision_and_scale(MOST_DIGITS as u8, places as i8)?))
    }

    fn of_big(self, a: BigInt, b: BigInt, scaling: &Scaling) -> Result<Option<i256>> {
        let (a, b) = (a * &scaling.left, b * &scaling.right);
        let exact = match self {
            Self::Divide | Self::Remainder if b.sign() == Sign::NoSign => return Ok(None),
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => divide_half_even(a, b),
            Self::Remainder => a % b,
        };
        if (&exact % &scaling.excess).sign() != Sign::NoSign {
            return exec_err!("a result has more than {MOST_PLACES} places; `round` its operands");
        }
        let result = exact / &scaling.excess;
        let too_long =
            || exec_datafusion_err!("a result overflows the {MOST_DIGITS} digits of a decimal");
        if result.magnitude() >= scaling.limit.magnitude() {
            return Err(too_long());
        }
        let mut bytes = [if result.sign() == Sign::Minus { 0xFF } else { 0 }; size_of::<i256>()];
        let own = result.to_signed_bytes_le();
        bytes.get_mut(..own.len()).ok_or_else(too_long)?.copy_from_slice(&own);
        Ok(Some(i256::from_le_bytes(bytes)))
    }
}

/// Powers of ten that line up two unscaled operands, and that bring their result to its scale.
struct Scaling {
    left: BigInt,
    right: BigInt,
    excess: BigInt,
    limit: BigInt,
}

impl Scaling {
    fn new(op: Arithmetic, left: u32, right: u32, result: u32) -> Self {
        let both = left.max(right);
        let (left, right, excess) = match op {
            Arithmetic::Multiply => (0, 0, left + right - result),
            Arithmetic::Divide => (both - left + result, both - right, 0),
            _ => (both - left, both - right, both - result),
        };
        let [left, right, excess, limit] =
            [left, right, excess, MOST_DIGITS].map(|it| BigInt::from(10).pow(it));
        Self { left, right, excess, limit }
    }
}

fn divide_half_even(a: BigInt, b: BigInt) -> BigInt {
    let quotient = &a / &b;
    let twice_rest = (&a - &quotient * &b).magnitude() * 2_u8;
    let is_away =
        twice_rest > *b.magnitude() || twice_rest == *b.magnitude() && quotient.magnitude().bit(0);
    match (is_away, a.sign() == b.sign()) {
        (false, _) => quotient,
        (true, true) => quotient + 1,
        (true, false) => quotient - 1,
    }
}

fn big(number: i256) -> BigInt {
    BigInt::from_signed_bytes_le(&number.to_le_bytes())
}

/// The same numbers as decimals of 128 bits, or of 256 if `is_wide`.
fn as_decimal(numbers: &ArrayRef, is_wide: bool) -> Result<ArrayRef> {
    let Digits { whole, fraction } = digits_of(numbers.data_type());
    let width = if is_wide { DataType::Decimal256 } else { DataType::Decimal128 };
    convert::exactly(numbers, &width((whole + fraction) as u8, fraction as i8))
}
