//! Turns DataFusion's errors into the engine's.

use arrow_schema::ArrowError;
use datafusion::common::DataFusionError;

use super::memory;
use super::table::HIDDEN;
use crate::flow::Name;
use crate::processor::Error;

/// A query reads no file but its temporary ones, so an I/O error is never the records' fault.
pub(super) fn failure(error: DataFusionError) -> Error {
    match error.find_root() {
        DataFusionError::IoError(error) => temporary_file_error(error),
        DataFusionError::ArrowError(error, _) if matches!(**error, ArrowError::IoError(..)) => {
            temporary_file_error(error)
        }
        // DataFusion keeps only the text of some errors of its temporary files.
        other if other.to_string().contains("(os error ") => temporary_file_error(reason(other)),
        DataFusionError::ResourcesExhausted(_) => Error::BadData(format!(
            "it needs more than {} MiB of memory for a part that cannot use temporary files, \
             such as a join without `=`, a recursion, a window, `NOT IN`, `array_agg` or `median`",
            memory::MOST_HELD_BYTES >> 20
        )),
        _ => Error::BadData(reason(&error)),
    }
}

pub(super) fn temporary_file_error(why: impl std::fmt::Display) -> Error {
    let folder = std::env::temp_dir();
    Error::TryAgain(format!(
        "a query cannot use its temporary files in {}: {why}",
        folder.display()
    ))
}

/// What went wrong, without the parts that speak of DataFusion's insides.
pub(super) fn reason(error: &DataFusionError) -> String {
    let message = match error.find_root() {
        DataFusionError::ArrowError(error, _) => error.to_string(),
        other => other.message().into_owned(),
    };
    if let Some((_, rest)) = message.split_once("column \"")
        && let Some((name, _)) = rest.split_once("\" must appear in the GROUP BY")
        && !name.contains(HIDDEN)
    {
        return format!("`{name}` must be in the GROUP BY, or inside an aggregate such as `min`");
    }
    if message.starts_with("Physical plan does not support") && message.contains("<subquery>") {
        return "a subquery that gives a value can refer to the outer query only with `=`; use a join or a window function".into();
    }
    if message.starts_with("Projections require unique expression names") {
        return "it needs an `AS`, since two of its results have the same name".into();
    }
    message.lines().next().unwrap_or_default().replace(HIDDEN, "")
}

pub(super) fn in_query(name: &Name, error: Error) -> Error {
    match error {
        Error::BadData(why) => Error::BadData(format!("the query `{name}` failed: {why}")),
        other => other,
    }
}
