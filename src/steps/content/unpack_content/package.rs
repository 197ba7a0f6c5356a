//! The FlowFiles of NiFi's package, version 3.
//!
//! Each is the magic word, a count of attributes, their names and values, and its content. All are
//! led by big-endian lengths: eight bytes for the content, and otherwise two, or `FF FF` and four.

use rawzip::ReaderAt;

use super::{ArchiveBytes, ArchiveFile, Data, Visit};
use crate::processor::changes::MAX_ATTRIBUTE_BYTES;
use crate::processor::{Error, Result};

const MAGIC: &[u8; 7] = b"NiFiFF3";

pub(super) fn walk(source: &ArchiveBytes, visit: Visit) -> Result<()> {
    let mut reader = Reader { source, at: 0, start: 0 };
    while reader.at < source.len() || reader.at == 0 {
        visit(reader.flowfile()?)?;
    }
    Ok(())
}

struct Reader<'a, 's> {
    source: &'a ArchiveBytes<'s>,
    at: u64,
    /// Where this FlowFile starts.
    start: u64,
}

impl Reader<'_, '_> {
    fn flowfile(&mut self) -> Result<ArchiveFile<'static>> {
        self.start = self.at;
        if self.array()? != *MAGIC {
            return Err(self.invalid("it does not start with `NiFiFF3`"));
        }
        let pairs = (0..self.length()?).map(|_| Ok((self.text()?, self.text()?)));
        let attributes: Vec<_> = pairs.collect::<Result<_>>()?;
        let get = |name| attributes.iter().rfind(|it| it.0 == name).map(|it| it.1.as_str());
        let unnamed = self.start.to_string();
        let name = [get("path").unwrap_or_default(), get("filename").unwrap_or(&unnamed)].join("/");
        let size = u64::from_be_bytes(self.array()?);
        let start = self.skip(size)?;
        Ok(ArchiveFile { name, size, attributes, data: Data::At(start..self.at) })
    }

    /// Moves past `len` bytes, and says where they start.
    fn skip(&mut self, len: u64) -> Result<u64> {
        let all = self.source.len();
        if len > all - self.at {
            let reason = format!("the FlowFile package is cut short after {all} bytes");
            return Err(Error::BadData(reason));
        }
        self.at += len;
        Ok(self.at - len)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact_at(&mut bytes, self.skip(N as u64)?)?;
        Ok(bytes)
    }

    fn length(&mut self) -> Result<u32> {
        match u16::from_be_bytes(self.array()?) {
            u16::MAX => self.array().map(u32::from_be_bytes),
            short => Ok(short.into()),
        }
    }

    fn text(&mut self) -> Result<String> {
        let len = self.length()?;
        let start = self.skip(len.into())?;
        if self.at - self.start > MAX_ATTRIBUTE_BYTES as u64 {
            let limit = MAX_ATTRIBUTE_BYTES >> 20;
            return Err(self.invalid(&format!("its attributes are past the limit of {limit} MiB")));
        }
        let mut bytes = vec![0; len as usize];
        self.source.read_exact_at(&mut bytes, start)?;
        String::from_utf8(bytes).map_err(|_| self.invalid("an attribute is not UTF-8"))
    }

    fn invalid(&self, why: &str) -> Error {
        Error::BadData(format!("no FlowFile package can be read at byte {}: {why}", self.start))
    }
}
