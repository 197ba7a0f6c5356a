//! What one thread makes of one chunk: a piece of each output.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::places::PlaceReader;
use crate::processor::{Error, Result, Route};
use crate::record::{Encoder, Place, Record, Rejects, Scan};

/// Work on a chunk pauses at this much output, since a small record can make a large one.
const MOST_BYTES: usize = 2 << 20;

/// Some records for one output, encoded.
#[derive(Default)]
pub(crate) struct Piece {
    pub bytes: Vec<u8>,
    /// Where each record ends.
    pub ends: Vec<usize>,
    /// If places are kept, the index of each record in [`Pieces::lines`].
    entries: Vec<usize>,
}

/// What is done with the records of one relationship.
pub(crate) enum Handling<'a> {
    Count,
    Scan(Scan),
    Encode(Encoder<'a>),
    #[cfg(feature = "sql")]
    Pack(&'a Pack<'a>),
}

/// Appends a record in a form of the processor's own, or else appends nothing and says why.
#[cfg(feature = "sql")]
type Pack<'a> = dyn Fn(&Record, &mut Vec<u8>) -> Result<(), String> + Sync + 'a;

pub(crate) struct Pieces<'a> {
    /// For each relationship that takes records.
    pub routes: Vec<(Handling<'a>, Piece)>,
    /// For each partition of the first.
    pub keyed: IndexMap<Vec<u8>, Piece, RandomState>,
    pub rejects: Rejects,
    /// If places are kept, the line of each record of the chunk, valid or not.
    lines: Option<Vec<u64>>,
    /// Then also the place of each, once the chunk is [located](Self::locate).
    places: Vec<Option<Place>>,
    /// How large the chunk is, which is about how large a piece will be.
    input_bytes: usize,
    bytes: usize,
}

impl<'a> Pieces<'a> {
    pub fn new(
        routes: impl Iterator<Item = Handling<'a>>,
        input_bytes: usize,
        keeps_places: bool,
    ) -> Self {
        let routes = routes.map(|handling| (handling, Piece::default())).collect();
        let rejects = Rejects::default();
        let lines = keeps_places.then(Vec::new);
        Self {
            routes,
            keyed: IndexMap::default(),
            rejects,
            lines,
            places: Vec::new(),
            input_bytes,
            bytes: 0,
        }
    }

    /// The records for the first relationship.
    pub fn first(&self) -> &Piece {
        &self.routes[0].1
    }

    /// Notes that the next record is at `line`.
    #[inline]
    pub fn begin(&mut self, line: u64) {
        if let Some(lines) = &mut self.lines {
            lines.push(line);
        }
    }

    /// Finds the place of each record. The chunks must come in order.
    pub(super) fn locate(&mut self, reader: &mut PlaceReader) {
        self.places = self.lines.iter().flatten().map(|line| reader.next(*line)).collect();
    }

    /// The place of each record in `piece`, if places are kept.
    pub fn places_of<'p>(&'p self, piece: &'p Piece) -> impl Iterator<Item = Option<&'p Place>> {
        piece.entries.iter().map(|entry| self.places.get(*entry)?.as_ref())
    }

    /// Sends `record` down `route` and each of `copies`, or else down none of them.
    #[inline]
    pub fn put(&mut self, route: Route, copies: &[Route], record: &Record) -> Result<()> {
        self.put_one(route, record)?;
        for (done, copy) in copies.iter().enumerate() {
            self.put_one(*copy, record).inspect_err(|_| {
                copies[..done].iter().chain([&route]).for_each(|it| self.routes[it.0].1.pop());
            })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn put_one(&mut self, route: Route, record: &Record) -> Result<()> {
        let routes = self.routes.len();
        let (handling, piece) = &mut self.routes[route.0];
        if piece.ends.is_empty() && matches!(handling, Handling::Encode(_)) {
            piece.bytes.reserve((2 * self.input_bytes / routes).min(MOST_BYTES));
        }
        self.bytes += piece.add(handling, record, &self.lines)?;
        Ok(())
    }

    /// Takes back the records of the first relationship that came after the first `count`.
    pub(super) fn truncate(&mut self, count: usize) {
        while self.first().ends.len() > count {
            self.routes[0].1.pop();
        }
    }

    /// Sends `record` to the partition `key` of the first relationship.
    pub fn put_keyed(&mut self, key: &[u8], record: &Record) -> Result<()> {
        let at = self.keyed.get_index_of(key).unwrap_or_else(|| {
            self.bytes += key.len();
            self.keyed.insert_full(key.into(), Piece::default()).0
        });
        self.bytes += self.keyed[at].add(&mut self.routes[0].0, record, &self.lines)?;
        Ok(())
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.bytes + self.rejects.bytes.len() < MOST_BYTES
    }
}

impl Piece {
    /// Tells how many bytes that took. Bad data means that the record does not fit the columns.
    #[inline(always)]
    fn add(
        &mut self,
        handling: &mut Handling,
        record: &Record,
        lines: &Option<Vec<u64>>,
    ) -> Result<usize> {
        let before = self.bytes.len();
        match handling {
            Handling::Count => {}
            Handling::Scan(scan) => scan.see(record),
            #[cfg(feature = "sql")]
            Handling::Pack(pack) => pack(record, &mut self.bytes).map_err(Error::BadData)?,
            Handling::Encode(encoder) => {
                encoder.push(record, &mut self.bytes).map_err(Error::BadData)?
            }
        }
        self.ends.push(self.bytes.len());
        if let Some(lines) = lines {
            self.entries.push(lines.len() - 1);
        }
        Ok(self.bytes.len() - before)
    }

    /// Takes back the last record.
    fn pop(&mut self) {
        self.ends.pop();
        self.entries.pop();
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
    }
}
