//! What SplitText took off a piece, as the attribute from which a merge puts it back.
//!
//! The attribute is a list of words, such as `lf` or `bom header=1 crlf*3 none`.

use std::fmt;

/// The most changes of line end that are kept for one piece. The attribute then has 2 MB at most.
const MAX_RUNS: usize = 150_000;
const ENDS: [(End, &str); 4] =
    [(End::Lf, "lf"), (End::Crlf, "crlf"), (End::Cr, "cr"), (End::None, "none")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Lf,
    Crlf,
    Cr,
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PieceLayout {
    /// Whether a byte-order mark stood before the piece.
    pub has_mark: bool,
    pub header_lines: u64,
    /// The end of each line, those of the header too, with how often it comes in a row.
    runs: Vec<(End, u64)>,
    /// Whether the last of several lines is empty, so that the piece ends in a line feed.
    ends_blank: bool,
}

impl PieceLayout {
    /// Adds a line.
    #[inline]
    pub(super) fn push(&mut self, end: End, is_blank: bool) {
        self.ends_blank = is_blank && !self.runs.is_empty();
        if let Some((_, count)) = self.runs.last_mut().filter(|(last, _)| *last == end) {
            *count += 1;
        } else if self.runs.len() <= MAX_RUNS {
            self.runs.push((end, 1));
        }
    }

    /// Starts a piece that has the lines of `header`.
    #[inline]
    pub(super) fn restart(&mut self, header: &Self) {
        self.has_mark = false;
        self.header_lines = header.header_lines;
        self.runs.clone_from(&header.runs);
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut layout = Self::default();
        for word in text.split(' ') {
            match word.split_once(['=', '*']).unwrap_or((word, "1")) {
                ("bom", _) => layout.has_mark = true,
                ("blank", _) => layout.ends_blank = true,
                ("header", count) => layout.header_lines = count.parse().ok()?,
                (name, count) => {
                    let (end, _) = ENDS.iter().find(|(_, known)| *known == name)?;
                    layout.runs.push((*end, count.parse().ok()?));
                }
            }
        }
        Some(layout)
    }

    pub fn lines(&self) -> u64 {
        self.runs.iter().fold(0, |lines, (_, count)| lines.saturating_add(*count))
    }

    /// Whether a text with so many line feeds still has these lines, whatever is now in them.
    pub fn fits(&self, feeds: u64, ends_in_feed: bool) -> bool {
        feeds + 1 == self.lines() && ends_in_feed == self.ends_blank
    }

    /// The bytes that ended each line.
    pub fn ends(&self) -> impl Iterator<Item = &'static [u8]> {
        self.runs.iter().flat_map(|&(end, count)| {
            let bytes: &[u8] = match end {
                End::Lf => b"\n",
                End::Crlf => b"\r\n",
                End::Cr => b"\r",
                End::None => b"",
            };
            std::iter::repeat_n(bytes, count as usize)
        })
    }
}

impl fmt::Display for PieceLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.runs.len() > MAX_RUNS {
            return f.write_str("mixed");
        }
        f.write_str(if self.has_mark { "bom " } else { "" })?;
        if self.header_lines > 0 {
            write!(f, "header={} ", self.header_lines)?;
        }
        for (at, (end, count)) in self.runs.iter().enumerate() {
            write!(f, "{}{}", if at > 0 { " " } else { "" }, ENDS[*end as usize].1)?;
            if *count > 1 {
                write!(f, "*{count}")?;
            }
        }
        f.write_str(if self.ends_blank { " blank" } else { "" })
    }
}
