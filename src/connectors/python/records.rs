//! `transform(record)`: one call for each record.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::json;

use super::flowfiles::attributes_json;
use super::pool::Pool;
use super::stream::{self, Answer, Answers, Feed};
use super::types::{Shape, SourceTypes};
use crate::model::{Fields, FlowFile};
use crate::processor::records::{Outcome, Outcomes, ScriptOutput, schema_of, stored};
use crate::processor::{Batch, Error, Item, Result, Setup};
use crate::record::{Entry, Input, JsonKind, MAX_FIELDS, OddNumber, Reader, Record, Schema};

/// A FlowFile fails as a whole once this many of its records in a row have ended their worker.
const MOST_LOST: usize = 20;

pub(super) struct Records {
    reader: Reader,
    /// What the checker knows of the records that are read.
    fields: Fields,
}

enum Note {
    /// A record, which has a call unless the reader refused it.
    Record { line: u64, raw: String, read: Result<Vec<OddNumber>, String> },
    /// The end of a FlowFile, or why it cannot be read further.
    End(Result<Box<Read>>),
}

/// What the reading of one FlowFile has shown.
struct Read {
    types: Arc<SourceTypes>,
    /// The fields in which a number can have arrived as a Decimal, if the output uses types.
    numeric: HashSet<String>,
}

/// Feeds the records of one batch.
struct Producer<'a> {
    records: &'a Records,
    takes_attributes: bool,
    uses_types: bool,
    /// Those of the last FlowFile. The next one mostly has the same.
    types: Option<Arc<SourceTypes>>,
    context: Option<Arc<str>>,
}

impl Records {
    pub fn new(reader: &Reader, setup: &Setup) -> Self {
        let fields = reader.reading().fields(setup.fields);
        Self { reader: reader.placed(setup.fields, Vec::new()), fields }
    }

    pub fn run(&self, pool: &Pool, batch: &mut Batch) -> Result<()> {
        let wiring = batch.item(0).wiring;
        let store = &wiring.common.store;
        let mut reader = store.reader();
        let mut output = ScriptOutput::new(wiring);
        let inputs = Vec::from_iter((0..batch.len()).map(|at| batch.item(at).input()));
        let mut producer = Producer {
            records: self,
            takes_attributes: pool.takes_attributes,
            uses_types: output.uses_types,
            types: None,
            context: None,
        };
        let produce = |flowfile, feed: &mut Feed<Note>| {
            let read = Error::catching(|| {
                let content = stored::records_through(&mut reader, store.clone(), flowfile)?;
                producer.feed(flowfile, &content, feed)
            });
            feed.note(Note::End(read), 0)
        };
        let consume = |item: &mut Item, answers: &mut Answers<Note>| {
            let shape = Shape::default();
            let mut consumer = Consumer { answers, shape, read: None, lost: 0, has_ended: false };
            let route = output.write(item, &mut consumer);
            if matches!(route, Err(Error::BadData(_))) {
                consumer.skip_rest();
            }
            route
        };
        stream::run(pool, batch, inputs, produce, consume)
    }
}

