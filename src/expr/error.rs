//! What can go wrong: in the text, in its types, or with the data.
//!
//! Every range counts bytes of the template's source and lies on character boundaries.

use std::fmt;
use std::ops::Range;

use super::MAX_TEXT_BYTES;

/// Text that is not a template.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ParseError {
    /// Whether the error is in the expression or in a parameter that it names.
    pub kind: ParseErrorKind,
    /// The bytes that are wrong.
    pub range: Range<usize>,
    /// What is wrong.
    pub message: String,
    /// How to put it right.
    pub help: Option<String>,
}

/// The kinds of [`ParseError`] that a caller reports differently.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ParseErrorKind {
    /// Bad syntax, an unknown function, or a literal argument that can never work.
    Expression,
    /// No parameter has this name.
    UnknownParameter(String),
    /// This parameter is a secret, and what a template gives may be stored or logged.
    SecretParameter(String),
}

impl ParseError {
    pub(super) fn new(range: Range<usize>, message: impl Into<String>) -> Self {
        Self { kind: ParseErrorKind::Expression, range, message: message.into(), help: None }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// A function that is given a result of the wrong type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TypeError {
    /// The bytes that are wrong.
    pub range: Range<usize>,
    /// What is wrong.
    pub message: String,
    /// How to put it right.
    pub help: Option<String>,
}

/// Data that an expression cannot work on.
// Boxed, so that the `Result` of each step is no larger than its value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}", .0.function.map(|name| format!("{name}(): ")).unwrap_or_default(), .0.message)]
pub struct EvalError(Box<EvalErrorData>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct EvalErrorData {
    function: Option<&'static str>,
    message: String,
}

impl EvalError {
    #[cold]
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(EvalErrorData { function: None, message: message.into() }))
    }

    /// "`value` is not `what`".
    #[cold]
    pub(super) fn not(value: impl fmt::Display, what: &str) -> Self {
        Self::new(format!("{} is not {what}", quote(value)))
    }

    /// Refuses to build a text of `bytes` when that is past the limit.
    #[inline]
    pub(super) fn check_size(bytes: usize) -> Result<(), Self> {
        if bytes <= MAX_TEXT_BYTES {
            return Ok(());
        }
        Err(Self::new(format!("the result is longer than {} MiB", MAX_TEXT_BYTES >> 20)))
    }

    /// Blames `function`, unless one in its arguments is already blamed.
    #[cold]
    pub(super) fn within(mut self, function: &'static str) -> Self {
        self.0.function.get_or_insert(function);
        self
    }
}

/// A value as a message shows it: quoted, on one line, and cut short.
pub(super) fn quote(value: impl fmt::Display) -> String {
    const MAX_SHOWN_CHARS: usize = 60;
    let text = value.to_string();
    match text.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
