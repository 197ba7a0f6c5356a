//! Makes FlowFiles from nothing.

use std::io::Write;
use std::num::NonZeroU64;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::flow::{Code, Diagnostic, Name, Size, Template};
use crate::model::{AttrType, Content, ContentType, FlowFile, mix};
use crate::processor::state::{from_json, to_json};
use crate::processor::{
    Config, Effect, Error, Gives, Next, Processor, Relationship, Result, Route, Session, Setup,
    Spec,
};

const INDEX: &str = "generate.index";
/// The key, in the state, of how many have been made.
const MADE: &[u8] = b"made";
/// Random content is made this many bytes at a time.
const PART_BYTES: u64 = 64 << 10;
/// The most FlowFiles that room is made for at once, whatever `batch` says.
const MOST_EXPECTED: usize = 10_000;

/// Makes numbered FlowFiles, for tests and timers.
///
/// With a `schedule` it makes `per_tick` at each tick. `text` and `attributes` can read `generate.index`,
/// which counts from 0.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct GenerateFlowFile {
    /// How many FlowFiles to make in total, across restarts. The default is 1, or no limit if there is
    /// a `schedule`.
    count: Option<u64>,
    /// How many to make at each tick of a `schedule`. The default is 1.
    per_tick: Option<NonZeroU64>,
    /// The content.
    text: Option<Template>,
    /// In place of `text`: this many random bytes, different for each FlowFile.
    size: Option<Size>,
    /// Attributes to set.
    #[serde(default)]
    attributes: IndexMap<Name, Template>,
}

impl Config for GenerateFlowFile {
    const TYPE: &str = "GenerateFlowFile";
    const EXAMPLE: &str = r#"
count: 100
text: "line ${generate.index}"
attributes: {shard: "${generate.index:mod(4)}"}
"#;

    fn describe(&self) -> Spec {
        let set =
            self.attributes.iter().map(|(name, to)| Effect::Compute(name.clone(), to.clone()));
        let gives = self.size.map_or(Gives::Unknown, |_| Gives::Content(ContentType::Bytes));
        Spec::source([Relationship::success().sets(INDEX, AttrType::Int).with(set).gives(gives)])
            .owns(INDEX, AttrType::Int)
            .evaluates(&self.text)
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(Generator {
            config: self,
            tick_end: None,
            text: String::new(),
            ends: Vec::new(),
            bytes: Vec::new(),
        })
    }

    fn build_for_test(self: Arc<Self>, setup: &Setup) -> Option<Box<dyn Processor>> {
        Some(self.build(setup))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        if self.text.is_none() || self.size.is_none() {
            return Vec::new();
        }
        vec![Diagnostic::error(Code::BadValue, "give `text` or `size`, not both")]
    }
}

struct Generator {
    config: Arc<GenerateFlowFile>,
    /// Where the numbers of this tick end, while it takes several transactions.
    tick_end: Option<u64>,
    /// This and the rest are scratch space.
    text: String,
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

impl Processor for Generator {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let first: u64 = session.state(MADE).map_or(Ok(0), |made| from_json(&made))?;
        let per_tick = self.config.per_tick.map_or(1, u64::from);
        let tick_end = self.tick_end.take().unwrap_or(first.saturating_add(per_tick));
        let end = match (self.config.count, session.is_scheduled()) {
            (count, true) => count.unwrap_or(u64::MAX).min(tick_end),
            (count, false) => count.unwrap_or(1),
        };
        if first >= end {
            return Ok(Next::Idle);
        } else if session.is_full() {
            self.tick_end = Some(end);
            return Ok(Next::Now);
        }
        session.check_room(self.config.size.map_or(0, Size::bytes))?;
        session.changes.expected =
            (end - first).min(session.room().min(MOST_EXPECTED) as u64) as usize;
        let mut made = first;
        while made < end && !session.is_full() {
            let mut flowfile = session.create();
            flowfile.attributes.reserve(self.text.len() + 24 * (self.ends.len() + 2));
            flowfile.set(INDEX, itoa::Buffer::new().format(made));
            match self.fill(&mut flowfile, session) {
                Ok(()) => session.send(flowfile, Route::SUCCESS),
                Err(Error::BadData(reason)) => session.reject(flowfile, &reason),
                Err(error) => return Err(error),
            }
            made += 1;
        }
        session.set_state(MADE, to_json(&made))?;
        self.tick_end = (made < end).then_some(end);
        Ok(if made < end { Next::Now } else { Next::Idle })
    }
}

impl Generator {
    fn fill(&mut self, flowfile: &mut FlowFile, session: &mut Session) -> Result<()> {
        if let Some(text) = &self.config.text {
            let content = session.write(text.eval(&session.context(flowfile))?.as_bytes())?;
            flowfile.set_content(content);
        } else if let Some(size) = self.config.size {
            flowfile.set_content(self.random(flowfile.seed()[0], size.bytes(), session)?);
        }
        // All are evaluated before any is set, so that none sees another.
        self.text.clear();
        self.ends.clear();
        for value in self.config.attributes.values() {
            value.eval_into(&session.context(flowfile), &mut self.text)?;
            self.ends.push(self.text.len());
        }
        let mut start = 0;
        for (name, end) in self.config.attributes.keys().zip(&self.ends) {
            flowfile.set(name, &self.text[std::mem::replace(&mut start, *end)..*end]);
        }
        Ok(())
    }

    fn random(&mut self, seed: u64, size: u64, session: &mut Session) -> Result<Content> {
        if size <= PART_BYTES {
            return session.write(self.random_part(seed, size));
        }
        let mut writer = session.writer();
        for at in (0..size).step_by(PART_BYTES as usize) {
            writer.write_all(self.random_part(seed.wrapping_add(at), PART_BYTES.min(size - at)))?;
        }
        session.finish(writer)
    }

    fn random_part(&mut self, seed: u64, len: u64) -> &[u8] {
        self.bytes.resize(len.next_multiple_of(8) as usize, 0);
        // The first word is one to one with the seed. The rest take one multiplication each.
        let mut state = mix(seed);
        let mut next = mix(seed);
        for word in self.bytes.as_chunks_mut().0 {
            *word = next.to_le_bytes();
            state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
            let product = u128::from(state) * u128::from(state ^ 0xbf58_476d_1ce4_e5b9);
            next = (product >> 64) as u64 ^ product as u64;
        }
        &self.bytes[..len as usize]
    }
}
