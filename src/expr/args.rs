//! What a running function can ask for: its arguments, the rules, the clock and random draws.
//!
//! An argument is evaluated when it is asked for, so `and`, `or` and `ifElse` skip the arm that
//! their guard protects.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use super::eval::Evaluator;
use super::function::{EvalResult, Kind};
use super::number::Number;
use super::tree::{Call, Operands};
use super::value::{Value, trim};
use super::{EvalError, Mode};
use crate::model::mix;

/// An argument in a language of its own, such as a regex or a date pattern.
pub(super) trait Compile: Any + Clone + Send + Sync {
    /// The kind that declares an argument of this type.
    const KIND: Kind = Kind::Compiled(|text| Ok(Arc::new(Self::compile(text)?)));

    fn compile(text: &str) -> Result<Self, String>;
}

pub(super) type Compiled = Arc<dyn Any + Send + Sync>;
pub(super) type Compiler = fn(&str) -> Result<Compiled, String>;

pub(super) struct Args<'e, 'a> {
    pub call: &'a Call,
    pub evaluator: &'e Evaluator<'a>,
}

impl<'a> Args<'_, 'a> {
    pub fn count(&self) -> usize {
        self.call.args.len()
    }

    /// Argument `index`, which is null when it was left out.
    #[inline]
    pub fn value(&self, index: usize) -> EvalResult<'a> {
        self.call.args.get(index).map_or(Ok(Value::Null), |node| self.evaluator.node(node))
    }

    /// Argument `index` as text, unless it is absent.
    #[inline]
    pub fn text(&self, index: usize) -> Result<Option<Cow<'a, str>>, EvalError> {
        let value = self.value(index)?;
        Ok((!value.is_null()).then(|| value.into_text()))
    }

    /// Argument `index` as a whole number, which it must be.
    pub fn int(&self, index: usize) -> Result<i64, EvalError> {
        let value = self.value(index)?;
        self.number(&value)?.ok_or_else(|| EvalError::not(&value, "a number"))?.whole(self.mode())
    }

    /// Argument `index`, compiled with the template if it is constant and now if it is not.
    pub fn compiled<T: Compile>(&self, index: usize) -> Result<Cow<'a, T>, EvalError> {
        self.try_compiled(index)?.ok_or_else(|| EvalError::new("an argument is absent"))
    }

    /// As [`Self::compiled`], for an argument that may be absent.
    pub fn try_compiled<T: Compile>(&self, index: usize) -> Result<Option<Cow<'a, T>>, EvalError> {
        let ready = self.call.compiled.get(index).and_then(Option::as_deref);
        if let Some(ready) = ready.and_then(|ready| ready.downcast_ref()) {
            return Ok(Some(Cow::Borrowed(ready)));
        }
        let compile = |text: Cow<str>| T::compile(&text).map(Cow::Owned).map_err(EvalError::new);
        self.text(index)?.map(compile).transpose()
    }

    /// `value` as a number. Only lenient rules let it be none.
    #[inline]
    pub fn number(&self, value: &Value) -> Result<Option<Number>, EvalError> {
        match self.try_number(value)? {
            None if self.is_strict() => Err(EvalError::not(value, "a number")),
            number => Ok(number),
        }
    }

    #[inline]
    pub fn try_number(&self, value: &Value) -> Result<Option<Number>, EvalError> {
        let is_float = self.call.operands() == Operands::Floats;
        Ok(match value {
            Value::Text(text) if is_float => text.parse().ok().map(Number::Float),
            Value::Text(text) => Number::parse(text, self.mode())?,
            Value::Int(n) if is_float => Some(Number::Float(*n as f64)),
            Value::Int(n) => Some(Number::Int(*n)),
            Value::Decimal(decimal) if is_float => Some(Number::Float(decimal.float())),
            Value::Decimal(decimal) => Some(Number::Decimal(decimal.clone())),
            Value::Float(x, _) => Some(Number::Float(*x)),
            Value::Date(time) | Value::Instant(time) => Some(Number::Int(time.millis())),
            Value::Null | Value::Bool(_) => None,
        })
    }

    /// `result` as the value of this call, unless it is too large for the call's type.
    #[inline]
    pub fn typed(&self, result: Number) -> EvalResult<'static> {
        match result {
            Number::Int(n) => Ok(Value::Int(n)),
            Number::Float(x) => Ok(Value::Float(x, self.mode())),
            Number::Decimal(decimal) => match self.call.types.get() {
                Some((_, ty)) if ty.digits().is_some_and(|it| !decimal.is_within(it.whole)) => {
                    Err(EvalError::new(format!("the result {decimal} is too large for a `{ty}`")))
                }
                _ => Ok(Value::Decimal(decimal)),
            },
        }
    }

    /// `value` as a boolean. Under lenient rules, all but `true` is false.
    #[inline]
    pub fn truth(&self, value: &Value) -> Result<bool, EvalError> {
        truth(value, self.mode())
    }

    /// Whether the rules, or a guard that follows, allow for this call giving nothing.
    pub fn allows_nothing(&self) -> bool {
        !self.is_strict() || self.call.guarded
    }

    /// The result when the subject is not `what` the function needs.
    pub fn nothing(&self, subject: &Value, what: &str) -> EvalResult<'a> {
        if self.allows_nothing() { Ok(Value::Null) } else { Err(EvalError::not(subject, what)) }
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        self.evaluator.context.mode
    }

    #[inline]
    pub fn is_strict(&self) -> bool {
        self.mode() == Mode::Strict
    }

    /// 128 bits that depend only on the FlowFile's seed, this call, and which of several values
    /// it is working on.
    pub fn draw(&self) -> [u64; 2] {
        let [first, second] = self.evaluator.context.seed();
        let site = mix(self.call.site ^ u64::from(self.evaluator.visited.get()));
        [mix(first ^ mix(second ^ site)), mix(second ^ mix(first ^ !site))]
    }
}

#[inline]
pub(super) fn truth(value: &Value, mode: Mode) -> Result<bool, EvalError> {
    match (value, mode) {
        (Value::Bool(truth), _) => Ok(*truth),
        (_, Mode::Lenient) => Ok(value.with_text(|text| trim(text).eq_ignore_ascii_case("true"))),
        (_, Mode::Strict) => {
            value.with_text(str::parse).map_err(|_| EvalError::not(value, "true or false"))
        }
    }
}
