//! FlowFiles as rows, each written as its difference from a base.
//!
//! In a frame the base is one of the transaction's inputs, so the log holds changes and not whole
//! attribute maps. Elsewhere it is the row before, so what siblings share is stored once. Names
//! are interned per block, which lets blocks be encoded in parallel and read on their own.

use bincode::enc::Encoder;
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use bincode::{Decode, Encode};
use foldhash::HashMap;

use super::{ExtentRecord, Malformed};
use crate::model::{Content, FlowFile, FlowFileId, Location, StoreId, is_same};

#[derive(Encode, Decode, Default)]
pub(in crate::store) struct Rows {
    names: Vec<String>,
    rows: Vec<Row>,
    /// For each row: how many spans, the spans (see `Attributes::changes_from`), how many new
    /// attributes, and for each of those the index of its name and the length of its value.
    cells: Cells,
    /// The values of new attributes, end to end, in UTF-8.
    text: Vec<u8>,
    /// New inline content, end to end.
    bytes: Vec<u8>,
}

/// Encoded as any `Vec<u32>` is, but a stretch of small numbers at a time.
#[derive(Decode, Default)]
struct Cells(Vec<u32>);

impl Encode for Cells {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        /// The greatest number that bincode writes as the one byte that it is.
        const ONE_BYTE: u32 = 250;
        self.0.len().encode(encoder)?;
        let (stretches, rest) = self.0.as_chunks::<16>();
        for cells in stretches {
            match cells.iter().fold(0u32, |most, cell| most.max(*cell)) {
                ..=ONE_BYTE => encoder.writer().write(&cells.map(|cell| cell as u8))?,
                _ => cells.encode(encoder)?,
            }
        }
        rest.iter().try_for_each(|cell| cell.encode(encoder))
    }
}

#[derive(Decode)]
struct Row {
    base: BaseRecord,
    identity: Identity,
    content: ContentRecord,
}

/// As a derived `Encode` would write it, with the commonest row at one go.
impl Encode for Row {
    #[inline]
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        match (&self.base, &self.identity, &self.content) {
            (BaseRecord::Input(1), Identity::Passed, ContentRecord::Same) => {
                encoder.writer().write(&[2, 2, 0, 0])
            }
            fields => fields.encode(encoder),
        }
    }
}

#[derive(Encode, Decode)]
enum BaseRecord {
    Blank,
    Previous,
    /// How far the input's index is from the last one named.
    Input(i32),
}

#[derive(Encode, Decode)]
enum Identity {
    /// The base itself, one step on.
    Passed,
    /// The same as the base, with the next id.
    Sibling,
    /// As `Sibling`, and its default `filename` is its own UUID.
    Fresh,
    /// Differences in id, name, entry date, lineage start and steps, and how far its parent's id
    /// is below its own (0 for none), which can be read without the base.
    Other([i64; 5], u64),
}

#[derive(Encode, Decode)]
enum ContentRecord {
    Same,
    Inline(u32),
    /// In the base's extent, `gap` bytes after the base's end. Never against an input's pointer,
    /// which compaction may have moved since a frame last named it.
    Near {
        gap: i64,
        len: u64,
    },
    Stored {
        extent: ExtentRecord,
        offset: u64,
        len: u64,
    },
}

