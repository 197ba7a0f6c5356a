//! Avro object container files.

mod weigh;

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use arrow_array::{Array, RecordBatch, RecordBatchOptions};
use arrow_avro::reader::{Decoder, DecoderMode, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use arrow_schema::{ArrowError, Fields};

use self::weigh::Weight;
use super::chunks::CHUNK_BYTES;
use super::rows::{self, Batches, decoding};
use super::{Input, Rules, Source};
use crate::record::avro::codec::Codec;
use crate::record::avro::{
    self, MAGIC, MAX_BLOCK_BYTES, cut_short, damaged, read_array, read_long, read_size,
    within_limit,
};
use crate::record::schema::Header;
use crate::record::{Schema, unfit};

/// A batch has at least this much for each column, since the crate sets aside about as much.
const COLUMN_BYTES: usize = 4 << 10;

pub(super) fn open<'a>(
    input: &'a Arc<dyn Input>,
    rules: Arc<Rules>,
    max_record_bytes: usize,
) -> io::Result<Source<'a>> {
    let file = Container::open(input.read_from(0), max_record_bytes)?;
    let header = Header::Avro(file.schema_text.clone());
    let schema =
        file.schema.has_columns().then(|| Schema::of_file(file.schema.stored_fields(), header));
    let decoder = decoder(&file.schema)
        .map_err(|why| unfit(format!("the Avro schema cannot be used: {why}")))?;
    let fields = file.schema.encoded_fields();
    rows::source(Decoded { file, decoder, fields }, schema, rules, max_record_bytes)
}

fn decoder(schema: &avro::Schema) -> Result<Decoder, ArrowError> {
    let mut only = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
    only.set(Fingerprint::Id(0), AvroSchema::new(schema.json_for_decoder()))?;
    ReaderBuilder::new()
        .with_writer_schema_store(only)
        .with_decoder_mode(DecoderMode::UnframedDatum)
        .with_batch_size(usize::MAX)
        .build_decoder()
}

struct Decoded<'a> {
    file: Container<'a>,
    decoder: Decoder,
    fields: Fields,
}

impl Batches for Decoded<'_> {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn next(&mut self) -> io::Result<Option<(RecordBatch, usize)>> {
        decoding("Avro", || {
            let most = (self.fields.len() * COLUMN_BYTES).clamp(CHUNK_BYTES, 16 * CHUNK_BYTES);
            let mut bytes = 0;
            while bytes < most
                && let Some((record, memory)) = self.file.next_record()?
            {
                if let Err(why) = self.decoder.decode(record) {
                    return Err(unfit(format!("at record {}, {why}", self.file.count)));
                }
                bytes += memory;
            }
            let Some(batch) = self.decoder.flush().map_err(damaged)? else { return Ok(None) };
            Ok(Some((compact(batch).map_err(damaged)?, bytes)))
        })
    }
}

/// The crate leaves room for a thousand values in each array, and a wide batch has far fewer rows.
fn compact(batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
    let (schema, mut columns, rows) = batch.into_parts();
    columns.iter_mut().for_each(Array::shrink_to_fit);
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema, columns, &options)
}

pub(super) struct Container<'a> {
    input: Box<dyn BufRead + 'a>,
    schema: avro::Schema,
    /// The schema as the header has it.
    pub schema_text: String,
    codec: Codec,
    marker: [u8; 16],
    max_record_bytes: usize,
    block: Vec<u8>,
    /// Where the next record of the block starts, and how many it has left.
    at: usize,
    left: usize,
    /// How many records have been started.
    pub count: u64,
}

impl<'a> Container<'a> {
    pub fn open(mut input: Box<dyn BufRead + 'a>, max_record_bytes: usize) -> io::Result<Self> {
        if !input.fill_buf()?.starts_with(MAGIC) {
            return Err(unfit("the content is not an Avro file: it does not start with `Obj`"));
        }
        input.consume(MAGIC.len());
        let mut schema = None;
        let mut codec = b"null".to_vec();
        let mut header = input.by_ref().take(MAX_BLOCK_BYTES as u64);
        each_item(&mut header, |header| {
            match (&sized(header)?[..], sized(header)?) {
                (b"avro.schema", text) => schema = String::from_utf8(text).ok(),
                (b"avro.codec", name) => codec = name,
                _ => {}
            }
            Ok(())
        })?;
        let schema_text = schema.ok_or_else(|| damaged("it has no schema"))?;
        Ok(Self {
            schema: avro::Schema::parse(&schema_text)?,
            schema_text,
            codec: Codec::named(&codec)?,
            marker: read_array(&mut input)?,
            input,
            max_record_bytes,
            block: Vec::new(),
            at: 0,
            left: 0,
            count: 0,
        })
    }

    /// The next record in Avro's own encoding, and the memory that it takes once it is decoded.
    pub fn next_record(&mut self) -> io::Result<Option<(&[u8], usize)>> {
        self.count += 1;
        let mut weight = Weight { text: 0, max_text: self.max_record_bytes, memory: 0 };
        match self.pass_record(&mut weight) {
            _ if weight.text > weight.max_text => Err(rows::too_long(self.count, weight.max_text)),
            Ok(start) => Ok(start.map(|start| (&self.block[start..self.at], weight.memory))),
            // An error of the store must stay as it is.
            Err(error) if error.kind() != io::ErrorKind::InvalidData => Err(error),
            Err(error) => Err(unfit(format!("at record {}, {error}", self.count))),
        }
    }

    /// Moves to the end of the next record, and tells where it starts.
    fn pass_record(&mut self, weight: &mut Weight) -> io::Result<Option<usize>> {
        while self.left == 0 {
            if self.at < self.block.len() {
                return Err(damaged("a block has bytes after its last record"));
            }
            if self.input.fill_buf()?.is_empty() {
                return Ok(None);
            }
            self.read_block()?;
        }
        let start = self.at;
        let mut rest = &self.block[start..];
        weight.add(&self.schema.root, &mut rest)?;
        self.at = self.block.len() - rest.len();
        self.left -= 1;
        Ok(Some(start))
    }

    fn read_block(&mut self) -> io::Result<()> {
        let count = read_size(&mut self.input)?;
        let packed = sized(&mut self.input)?;
        if read_array(&mut self.input)? != self.marker {
            return Err(damaged("a block does not end in the file's marker"));
        }
        self.block = self.codec.unpack(packed)?;
        // Only a record with no data takes no byte, and a few bytes must not stand for billions.
        if count > self.block.len().max(u16::MAX.into()) {
            return Err(damaged("a block has more records than bytes"));
        }
        self.at = 0;
        self.left = count;
        Ok(())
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
