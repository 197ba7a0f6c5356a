//! MergeContent's way of joining: one member after another, with what each needs around it.

use super::member::{JoinRules, Member, Scan, Shape};
use super::{Joiner, Joining};
use crate::model::{Content, FlowFile};
use crate::processor::changes::Changes;
use crate::processor::fragments::LAYOUT;
use crate::processor::{Error, Result, Session};
use crate::record::BOM;
use crate::steps::text::PieceLayout;
use crate::store::{ContentReader, ContentWriter, Store, Taken};

impl Joiner for JoinRules {
    fn begin<'a>(&'a self, _: &Taken, session: &'a Session) -> Result<Box<dyn Joining + 'a>> {
        let store = session.store();
        Ok(Box::new(Concatenation {
            rules: self,
            store,
            reader: store.reader(),
            out: Output { writer: session.writer(), last: None },
            scan: Scan::default(),
            first: None,
            checked: None,
            is_started: false,
            has_lines: false,
            has_elements: false,
            closing: Content::default(),
        }))
    }
}

struct Concatenation<'a> {
    rules: &'a JoinRules,
    store: &'a Store,
    reader: ContentReader<'a>,
    out: Output<'a>,
    scan: Scan,
    /// The first member that had anything in it. The others must go with it.
    first: Option<Member>,
    /// The member that passed the check last, and whether its header is to be left out.
    checked: Option<(Member, bool)>,
    is_started: bool,
    /// Whether the last member was lines.
    has_lines: bool,
    /// Whether the JSON array that is being written has any elements, and the text that closes it.
    has_elements: bool,
    closing: Content,
}

struct Output<'a> {
    writer: ContentWriter<'a>,
    last: Option<u8>,
}

impl Output<'_> {
    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.last = bytes.last().copied().or(self.last);
        Ok(self.writer.push(bytes)?)
    }

    fn is_inside_line(&self) -> bool {
        !matches!(self.last, None | Some(b'\n' | b'\r'))
    }
}

impl Joining for Concatenation<'_> {
    fn check(&mut self, flowfile: &FlowFile) -> Result<()> {
        self.scan.read(flowfile, &mut self.reader)?;
        let member = self.rules.member(flowfile, &self.scan, self.store)?;
        let mut repeats = false;
        if let Some(first) = self.first.as_ref().filter(|_| !is_empty(&member, flowfile)) {
            if self.rules.config.separator.is_none() {
                check_shapes(&first.shape, &member.shape)?;
            }
            if let Some((header, first)) = member.header.as_ref().zip(first.header.as_ref()) {
                repeats = header.repeats(first)?;
            }
        }
        self.checked = Some((member, repeats));
        Ok(())
    }

    fn add(&mut self, flowfile: &FlowFile, _: Option<u32>, _: &mut Changes) -> Result<()> {
        let (member, repeats) = self.checked.take().expect("it was checked");
        let content = &flowfile.content;
        let is_empty = is_empty(&member, flowfile);
        let header_len = member.header.as_ref().filter(|_| repeats).map(|header| header.len);
        let from = |start: usize| content.slice(start as u64..content.len());
        let is_later = std::mem::replace(&mut self.is_started, true);
        match (&self.rules.config.separator, header_len) {
            (Some(separator), _) => {
                let rest = from(header_len.map_or(0, |len| member.mark_len + len));
                if is_later && (!repeats || self.out.is_inside_line()) {
                    self.out.push(separator.as_bytes())?;
                }
                self.copy(&rest)?;
            }
            (None, _) if is_empty => {}
            (None, _) if self.first.is_none() => self.join(&member.shape, content, 0, false)?,
            (None, len) => {
                self.join(&member.shape, content, member.mark_len + len.unwrap_or(0), repeats)?;
            }
        }
        if self.first.is_none() && !is_empty {
            self.first = Some(member);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, merged: &mut FlowFile, step: &mut Changes) -> Result<()> {
        let closing = std::mem::take(&mut self.closing);
        self.copy(&closing)?;
        if self.rules.config.bins.defragment {
            merged.attributes.remove(LAYOUT);
        }
        merged.content = self.out.writer.finish(&mut step.written)?;
        Ok(())
    }
}

