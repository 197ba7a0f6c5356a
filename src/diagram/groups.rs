//! How steps are grouped into the instances of sub-flows, and which of those groups are open.
//!
//! Names are enough to group by, so a stopped store and its history are grouped as a running flow
//! is. An instance goes by its full name here: `FLOW/INSTANCE`, or `FLOW/OUTER/INNER`.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;

/// The types of the two steps that the engine makes of a connection with `via`.
pub(super) const VIA_SENDER: &str = "ViaSender";
const VIA_RECEIVER: &str = "ViaReceiver";

/// The instances whose steps are shown. Every other instance is shown as one thing.
#[derive(Default)]
pub(crate) struct Opened(BTreeSet<String>);

impl Opened {
    /// Opens the instances `names`, and those around them.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().flat_map(levels).map(Into::into).collect())
    }

    /// The closed instance that is shown in place of the steps of `instance`, unless those are shown.
    pub fn closed_around<'a>(&self, instance: &'a str) -> Option<&'a str> {
        levels(instance).find(|level| !self.0.contains(*level))
    }
}

/// The innermost instance that holds a step. `type_name` is `None` if the step has been removed.
///
/// The ends of a `via` are in the instance that holds both steps of their connection.
pub(crate) fn instance_of(flow: &str, step: &str, type_name: Option<&str>) -> Option<String> {
    let parts: Vec<_> = step.split('/').collect();
    if let [_, verb, from, to] | [_, verb, from, _, to] = parts[..]
        && matches!(verb, "send" | "receive" | "receive-by")
        && type_name.is_none_or(|it| it == VIA_SENDER || it == VIA_RECEIVER)
    {
        let from = format!("{flow}/{}", percent_decode_str(from).decode_utf8_lossy());
        let to = format!("{flow}/{}", to.replace("%2F", "/"));
        let shared = levels(outer(&from)?).filter(|level| is_inside(&to, level));
        return shared.last().map(Into::into);
    }
    step.rsplit_once('/').map(|(instance, _)| format!("{flow}/{instance}"))
}

/// The instances around `instance`, from the outermost, and then `instance` itself.
pub(crate) fn levels(instance: &str) -> impl Iterator<Item = &str> {
    let around = instance.match_indices('/').skip(1).map(|(at, _)| &instance[..at]);
    around.chain([instance])
}

/// The instance directly around the step or the instance with this full name.
pub(crate) fn outer(name: &str) -> Option<&str> {
    name.rsplit_once('/').map(|(outer, _)| outer).filter(|outer| outer.contains('/'))
}

/// Whether the step or the instance `name` is inside `instance`, at any depth.
pub(crate) fn is_inside(name: &str, instance: &str) -> bool {
    name.strip_prefix(instance).is_some_and(|rest| rest.starts_with('/'))
}

/// The full name of a step or an instance, without its `FLOW/`.
pub(crate) fn without_flow(name: &str) -> &str {
    name.split_once('/').map_or(name, |(_, rest)| rest)
}
