//! Checks each output against the processor's [`Spec`](super::Spec) in debug builds. The checker's proof rests on
//! those declarations, so every test of a flow is also a test of them.

use super::fragments::SKIPPED_LINES;
use super::records::PLACES;
use super::wiring::Wiring;
use super::{Effect, Gives, Route, Start, formulas};
use crate::expr::Mode;
use crate::model::FlowFile;
use crate::record::SCHEMA;

/// Attributes that only the engine reads, so that no processor declares them.
pub(crate) const FOR_THE_ENGINE: [&str; 4] = [formulas::MARK, SCHEMA, PLACES, SKIPPED_LINES];

/// # Panics
/// In a debug build, if `output` is not what `route` declares that it makes of `input`.
#[inline]
pub(crate) fn assert_declared(
    wiring: &Wiring,
    input: Option<&FlowFile>,
    output: &FlowFile,
    route: Route,
) {
    if cfg!(debug_assertions)
        && let Some(breach) = breach(wiring, input, output, route)
    {
        let relationship = &wiring.spec.relationships[route.0].name;
        panic!("{} broke its spec on `{relationship}`: {breach}", wiring.type_name);
    }
}

fn breach(
    wiring: &Wiring,
    input: Option<&FlowFile>,
    output: &FlowFile,
    route: Route,
) -> Option<String> {
    let declared = &wiring.spec.relationships[route.0];
    let effects = &declared.effects;
    for (at, effect) in effects.iter().enumerate() {
        let name = effect.attribute();
        let value = output.get(name);
        let before = input.and_then(|input| input.get(name));
        let holds = match effect {
            Effect::Set(_, ty) => value.is_some_and(|text| ty.admits(&text)),
            Effect::MaySet(_, ty) => value == before || value.is_none_or(|text| ty.admits(&text)),
            Effect::Compute(..) => value.is_some(),
            Effect::Remove(_) => value.is_none() || FlowFile::default().get(name).is_some(),
            Effect::Prove(_) => value.is_some() || wiring.mode == Mode::Lenient,
        };
        if !holds && effects[at + 1..].iter().all(|later| later.attribute() != name) {
            return Some(format!("`{name}` is not as declared"));
        }
    }
    let input =
        input.filter(|_| matches!(declared.start, Start::Input) && declared.held.is_none())?;
    if matches!(declared.gives, Gives::Same) && input.content != output.content {
        return Some("it changed the content".into());
    }
    let changes = |name: &str| {
        effects.iter().any(|it| it.attribute() == name && !matches!(it, Effect::Prove(_)))
    };
    let mut spans = Vec::new();
    let added = output.attributes.changes_from(&input.attributes, &mut spans);
    // Without spans, all of the input's were kept.
    let dropped = input.attributes.iter().take_while(|_| !spans.is_empty());
    let added = added.filter_map(|(name, _)| str::from_utf8(name).ok());
    let names = added.chain(dropped.map(|(name, _)| name));
    let mut changed =
        names.filter(|name| input.attributes.get(name) != output.attributes.get(name));
    changed
        .find(|name| !changes(name) && !FOR_THE_ENGINE.contains(name))
        .map(|name| format!("it changed `{name}`"))
}
