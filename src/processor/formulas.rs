//! Keeps the values of CSV whole inside a flow, and guarded against formulas where it leaves.
//!
//! The checker chooses each writer's [`Guard`] by where its output can go. CSV that can both leave
//! and be read is guarded, and its FlowFile has the attribute [`MARK`]. So no sink needs to know of
//! all this, and a processor that reads values gets the content with the guard taken off.

use std::io::{self, BufRead};

use super::wiring::Wiring;
use super::{Gives, Lines, Relationship, Result, Spec};
use crate::model::{Content, ContentType, FlowFile};
pub(crate) use crate::record::Guard;
use crate::record::{Reguarded, Writer};
use crate::store::{ContentWriter, Store, Written};

/// Says that the content has a [`Guard::Reversible`]. Its value is the delimiter.
pub(crate) const MARK: &str = "csv.guarded";
/// The delimiters that a step which edits text may have put in the place of the writer's.
const DELIMITERS: &[u8] = b",;\t|";

/// What a relationship's content has to do with the guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Formulas {
    /// It is what came in, or is made of that: cut, joined, packed or edited.
    Carried,
    /// It is other content.
    Replaced,
    /// It is CSV that the processor writes.
    Written { delimiter: u8, guard: Guard },
}

impl Formulas {
    /// Makes [`MARK`] true of a FlowFile that leaves by the relationship.
    #[inline]
    pub fn mark(self, flowfile: &mut FlowFile) {
        match self {
            Self::Carried => {}
            Self::Written { delimiter, guard: Guard::Reversible } => {
                flowfile.set(MARK, char::from(delimiter).encode_utf8(&mut [0; 4]));
            }
            Self::Written { .. } | Self::Replaced => flowfile.remove(MARK),
        }
    }
}

impl Relationship {
    /// Its content is what `writer` writes, through a [`Target`](super::records::Target).
    pub(crate) fn written_by(self, writer: &Writer) -> Self {
        let formulas = writer.guarded_delimiter().map_or(Formulas::Replaced, |delimiter| {
            Formulas::Written { delimiter, guard: Guard::On }
        });
        let written = self.gives(Gives::Content(writer.gives())).with_lines(Lines::Kept);
        Self { formulas, writer: Some(writer.clone()), ..written }
    }

    /// Its writer, with the guard that the checker has chosen.
    pub(super) fn guarded_writer(&self) -> Writer {
        let writer = self.writer.as_ref().expect("the relationship is `written_by` a writer");
        match self.formulas {
            Formulas::Written { guard, .. } => writer.with_guard(guard),
            Formulas::Carried | Formulas::Replaced => writer.clone(),
        }
    }
}

impl Spec {
    /// Whether it looks at what the text says, and does not only cut it or pass it on.
    pub(crate) fn reads_values(&self) -> bool {
        self.takes.is_some_and(|it| it.fits(ContentType::Text))
            && self.relationships.iter().all(|it| !matches!(it.gives, Gives::Derived(_)))
    }

    /// The delimiter of `input`, if the processor must get it with its guard taken off.
    #[inline]
    pub(crate) fn guarded_by(&self, input: &FlowFile) -> Option<u8> {
        if !self.is_filter && !self.reads_values() {
            return None;
        }
        input.attributes.get(MARK)?.bytes().next()
    }
}

/// A FlowFile with its guard taken off, and the content that was written for it.
pub(super) type Unguarded = (FlowFile, Written);

/// `input` without its guard, if it has one and the processor reads its values.
#[inline]
pub(super) fn unguarded(wiring: &Wiring, input: &FlowFile) -> Result<Option<Unguarded>> {
    match wiring.spec.guarded_by(input) {
        Some(delimiter) => take_off(&wiring.common.store, input, delimiter),
        None => Ok(None),
    }
}

/// Returns `None` if no cell has a guard.
#[cold]
fn take_off(store: &Store, input: &FlowFile, delimiter: u8) -> Result<Option<Unguarded>> {
    let content = &input.content;
    let text = || Reguarded::off(Box::new(store.reader().stream(content.clone())), delimiter);
    let mut trial = text();
    while !trial.has_changed {
        match trial.fill_buf()?.len() {
            0 => return Ok(None),
            length => trial.consume(length),
        }
    }
    let mut written = Written::default();
    let content = keep(text(), store, &mut written)?;
    Ok(Some((FlowFile { content, ..input.clone() }, written)))
}

/// Guards an `output` that was made of an `input` with its guard taken off, unless it is CSV no more.
pub(super) fn put_back(
    store: &Store,
    input: &FlowFile,
    output: &mut FlowFile,
    written: &mut Written,
) -> Result<()> {
    let before = store.reader().chunk(&input.content, 0)?;
    let after = store.reader().chunk(&output.content, 0)?;
    let is_markup =
        after.first().is_some_and(|it| b"{[<".contains(it)) && after.first() != before.first();
    if is_markup || after.contains(&0) && !before.contains(&0) {
        Formulas::Replaced.mark(output);
        return Ok(());
    }
    let old = input.attributes.get(MARK).and_then(|it| it.bytes().next()).unwrap_or(b',');
    let delimiter = [&old].into_iter().chain(DELIMITERS).find(|it| after.contains(it));
    let delimiter = *delimiter.unwrap_or(&old);
    let text = Box::new(store.reader().stream(output.content.clone()));
    output.content = keep(Reguarded::on(text, delimiter), store, written)?;
    Formulas::Written { delimiter, guard: Guard::Reversible }.mark(output);
    Ok(())
}

fn keep(mut text: Reguarded, store: &Store, written: &mut Written) -> Result<Content> {
    let mut writer = ContentWriter::new(store);
    io::copy(&mut text, &mut writer)?;
    Ok(writer.finish(written)?)
}
