//! The FlowFiles that the records of one input go to.
//!
//! The first few are written as their records come. An open output costs a buffer and a file, so
//! the records of any more are gathered, in memory and then in one spool, and written at the end.

use std::io::{Read, Write};
use std::ops::Range;

use indexmap::IndexMap;

use super::pieces::{Piece, Pieces};
use super::{PlaceWriter, Target, stored};
use crate::model::{Content, FlowFile};
use crate::processor::{Item, Result, Route};
use crate::record::RecordWriter;
use crate::store::ContentWriter;

const MOST_OPEN: usize = 4;
/// Gathered records go to the spool when they take this much memory.
const MOST_HELD_BYTES: usize = 16 << 20;
/// The outputs keep no further places once those take this much memory.
const MOST_PLACE_BYTES: usize = 16 << 20;

pub(crate) struct Outputs<'a, 'p> {
    targets: &'p [Target],
    /// By relationship and partition, in the order of their first records.
    outputs: IndexMap<(usize, Vec<u8>), Output<'a>>,
    open: usize,
    held_bytes: usize,
    place_bytes: usize,
    /// With its length.
    spool: Option<(ContentWriter<'a>, u64)>,
}

#[derive(Default)]
struct Output<'a> {
    writer: Option<Box<RecordWriter<ContentWriter<'a>>>>,
    spooled: Vec<Range<u64>>,
    held: Vec<u8>,
    count: u64,
    places: PlaceWriter,
}

impl<'a, 'p> Outputs<'a, 'p> {
    pub fn new(targets: &'p [Target]) -> Self {
        Self {
            targets,
            outputs: IndexMap::new(),
            open: 0,
            held_bytes: 0,
            place_bytes: 0,
            spool: None,
        }
    }

    pub fn count(&self) -> usize {
        self.outputs.len()
    }

    pub fn add(&mut self, item: &Item<'a>, pieces: &Pieces) -> Result<()> {
        for (route, (_, piece)) in pieces.routes.iter().enumerate() {
            if !piece.ends.is_empty() {
                self.append(item, Route(route), &[], piece, pieces)?;
            }
        }
        for (key, piece) in pieces.keyed.iter().filter(|(_, piece)| !piece.ends.is_empty()) {
            self.append(item, Route::SUCCESS, key, piece, pieces)?;
        }
        Ok(())
    }

    /// Makes sure that there is such an output, and gives its number.
    pub fn open(&mut self, item: &Item<'a>, route: Route, key: &[u8]) -> Result<usize> {
        let entry = self.outputs.entry((route.0, key.into()));
        let number = entry.index();
        let is_new = matches!(entry, indexmap::map::Entry::Vacant(_));
        let output = entry.or_default();
        if is_new && self.open < MOST_OPEN && !item.drops(route) {
            output.writer = Some(Box::new(self.targets[route.0].open(item.writer())?));
            self.open += 1;
        }
        Ok(number)
    }

    fn append(
        &mut self,
        item: &Item<'a>,
        route: Route,
        key: &[u8],
        piece: &Piece,
        pieces: &Pieces,
    ) -> Result<()> {
        let number = self.open(item, route, key)?;
        let output = &mut self.outputs[number];
        output.count += piece.ends.len() as u64;
        let before = output.places.bytes();
        if self.place_bytes >= MOST_PLACE_BYTES || !item.wiring.outlets[route.0].feeds_reader {
            output.places.end();
        } else {
            pieces.places_of(piece).for_each(|place| output.places.push(place));
        }
        self.place_bytes += output.places.bytes() - before;
        if let Some(writer) = &mut output.writer {
            return Ok(writer.push(&piece.bytes)?);
        }
        output.held.extend_from_slice(&piece.bytes);
        self.held_bytes += piece.bytes.len();
        if self.held_bytes >= MOST_HELD_BYTES {
            let (spool, length) = self.spool.get_or_insert_with(|| (item.writer(), 0));
            for output in self.outputs.values_mut().filter(|output| !output.held.is_empty()) {
                let held = std::mem::take(&mut output.held);
                spool.write_all(&held)?;
                output.spooled.push(*length..*length + held.len() as u64);
                *length += held.len() as u64;
            }
            self.held_bytes = 0;
        }
        Ok(())
    }

    /// Sends them on, once `label` has seen each with its partition's key.
    pub fn emit(self, item: &mut Item<'a>, label: impl Fn(&mut FlowFile, &[u8])) -> Result<()> {
        self.emit_labelled(item, |child, _, key| label(child, key))
    }

    /// The same, where `label` needs the relationship too.
    pub fn emit_labelled(
        self,
        item: &mut Item<'a>,
        label: impl Fn(&mut FlowFile, Route, &[u8]),
    ) -> Result<()> {
        let spool = self.spool.map(|(spool, _)| item.finish(spool)).transpose()?;
        let spool = stored::input(item.shared_store(), &spool.unwrap_or_default());
        for ((route, key), output) in self.outputs {
            let mut content = Content::default();
            if !item.drops(Route(route)) {
                let mut writer = match output.writer {
                    Some(writer) => *writer,
                    None => self.targets[route].open(item.writer())?,
                };
                for range in output.spooled {
                    let mut records = vec![0; (range.end - range.start) as usize];
                    spool.read_from(range.start).read_exact(&mut records)?;
                    writer.push(&records)?;
                }
                writer.push(&output.held)?;
                content = item.finish(writer.finish()?)?;
            }
            let mut child = item.child(content);
            self.targets[route].label(&mut child.attributes, output.count);
            output.places.label(&mut child.attributes);
            label(&mut child, Route(route), &key);
            item.emit(child, Route(route))?;
        }
        Ok(())
    }
}
