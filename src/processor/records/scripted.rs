//! Writes the records that a script has made of the records of one FlowFile.
//!
//! The script runs only once for each record. So where the writer needs its columns first, the
//! results wait in a spool until all have been seen. An input record's results are written
//! together or not at all, so that a requeue repeats none of them.

use std::borrow::Cow;
use std::io::{BufReader, BufWriter, Seek};

use bincode::config::standard;
use tempfile::SpooledTempFile;

use super::new_values::NewValues;
use super::reshape::{FieldChanges, Reshaper};
use super::results::{MOST_HELD_BYTES, spool_error};
use super::{Handling, Invalid, Outputs, Pieces, PlaceReader, Target};
use crate::model::{AttrType, Fields, Presence};
use crate::processor::wiring::Wiring;
use crate::processor::{Error, FieldEffect, Item, Result, Route};
use crate::record::{Column, Objects, OddNumber, Record, Scan, Schema, Writer};

const SUCCESS: Route = Route::SUCCESS;
const INVALID: Route = Route(1);
const ORIGINAL: Route = Route(2);
/// How many input records are encoded before their output is handed on.
const PIECE_RECORDS: usize = 4096;

/// What became of one record of the input.
pub(crate) struct Outcome<'a> {
    pub line: u64,
    pub raw: String,
    pub odd_numbers: Vec<OddNumber>,
    /// The new records, as JSON objects with tabs between them, or why there are none.
    pub made: Result<Cow<'a, str>, String>,
}

pub(crate) trait Outcomes {
    /// The outcome of the next record of the input.
    fn next(&mut self) -> Result<Option<Outcome<'_>>>;

    /// What is known of the new records' columns, once all the outcomes have been taken.
    fn schema(&self) -> Schema;
}

/// The first relationship of a step with a [`FieldEffect::Held`].
pub(crate) struct ScriptOutput {
    writer: Writer,
    /// What the flow says of the records that are written.
    declared: Fields,
    /// Whether the types of the columns make any difference, here or to a later reader.
    pub uses_types: bool,
    objects: Objects,
    changes: FieldChanges,
    reshaper: Reshaper,
    nothing_new: NewValues,
}

impl ScriptOutput {
    pub fn new(wiring: &Wiring) -> Self {
        let success = &wiring.spec.relationships[SUCCESS.0];
        let writer = success.writer.clone().expect("`success` has a writer");
        let effects = success.fields.as_deref().unwrap_or_default();
        let type_of = |_: &_| AttrType::String;
        let after =
            |effects| FieldEffect::apply(effects, &Fields::default(), &type_of, &mut |_, _| {});
        let mut changes = FieldChanges::default();
        changes.nests = true;
        changes.push(effects, &type_of);
        let outlet = &wiring.outlets[SUCCESS.0];
        Self {
            declared: after(effects),
            uses_types: writer.uses_types() || writer.writes_json() && outlet.feeds_reader,
            objects: Objects::new(&after(&effects[..1])),
            nothing_new: NewValues::new(changes.new_fields.clone()),
            reshaper: Reshaper::default(),
            changes,
            writer,
        }
    }

    /// Emits the new records, and the reports on the records that gave none.
    pub fn write(&mut self, item: &mut Item, outcomes: &mut impl Outcomes) -> Result<Route> {
        if self.writer.names_each_field() || item.drops(SUCCESS) {
            let target = item.target(SUCCESS, Schema::default(), &self.declared);
            return self.encode(item, target, outcomes);
        }
        let (mut spool, scan) = self.spool(outcomes)?;
        let mut schema = self.changes.schema(SUCCESS, outcomes.schema(), &[])?;
        let mut column = |name: &str| {
            let column = schema.columns.swap_remove(name).unwrap_or(Column::UNKNOWN);
            let declared = self.declared.named(name);
            let is_optional = declared.is_some_and(|it| it.presence == Presence::Optional);
            (name.to_owned(), if is_optional { column.nullable() } else { column })
        };
        if scan.names().next().is_some() {
            schema.columns = scan.names().map(&mut column).collect();
        }
        let mut target = item.target(SUCCESS, schema, &self.declared);
        target.settle_after(&scan)?;
        self.encode(item, target, &mut spool)
    }

