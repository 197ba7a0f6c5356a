//! A workbook as a zip archive: its bytes, and the limits on its parts.
//!
//! calamine keeps some parts whole in memory, and has no limits of its own. So every part is
//! unpacked and measured first, which also verifies its checksum.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufRead, Read, Seek, SeekFrom};

use flate2::read::DeflateDecoder;
use memchr::{memchr, memchr_iter, memmem, memrchr};
use rawzip::{CompressionMethod, MAX_CENTRAL_DIRECTORY_RECORD_SIZE, ReaderAt, ZipLocator};

use crate::flow::words::quoted;
use crate::record::{Input, unfit};

const MAX_PARTS: usize = 65_536;
/// A workbook may unpack to this many times its size, or to `ALWAYS_UNPACKED_BYTES` if that is more.
const MAX_RATIO: u64 = 100;
const ALWAYS_UNPACKED_BYTES: u64 = 256 << 20;
/// The most bytes from one XML tag to the next.
const MAX_TEXT_BYTES: u64 = 8 << 20;
const MAX_MERGED_RANGES: u64 = 4_000_000;
/// The parts that stay in memory: how the name ends, the most bytes, and the most XML tags.
const HELD_PARTS: [(&str, u64, u64); 5] = [
    ("sharedstrings.xml", 128 << 20, 12_000_000),
    ("styles.xml", 32 << 20, 1_000_000),
    ("workbook.xml", 32 << 20, 1_000_000),
    ("theme1.xml", 32 << 20, 1_000_000),
    (".rels", 64 << 20, 1_000_000),
];
/// How an old workbook starts, and also one that is encrypted.
const COMPOUND_FILE: [u8; 4] = [0xD0, 0xCF, 0x11, 0xE0];

pub(super) struct Package<'a> {
    input: &'a dyn Input,
    /// With the offset that it has reached.
    stream: RefCell<(u64, Box<dyn BufRead + 'a>)>,
    /// An error of the store, which the libraries would report as damage or pass over.
    error: RefCell<Option<io::Error>>,
}

/// What has been unpacked of one part.
#[derive(Default)]
struct Measures {
    bytes: u64,
    tags: u64,
    /// The bytes since the last tag.
    text_bytes: u64,
    merged_ranges: u64,
}

impl<'a> Package<'a> {
    pub fn new(input: &'a dyn Input) -> Self {
        Self { input, stream: RefCell::new((0, input.read_from(0))), error: RefCell::default() }
    }

    pub fn file(&self) -> File<'_, 'a> {
        File { package: self, at: 0 }
    }

    /// `result`, unless the store failed on the way to it.
    pub fn or_store_error<T>(&self, result: io::Result<T>) -> io::Result<T> {
        self.error.take().map_or(result, Err)
    }

