//! Keeps a large file that is written or read from end to end from filling the page cache.
//!
//! Left alone, the kernel writes nothing until the sync, and takes new memory for every page, which
//! on a virtual machine costs more than the disk. These are hints: no promise rests on them.

use std::ops::Range;

use super::File;

/// Hints are given for so many bytes at a time.
const WINDOW: u64 = 8 << 20;
/// The start of a file stays in the cache for the step that reads it next.
const CACHED_BYTES: u64 = 256 << 20;
/// A window leaves the cache this many bytes after its write-back starts. On a disk that is slower
/// than that the pages stay cached, which is good: they would be slow to read again.
const LAG: u64 = 8 * WINDOW;
/// While a reader works on one window, the disk fetches the next.
const LEAD: u64 = 2 * WINDOW;

/// Says that the bytes `range` of `file` were just written.
pub(super) fn wrote(file: &dyn File, range: Range<u64>) {
    let Some(start) = finished_window(range) else { return };
    file.release(start, WINDOW);
    if start >= CACHED_BYTES + LAG {
        file.release(start - LAG, WINDOW);
    }
}

/// Says that the bytes `range` of `file` were just read.
pub(crate) fn has_read(file: &dyn File, range: Range<u64>) {
    let Some(start) = finished_window(range) else { return };
    if start + LEAD >= CACHED_BYTES {
        file.read_ahead(start + LEAD, WINDOW);
    }
    if start >= CACHED_BYTES {
        file.release(start, WINDOW);
    }
}

/// The start of the window that ends within `range`.
fn finished_window(range: Range<u64>) -> Option<u64> {
    (range.start / WINDOW < range.end / WINDOW).then(|| (range.end / WINDOW - 1) * WINDOW)
}
