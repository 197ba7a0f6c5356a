//! Joins the records of many FlowFiles.

use std::sync::Arc;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::Group;
use crate::model::{FlowFile, FlowFileId};
use crate::processor::changes::Changes;
use crate::processor::records::{COUNT, Handling, Invalid, RecordAdapter, Unchanged, stored};
use crate::processor::{Config, Error, Processor, Result, Session, Setup, Spec};
use crate::record::{Columns, Input, Reader, RecordWriter, Writer};
use crate::steps::content::{Binning, Joiner, Joining, Merger};
use crate::store::{ContentWriter, Taken};

/// Gathers FlowFiles in bins, and writes the records of each bin as one FlowFile.
///
/// Bins work as in MergeContent. The result has one header or schema, with all the fields of all the
/// FlowFiles in the bin. A FlowFile that cannot be read goes to `failure`, and the others are merged.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MergeRecord {
    /// How to read the records.
    reader: Reader,
    /// How to write them.
    writer: Writer,
    #[schemars(flatten)]
    bins: Group<Binning>,
}

impl Config for MergeRecord {
    const TYPE: &str = "MergeRecord";
    const EXAMPLE: &str = "
reader: {format: jsonl}
writer: {format: parquet}
max_size: 100 MB
max_age: 5m
";

    fn describe(&self) -> Spec {
        let (merged, inputs) = self.bins.declared();
        Spec::records(&self.reader, &self.writer, [merged]).reads(inputs)
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let adapter = RecordAdapter::new(&self.reader, &self.writer, &self.describe(), setup);
        Box::new(Merger::new(&self.bins, Box::new(adapter), 0))
    }
}

impl Joiner for RecordAdapter {
    /// Scans every member first, to find the columns and the members that cannot be read.
    fn begin<'a>(&'a self, taken: &Taken, session: &'a Session) -> Result<Box<dyn Joining + 'a>> {
        let blank = self.writer.columns(None);
        let mut unreadable = HashMap::default();
        let mut columns = blank.clone();
        let wanted = [self.writer.needs_scan(&blank)];
        // A swap file that cannot be read is met again, and dealt with, when the members are added.
        for (member, _) in taken.all().map_while(std::result::Result::ok) {
            let input = content_of(&member, session);
            let context = session.context(&member);
            let mut own = [blank.clone()];
            let source = self.reader.open(&input).map_err(Error::from);
            match source.and_then(|it| self.scan(it, context, &Unchanged, &mut own, &wanted)) {
                Ok(_) => columns.absorb(&own[0])?,
                Err(Error::BadData(reason)) => _ = unreadable.insert(member.id(), reason),
                Err(error) => return Err(error),
            }
        }
        columns.settle(&self.written[0]);
        let writer = session.wiring.spec.relationships[0].writer(&self.writer);
        let out = writer.open(&columns, session.writer())?;
        Ok(Box::new(Bin { adapter: self, session, writer, columns, unreadable, out, count: 0 }))
    }
}

/// The content of `member`, without any guard against formulas.
fn content_of(member: &FlowFile, session: &Session) -> Arc<dyn Input> {
    let input = stored::input(session.wiring.common.store.clone(), member.content());
    match session.wiring.spec.guarded_by(member) {
        Some(delimiter) => stored::unguarded(input, delimiter),
        None => input,
    }
}

struct Bin<'a> {
    adapter: &'a RecordAdapter,
    session: &'a Session<'a>,
    writer: Writer,
    columns: Columns,
    unreadable: HashMap<FlowFileId, String>,
    out: RecordWriter<ContentWriter<'a>>,
    count: usize,
}

impl Joining for Bin<'_> {
    fn check(&mut self, member: &FlowFile) -> Result<()> {
        self.unreadable.remove(&member.id()).map_or(Ok(()), |reason| Err(Error::BadData(reason)))
    }

    fn add(&mut self, member: &FlowFile, index: Option<u32>, step: &mut Changes) -> Result<()> {
        let session = self.session;
        let mut invalid = Invalid::new(session.writer());
        let handling = |_| Handling::Encode(self.writer.encoder(&self.columns));
        let input = content_of(member, session);
        let source = self.adapter.reader.open(&input)?;
        let context = session.context(member);
        self.adapter.visit(source, context, &Unchanged, handling, |mut pieces| {
            invalid.add(&mut pieces.rejects)?;
            self.count += pieces.first().ends.len();
            Ok(self.out.push(&pieces.first().bytes)?)
        })?;
        if invalid.count == 0 {
            return Ok(());
        }
        let id = session.store().new_id();
        let child = FlowFile { entry_date: session.now(), steps: 0, ..member.clone_as(id) };
        invalid.send(member, index, child, self.adapter.invalid(), step)
    }

    fn finish(self: Box<Self>, merged: &mut FlowFile, step: &mut Changes) -> Result<()> {
        merged.set(COUNT, itoa::Buffer::new().format(self.count));
        merged.set_content(self.out.finish()?.finish(&mut step.written)?);
        Ok(())
    }
}
