//! Converts an operand to the type that its use needs, and several operands to one type.

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

use super::super::kernel::{self, ANY_DECIMAL, DATETIME, Op, decimal_type, digits_of};
use super::super::table::{TEXT_COLUMN, UNTYPED};
use super::{Typing, Use};
use crate::model::Digits;
use crate::record::arrow::type_of;

/// The place in a query where an expression is planned.
pub(super) struct Scope<'a> {
    pub typing: &'a Typing,
    pub schema: &'a DFSchema,
}

/// Why some operands need one type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Equality,
    Order,
    /// One of them becomes the result.
    Choice,
}

/// Whether it is text that neither the flow nor the source gives a type.
pub fn is_untyped(field: &Field) -> bool {
    field.data_type().is_string() && field.metadata().contains_key(UNTYPED)
}

/// The text of a literal or of a `:value`.
pub(super) fn constant_text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str().flatten()
}

pub(super) fn is_moment(ty: &DataType) -> bool {
    matches!(ty, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
}

impl Scope<'_> {
    pub fn field_of(&self, expr: &Expr) -> Result<FieldRef> {
        expr.to_field(self.schema).map(|(_, field)| field).or_else(|_| {
            // A column of `JOIN ... USING` is in both tables until DataFusion chooses one.
            let chosen = expr.clone().transform(|expr| match &expr {
                Expr::Column(column) if column.relation.is_none() => {
                    let first =
                        self.schema.columns_with_unqualified_name(&column.name).into_iter().next();
                    Ok(Transformed::yes(first.map_or(expr, Expr::Column)))
                }
                _ => Ok(Transformed::no(expr)),
            });
            Ok(chosen?.data.to_field(self.schema)?.1)
        })
    }

    pub fn type_of(&self, expr: &Expr) -> Result<DataType> {
        Ok(self.field_of(expr)?.data_type().clone())
    }

    /// The most digits of an exact number.
    pub fn digits(&self, number: &Expr) -> Result<Digits> {
        Ok(match number {
            Expr::Literal(ScalarValue::Int64(Some(it)), None) => {
                Digits { whole: it.unsigned_abs().max(1).ilog10() + 1, fraction: 0 }
            }
            _ => digits_of(&self.type_of(number)?),
        })
    }

    /// The names in the table of the text columns that `expr` has its values from.
    fn text_columns(&self, expr: &Expr) -> Result<Vec<String>> {
        // A function such as `nullif` passes on its operand's metadata, but not all its values.
        if matches!(expr, Expr::ScalarFunction(call) if Op::of(&call.func).is_none()) {
            return Ok(Vec::new());
        }
        let field = self.field_of(expr)?;
        let names = field.metadata().iter().filter_map(|(key, _)| key.strip_prefix(TEXT_COLUMN));
        Ok(names.map(String::from).collect())
    }

    /// `expr` in the type `to`, with the same value.
    pub fn convert(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        let from = self.type_of(&expr)?;
        if from == *to {
            return Ok(expr);
        }
        if !from.is_string() || to.is_string() {
            return checked(Op::Convert, expr, to);
        }
        let used = match to {
            DataType::Boolean => Some(Use::Bool),
            _ if to.is_floating() => Some(Use::Float),
            _ if to.is_numeric() => Some(Use::Number),
            _ => is_moment(to).then_some(Use::Moment),
        };
        for name in self.text_columns(&expr)? {
            self.typing.uses.lock().extend(used.map(|used| (name, used)));
        }
        checked(Op::Parse, expr, to)
    }

    /// `expr` as an `int`, a `float` or a decimal.
    pub fn number(&self, expr: Expr) -> Result<Expr> {
        let to = match self.type_of(&expr)? {
            ty if ty.is_decimal() => decimal_type(digits_of(&ty)),
            ty if ty.is_floating() => DataType::Float64,
            ty if ty.is_integer() || ty.is_null() || ty == DataType::Boolean => DataType::Int64,
            ty if ty.is_string() => {
                let columns = self.text_columns(&expr)?;
                let each = columns.iter().filter_map(|name| self.typing.digits.get(name).copied());
                let measured = each.reduce(Digits::max);
                let written =
                    constant_text(&expr).and_then(|text| kernel::read_number(text.trim()));
                measured.or(written).map_or(ANY_DECIMAL, decimal_type)
            }
            _ => {
                let ty = type_of(&*self.field_of(&expr)?);
                return plan_err!("it uses a value of type `{ty}` as a number");
            }
        };
        self.convert(expr, &to)
    }

    pub fn whole(&self, expr: Expr) -> Result<Expr> {
        self.convert(self.number(expr)?, &DataType::Int64)
    }

    pub fn float(&self, expr: Expr) -> Result<Expr> {
        self.convert(expr, &DataType::Float64)
    }

    /// A single value as its standard text.
    pub fn text(&self, expr: Expr) -> Result<Expr> {
        let ty = self.type_of(&expr)?;
        if ty.is_string() || ty.is_binary() {
            Ok(expr)
        } else {
            self.convert(expr, &DataType::Utf8)
        }
    }

    /// Text is read as a timestamp, and a date stands for its midnight.
    pub fn moment(&self, expr: Expr) -> Result<Expr> {
        match self.type_of(&expr)? {
            DataType::Date32 => self.convert(expr, &DATETIME),
            ty if ty.is_string() => self.convert(expr, &kernel::timestamp()),
            _ => Ok(expr),
        }
    }

    /// Text is read as a JSON array. A field that no record has is text too.
    pub fn list(&self, expr: Expr) -> Result<Expr> {
        let is_text = self.type_of(&expr)?.is_string();
        Ok(if is_text {
            Op::Elements.call(vec![expr], DataType::new_list(DataType::Utf8, true))
        } else {
            expr
        })
    }

    /// A number other than zero is true.
    pub fn condition(&self, expr: Expr) -> Result<Expr> {
        // The type of a long chain of `AND` or `OR` takes long to work out.
        if matches!(&expr, Expr::BinaryExpr(it) if it.op.is_logic_operator()) {
            return Ok(expr);
        }
        match self.type_of(&expr)? {
            ty if ty.is_numeric() => {
                let [number, zero] = self.unify_pair(expr, lit(0_i64), Purpose::Equality)?;
                Ok(number.not_eq(zero))
            }
            ty if ty.is_string() => self.convert(expr, &DataType::Boolean),
            _ => Ok(expr),
        }
    }

    /// What sorts as `expr` should.
    pub fn sort_key(&self, expr: Expr) -> Result<Expr> {
        let has_key = is_untyped(&*self.field_of(&expr)?);
        Ok(if has_key { Op::SortKey.call(vec![expr], DataType::Utf8) } else { expr })
    }

    /// Text that sorts as untyped text does, and that `Op::TextOfKey` turns back.
    pub fn key_and_text(&self, expr: Expr) -> Result<Expr> {
        Ok(Op::KeyAndText.call(vec![self.text(expr)?], DataType::Utf8))
    }

    /// Whether any of the `operands` is untyped text or a number.
    pub fn may_hold_numbers<'e>(
        &self,
        operands: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<bool> {
        for operand in operands {
            let field = self.field_of(operand)?;
            if is_untyped(&field) || field.data_type().is_numeric() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// If `expr` is text, it becomes untyped, so that it sorts as the values that it passes on.
    pub fn untyped(&self, expr: Expr) -> Result<Expr> {
        let is_text = self.type_of(&expr)?.is_string();
        Ok(if is_text { Op::Untyped.call_for_untyped(vec![expr]) } else { expr })
    }

    pub fn unify_pair(&self, left: Expr, right: Expr, purpose: Purpose) -> Result<[Expr; 2]> {
        let mut both = [left, right];
        self.unify(both.iter_mut().collect(), purpose)?;
        Ok(both)
    }

    /// Gives the `operands` one type, where DataFusion's choice could change a value.
    pub fn unify(&self, mut operands: Vec<&mut Expr>, purpose: Purpose) -> Result<()> {
        let fields = operands.iter().map(|it| self.field_of(it)).collect::<Result<Vec<_>>>()?;
        let any = |is: &dyn Fn(&DataType) -> bool| fields.iter().any(|it| is(it.data_type()));
        let texts = || operands.iter().filter_map(|it| constant_text(it)).map(str::trim);
        let has_untyped = fields.iter().any(|it| is_untyped(it)) && purpose != Purpose::Choice;
        let is_word = |text: &str| kernel::read_number(text).is_none();
        let is_time = |text: &str| kernel::read_moment(text).is_some_and(|it| it.has_time);
        // An attribute is text, so a `:value` cannot show by its quotes that it is meant as text.
        let is_number_value = |it: &&mut Expr| {
            matches!(it, Expr::Literal(_, Some(_)))
                && constant_text(it).is_some_and(|it| !is_word(it.trim()))
        };
        // A `:value` may not change the type of a result, which the checker has declared.
        let may_decide = |it: &&&mut Expr| {
            purpose == Purpose::Equality
                || purpose == Purpose::Choice && matches!(it, Expr::Literal(_, None))
        };
        let has_word = operands
            .iter()
            .filter(may_decide)
            .filter_map(|it| constant_text(it))
            .any(|it| is_word(it.trim()));
        let orders_by_value = purpose == Purpose::Order && operands.iter().any(is_number_value);
        let to = if any(&DataType::is_nested) {
            return Ok(());
        } else if any(&DataType::is_numeric) && has_word {
            DataType::Utf8
        } else if any(&DataType::is_floating) {
            DataType::Float64
        } else if any(&DataType::is_numeric) || has_untyped && orders_by_value {
            self.common_number(&mut operands)?
        } else if any(&is_moment) || has_untyped && texts().any(is_time) {
            let to = common_moment(&fields, texts());
            if purpose != Purpose::Choice && has_nanos(&fields) {
                return self.count_nanos(&mut operands, &to);
            }
            to
        } else if any(&|ty| *ty == DataType::Boolean) {
            DataType::Boolean
        } else if let Some(time) =
            fields.iter().find(|it| matches!(it.data_type(), DataType::Time64(_)))
        {
            time.data_type().clone()
        } else {
            if purpose == Purpose::Order && fields.iter().all(|it| is_untyped(it)) {
                return change_each(&mut operands, &|it| self.sort_key(it));
            }
            return Ok(());
        };
        change_each(&mut operands, &|it| self.convert(it, &to))
    }

    /// No type of timestamp has both nanoseconds and the year 9999, so the two are compared as numbers.
    fn count_nanos(&self, operands: &mut [&mut Expr], text_type: &DataType) -> Result<()> {
        change_each(operands, &|it| {
            let moment =
                if is_moment(&self.type_of(&it)?) { it } else { self.convert(it, text_type)? };
            Ok(Op::Nanos.call(vec![moment], kernel::NANOS))
        })
    }

    /// Makes exact numbers of the `operands`, and gives a type that holds them all.
    fn common_number(&self, operands: &mut [&mut Expr]) -> Result<DataType> {
        change_each(operands, &|it| self.number(it))?;
        let mut digits = Digits::default();
        let mut has_decimal = false;
        for operand in operands {
            digits = digits.max(self.digits(operand)?);
            has_decimal |= self.type_of(operand)?.is_decimal();
        }
        Ok(if has_decimal { decimal_type(digits) } else { DataType::Int64 })
    }
}

/// The type that holds the moments in these `fields` and these `texts`.
fn common_moment<'t>(fields: &[FieldRef], texts: impl Iterator<Item = &'t str>) -> DataType {
    let constants = Vec::from_iter(texts.filter_map(kernel::read_moment));
    let types = || fields.iter().map(|field| field.data_type());
    let has_text_column = types().filter(|ty| ty.is_string()).count() > constants.len();
    let has_time = types().any(|ty| matches!(ty, DataType::Timestamp(..)));
    if !has_time && !has_text_column && constants.iter().all(|it| !it.has_time) {
        return DataType::Date32;
    }
    let fit_nanos = constants.iter().all(|it| i64::try_from(it.nanos).is_ok());
    let unit =
        if has_nanos(fields) && fit_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    let has_zone = !has_time || types().any(|ty| matches!(ty, DataType::Timestamp(_, Some(_))));
    DataType::Timestamp(unit, has_zone.then(|| "UTC".into()))
}

fn has_nanos(fields: &[FieldRef]) -> bool {
    fields.iter().any(|it| matches!(it.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _)))
}

pub(super) fn change_each(
    operands: &mut [&mut Expr],
    change: &dyn Fn(Expr) -> Result<Expr>,
) -> Result<()> {
    for operand in operands {
        **operand = change(std::mem::take(*operand))?;
    }
    Ok(())
}

/// The call of a conversion. A constant is tried at once, so that the checker finds a wrong one.
pub(super) fn checked(op: Op, expr: Expr, to: &DataType) -> Result<Expr> {
    if let Some(constant) = expr.as_literal() {
        op.apply(&[constant.to_array()?], to)?;
    }
    Ok(op.call(vec![expr], to.clone()))
}
