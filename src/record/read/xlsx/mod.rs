//! One sheet of an Excel workbook.
//!
//! calamine's reader of cells borrows its workbook, so the two cannot be kept in one value. They
//! live on a thread of their own, which hands over a chunk at a time.

mod book;
mod cell;
mod excerpt;
mod header;
mod package;
mod records;
mod survey;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use self::book::Book;
pub(super) use self::excerpt::excerpt;
use self::header::Header;
use self::package::Package;
use self::records::Records;
use self::survey::Survey;
use super::chunks::{Chunk, Chunks};
use super::parser::{Parser, Syntax};
use super::{Input, Rules, Source};
use crate::record::{Column, Schema};

/// The options of a workbook's reader.
#[derive(Clone, Debug)]
pub(super) struct Sheet {
    pub name: Option<String>,
    pub skip_rows: Option<u64>,
    pub has_header: bool,
    pub columns: Option<Vec<String>>,
    pub time_zone: Option<String>,
}

/// The thread that reads a sheet.
struct Feed {
    chunks: Option<Receiver<Chunk>>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

pub(super) fn open<'a>(
    input: &'a Arc<dyn Input>,
    sheet: &Sheet,
    rules: Arc<Rules>,
    max_record_bytes: usize,
) -> io::Result<Source<'a>> {
    let (send_schema, schema) = sync_channel(1);
    let (send_chunk, chunks) = sync_channel(0);
    let parser = Parser { syntax: Syntax::Converted, rules: rules.clone(), max_record_bytes };
    let (input, sheet) = (input.clone(), sheet.clone());
    let thread = std::thread::Builder::new().name("xlsx".into()).spawn(move || {
        let package = Package::new(&*input);
        let ended = read(&package, &sheet, &rules, max_record_bytes, &send_schema, &send_chunk);
        package.or_store_error(ended)
    })?;
    let mut feed = Feed { chunks: Some(chunks), thread: Some(thread) };
    let schema = schema.recv().ok();
    if schema.is_none() {
        feed.join()?;
    }
    Ok(Source { chunks: Box::new(feed), parser, schema })
}

/// Sends the schema and then the chunks, for as long as they are taken.
fn read(
    package: &Package,
    sheet: &Sheet,
    rules: &Rules,
    max_record_bytes: usize,
    schema: &SyncSender<Schema>,
    chunks: &SyncSender<Chunk>,
) -> io::Result<()> {
    let mut book = Book::open(package, sheet.name.as_deref(), max_record_bytes)?;
    let header = Header::find(&mut book, sheet, rules)?;
    let surveys = book.survey(header.start, |text| rules.is_null(text))?;
    // calamine passes over an error in a part that it can do without.
    package.or_store_error(Ok(()))?;
    _ = schema.send(schema_of(&header, &surveys));
    let mut records = Records::new(&header, sheet, rules)?;
    let mut rows = book.rows(&surveys)?;
    while let Some(chunk) = records.next_chunk(&mut rows)? {
        if chunks.send(chunk).is_err() {
            break;
        }
    }
    Ok(())
}

/// A workbook declares no types, so each is only inferred from the cells that this one has.
fn schema_of(header: &Header, surveys: &[Survey]) -> Schema {
    let column = |at: &u32| match surveys.get(*at as usize).and_then(Survey::ty) {
        Some(ty) => Column { is_inferred: true, ..Column::of(ty) },
        None => Column::UNKNOWN,
    };
    let columns = header.layout.names().map(String::from).zip(header.columns.iter().map(column));
    Schema { columns: columns.collect(), is_complete: true, ..Schema::default() }
}

impl Feed {
    /// Stops the thread, and tells how it ended.
    fn join(&mut self) -> io::Result<()> {
        self.chunks = None;
        let ended = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        ended.unwrap_or_else(|_| Err(package::damaged("its reader has panicked")))
    }
}

impl Chunks for Feed {
    fn next(&mut self) -> io::Result<Option<Chunk>> {
        match self.chunks.as_ref().and_then(|chunks| chunks.recv().ok()) {
            Some(chunk) => Ok(Some(chunk)),
            None => self.join().map(|()| None),
        }
    }
}

/// The thread keeps the store open, so it must not outlive its step.
impl Drop for Feed {
    fn drop(&mut self) {
        _ = self.join();
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// Bytes of which the read with the number `failing` fails.
    struct Flaky {
        bytes: Vec<u8>,
        reads: AtomicUsize,
        failing: usize,
    }

    struct Stream<'a>(&'a Flaky, &'a [u8]);

    impl Input for Flaky {
        fn size(&self) -> u64 {
            self.bytes.len() as u64
        }

        fn read_from(&self, offset: u64) -> Box<dyn BufRead + '_> {
            let rest = self.bytes.get(offset as usize..).unwrap_or_default();
            Box::new(BufReader::new(Stream(self, rest)))
        }
    }

    impl Read for Stream<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            if self.0.reads.fetch_add(1, Ordering::Relaxed) == self.0.failing {
                return Err(io::ErrorKind::ResourceBusy.into());
            }
            self.1.read(buffer)
        }
    }

    #[test]
    fn an_error_of_the_input_comes_back_unchanged_from_any_read() {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        workbook.add_worksheet().write_column(0, 0, ["name", "a"]).unwrap();
        let bytes = workbook.save_to_buffer().unwrap();
        let sheet =
            Sheet { name: None, skip_rows: None, has_header: true, columns: None, time_zone: None };
        for failing in 0.. {
            let flaky = Arc::new(Flaky { bytes: bytes.clone(), reads: 0.into(), failing });
            let input: Arc<dyn Input> = flaky.clone();
            let read = open(&input, &sheet, Arc::default(), 1000)
                .and_then(|source| source.each(|_| io::Result::Ok(())));
            if flaky.reads.load(Ordering::Relaxed) <= failing {
                return read.unwrap();
            }
            assert_eq!(read.unwrap_err().kind(), io::ErrorKind::ResourceBusy, "{failing}");
        }
    }
}
