//! The temporary files of sorts, groups and joins.
//!
//! They have no names, so even a killed process leaves none behind. DataFusion's own have names.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::{SpillFile, SpillWriter, TempFileFactory};
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;

/// How many bytes are read at once.
const CHUNK_BYTES: usize = 128 << 10;

pub(super) struct UnnamedFiles;

impl TempFileFactory for UnnamedFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(UnnamedFile(Arc::new(Mutex::new(tempfile::tempfile()?)))))
    }
}

/// Its writer and its readers share one position, so each seeks first.
#[derive(Clone)]
struct UnnamedFile(Arc<Mutex<File>>);

impl UnnamedFile {
    fn chunk_at(&self, start: u64) -> io::Result<Bytes> {
        let mut file = self.0.lock();
        file.seek(SeekFrom::Start(start))?;
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        (&*file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        Ok(chunk.into())
    }
}

impl SpillFile for UnnamedFile {
    fn size(&self) -> Option<u64> {
        Some(self.0.lock().metadata().ok()?.len())
    }

    fn read_stream(&self) -> Result<BoxStream<'static, Result<Bytes>>> {
        let file = self.clone();
        let mut start = 0;
        let chunks = std::iter::from_fn(move || match file.chunk_at(start) {
            Ok(chunk) if chunk.is_empty() => None,
            Ok(chunk) => {
                start += chunk.len() as u64;
                Some(Ok(chunk))
            }
            Err(error) => Some(Err(error.into())),
        });
        Ok(Box::pin(stream::iter(chunks)))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for UnnamedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = self.0.lock();
        file.seek(SeekFrom::End(0))?;
        file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for UnnamedFile {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