impl Concatenation<'_> {
    /// Writes `content` from `start` on, which is past its header if that `repeats`.
    fn join(
        &mut self,
        shape: &Shape,
        content: &Content,
        start: usize,
        repeats: bool,
    ) -> Result<()> {
        let rest = content.slice(start as u64..content.len());
        let is_first = self.first.is_none();
        let has_lines = repeats || matches!(shape, Shape::Lines | Shape::Piece(_));
        let had_lines = std::mem::replace(&mut self.has_lines, has_lines);
        if (has_lines || had_lines) && self.out.is_inside_line() {
            self.out.push(b"\n")?;
        }
        match shape {
            Shape::Piece(layout) => {
                self.out.push(if is_first && layout.has_mark { BOM } else { b"" })?;
                self.copy_lines(&rest, layout, if repeats { layout.header_lines } else { 0 })
            }
            Shape::Value => {
                self.out.push(if is_first { b"[" } else { b"," })?;
                if is_first {
                    self.closing = Content::inline(b"]");
                }
                self.copy(&rest)
            }
            Shape::Array(inside) => {
                if is_first {
                    self.copy(&content.slice(0..inside.start))?;
                    self.closing = content.slice(inside.end..content.len());
                }
                self.copy_elements(&content.slice(inside.clone()))
            }
            Shape::Bytes | Shape::Lines | Shape::Unjoinable(_) => self.copy(&rest),
        }
    }

    fn copy(&mut self, content: &Content) -> Result<()> {
        self.reader.each_chunk(content, |chunk| self.out.push(chunk))
    }

    /// Copies the lines of a piece from number `first` on, each with the end that it had.
    fn copy_lines(&mut self, lines: &Content, layout: &PieceLayout, first: u64) -> Result<()> {
        let mut ends = layout.ends().skip(first as usize);
        self.reader.each_chunk(lines, |mut chunk| {
            while let Some(at) = memchr::memchr(b'\n', chunk) {
                self.out.push(&chunk[..at])?;
                self.out.push(ends.next().unwrap_or_default())?;
                chunk = &chunk[at + 1..];
            }
            self.out.push(chunk)
        })?;
        self.out.push(ends.next().unwrap_or_default())
    }

    /// Copies the inside of an array, with a comma before its first element if one came before.
    fn copy_elements(&mut self, inside: &Content) -> Result<()> {
        let mut is_blank = true;
        self.reader.each_chunk(inside, |chunk| {
            if is_blank && !chunk.trim_ascii().is_empty() {
                self.out.push(if self.has_elements { b"," } else { b"" })?;
                is_blank = false;
                self.has_elements = true;
            }
            self.out.push(chunk)
        })
    }
}

/// Whether a member adds nothing. An empty piece of SplitText is a line.
fn is_empty(member: &Member, flowfile: &FlowFile) -> bool {
    flowfile.content.len() == member.mark_len as u64 && !matches!(member.shape, Shape::Piece(_))
}

/// Bad data if `later` cannot follow in a bin that starts with `first`.
fn check_shapes(first: &Shape, later: &Shape) -> Result<()> {
    let why = match (first, later) {
        (_, Shape::Unjoinable(format)) => format!("{format} cannot follow other content"),
        (Shape::Value, Shape::Value) | (Shape::Array(_), Shape::Array(_)) => return Ok(()),
        (Shape::Value | Shape::Array(_), _) | (_, Shape::Value | Shape::Array(_)) => {
            "only some of the members of its bin make up a JSON array".into()
        }
        _ => return Ok(()),
    };
    Err(Error::BadData(format!("{why}; use MergeRecord, or set `separator` to join the bytes")))
}
