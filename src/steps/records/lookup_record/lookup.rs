//! Adds the fields to the records of one FlowFile, once the rows of their keys are at hand.

use std::sync::Arc;

use super::index::Index;
use crate::processor::lookup::{Answer, LookupKey, Wanted};
use crate::processor::records::RecordAdapter;
use crate::processor::{Error, Item, RecordItem, RecordTransform, Result, Route};
use crate::record::Column;

const UNMATCHED: Route = Route(1);

/// All of a file's table, or what a server has answered.
pub(super) struct Rows {
    pub index: Index,
    /// The types that the table gives the fields to add.
    pub columns: Vec<Column>,
    /// If not, `index` also has an answer for each key that has no row.
    pub is_whole_table: bool,
}

pub(super) struct Lookup {
    pub adapter: RecordAdapter,
    pub key: Arc<LookupKey>,
    pub wanted: Arc<Wanted>,
}

impl Lookup {
    pub fn run(&self, item: &mut Item, rows: &Arc<Rows>) -> Result<Route> {
        let step = AddFields { key: self.key.clone(), rows: rows.clone() };
        self.adapter.run_adding(item, &step, &rows.columns)
    }
}

struct AddFields {
    key: Arc<LookupKey>,
    rows: Arc<Rows>,
}

impl RecordTransform for AddFields {
    const PASSES_EMPTY: bool = false;

    fn apply(&self, record: &mut RecordItem) -> Result<Route> {
        let answer = match self.rows.index.get(&self.key.eval(&record.context())?)? {
            Some(answer) => answer,
            None if self.rows.is_whole_table => return Ok(UNMATCHED),
            None => return Err(Error::bad_data("the server was not asked for this record's key")),
        };
        let has_row = Answer::read(&answer, |number, value| record.new.set(number, Ok(value)))?;
        Ok(if has_row { Route::SUCCESS } else { UNMATCHED })
    }
}
