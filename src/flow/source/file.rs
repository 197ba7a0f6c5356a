//! The text of one file, and places in it.
//!
//! The text is kept without a byte order mark, with `\n` line ends and with a final one, so the way
//! in which a file was saved changes neither its meaning nor any line and column.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::{Position, Span};
use crate::flow::{Code, Diagnostic, credentials};

/// The largest flow file, and the largest file that a parameter is read from, in bytes.
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// A file's text, and the path that it goes by.
#[derive(Debug)]
pub(crate) struct SourceFile {
    path: PathBuf,
    text: String,
    line_starts: Vec<usize>,
    /// The secrets that are written in the text.
    concealed: Mutex<Vec<Range<usize>>>,
    /// What looks like one, whether or not the text can be parsed.
    credentials: std::sync::OnceLock<Vec<Range<usize>>>,
    /// Whether findings show none of its lines, since any of them may hold a secret.
    pub is_private: bool,
    /// Why the text is not the file's, if it is not.
    pub unreadable: Option<Diagnostic>,
}

impl SourceFile {
    pub fn new(path: impl Into<PathBuf>, text: &str) -> Self {
        if text.len() as u64 > MAX_FILE_BYTES {
            return Self::too_large(path.into());
        }
        let mut text =
            text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1);
        let mut line_starts: Vec<_> = std::iter::once(0).chain(breaks).collect();
        line_starts.pop();
        Self {
            path: path.into(),
            text,
            line_starts,
            concealed: Mutex::default(),
            credentials: Default::default(),
            is_private: false,
            unreadable: None,
        }
    }

    /// Reads a file. One that cannot be read gives a source whose check says why.
    pub fn read(path: &Path) -> Self {
        let bytes = match read_bounded(path) {
            Ok(bytes) if bytes.len() as u64 > MAX_FILE_BYTES => {
                return Self::too_large(path.into());
            }
            Ok(bytes) => bytes,
            Err(error) => return Self::unreadable(path, format!("cannot be read: {error}")),
        };
        match str::from_utf8(&bytes) {
            Ok(text) => Self::new(path, text),
            Err(error) => {
                let mut source =
                    Self::new(path, &String::from_utf8_lossy(&bytes[..error.valid_up_to()]));
                let end = source.text.len() - 1;
                let unreadable = Diagnostic::error(Code::YamlSyntax, "this file is not UTF-8 text")
                    .at(Span::new(end, end))
                    .label(format!("byte 0x{:02X} is not valid here", bytes[error.valid_up_to()]))
                    .help("save it as UTF-8, not as UTF-16 or Latin-1");
                source.unreadable = Some(unreadable);
                source
            }
        }
    }

    /// A source that stands for a file or folder that gave no text.
    pub fn unreadable(path: &Path, why: String) -> Self {
        let unreadable = Diagnostic::error(Code::Unreadable, format!("`{}` {why}", path.display()));
        Self { unreadable: Some(unreadable), ..Self::new(path, "") }
    }

    fn too_large(path: PathBuf) -> Self {
        let message = format!("this file is larger than {} MiB", MAX_FILE_BYTES >> 20);
        let unreadable =
            Diagnostic::error(Code::TooLarge, message).help("split it into several flows");
        Self { unreadable: Some(unreadable), ..Self::new(path, "") }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it was read, and holds only white space.
    pub fn is_blank(&self) -> bool {
        self.unreadable.is_none() && self.text.trim().is_empty()
    }

    /// Keeps a secret out of the lines that findings show.
    pub fn conceal(&self, span: Span) {
        self.concealed.lock().push(span.range());
    }

    /// A stretch of the text to show, with stars for secrets. Offsets in it stay as they were.
    pub fn excerpt(&self, range: Range<usize>) -> Cow<'_, str> {
        let mut text = Cow::from(&self.text[range.clone()]);
        let credentials = self.credentials.get_or_init(|| credentials::in_flow(&self.text));
        for secret in self.concealed.lock().iter().chain(credentials) {
            let start = secret.start.max(range.start);
            let end = secret.end.min(range.end);
            if start < end {
                let star = |byte| if byte == b'\n' { '\n' } else { '*' };
                let stars: String = self.text[start..end].bytes().map(star).collect();
                text.to_mut().replace_range(start - range.start..end - range.start, &stars);
            }
        }
        text
    }

    /// Where a span starts, and where it ends on that line.
    pub fn locate(&self, span: Span) -> (Position, Position) {
        let span = self.first_line(span);
        (self.position(span.start), self.position(span.end))
    }

    pub fn position(&self, offset: usize) -> Position {
        let offset = self.clamp(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset);
        Position { line, column: self.text[self.line_starts[line - 1]..offset].chars().count() + 1 }
    }

    /// The nearest offset that is a character of the text.
    pub fn clamp(&self, offset: usize) -> usize {
        self.text.floor_char_boundary(offset.min(self.text.len() - 1))
    }

    /// The line that holds `offset`, without its line end.
    pub fn line_around(&self, offset: usize) -> Span {
        let line = self.line_starts.partition_point(|&start| start <= offset);
        let next = self.line_starts.get(line).copied().unwrap_or(self.text.len());
        Span::new(self.line_starts[line - 1], next - 1)
    }

    /// As much of `span` as is on its first line.
    pub fn first_line(&self, span: Span) -> Span {
        let start = self.clamp(span.start);
        Span::new(start, self.clamp(span.end).clamp(start, self.line_around(start).end))
    }

    /// Where the bytes `part` of a scalar's `value` were written, given the scalar's own span.
    ///
    /// Quoting and folding only ever change white space and escapes, so the nth visible character
    /// of the value is the nth visible character or escape of the source.
    pub fn within(&self, scalar: Span, value: &str, part: Range<usize>) -> Span {
        let visible = |text: &str| text.chars().filter(|c| !c.is_whitespace()).count();
        let (Some(before), Some(inside)) = (value.get(..part.start), value.get(part)) else {
            return scalar;
        };
        let raw = &self.text[scalar.range()];
        let mut units = visible_units(raw).skip(visible(before));
        let Some(first) = units.next() else {
            return Span { start: self.clamp(scalar.end.saturating_sub(1)), ..scalar };
        };
        let end = units.take(visible(inside).saturating_sub(1)).last().unwrap_or(first.clone()).end;
        Span { start: scalar.start + first.start, end: scalar.start + end, ..scalar }
    }
}

