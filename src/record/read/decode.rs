//! Bytes in the reader's encoding, as UTF-8. A byte-order mark overrides that encoding.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::chunks::CHUNK_BYTES;
use crate::record::unfit;

pub(super) const ENCODING_HELP: &str = "set the reader's `encoding`, such as `windows-1252`";

/// UTF-8 passes unchecked: the parser checks it, on every thread.
pub(super) fn text<'a>(
    mut input: Box<dyn BufRead + 'a>,
    encoding: &'static Encoding,
) -> io::Result<Box<dyn BufRead + 'a>> {
    let head = input.fill_buf()?;
    let (encoding, mark) = Encoding::for_bom(head).unwrap_or((encoding, 0));
    // A zip file or UTF-16 may decode without an error, and would come out as garbled text.
    if head.starts_with(b"PK\x03\x04") {
        return Err(unfit("the content is a zip archive, such as an Excel workbook, and not text"));
    }
    if encoding == UTF_8 && matches!(head, [0, _, 0, _, ..] | [_, 0, _, 0, ..]) {
        let help = "set the reader's `encoding`, such as `utf-16le`";
        return Err(unfit(format!("the content is not UTF-8; {help}")));
    }
    input.consume(mark);
    if encoding == UTF_8 {
        return Ok(input);
    }
    let decoder = Some(encoding.new_decoder_without_bom_handling());
    Ok(Box::new(BufReader::new(Decoded { input, decoder, lines: 0 })))
}

pub(super) fn is_utf8(input: Box<dyn BufRead + '_>) -> io::Result<bool> {
    let decoder = Some(UTF_8.new_decoder_without_bom_handling());
    let mut text = Decoded { input, decoder, lines: 0 };
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        match text.read(&mut buffer) {
            Ok(0) => return Ok(true),
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::InvalidData => return Ok(false),
            Err(error) => return Err(error),
        }
    }
}

struct Decoded<'a> {
    input: Box<dyn BufRead + 'a>,
    /// `None` at the end.
    decoder: Option<Decoder>,
    lines: usize,
}

impl Read for Decoded<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let bytes = self.input.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, out, is_last);
            self.input.consume(read);
            self.lines += memchr::memchr_iter(b'\n', &out[..written]).count();
            if let DecoderResult::Malformed(..) = result {
                let why = format!("line {} is not {}", self.lines + 1, decoder.encoding().name());
                return Err(unfit(why + "; check the reader's `encoding`"));
            }
            if is_last {
                self.decoder = None;
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