/// What a row is written against.
#[derive(Clone, Copy)]
pub(in crate::store) enum Base<'a> {
    Blank,
    Previous(&'a FlowFile),
    Input(u32, &'a FlowFile),
}

fn numbers(flowfile: &FlowFile) -> [i64; 5] {
    let FlowFile { id, named_after, entry_date, lineage_start, steps, .. } = *flowfile;
    [id.0 as i64, named_after.0 as i64, entry_date, lineage_start, steps as i64]
}

#[derive(Default)]
pub(in crate::store) struct RowWriter {
    out: Rows,
    /// Only filled once there are too many names to search.
    indexes: HashMap<Vec<u8>, u32>,
    last_name: usize,
    last_input: u32,
    /// Whether the base's pointer was written out in these rows.
    is_anchored: bool,
    spans: Vec<u32>,
}

impl RowWriter {
    const SEARCHED_NAMES: usize = 32;

    pub fn with_capacity(rows: usize) -> Self {
        let mut writer = Self::default();
        writer.out.rows.reserve(rows);
        writer.out.cells.0.reserve(rows * 4 + 32);
        writer.out.text.reserve(256);
        writer
    }

    pub fn push(&mut self, flowfile: &FlowFile, base: Base<'_>) {
        let blank;
        let (record, base) = match base {
            Base::Blank => {
                blank = FlowFile::default();
                (BaseRecord::Blank, &blank)
            }
            Base::Previous(base) => (BaseRecord::Previous, base),
            Base::Input(index, base) => {
                self.is_anchored = false;
                let step = index.wrapping_sub(std::mem::replace(&mut self.last_input, index));
                (BaseRecord::Input(step as i32), base)
            }
        };
        let ours = numbers(flowfile);
        let theirs = numbers(base);
        let identity = match std::array::from_fn(|i| ours[i].wrapping_sub(theirs[i])) {
            [0, 0, 0, 0, 1] if flowfile.parent == base.parent => Identity::Passed,
            [1, 0, 0, 0, 0] if flowfile.parent == base.parent => Identity::Sibling,
            [1, 1, 0, 0, 0] if flowfile.parent == base.parent => Identity::Fresh,
            other if flowfile.parent.0 == 0 => Identity::Other(other, 0),
            other => Identity::Other(other, flowfile.id.0.wrapping_sub(flowfile.parent.0)),
        };
        let content = self.content(&flowfile.content.0, &base.content.0);
        self.out.rows.push(Row { base: record, identity, content });

        let added = flowfile.attributes.changes_from(&base.attributes, &mut self.spans);
        if self.spans.is_empty() {
            self.out.cells.0.extend([0, 0]);
        } else {
            self.out.cells.0.push(self.spans.len() as u32);
            self.out.cells.0.extend_from_slice(&self.spans);
            self.out.cells.0.push(0);
        }
        let first = self.out.cells.0.len();
        for (name, value) in added {
            let name = self.intern(name);
            self.out.cells.0.extend([name, value.len() as u32]);
            self.out.text.extend_from_slice(value);
        }
        self.out.cells.0[first - 1] = ((self.out.cells.0.len() - first) / 2) as u32;
        if self.out.rows.len() == 2 {
            self.out.text.reserve(self.for_all_rows(self.out.text.len() / 2));
            self.out.cells.0.reserve(self.for_all_rows(self.out.cells.0.len() / 2));
        }
    }

    /// The bytes to reserve if each expected row takes about `len`.
    fn for_all_rows(&self, len: usize) -> usize {
        const MOST: usize = 1 << 20;
        ((len + len / 8) * self.out.rows.capacity()).min(MOST)
    }

    fn content(&mut self, place: &Location, base: &Location) -> ContentRecord {
        match (place, base) {
            (Location::Inline(ours), Location::Inline(theirs))
                if std::sync::Arc::ptr_eq(ours, theirs) =>
            {
                ContentRecord::Same
            }
            _ if place == base => ContentRecord::Same,
            (Location::Empty, _) => ContentRecord::Inline(0),
            (Location::Inline(bytes), _) => {
                if self.out.bytes.is_empty() {
                    self.out.bytes.reserve(self.for_all_rows(bytes.len()));
                }
                self.out.bytes.extend_from_slice(bytes);
                ContentRecord::Inline(bytes.len() as u32)
            }
            (
                Location::Stored { extent, offset, len },
                Location::Stored { extent: same, offset: before, len: before_len },
            ) if extent == same && self.is_anchored => ContentRecord::Near {
                gap: offset.wrapping_sub(before + before_len) as i64,
                len: *len,
            },
            (Location::Stored { extent, offset, len }, _) => {
                self.is_anchored = true;
                ContentRecord::Stored { extent: (*extent).into(), offset: *offset, len: *len }
            }
        }
    }

    #[inline]
    fn intern(&mut self, name: &[u8]) -> u32 {
        // Rows mostly repeat the names of the row before, in the same order.
        let names = &self.out.names;
        let next = if self.last_name + 1 < names.len() { self.last_name + 1 } else { 0 };
        let is_next = names.get(next).is_some_and(|guess| is_same(guess.as_bytes(), name));
        self.last_name = if is_next { next } else { self.look_up(name) };
        self.last_name as u32
    }

    #[inline(never)]
    fn look_up(&mut self, name: &[u8]) -> usize {
        let names = &mut self.out.names;
        let mut searched = names.iter().take(Self::SEARCHED_NAMES);
        let known = searched.position(|known| is_same(known.as_bytes(), name));
        known.or_else(|| self.indexes.get(name).map(|index| *index as usize)).unwrap_or_else(|| {
            if names.len() >= Self::SEARCHED_NAMES {
                self.indexes.insert(name.to_owned(), names.len() as u32);
            }
            names.push(String::from_utf8_lossy(name).into_owned());
            names.len() - 1
        })
    }

    pub fn finish(self) -> Rows {
        self.out
    }
}

impl Rows {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// About how many bytes these take when encoded.
    pub fn size_hint(&self) -> usize {
        self.rows.len() * 12 + self.cells.0.len() + self.text.len() + self.bytes.len()
    }

    /// For each row, the index of the input that it is written against, directly or not.
    pub fn inputs(&self) -> impl Iterator<Item = Option<u32>> {
        let mut last_named = 0u32;
        let mut input = None;
        self.rows.iter().map(move |row| {
            match row.base {
                BaseRecord::Blank => input = None,
                BaseRecord::Previous => {}
                BaseRecord::Input(step) => {
                    last_named = last_named.wrapping_add_signed(step);
                    input = Some(last_named);
                }
            }
            input
        })
    }

    /// Rebuilds the FlowFiles. One whose base is missing, as only salvage allows, is `None`.
    pub fn read(
        &self,
        store: StoreId,
        inputs: &[Option<&FlowFile>],
    ) -> Result<Vec<Option<FlowFile>>, Malformed> {
        let blank = FlowFile { store, ..FlowFile::default() };
        let mut cells = &self.cells.0[..];
        let mut bytes = &self.bytes[..];
        let mut text = str::from_utf8(&self.text).or(Err(Malformed))?;
        let mut flowfiles: Vec<Option<FlowFile>> = Vec::with_capacity(self.rows.len());
        let mut input = 0u32;
        for row in &self.rows {
            let base = match row.base {
                BaseRecord::Blank => Some(&blank),
                BaseRecord::Previous => flowfiles.last().ok_or(Malformed)?.as_ref(),
                BaseRecord::Input(step) => {
                    input = input.wrapping_add_signed(step);
                    *inputs.get(input as usize).ok_or(Malformed)?
                }
            };
            let spans = counted(&mut cells, 1)?;
            let added = counted(&mut cells, 2)?.as_chunks().0;
            let text_len = added.iter().map(|[_, len]| *len as usize).sum();
            let mut values;
            (values, text) = text.split_at_checked(text_len).ok_or(Malformed)?;
            let inline_len = if let ContentRecord::Inline(len) = row.content { len } else { 0 };
            let inline = bytes.split_off(..inline_len as usize).ok_or(Malformed)?;
            let Some(base) = base else {
                flowfiles.push(None);
                continue;
            };

            let mut attributes = base.attributes.kept(spans, text_len + added.len() * 16);
            for [name, len] in added {
                let value;
                (value, values) = values.split_at_checked(*len as usize).ok_or(Malformed)?;
                attributes.append(self.names.get(*name as usize).ok_or(Malformed)?, value);
            }
            let from = numbers(base);
            let step = row.identity.differences();
            let [id, named_after, entry_date, lineage_start, steps] =
                std::array::from_fn(|i| from[i].wrapping_add(step[i]));
            let content = row.content.rebuild(&base.content, inline)?;
            flowfiles.push(Some(FlowFile {
                store,
                id: FlowFileId(id as u64),
                parent: match row.identity {
                    Identity::Other(_, 0) => FlowFileId(0),
                    Identity::Other(_, below) => FlowFileId((id as u64).wrapping_sub(below)),
                    _ => base.parent,
                },
                named_after: FlowFileId(named_after as u64),
                entry_date,
                lineage_start,
                steps: steps as u64,
                attributes,
                content,
            }));
        }
        Ok(flowfiles)
    }
}

/// Takes a count from `cells`, and then that many groups of `width`.
fn counted<'a>(cells: &mut &'a [u32], width: usize) -> Result<&'a [u32], Malformed> {
    let count = *cells.split_off_first().ok_or(Malformed)? as usize;
    cells.split_off(..count * width).ok_or(Malformed)
}

