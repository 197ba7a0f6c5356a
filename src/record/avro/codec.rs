//! How the blocks of a file are compressed.

use std::io::{self, Read};

use super::{MAX_BLOCK_BYTES, cut_short, damaged, within_limit};
use crate::flow::words::{listed, quoted};
use crate::record::unfit;
use crate::record::write::Compression;

const NAMES: [(&str, Compression); 6] = [
    ("null", Compression::None),
    ("deflate", Compression::Deflate),
    ("snappy", Compression::Snappy),
    ("zstandard", Compression::Zstd),
    ("bzip2", Compression::Bzip2),
    ("xz", Compression::Xz),
];
const DEFLATE_LEVEL: u32 = 3;
/// A higher level only has a larger window than a block needs.
const XZ_LEVEL: u32 = 1;
/// The memory that xz may take to unpack. Its highest level needs 65 MiB.
const XZ_MEMORY_BYTES: u64 = 128 << 20;

#[derive(Clone, Copy)]
pub(in crate::record) struct Codec {
    pub name: &'static str,
    compression: Compression,
}

impl Codec {
    pub fn named(name: &[u8]) -> io::Result<Self> {
        let known = NAMES.into_iter().find(|(known, _)| known.as_bytes() == name);
        known.map(|(name, compression)| Self { name, compression }).ok_or_else(|| {
            let name = quoted(&String::from_utf8_lossy(name));
            let known = listed(NAMES.map(|(name, _)| name), "or");
            unfit(format!("the codec is {name}, which cannot be read; use {known}"))
        })
    }

    pub fn of(compression: Compression) -> io::Result<Self> {
        let known = NAMES.into_iter().find(|(_, known)| *known as u8 == compression as u8);
        let (name, _) = known.ok_or_else(|| unfit("Avro has no such codec"))?;
        Ok(Self { name, compression })
    }

    pub fn pack(self, block: Vec<u8>) -> io::Result<Vec<u8>> {
        let bytes = &block[..];
        match self.compression {
            Compression::Deflate => {
                let level = flate2::Compression::new(DEFLATE_LEVEL);
                all_of(flate2::bufread::DeflateEncoder::new(bytes, level))
            }
            Compression::Snappy => {
                let mut packed = snap::raw::Encoder::new().compress_vec(bytes)?;
                packed.extend(crc32fast::hash(bytes).to_be_bytes());
                Ok(packed)
            }
            Compression::Zstd => zstd::bulk::compress(bytes, zstd::DEFAULT_COMPRESSION_LEVEL),
            Compression::Bzip2 => all_of(bzip2::bufread::BzEncoder::new(bytes, Default::default())),
            Compression::Xz => all_of(liblzma::bufread::XzEncoder::new(bytes, XZ_LEVEL)),
            _ => Ok(block),
        }
    }

    pub fn unpack(self, packed: Vec<u8>) -> io::Result<Vec<u8>> {
        let bytes = &packed[..];
        match self.compression {
            Compression::Deflate => bounded(flate2::bufread::DeflateDecoder::new(bytes)),
            Compression::Snappy => unsnap(bytes),
            Compression::Zstd => bounded(zstd::Decoder::with_buffer(bytes)?),
            Compression::Bzip2 => bounded(bzip2::bufread::BzDecoder::new(bytes)),
            Compression::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(XZ_MEMORY_BYTES, 0)?;
                bounded(liblzma::bufread::XzDecoder::new_stream(bytes, stream))
            }
            _ => Ok(packed),
        }
    }
}

fn all_of(mut input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn bounded(decoder: impl Read) -> io::Result<Vec<u8>> {
    let bytes = all_of(decoder.take(MAX_BLOCK_BYTES as u64 + 1)).map_err(damaged)?;
    within_limit(bytes.len())?;
    Ok(bytes)
}

fn unsnap(packed: &[u8]) -> io::Result<Vec<u8>> {
    let (packed, checksum) = packed.split_last_chunk().ok_or_else(cut_short)?;
    within_limit(snap::raw::decompress_len(packed).map_err(damaged)?)?;
    let bytes = snap::raw::Decoder::new().decompress_vec(packed).map_err(damaged)?;
    if crc32fast::hash(&bytes) != u32::from_be_bytes(*checksum) {
        return Err(damaged("a block fails its checksum"));
    }
    Ok(bytes)
}
