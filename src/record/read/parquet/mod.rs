//! Parquet files, a few rows at a time.
//!
//! The `parquet` crate allocates whatever a file claims. So the footer, the pages and the size of the
//! rows are each checked here before the crate has them.

mod columns;
mod footer;
mod group;
mod input;
mod pages;
mod runs;
mod survey;
mod thrift;
mod weigh;

use std::io;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Fields;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::file::reader::{ChunkReader, Length};

use self::columns::Columns;
use self::group::Group;
use self::input::InputAt;
use self::survey::Survey;
use self::weigh::GroupError;
use super::rows::{self, Batches, decoding};
use super::{Input, Rules, Source};
use crate::record::Schema;
use crate::record::schema::Header;

/// The most bytes in the footer, and in one page, packed or not.
const MAX_PART_BYTES: usize = 256 << 20;

pub(super) fn open<'a>(
    input: &'a Arc<dyn Input>,
    rules: Arc<Rules>,
    max_record_bytes: usize,
) -> io::Result<Source<'a>> {
    let file = ParquetFile::open(input, max_record_bytes)?;
    let schema = file.schema();
    rows::source(file, Some(schema), rules, max_record_bytes)
}

pub(super) struct ParquetFile {
    input: InputAt,
    footer: ParquetMetaData,
    columns: Columns,
    max_record_bytes: usize,
    /// Those of the row group that is being read.
    batches: Option<ParquetRecordBatchReader>,
    next_group: usize,
    /// How many rows have been read, and how many the footer gives for the row groups so far.
    rows: u64,
    stated_rows: u64,
}

impl ParquetFile {
    pub fn open(input: &Arc<dyn Input>, max_record_bytes: usize) -> io::Result<Self> {
        let input = InputAt::new(input);
        let (footer, columns) = decoding("Parquet", || {
            let footer = read_footer(&input).map_err(|error| input.cause(error))?;
            let columns = Columns::of(&Survey { input: &input, footer: &footer });
            let columns = columns.map_err(|error| input.cause(error))?;
            Ok((footer, columns))
        })?;
        Ok(Self {
            input,
            footer,
            columns,
            max_record_bytes,
            batches: None,
            next_group: 0,
            rows: 0,
            stated_rows: 0,
        })
    }

    pub fn schema(&self) -> Schema {
        let metadata = self.footer.file_metadata().key_value_metadata().cloned();
        Schema::of_file(self.columns.stored.clone(), Header::Parquet(metadata.unwrap_or_default()))
    }

    fn next_batch(&mut self) -> io::Result<Option<RecordBatch>> {
        loop {
            let batch = self.batches.as_mut().and_then(Iterator::next).transpose();
            let batch = batch.map_err(|error| self.input.cause(error))?;
            self.rows += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64;
            if self.rows > self.stated_rows || batch.is_none() && self.rows < self.stated_rows {
                return Err(self
                    .input
                    .cause("its pages do not have the rows that its footer states"));
            } else if batch.is_some() {
                return Ok(batch);
            } else if self.next_group == self.footer.num_row_groups() {
                return Ok(None);
            }
            // The pages of one row group are freed before those of the next are read.
            self.batches = None;
            let rows = self.footer.row_group(self.next_group).num_rows();
            if rows != 0 {
                self.batches = Some(self.open_group().map_err(|error| match error {
                    GroupError::Unreadable(error) => self.input.cause(error),
                    GroupError::TooLong(index) => {
                        rows::too_long(self.rows + index + 1, self.max_record_bytes)
                    }
                })?);
            }
            self.stated_rows = self.rows.saturating_add(rows.cast_unsigned());
            self.next_group += 1;
        }
    }

    fn open_group(&self) -> Result<ParquetRecordBatchReader, GroupError> {
        if self.columns.decoded.is_empty() {
            return Err(ParquetError::General("it has rows, but no columns".into()).into());
        }
        let group = Group::open(&self.input, &self.footer, self.next_group)?;
        let rows = weigh::batch_size(&group, self.max_record_bytes)?;
        let levels = &self.columns.levels;
        Ok(ParquetRecordBatchReader::try_new_with_row_groups(levels, &group, rows, None)?)
    }
}

impl Batches for ParquetFile {
    fn fields(&self) -> &Fields {
        &self.columns.decoded
    }

    fn next(&mut self) -> io::Result<Option<(RecordBatch, usize)>> {
        let Some(batch) = decoding("Parquet", || self.next_batch())? else { return Ok(None) };
        let bytes = batch.get_array_memory_size();
        Ok(Some((batch, bytes)))
    }
}

fn read_footer(input: &InputAt) -> Result<ParquetMetaData, ParquetError> {
    let refuse = |why: &str| Err(ParquetError::General(why.into()));
    let end = input.len().saturating_sub(8);
    let length = match input.get_bytes(end, 8)?[..] {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u32::from_le_bytes([a, b, c, d]),
        [.., b'P', b'A', b'R', b'E'] => return refuse("it is encrypted"),
        _ => return refuse("it does not end in `PAR1`"),
    };
    let footer = input.get_bytes(end.saturating_sub(length.into()), length as usize)?;
    footer::check(&footer).map_err(ParquetError::General)?;
    let without_statistics = ParquetMetaDataOptions::new()
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&without_statistics))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};

    use arrow_array::{ArrayRef, Int64Array};
    use parquet::arrow::ArrowWriter;

    use super::*;

    /// Gives a byte at a time, and fails at one of them.
    #[derive(Clone)]
    struct Failing {
        bytes: Vec<u8>,
        at: usize,
        bad: usize,
    }

    impl Read for Failing {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            if self.at == self.bad {
                return Err(io::ErrorKind::StorageFull.into());
            }
            self.at += 1;
            self.bytes.get(self.at - 1..self.at).unwrap_or_default().read(out)
        }
    }

    impl Input for Failing {
        fn size(&self) -> u64 {
            self.bytes.size()
        }

        fn read_from(&self, offset: u64) -> Box<dyn BufRead + '_> {
            Box::new(BufReader::new(Self { at: offset as usize, ..self.clone() }))
        }
    }

    #[test]
    fn an_error_of_the_store_never_passes_for_bad_data() {
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..400));
        let batch = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        let bytes = writer.into_inner().unwrap();
        // A page's header, the middle of a page, the footer, and its length.
        for bad in [4, 2000, bytes.len() - 20, bytes.len() - 8] {
            let input: Arc<dyn Input> = Arc::new(Failing { bytes: bytes.clone(), at: 0, bad });
            let read = ParquetFile::open(&input, usize::MAX).and_then(|mut file| file.next());
            assert_eq!(read.unwrap_err().kind(), io::ErrorKind::StorageFull, "{bad}");
        }
    }
}
