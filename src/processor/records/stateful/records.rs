//! The records of one FlowFile, as a stateful step goes through them.

use std::cell::OnceCell;

use super::passing::Passing;
use crate::expr::Context;
use crate::model::{ContentType, FlowFile};
use crate::processor::records::{RecordAdapter, stored};
use crate::processor::{Error, Item, Result, Route};
use crate::record::{Entry, Record, Reread, SCHEMA, Schema, in_order_rereading};

/// Work on a chunk pauses after so many records, since a short record can need much memory.
pub(super) const MOST_PREPARED: usize = 16_384;

/// What becomes of a record. [`Error::BadData`] in place of this sends it to `invalid`.
pub(crate) enum Verdict {
    /// The step has used it, and it is not sent on.
    Used,
    /// It goes to a child of the input, as it was read.
    Pass(Route),
    /// The same with a reason, on a relationship that is `blamed`. Where that leads to the dead
    /// letters, the record is kept as an invalid one is, so that it can be requeued.
    Refuse(Route, String),
}

pub(crate) struct Records<'r, 'a> {
    pub(super) item: &'r mut Item<'a>,
    pub(super) adapter: &'r RecordAdapter,
    pub(super) number: usize,
    pub(super) most_prepared: usize,
}

/// What one thread made of one chunk.
#[derive(Default)]
struct Prepared<P> {
    made: P,
    /// How many records the chunk has, valid or not.
    count: usize,
    /// The index of each invalid record, and the reason.
    invalid: Vec<(usize, String)>,
}

impl<'a> Records<'_, 'a> {
    /// The number of the named input that they came from.
    pub fn input(&self) -> usize {
        self.number
    }

    pub fn flowfile(&self) -> &'a FlowFile {
        self.item.input()
    }

    pub fn context(&self) -> Context<'a> {
        self.item.context()
    }

    /// The columns that Parquet, Avro or a database gave them, if any did.
    pub fn given_schema(&self) -> Result<Option<Schema>> {
        let is_typed =
            matches!(self.adapter.reader.takes(), ContentType::Avro | ContentType::Parquet);
        if !is_typed && self.item.input().attributes.get(SCHEMA).is_none() {
            return Ok(None);
        }
        let input = stored::content_of(self.item);
        let schema =
            self.adapter.schema_of(self.item.input(), &self.adapter.reader.open(&input)?)?;
        Ok(Some(schema).filter(|schema| schema.is_given))
    }

    /// Shows `judge` each valid record in order, with its [`Entry::place`].
    pub fn each(self, mut judge: impl FnMut(&Record, u64) -> Result<Verdict>) -> Result<()> {
        let input = stored::content_of(self.item);
        let source = self.adapter.reader.open(&input)?;
        let targets = OnceCell::new();
        let mut passing = Passing::new(self.item, self.adapter, &input, &targets);
        source.each(|entry| {
            let verdict = match &entry.record {
                Ok(record) => judge(record, entry.place),
                Err(reason) => Err(Error::bad_data(reason)),
            };
            passing.put(&entry, verdict)
        })?;
        passing.finish()
    }

    /// Has [`Self::each_prepared`] put fewer records in one `P`, if each takes so many `bytes` there.
    pub fn each_taking(self, bytes: usize) -> Self {
        const MOST_BYTES: usize = 1 << 20;
        Self { most_prepared: MOST_PREPARED.min(MOST_BYTES / bytes), ..self }
    }

    /// As [`Self::each`] on every core, for a step that passes few records on. On any thread, `prepare` adds
    /// what the step needs of a record to the `P` of its chunk, or else adds nothing and fails. Then
    /// `judge` is called in order, with the record's number among those that were added to the `P`.
    ///
    /// A chunk is read a second time only if it has a record that is not [`Verdict::Used`].
    pub fn each_prepared<P: Default + Send>(
        self,
        prepare: impl Fn(&mut P, &Record) -> Result<(), String> + Sync,
        mut judge: impl FnMut(&P, usize) -> Result<Verdict>,
    ) -> Result<()> {
        let input = stored::content_of(self.item);
        let source = self.adapter.reader.open(&input)?;
        let targets = OnceCell::new();
        let mut passing = Passing::new(self.item, self.adapter, &input, &targets);
        let most_prepared = self.most_prepared;
        let visit = |chunk: &mut Prepared<P>, entry: Entry| {
            if let Err(reason) = entry.record.and_then(|record| prepare(&mut chunk.made, record)) {
                chunk.invalid.push((chunk.count, reason));
            }
            chunk.count += 1;
            Ok(chunk.count < most_prepared)
        };
        let take = |chunk: Prepared<P>, reread: Reread| -> Result<()> {
            let mut invalid = chunk.invalid.into_iter().peekable();
            let mut verdicts = Vec::new();
            let mut added = 0;
            for index in 0..chunk.count {
                if let Some((_, reason)) = invalid.next_if(|(at, _)| *at == index) {
                    verdicts.push((index, Err(Error::BadData(reason))));
                    continue;
                }
                // Bad data here is no fault of the record, which `prepare` has accepted.
                match judge(&chunk.made, added)? {
                    Verdict::Used => {}
                    other => verdicts.push((index, Ok(other))),
                }
                added += 1;
            }
            let mut verdicts = verdicts.into_iter().peekable();
            let mut index = 0;
            if verdicts.peek().is_some() {
                reread.each(|entry| -> Result<bool> {
                    let verdict = verdicts.next_if(|(at, _)| *at == index);
                    passing.put(&entry, verdict.map_or(Ok(Verdict::Used), |(_, it)| it))?;
                    index += 1;
                    Ok(verdicts.peek().is_some())
                })?;
            }
            passing.skip(chunk.count - index)
        };
        in_order_rereading(source, |_| Prepared::default(), visit, take)?;
        passing.finish()
    }
}
