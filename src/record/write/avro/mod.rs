//! Avro object container files.

mod schema;

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::format::AvroBinaryFormat;
use arrow_avro::writer::{Encoder, WriterBuilder};
use arrow_schema::SchemaRef;
use md5::{Digest, Md5};

use super::Compression;
use crate::record::arrow::Packer;
use crate::record::avro::codec::Codec;
use crate::record::avro::{self, MAGIC, push_bytes, push_long};
use crate::record::{Column, Schema, unfit};

/// A block ends once it has this many bytes or records.
const BLOCK_BYTES: usize = 256 << 10;
const BLOCK_RECORDS: i64 = 16_384;

/// If Avro cannot have these columns, the packer has none, and [`AvroWriter::new`] says why.
pub(super) fn packer(schema: &Schema) -> Packer {
    let parsed = schema::text_of(schema).and_then(|text| avro::Schema::parse(&text));
    let fields = parsed.map(|it| it.encoded_fields()).unwrap_or_default();
    let Some(origin) = &schema.origin else { return Packer::new(&fields) };
    let source = |column: &Column| {
        let stored = column.stored.as_ref().filter(|_| column.ty.is_nested())?;
        origin.fields.iter().position(|field| field == stored)
    };
    Packer::new(&fields).with_sources(schema.columns.values().map(source).collect())
}

pub(super) struct AvroWriter<W> {
    /// What its batches must have.
    pub schema: SchemaRef,
    encoder: Encoder,
    file: Container<W>,
}

impl<W: Write> AvroWriter<W> {
    pub fn new(schema: &Schema, compression: Compression, out: W) -> io::Result<Self> {
        let text = schema::text_of(schema)?;
        let parsed = avro::Schema::parse(&text)?;
        let metadata = [(SCHEMA_METADATA_KEY, parsed.json_for_encoder())];
        let schema = arrow_schema::Schema::new_with_metadata(parsed.encoded_fields(), metadata);
        let encoder = WriterBuilder::new(schema.clone()).build_encoder::<AvroBinaryFormat>();
        Ok(Self {
            schema: Arc::new(schema),
            encoder: encoder.map_err(unwritable)?,
            file: Container::start(&text, compression, out)?,
        })
    }

    pub fn push(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.encoder.encode(batch).map_err(unwritable)?;
        self.encoder.flush().iter().try_for_each(|record| self.file.push(&record))
    }

    pub fn finish(self) -> io::Result<W> {
        self.file.finish()
    }
}

fn unwritable(error: arrow_avro::errors::AvroError) -> io::Error {
    unfit(format!("the records cannot be written as Avro: {error}"))
}

pub(in crate::record) struct Container<W> {
    out: W,
    codec: Codec,
    marker: [u8; 16],
    block: Vec<u8>,
    count: i64,
}

impl<W: Write> Container<W> {
    /// Starts a file with this `schema`.
    pub fn start(schema: &str, compression: Compression, mut out: W) -> io::Result<Self> {
        let codec = Codec::of(compression)?;
        let mut header = MAGIC.to_vec();
        push_long(2, &mut header);
        for text in ["avro.schema", schema, "avro.codec", codec.name] {
            push_bytes(text.as_bytes(), &mut header);
        }
        push_long(0, &mut header);
        // Not random, so that the same records give the same file.
        let marker: [u8; 16] = Md5::digest(&header).into();
        header.extend(marker);
        out.write_all(&header)?;
        Ok(Self { out, codec, marker, block: Vec::new(), count: 0 })
    }

    /// Adds a record in Avro's own encoding.
    pub fn push(&mut self, record: &[u8]) -> io::Result<()> {
        self.block.extend_from_slice(record);
        self.count += 1;
        if self.block.len() >= BLOCK_BYTES || self.count == BLOCK_RECORDS {
            self.end_block()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        if self.count > 0 {
            self.end_block()?;
        }
        Ok(self.out)
    }

    fn end_block(&mut self) -> io::Result<()> {
        let packed = self.codec.pack(std::mem::take(&mut self.block))?;
        let mut head = Vec::new();
        push_long(std::mem::take(&mut self.count), &mut head);
        push_long(packed.len() as i64, &mut head);
        [&head[..], &packed, &self.marker].into_iter().try_for_each(|part| self.out.write_all(part))
    }
}
