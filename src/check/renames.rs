//! `was`: the names that a step had before it was renamed, or moved into or out of a sub-flow.

use foldhash::HashMap;

use super::graph::Step;
use super::steps::check_name;
use crate::flow::definition::EntryKind;
use crate::flow::read::Context;
use crate::flow::sub_flow::{Use, Was};
use crate::flow::words::quoted;
use crate::flow::{Code, Definition, Diagnostic, Name};

/// How many earlier names of one step are tried. Each `was` around the step doubles their number.
const MAX_EARLIER_NAMES: usize = 16;

/// Finds each `was` of one file whose state and queues something else has a claim to.
pub(super) fn check(definition: &Definition) {
    let cx = &definition.root.cx;
    let mut claimed = HashMap::default();
    for (name, entry) in definition.flow.processors.iter() {
        let (earlier, is_instance): (Vec<&Name>, _) = match &entry.kind {
            EntryKind::Processor(processor) => (processor.was.iter().collect(), false),
            EntryKind::Use(used) => match &used.was {
                Some(Was::Instance(was)) => (vec![was], true),
                Some(Was::Steps(steps)) => (steps.values().collect(), false),
                None => continue,
            },
        };
        for was in earlier.into_iter().filter(|was| was.sure().is_some()) {
            check_name(cx, was, "processor", ".:");
            let (other, label) =
                match (holder(definition, was, is_instance), claimed.insert(was, name)) {
                    (Some(other), _) => (other, "a processor still has that name"),
                    (None, Some(other)) => (other, "this processor has the same `was`"),
                    (None, None) => continue,
                };
            let message = format!("`{name}` cannot take over the state and queues of `{was}`");
            let finding = Diagnostic::error(Code::BadValue, message).at(was.span());
            cx.report(finding.related(other.span(), label));
        }
    }
}

/// The processor, or else the instance, that is called `path` now.
fn holder<'a>(definition: &'a Definition, path: &str, is_instance: bool) -> Option<&'a Name> {
    if let Some((instance, rest)) = path.split_once('/') {
        return holder(definition.instances.get(instance)?, rest, is_instance);
    }
    let (name, entry) = definition.flow.processors.get_key_value(path)?;
    (matches!(entry.kind, EntryKind::Use(_)) == is_instance).then_some(name)
}

/// Gives the `steps` of an `instance` the names that its `was` implies. `cx` is of the flow around it.
pub(super) fn follow(used: &Use, instance: &Name, cx: &Context, steps: &mut [Step]) {
    let within = |full_name: &str| full_name[instance.len() + 1..].to_owned();
    match &used.was {
        None => {}
        Some(Was::Instance(was)) => {
            for step in steps {
                let names = std::iter::once(&**step.name).chain(&step.was);
                let earlier = names.map(|name| format!("{}{was}/{}", cx.prefix, within(name)));
                let earlier: Vec<_> = earlier.collect();
                step.was.extend(earlier);
                step.was.truncate(MAX_EARLIER_NAMES);
            }
        }
        Some(Was::Steps(moved)) => {
            let names: Vec<_> = steps.iter().map(|step| within(step.name)).collect();
            let numbers: HashMap<_, _> = names.iter().map(String::as_str).zip(0..).collect();
            for (name, was) in moved {
                if let Some(&number) = numbers.get(name.as_str()) {
                    steps[number].was.push(format!("{}{was}", cx.prefix));
                    continue;
                }
                let message = format!("`{instance}` has no step {}", quoted(name));
                let finding = Diagnostic::error(Code::BadValue, message)
                    .at(name.span())
                    .help("write `STEP: EARLIER_NAME` for each step that moved into the sub-flow");
                cx.report(finding.suggest(cx.likely(name, names.iter().map(String::as_str))));
            }
        }
    }
}
