//! A lease and its source's state, in the broker's key-value store.
//!
//! One key, the *head*, says who holds the lease and where the state is. It is only ever written by
//! compare-and-swap, so an engine that has been overtaken can change nothing that anyone reads.
//!
//! The state is a journal of changes, whose end is in the head. The start of a long one is in
//! *parts*, under keys of their own, which count only once the head names them. Each holder starts a
//! new *generation* of parts, and so does a journal that has outgrown its state.
//!
//! The key follows from the source's name. A source that is renamed first closes its earlier lease,
//! once that is free, and goes on from the state there. Engines that still have the earlier name
//! follow it to the new lease.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::connectors::nats::Nats;
use crate::connectors::nats::bucket::Bucket;
use crate::connectors::nats::link::Outgoing;
use crate::connectors::nats::service::token_for;
use crate::processor::broker::SourceLease;
use crate::processor::state::{decode, encode, to_json};
use crate::processor::{Error, Result, Session};

/// The most bytes of the journal that are in the head, and in a part, if the server allows.
const RECENT_BYTES: usize = 16 << 10;
const PART_BYTES: usize = 512 << 10;
/// How many times in `takeover` the holder renews its claim.
const RENEWALS: u32 = 4;

pub(super) type State = BTreeMap<Vec<u8>, Vec<u8>>;
pub(super) type Changes = Vec<(Vec<u8>, Option<Vec<u8>>)>;

/// Where one lease is stored on the broker.
#[derive(Clone)]
pub(super) struct LeaseRecord {
    bucket: Bucket,
    /// The subject of the head.
    key: String,
    /// The same for the name that the source had before.
    earlier_key: Option<String>,
    /// Whether this store has taken part in the lease at `key`, and in the one at `earlier_key`.
    knows_key: bool,
    knows_earlier_key: bool,
    /// The id of this engine's store.
    us: String,
    takeover: Duration,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    holder: Option<String>,
    /// How long the holder may stay silent.
    takeover_ms: u64,
    /// Whose state the journal is a copy of.
    author: Option<String>,
    generation: String,
    parts: u32,
    /// The end of the journal, in Base64.
    recent: String,
    /// The key of the lease that has taken this one's place.
    #[serde(skip_serializing_if = "Option::is_none")]
    renamed: Option<String>,
}

pub(super) struct StoredHead {
    pub revision: u64,
    head: Head,
    /// It is the lease of the earlier name, which is not closed yet.
    pub is_earlier: bool,
}

/// The lease, while this engine believes that it holds it. Dropping this gives it up.
pub(super) struct Claim {
    record: LeaseRecord,
    revision: u64,
    head: Head,
    /// When the latest write that succeeded was sent.
    pub renewed: Instant,
    journal: Journal,
}

#[derive(Default)]
struct Journal {
    /// The state that results from replaying the journal, and its size.
    state: State,
    state_bytes: usize,
    /// The end of the journal, and the size of its parts.
    recent: Vec<u8>,
    part_bytes: usize,
}

impl LeaseRecord {
    pub fn open(service: &Nats, spec: &SourceLease, session: &Session) -> Result<Self> {
        let bucket = Bucket::open(service, &spec.service, session.waker())?;
        let key =
            |processor: &String| bucket.key(&token_for(&[&spec.flow, processor, spec.type_name]));
        let known = super::name::load(session)?;
        let known_earlier = known.as_ref().filter(|known| **known != spec.processor);
        Ok(Self {
            key: key(&spec.processor),
            earlier_key: known_earlier.or(spec.was.as_ref()).map(key),
            knows_key: known.as_ref() == Some(&spec.processor),
            knows_earlier_key: known_earlier.is_some(),
            us: format!("{:016x}", session.storage().id().0),
            takeover: *service.takeover,
            bucket,
        })
    }

