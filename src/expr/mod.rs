//! NiFi's Expression Language: parsed once, typed for the checker, evaluated for each FlowFile.
//!
//! A [`Template`] is text with any number of `${...}`. [`Template::typing`] says what it reads and
//! gives, and [`Template::eval`] runs it in a [`Context`].
//!
//! Invariants:
//! - Evaluation is a pure function of the template and the context. It reads no clock, no
//!   environment variable and no source of randomness, so a recorded step can be run again.
//! - Each function is declared once, in `functions/`. Parsing, typing and the manual follow from that.
//! - No input panics, and the limits below bound the stack, the size of results and the work.

mod args;
mod context;
mod error;
mod eval;
mod field;
mod function;
mod functions;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub(crate) mod json;
mod json_path;
mod json_write;
mod number;
mod parse;
mod proof;
mod reference;
mod regex;
mod scan;
mod template;
#[cfg(test)]
mod tests;
mod time;
mod tree;
mod typing;
mod value;

pub use context::Context;
pub(crate) use context::Mode;
pub use error::EvalError;
pub(crate) use error::{ParseError, ParseErrorKind, TypeError};
pub(crate) use field::{FieldPath, Record};
pub(crate) use reference::function_tables;
pub(crate) use template::Parameter;
pub use template::Template;
pub(crate) use time::{DateReader, MOST_AHEAD};
pub(crate) use typing::{Read, Typing};

/// The longest template that has an expression in it, in bytes.
const MAX_SOURCE_BYTES: usize = 1 << 20;
/// How deep expressions may lie inside one another.
const MAX_DEPTH: usize = 32;
/// The most function calls in one template.
const MAX_CALLS: usize = 2_000;
/// The longest text that an evaluation may build, in bytes.
const MAX_TEXT_BYTES: usize = 16 << 20;
/// The most text that one evaluation may read and build in all its steps, in bytes.
const MAX_WORK_BYTES: usize = 256 << 20;
/// The most values that the multi-value functions of one evaluation may visit.
const MAX_VALUES: u32 = 1_000_000;