    /// Takes all the `outcomes`, and scans the records that can be written.
    fn spool(&mut self, outcomes: &mut impl Outcomes) -> Result<(Spool, Scan)> {
        let mut scan = Scan::new(None, self.writer.needs_types());
        let mut file = BufWriter::new(tempfile::spooled_tempfile(MOST_HELD_BYTES));
        let mut left = 0;
        while let Some(outcome) = outcomes.next()? {
            let seen = self.each_record(&outcome, |record| {
                scan.see(record);
                Ok(())
            });
            // A record that is refused here is refused again when it is encoded.
            drop(seen);
            scan.check_width()?;
            let Outcome { line, raw, odd_numbers, made } = outcome;
            bincode::encode_into_std_write((line, raw, odd_numbers, made), &mut file, standard())
                .map_err(spool_error)?;
            left += 1;
        }
        let mut file = BufReader::new(file.into_inner().map_err(spool_error)?);
        file.rewind().map_err(spool_error)?;
        Ok((Spool { file, left }, scan))
    }

    fn encode(
        &mut self,
        item: &mut Item,
        target: Target,
        outcomes: &mut impl Outcomes,
    ) -> Result<Route> {
        let targets = [target];
        let mut outputs = Outputs::new(&targets);
        let mut invalid = Invalid::new(item.writer());
        let mut places = PlaceReader::if_needed(item.input(), item.wiring);
        let mut is_empty = true;
        let mut has_ended = false;
        while !has_ended {
            let encoder = (!item.drops(SUCCESS)).then(|| targets[0].encoder());
            let handling = encoder.map_or(Handling::Count, Handling::Encode);
            let mut pieces = Pieces::new([handling].into_iter(), 0, places.is_some());
            for _ in 0..PIECE_RECORDS {
                let Some(outcome) = outcomes.next()? else {
                    has_ended = true;
                    break;
                };
                is_empty = false;
                self.put(&outcome, &mut pieces)?;
                if !pieces.has_room() {
                    break;
                }
            }
            if let Some(places) = &mut places {
                pieces.locate(places);
            }
            invalid.add(&mut pieces.rejects)?;
            outputs.add(item, &pieces)?;
        }
        invalid.emit(item, INVALID)?;
        if (is_empty || item.needs_output(SUCCESS)) && targets[0].has_columns() {
            outputs.open(item, SUCCESS, &[])?;
        }
        // JSON is written before its types are known.
        let mut typed = None;
        if self.uses_types && self.writer.writes_json() {
            let mut schema = self.changes.schema(SUCCESS, outcomes.schema(), &[])?;
            let is_beyond_json =
                |it: &Column| ![AttrType::NOTHING, AttrType::String].contains(&it.ty);
            schema.is_given |= schema.columns.values().any(is_beyond_json);
            typed = Some(item.target(SUCCESS, schema, &self.declared));
        }
        outputs.emit(item, |output, _| {
            typed.iter().for_each(|target| target.label_types(&mut output.attributes));
        })?;
        Ok(ORIGINAL)
    }

    fn put(&mut self, outcome: &Outcome, pieces: &mut Pieces) -> Result<()> {
        pieces.begin(outcome.line);
        let before = pieces.first().ends.len();
        match self.each_record(outcome, |record| pieces.put(SUCCESS, &[], record)) {
            Err(Error::BadData(reason)) => {
                pieces.truncate(before);
                pieces.rejects.push(outcome.line, &outcome.raw, &reason);
                Ok(())
            }
            other => other,
        }
    }

    /// Hands `take` each new record, up to the first that breaks the declared fields.
    fn each_record(
        &mut self,
        outcome: &Outcome,
        mut take: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let made = outcome.made.as_ref().map_err(Error::bad_data)?;
        for object in made.split_terminator('\t') {
            let refused = |why| Error::BadData(format!("in the script's result, {why}"));
            let record = self.objects.read(object).map_err(refused)?;
            record.respell(&outcome.odd_numbers);
            if self.changes.any_on(SUCCESS) {
                take(self.reshaper.apply(&self.changes, SUCCESS, record, &self.nothing_new)?)?;
            } else {
                take(record)?;
            }
        }
        Ok(())
    }
}

struct Spool {
    file: BufReader<SpooledTempFile>,
    left: u64,
}

impl Outcomes for Spool {
    fn next(&mut self) -> Result<Option<Outcome<'_>>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let (line, raw, odd_numbers, made) =
            bincode::decode_from_std_read(&mut self.file, standard()).map_err(spool_error)?;
        Ok(Some(Outcome { line, raw, odd_numbers, made }))
    }

    /// The target has its columns by now.
    fn schema(&self) -> Schema {
        Schema::default()
    }
}
