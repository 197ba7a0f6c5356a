//! Converts a NiFi flow into a YAML flow.
//!
//! 1. `read` parses any of NiFi's formats into a `canvas`.
//! 2. `flatten` removes groups, ports and funnels, which leaves processors and their queues.
//! 3. `map` has a mapper for each supported processor type. A mapper fills in a `mapping`.
//! 4. `attributes` adds the attributes that NiFi would have set and that a later step reads.
//! 5. `assemble` names and connects the steps, and `document` writes them.
//!
//! Invariants:
//! - No meaning changes silently. If a mapper does not account for every property that is set, its
//!   step is *marked*: it keeps its connections and settings, and the flow does not run.
//! - A step whose properties the checker rejects is marked too.
//! - No sensitive value is written, or quoted in a message.

mod assemble;
mod attributes;
mod canvas;
mod document;
mod flatten;
mod map;
mod mapping;
mod names;
mod node_ref;
mod parameters;
mod properties;
mod read;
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

/// How many times the flow is assembled and checked. One error in a step can hide another.
const MAX_ROUNDS: usize = 8;

/// Why a file cannot be imported at all.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unreadable(String);

/// The error is the reason for marking the step, as the user reads it.
type Converted<T = ()> = Result<T, String>;

pub(crate) struct Imported {
    /// The checker's report. Its source is the YAML.
    pub report: Report,
    /// How many processors NiFi's flow has, and how many of those are marked.
    pub processors: usize,
    pub marked_processors: usize,
    /// The marked steps, including ports, each with the reason.
    pub marked: Vec<Remark>,
    /// The ways in which converted steps behave differently from NiFi.
    pub notes: Vec<Remark>,
}

/// Imports the content of the file `from`, for a flow that will be saved at `to`.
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
