//! Turns a NiFi flow into one of ours.
//!
//! 1. `read` takes any of NiFi's formats into one `canvas`.
//! 2. `flatten` leaves only processors, and the queues between them.
//! 3. `map` has a mapper for each type that has a counterpart, which fills in a `mapping`.
//! 4. `attributes` adds the attributes that NiFi would have set and a later step reads.
//! 5. `assemble` names and connects the steps, and `document` writes them.
//!
//! Invariants:
//! - Nothing changes meaning silently. A mapper accounts for every property that is set, or else
//!   its step stays in place, marked, with its settings.
//! - The checker has the last word: a step that it cannot read is marked too.
//! - No sensitive value is written, or quoted in a message.

mod assemble;
mod attributes;
mod canvas;
mod document;
mod flatten;
mod map;
mod mapping;
mod names;
mod order;
mod parameters;
mod properties;
mod read;
mod surroundings;
mod syntax;
mod yaml;

use std::collections::BTreeMap;
use std::path::Path;

pub(crate) use self::document::Remark;
pub(crate) use self::map::counterparts;
pub(crate) use self::read::MAX_BYTES;
use crate::check::{self, Report};
use crate::flow::{Code, Mode, Options, Severity, Source};
use crate::processor::Registry;

/// How often steps are marked for what the checker finds. One mistake can hide another.
const MAX_ROUNDS: usize = 8;

/// Why a file gives no flow at all.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unreadable(String);

/// Why a step cannot be carried over, or else what it gives.
type Carried<T = ()> = Result<T, String>;

pub(crate) struct Imported {
    /// The check of the YAML, which is its source.
    pub report: Report,
    /// How many processors NiFi's flow has, and how many of those are marked.
    pub processors: usize,
    pub marked_processors: usize,
    /// The marked steps, ports among them, each with the reason.
    pub marked: Vec<Remark>,
    /// Where a step that was carried over works differently.
    pub notes: Vec<Remark>,
}

/// Imports the content of the file `from`, for a flow that will lie at `to`.
pub(crate) fn import(
    bytes: &[u8],
    from: &Path,
    to: &Path,
    registry: &Registry,
) -> Result<Imported, Unreadable> {
    let mut canvas = read::canvas(bytes)?;
    if canvas.groups[0].name.trim().is_empty() {
        canvas.groups[0].name = from.file_stem().unwrap_or_default().to_string_lossy().into();
    }
    let graph = flatten::Graph::of(&canvas)?;
    let options = Options { mode: Mode::Validate, ..Options::default() };
    let mut refused = BTreeMap::new();
    let mut round = 0;
    loop {
        let document = assemble::document(&canvas, &graph, &refused);
        let (text, owners) = document.write();
        let report = check::check(Source::new(to, &text), &options, registry);
        let known = refused.len();
        for finding in report.diagnostics().iter().filter(|it| it.severity == Severity::Error) {
            let is_unreadable = matches!(
                finding.code,
                Code::BadValue
                    | Code::UnknownParameter
                    | Code::BadExpression
                    | Code::MissingKey
                    | Code::TypeMismatch
            );
            let at = finding.span.filter(|_| is_unreadable).map(|span| span.range().start);
            for node in at.map(|at| owners.at(at)).unwrap_or_default() {
                refused.entry(*node).or_insert_with(|| finding.message.clone());
            }
        }
        round += 1;
        if refused.len() == known || round == MAX_ROUNDS {
            let (marked, notes) = document.remarks();
            let processors = document.processors;
            let marked_processors = document.marked_processors;
            return Ok(Imported { report, processors, marked_processors, marked, notes });
        }
    }
}