/// The path without links, by which two names of one file are equal. A file that is not there keeps its path.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or(path.into())
}

/// Whether it is a pipe or a device, such as standard input.
pub(crate) fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

/// Reads a file, stopping one byte past [`MAX_FILE_BYTES`].
pub(crate) fn read_bounded(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The pieces of a scalar, as written, that each give one visible character of its value.
fn visible_units(raw: &str) -> impl Iterator<Item = Range<usize>> {
    let style = raw.chars().next();
    let mut at = match style {
        Some('"' | '\'') => 1,
        Some('|' | '>') => raw.find('\n').unwrap_or(raw.len()),
        _ => 0,
    };
    std::iter::from_fn(move || {
        loop {
            let start = at;
            let rest = raw.get(at..)?;
            let first = rest.chars().next()?;
            let (length, visible) = match (style, first) {
                (Some('"'), '\\') => escape(rest)?,
                (Some('\''), '\'') if rest.starts_with("''") => (2, true),
                _ => (first.len_utf8(), !first.is_whitespace()),
            };
            at += length;
            if visible {
                return Some(start..at);
            }
        }
    })
}

/// The length of the escape that starts `text`, and whether it stands for a visible character.
fn escape(text: &str) -> Option<(usize, bool)> {
    let letter = text.chars().nth(1)?;
    let digits = match letter {
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => {
            let blank = letter.is_whitespace() || "tnvfrN_LP".contains(letter);
            return Some((1 + letter.len_utf8(), !blank));
        }
    };
    let code = u32::from_str_radix(text.get(2..2 + digits)?, 16).ok()?;
    Some((2 + digits, !char::from_u32(code)?.is_whitespace()))
}