impl Producer<'_> {
    fn feed(
        &mut self,
        flowfile: &FlowFile,
        content: &Arc<dyn Input>,
        feed: &mut Feed<Note>,
    ) -> Result<Box<Read>> {
        let source = self.records.reader.open(content)?;
        let types = self.types_of(schema_of(&self.records.reader, flowfile, &source)?);
        let context = self.context_of(flowfile, &types);
        let mut numeric = HashSet::default();
        source.each(|Entry { line, raw, record, .. }| {
            let record = match record {
                Ok(record) => record,
                Err(reason) => {
                    let raw = raw.text().into_owned();
                    let bytes = raw.len() + reason.len();
                    return feed.note(Note::Record { line, raw, read: Err(reason) }, bytes);
                }
            };
            if self.uses_types {
                add_numeric(record, &mut numeric);
            }
            feed.call(&context, &[], |out| record.push_json(out));
            let raw = raw.as_written().map_or_else(|| record.to_json(), String::from);
            let bytes = raw.len();
            let read = Ok(record.odd_numbers(|name| types.is_float(name)));
            feed.note(Note::Record { line, raw, read }, bytes)
        })?;
        Ok(Box::new(Read { types, numeric }))
    }

    fn types_of(&mut self, schema: Schema) -> Arc<SourceTypes> {
        if self.types.as_ref().is_some_and(|last| last.schema != schema) {
            (self.types, self.context) = (None, None);
        }
        let new = || Arc::new(SourceTypes::new(schema, self.records.fields.clone()));
        self.types.get_or_insert_with(new).clone()
    }

    /// FlowFiles share a run of calls, unless the script or the writer must tell them apart.
    fn context_of(&mut self, flowfile: &FlowFile, types: &SourceTypes) -> Arc<str> {
        if self.takes_attributes || self.uses_types {
            self.context = None;
        }
        let new = || {
            let attributes =
                if self.takes_attributes { attributes_json(flowfile) } else { "null".into() };
            format!("[{},{attributes},{}]", json!(types.plan), self.uses_types).into()
        };
        self.context.get_or_insert_with(new).clone()
    }
}

fn add_numeric(record: &Record, numeric: &mut HashSet<String>) {
    for (at, name) in record.layout().names().enumerate() {
        let has_numbers = matches!(record.value(at).kind, JsonKind::Number | JsonKind::Json);
        if has_numbers && numeric.len() < MAX_FIELDS && !numeric.contains(name) {
            numeric.insert(name.into());
        }
    }
}

/// Takes the answers for one FlowFile.
struct Consumer<'c, 'a> {
    answers: &'c mut Answers<'a, Note>,
    /// Of all the results so far.
    shape: Shape,
    read: Option<Box<Read>>,
    /// How many of the latest calls have ended their worker.
    lost: usize,
    /// Whether no further answer is to be taken.
    has_ended: bool,
}

impl Consumer<'_, '_> {
    /// The script may have seen the next FlowFiles already. Were the batch to end here, it would
    /// get their records a second time.
    fn skip_rest(&mut self) {
        while !self.has_ended && self.next().is_ok() {}
    }
}

impl Outcomes for Consumer<'_, '_> {
    #[inline]
    fn next(&mut self) -> Result<Option<Outcome<'_>>> {
        let (line, raw, odd_numbers) = match self.answers.note()? {
            Note::Record { line, raw, read: Ok(odd_numbers) } => (line, raw, odd_numbers),
            Note::Record { line, raw, read: Err(reason) } => {
                return Ok(Some(Outcome { line, raw, odd_numbers: Vec::new(), made: Err(reason) }));
            }
            Note::End(read) => {
                self.has_ended = true;
                self.read = Some(read?);
                return Ok(None);
            }
        };
        let (answer, shape) = self.answers.answer()?;
        if let Some(shape) = shape {
            self.shape.absorb(serde_json::from_str(shape).map_err(Error::try_again)?);
        }
        self.lost = if matches!(answer, Answer::Lost(_)) { self.lost + 1 } else { 0 };
        let made = match answer {
            Answer::Returned(records) => Ok(records.into()),
            Answer::Lost(reason) if self.lost == MOST_LOST => {
                self.has_ended = true;
                return Err(Error::BadData(format!(
                    "{MOST_LOST} records in a row have ended their worker; at line {line}, {reason}"
                )));
            }
            Answer::Failed(reason) | Answer::Lost(reason) => Err(reason),
        };
        Ok(Some(Outcome { line, raw, odd_numbers, made }))
    }

    fn schema(&self) -> Schema {
        let Read { types, numeric } =
            self.read.as_deref().expect("all the outcomes have been taken");
        types.after(&self.shape, numeric)
    }
}
