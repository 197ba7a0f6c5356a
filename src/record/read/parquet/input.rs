//! The content, as the `parquet` crate reads it.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use super::MAX_PART_BYTES;
use crate::record::{Input, unfit};

/// The most bytes that are kept from one read for the next.
const WINDOW_BYTES: usize = 256 << 10;
/// The crate streams only the headers of pages, which are seldom longer than this.
const HEADER_BYTES: usize = 256;

/// The input, from an offset on.
#[derive(Clone)]
pub(super) struct InputAt {
    input: Arc<dyn Input>,
    at: u64,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    /// The store reads and checks a whole block each time, which may hold thousands of small pages.
    window: Vec<u8>,
    window_start: u64,
    /// The store's own error. The crate would turn it into text, and it would pass for bad data.
    store_error: Option<io::Error>,
}

impl InputAt {
    pub fn new(input: &Arc<dyn Input>) -> Self {
        Self { input: input.clone(), at: 0, shared: Arc::default() }
    }

    /// The real cause of an `error` that the crate gave.
    pub fn cause(&self, error: impl ToString) -> io::Error {
        self.shared.lock().store_error.take().unwrap_or_else(|| {
            let mut why = error.to_string();
            for noise in ["Parquet argument error: ", "Parquet error: ", "External: "] {
                why = why.replace(noise, "");
            }
            unfit(format!("the content cannot be read as Parquet: {why}"))
        })
    }

    fn read_into(&self, out: &mut [u8], shared: &mut Shared) -> io::Result<usize> {
        let Shared { window, window_start, .. } = shared;
        if out.len() > WINDOW_BYTES {
            let length = self.len().saturating_sub(self.at).min(out.len() as u64) as usize;
            return self.input.read_from(self.at).read_exact(&mut out[..length]).map(|()| length);
        }
        if !(*window_start..*window_start + window.len() as u64).contains(&self.at) {
            let mut input = self.input.read_from(self.at);
            let bytes = input.fill_buf()?;
            *window = bytes[..bytes.len().min(WINDOW_BYTES)].into();
            *window_start = self.at;
        }
        (&window[(self.at - *window_start) as usize..]).read(out)
    }
}

impl Read for InputAt {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut shared = self.shared.lock();
        let length = self.read_into(out, &mut shared).map_err(|error| {
            let copy = io::Error::other(error.to_string());
            shared.store_error = Some(error);
            copy
        })?;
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
        Ok(io::BufReader::with_capacity(HEADER_BYTES, Self { at: start, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length > MAX_PART_BYTES || start.saturating_add(length as u64) > self.len() {
            let why = format!("a part lies past the end, or is above {} MiB", MAX_PART_BYTES >> 20);
            return Err(ParquetError::General(why));
        }
        let mut bytes = vec![0; length];
        Self { at: start, ..self.clone() }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
