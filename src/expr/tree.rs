//! The parsed form of a template.
//!
//! A chain of calls is a list, not a nest, so the depth of a tree is the depth of its `${...}`.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::FieldPath;
use super::args::Compiled;
use super::function::{Each, Function};
use super::value::Value;
use crate::model::AttrType;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub range: Range<usize>,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    /// A value that is written in the template.
    Literal(Value<'static>),
    /// A value that comes from parameters. Its type must not depend on what it happens to be, or a
    /// flow could pass the check with one value and fail it with another.
    Parameter(Value<'static>, AttrType),
    /// The parameter of this name, which has no value.
    Unset(String, AttrType),
    /// Texts, one after another.
    Concat(Vec<Node>),
    /// One `${...}`.
    Chain(Box<Chain>),
}

#[derive(Clone, Debug)]
pub(super) struct Chain {
    pub subject: Subject,
    pub calls: Vec<Call>,
    /// Whether it stands alone in quotes, which make a string of it in JSON.
    pub quoted: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Subject {
    /// The attribute whose name this gives.
    Attribute(Node),
    /// A field of the record.
    Field { path: Arc<FieldPath>, range: Range<usize> },
    /// A parameter.
    Value(Node),
    /// A function that takes no subject.
    Call(Call),
    /// Several values, each of which goes through the same calls.
    Many(Box<Many>),
}

#[derive(Clone, Debug)]
pub(super) struct Many {
    pub source: Call,
    pub each: Each,
    pub calls: Vec<Call>,
    /// `join` or `count`. Without one, the results are booleans, and all or any must hold.
    pub reducer: Option<Call>,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub function: &'static Function,
    /// From its name to its closing parenthesis.
    pub range: Range<usize>,
    pub args: Vec<Node>,
    /// For each argument that is constant, what was made of it ahead of time.
    pub compiled: Vec<Option<Compiled>>,
    /// Whether the next call allows for this one giving nothing.
    pub guarded: bool,
    /// Tells this call's random draws from those of every other.
    pub site: u64,
    /// How it reads its operands, and the type of its result, once the template is bound to types.
    pub types: Arc<OnceLock<(Operands, AttrType)>>,
}

/// How a call reads its subject and arguments. Their text cannot say: `10` may be a `decimal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operands {
    /// Each by its own spelling.
    AsWritten,
    Decimals,
    Floats,
    Times,
}

impl Call {
    #[inline]
    pub fn operands(&self) -> Operands {
        self.types.get().map_or(Operands::AsWritten, |(operands, _)| *operands)
    }
}

impl Node {
    /// Its value, if that is the same for every FlowFile and is known.
    #[inline]
    pub fn constant(&self) -> Option<&Value<'static>> {
        match &self.form {
            Form::Literal(value) | Form::Parameter(value, _) => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub fn constant_text(&self) -> Option<&str> {
        match self.constant() {
            Some(Value::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// Whether it reads no clock, no random number, and no attribute whose name is computed.
    pub fn is_pure(&self) -> bool {
        let chain = match &self.form {
            Form::Chain(chain) => chain,
            Form::Concat(parts) => return parts.iter().all(Self::is_pure),
            _ => return true,
        };
        let has_pure_args = |call: &Call| call.args.iter().all(Self::is_pure);
        let has_pure_subject = match &chain.subject {
            Subject::Attribute(name) => name.constant_text().is_some(),
            Subject::Field { .. } | Subject::Value(_) => true,
            Subject::Call(call) => call.function.name == "literal" && has_pure_args(call),
            Subject::Many(_) => false,
        };
        has_pure_subject && chain.calls.iter().all(has_pure_args)
    }

    /// Whether there is a `${...}` in it.
    pub fn has_expression(&self) -> bool {
        match &self.form {
            Form::Chain(_) => true,
            Form::Concat(parts) => parts.iter().any(Self::has_expression),
            _ => false,
        }
    }
}

/// Whether the first of `calls` allows for an absent subject.
pub(super) fn starts_with_guard(calls: &[Call]) -> bool {
    calls.first().is_some_and(|call| call.function.is_guard())
}
