//! The flow language: YAML in, and a definition with findings out.
//!
//! Invariants:
//! - Every value knows where it was written, so each finding points at the user's own text.
//! - A scalar is read by the type of its field, and parameters are filled in once, after parsing.
//! - Reading goes on past a mistake, so that one run finds them all.
//! - No input panics, and every size has a limit.

pub(crate) mod credentials;
pub(crate) mod defaults;
pub(crate) mod definition;
mod diagnostic;
mod fields;
mod frozen;
mod hash;
mod indentation;
mod load;
pub(crate) mod on_failure;
mod options;
pub(crate) mod parameters;
pub(crate) mod read;
mod render;
pub(crate) mod services;
pub(crate) mod settings;
mod source;
pub(crate) mod sub_flow;
pub(crate) mod types;
pub(crate) mod words;
pub(crate) mod yaml;

pub use diagnostic::{Code, Diagnostic, Severity};
pub(crate) use fields::{Address, Argument, JsonPath, Part, SecretTemplate};
pub use fields::{
    Condition, Duration, FlowPath, Glob, Name, PathTemplate, Pattern, Secret, Size, Spanned,
    Template,
};
pub(crate) use frozen::{Frozen, Sketch};
pub(crate) use hash::Fingerprint;
pub(crate) use load::Definition;
pub use options::{Mode, Options};
pub use read::Group;
pub(crate) use settings::{BackPressure, Retry, Schedule};
pub(crate) use source::{Instance, MAX_FILE_BYTES, SourceFile, is_stream, read_bounded, real_path};
pub use source::{Position, Source, Span};
