//! The records in the log, the snapshot and swap files.

use bincode::{Decode, Encode};

use super::{Base, Change, IdRange, Ids, LayerRecord, Malformed, RowWriter, Rows, StateFileRecord};
use crate::model::{AttrType, Extent, FlowFile, Order, SortKey, StoreId};
use crate::store::queue::{Arrival, Position, QueueEntry};

/// One entry of the log. It is applied whole or not at all.
#[derive(Encode, Decode)]
pub(in crate::store) enum Frame {
    Transaction(TransactionRecord),
    /// Swap files took the place of FlowFiles in memory, or of other swap files.
    SwapOut {
        queue: String,
        flowfiles: Ids,
        replaced: Vec<u64>,
        runs: Vec<RunRecord>,
        extents: Vec<ExtentRecord>,
    },
    /// FlowFiles came back to memory: for each swap file, how many of it have now been read.
    SwapIn {
        queue: String,
        cursors: Vec<(u64, u64)>,
    },
    /// A damaged swap file left its queue, to wait for salvage.
    SetAside {
        queue: String,
        file: u64,
    },
    /// Queues, and the states of processors, got new names: `(from, to)`.
    Rename {
        queues: Vec<(String, String)>,
        states: Vec<(String, String)>,
    },
    /// Files, oldest first, went on top of a processor's state. Its transaction follows, in one group.
    StateFiles {
        actor: String,
        files: Vec<StateFileRecord>,
    },
    /// A processor's whole state was deleted.
    ClearState {
        actor: String,
    },
}

#[derive(Encode, Decode)]
pub(in crate::store) struct TransactionRecord {
    /// `FLOW/PROCESSOR`.
    pub actor: String,
    /// The start of the flow's hash.
    pub version: u64,
    /// The transaction's clock, in milliseconds since 1970.
    pub time: i64,
    /// No FlowFile has an id this high yet.
    pub next_id: u64,
    /// The FlowFiles taken from queues; rows name them by their index here.
    pub inputs: Ids,
    /// The range of the other ids that it touches: new FlowFiles, and those in swap files. A search
    /// of the history stops decoding here (see `Head`) unless it is looking for one of the ids.
    pub others: IdRange,
    /// The frame that queued each input, so that no row is applied to another version of it.
    pub arrived: FrameNumbers,
    pub takes: Vec<TakeRecord>,
    pub puts: Vec<PutRecord>,
    /// Why FlowFiles left the store, or where they came from or were sent.
    pub notes: Vec<(Note, Ids)>,
    /// The actor's state: a value for a key, or its removal.
    pub state: Vec<Change>,
    /// The content that was written for it, which recovery may have to verify.
    pub extents: Vec<ExtentRecord>,
}

/// How a [`Frame::Transaction`] starts.
#[derive(Decode)]
pub(in crate::store) enum Head {
    Transaction { actor: String, _numbers: (u64, i64, u64), inputs: Ids, others: IdRange },
}

/// What a transaction took from one queue.
#[derive(Encode, Decode)]
pub(in crate::store) struct TakeRecord {
    pub queue: String,
    /// How many FlowFiles: its share of the inputs, and all those of `drained`.
    pub count: u64,
    /// Swap files that were consumed whole.
    pub drained: Vec<RunRecord>,
}

/// What a transaction added to one queue: first the rows, then the swap files.
#[derive(Encode, Decode)]
pub(in crate::store) struct PutRecord {
    pub queue: String,
    pub rows: Rows,
    /// What happened to the rows, run-length encoded.
    pub events: Vec<(Event, u32)>,
    pub runs: Vec<RunRecord>,
}

/// How a FlowFile came to be put in a queue.
#[derive(Encode, Decode, Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Created,
    Forked,
    Joined,
    Cloned,
    /// Passed on. Its row tells whether it was also modified.
    Routed,
    /// Created by `replay`, as a copy of its parent at some step.
    Replayed,
}

