//! Finds the lines in a stream, however long it or they may be.

use std::io::{self, BufRead};
use std::ops::Range;

use memchr::{memchr, memchr_iter};

use super::layout::{End, PieceLayout};

/// What one pass over a text finds.
pub(super) struct LineCount {
    pub lines: u64,
    /// Whether there is a carriage return anywhere.
    pub has_returns: bool,
    /// The byte that ends a line: a line feed, unless the text has only carriage returns.
    line_end: u8,
}

impl LineCount {
    pub fn of(mut text: impl BufRead) -> io::Result<Self> {
        let mut feeds = 0;
        let mut returns = 0;
        let mut last = None;
        while let chunk @ [.., end] = text.fill_buf()? {
            feeds += memchr_iter(b'\n', chunk).count() as u64;
            returns += memchr_iter(b'\r', chunk).count() as u64;
            last = Some(*end);
            let len = chunk.len();
            text.consume(len);
        }
        let (line_end, ends) = if feeds == 0 { (b'\r', returns) } else { (b'\n', feeds) };
        let lines = ends + u64::from(last.is_some_and(|last| last != line_end));
        Ok(Self { lines, has_returns: returns > 0, line_end })
    }

    /// The lines of the same `text`, whose first byte is at `offset`.
    pub fn read<R: BufRead>(&self, text: R, offset: u64) -> Lines<R> {
        Lines { text, offset, line_end: self.line_end, layout: PieceLayout::default() }
    }
}

pub(super) struct Lines<R> {
    text: R,
    offset: u64,
    line_end: u8,
    /// The line ends that have been read.
    pub layout: PieceLayout,
}

impl<R: BufRead> Lines<R> {
    /// Passes over `count` lines, and says where they are, without the last one's end.
    #[inline]
    pub fn skip(&mut self, count: u64) -> io::Result<Range<u64>> {
        let start = self.offset;
        let mut end = self.offset;
        for _ in 0..count {
            end = self.line(&mut io::sink())?;
        }
        Ok(start..end)
    }

    /// Passes over `count` lines, and says whether they are all white space.
    pub fn are_blank(&mut self, count: u64) -> io::Result<bool> {
        let mut blank = Blank(true);
        self.copy(count, &mut blank)?;
        Ok(blank.0)
    }

    /// Copies `count` lines, with a line feed between each two.
    pub fn copy(&mut self, count: u64, out: &mut impl io::Write) -> io::Result<()> {
        for number in 0..count {
            if number > 0 {
                out.write_all(b"\n")?;
            }
            self.line(out)?;
        }
        Ok(())
    }

    /// Copies one line without its end, and says where that end starts.
    #[inline]
    fn line(&mut self, out: &mut impl io::Write) -> io::Result<u64> {
        // A carriage return is held back until it is known not to be the line's last byte.
        let start = self.offset;
        let mut held = false;
        loop {
            let chunk = self.text.fill_buf()?;
            let found = memchr(self.line_end, chunk);
            let part = &chunk[..found.unwrap_or(chunk.len())];
            if let Some(last) = part.last() {
                out.write_all(if held { b"\r" } else { b"" })?;
                held = *last == b'\r';
                out.write_all(&part[..part.len() - usize::from(held)])?;
            }
            let end = self.offset + part.len() as u64 - u64::from(held);
            let used = found.map_or(part.len(), |at| at + 1);
            self.text.consume(used);
            self.offset += used as u64;
            if found.is_some() || used == 0 {
                let kind = match (found.map(|_| self.line_end), held) {
                    (Some(b'\n'), false) => End::Lf,
                    (Some(b'\n'), true) => End::Crlf,
                    (None, false) => End::None,
                    _ => End::Cr,
                };
                self.layout.push(kind, end == start);
                return Ok(end);
            }
        }
    }
}

/// Whether only white space has been written to it.
struct Blank(bool);

impl io::Write for Blank {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0 && bytes.iter().all(u8::is_ascii_whitespace);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn lines_do_not_depend_on_where_blocks_end(text in "[ab\r\n]{0,12}", block in 1..5_usize) {
            let open = || io::BufReader::with_capacity(block, text.as_bytes());
            let end = if text.contains('\n') { '\n' } else { '\r' };
            let expected: Vec<_> =
                text.split_terminator(end).map(|it| it.strip_suffix('\r').unwrap_or(it)).collect();
            let counted = LineCount::of(open())?;
            prop_assert_eq!(counted.lines, expected.len() as u64);
            let mut lines = counted.read(open(), 0);
            for line in &expected {
                let Range { start, end } = lines.skip(1)?;
                prop_assert_eq!(&text[start as usize..end as usize], *line);
            }
            let mut copied = Vec::new();
            counted.read(open(), 0).copy(counted.lines, &mut copied)?;
            prop_assert_eq!(copied, expected.join("\n").into_bytes());
        }
    }
}
