//! NiFi's files. A template is first converted to a flow definition, so one reader serves all.

mod definition;
mod template;
pub(super) mod xml;

use std::io::Read;

use encoding_rs::UTF_8;
use serde_json::{Value, error::Category};

use super::Unreadable;
use super::canvas::Canvas;
use crate::processor::decompressor::Decompressor;

/// The largest file, both before and after decompression.
pub(crate) const MAX_BYTES: u64 = 64 << 20;

const FORMATS: &str = "a flow definition, a registry snapshot, `flow.json` or an XML template";

pub(super) fn canvas(bytes: &[u8]) -> Result<Canvas, Unreadable> {
    let mut unpacked = Vec::new();
    let is_packed = bytes.starts_with(&[0x1f, 0x8b]);
    if is_packed {
        let read = Decompressor::gzip(bytes).take(MAX_BYTES + 1).read_to_end(&mut unpacked);
        read.map_err(|error| {
            Unreadable(format!("its gzip data is damaged or cut short: {error}"))
        })?;
    }
    let bytes = if is_packed { &unpacked } else { bytes };
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Unreadable(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    let value = match text.trim_start().chars().next() {
        None => return Err(Unreadable("it is empty".into())),
        Some('{' | '[' | '<') if is_malformed => {
            let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
            return Err(Unreadable(format!("line {line} is not UTF-8; save the file as UTF-8")));
        }
        Some('{' | '[') => json(&text)?,
        Some('<') => template::definition(&xml::parse(&text).map_err(Unreadable)?)?,
        Some(_) => return Err(not_a_flow("it is neither JSON nor XML")),
    };
    definition::canvas(&value)
}

fn json(text: &str) -> Result<Value, Unreadable> {
    serde_json::from_str(text).map_err(|error| {
        Unreadable(match error.classify() {
            Category::Eof => format!("it is cut short: the JSON stops at line {}", error.line()),
            _ => format!("it is not JSON: {error}"),
        })
    })
}

fn not_a_flow(why: &str) -> Unreadable {
    Unreadable(format!("it is not a NiFi flow: {why}; the importer reads {FORMATS}"))
}