/// An event that puts nothing in a queue.
#[derive(Encode, Decode, Clone, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    /// Came from this outside source.
    Received(String),
    /// Went to this outside destination.
    Sent(String),
    /// Left the store through this relationship.
    Dropped(String),
    /// Left the store as part of the FlowFile with this id.
    Merged(u64),
    Expired,
    /// Was deleted by a command.
    Purged,
    /// Was new, and left the store at once: the relationship, and its parent's id or 0.
    DroppedNew(String, u64),
    /// Was merged from the FlowFiles in this swap file, among others.
    MadeOf(u64),
}

/// Numbers of frames, each as its distance from the one before and how often it repeats.
#[derive(Encode, Decode)]
pub(in crate::store) struct FrameNumbers(Vec<(i64, u32)>);

impl FrameNumbers {
    pub fn iter(&self) -> impl Iterator<Item = u64> {
        let mut number = 0u64;
        self.0.iter().flat_map(move |(distance, count)| {
            number = number.wrapping_add_signed(*distance);
            std::iter::repeat_n(number, *count as usize)
        })
    }
}

impl FromIterator<u64> for FrameNumbers {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let mut runs = Vec::new();
        let mut last = 0;
        for number in numbers {
            match runs.last_mut() {
                Some((_, count)) if number == last => *count += 1,
                _ => runs.push((number.wrapping_sub(last) as i64, 1)),
            }
            last = number;
        }
        Self(runs)
    }
}

/// One block of the snapshot.
#[derive(Encode, Decode)]
pub(in crate::store) enum SnapshotRecord {
    /// What each queue holds in memory and in swap files, so that salvage can count its losses.
    /// It is both the first block and the last.
    Summary {
        next_id: u64,
        /// No content or swap file has had a number this high, so none in the history has.
        next_file: u64,
        queues: Vec<(String, u64)>,
        states: Vec<(String, u64)>,
    },
    Entries {
        queue: String,
        entries: EntryBlock,
    },
    /// Written twice, far apart, since one such block stands for a great many FlowFiles.
    Runs {
        queue: String,
        runs: Vec<RunRecord>,
        set_aside: bool,
    },
    /// The keys of a state that are always in the snapshot. In format 1, that is all of them.
    State {
        actor: String,
        entries: Vec<(Vec<u8>, Vec<u8>)>,
    },
    /// A part of layer number `depth` of a state, counted from the oldest. A file is listed twice.
    StateLayer {
        actor: String,
        depth: usize,
        part: LayerRecord,
    },
}

/// Queued FlowFiles: a block of a swap file, or part of a snapshot.
#[derive(Encode, Decode)]
pub(in crate::store) struct EntryBlock {
    /// Each arrival's difference from the one before.
    arrivals: Vec<(i64, i64)>,
    rows: Rows,
}

impl EntryBlock {
    pub fn new<'a>(entries: impl ExactSizeIterator<Item = (Arrival, &'a FlowFile)>) -> Self {
        let mut rows = RowWriter::with_capacity(entries.len());
        let mut base = Base::Blank;
        let mut last = Arrival::default();
        let arrivals = entries.map(|(arrival, flowfile)| {
            rows.push(flowfile, std::mem::replace(&mut base, Base::Previous(flowfile)));
            let before = std::mem::replace(&mut last, arrival);
            let frames = arrival.frame.wrapping_sub(before.frame);
            (frames as i64, arrival.index.wrapping_sub(before.index) as i64)
        });
        Self { arrivals: arrivals.collect(), rows: rows.finish() }
    }

    pub fn len(&self) -> usize {
        self.arrivals.len()
    }

    pub fn size_hint(&self) -> usize {
        self.rows.size_hint() + self.arrivals.len() * 4
    }

    /// The entries, ranked by `order`. Those that were staged get `frame` as their own.
    pub fn read(
        &self,
        store: StoreId,
        order: &Order,
        frame: u64,
    ) -> Result<Vec<QueueEntry>, Malformed> {
        if self.arrivals.len() != self.rows.len() {
            return Err(Malformed);
        }
        let mut arrival = Arrival::default();
        let flowfiles = self.rows.read(store, &[])?.into_iter().flatten();
        let entries = flowfiles.zip(&self.arrivals).map(|(flowfile, (frames, places))| {
            arrival.frame = arrival.frame.wrapping_add_signed(*frames);
            arrival.index = arrival.index.wrapping_add_signed(*places);
            QueueEntry::new(flowfile, order, arrival.in_frame(frame))
        });
        Ok(entries.collect())
    }
}

