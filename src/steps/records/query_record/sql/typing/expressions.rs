//! Operators, casts, and the other expressions that are not calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::DataType;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions::string::expr_fn::replace;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::expr_rewriter::strip_outer_reference;
use datafusion::logical_expr::{
    Expr, Like, LogicalPlanBuilder, Operator, Subquery, binary_expr, lit, try_cast,
};

use super::super::kernel::{ANY_DECIMAL, Arithmetic, DATETIME, Op, decimal_type};
use super::operands::{Purpose, Scope, change_each, checked, constant_text, is_moment};

impl Scope<'_> {
    /// `expr`, with operands of the types that it needs.
    pub fn typed(&self, mut expr: Expr) -> Result<Expr> {
        match &mut expr {
            Expr::Placeholder(value) => return self.value(&value.id[1..]),
            Expr::Cast(cast) => return self.cast(*cast.expr.clone(), cast.field.data_type()),
            Expr::TryCast(cast) => {
                return self.try_cast(*cast.expr.clone(), cast.field.data_type());
            }
            Expr::ScalarFunction(call) => return self.call(call.clone()),
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) => return self.aggregate(expr),
            Expr::BinaryExpr(it) => {
                self.unify(vec![&mut it.left, &mut it.right], Purpose::Equality)?
            }
            Expr::Between(it) => {
                self.unify(vec![&mut it.expr, &mut it.low, &mut it.high], Purpose::Order)?
            }
            Expr::InList(it) => {
                self.unify(
                    [&mut *it.expr].into_iter().chain(&mut it.list).collect(),
                    Purpose::Equality,
                )?;
            }
            Expr::InSubquery(it) => {
                self.unify_with_subquery(&mut it.expr, &mut it.subquery, Purpose::Equality)?
            }
            Expr::SetComparison(it) => {
                let is_equality = matches!(it.op, Operator::Eq | Operator::NotEq);
                let purpose = if is_equality { Purpose::Equality } else { Purpose::Order };
                self.unify_with_subquery(&mut it.expr, &mut it.subquery, purpose)?
            }
            Expr::Like(like) => self.like(like)?,
            Expr::Case(case) => {
                let (mut tests, mut results): (Vec<_>, Vec<_>) = case
                    .when_then_expr
                    .iter_mut()
                    .map(|(when, then)| (&mut **when, &mut **then))
                    .unzip();
                if let Some(subject) = &mut case.expr {
                    tests.push(subject);
                    self.unify(tests, Purpose::Equality)?;
                } else {
                    change_each(&mut tests, &|it| self.condition(it))?;
                }
                results.extend(case.else_expr.as_deref_mut());
                let may_hold_numbers = self.may_hold_numbers(results.iter().map(|it| &**it))?;
                self.unify(results, Purpose::Choice)?;
                if may_hold_numbers {
                    return self.untyped(expr);
                }
            }
            _ => {}
        }
        Ok(expr)
    }

    /// The metadata tells a `:value` from a literal, whose digits are the same for every FlowFile.
    fn value(&self, name: &str) -> Result<Expr> {
        let value = self.typing.values.get(name);
        let value =
            value.ok_or_else(|| plan_datafusion_err!("`values` has nothing for `:{name}`"))?;
        let metadata = FieldMetadata::new(BTreeMap::from([("value".into(), name.into())]));
        Ok(Expr::Literal(value.clone(), Some(metadata)))
    }

    fn cast(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        let from = self.type_of(&expr)?;
        let exact = match to {
            _ if *to == ANY_DECIMAL && from.is_floating() => return self.convert(expr, to),
            _ if *to == ANY_DECIMAL => {
                let number = self.number(expr)?;
                let ty = decimal_type(self.digits(&number)?);
                return checked(Op::Convert, number, &ty);
            }
            _ if !from.is_string() || to.is_string() || to.is_binary() => expr,
            _ if to.is_decimal() || to.is_integer() => self.number(expr)?,
            _ => self.convert(expr, to)?,
        };
        checked(Op::Cast, exact, to)
    }

    fn try_cast(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        if !self.type_of(&expr)?.is_string() {
            return if *to == ANY_DECIMAL {
                self.cast(expr, to)
            } else {
                Ok(try_cast(expr, to.clone()))
            };
        }
        let read_as = if to.is_decimal() || to.is_integer() { ANY_DECIMAL } else { to.clone() };
        Ok(try_cast(Op::TryParse.call(vec![expr], read_as), to.clone()))
    }

    pub fn arithmetic(&self, op: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
        if self.type_of(&left)?.is_temporal() || self.type_of(&right)?.is_temporal() {
            return self.time_arithmetic(op, left, right);
        }
        let mut operands = vec![self.number(left)?, self.number(right)?];
        let types = [self.type_of(&operands[0])?, self.type_of(&operands[1])?];
        let result = if types.contains(&DataType::Float64) {
            operands = operands.into_iter().map(|it| self.float(it)).collect::<Result<_>>()?;
            DataType::Float64
        } else if types.iter().any(DataType::is_decimal) {
            let digits = [self.digits(&operands[0])?, self.digits(&operands[1])?];
            let narrow = |(it, digits)| self.convert(it, &decimal_type(digits));
            operands = operands.into_iter().zip(digits).map(narrow).collect::<Result<_>>()?;
            decimal_type(op.digits(digits[0], digits[1]))
        } else {
            DataType::Int64
        };
        Ok(Op::Arithmetic(op).call(operands, result))
    }

    fn time_arithmetic(&self, op: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
        let is_point = |ty: DataType| is_moment(&ty) || ty.is_string();
        let operand = |expr: Expr, other: &Expr| match self.type_of(&expr)? {
            ty if ty.is_decimal() => self.whole(expr),
            ty if ty.is_string() => self.moment(expr),
            // DataFusion would leave out the hours of an interval that is added to a date.
            DataType::Date32 if self.may_have_hours(other)? => self.convert(expr, &DATETIME),
            _ => Ok(expr),
        };
        let [left, right] = if is_point(self.type_of(&left)?) && is_point(self.type_of(&right)?) {
            self.unify_pair(left, right, Purpose::Choice)?
        } else {
            [operand(left.clone(), &right)?, operand(right, &left)?]
        };
        let operator = match op {
            Arithmetic::Add => Operator::Plus,
            Arithmetic::Subtract => Operator::Minus,
            Arithmetic::Multiply => Operator::Multiply,
            Arithmetic::Divide => Operator::Divide,
            Arithmetic::Remainder => Operator::Modulo,
        };
        Ok(binary_expr(left, operator, right))
    }

    fn may_have_hours(&self, expr: &Expr) -> Result<bool> {
        Ok(match expr.as_literal() {
            Some(ScalarValue::IntervalMonthDayNano(Some(interval))) => interval.nanoseconds != 0,
            _ => matches!(self.type_of(expr)?, DataType::Interval(_) | DataType::Duration(_)),
        })
    }

    pub fn negated(&self, expr: Expr) -> Result<Expr> {
        if self.type_of(&expr)?.is_temporal() {
            return Ok(Expr::Negative(Box::new(expr)));
        }
        self.arithmetic(Arithmetic::Subtract, lit(0_i64), expr)
    }

    pub fn concat(&self, left: Expr, right: Expr) -> Result<Expr> {
        self.limited(binary_expr(self.text(left)?, Operator::StringConcat, self.text(right)?))
    }

    /// `text`, which could otherwise double in size again and again.
    pub fn limited(&self, text: Expr) -> Result<Expr> {
        let ty = self.type_of(&text)?;
        Ok(Op::Limited.call(vec![text], ty))
    }

    fn unify_with_subquery(
        &self,
        expr: &mut Expr,
        subquery: &mut Subquery,
        purpose: Purpose,
    ) -> Result<()> {
        let rows = subquery.subquery.clone();
        let [field] = &rows.schema().fields()[..] else { return Ok(()) };
        // As a reference to another query, the column has its type in this scope too.
        let column = rows.schema().columns().remove(0);
        let mut theirs = Expr::OuterReferenceColumn(field.clone(), column.clone());
        self.unify(vec![expr, &mut theirs], purpose)?;
        if matches!(theirs, Expr::OuterReferenceColumn(..)) {
            return Ok(());
        }
        let converted = strip_outer_reference(theirs);
        let plan =
            LogicalPlanBuilder::from(rows).project([converted.alias(column.name)])?.build()?;
        subquery.subquery = Arc::new(plan);
        Ok(())
    }

    /// `LIKE` ignores letter case, and has no escape character unless the query names one.
    fn like(&self, like: &mut Like) -> Result<()> {
        change_each(&mut [&mut like.expr, &mut like.pattern], &|it| self.text(it))?;
        like.case_insensitive = true;
        *like.pattern = match (constant_text(&like.pattern), like.escape_char.take()) {
            (_, Some('\\')) => return Ok(()),
            (Some(pattern), escape) => lit(with_backslashes(pattern, escape)),
            (None, None) => replace(*like.pattern.clone(), lit("\\"), lit("\\\\")),
            (None, Some(_)) if like.pattern.as_literal().is_some() => return Ok(()),
            (None, Some(_)) => return plan_err!("a computed pattern can only have `ESCAPE '\\'`"),
        };
        Ok(())
    }

    /// What `path`, which is a name, an index or a text such as `$.items[0].sku`, leads to in `outer`.
    pub fn path(&self, outer: Expr, path: &Expr) -> Result<Expr> {
        let Some(constant) = path.as_literal() else {
            return Ok(json_member(self.text(outer)?, self.text(path.clone())?));
        };
        let path = constant.to_string();
        let Some(steps) = path.strip_prefix('$') else { return self.member(outer, &path) };
        let mut steps = steps.split(['.', '[', ']']).filter(|step| !step.is_empty());
        steps.try_fold(outer, |outer, step| self.member(outer, step.trim_matches('"')))
    }

    /// The member `name` of an object or of JSON, or the element of a list with this index from 0.
    pub fn member(&self, outer: Expr, name: &str) -> Result<Expr> {
        match (self.type_of(&outer)?, name.parse::<u32>()) {
            (DataType::Struct(members), _) => {
                let alike = || members.iter().find(|it| it.name().eq_ignore_ascii_case(name));
                if let Some(member) = members.find(name).map(|(_, it)| it).or_else(alike) {
                    return Ok(get_field(outer, member.name().as_str()));
                }
                let column = outer.column_refs().into_iter().map(|it| it.name.clone()).min();
                self.typing
                    .lacking_members
                    .lock()
                    .push(format!("{}.{name}", column.unwrap_or_default()));
                Ok(json_member(lit(ScalarValue::Utf8(None)), lit(name)))
            }
            (DataType::List(_), Ok(index)) => Ok(array_element(outer, lit(i64::from(index) + 1))),
            _ => Ok(json_member(self.text(outer)?, lit(name))),
        }
    }
}

fn json_member(json: Expr, name: Expr) -> Expr {
    Op::Member.call_for_untyped(vec![json, name])
}

/// `pattern`, with DataFusion's backslash in the place of its own `escape`.
fn with_backslashes(pattern: &str, escape: Option<char>) -> String {
    let mut changed = String::new();
    let mut chars = pattern.chars();
    while let Some(next) = chars.next() {
        let is_escape = Some(next) == escape;
        let literal = if is_escape { chars.next().unwrap_or(next) } else { next };
        if literal == '\\' || is_escape && matches!(literal, '%' | '_') {
            changed.push('\\');
        }
        changed.push(literal);
    }
    changed
}
