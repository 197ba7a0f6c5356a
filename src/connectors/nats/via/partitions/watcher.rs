//! Reading the table, and making the changes that are due.
//!
//! Every member does all of that work, so none is a leader. Silence is measured by the watcher's own
//! clock, as for a lease.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::table::{Activity, Division, Member, Table, View};
use crate::connectors::nats::Nats;
use crate::connectors::nats::bucket::Bucket;
use crate::processor::Result;
use crate::processor::state::to_json;

/// Engines that start within this time of each other count as starting together.
const START_TIME: Duration = Duration::from_secs(2);
/// The time between two looks, and between two renewals, while members wait for each other.
pub(super) const QUICK_LOOK: Duration = Duration::from_millis(100);
const QUICK_RENEWAL: Duration = Duration::from_millis(250);
/// How many times in `takeover` a member renews its entry.
const RENEWALS: u32 = 4;

pub(super) struct Watcher {
    service: Arc<Nats>,
    bucket: Bucket,
    key: String,
    /// This member's entry.
    pub member: Member,
    /// Whether FlowFiles wait to be sent, so that the keys must be divided.
    pub has_flowfiles: bool,
    /// The division that this store has used, in case the broker has lost it.
    pub remembered: Option<Division>,
    pub table: Table,
    joined: Instant,
    /// [`Table::unfinished`] at the first look.
    unfinished_before: Option<u64>,
    /// When the latest renewal that succeeded was started.
    renewed: Instant,
    others: BTreeMap<String, Seen>,
    /// When each store last renewed an entry, and when the latest member appeared.
    heard: BTreeMap<String, Instant>,
    last_arrival: Instant,
}

/// What was seen of a member.
struct Seen {
    renewal: u64,
    since: Instant,
    /// Whether it has written its entry since this engine joined. If not, it may be long dead.
    is_alive: bool,
}

impl Watcher {
    pub fn new(service: Arc<Nats>, bucket: Bucket, key: String, member: Member) -> Self {
        let now = Instant::now();
        Self {
            service,
            bucket,
            key,
            member,
            has_flowfiles: false,
            remembered: None,
            table: Table::default(),
            joined: now,
            unfinished_before: None,
            renewed: now,
            others: BTreeMap::new(),
            heard: BTreeMap::new(),
            last_arrival: now,
        }
    }

    pub fn view(&self) -> View {
        View {
            table: self.table.clone(),
            us: self.member.store.clone(),
            is_starting: self.joined.elapsed() < START_TIME,
            has_unfinished: self.unfinished_before.is_some_and(|it| self.table.unfinished > it),
        }
    }

    /// Whether the entry is so fresh that no other engine can have taken this one's partitions.
    pub fn is_safe(&self) -> bool {
        self.renewed.elapsed() < *self.service.takeover / 2
    }

    /// The time until the next look.
    pub fn pause(&self) -> Duration {
        if self.is_waiting() { QUICK_LOOK } else { self.renewal_time() }
    }

    fn renewal_time(&self) -> Duration {
        if self.is_waiting() { QUICK_RENEWAL } else { *self.service.takeover / RENEWALS }
    }

    fn is_waiting(&self) -> bool {
        self.member.activity != Activity::Running || self.table.division.owners.is_empty()
    }

    /// Reads the table, and writes it if anything must change.
    pub fn look(&mut self) -> Result<()> {
        loop {
            let start = Instant::now();
            let (revision, found) = self.read()?;
            self.observe(&found);
            let mut table = found.clone();
            self.remove_silent(&mut table);
            let renews = self.renewed.elapsed() >= self.renewal_time()
                || table.members.get(&self.name()) != Some(&self.member);
            let renewal = if renews { revision + 1 } else { self.member.renewal };
            table.members.insert(self.name(), Member { renewal, ..self.member.clone() });
            self.restore(&mut table.division);
            self.divide(&mut table);
            self.move_partitions(&mut table);
            if table == found || self.bucket.swap(&self.key, to_json(&table), revision)?.is_some() {
                self.table = table;
                self.member.renewal = renewal;
                if renews {
                    self.renewed = start;
                }
                return Ok(());
            }
        }
    }

    /// Removes this member's entry.
    pub fn leave(&self) -> Result<()> {
        loop {
            let (revision, mut table) = self.read()?;
            table.members.remove(&self.name());
            table.unfinished += u64::from(self.member.activity == Activity::Sending);
            if self.bucket.swap(&self.key, to_json(&table), revision)?.is_some() {
                return Ok(());
            }
        }
    }

    /// The store comes first, so that the entries of one store follow each other.
    fn name(&self) -> String {
        format!("{} {}", self.member.store, self.member.connection)
    }

    fn read(&self) -> Result<(u64, Table)> {
        self.bucket.read(&self.key)
    }

    fn observe(&mut self, table: &Table) {
        let now = Instant::now();
        let is_first = self.unfinished_before.is_none();
        self.unfinished_before.get_or_insert(table.unfinished);
        self.others.retain(|name, _| table.members.contains_key(name));
        for (name, member) in &table.members {
            let known = self.others.get(name).map(|seen| seen.renewal);
            if known == Some(member.renewal) {
                continue;
            }
            if known.is_none() && member.store != self.member.store {
                self.last_arrival = now;
            }
            let seen = Seen { renewal: member.renewal, since: now, is_alive: !is_first };
            self.others.insert(name.clone(), seen);
            self.heard.insert(member.store.clone(), now);
        }
    }

    fn remove_silent(&self, table: &mut Table) {
        let own = self.name();
        for (name, seen) in self.others.iter().filter(|(name, _)| **name != own) {
            if seen.since.elapsed() >= *self.service.takeover
                && let Some(member) = table.members.remove(name)
            {
                let was_sending = seen.is_alive && member.activity == Activity::Sending;
                table.unfinished += u64::from(was_sending);
            }
        }
    }

    fn restore(&self, division: &mut Division) {
        if let Some(known) = &self.remembered
            && (division.owners.is_empty()
                || known.id == division.id && known.moves > division.moves)
        {
            *division = known.clone();
        }
    }

    fn divide(&self, table: &mut Table) {
        let is_due = self.has_flowfiles && self.last_arrival.elapsed() >= START_TIME;
        if !is_due || !table.division.owners.is_empty() {
            return;
        }
        let mut stores = BTreeSet::from([self.member.store.clone()]);
        for (name, member) in &table.members {
            let is_alive = |seen: &Seen| seen.is_alive && seen.since.elapsed() < START_TIME;
            if self.others.get(name).is_some_and(is_alive) {
                stores.insert(member.store.clone());
            }
        }
        if stores.len() >= self.service.engines.get() {
            let id = uuid::Uuid::new_v4().simple().to_string();
            table.division = Division { id, moves: 0, owners: stores.into_iter().collect() };
        }
    }

    fn move_partitions(&self, table: &mut Table) {
        let Some(patience) = self.service.move_keys_after else { return };
        for partition in 0..table.division.owners.len() {
            let owner = &table.division.owners[partition];
            let silence = self.heard.get(owner).unwrap_or(&self.joined).elapsed();
            if !table.is_running(owner)
                && silence >= *patience
                && let Some(heir) = table.least_busy().cloned()
            {
                table.division.owners[partition] = heir;
                table.division.moves += 1;
            }
        }
    }
}
