//! Turns each processor into a step, and finds what is wrong with it taken alone.

use foldhash::{HashSet, HashSetExt};
use schemars::SchemaGenerator;

use super::graph::{Known, Step};
use crate::flow::definition::{PROCESSOR_KEYS, Processor};
use crate::flow::read::{Context, Here};
use crate::flow::words::{closest, quoted};
use crate::flow::{Code, Definition, Diagnostic, Name, Severity, Spanned};
use crate::model::{COMPUTED_ATTRIBUTES, CORE_ATTRIBUTES};
use crate::processor::{Effect, ProcessorType, Registry, Relationship, Role, Spec};

/// The longest name of a flow, a processor or a route, in characters.
const MAX_NAME_CHARS: usize = 128;
/// How the type of a step starts that `import` left for its user to replace.
pub(crate) const NOT_IMPORTED: &str = "nifi.";

pub(super) fn step<'a>(
    definition: &Definition,
    registry: &Registry,
    name: &'a Name,
    written: &'a Spanned<Processor>,
    entry: &'a Here,
) -> Step<'a> {
    let cx = &*definition.root.cx;
    let properties = definition.properties(name, written);
    let guesses = cx.guesses_of_attributes();
    let (known, sure) = properties.watching(|properties| {
        let kind = written.kind.sure()?;
        if let Some(theirs) = kind.strip_prefix(NOT_IMPORTED) {
            let message = format!("`{name}` is NiFi's {theirs}, which was not carried over");
            let finding = Diagnostic::error(Code::NotImported, message)
                .at(written.kind.span())
                .help("replace it with processors that do the same work");
            cx.report(written.description.iter().fold(finding, Diagnostic::note));
            return None;
        }
        let Some(found) = registry.get(kind) else {
            let message = format!("there is no processor type {}", quoted(kind));
            let finding = Diagnostic::error(Code::UnknownProcessorType, message)
                .at(written.kind.span())
                .help("`flowfile processors` lists the types");
            cx.report(finding.suggest(closest(kind, registry.types().map(|it| it.name))));
            return None;
        };
        // Properties in the wrong place have a finding, and are not also reported as missing.
        let is_misplaced = written.sure().is_none()
            && (has_stray_property(entry, found) || written.properties.is_none());
        let config = cx.muted(is_misplaced, || (found.read)(properties))?;
        Some(Known { type_name: found.name, spec: config.spec(), config })
    });
    let is_misread = written.sure().is_none() || !sure && has_stray_setting(&properties, name);
    let is_read = known.is_some() && written.sure().is_some();
    let is_sure_of_attributes = is_read && cx.guesses_of_attributes() == guesses;
    let sure = sure && is_read;
    if let Some(known) = &known {
        if sure {
            for finding in known.config.findings() {
                cx.report(finding.or_at(properties.heading()));
            }
        }
        check_relationships(cx, &known.spec, name);
        check_effects(cx, &known.spec, name);
        if known.spec.role == Role::Source
            && let Some(first) = written.requires.keys().next()
        {
            let message =
                format!("`{name}` is a source, so it has no input and cannot have `requires`");
            let help = "to promise attributes on its output, use `provides`";
            cx.report(Diagnostic::error(Code::BadValue, message).at(first.span()).help(help));
        }
    }
    let was = written.was.iter().map(|was| format!("{}{was}", cx.prefix)).collect();
    Step {
        was,
        entry: Some(entry),
        sure,
        is_sure_of_attributes,
        is_misread,
        ..Step::new(name, written, known)
    }
}

/// Whether a property is written beside `type`. If so, its finding gets a help that says where to put it.
fn has_stray_property(entry: &Here, kind: &ProcessorType) -> bool {
    let cx = &entry.cx;
    if cx.is_full() {
        return false;
    }
    let schema = (kind.schema)(&mut SchemaGenerator::default()).to_value();
    let is_stray = |(key, _): &(Name, Here)| {
        let help = format!("`{key}` is a property of {}: put it under `properties`", kind.name);
        schema["properties"].get(key.as_str()).is_some() && cx.explain_stray(key.span(), &help)
    };
    entry.entries().into_iter().filter(is_stray).count() > 0
}

