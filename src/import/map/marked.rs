//! A step that could not be converted. It keeps its connections and its settings.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::check::NOT_IMPORTED;
use crate::import::canvas::{Component, Property};
use crate::import::mapping::Mapping;
use crate::import::parameters::Parameters;
use crate::import::properties::{Properties, is_hidden, label};
use crate::import::syntax::expression;
use crate::import::yaml::{Yaml, map};

/// How far services that use other services are followed.
const MAX_DEPTH: usize = 3;

/// A password in a URL or a connection string, and what comes before it.
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)([?&;](?:password|pwd)=)[^&;\s$#]+|(://[^/:@\s]*:)[^/@\s$#]+(@)")
        .expect("it compiles")
});

pub(super) fn of(p: &Properties, why: String) -> Mapping {
    let component = p.component;
    let mut mapping = Mapping::default();
    let mut properties = settings(component, p.parameters, 0);
    properties.set("Advanced", Some(component.annotation.trim()).filter(|it| !it.is_empty()));
    let step = mapping.step(&format!("{NOT_IMPORTED}{}", component.kind()), properties);
    let connected = p.node.graph.leaving(p.node.index).map(|edge| &edge.relationship);
    for name in connected.chain(&component.terminated).collect::<IndexSet<_>>() {
        mapping.same(step, &[name]);
    }
    mapping.steps[step].description = Some(format!("Not carried over: {why}."));
    mapping.steps[step].settings = map! {
        "schedule" => super::running::schedule(component, &component.period).ok(),
        "concurrency" => Some(component.concurrency).filter(|it| *it > 1),
    };
    Mapping { refusal: Some(why), ..mapping }
}

fn settings(component: &Component, parameters: &Parameters, depth: usize) -> Yaml {
    let setting = |property: &Property| {
        let value = property.value.as_deref()?;
        let is_secret = property.is_sensitive || is_hidden(&property.key) && !value.contains("${");
        Some(match parameters.canvas.service(component.group, value) {
            Some(service) => map! {
                "service" => service.kind(),
                "name" => service.name.as_str(),
                "properties" => (depth < MAX_DEPTH).then(|| settings(service, parameters, depth + 1)),
            },
            None if is_secret && expression::is_reference(value) => {
                parameters.renamed(component.group, value, true).into()
            }
            None if is_secret => "(sensitive)".into(),
            None => {
                let value = PASSWORD.replace_all(value, "${1}${2}(sensitive)${3}");
                parameters.template(component.group, &value, true).replace("\r\n", "\n").into()
            }
        })
    };
    // Two properties may have the same label.
    let mut seen = IndexSet::new();
    let name = |it: &Property| {
        let is_new = seen.insert(label(it).to_owned());
        let name = if is_new { label(it).into() } else { format!("{} ({})", it.key, seen.len()) };
        (name, setting(it))
    };
    component.properties.iter().map(name).collect()
}