    /// The lease that must be free before the source may run here.
    pub fn read(&mut self) -> Result<StoredHead> {
        let mut found = self.read_at(&self.key)?;
        while let Some(renamed) = found.head.renamed.clone().filter(|_| self.knows_key) {
            let next = self.read_at(&renamed)?;
            // While a name is changed back, the two leases point at each other.
            self.knows_key = next.head.renamed.is_none() || next.revision > found.revision;
            self.earlier_key = Some(std::mem::replace(&mut self.key, renamed));
            self.knows_earlier_key = true;
            found = next;
        }
        if let Some(key) = self.earlier_key.as_ref().filter(|_| self.continues_earlier(&found.head))
        {
            let earlier = self.read_at(key)?;
            if earlier.head.author.is_some() && earlier.head.renamed.is_none() {
                return Ok(StoredHead { is_earlier: true, ..earlier });
            }
        }
        Ok(found)
    }

    /// Whether the state to go on from is the earlier name's, and not the one in `head`.
    fn continues_earlier(&self, head: &Head) -> bool {
        head.author.is_none() || head.renamed.is_some() && self.knows_earlier_key
    }

    fn read_at(&self, key: &str) -> Result<StoredHead> {
        let (revision, head) = self.bucket.read(key)?;
        Ok(StoredHead { revision, head, is_earlier: false })
    }

    /// Whether the lease is free, was this store's, or has a holder that has been silent too long.
    pub fn is_open_to_us(&self, found: &StoredHead, silence: Duration) -> bool {
        found.head.holder.as_ref().is_none_or(|holder| *holder == self.us)
            || silence >= Duration::from_millis(found.head.takeover_ms)
    }

    /// `None` if the lease must be read again: someone else has written since `found` was read, or
    /// that was the earlier lease, which this closes.
    pub fn claim(&self, found: StoredHead) -> Result<Option<Claim>> {
        if let Some(key) = self.earlier_key.as_ref().filter(|_| found.is_earlier) {
            let closed = Head { holder: None, renamed: Some(self.key.clone()), ..found.head };
            return self.swap(key, &closed, found.revision).map(|_| None);
        }
        let holder = Some(self.us.clone());
        let takeover_ms = self.takeover.as_millis() as u64;
        let author = found.head.author.clone().filter(|_| !self.continues_earlier(&found.head));
        let head = Head { holder, takeover_ms, author, renamed: None, ..found.head };
        let renewed = Instant::now();
        let Some(revision) = self.swap(&self.key, &head, found.revision)? else { return Ok(None) };
        let journal = Journal::default();
        Ok(Some(Claim { record: self.clone(), revision, head, renewed, journal }))
    }

    /// The head's new revision, unless it no longer had `revision`.
    fn swap(&self, key: &str, head: &Head, revision: u64) -> Result<Option<u64>> {
        self.bucket.swap(key, to_json(head), revision)
    }

    fn unreadable(&self, key: &str, why: impl std::fmt::Display) -> Error {
        self.bucket.stream.link.error(format!("the lease {key} cannot be read: {why}"))
    }
}

impl StoredHead {
    /// Whether a source has run under this lease, and the lease has not been renamed.
    pub fn is_established(&self) -> bool {
        !self.is_earlier && self.head.author.is_some() && self.head.renamed.is_none()
    }
}

impl Claim {
    /// How long it may go without a write.
    pub fn interval(&self) -> Duration {
        self.record.takeover / RENEWALS
    }

    /// The state that another engine left. `None` if there is none, or if it is a copy of this
    /// engine's own, which is then the same or newer.
    pub fn previous_state(&mut self) -> Result<Option<State>> {
        let record = self.record.clone();
        let (key, head) = match &record.earlier_key {
            Some(key) if self.head.author.is_none() => (key, record.read_at(key)?.head),
            _ => (&record.key, self.head.clone()),
        };
        if head.author.as_ref().is_none_or(|author| *author == record.us) {
            return Ok(None);
        }
        let mut journal = Vec::new();
        for number in 0..head.parts {
            let part = record.bucket.stream.last(&format!("{key}.{}.{number}", head.generation))?;
            let part = part.ok_or_else(|| record.unreadable(key, "a part is missing"))?;
            journal.extend(part.payload);
            self.renew_if_due()?;
        }
        let recent = BASE64_STANDARD.decode_vec(&head.recent, &mut journal);
        recent.map_err(|error| record.unreadable(key, error))?;
        replay(&journal).map(Some).ok_or_else(|| record.unreadable(key, "its state is damaged"))
    }

