//! Joins the records of many FlowFiles.

use std::sync::Arc;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::Group;
use crate::model::{FlowFile, FlowFileId};
use crate::processor::changes::Changes;
use crate::processor::records::{
    Handling, Invalid, PlaceReader, PlaceWriter, RecordAdapter, Target, Unchanged, stored,
};
use crate::processor::{Config, Error, Processor, Result, Route, Session, Setup, Spec};
use crate::record::{Input, Reader, RecordWriter, Schema, Writer};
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
        self.bins.declare(Spec::records(&self.reader, &self.writer, [self.bins.merged()]))
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let adapter = RecordAdapter::new(&self.reader, &self.writer, &self.describe(), setup);
        Box::new(Merger::new(&self.bins, Box::new(adapter), 0))
    }
}

impl Joiner for RecordAdapter {
    /// Scans every member first, to find the columns and the members that cannot be read.
    fn begin<'a>(&'a self, taken: &Taken, session: &'a Session) -> Result<Box<dyn Joining + 'a>> {
        let mut unreadable = HashMap::default();
        let mut schema: Option<Schema> = None;
        let writer = session.wiring.spec.relationships[0].writer.as_ref();
        let blank =
            writer.filter(|it| !it.writes_json()).map(|it| it.scan(&it.choose(Schema::default())));
        let mut scan = blank.clone().unwrap_or_default();
        // A swap file that cannot be read is met again, and dealt with, when the members are added.
        for (member, _) in taken.all().map_while(std::result::Result::ok) {
            let input = content_of(&member, session);
            let mut own = [blank.clone()];
            let read = self.reader.open(&input).map_err(Error::from).and_then(|source| {
                let read = self.schema_of(&member, &source)?;
                self.scan(source, session.context(&member), &Unchanged, &mut own).and(Ok(read))
            });
            match read {
                Ok(read) => {
                    own.iter().flatten().try_for_each(|own| scan.absorb(own))?;
                    schema.get_or_insert_with(|| read.clone()).merge(&read);
                }
                Err(Error::BadData(reason)) => _ = unreadable.insert(member.id(), reason),
                Err(error) => return Err(error),
            }
        }
        let mut target =
            session.target(Route::SUCCESS, schema.unwrap_or_default(), &self.written[0]);
        target.settle_after(&scan)?;
        let out = target.has_columns().then(|| target.open(session.writer())).transpose()?;
        Ok(Box::new(Bin {
            adapter: self,
            session,
            target,
            unreadable,
            out,
            count: 0,
            places: PlaceWriter::default(),
        }))
    }
}

/// The content of `member`, without any guard against formulas.
fn content_of(member: &FlowFile, session: &Session) -> Arc<dyn Input> {
    let input = stored::records_of(session.wiring.common.store.clone(), member);
    match session.wiring.spec.guarded_by(member) {
        Some(delimiter) => stored::unguarded(input, delimiter),
        None => input,
    }
}

struct Bin<'a> {
    adapter: &'a RecordAdapter,
    session: &'a Session<'a>,
    target: Target,
    unreadable: HashMap<FlowFileId, String>,
    /// `None` if the members have neither records nor types, so that no file can be written.
    out: Option<RecordWriter<ContentWriter<'a>>>,
    count: u64,
    places: PlaceWriter,
}

impl Joining for Bin<'_> {
    fn has_result(&self) -> bool {
        self.out.is_some()
    }

    fn check(&mut self, member: &FlowFile) -> Result<()> {
        self.unreadable.remove(&member.id()).map_or(Ok(()), |reason| Err(Error::BadData(reason)))
    }

    fn add(&mut self, member: &FlowFile, index: Option<u32>, step: &mut Changes) -> Result<()> {
        let session = self.session;
        let mut invalid = Invalid::new(session.writer());
        let handling = |_| Handling::Encode(self.target.encoder());
        let input = content_of(member, session);
        let source = self.adapter.reader.open(&input)?;
        let context = session.context(member);
        let places = PlaceReader::if_needed(member, session.wiring);
        self.adapter.visit_placed(
            source,
            context,
            &Unchanged,
            handling,
            places,
            |mut pieces| {
                pieces.places_of(pieces.first()).for_each(|place| self.places.push(place));
                invalid.add(&mut pieces.rejects)?;
                self.count += pieces.first().ends.len() as u64;
                Ok(self.out.iter_mut().try_for_each(|out| out.push(&pieces.first().bytes))?)
            },
        )?;
        if invalid.count == 0 {
            return Ok(());
        }
        let id = session.store().new_id();
        let child = FlowFile { entry_date: session.now(), steps: 0, ..member.clone_as(id) };
        invalid.send(member, index, child, self.adapter.invalid(), step)
    }

    fn finish(self: Box<Self>, merged: &mut FlowFile, step: &mut Changes) -> Result<()> {
        self.target.label(&mut merged.attributes, self.count);
        self.places.label(&mut merged.attributes);
        if let Some(out) = self.out {
            merged.set_content(out.finish()?.finish(&mut step.written)?);
        }
        Ok(())
    }
}