/// The same for a key of the processor itself that stands among its properties.
fn has_stray_setting(properties: &Here, step: &Name) -> bool {
    let is_stray = |(key, _): &(Name, Here)| {
        let help = format!("`{key}` is not a property: put it beside the `type` of `{step}`");
        PROCESSOR_KEYS.contains(&key.as_str()) && properties.cx.explain_stray(key.span(), &help)
    };
    properties.entries().into_iter().filter(is_stray).count() > 0
}

/// Keeps out of a name the `signs` that would make a queue's name ambiguous.
pub(super) fn check_name(cx: &Context, name: &Name, what: &str, signs: &str) {
    let why = match name.chars().find(|c| signs.contains(*c) || c.is_control()) {
        _ if name.sure().is_none() => return,
        Some(sign) => format!("it holds {}", quoted(&sign.to_string())),
        None if name.trim().is_empty() => "it is blank".into(),
        None if name.chars().count() > MAX_NAME_CHARS => {
            format!("it is longer than {MAX_NAME_CHARS} characters")
        }
        None => return,
    };
    let message = format!("{} cannot be the name of a {what}: {why}", quoted(name));
    let finding = Diagnostic::error(Code::BadValue, message).at(name.span());
    cx.report(finding.note("queues are named `FLOW/PROCESSOR.RELATIONSHIP:PROCESSOR`"));
}

/// The names of routes, which users choose.
fn check_relationships(cx: &Context, spec: &Spec, step: &Name) {
    use Relationship as R;
    let mut seen = HashSet::new();
    // Backwards, so that of two with one name the route is blamed, not the built-in one after it.
    for name in spec.relationships.iter().rev().map(|relationship| &relationship.name) {
        let is_written = name.span().written().is_some();
        let reserved = [R::FAILURE, R::INVALID, R::ORIGINAL, R::UNMATCHED].contains(&name.as_str());
        if !seen.insert(name) || reserved && is_written {
            let message =
                format!("`{name}` cannot be the name of a route: that name has its own meaning");
            cx.report(Diagnostic::error(Code::BadValue, message).at(name.span().or(step.span())));
        } else if is_written {
            check_name(cx, name, "route", "/:");
        }
    }
}

/// Changes that a FlowFile would ignore.
fn check_effects(cx: &Context, spec: &Spec, step: &Name) {
    for effect in spec.relationships.iter().flat_map(|relationship| &relationship.effects) {
        let (name, message) = match effect {
            Effect::Remove(name) if is_permanent(name) => {
                (name, format!("`{name}` cannot be deleted: every FlowFile has it"))
            }
            Effect::Remove(_) | Effect::Prove(_) => continue,
            Effect::Set(name, _) | Effect::MaySet(name, _) | Effect::Compute(name, _) => {
                match name.as_str() {
                    "" => (name, "an attribute needs a name".into()),
                    _ if is_fixed(name) => {
                        (name, format!("`{name}` cannot be set: the engine sets it"))
                    }
                    _ => continue,
                }
            }
        };
        let finding = Diagnostic::new(attribute_severity(cx), Code::BadValue, message);
        cx.report(finding.at(name.span().or(step.span())));
    }
}

/// How much a finding about attributes matters in this flow.
pub(super) fn attribute_severity(cx: &Context) -> Severity {
    if cx.lenient.get() { Severity::Warning } else { Severity::Error }
}

/// Whether no processor can set this attribute.
pub(super) fn is_fixed(name: &str) -> bool {
    name == "uuid" || COMPUTED_ATTRIBUTES.contains(&name)
}

/// Whether no processor can remove this attribute.
pub(super) fn is_permanent(name: &str) -> bool {
    is_fixed(name) || CORE_ATTRIBUTES.iter().any(|(core, _)| *core == name)
}
