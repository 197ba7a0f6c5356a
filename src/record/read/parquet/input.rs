//! The content, as the `parquet` crate reads it.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use super::MAX_PART_BYTES;
use crate::record::{Input, unfit};

/// The input, from an offset on.
#[derive(Clone)]
pub(super) struct InputAt {
    input: Arc<dyn Input>,
    at: u64,
    /// The store's own error. The crate would turn it into text, and it would pass for bad data.
    store_error: Arc<Mutex<Option<io::Error>>>,
}

impl InputAt {
    pub fn new(input: &Arc<dyn Input>) -> Self {
        Self { input: input.clone(), at: 0, store_error: Arc::default() }
    }

    /// The real cause of an `error` that the crate gave.
    pub fn cause(&self, error: impl ToString) -> io::Error {
        self.store_error.lock().take().unwrap_or_else(|| {
            let why = error.to_string();
            let why = why.rsplit("Parquet error: ").next().unwrap_or_default();
            unfit(format!("the content cannot be read as Parquet: {why}"))
        })
    }

    fn keep(&self, error: io::Error) -> io::Error {
        let copy = io::Error::other(error.to_string());
        *self.store_error.lock() = Some(error);
        copy
    }
}

impl Read for InputAt {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read_from(self.at).read(out).map_err(|error| self.keep(error))?;
        self.at += length as u64;
        Ok(length)
    }
}

impl Length for InputAt {
    fn len(&self) -> u64 {
        self.input.size()
    }
}

impl ChunkReader for InputAt {
    type T = io::BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(io::BufReader::new(Self { at: start, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length > MAX_PART_BYTES || start.saturating_add(length as u64) > self.len() {
            let why = format!("a part lies past the end, or is above {} MiB", MAX_PART_BYTES >> 20);
            return Err(ParquetError::General(why));
        }
        let mut bytes = vec![0; length];
        self.input.read_from(start).read_exact(&mut bytes).map_err(|error| self.keep(error))?;
        Ok(bytes.into())
    }
}