/// A swap file and how far it has been read. See `Run` for the fields.
#[derive(Encode, Decode, Clone)]
pub(in crate::store) struct RunRecord {
    pub file: u64,
    pub order: OrderRecord,
    pub level: u8,
    pub frame: u64,
    pub count: u64,
    pub ids: IdRange,
    pub last: PositionRecord,
    pub content: Vec<(u64, u64)>,
    pub read: u64,
    pub block: u64,
    pub skip: u64,
    pub bytes_left: u64,
    pub head: PositionRecord,
}

#[derive(Encode, Decode, Clone)]
pub(in crate::store) struct PositionRecord(bool, u64, Option<Vec<u8>>, u64, u64);

impl PositionRecord {
    /// Leaves out the sort key, which may be the value of an attribute.
    pub fn forget_key(&mut self) {
        self.0 = false;
        self.1 = 0;
        self.2 = None;
    }
}

impl From<&Position> for PositionRecord {
    fn from(Position { key, arrival }: &Position) -> Self {
        let rest = key.rest.as_deref().map(Vec::from);
        Self(key.missing, key.number, rest, arrival.frame, arrival.index)
    }
}

impl From<PositionRecord> for Position {
    fn from(PositionRecord(missing, number, rest, frame, index): PositionRecord) -> Self {
        let key = SortKey { missing, number, rest: rest.map(Vec::into_boxed_slice) };
        Self { key, arrival: Arrival { frame, index } }
    }
}

#[derive(Encode, Decode, Clone, PartialEq)]
pub(crate) enum OrderRecord {
    Fifo,
    Oldest,
    Newest,
    Attribute { name: String, compare_as: CompareAs, descending: bool },
}

#[derive(Encode, Decode, Clone, PartialEq)]
pub(crate) enum CompareAs {
    Text,
    Int,
    Decimal,
    Timestamp,
}

impl From<&Order> for OrderRecord {
    fn from(order: &Order) -> Self {
        match order {
            Order::Fifo => Self::Fifo,
            Order::Oldest => Self::Oldest,
            Order::Newest => Self::Newest,
            Order::Attribute { name, compare_as, descending } => Self::Attribute {
                name: name.clone(),
                compare_as: match compare_as {
                    AttrType::Int => CompareAs::Int,
                    AttrType::Decimal => CompareAs::Decimal,
                    AttrType::Timestamp => CompareAs::Timestamp,
                    _ => CompareAs::Text,
                },
                descending: *descending,
            },
        }
    }
}

impl From<OrderRecord> for Order {
    fn from(order: OrderRecord) -> Self {
        match order {
            OrderRecord::Fifo => Self::Fifo,
            OrderRecord::Oldest => Self::Oldest,
            OrderRecord::Newest => Self::Newest,
            OrderRecord::Attribute { name, compare_as, descending } => Self::Attribute {
                name,
                compare_as: match compare_as {
                    CompareAs::Text => AttrType::String,
                    CompareAs::Int => AttrType::Int,
                    CompareAs::Decimal => AttrType::Decimal,
                    CompareAs::Timestamp => AttrType::Timestamp,
                },
                descending,
            },
        }
    }
}

/// File, start and length.
#[derive(Encode, Decode, Clone, Copy)]
pub(in crate::store) struct ExtentRecord(u64, u64, u64);

impl ExtentRecord {
    pub fn checked(self) -> Result<Extent, Malformed> {
        let Self(file, start, len) = self;
        Malformed::if_huge([file, start, len]).map(|()| Extent { file, start, len })
    }
}

impl From<Extent> for ExtentRecord {
    fn from(Extent { file, start, len }: Extent) -> Self {
        Self(file, start, len)
    }
}