    /// Refuses what is no workbook, or is past a limit. Tells whether any sheet has merged cells.
    pub fn check(&self) -> io::Result<bool> {
        self.check_start()?;
        let mut buffer = vec![0; MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
        let archive = ZipLocator::new().locate_in_reader(self, &mut buffer, self.input.size());
        let archive = archive.map_err(|(_, error)| damaged(error))?;
        let mut entries = archive.entries(&mut buffer);
        let mut room = self.input.size().saturating_mul(MAX_RATIO).max(ALWAYS_UNPACKED_BYTES);
        let mut parts = 0;
        let mut has_merged_cells = false;
        while let Some(entry) = entries.next_entry().map_err(damaged)? {
            parts += 1;
            if parts > MAX_PARTS {
                return Err(unfit(format!("the workbook has more than {MAX_PARTS} parts")));
            }
            let path = entry.file_path();
            let name = String::from_utf8_lossy(path.as_bytes());
            check_name(&name)?;
            let part = archive.get_entry(entry.wayfinder()).map_err(damaged)?;
            let unpacked: Box<dyn Read> = match entry.compression_method() {
                CompressionMethod::STORE => Box::new(part.reader()),
                _ => Box::new(DeflateDecoder::new(part.reader())),
            };
            let measures = measure(&name, part.verifying_reader(unpacked), room)?;
            room -= measures.bytes;
            has_merged_cells |= measures.merged_ranges > 0;
        }
        Ok(has_merged_cells)
    }

    fn check_start(&self) -> io::Result<()> {
        let mut start = Vec::new();
        self.file().take(4).read_to_end(&mut start)?;
        if start == COMPOUND_FILE {
            return Err(unfit(
                "the workbook has a password, or is in the old format .xls; \
                 save it as .xlsx without a password",
            ));
        }
        if !start.starts_with(b"PK") {
            return Err(unfit("the content is not an .xlsx workbook, which is a zip archive"));
        }
        Ok(())
    }
}

/// Refuses the other spreadsheet formats that are zip archives.
fn check_name(part: &str) -> io::Result<()> {
    let format = match part {
        "xl/workbook.bin" => ".xlsb",
        "META-INF/manifest.xml" => "OpenDocument",
        _ => return Ok(()),
    };
    Err(unfit(format!("the workbook is in the format {format}; save it as .xlsx")))
}

/// Reads a part to its end, unless it is past a limit. The archive has `room` for so many more bytes.
fn measure(name: &str, mut part: impl Read, room: u64) -> io::Result<Measures> {
    let lower = name.to_ascii_lowercase();
    let held = HELD_PARTS.iter().find(|(end, ..)| lower.ends_with(end));
    let is_xml = lower.ends_with(".xml");
    let name = quoted(name);
    let mut buffer = [0; 32 << 10];
    let mut seen = Measures::default();
    loop {
        let length = part.read(&mut buffer).map_err(|why| damaged(format!("{name}: {why}")))?;
        if length == 0 {
            return Ok(seen);
        }
        let longest_text = seen.add(&buffer[..length]);
        let excess = match held {
            _ if seen.bytes > room => {
                let why = format!("the workbook unpacks to more than {MAX_RATIO} times its size");
                return Err(unfit(why));
            }
            Some((_, bytes, _)) if seen.bytes > *bytes => format!("{} MiB", bytes >> 20),
            Some((_, _, tags)) if seen.tags > *tags => format!("{tags} XML tags"),
            _ if is_xml && longest_text > MAX_TEXT_BYTES => {
                format!("{} MiB in one value", MAX_TEXT_BYTES >> 20)
            }
            _ if seen.merged_ranges > MAX_MERGED_RANGES => {
                format!("{MAX_MERGED_RANGES} ranges of merged cells")
            }
            _ => continue,
        };
        return Err(unfit(format!(
            "the workbook's part {name} has more than {excess}, which is the limit; \
             save the sheet as CSV"
        )));
    }
}

impl Measures {
    /// Gives the length of the text that runs into `bytes` from before.
    fn add(&mut self, bytes: &[u8]) -> u64 {
        let length = bytes.len() as u64;
        let text = self.text_bytes + memchr(b'<', bytes).map_or(length, |at| at as u64);
        self.text_bytes = memrchr(b'<', bytes).map_or(text, |at| length - at as u64);
        self.bytes += length;
        self.tags += memchr_iter(b'<', bytes).count() as u64;
        // The name is also in the tags around the ranges, so a cut through one does not hide them all.
        self.merged_ranges += memmem::find_iter(bytes, b"mergeCell").count() as u64;
        text
    }
}

pub(super) fn damaged(why: impl Display) -> io::Error {
    unfit(format!("the workbook is damaged or cut short: {why}"))
}

impl ReaderAt for Package<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let (at, stream) = &mut *self.stream.borrow_mut();
        if *at != offset {
            *stream = self.input.read_from(offset);
            *at = offset;
        }
        let length = stream.read(buffer).map_err(|error| {
            self.error.borrow_mut().get_or_insert(error);
            io::Error::other("the content cannot be read")
        })?;
        *at += length as u64;
        Ok(length)
    }
}

/// The package as calamine takes it.
pub(super) struct File<'p, 'a> {
    package: &'p Package<'a>,
    at: u64,
}

impl Read for File<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.package.read_at(buffer, self.at)?;
        self.at += length as u64;
        Ok(length)
    }
}

impl Seek for File<'_, '_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.package.input.size().checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
