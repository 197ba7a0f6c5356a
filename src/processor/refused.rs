//! A dead letter of refused records, and how it goes back into a flow.
//!
//! Its content is the reports that `invalid` gives, and then the records themselves, as a file in
//! the format of their input. An operator is shown the first part, and a requeue sends the second.

use std::io::BufRead;
use std::path::{Path, PathBuf};

use super::{ERROR_INPUT, formulas};
use crate::model::FlowFile;
use crate::record::Report;

/// The attribute that says how many records a FlowFile has.
pub(crate) const COUNT: &str = "record.count";
/// How many bytes of the content are reports.
const REPORT_SIZE: &str = "error.report.size";
/// Set if other records of the input have continued through the flow.
const PARTIAL: &str = "error.partial";
/// The number of the dead letter that brought the rest of an input back.
const REQUEUED: &str = "record.requeued";
/// Where ValidateJson says more than `error.message` does.
const JSON_ERRORS: &str = "json.validation.errors";

/// The `error.message` for `count` records, of which the first has this line and reason.
pub(crate) fn message(count: u64, first: &str) -> String {
    match count {
        1 => first.to_owned(),
        count => format!("{count} records are invalid, the first at {first}"),
    }
}

/// Notes that the content of `flowfile` has the records after `report_size` bytes.
pub(crate) fn label(flowfile: &mut FlowFile, report_size: u64, is_partial: bool) {
    flowfile.set(REPORT_SIZE, &report_size.to_string());
    if is_partial {
        flowfile.set(PARTIAL, "true");
    }
}

/// `None` unless the content has both reports and records.
pub(crate) fn report_size(flowfile: &FlowFile) -> Option<u64> {
    flowfile
        .attributes
        .get(REPORT_SIZE)?
        .parse()
        .ok()
        .filter(|size| *size <= flowfile.content.len())
}

/// Leaves only the reports in a dead letter. Tells whether it had records.
pub(crate) fn keep_reports(flowfile: &mut FlowFile) -> bool {
    let Some(size) = report_size(flowfile) else { return false };
    flowfile.content = flowfile.content.slice(0..size);
    [REPORT_SIZE, PARTIAL, formulas::MARK].into_iter().for_each(|name| flowfile.remove(name));
    true
}

/// Leaves only the records in a dead letter. Tells whether it had any.
pub(crate) fn keep_records(flowfile: &mut FlowFile) -> bool {
    let Some(size) = report_size(flowfile) else { return false };
    flowfile.content = flowfile.content.slice(size..flowfile.content.len());
    if flowfile.attributes.get(PARTIAL).is_some() {
        set_apart(flowfile);
    }
    [REPORT_SIZE, PARTIAL].into_iter().for_each(|name| flowfile.remove(name));
    true
}

/// Removes what says why `flowfile` is a dead letter.
pub(crate) fn forget_blame(flowfile: &mut FlowFile) {
    let said = flowfile.attributes.get("error.message").unwrap_or_default();
    // If the errors are not this failure's reason, they are data that a later step may need.
    let first_error = flowfile.attributes.get(JSON_ERRORS).and_then(|it| it.lines().next());
    if first_error.is_some_and(|it| said.contains(it)) {
        flowfile.remove(JSON_ERRORS);
    }
    ["error.message", "error.processor", ERROR_INPUT]
        .into_iter()
        .for_each(|name| flowfile.remove(name));
}

/// Whether `flowfile`, which has this `content`, is as a connected `invalid` gave it. Reports that
/// a later step failed on are that step's data, and have another `error.message`.
pub(crate) fn is_reports(flowfile: &FlowFile, mut content: impl BufRead) -> bool {
    let get = |name| flowfile.attributes.get(name);
    let (Some(said), Some(Ok(count))) = (get("error.message"), get(COUNT).map(str::parse)) else {
        return false;
    };
    if !content.fill_buf().is_ok_and(|start| start.starts_with(Report::START)) {
        return false;
    }
    let first = serde_json::Deserializer::from_reader(content).into_iter::<Report>().next();
    first.and_then(Result::ok).is_some_and(|it| said == message(count, &it.summary()))
}

/// Marks requeued records, so that they are not confused with the records that were delivered earlier.
pub(crate) fn set_apart(rest: &mut FlowFile) {
    rest.set(REQUEUED, &rest.id.0.to_string());
    // The original set of fragments is already complete, so a merge would wait for ever.
    if rest.attributes.get("fragment.count").is_some() {
        rest.set("fragment.index", "0");
        rest.set("fragment.count", "1");
    }
}

/// The path for a file of requeued records, so that it does not replace the earlier file at `path`.
/// `None` for any other FlowFile.
pub(crate) fn path_beside(path: &Path, flowfile: &FlowFile) -> Option<PathBuf> {
    let number: u64 = flowfile.attributes.get(REQUEUED)?.parse().ok()?;
    let name = path.file_name()?.to_str()?;
    let dot = name.match_indices('.').map(|(at, _)| at).find(|at| *at > 0);
    let (stem, extensions) = name.split_at(dot.unwrap_or(name.len()));
    Some(path.with_file_name(format!("{stem}-requeued-{number}{extensions}")))
}