impl Identity {
    fn differences(&self) -> &[i64; 5] {
        match self {
            Self::Passed => &[0, 0, 0, 0, 1],
            Self::Sibling => &[1, 0, 0, 0, 0],
            Self::Fresh => &[1, 1, 0, 0, 0],
            Self::Other(differences, _) => differences,
        }
    }
}

impl ContentRecord {
    fn rebuild(&self, base: &Content, inline: &[u8]) -> Result<Content, Malformed> {
        let (extent, offset, len) = match (self, &base.0) {
            (Self::Same, _) => return Ok(base.clone()),
            (Self::Inline(_), _) => return Ok(Content::inline(inline)),
            (Self::Near { gap, len }, Location::Stored { extent, offset, len: before }) => {
                (*extent, (offset + before).wrapping_add_signed(*gap), *len)
            }
            (Self::Near { .. }, _) => return Err(Malformed),
            (Self::Stored { extent, offset, len }, _) => (extent.checked()?, *offset, *len),
        };
        match offset.checked_add(len) {
            Some(end) if end <= extent.len => Ok(Content(Location::Stored { extent, offset, len })),
            _ => Err(Malformed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commonest_row_is_written_as_its_fields_are() {
        let config = bincode::config::standard();
        let fields = || (BaseRecord::Input(1), Identity::Passed, ContentRecord::Same);
        let (base, identity, content) = fields();
        let written = bincode::encode_to_vec(Row { base, identity, content }, config).unwrap();
        assert_eq!(written, bincode::encode_to_vec(fields(), config).unwrap());
    }
}