    /// Makes `state`, which is durable here, the one that a successor gets.
    pub fn begin(&mut self, state: State) -> Result<()> {
        self.journal.state_bytes = state.iter().map(|(key, value)| key.len() + value.len()).sum();
        self.journal.state = state;
        self.rewrite()
    }

    /// Adds changes that are durable here. With none, this only renews the claim.
    pub fn write(&mut self, changes: Changes) -> Result<()> {
        if changes.is_empty() {
            return self.store(self.head.clone());
        }
        let slack = self.max_recent_bytes() / 2;
        let Journal { state, state_bytes, recent, part_bytes } = &mut self.journal;
        recent.extend(entry(&changes));
        for (key, value) in changes {
            *state_bytes -= state.remove(&key).map_or(0, |old| key.len() + old.len());
            if let Some(value) = value {
                *state_bytes += key.len() + value.len();
                state.insert(key, value);
            }
        }
        if *part_bytes + recent.len() > 2 * *state_bytes + slack {
            self.rewrite()
        } else {
            self.extend(self.head.clone()).map(drop)
        }
    }

    /// Starts a generation, and deletes the parts of those before it.
    fn rewrite(&mut self) -> Result<()> {
        let all = self.journal.state.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
        self.journal.recent = entry(&all.collect());
        self.journal.part_bytes = 0;
        let author = Some(self.record.us.clone());
        let had_parts = self.head.parts > 0;
        let generation = uuid::Uuid::new_v4().simple().to_string();
        let first = self.extend(Head { author, generation, parts: 0, ..self.head.clone() })?;
        // By their numbers, so that an engine that is paused here cannot delete a successor's.
        if had_parts || first.is_some() {
            let before = first.unwrap_or(self.revision);
            self.record.bucket.stream.purge(&format!("{}.>", self.record.key), Some(before))?;
        }
        Ok(())
    }

    /// Writes `head` with the end of the journal, which becomes parts if it is long. Gives the
    /// revision of the first of those.
    fn extend(&mut self, mut head: Head) -> Result<Option<u64>> {
        let link = self.record.bucket.stream.link.clone();
        let mut first = None;
        if self.journal.recent.len() > self.max_recent_bytes() {
            let bytes = std::mem::take(&mut self.journal.recent);
            for part in bytes.chunks(PART_BYTES.min(link.client.max_payload() / 2)) {
                let key = format!("{}.{}.{}", self.record.key, head.generation, head.parts);
                let revision = link.accepted(link.publish(Outgoing::plain(key, part.to_vec()))?)?;
                first.get_or_insert(revision);
                head.parts += 1;
                self.renew_if_due()?;
            }
            self.journal.part_bytes += bytes.len();
        }
        self.store(Head { recent: BASE64_STANDARD.encode(&self.journal.recent), ..head })?;
        Ok(first)
    }

    fn max_recent_bytes(&self) -> usize {
        RECENT_BYTES.min(self.record.bucket.stream.link.client.max_payload() / 4)
    }

    fn renew_if_due(&mut self) -> Result<()> {
        let is_due = self.renewed.elapsed() > self.interval();
        if is_due { self.store(self.head.clone()) } else { Ok(()) }
    }

    fn store(&mut self, head: Head) -> Result<()> {
        let now = Instant::now();
        let lost = || self.record.bucket.stream.link.error("the lease has gone to another engine");
        let swapped = self.record.swap(&self.record.key, &head, self.revision)?;
        self.revision = swapped.ok_or_else(lost)?;
        self.head = head;
        self.renewed = now;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // If this fails, the others wait for `takeover`.
        drop(self.store(Head { holder: None, ..self.head.clone() }));
    }
}

/// One entry of the journal: its length, and the changes.
fn entry(changes: &Changes) -> Vec<u8> {
    let bytes = encode(changes);
    [&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat()
}

fn replay(mut journal: &[u8]) -> Option<State> {
    let mut state = State::new();
    while !journal.is_empty() {
        let (length, rest) = journal.split_first_chunk()?;
        let changes;
        (changes, journal) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        for (key, value) in decode::<Changes>(changes).ok()? {
            match value {
                Some(value) => state.insert(key, value),
                None => state.remove(&key),
            };
        }
    }
    Some(state)
}
