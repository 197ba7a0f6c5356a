//! Tells a key's first FlowFile from the later ones.
//!
//! The state is the keys' hashes with their times, oldest first, in numbered blocks. A transaction
//! adds at one end and forgets at the other, so it writes few entries however many keys are kept.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;

use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::flow::{Code, Diagnostic, Duration, Template};
use crate::processor::state::{decode, encode};
use crate::processor::{
    Config, Error, Next, Processor, Relationship, Result, Route, Session, Setup, Spec,
};

const NEW: Route = Route(0);
const DUPLICATE: Route = Route(1);
const BLOCK_KEYS: usize = 32;
/// At 26 bytes for each, these fit a processor's state.
const MAX_KEYS: usize = 2_000_000;

/// Sends the first FlowFile with each key to `non-duplicate`, and later ones to `duplicate`.
///
/// A key is stored in the same transaction that passes its FlowFile on, so a crash never changes the
/// result. Each key is stored as 128 bits of its SHA-256, whatever its length. A FlowFile with an empty
/// key goes to `failure`. To compare content, put `HashContent` before this processor. `flowfile state
/// reset` forgets all keys.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct DetectDuplicate {
    /// Two FlowFiles are duplicates if this gives the same text for both.
    key: Template,
    /// A key is forgotten this long after it was first seen.
    max_age: Option<Duration>,
    /// How many keys are kept, up to 2,000,000. Past that the oldest are forgotten.
    #[serde(default = "crate::flow::defaults::number::<NonZeroUsize, 1_000_000>")]
    max_count: NonZeroUsize,
}

impl Config for DetectDuplicate {
    const TYPE: &str = "DetectDuplicate";
    const EXAMPLE: &str = r#"
key: "${filename}"
max_age: 7d
"#;

    fn describe(&self) -> Spec {
        Spec::transform(["non-duplicate", "duplicate"].map(Relationship::new))
            .evaluates([&self.key])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(Detector { config: self, seen: Seen::default() })
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let too_many = (self.max_count.get() > MAX_KEYS).then(|| {
            Diagnostic::error(Code::BadValue, format!("`max_count` may be {MAX_KEYS} at most"))
        });
        let fixed = self.key.constant().filter(|_| self.key.is_sure()).map(|text| {
            Diagnostic::warning(Code::BadValue, "`key` is the same for every FlowFile")
                .at(self.key.span())
                .help(format!("for the attribute, write `${{{text}}}`"))
        });
        too_many.into_iter().chain(fixed).collect()
    }
}

type Hash = [u8; 16];

struct Block {
    number: u64,
    /// Each with when it was first seen. There is at least one.
    keys: VecDeque<(Hash, u64)>,
}

#[derive(Default)]
struct Seen {
    hashes: HashSet<Hash>,
    blocks: VecDeque<Block>,
    next_number: u64,
    /// The numbers of the blocks that differ from the state, some more than once.
    changed: Vec<u64>,
}

impl Seen {
    /// Whether `hash` is new.
    fn insert(&mut self, hash: Hash, now: u64) -> bool {
        if !self.hashes.insert(hash) {
            return false;
        }
        if self.blocks.back().is_none_or(|block| block.keys.len() >= BLOCK_KEYS) {
            let keys = VecDeque::with_capacity(BLOCK_KEYS);
            self.blocks.push_back(Block { number: self.next_number, keys });
            self.next_number += 1;
        }
        if let Some(block) = self.blocks.back_mut() {
            block.keys.push_back((hash, now));
            self.changed.push(block.number);
        }
        true
    }

    /// Forgets the oldest keys, until none is from before `since` and `most` are left at most.
    fn trim(&mut self, since: u64, most: usize) {
        while let Some(block) = self.blocks.front_mut() {
            let is_over = self.hashes.len() > most;
            let Some((hash, _)) = block.keys.pop_front_if(|it| is_over || it.1 < since) else {
                return;
            };
            self.hashes.remove(&hash);
            self.changed.push(block.number);
            self.blocks.pop_front_if(|block| block.keys.is_empty());
        }
    }

    fn save(&mut self, session: &mut Session) -> Result<()> {
        self.changed.sort_unstable();
        self.changed.dedup();
        for number in self.changed.drain(..) {
            let key = format!("{number:016x}");
            match self.blocks.binary_search_by_key(&number, |block| block.number) {
                Ok(at) => session.set_state(key.as_bytes(), encode(&self.blocks[at].keys))?,
                Err(_) => session.remove_state(key.as_bytes()),
            }
        }
        Ok(())
    }
}

struct Detector {
    config: Arc<DetectDuplicate>,
    seen: Seen,
}

impl Processor for Detector {
    fn load(&mut self, session: &Session) -> Result<()> {
        let seen = &mut self.seen;
        for (key, value) in session.state_entries(b"") {
            let number = u64::from_str_radix(&String::from_utf8_lossy(&key), 16);
            let Ok(number) = number else { continue };
            let keys: VecDeque<(Hash, u64)> = decode(&value)?;
            seen.hashes.extend(keys.iter().map(|(hash, _)| *hash));
            if !keys.is_empty() {
                seen.blocks.push_back(Block { number, keys });
            }
            seen.next_number = number + 1;
        }
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let Self { config, seen } = self;
        let now = session.now().max(0).unsigned_abs();
        let most = config.max_count.get();
        let since = config.max_age.map_or(0, |age| now.saturating_sub(age.as_millis() as u64));
        seen.trim(since, most);
        // The bound keeps what one transaction adds within the room that a full state has left.
        session.pass_each(MAX_KEYS / 10, |_, context, _| {
            let key = config.key.eval(context)?;
            if key.is_empty() {
                return Err(Error::BadData(format!("the key `{}` is empty", config.key.source())));
            }
            let digest = Sha256::digest(key.as_bytes());
            let is_new = seen.insert(std::array::from_fn(|at| digest[at]), now);
            seen.trim(since, most);
            Ok(Some(if is_new { NEW } else { DUPLICATE }))
        })?;
        seen.save(session)?;
        Ok(Next::Idle)
    }
}
