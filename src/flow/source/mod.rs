//! The files that a flow is read from, and places in them.

mod file;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use self::file::{MAX_FILE_BYTES, SourceFile, is_stream, read_bounded, real_path};

/// A stretch of one of the files of a [`Source`], in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// 0 is the flow's own file. Each instance of a sub-flow has a number of its own.
    pub(crate) file: usize,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Span {
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { file: 0, start, end }
    }

    pub(crate) fn in_file(self, file: usize) -> Self {
        Self { file, ..self }
    }

    /// `None` for the span of what was not written, such as a default.
    pub(crate) fn written(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }

    /// This span, or `other` if this one was not written.
    pub(crate) fn or(self, other: Self) -> Self {
        self.written().unwrap_or(other)
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start..self.end
    }

    /// Whether `other` starts within this span.
    pub(crate) fn holds(self, other: Self) -> bool {
        self.file == other.file && self.range().contains(&other.start)
    }
}

/// A line and a column, both counted from 1. Columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

/// A flow's text, and the path that it goes by. The check adds the files of its sub-flows.
#[derive(Debug)]
pub struct Source {
    main: Arc<SourceFile>,
    /// The files that have the numbers from 1 up.
    included: Mutex<Vec<(Arc<SourceFile>, Option<Instance>)>>,
    /// The other files that the check read, or looked for.
    pub(crate) referred: Mutex<Vec<PathBuf>>,
}

/// One use of a sub-flow.
#[derive(Clone, Debug)]
pub(crate) struct Instance {
    /// Its name after those of the instances around it, as in `acme/clean`.
    pub name: String,
    /// The value of its `use`.
    pub used_at: Span,
}

impl Source {
    /// Takes `text` as the content of the file at `path`, which need not exist. Relative paths in
    /// the flow start from that file's folder.
    pub fn new(path: impl Into<PathBuf>, text: &str) -> Self {
        Self::of(SourceFile::new(path, text))
    }

    /// Reads a file. One that cannot be read gives a source whose check says why.
    pub fn read(path: &Path) -> Self {
        Self::of(SourceFile::read(path))
    }

    /// A source that stands for a file or folder that gave no text.
    pub(crate) fn unreadable(path: &Path, why: String) -> Self {
        Self::of(SourceFile::unreadable(path, why))
    }

    fn of(main: SourceFile) -> Self {
        Self { main: main.into(), included: Mutex::default(), referred: Mutex::default() }
    }

    /// The path of the flow's own file, as it was given.
    pub fn path(&self) -> &Path {
        self.main.path()
    }

    /// The text of that file.
    pub fn text(&self) -> &str {
        self.main.text()
    }

    /// The path of the file that a span is in.
    pub fn path_of(&self, span: Span) -> PathBuf {
        self.file(span).path().into()
    }

    /// Where a span starts in that file, and where it ends on that line.
    pub fn locate(&self, span: Span) -> (Position, Position) {
        self.file(span).locate(span)
    }

    pub(crate) fn main(&self) -> &SourceFile {
        &self.main
    }

    /// Adds a file, and gives its number.
    pub(crate) fn include(&self, file: Arc<SourceFile>, instance: Option<Instance>) -> usize {
        self.referred.lock().push(file.path().into());
        let mut included = self.included.lock();
        included.push((file, instance));
        included.len()
    }

    pub(crate) fn file(&self, span: Span) -> Arc<SourceFile> {
        let included = self.included.lock();
        let found = span.file.checked_sub(1).and_then(|index| included.get(index));
        Arc::clone(found.map_or(&self.main, |(file, _)| file))
    }

    /// The instances that a span is in, from the inside out.
    pub(crate) fn instances_around(&self, span: Span) -> Vec<Instance> {
        let included = self.included.lock();
        let around = |span: Span| included.get(span.file.checked_sub(1)?)?.1.clone();
        std::iter::successors(around(span), |instance| around(instance.used_at)).collect()
    }

    /// Each instance of a sub-flow, with its file.
    pub(crate) fn sub_flows(&self) -> Vec<(Instance, Arc<SourceFile>)> {
        let included = self.included.lock();
        let all = included.iter().filter_map(|(file, it)| Some((it.as_ref()?, file)));
        all.map(|(instance, file)| (instance.clone(), Arc::clone(file))).collect()
    }

    /// The text of a span.
    pub(crate) fn written(&self, span: Span) -> String {
        self.file(span).text().get(span.range()).unwrap_or_default().into()
    }

    /// Keeps a secret out of the lines that findings show.
    pub(crate) fn conceal(&self, span: Span) {
        self.file(span).conceal(span);
    }

    /// Where the bytes `part` of a scalar's `value` were written, given the scalar's own span.
    pub(crate) fn within(&self, scalar: Span, value: &str, part: Range<usize>) -> Span {
        self.file(scalar).within(scalar, value, part)
    }
}
