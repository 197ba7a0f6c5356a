//! Weighs a record before `arrow-avro` decodes it.
//!
//! A few bytes can stand for billions of nulls, and the crate builds a whole record with no limit.

use std::io;

use super::each_item;
use crate::record::avro::{Shape, Type, cut_short, damaged, read_long, read_size, take_bytes};
use crate::record::unfit;

/// The most memory for one record.
const MAX_MEMORY_BYTES: usize = 1 << 30;
/// The memory of a decoded value, besides its text.
const VALUE_BYTES: usize = 8;

pub(super) struct Weight {
    /// The least that the record's text can take, and the most that it may.
    pub text: usize,
    pub max_text: usize,
    pub memory: usize,
}

impl Weight {
    /// Takes a value of type `ty` off `data`. Fails soon after the text is past its limit.
    pub fn add(&mut self, ty: &Type, data: &mut &[u8]) -> io::Result<()> {
        if self.text > self.max_text || self.memory > MAX_MEMORY_BYTES {
            let limit = MAX_MEMORY_BYTES >> 30;
            return Err(unfit(format!("the record unpacks past the limit of {limit} GiB")));
        }
        let no_such = || damaged("a union or an enum has no such choice");
        let skip = |data: &mut &[u8], len| data.split_off(..len).map(drop).ok_or_else(cut_short);
        self.memory += VALUE_BYTES;
        match &ty.shape {
            Shape::Null => {}
            Shape::Boolean => skip(data, 1)?,
            Shape::Int | Shape::Long => _ = read_long(data)?,
            Shape::Float => skip(data, 4)?,
            Shape::Double => skip(data, 8)?,
            Shape::String => self.add_string(data)?,
            Shape::Bytes => self.add_text(take_bytes(data)?.len()),
            Shape::Fixed(size) => skip(data, *size).map(|()| self.memory += size)?,
            Shape::Enum(symbols) => {
                self.add_text(symbols.get(read_size(data)?).ok_or_else(no_such)?.len());
            }
            Shape::Union(branches) => {
                let branch = branches.get(read_size(data)?).ok_or_else(no_such)?;
                if matches!(branch.shape, Shape::Null) {
                    self.memory += ty.null_bytes;
                }
                self.add(branch, data)?;
            }
            Shape::Array(item) => each_item(data, |data| {
                self.add_text(",0".len());
                self.add(item, data)
            })?,
            Shape::Map(value) => each_item(data, |data| {
                self.add_text(",\"\":0".len());
                self.add_string(data)?;
                self.add(value, data)
            })?,
            Shape::Record(fields) => {
                for (name, ty) in fields {
                    self.memory += name.len();
                    self.add(ty, data)?;
                }
            }
            Shape::TooDeep => {
                let name = &ty.name;
                return Err(unfit(format!(
                    "values of the type `{name}` lie too deep inside one another"
                )));
            }
        }
        Ok(())
    }

    fn add_string(&mut self, data: &mut &[u8]) -> io::Result<()> {
        let text =
            str::from_utf8(take_bytes(data)?).map_err(|_| damaged("a string is not UTF-8"))?;
        self.add_text(text.len());
        Ok(())
    }

    fn add_text(&mut self, len: usize) {
        self.text += len;
        self.memory += len;
    }
}
