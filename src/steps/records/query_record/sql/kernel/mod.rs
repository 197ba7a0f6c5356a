//! The functions that a plan calls where DataFusion's own would wrap, truncate or guess.
//!
//! `typing` chooses each one's operands and result type, so a kernel converts nothing in silence.

mod arithmetic;
mod calendar;
mod convert;
mod json;
mod sort_key;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{Result, exec_err, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

pub(super) use self::arithmetic::{Arithmetic, decimal_type, digits_of};
pub(super) use self::calendar::Period;
pub(super) use self::convert::{
    has_padded_places, read_bool, read_moment, read_number, without_padding,
};
use super::syntax::Marker;
use super::table::UNTYPED;

/// The places of a quotient.
pub(super) const QUOTIENT_SCALE: u8 = 20;
/// The type of a number whose digits are not known when the query is planned.
pub(super) const ANY_DECIMAL: DataType = DataType::Decimal256(58, QUOTIENT_SCALE as i8);
pub(super) const DATETIME: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
/// The type of a count of nanoseconds.
pub(super) const NANOS: DataType = DataType::Decimal128(38, 0);
/// The most text that one expression may make for one batch of rows.
const MAX_TEXT_BYTES: usize = 64 << 20;

pub(super) fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    /// It never runs, since `typing` replaces it.
    Marker(Marker),
    Arithmetic(Arithmetic),
    /// Changes a type, and fails if that would change a number.
    Convert,
    /// Reads text. Blank text is null.
    Parse,
    /// The same, with null for text that cannot be read.
    TryParse,
    /// Changes to a type that the query names, which may round.
    Cast,
    /// Rounds a decimal half away from zero.
    Round,
    Truncate(Period),
    /// The nanoseconds from 1970 to a date or a timestamp.
    Nanos,
    /// Its operand. Only the metadata of the result differs.
    Untyped,
    /// Text that sorts as the value that it is made from should.
    SortKey,
    /// The same with the value after it, and the value of such a key.
    KeyAndText,
    TextOfKey,
    /// The values of a list of such keys. With a second operand, they are joined by it.
    TextsOfKeys,
    /// The member of JSON text that the second operand names.
    Member,
    /// The elements of a JSON array, as text.
    Elements,
    /// Its operand, unless that is too much text. A second operand has the sizes of text to be made.
    Limited,
}

impl Op {
    pub fn call(self, operands: Vec<Expr>, result: DataType) -> Expr {
        function(self, Field::new("", result, true)).call(operands)
    }

    pub fn call_for_untyped(self, operands: Vec<Expr>) -> Expr {
        let result = Field::new("", DataType::Utf8, true).with_metadata([(UNTYPED, "")]);
        function(self, result).call(operands)
    }

    pub fn of(function: &ScalarUDF) -> Option<Self> {
        function.inner().downcast_ref::<Kernel>().map(|kernel| kernel.op)
    }

    pub fn apply(self, operands: &[ArrayRef], result: &DataType) -> Result<ArrayRef> {
        let first = &operands[0];
        let texts = || first.as_string::<i32>();
        match self {
            Self::Marker(_) => internal_err!("an expression has no types"),
            Self::Arithmetic(op) => op.apply(first, &operands[1], result),
            Self::Convert => convert::exactly(first, result),
            Self::Parse => convert::parse(texts(), result, false),
            Self::TryParse => convert::parse(texts(), result, true),
            Self::Cast | Self::Round => convert::rounding(first, result),
            Self::Truncate(period) => period.starts(first),
            Self::Nanos => convert::nanos(first),
            Self::Untyped => Ok(first.clone()),
            Self::TextsOfKeys => Ok(sort_key::texts_of(first.as_list(), operands.get(1))),
            Self::SortKey => Ok(map_texts(texts(), sort_key::of)),
            Self::KeyAndText => Ok(map_texts(texts(), sort_key::with_text)),
            Self::TextOfKey => Ok(map_texts(texts(), sort_key::text_of)),
            Self::Member => Ok(json::members(texts(), operands[1].as_string())),
            Self::Elements => json::elements(texts()),
            Self::Limited => check_size(operands).map(|()| first.clone()),
        }
    }
}

pub(super) fn function(op: Op, result: Field) -> Arc<ScalarUDF> {
    // DataFusion takes two aggregates for one if their expressions have the same names.
    let name = format!("{op:?}<{}>", result.data_type());
    let signature = Signature::variadic_any(Volatility::Immutable);
    Arc::new(ScalarUDF::from(Kernel { op, result: result.with_name(&name).into(), signature }))
}

fn map_texts(texts: &StringArray, change: fn(&str) -> Option<String>) -> ArrayRef {
    Arc::new(texts.iter().map(|text| change(text?)).collect::<StringArray>())
}

fn check_size(operands: &[ArrayRef]) -> Result<()> {
    let bytes = match operands {
        [_, sizes] => {
            sizes.as_primitive::<Float64Type>().iter().flatten().map(|it| it.max(0.0)).sum::<f64>()
                as usize
        }
        _ => operands[0].to_data().get_slice_memory_size()?,
    };
    if bytes > MAX_TEXT_BYTES {
        return exec_err!("it makes more than {} MiB of text at once", MAX_TEXT_BYTES >> 20);
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Kernel {
    op: Op,
    result: FieldRef,
    signature: Signature,
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.result.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut operands = Vec::new();
        for operand in call.args {
            let array = operand.into_array(call.number_rows)?;
            // Some of DataFusion's functions give text in another of Arrow's layouts.
            let is_text = array.data_type().is_string() && self.op != Op::Limited;
            operands.push(if is_text { arrow_cast::cast(&array, &DataType::Utf8)? } else { array });
        }
        self.op.apply(&operands, self.result.data_type()).map(ColumnarValue::Array)
    }
}
