//! Writes the records that a step makes itself, which have no single input.
//!
//! A writer may need to see all of them before it has its columns, so they wait in a spool. The state
//! no longer has them by then, so one that the writer refuses is kept as a dead letter, in JSON.

use std::collections::BTreeMap;
use std::io::{BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

use crate::model::FlowFile;
use crate::processor::changes::{self, Changes, Origin};
use crate::processor::records::results::{MOST_HELD_BYTES, spool_error};
use crate::processor::records::{COUNT, RecordAdapter, Target};
use crate::processor::{Error, Result, Route, conform};
use crate::record::{Record, Schema, Unpacker};
use crate::store::{ContentWriter, Event};

/// Marks a dead letter with the records of a named input as JSON Lines. The input's reader may not be
/// able to read the writer's format, and a requeue must still work.
pub(super) const AS_JSON: &str = "record.as_json";
/// So many bytes of packed records are enough for one transaction.
const FULL_BYTES: usize = MOST_HELD_BYTES / 2;

#[derive(Default)]
pub(super) struct Emitted {
    /// By the number of the relationship.
    spools: BTreeMap<usize, Spool>,
    reasons: BTreeMap<usize, String>,
    bytes: usize,
    packed: Vec<u8>,
}

/// Packed records, each after its length.
struct Spool {
    file: BufWriter<SpooledTempFile>,
    count: u64,
}

/// Records that could not be written, as lines of JSON.
struct Refused<'a> {
    lines: ContentWriter<'a>,
    count: u64,
    reason: Option<String>,
}

impl Emitted {
    pub fn push(&mut self, route: Route, record: &Record) -> Result<()> {
        self.packed.clear();
        record.pack(&mut self.packed);
        self.bytes += self.packed.len();
        let spool = self.spools.entry(route.0).or_insert_with(|| Spool {
            file: BufWriter::new(tempfile::spooled_tempfile(MOST_HELD_BYTES)),
            count: 0,
        });
        spool.count += 1;
        spool.file.write_all(&self.packed.len().to_le_bytes()).map_err(spool_error)?;
        spool.file.write_all(&self.packed).map_err(spool_error)
    }

    pub fn blame(&mut self, route: Route, reason: &str) {
        self.reasons.entry(route.0).or_insert_with(|| reason.into());
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    /// Makes a FlowFile for each relationship. In lineage it descends from `cause`, which is an input
    /// and its number in the transaction.
    pub fn send(
        &mut self,
        adapter: &RecordAdapter,
        schema: impl Fn(Route) -> Schema,
        now: i64,
        cause: Option<(&FlowFile, u32)>,
        changes: &mut Changes,
    ) -> Result<()> {
        for (route, mut spool) in std::mem::take(&mut self.spools) {
            let wiring = changes.wiring.clone();
            let store = &wiring.common.store;
            let create = || {
                let mut new = FlowFile::new(store.id(), store.new_id(), now);
                if let Some((parent, _)) = cause {
                    new.parent = parent.id;
                    new.lineage_start = parent.lineage_start;
                }
                new
            };
            let origin = match cause {
                Some((_, index)) => Origin(Some(index), Event::Forked),
                None => Origin(None, Event::Created),
            };
            let declared = &adapter.written[route];
            let route = Route(route);
            let is_from_input = wiring.spec.relationships[route.0].input.is_some();
            if is_from_input && wiring.outlets[route.0].queues.contains(&wiring.dead_letters) {
                let reason = self.reasons.get(&route.0).map_or("", String::as_str);
                let mut all = Refused::new(ContentWriter::new(store));
                spool.each(|record| all.push(record, reason))?;
                let mut letter = all.into_letter(create(), route, changes)?;
                changes::blame(&mut letter, &wiring, reason);
                changes.send(letter, route, origin);
                continue;
            }
            let mut target = Target::new(&wiring, route, now, schema(route), declared);
            let mut content = ContentWriter::new(store);
            let mut refused = Refused::new(ContentWriter::new(store));
            match spool.write(&mut target, &mut content, &mut refused) {
                Err(Error::BadData(reason)) => {
                    refused = Refused::new(ContentWriter::new(store));
                    spool.each(|record| refused.push(record, &reason))?;
                }
                other => other?,
            }
            if refused.count < spool.count {
                let mut output = create();
                output.set_content(content.finish(&mut changes.written)?);
                target.label(&mut output.attributes, spool.count - refused.count);
                if let Some(reason) = self.reasons.get(&route.0) {
                    changes::blame(&mut output, &wiring, reason);
                    wiring.name_input(&mut output, Some(route));
                }
                conform::assert_declared(&wiring, None, &output, route);
                match changes.check(&output, route) {
                    Ok(()) => changes.send(output, route, origin),
                    Err(broken) => changes.bury(&output, origin, &broken.to_string()),
                }
            }
            if let Some(reason) = refused.reason.take() {
                let letter = refused.into_letter(create(), route, changes)?;
                let name = &wiring.spec.relationships[route.0].name;
                let reason = format!("the writer refuses these records for `{name}`: {reason}");
                changes.bury(&letter, origin, &reason);
            }
        }
        Ok(())
    }
}

impl Spool {
    fn write(
        &mut self,
        target: &mut Target,
        content: &mut ContentWriter,
        refused: &mut Refused,
    ) -> Result<()> {
        if let Some(mut scan) = target.settle()? {
            self.each(|record| {
                scan.see(record);
                Ok(())
            })?;
            target.settle_after(&scan)?;
        }
        let mut encoder = target.encoder();
        let mut writer = target.open(content)?;
        let mut encoded = Vec::new();
        self.each(|record| {
            encoded.clear();
            match encoder.push(record, &mut encoded) {
                Ok(()) => Ok(writer.push(&encoded)?),
                Err(reason) => refused.push(record, &reason),
            }
        })?;
        writer.finish()?;
        Ok(())
    }

    fn each(&mut self, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        self.file.rewind().map_err(spool_error)?;
        let mut file = BufReader::new(self.file.get_mut());
        let mut unpacker = Unpacker::default();
        let mut packed = Vec::new();
        for _ in 0..self.count {
            let mut length = [0; size_of::<usize>()];
            file.read_exact(&mut length).map_err(spool_error)?;
            packed.resize(usize::from_le_bytes(length), 0);
            file.read_exact(&mut packed).map_err(spool_error)?;
            visit(unpacker.unpack(&packed)?)?;
        }
        Ok(())
    }
}

impl<'a> Refused<'a> {
    fn new(lines: ContentWriter<'a>) -> Self {
        Self { lines, count: 0, reason: None }
    }

    fn push(&mut self, record: &Record, reason: &str) -> Result<()> {
        self.count += 1;
        self.reason.get_or_insert_with(|| reason.into());
        Ok(writeln!(self.lines, "{}", record.to_json())?)
    }

    /// Fills the new FlowFile `letter` with these records, which were meant for `route`.
    fn into_letter(
        self,
        mut letter: FlowFile,
        route: Route,
        changes: &mut Changes,
    ) -> Result<FlowFile> {
        letter.set_content(self.lines.finish(&mut changes.written)?);
        letter.set(COUNT, &self.count.to_string());
        if changes.wiring.spec.relationships[route.0].input.is_some() {
            letter.set(AS_JSON, "true");
            changes.wiring.name_input(&mut letter, Some(route));
        }
        Ok(letter)
    }
}
