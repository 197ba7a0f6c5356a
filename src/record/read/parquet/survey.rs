//! What only a column's pages can say of its type.

use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;

use super::group::{checked, page_reader};
use super::input::InputAt;
use super::runs;

/// The most bytes in a dictionary whose order is kept.
const MAX_CATEGORY_BYTES: usize = 1 << 20;

pub(super) struct Survey<'a> {
    pub input: &'a InputAt,
    pub footer: &'a ParquetMetaData,
}

impl Survey<'_> {
    /// Whether any value of an `INT96` column has digits below the microsecond, as Impala's may.
    pub fn has_nanos(&self, column: usize) -> Result<bool> {
        let ty = self.footer.file_metadata().schema_descr().column(column);
        let is_fine = |value: &[u8; 12]| {
            value.first_chunk().is_some_and(|nanos| i64::from_le_bytes(*nanos) % 1000 != 0)
        };
        for pages in self.pages(column) {
            for page in pages? {
                let page = page?;
                let has_values = page.is_dictionary_page() || page.encoding() == Encoding::PLAIN;
                let values = runs::values(&page, &ty).filter(|_| has_values).unwrap_or_default();
                if values.as_chunks().0.iter().any(is_fine) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The texts in the first dictionary of a column, in order.
    pub fn categories(&self, column: usize) -> Result<Option<Vec<String>>> {
        let Some(pages) = self.pages(column).next() else { return Ok(None) };
        let Some(Page::DictionaryPage { mut buf, .. }) = pages?.get_next_page()? else {
            return Ok(None);
        };
        if buf.len() > MAX_CATEGORY_BYTES {
            return Ok(None);
        }
        let texts = std::iter::from_fn(|| runs::take_sized(&mut buf));
        Ok(texts.map(|text| String::from_utf8(text.into()).ok()).collect())
    }

    /// The pages of a column in each row group.
    fn pages(&self, column: usize) -> impl Iterator<Item = Result<Box<dyn PageReader>>> {
        let groups = self.footer.row_groups().iter().filter(|group| group.num_rows() != 0);
        groups.map(move |group| {
            let (chunk, _) = checked(self.input, group.column(column))?;
            page_reader(self.input, &chunk, group)
        })
    }
}
