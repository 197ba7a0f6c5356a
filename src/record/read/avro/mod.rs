//! Avro object container files.

mod schema;

use std::io::{self, BufRead, Read};

use self::schema::Schema;
use super::rows::Rows;
use crate::flow::words::quoted;
use crate::record::avro::{MAGIC, cut_short, damaged, read_array, read_long, read_size};
use crate::record::unfit;

/// The most bytes in a block, packed or not, and in the header.
const MAX_BLOCK_BYTES: usize = 64 << 20;

pub(super) struct Container<'a> {
    input: Box<dyn BufRead + 'a>,
    pub schema: Schema,
    /// The schema as the header has it.
    pub schema_text: Vec<u8>,
    codec: Vec<u8>,
    marker: [u8; 16],
    block: Vec<u8>,
    /// Where the next record of the block starts, and how many it has left.
    at: usize,
    left: usize,
}

impl<'a> Container<'a> {
    pub fn open(mut input: Box<dyn BufRead + 'a>) -> io::Result<Self> {
        if !input.fill_buf()?.starts_with(MAGIC) {
            return Err(unfit("the content is not an Avro file: it does not start with `Obj`"));
        }
        input.consume(MAGIC.len());
        let mut schema = None;
        let mut codec = b"null".to_vec();
        let mut header = input.by_ref().take(MAX_BLOCK_BYTES as u64);
        each_item(&mut header, |header| {
            match (&sized(header)?[..], sized(header)?) {
                (b"avro.schema", text) => schema = Some(text),
                (b"avro.codec", name) => codec = name,
                _ => {}
            }
            Ok(())
        })?;
        let schema_text = schema.ok_or_else(|| damaged("it has no schema"))?;
        let schema = Schema::parse(&schema_text)?;
        let marker = read_array(&mut input)?;
        Ok(Self { input, schema, schema_text, codec, marker, block: Vec::new(), at: 0, left: 0 })
    }

    /// As [`Rows::push`], and gives the record in Avro's own encoding too.
    pub fn push_encoded(&mut self, out: &mut Vec<u8>, limit: usize) -> io::Result<Option<&[u8]>> {
        let start = if self.left == 0 { 0 } else { self.at };
        Ok(self.push(out, limit)?.then(|| &self.block[start..self.at]))
    }

    fn read_block(&mut self) -> io::Result<()> {
        let count = read_size(&mut self.input)?;
        let packed = sized(&mut self.input)?;
        if read_array(&mut self.input)? != self.marker {
            return Err(damaged("a block does not end in the file's marker"));
        }
        self.block = match &self.codec[..] {
            b"null" => packed,
            b"deflate" => unpack(flate2::read::DeflateDecoder::new(&packed[..]))?,
            b"zstandard" => unpack(zstd::Decoder::new(&packed[..])?)?,
            b"snappy" => unsnap(&packed)?,
            other => {
                let name = quoted(&String::from_utf8_lossy(other));
                let known = "use `deflate`, `snappy` or `zstandard`";
                return Err(unfit(format!("the codec is {name}, which cannot be read; {known}")));
            }
        };
        // Only a record with no data takes no byte, and a few bytes must not stand for billions.
        if count > self.block.len().max(u16::MAX.into()) {
            return Err(damaged("a block has more records than bytes"));
        }
        self.at = 0;
        self.left = count;
        Ok(())
    }
}

impl Rows for Container<'_> {
    fn push(&mut self, out: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
        while self.left == 0 {
            if self.at < self.block.len() {
                return Err(damaged("a block has bytes after its last record"));
            }
            if self.input.fill_buf()?.is_empty() {
                return Ok(false);
            }
            self.read_block()?;
        }
        let mut rest = &self.block[self.at..];
        self.schema.push_record(&mut rest, out, limit)?;
        self.at = self.block.len() - rest.len();
        self.left -= 1;
        Ok(true)
    }
}

/// Has `read` read each item of an array or a map.
fn each_item<R: Read>(
    input: &mut R,
    mut read: impl FnMut(&mut R) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        let count = read_long(input)?;
        match count {
            0 => return Ok(()),
            // The size in bytes follows, for those who would skip the items.
            ..0 => _ = read_long(input)?,
            _ => {}
        }
        (0..count.unsigned_abs()).try_for_each(|_| read(input))?;
    }
}

fn sized(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = within_limit(read_size(input)?)?;
    let mut bytes = Vec::new();
    let read = input.take(length as u64).read_to_end(&mut bytes)?;
    if read == length { Ok(bytes) } else { Err(cut_short()) }
}

fn unpack(decoder: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decoder.take(MAX_BLOCK_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(damaged)?;
    within_limit(bytes.len())?;
    Ok(bytes)
}

fn unsnap(packed: &[u8]) -> io::Result<Vec<u8>> {
    let (packed, checksum) = packed.split_last_chunk().ok_or_else(cut_short)?;
    within_limit(snap::raw::decompress_len(packed).map_err(damaged)?)?;
    let bytes = snap::raw::Decoder::new().decompress_vec(packed).map_err(damaged)?;
    if crc32fast::hash(&bytes) != u32::from_be_bytes(*checksum) {
        return Err(damaged("a block fails its checksum"));
    }
    Ok(bytes)
}

fn within_limit(bytes: usize) -> io::Result<usize> {
    if bytes > MAX_BLOCK_BYTES {
        let limit = MAX_BLOCK_BYTES >> 20;
        return Err(unfit(format!("an Avro block is past the limit of {limit} MiB")));
    }
    Ok(bytes)
}

pub(super) fn open<'a>(
    input: &'a std::sync::Arc<dyn super::Input>,
    rules: std::sync::Arc<super::Rules>,
    max_record_bytes: usize,
) -> io::Result<super::Source<'a>> {
    let chunks = Box::new(super::rows::Numbered::new(
        Container::open(input.read_from(0))?,
        max_record_bytes,
    ));
    let parser = super::Parser { syntax: super::Syntax::Converted, rules, max_record_bytes };
    Ok(super::Source { chunks, parser, schema: None })
}
