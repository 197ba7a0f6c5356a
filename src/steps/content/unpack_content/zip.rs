//! The files of a zip archive, by its central directory.

use std::fmt::Display;
use std::io::Read;

use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, ErrorKind, MAX_CENTRAL_DIRECTORY_RECORD_SIZE, ZipLocator};

use super::{ArchiveBytes, ArchiveFile, Data, Visit};
use crate::flow::words::quoted;
use crate::processor::{Error, Result};

/// Bytes 128 to 255 in code page 437, which is what a zip's names are in unless they are UTF-8.
const CP437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
                     └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

pub(super) fn walk(source: &ArchiveBytes, visit: Visit) -> Result<()> {
    let mut buffer = vec![0; MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let starts_well = source.starts_with(b"PK\x03\x04");
    let cut =
        || Error::BadData(format!("the zip archive is cut short after {} bytes", source.len()));
    let located = ZipLocator::new().locate_in_reader(source, &mut buffer, source.len());
    let archive = located.map_err(|(_, error)| match error.kind() {
        ErrorKind::MissingEndOfCentralDirectory | ErrorKind::Eof if starts_well => cut(),
        ErrorKind::MissingEndOfCentralDirectory => {
            Error::bad_data("the content is not a zip archive")
        }
        _ => damaged(error),
    })?;
    let mut records = archive.entries(&mut buffer);
    let mut count = 0_u64;
    let mut packed = 0_u64;
    let mut start = u64::MAX;
    while let Some(record) = records.next_entry().map_err(damaged)? {
        count += 1;
        start = start.min(record.local_header_offset());
        packed = packed.saturating_add(record.compressed_size_hint());
        let path = record.file_path();
        let name = text(path.as_bytes());
        let is_plain = matches!(record.mode().value() & 0o170_000, 0 | 0o100_000);
        let place = archive.get_entry(record.wayfinder());
        let place = &place.map_err(|error| damaged(format!("{}: {error}", quoted(&name))))?;
        // No checksum covers a name, but it is there twice.
        let mut local = vec![0; path.len() + usize::from(u16::MAX)];
        let header = place.local_header(&mut local).map_err(damaged)?;
        if header.file_path().as_bytes() != path.as_bytes() {
            return Err(damaged(format!("{} has another name in its own header", quoted(&name))));
        } else if packed > source.len() {
            return Err(damaged("its files overlap"));
        } else if !is_plain || name.ends_with(['/', '\\']) || name.starts_with("__MACOSX/") {
            continue;
        }
        let refused = |why: String| Err(Error::BadData(format!("{} {why}", quoted(&name))));
        let open = || -> Result<Box<dyn Read>> {
            match record.compression_method() {
                _ if record.flags().is_encrypted() => refused("needs a password".into()),
                CompressionMethod::STORE => Ok(Box::new(place.verifying_reader(place.reader()))),
                CompressionMethod::DEFLATE => {
                    Ok(Box::new(place.verifying_reader(DeflateDecoder::new(place.reader()))))
                }
                other => refused(format!("is packed with {other}, and only deflate can be read")),
            }
        };
        let name = name.clone();
        let size = record.uncompressed_size_hint();
        visit(ArchiveFile { name, size, attributes: Vec::new(), data: Data::Packed(&open) })?;
    }
    // What is left of a cut archive may end in a whole one that was stored inside it.
    if starts_well && start != 0 {
        return Err(cut());
    }
    // Some writers let the count wrap at 16 bits.
    match archive.entries_hint() {
        stated if stated as u16 == count as u16 || stated == u64::from(u16::MAX) => Ok(()),
        stated => Err(damaged(format!("it lists {count} of its {stated} entries"))),
    }
}

fn damaged(why: impl Display) -> Error {
    Error::BadData(format!("the zip archive is damaged: {why}"))
}

fn text(name: &[u8]) -> String {
    let old = |byte: &u8| match byte.checked_sub(128) {
        Some(high) => CP437.chars().nth(high.into()),
        None => Some(char::from(*byte)),
    };
    str::from_utf8(name).map_or_else(|_| name.iter().filter_map(old).collect(), Into::into)
}
