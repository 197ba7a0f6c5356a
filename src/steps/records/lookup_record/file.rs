//! A table in a file, which is read into an [`Index`] whenever the file has changed.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::index::Index;
use super::lookup::{Lookup, Rows};
use crate::expr::FieldPath;
use crate::flow::FlowPath;
use crate::flow::words::quoted;
use crate::model::Fields;
use crate::processor::lookup::Wanted;
use crate::processor::{Error, Item, Next, Opening, Processor, Result, Route, Session, Transform};
use crate::record::{Entry, Input, Reader};

/// See [`Index::new`].
const MOST_HELD_BYTES: usize = 30 << 20;
/// A larger file is read on a thread of its own, so that it holds up no other step.
const SMALL_BYTES: u64 = 1 << 20;
/// How often the step looks whether that thread has finished.
const LOOK_AGAIN: Duration = Duration::from_millis(10);
const CHANGED: &str = "the file changed while it was read";

/// The properties of a table in a file.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TableFile {
    /// The file that holds the table.
    file: FlowPath,
    /// How to read `file`.
    file_reader: Reader,
    /// Kept with the config, since a transient error ends the running part.
    #[serde(skip)]
    latest: Mutex<Option<(Version, Arc<Outcome>)>>,
}

/// What changes when a file is written or replaced.
type Version = (u64, u64, i64, i64);
/// It is set when the file has been read. Bad data means that this version of the file is wrong.
type Outcome = OnceLock<Result<Arc<Rows>>>;

fn version(file: &Metadata) -> Version {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

impl TableFile {
    pub fn fields(&self) -> Fields {
        self.file_reader.reading().fields(&Fields::default())
    }

    pub fn processor(self: Arc<Self>, lookup: Lookup) -> Box<dyn Processor> {
        let batch = Arc::new(FileBatch { lookup, rows: Mutex::default() });
        Box::new(FileStep {
            table: self,
            transform: batch.clone().into_processor(),
            batch,
            is_open: false,
        })
    }

    /// The rows that the file has now, or `None` while a thread reads them.
    fn rows(&self, wanted: &Arc<Wanted>, may_use_thread: bool) -> Result<Option<Arc<Rows>>> {
        let file = fs::metadata(&self.file)?;
        let is_large = file.len() > SMALL_BYTES;
        let mut latest = self.latest.lock();
        let (_, outcome) = match latest.take() {
            Some(same) if same.0 == version(&file) => latest.insert(same),
            Some((_, outcome)) if outcome.get().is_none() => return Err(Error::try_again(CHANGED)),
            outdated => {
                drop(outdated);
                let outcome = self.start(&file, wanted, is_large && may_use_thread)?;
                latest.insert((version(&file), outcome))
            }
        };
        let rows = outcome.get().cloned().transpose();
        // A large file that is wrong is not read again for each retry.
        if rows.as_ref().is_err_and(|error| !is_large || !matches!(error, Error::BadData(_))) {
            *latest = None;
        }
        rows
    }

    fn start(
        &self,
        file: &Metadata,
        wanted: &Arc<Wanted>,
        on_thread: bool,
    ) -> Result<Arc<Outcome>> {
        if !file.is_file() {
            return Err(Error::bad_data("the path must be a file"));
        }
        let input = Arc::new(OpenFile { file: File::open(&self.file)?, version: version(file) });
        let names = wanted.add.iter().map(|path| &path.name).chain([&wanted.column]);
        let needed = names.filter(|name| !wanted.is_optional(name)).cloned().collect();
        let reader = self.file_reader.placed(&Fields::default(), needed);
        let wanted = wanted.clone();
        let outcome = Arc::new(Outcome::new());
        let awaited = Arc::downgrade(&outcome);
        let work = move || {
            let is_awaited = || awaited.strong_count() > 0;
            let rows = Error::catching(|| read(&reader, input.clone(), &wanted, is_awaited));
            if let Some(outcome) = awaited.upgrade() {
                outcome.get_or_init(|| input.check_unchanged().and(rows).map(Arc::new));
            }
        };
        if on_thread {
            std::thread::Builder::new().name("lookup".into()).spawn(work)?;
        } else {
            work();
        }
        Ok(outcome)
    }
}

fn read(
    reader: &Reader,
    input: Arc<dyn Input>,
    wanted: &Wanted,
    is_awaited: impl Fn() -> bool,
) -> Result<Rows> {
    let column = FieldPath::dotted(&wanted.column);
    let source = reader.open(&input)?;
    let columns = wanted.columns(&source.schema());
    let mut index = Index::new(MOST_HELD_BYTES);
    source.each(|Entry { line, record, .. }| {
        if !is_awaited() {
            return Err(Error::try_again("the table is no longer needed"));
        }
        let refuse = |why: String| Error::BadData(format!("line {line}: {why}"));
        let record = record.map_err(refuse)?;
        let key = Some(record.get(&column)).filter(|key| key.kind.has_value());
        let key = key.ok_or_else(|| refuse(format!("`{}` has no value", column.name)))?.text;
        if !index.insert(&key, &wanted.answer(record).0)? {
            return Err(refuse(format!("the key {} is there twice", quoted(&key))));
        }
        Ok(())
    })?;
    Ok(Rows { index, columns, is_whole_table: true })
}

struct FileStep {
    table: Arc<TableFile>,
    batch: Arc<FileBatch>,
    /// The adapter that runs `batch`.
    transform: Box<dyn Processor>,
    /// `replay --verify` runs a step unopened, and only once.
    is_open: bool,
}

impl Processor for FileStep {
    fn open(&mut self, _: &Opening) -> Result<()> {
        self.is_open = true;
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if !session.has_input() {
            return Ok(Next::Idle);
        }
        let Some(rows) = self.table.rows(&self.batch.lookup.wanted, self.is_open).transpose()
        else {
            return Ok(Next::NotBefore(LOOK_AGAIN));
        };
        let wait = |why| Error::TryAgain(format!("the table {}: {why}", self.table.file.display()));
        *self.batch.rows.lock() = Some(rows.map_err(wait));
        let next = self.transform.run(session);
        // An outdated table is to be freed before the next is read.
        *self.batch.rows.lock() = None;
        next
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn is_repeatable(&self) -> bool {
        true
    }
}

/// One version of the table serves a whole batch.
struct FileBatch {
    lookup: Lookup,
    /// An error is given to a FlowFile, so that it counts towards `retry.attempts`.
    rows: Mutex<Option<Result<Arc<Rows>>>>,
}

impl Transform for FileBatch {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let rows = self.rows.lock().clone().expect("the step sets them for each batch")?;
        self.lookup.run(item, &rows)
    }
}

struct OpenFile {
    file: File,
    version: Version,
}

impl OpenFile {
    fn check_unchanged(&self) -> Result<()> {
        if version(&self.file.metadata()?) != self.version {
            return Err(Error::try_again(CHANGED));
        }
        Ok(())
    }
}

impl Input for OpenFile {
    fn size(&self) -> u64 {
        self.version.1
    }

    fn read_from(&self, offset: u64) -> Box<dyn BufRead + '_> {
        Box::new(BufReader::new(FileCursor { file: &self.file, offset }))
    }
}

/// Several can read one file at once, each at its own offset.
struct FileCursor<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for FileCursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}
