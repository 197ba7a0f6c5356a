//! Which processors of a flow go on through an edit, and which start anew.

use std::cell::Cell;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::check::{CheckedFlow, CheckedProcessor};
use crate::model::Order;
use crate::processor::{Input, Setup};

pub(crate) struct Difference {
    /// For each processor of the new version.
    pub steps: Vec<Transition>,
    /// The numbers of the old version's processors that have no successor.
    pub removed: Vec<usize>,
}

/// Where a processor comes from. The numbers are those of the old version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transition {
    Added,
    Changed(usize),
    /// It had another name, which its `was` gives.
    Renamed(usize),
    /// Its instance is kept, but its queues change, so it pauses while they are switched.
    Rewired(usize),
    Same(usize),
}

impl Transition {
    pub fn kept(self) -> Option<usize> {
        match self {
            Self::Rewired(at) | Self::Same(at) => Some(at),
            _ => None,
        }
    }

    pub fn predecessor(self) -> Option<usize> {
        match self {
            Self::Changed(at) | Self::Renamed(at) => Some(at),
            _ => self.kept(),
        }
    }
}

impl Difference {
    pub fn between(old: Option<&CheckedFlow>, new: &CheckedFlow) -> Self {
        let before = old.map_or(&[][..], CheckedFlow::processors);
        let numbers: HashMap<_, _> = before.iter().map(|it| it.name.as_str()).zip(0..).collect();
        let names: HashSet<_> = new.processors().iter().map(|it| it.name.as_str()).collect();
        let had = old.map(queues).unwrap_or_default();
        let has = queues(new);
        let step = |(number, it): (usize, &CheckedProcessor)| {
            let was = it.was.as_deref().filter(|was| !names.contains(was));
            match (numbers.get(it.name.as_str()), was.and_then(|was| numbers.get(was))) {
                (None, None) => Transition::Added,
                (_, Some(&at)) => Transition::Renamed(at),
                (Some(&at), _) if !builds_the_same(&before[at], it) => Transition::Changed(at),
                (Some(&at), _) if had[at] == has[number] => Transition::Same(at),
                (Some(&at), _) => Transition::Rewired(at),
            }
        };
        let steps: Vec<_> = new.processors().iter().enumerate().map(step).collect();
        let succeeded: HashSet<_> = steps.iter().filter_map(|step| step.predecessor()).collect();
        Self { removed: (0..before.len()).filter(|at| !succeeded.contains(at)).collect(), steps }
    }

    /// What happens to each processor that the edit touches, as `(name, what)`.
    pub fn describe(&self, old: Option<&CheckedFlow>, new: &CheckedFlow) -> Vec<(String, String)> {
        let old_name = |at: usize| old.map_or("", |old| &old.processors()[at].name);
        let steps = self.steps.iter().zip(new.processors()).filter_map(|(step, it)| {
            let what = match step {
                Transition::Added => "starts".into(),
                Transition::Changed(_) => "restarts".into(),
                Transition::Renamed(at) => format!("restarts, with the state of {}", old_name(*at)),
                Transition::Rewired(_) => "goes on with other connections".into(),
                Transition::Same(_) => return None,
            };
            Some((it.name.clone(), what))
        });
        steps.chain(self.removed.iter().map(|at| (old_name(*at).into(), "stops".into()))).collect()
    }
}

/// An instance depends only on its settings, and on the types that it asks the checker for.
fn builds_the_same(old: &CheckedProcessor, new: &CheckedProcessor) -> bool {
    let fields = new.input.fields();
    let cutting = new.spec.cutting.unwrap_or_default();
    let cuts_the_same = old.spec.cutting == new.spec.cutting;
    let input_fields = new.input_fields();
    let reads_the_same = !new.spec.reads_records()
        || old.input.fields() == fields && old.input_fields() == input_fields;
    let same = Cell::new(old.fingerprint == new.fingerprint && reads_the_same && cuts_the_same);
    let input_types = |name: &str| {
        same.set(same.get() && old.input.type_of(name) == new.input.type_of(name));
        new.input.type_of(name)
    };
    // A template computes by the types of the attributes that it reads.
    for at in new.spec.input_numbers() {
        let had = at.and_then(|at| old.named_inputs.get(at)).map_or(&old.input, |it| &it.facts);
        let type_of = |name: &str| {
            same.set(same.get() && had.type_of(name) == new.facts_at(at).type_of(name));
            new.facts_at(at).type_of(name)
        };
        for input in &new.spec.at(at).inputs {
            if let Input::Template { template, .. } = input {
                template.typed(&type_of);
            }
        }
    }
    let input_content = || {
        same.set(same.get() && old.input.sure_content() == new.input.sure_content());
        new.input.sure_content()
    };
    let setup = Setup {
        input_types: &input_types,
        input_content: &input_content,
        fields,
        input_fields: &input_fields,
        cutting,
    };
    drop(new.config.clone().processor(&setup));
    same.get()
}

/// For each processor, the queues that it feeds or takes from, with what the store knows of each.
fn queues(flow: &CheckedFlow) -> Vec<BTreeMap<&str, (&Order, u64)>> {
    let mut all = vec![BTreeMap::new(); flow.processors().len()];
    for it in flow.connections() {
        for end in [it.from, it.to] {
            all[end].insert(it.queue.as_str(), (&it.order, it.swap_threshold));
        }
    }
    all
}
