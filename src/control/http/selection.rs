//! A selection is the FlowFiles that a client has counted. Acting on it spares any later arrivals.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use crate::control::{Filter, LiveEngine, Reply, Request};
use crate::store::Ranges;

/// How many selections are remembered. The oldest is dropped first.
const MOST_SELECTIONS: usize = 16;

#[derive(Default)]
pub(super) struct Selections(Mutex<VecDeque<Selection>>);

struct Selection {
    name: String,
    queue: String,
    ids: Ranges,
}

/// The FlowFiles of `queue` that `filter` chooses now, and how many they are.
pub(super) fn ids_of(live: &LiveEngine, queue: &str, filter: Filter) -> Result<(Ranges, u64)> {
    let mut ids = Ranges::default();
    let mut count = 0;
    let all = Request::List { queue: queue.into(), filter, offset: 0, limit: u64::MAX, content: 0 };
    live.carry_out(&all, &mut |reply| {
        if let Reply::FlowFile(flowfile) = reply {
            count += u64::from(ids.insert(flowfile.id));
        }
        Ok(())
    })?;
    Ok((ids, count))
}

impl Selections {
    /// Gives the new selection's name. `ids` is not empty, since an empty filter means all.
    pub fn add(&self, queue: String, ids: Ranges) -> String {
        let name = uuid::Uuid::new_v4().to_string();
        let mut all = self.0.lock();
        all.truncate(MOST_SELECTIONS - 1);
        all.push_front(Selection { name: name.clone(), queue, ids });
        name
    }

    pub fn filter(&self, name: &str, queue: &str) -> Result<Filter> {
        let all = self.0.lock();
        let found = all.iter().find(|it| it.name == name && it.queue == queue);
        let found = found.context("the engine has no such selection of this queue; count again")?;
        let ids = found.ids.iter().map(|ids| format!("{}-{}", ids.start, ids.end - 1));
        Ok(Filter { ids: ids.collect(), condition: None })
    }
}
