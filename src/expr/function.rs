//! How a function is declared. The parser, the typer and the manual all read this one declaration.

use std::borrow::Cow;

use super::EvalError;
use super::args::Args;
use super::value::Value;

pub(super) type EvalResult<'a> = Result<Value<'a>, EvalError>;
type OnValue = for<'a> fn(Value<'a>, &Args<'_, 'a>) -> EvalResult<'a>;
type OnText = for<'a> fn(Cow<'a, str>, &Args<'_, 'a>) -> EvalResult<'a>;
type Alone = for<'a> fn(&Args<'_, 'a>) -> EvalResult<'a>;

#[derive(Debug)]
pub(super) struct Function {
    pub name: &'static str,
    pub params: &'static [Param],
    pub gives: Gives,
    pub run: Run,
    pub doc: &'static str,
    /// An expression and its result, on the manual's sample attributes.
    pub example: (&'static str, &'static str),
}

/// What a function takes as its subject, and what it does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Run {
    Value(Kind, OnValue),
    /// Takes its subject as text, and has a fixed answer when there is none.
    Text(Absent, OnText),
    /// Takes no subject.
    Alone(Alone),
    /// Takes no subject, and gives several values.
    Many(Each),
    /// Makes one text of several values.
    Join,
    /// Counts the values that are neither absent nor false.
    Count,
}

/// What a function on text gives for an absent subject.
#[derive(Clone, Copy, Debug)]
pub(super) enum Absent {
    Null,
    Empty,
    False,
    Int(i64),
    Error,
}

/// Where several values come from, and whether a test must hold for `all` of them or for any.
#[derive(Clone, Copy, Debug)]
pub(super) struct Each {
    pub of: Values,
    pub all: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Values {
    Named,
    Matching,
    Delineated,
}

#[derive(Debug)]
pub(super) struct Param {
    pub name: &'static str,
    pub kind: Kind,
    pub times: Times,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Times {
    Once,
    Optional,
    OnceOrMore,
}

/// What a subject or an argument must be.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    /// Anything, since everything has a text.
    Text,
    /// Text, or the word `null`.
    TextOrNull,
    Number,
    /// A time if another operand is one, and otherwise a number.
    Ordered,
    Bool,
    /// A date, an instant, text of a type of time, or milliseconds since 1970.
    Time,
    /// Text in a language of its own. A constant one is compiled with the template.
    Compiled(super::args::Compiler),
}

/// The type of a function's result, and what it proves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gives {
    Text,
    Int,
    /// The subject as a decimal.
    Decimal,
    Float,
    /// A float if the subject is one, and otherwise a decimal.
    DecimalOrFloat,
    /// A decimal with as many places as the first argument says.
    Rounded,
    Bool,
    Uuid,
    Json,
    Date,
    Instant,
    /// An int when the subject and arguments are ints, a float when one is, and else a decimal.
    Arithmetic(Scale),
    /// What the method that the first argument names gives.
    ByMethod,
    /// The first argument.
    Argument,
    /// A guard: a bool that, when it equals this, proves the subject present.
    PresentIf(bool),
    /// A guard: the subject or the first argument.
    Fallback,
    /// Whether the subject equals an argument. Comparing a test with `true` or `false` keeps what
    /// the test proves.
    Equality,
    Not,
    And,
    Or,
    /// One of the two arguments.
    Branch,
}

/// How the places of a decimal result follow from those of the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Larger,
    Sum,
    Unknown,
}

impl Function {
    pub const fn new(name: &'static str, params: &'static [Param], gives: Gives, run: Run) -> Self {
        Self { name, params, gives, run, doc: "", example: ("", "") }
    }

    pub const fn doc(self, doc: &'static str) -> Self {
        Self { doc, ..self }
    }

    pub const fn example(self, expression: &'static str, result: &'static str) -> Self {
        Self { example: (expression, result), ..self }
    }

    /// Changes what a function on text gives for an absent subject.
    pub const fn absent(self, absent: Absent) -> Self {
        match self.run {
            Run::Text(_, run) => Self { run: Run::Text(absent, run), ..self },
            _ => self,
        }
    }

    /// What its subject must be, if it takes one.
    pub fn subject(&self) -> Option<Kind> {
        match self.run {
            Run::Value(kind, _) => Some(kind),
            Run::Text(..) | Run::Join | Run::Count => Some(Kind::Text),
            Run::Alone(_) | Run::Many(_) => None,
        }
    }

    /// The parameter that argument `index` stands for.
    pub fn param(&self, index: usize) -> Option<&Param> {
        self.params.get(index).or(self.params.last().filter(|p| p.times == Times::OnceOrMore))
    }

    pub fn is_guard(&self) -> bool {
        matches!(self.gives, Gives::PresentIf(_) | Gives::Fallback)
    }

    pub fn is_test(&self) -> bool {
        use Gives::{And, Bool, Equality, Not, Or, PresentIf};
        matches!(self.gives, Bool | PresentIf(_) | Equality | Not | And | Or)
    }

    /// As in `substring(start, end?)`.
    pub fn signature(&self) -> String {
        let params = self.params.iter().map(|param| match param.times {
            Times::Once => param.name.to_owned(),
            Times::Optional => format!("{}?", param.name),
            Times::OnceOrMore => format!("{}...", param.name),
        });
        format!("{}({})", self.name, params.collect::<Vec<_>>().join(", "))
    }
}

/// A function on a subject of this kind, which may be absent.
pub(super) const fn on(
    subject: Kind,
    name: &'static str,
    params: &'static [Param],
    gives: Gives,
    run: OnValue,
) -> Function {
    Function::new(name, params, gives, Run::Value(subject, run))
}

/// A function on text. Of an absent subject a test is false, and anything else is absent.
pub(super) const fn on_text(
    name: &'static str,
    params: &'static [Param],
    gives: Gives,
    run: OnText,
) -> Function {
    let absent = if matches!(gives, Gives::Bool) { Absent::False } else { Absent::Null };
    Function::new(name, params, gives, Run::Text(absent, run))
}

/// A function that takes no subject.
pub(super) const fn alone(
    name: &'static str,
    params: &'static [Param],
    gives: Gives,
    run: Alone,
) -> Function {
    Function::new(name, params, gives, Run::Alone(run))
}

pub(super) const fn arg(name: &'static str, kind: Kind) -> Param {
    Param { name, kind, times: Times::Once }
}

pub(super) const fn opt(name: &'static str, kind: Kind) -> Param {
    Param { name, kind, times: Times::Optional }
}

pub(super) const fn many(name: &'static str, kind: Kind) -> Param {
    Param { name, kind, times: Times::OnceOrMore }
}
