//! Lines whose fields are the named groups of a pattern.

use std::ops::Range;
use std::sync::Arc;

use super::grok::Grok;
use super::{Groups, Matcher};
use crate::record::row::Cell;
use crate::record::{Layout, Record};

const NO_MATCH: &str = "it does not match the pattern";

#[derive(Debug)]
pub(super) struct LinePattern {
    pub layout: Arc<Layout>,
    pub engine: Engine,
}

#[derive(Debug)]
pub(super) enum Engine {
    /// With the number of each field's group.
    Regex(Matcher, Vec<usize>),
    Grok(Grok),
}

/// Room for a match, which is used again for each line.
#[derive(Default)]
pub(super) struct Captures {
    regex: Option<Groups>,
    grok: Option<pcre2::bytes::CaptureLocations>,
}

impl LinePattern {
    /// Whether a field can be a list or an object.
    pub fn nests(&self) -> bool {
        matches!(&self.engine, Engine::Grok(grok) if !grok.fields.are_flat())
    }

    /// Fills `record` from the bytes `line` of its input.
    #[inline]
    pub fn read(
        &self,
        line: Range<usize>,
        record: &mut Record,
        captures: &mut Captures,
    ) -> Result<(), String> {
        self.find(line, record, captures)?;
        self.finish(record)
    }

    /// Gives `record` a cell for each part of `line` that the pattern names.
    #[inline]
    pub fn find(
        &self,
        line: Range<usize>,
        record: &mut Record,
        captures: &mut Captures,
    ) -> Result<(), String> {
        let text = &record.input[line.clone()];
        let cell = |found: Option<(usize, usize)>| match found {
            Some((start, end)) => Cell::text(line.start + start..line.start + end),
            None => Cell::default(),
        };
        match &self.engine {
            Engine::Regex(matcher, groups) => {
                let places = captures.regex.get_or_insert_with(|| matcher.places());
                matcher.find(text, places).ok_or(NO_MATCH)?;
                record.cells.extend(groups.iter().map(|group| cell(places.get(*group))));
            }
            Engine::Grok(grok) => {
                let places = captures.grok.get_or_insert_with(|| grok.regex.capture_locations());
                let found = grok.regex.captures_read(places, text.as_bytes());
                found.map_err(|it| format!("the pattern gave up on it: {it}"))?.ok_or(NO_MATCH)?;
                for groups in &grok.cells {
                    let first = groups.iter().find_map(|group| places.get(*group));
                    record.cells.push(cell(first.filter(|it| text.get(it.0..it.1).is_some())));
                }
            }
        }
        Ok(())
    }

    /// Makes fields of the cells that [`Self::find`] gave.
    #[inline]
    pub fn finish(&self, record: &mut Record) -> Result<(), String> {
        if let Engine::Grok(grok) = &self.engine
            && !grok.fields.are_flat()
        {
            grok.fields.gather(record)?;
        }
        record.set_layout(&self.layout);
        Ok(())
    }
}
