//! What a path is made of.

use super::Document;

#[derive(Clone, Debug, Default)]
pub(crate) struct Path {
    /// Whether it starts at `@`, the value that a filter tests.
    pub(super) is_relative: bool,
    pub(super) segments: Vec<Segment>,
}

#[derive(Clone, Debug)]
pub(super) struct Segment {
    /// Whether it follows `..`, and so applies at every depth.
    pub descends: bool,
    pub selectors: Vec<Selector>,
}

#[derive(Clone, Debug)]
pub(crate) enum Selector {
    Name(String),
    Any,
    Index(i64),
    Slice { start: Option<i64>, end: Option<i64>, step: i64 },
    Filter(Test),
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Or(Vec<Test>),
    And(Vec<Test>),
    Not(Box<Test>),
    Exists(Path),
    Equal(Operand, Operand),
    Less(Operand, Operand),
    LessOrEqual(Operand, Operand),
    /// `match` if the pattern is for the whole text, and otherwise `search`.
    Matches {
        text: Operand,
        pattern: Operand,
        is_whole: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) enum Operand {
    Literal(Document<'static>),
    /// What a singular path leads to.
    Singular(Path),
    /// `value`: the match of a path that has exactly one.
    Only(Path),
    Count(Path),
    Length(Box<Operand>),
}

impl Path {
    /// For each segment its selector, unless it has several or follows `..`.
    pub fn steps(&self) -> impl Iterator<Item = Option<&Selector>> {
        self.segments.iter().map(|segment| match &segment.selectors[..] {
            [only] if !segment.descends => Some(only),
            _ => None,
        })
    }

    /// Whether it is made of names and indexes, and so stands for one value.
    pub fn is_singular(&self) -> bool {
        self.steps().all(|step| matches!(step, Some(Selector::Name(_) | Selector::Index(_))))
    }
}
