//! What the engines of one flow agree on: who owns each partition, and who is running.
//!
//! It is one key in the bucket of the leases, and is only ever written by compare-and-swap. Engines of
//! different releases read it, so fields may be added but not changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What to do about a partition whose owner is not running.
pub(in crate::connectors::nats::via) const ABSENCE_HELP: &str =
    "run that engine, or, if its store is gone, set the service's `move_keys_after`";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Table {
    pub division: Division,
    /// One for each connection on each running engine.
    pub members: BTreeMap<String, Member>,
    /// How many members have ended while they were [`Activity::Sending`].
    pub unfinished: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Division {
    /// It stays the same when a partition moves.
    pub id: String,
    /// How many times a partition has moved.
    pub moves: u64,
    /// For each partition, the id of its owner's store. It is empty until the keys are divided.
    pub owners: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Member {
    pub store: String,
    pub connection: String,
    pub activity: Activity,
    /// It changes each time that the member renews its entry.
    pub renewal: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Activity {
    /// Its engine runs until it is stopped.
    Running,
    /// Under `--once`: it may have more to send, or it has sent all.
    Sending,
    Sent,
}

/// The table as this engine last read it.
pub(in crate::connectors::nats::via) struct View {
    pub(super) table: Table,
    /// The id of this engine's store.
    pub(super) us: String,
    /// Whether this engine joined so lately that others may still be starting.
    pub is_starting: bool,
    /// Whether [`Table::unfinished`] has grown since this engine joined.
    pub(super) has_unfinished: bool,
}

impl Table {
    pub fn is_running(&self, store: &str) -> bool {
        self.members.values().any(|member| member.store == store)
    }

    /// The running store that owns the fewest partitions.
    pub fn least_busy(&self) -> Option<&String> {
        let owned = |store: &&String| self.division.owners.iter().filter(|it| it == store).count();
        self.members.values().map(|member| &member.store).min_by_key(owned)
    }
}

impl View {
    /// 0 until the keys are divided.
    pub fn partitions(&self) -> usize {
        self.table.division.owners.len()
    }

    /// How many engines are running.
    pub fn engines(&self) -> usize {
        let mut stores: Vec<_> = self.table.members.values().map(|it| &it.store).collect();
        stores.dedup();
        stores.len()
    }

    pub(super) fn owner(&self, partition: usize) -> &str {
        &self.table.division.owners[partition]
    }

    pub(super) fn is_ours(&self, partition: usize) -> bool {
        self.table.division.owners.get(partition) == Some(&self.us)
    }

    /// Says that a partition waits for its owner, if that is not running.
    pub fn absence(&self, partition: usize) -> Option<String> {
        let owner = self.table.division.owners.get(partition)?;
        (!self.table.is_running(owner)).then(|| {
            format!("partition {partition} waits for the engine with the store {owner}, which is not running")
        })
    }

    /// Whether the owner of any partition is not running.
    pub(super) fn has_absence(&self) -> bool {
        self.table.division.owners.iter().any(|owner| !self.table.is_running(owner))
    }

    /// Whether the keys are divided, and this engine has none of them.
    pub(super) fn is_left_out(&self) -> bool {
        self.partitions() > 0 && !self.table.division.owners.contains(&self.us)
    }

    /// One line for `status` and the log.
    pub(super) fn describe(&self) -> String {
        let count = self.partitions();
        let engine = format!("this engine, with the store {},", self.us);
        let ours: Vec<_> =
            (0..count).filter(|it| self.is_ours(*it)).map(|it| it.to_string()).collect();
        let mut text = match &ours[..] {
            _ if count == 0 => format!("{engine} gets its keys when the first FlowFile is sent"),
            [] => format!(
                "{engine} gets no keys, because they are already divided among other stores; to \
                 divide them again without their state, let the queues drain, stop every engine, \
                 and give the service another `prefix` and the number of `engines`"
            ),
            [one] if count == 1 => format!("{engine} owns partition {one}, which has all the keys"),
            [one] => format!("{engine} owns partition {one} of {count}"),
            several => format!("{engine} owns partitions {} of {count}", several.join(", ")),
        };
        for absence in (0..count).filter_map(|partition| self.absence(partition)) {
            text += &format!("; {absence}");
        }
        text
    }
}
