//! Reads consecutive compressed streams as one.
//!
//! Zeros may follow a stream, since `tar` and `dd` pad their output to a whole block. Anything else
//! must be another stream, so no other bytes are passed over.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

/// `None` once the input has ended.
pub(crate) struct Decompressor<R: BufRead>(Option<Decoder<R>>);

enum Decoder<R: BufRead> {
    Gzip(Box<GzDecoder<R>>),
    Zstd(zstd::Decoder<'static, R>),
}

impl<R: BufRead> Decompressor<R> {
    pub fn gzip(input: R) -> Self {
        Self(Some(Decoder::Gzip(GzDecoder::new(input).into())))
    }

    pub fn zstd(input: R) -> io::Result<Self> {
        Ok(Self(Some(Decoder::Zstd(zstd::Decoder::with_buffer(input)?.single_frame()))))
    }
}

impl<R: BufRead> Read for Decompressor<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = match &mut self.0 {
                Some(Decoder::Gzip(stream)) => stream.read(out)?,
                Some(Decoder::Zstd(stream)) => stream.read(out)?,
                None => 0,
            };
            let Some(ended) = self.0.take_if(|_| len == 0 && !out.is_empty()) else {
                return Ok(len);
            };
            let next = match ended {
                Decoder::Gzip(stream) => after_zeros(stream.into_inner())?.map(Self::gzip),
                Decoder::Zstd(stream) => {
                    after_zeros(stream.finish())?.map(Self::zstd).transpose()?
                }
            };
            self.0 = next.and_then(|next| next.0);
        }
    }
}

/// `input` from its first byte that is not zero, if it has one.
fn after_zeros<R: BufRead>(mut input: R) -> io::Result<Option<R>> {
    while let chunk @ [_, ..] = input.fill_buf()? {
        match chunk.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok(Some(input)),
            zeros => input.consume(zeros),
        }
    }
    Ok(None)
}
