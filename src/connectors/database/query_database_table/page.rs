//! Makes the FlowFiles for one page of new rows.

use std::io::Write;

use super::{INVALID, QueryDatabaseTable, ROWS, TABLE};
use crate::connectors::database::connection::Fetch;
use crate::connectors::database::results::ResultColumns;
use crate::connectors::database::table::Column;
use crate::model::{Fields, FlowFile};
use crate::processor::records::COUNT;
use crate::processor::{Result, Route, Session};
use crate::record::{Record, Rejects};
use crate::store::ContentWriter;

/// Sends the rows of `fetch`, and returns whether there were any. `source` names the table in lineage.
///
/// A row that the writer cannot hold counts as sent, so that it does not hold up the later rows. Its
/// report on `invalid` has all its values.
pub(super) fn send(
    config: &QueryDatabaseTable,
    source: &str,
    columns: &[Column],
    fetch: Fetch,
    session: &mut Session,
) -> Result<bool> {
    // A writer would infer and remember types even from a page without rows.
    let mut first = Record::default();
    if !fetch(&mut first)? {
        return Ok(false);
    }
    let mut is_first = true;
    let mut fetch_all = |row: &mut Record| {
        if !std::mem::take(&mut is_first) {
            return fetch(row);
        }
        row.clear();
        (0..columns.len()).for_each(|at| row.push(&first.value(at)));
        Ok(true)
    };

    let mut reports = session.writer();
    let mut refused_count = 0;
    let mut first_reason = None;
    let mut refuse = |row: &Record, reason: String| {
        refused_count += 1;
        let mut report = Rejects::default();
        report.push(refused_count, &row.to_json(), &reason);
        first_reason.get_or_insert(reason);
        Ok(reports.write_all(&report.bytes)?)
    };

    let result = ResultColumns::new(columns, &config.writer)?;
    let mut target = session.target(Route::SUCCESS, result.schema(), &Fields::default());
    let mut out = session.writer();
    let count = result.write(&mut target, &mut fetch_all, &mut refuse, &mut out)?;

    // The writer commits its columns by itself, but a lease passes on only what a session sets.
    for (key, value) in session.state_entries(b"columns/") {
        session.set_state(&key, value)?;
    }
    if count > 0 {
        let mut page = create(config, source, out, session)?;
        page.set(ROWS, &count.to_string());
        target.label(&mut page.attributes, count);
        session.send(page, Route::SUCCESS);
    }
    if let Some(reason) = first_reason {
        let mut invalid = create(config, source, reports, session)?;
        invalid.set(COUNT, &refused_count.to_string());
        let table = &config.table;
        let message = format!("{refused_count} row(s) of `{table}` cannot be written: {reason}");
        session.blame(&mut invalid, &message);
        session.send(invalid, INVALID);
    }
    Ok(true)
}

fn create(
    config: &QueryDatabaseTable,
    source: &str,
    content: ContentWriter,
    session: &mut Session,
) -> Result<FlowFile> {
    let mut flowfile = session.create();
    flowfile.set_content(session.finish(content)?);
    session.check_room(flowfile.content().len())?;
    flowfile.set(TABLE, &config.table);
    session.received(&flowfile, source);
    Ok(flowfile)
}
