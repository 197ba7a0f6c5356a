//! One row group, whose pages have been checked.
//!
//! The crate's own way to a row group trusts numbers in the footer that some writers get wrong.

use std::sync::Arc;

use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::input::InputAt;
use super::pages::Pages;

pub(super) struct Group<'a> {
    file: &'a InputAt,
    footer: &'a ParquetMetaData,
    about: &'a RowGroupMetaData,
    pub columns: Vec<(ColumnChunkMetaData, Pages)>,
}

impl<'a> Group<'a> {
    pub fn open(file: &'a InputAt, footer: &'a ParquetMetaData, number: usize) -> Result<Self> {
        let about = footer.row_group(number);
        let columns = about.columns().iter().map(|column| checked(file, column));
        Ok(Self { file, footer, about, columns: columns.collect::<Result<_>>()? })
    }

    pub fn page_reader(&self, column: usize) -> Result<Box<dyn PageReader>> {
        page_reader(self.file, &self.columns[column].0, self.about)
    }
}

/// `column` with its true place in the file, and the memory that its pages take.
pub(super) fn checked(
    file: &InputAt,
    column: &ColumnChunkMetaData,
) -> Result<(ColumnChunkMetaData, Pages)> {
    if column.data_page_offset() < 0 || column.compressed_size() < 0 {
        return Err(ParquetError::General("its footer is damaged".into()));
    }
    // Some writers say that there is no dictionary with an offset of 0.
    let dictionary = column.dictionary_page_offset().filter(|offset| *offset > 0);
    let column = column.clone().into_builder().set_dictionary_page_offset(dictionary).build()?;
    let pages = Pages::of(file, &column)?;
    // Early writers left the dictionary's header out of the size.
    let column = column.into_builder().set_total_compressed_size(pages.len as i64).build()?;
    Ok((column, pages))
}

/// The pages of a column that has been [`checked`].
pub(super) fn page_reader(
    file: &InputAt,
    column: &ColumnChunkMetaData,
    group: &RowGroupMetaData,
) -> Result<Box<dyn PageReader>> {
    let rows = group.num_rows() as usize;
    Ok(Box::new(SerializedPageReader::new(Arc::new(file.clone()), column, rows, None)?))
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.about.num_rows() as usize
    }

    fn column_chunks(&self, column: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(self.page_reader(column)?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.about))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
