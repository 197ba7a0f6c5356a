//! The compiled template: the one way in to parsing, typing and evaluation.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::args::truth;
use super::eval::Evaluator;
use super::parse::parse;
use super::tree::{Form, Node, Subject};
use super::typing::{bind, type_of};
use super::{Context, EvalError, FieldPath, Mode, ParseError, Typing};
use crate::model::AttrType;

/// What is known of a `#{name}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Parameter {
    /// Its text, and its declared type (a path is a string).
    Value(String, AttrType),
    /// It is declared, but has no value. The template can be typed, but not evaluated.
    Unset(AttrType),
    /// It is not declared.
    Unknown,
    /// It is a secret, which no template may hold.
    Secret,
}

/// Text with any number of `${...}`, compiled. A clone shares the compiled form.
#[derive(Clone)]
pub struct Template(Arc<Parsed>);

struct Parsed {
    source: String,
    root: Node,
    mode: Mode,
}

impl Template {
    /// Compiles `source`, asking `parameters` about each `#{name}`.
    ///
    /// Templates that may run on one FlowFile in one step need different `site` numbers, or their
    /// `random()` and `UUID()` agree. The number must be the same each time the flow is loaded.
    ///
    /// Lenient rules accept more, as NiFi does: a `${` or `#{` that is never closed is plain text,
    /// any argument may be `null`, and `join` and `count` take one value.
    pub(crate) fn parse_as(
        source: &str,
        site: u64,
        parameters: &dyn Fn(&str) -> Parameter,
        mode: Mode,
    ) -> Result<Self, ParseError> {
        let root = parse(source, site, parameters, mode)?;
        Ok(Self(Arc::new(Parsed { source: source.to_owned(), root, mode })))
    }

    /// Compiles a template that has no parameters, at site 0 and under strict rules.
    pub(crate) fn plain(source: &str) -> Result<Self, ParseError> {
        Self::parse_as(source, 0, &|_| Parameter::Unknown, Mode::Strict)
    }

    /// The text that it was compiled from.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Its text, if it has no expression and no parameter without a value.
    #[inline]
    pub fn constant(&self) -> Option<&str> {
        self.0.root.constant_text()
    }

    /// The text that every result starts with: all before the first expression, or before the
    /// first parameter without a value.
    pub(crate) fn prefix(&self) -> &str {
        let first = match &self.0.root.form {
            Form::Concat(parts) => parts.first(),
            _ => Some(&self.0.root),
        };
        first.and_then(Node::constant_text).unwrap_or_default()
    }

    /// Its runs of text and its expressions, in order, each as a template that can be evaluated.
    pub(crate) fn parts(&self) -> Vec<Self> {
        let Form::Concat(parts) = &self.0.root.form else { return vec![self.clone()] };
        let source = |node: &Node| self.0.source[node.range.clone()].to_owned();
        parts
            .iter()
            .map(|it| {
                Self(Arc::new(Parsed { source: source(it), root: it.clone(), mode: self.0.mode }))
            })
            .collect()
    }

    /// Whether it is exactly one `${...}`.
    pub(crate) fn is_single_expression(&self) -> bool {
        matches!(self.0.root.form, Form::Chain(_))
    }

    /// What it reads, gives and proves.
    ///
    /// `attributes` gives the type of an attribute that is always or maybe there, and `None` for
    /// one that never is. It is also asked about the core and computed attributes. Whether a read
    /// finds its attribute is for the caller to judge, from [`Typing::reads`].
    pub(crate) fn typing(&self, attributes: &dyn Fn(&str) -> Option<AttrType>) -> Typing {
        self.typing_in(attributes, &|_| None, false)
    }

    /// The same, where the fields of a record have the types that `fields` gives. A condition that
    /// does not give a boolean has a [`Read`](super::Read) that needs `bool`, or an error.
    pub(crate) fn typing_in(
        &self,
        attributes: &dyn Fn(&str) -> Option<AttrType>,
        fields: &dyn Fn(&str) -> Option<AttrType>,
        is_condition: bool,
    ) -> Typing {
        type_of(&self.0.root, attributes, fields, self.0.mode, is_condition)
    }

    /// Makes a strict template compute by these types from now on, in every clone. Until then it goes
    /// by spelling, and takes a `decimal` that is written `10` for an int. Only the first call counts.
    pub(crate) fn bind(
        &self,
        attributes: &dyn Fn(&str) -> Option<AttrType>,
        fields: &dyn Fn(&str) -> Option<AttrType>,
    ) {
        if self.0.mode == Mode::Strict {
            bind(&self.0.root, attributes, fields);
        }
    }

    /// The field that it reads, if it does nothing else.
    pub(crate) fn bare_field(&self) -> Option<&FieldPath> {
        let Form::Chain(chain) = &self.0.root.form else { return None };
        match &chain.subject {
            Subject::Field { path, .. } if chain.calls.is_empty() => Some(path),
            _ => None,
        }
    }

    /// The attribute that it reads, if it does nothing else.
    pub(crate) fn bare_attribute(&self) -> Option<&str> {
        let Form::Chain(chain) = &self.0.root.form else { return None };
        match &chain.subject {
            Subject::Attribute(name) if chain.calls.is_empty() => name.constant_text(),
            _ => None,
        }
    }

    /// Whether its text follows from the attributes and fields that it names, and from nothing else.
    pub(crate) fn is_pure(&self) -> bool {
        self.0.root.is_pure()
    }

    /// Its text. A constant or a plain read is borrowed.
    #[inline]
    pub fn eval<'a>(&'a self, context: &Context<'a>) -> Result<Cow<'a, str>, EvalError> {
        Ok(Evaluator::new(context).node(&self.0.root)?.into_text())
    }

    /// Appends its text to `out`, which an error leaves as it was.
    #[inline]
    pub fn eval_into(&self, context: &Context, out: &mut String) -> Result<(), EvalError> {
        let start = out.len();
        Evaluator::new(context).push(&self.0.root, out).inspect_err(|_| out.truncate(start))
    }

    /// Whether it gives `true`. Under strict rules, anything but `true` or `false` is an error.
    #[inline]
    pub fn eval_bool(&self, context: &Context) -> Result<bool, EvalError> {
        truth(&Evaluator::new(context).node(&self.0.root)?, context.mode)
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Template").field(&self.0.source).finish()
    }
}
