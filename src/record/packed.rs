//! A record as bytes that keep its names, kinds and exact texts. State holds records in this form,
//! so it is part of the store's format: the number of fields, and then for each its name, its kind,
//! its text and its JSON, all in bincode.

use std::io;

use bincode::config::standard;

use super::layout::Layouts;
use super::{JsonKind, Record, Value, unfit};

impl Record<'_> {
    /// Appends it in the form that an [`Unpacker`] reads.
    pub fn pack(&self, out: &mut Vec<u8>) {
        // Writing to a `Vec` cannot fail.
        _ = bincode::encode_into_std_write(self.layout().len(), out, standard());
        for (at, name) in self.layout().names().enumerate() {
            _ = bincode::encode_into_std_write(name, out, standard());
            self.value(at).pack(out);
        }
    }
}

impl<'a> Value<'a> {
    /// Appends it as a packed record has it after its name.
    #[inline]
    pub fn pack(&self, out: &mut Vec<u8>) {
        _ = bincode::encode_into_std_write((self.kind, &*self.text, &*self.json), out, standard());
    }

    /// Takes one from the start of `bytes`.
    pub fn unpack(bytes: &mut &'a [u8]) -> io::Result<Self> {
        let (kind, text, json): (JsonKind, &str, &str) = next(bytes)?;
        Ok(Self { kind, text: text.into(), json: json.into() })
    }
}

/// Reads packed records. Those with the same names share a layout, and none costs an allocation.
#[derive(Default)]
pub(crate) struct Unpacker {
    layouts: Layouts,
    record: Record<'static>,
}

impl Unpacker {
    pub fn unpack(&mut self, mut bytes: &[u8]) -> io::Result<&Record<'static>> {
        self.record.clear();
        self.layouts.begin();
        let count: usize = next(&mut bytes)?;
        for _ in 0..count {
            self.layouts.push(next(&mut bytes)?);
            self.record.push(&Value::unpack(&mut bytes)?);
        }
        self.record.set_layout(self.layouts.finish().map_err(unfit)?);
        Ok(&self.record)
    }
}

fn next<'a, T: bincode::BorrowDecode<'a, ()>>(bytes: &mut &'a [u8]) -> io::Result<T> {
    let (value, length) = bincode::borrow_decode_from_slice(bytes, standard())
        .map_err(|why| unfit(format!("a stored record cannot be read: {why}")))?;
    *bytes = &bytes[length..];
    Ok(value)
}
