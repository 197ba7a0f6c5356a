//! Zeroing the bytes of content files that no FlowFile points to, in a queue or in the history.
//!
//! The erasure starts from what is kept, so it finds purged content that no history mentions.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use foldhash::HashMap;

use super::Replacement;
use crate::model::{Content, Location};
use crate::store::content::{BLOCK_BYTES, CRC_BYTES, STRIDE, checksum};
use crate::store::disk::{Handle, Mode, SyncPoint};
use crate::store::error::{Result, unless_lost};
use crate::store::folder::{Folder, HISTORY};
use crate::store::format::{Header, Kind};
use crate::store::ranges::Ranges;

/// How much of a file is read at a time.
const WINDOW_BYTES: u64 = 1 << 20;
/// A gap this short between two pieces is kept, so that a million lines make one range.
const LINE_END_BYTES: u64 = 2;

/// What stays of each content file, by its number.
#[derive(Default)]
pub(in crate::store) struct KeptContent(HashMap<u64, KeptParts>);

#[derive(Default)]
struct KeptParts {
    /// Offsets in the file.
    bytes: Ranges,
    /// The blocks that may be kept only in part, which then need a new checksum: each one's length
    /// by its offset.
    shared_blocks: BTreeMap<u64, u64>,
}

impl KeptContent {
    pub fn add(&mut self, content: &Content) {
        let Location::Stored { extent, offset, len: len @ 1.. } = content.0 else { return };
        let block_bytes = BLOCK_BYTES as u64;
        let crc_bytes = CRC_BYTES as u64;
        let parts = self.0.entry(extent.file).or_default();
        let [start, last] = [offset, offset + len - 1].map(|at| {
            let index = at / block_bytes;
            let block = extent.start + index * STRIDE as u64;
            let block_len = (extent.len - index * block_bytes).min(block_bytes);
            parts.bytes.add(block + block_len..block + block_len + crc_bytes);
            if len < extent.len {
                parts.shared_blocks.insert(block, block_len);
            }
            block + at % block_bytes
        });
        let follows = offset % block_bytes > LINE_END_BYTES
            && parts.bytes.contains(start - LINE_END_BYTES - 1);
        parts.bytes.add(if follows { start - LINE_END_BYTES } else { start }..last + 1);
    }

    /// For a file that FlowFiles in a damaged swap file may point to.
    pub fn add_file(&mut self, file: u64) {
        self.0.entry(file).or_default().bytes.add(0..u64::MAX);
    }
}

impl Folder {
    /// Leaves only what is `kept` in the content files, apart from those that are in use.
    pub(super) fn erase_content(
        &self,
        kept: &KeptContent,
        is_in_use: impl Fn(u64) -> bool,
    ) -> Result<()> {
        Replacement::clear(&self.volume, &self.of(Kind::Content))?;
        let mut files = Vec::new();
        let history = self.root.join(HISTORY);
        for (file, path) in self.retired_content()? {
            if kept.0.contains_key(&file) {
                files.push((file, path));
            } else {
                self.amend_history(|| self.volume.remove(&path))?;
            }
        }
        let live = self.files(Kind::Content)?.into_iter().filter(|file| !is_in_use(*file));
        files.extend(live.map(|file| (file, self.path(Kind::Content, file))));
        let nothing = KeptParts::default();
        for (file, path) in files {
            let parts = kept.0.get(&file).unwrap_or(&nothing);
            match self.with_room(|| self.erase_file(&path, file, parts)) {
                Err(error) if error.is_not_found() => {}
                erased => erased?,
            }
        }
        match self.volume.stat(&history)? {
            Some(_) => self.volume.sync_folder(&history, SyncPoint::ReplacementFolder),
            None => Ok(()),
        }
    }

    fn erase_file(&self, path: &Path, number: u64, parts: &KeptParts) -> Result<()> {
        let old = self.volume.open(path, Mode::Read)?;
        let len = old.stat()?.len;
        if parts.is_all_of(&old, len)? {
            return Ok(());
        }
        let fill = |new: &Handle| {
            // What is not written is a hole, which takes no room.
            let is_kept = |it: &Range<u64>| it.start == 0 || parts.bytes.overlaps(it.clone());
            for window in windows(len).filter(is_kept) {
                let mut bytes = old.read(window.clone())?;
                parts.gaps(&window).for_each(|gap| bytes[gap].fill(0));
                new.write_at(&bytes, window.start)?;
            }
            new.truncate(len)?;
            for (start, len) in &parts.shared_blocks {
                renew_checksum(&old, new, *start..start + len, self.salt(number))?;
            }
            Ok(())
        };
        Replacement::write(self, path, fill)?.install(self)
    }
}

impl KeptParts {
    /// What is not kept of `window`, counted from its start.
    fn gaps(&self, window: &Range<u64>) -> impl Iterator<Item = Range<usize>> {
        let from = window.start;
        let gaps = self.bytes.gaps(from.max(Header::BYTES as u64).min(window.end)..window.end);
        gaps.map(move |gap| (gap.start - from) as usize..(gap.end - from) as usize)
    }

    /// Whether the rest of `file` is zeros already.
    fn is_all_of(&self, file: &Handle, len: u64) -> Result<bool> {
        for window in windows(len).filter(|window| self.gaps(window).next().is_some()) {
            let bytes = file.read(window.clone())?;
            if self.gaps(&window).any(|gap| bytes[gap].iter().any(|byte| *byte != 0)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn windows(len: u64) -> impl Iterator<Item = Range<u64>> {
    (0..len).step_by(WINDOW_BYTES as usize).map(move |start| start..len.min(start + WINDOW_BYTES))
}

/// A damaged block stays damaged: its new checksum is wrong in the same bits as the old one.
fn renew_checksum(old: &Handle, new: &Handle, block: Range<u64>, salt: u64) -> Result<()> {
    let stored = old.read(block.end..block.end + CRC_BYTES as u64);
    let Some(stored) = unless_lost(stored)? else { return Ok(()) };
    let of = |file: &Handle| file.read(block.clone()).map(|it| checksum(&it, salt, block.start));
    let before = of(old)?;
    let after = of(new)?;
    let renewed: [u8; CRC_BYTES] = std::array::from_fn(|at| stored[at] ^ before[at] ^ after[at]);
    if before == after { Ok(()) } else { new.write_at(&renewed, block.end) }
}
