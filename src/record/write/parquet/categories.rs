//! A column of ordered categories, such as `low`, `medium` and `high` in pandas.
//!
//! Their order is that of the column's dictionary. The crate would put them in the order of the rows,
//! so these pages are made here.

use std::io::Write;

use arrow_array::StringArray;
use bytes::Bytes;
use indexmap::IndexSet;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::record::avro::push_long;

pub(super) struct Categories {
    dictionary: IndexSet<String>,
    /// The index of each row's category, unless it is null.
    rows: Vec<Option<u32>>,
}

impl Categories {
    pub fn new(categories: Vec<String>) -> Self {
        Self { dictionary: categories.into_iter().collect(), rows: Vec::new() }
    }

    pub fn push(&mut self, texts: &StringArray) {
        for text in texts {
            let index = text.map(|text| self.dictionary.insert_full(text.into()).0 as u32);
            self.rows.push(index);
        }
    }

    pub fn memory_size(&self) -> usize {
        size_of_val(&self.rows[..]) + self.dictionary.iter().map(String::len).sum::<usize>()
    }

    pub fn append_to(
        self,
        group: &mut SerializedRowGroupWriter<impl Write + Send>,
        ty: ColumnDescPtr,
    ) -> Result<()> {
        let mut chunk = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut chunk);
        let mut write = |page: Page| {
            let len = page.buffer().len();
            pages.write_page(CompressedPage::new(page, len))
        };
        write(self.dictionary_page())?;
        let data = write(self.data_page(ty.max_def_level() > 0))?;
        let chunk = Bytes::from(chunk.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(ty)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(self.rows.len() as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(chunk.len() as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(data.offset as i64);
        let close = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: self.rows.len() as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&chunk, close)
    }

    fn dictionary_page(&self) -> Page {
        Page::DictionaryPage {
            buf: self.dictionary.iter().flat_map(|text| sized(text.as_bytes())).collect(),
            num_values: self.dictionary.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        }
    }

    fn data_page(&self, is_nullable: bool) -> Page {
        let mut page = Vec::new();
        if is_nullable {
            let levels = Vec::from_iter(self.rows.iter().map(|row| row.is_some().into()));
            page = sized(&bit_packed(&levels, 1));
        }
        let width = self.dictionary.len().max(1).ilog2() as usize + 1;
        page.push(width as u8);
        page.extend(bit_packed(&Vec::from_iter(self.rows.iter().flatten().copied()), width));
        Page::DataPage {
            buf: page.into(),
            num_values: self.rows.len() as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        }
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

/// One run of numbers that take `width` bits each, in groups of eight.
fn bit_packed(numbers: &[u32], width: usize) -> Vec<u8> {
    let groups = numbers.len().div_ceil(8);
    let mut run = Vec::new();
    // The run's head is twice its groups and one, which is how Avro writes this negative number.
    push_long(-1 - groups as i64, &mut run);
    let start = run.len();
    run.resize(start + groups * width, 0);
    for (at, number) in numbers.iter().enumerate() {
        for bit in (0..width).filter(|bit| number >> bit & 1 == 1) {
            let place = at * width + bit;
            run[start + place / 8] |= 1 << (place % 8);
        }
    }
    run
}
