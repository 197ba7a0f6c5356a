//! Lines that are indented to the wrong depth, and still make valid YAML.
//!
//! Such a mistake moves a key into another block, so the rest of the file would be misread. As
//! with a syntax error, the mistake is reported and nothing else is checked.

use foldhash::HashSet;

use super::definition::PROCESSOR_KEYS;
use super::read::Here;
use super::sub_flow::USE_KEYS;
use super::words::quoted;
use super::{Code, Diagnostic, Name};

/// The keys that stand one level above or below their place.
pub(super) fn mistakes(root: &Here) -> Vec<Diagnostic> {
    let processors = root.get("processors").map(|block| block.entries()).unwrap_or_default();
    let mut findings = Vec::new();
    let mut owner: Option<&Name> = None;
    for (name, entry) in &processors {
        let is_setting = keys().any(|key| key == name.as_str()) && !is_step(entry);
        match owner.filter(|_| is_setting) {
            Some(owner) => findings.push(
                mistake(name, "is indented as if it were a processor")
                    .related(owner.span(), "it probably belongs to this one")
                    .help(format!("indent it further than {}", quoted(owner))),
            ),
            None => owner = Some(name),
        }
    }

    let connections = root.get("connections").map(|block| block.items()).unwrap_or_default();
    let ends = connections.iter().flat_map(|it| [it.get("from"), it.get("to")]).flatten();
    let ends: Vec<_> = ends.collect();
    let mut undeclared: HashSet<_> =
        ends.iter().filter_map(|end| end.node.text()?.split('.').next()).collect();
    let ports = ["inputs", "outputs"].into_iter().filter_map(|block| root.get(block));
    let ports: Vec<_> = ports.flat_map(|block| block.entries()).collect();
    for (name, _) in processors.iter().chain(&ports) {
        undeclared.remove(name.as_str());
    }
    undeclared.retain(|name| keys().all(|key| key != *name));
    if !undeclared.is_empty() {
        let outside = root.entries().into_iter().filter(|(_, it)| is_step(it));
        let inside = processors.iter().flat_map(|(_, entry)| entry.entries());
        let misplaced =
            outside.chain(inside).filter(|(name, _)| undeclared.contains(name.as_str()));
        findings.extend(misplaced.map(|(name, _)| {
            mistake(&name, "is connected as a processor, but is not indented as one")
                .help("line it up with the other names under `processors`")
        }));
    }

    // These common names of parameters would be read as slips for `inputs` and `outputs`.
    let is_declared = |name| root.get("parameters").is_some_and(|all| all.get(name).is_some());
    for name in ["input", "output"] {
        if let Some(entry) = root.get(name).filter(|_| !is_declared(name))
            && root.cx.source.written(root.node.span).contains(&format!("#{{{name}}}"))
        {
            let key = Name::new(name.into(), entry.heading());
            let finding = mistake(&key, "is used as a parameter, but is not indented as one");
            findings.push(finding.help("indent it one level under `parameters`"));
        }
    }
    findings
}

fn keys() -> impl Iterator<Item = &'static str> {
    PROCESSOR_KEYS.into_iter().chain(USE_KEYS)
}

fn is_step(entry: &Here) -> bool {
    entry.get("type").or_else(|| entry.get("use")).is_some()
}

fn mistake(key: &Name, what: &str) -> Diagnostic {
    Diagnostic::error(Code::UnknownKey, format!("{} {what}", quoted(key))).at(key.span())
}
