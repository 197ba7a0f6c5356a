//! Finding FlowFiles by their attributes, which takes reading all of the history.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use foldhash::HashSet;

use crate::model::FlowFile;
use crate::store::history::{Archive, Queued, Recorded};
use crate::store::{Event, Result};

/// The most FlowFiles that a search gives.
const MOST_FOUND: usize = 10_000;

/// The newest `limit` FlowFiles that became `wanted`, oldest first, and whether there are more.
///
/// A FlowFile that only inherits the wanted attributes is left out: its ancestor's lineage has it.
pub(crate) fn search(
    archive: &Archive,
    wanted: impl Fn(&FlowFile) -> bool,
    limit: usize,
) -> Result<(Vec<FlowFile>, bool)> {
    let mut found = BTreeMap::new();
    let mut has_more = false;
    let mut add = |Queued { flowfile, .. }| {
        found.entry(flowfile.id).or_insert(flowfile);
        if found.len() > limit.min(MOST_FOUND) {
            has_more |= found.pop_first().is_some();
        }
    };
    let is_wanted = |queued: &Queued| queued.is_known && wanted(&queued.flowfile);
    let oldest = archive.index().next().map(|(first, _)| archive.queues_before(first));
    let oldest = oldest.transpose()?.flatten();
    let before = oldest.as_ref().unwrap_or(archive.present()).find(archive, |_| true);
    before.map(|(_, queued)| queued).filter(is_wanted).for_each(&mut add);
    archive.walk(|recorded, _| -> Result<_> {
        newly_wanted(archive, recorded, &is_wanted, &mut add);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok((found.into_values().collect(), has_more))
}

fn newly_wanted(
    archive: &Archive,
    recorded: &Recorded,
    is_wanted: &impl Fn(&Queued) -> bool,
    add: &mut impl FnMut(Queued),
) {
    let inputs = recorded.inputs.iter().filter(|input| is_wanted(input));
    let inputs: HashSet<_> = inputs.map(|input| input.flowfile.id).collect();
    // A step that takes from swap files passes those on as they are, unless they fail.
    let is_drained = recorded.drained().next().is_some();
    let is_merge = recorded.is_merge();
    let inherits = |it: &FlowFile| {
        if it.id.0 < recorded.first_new {
            inputs.contains(&it.id) || is_drained && it.attributes.get("error.message").is_none()
        } else if is_merge {
            !inputs.is_empty()
        } else {
            inputs.contains(&it.parent)
        }
    };
    let splits_wanted = recorded.inputs.last().is_some_and(|it| inputs.contains(&it.flowfile.id));
    for sent in recorded.sent.iter().filter(|sent| !recorded.is_fanned_out(sent)) {
        let is_news = |queued: &Queued| is_wanted(queued) && !inherits(&queued.flowfile);
        for (queued, event) in &sent.rows {
            if *event != Event::Replayed && is_news(queued) {
                add(queued.clone());
            }
        }
        let staged = sent.staged.iter().filter(|_| !splits_wanted);
        staged.flat_map(|run| archive.read_whole(run)).filter(is_news).for_each(&mut *add);
    }
}
