//! A step that is not carried over. It keeps its place, its connections and its settings.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use crate::check::NOT_IMPORTED;
use crate::import::canvas::{Component, Property};
use crate::import::mapping::Mapping;
use crate::import::parameters::Parameters;
use crate::import::properties::{is_hidden, label};
use crate::import::surroundings::Surroundings;
use crate::import::yaml::{Yaml, map};

/// How far services that use other services are followed.
const MAX_DEPTH: usize = 3;

/// A password in a URL or a connection string, and what comes before it.
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)([?&;](?:password|pwd)=)[^&;\s$#]+|(://[^/:@\s]*:)[^/@\s$#]+(@)")
        .expect("it compiles")
});

pub(super) fn of(place: Surroundings, parameters: &Parameters, why: String) -> Mapping {
    let component = place.graph.nodes[place.node].component;
    let mut mapping = Mapping::default();
    let mut properties = settings(component, parameters, 0);
    properties.set("Advanced", Some(component.annotation.trim()).filter(|it| !it.is_empty()));
    let step = mapping.step(&format!("{NOT_IMPORTED}{}", component.kind()), properties);
    let connected = place.graph.leaving(place.node).map(|edge| &edge.relationship);
    for name in connected.chain(&component.terminated).collect::<IndexSet<_>>() {
        mapping.same(step, &[name]);
    }
    mapping.steps[step].settings = vec![
        ("description", format!("Not carried over: {why}.").into()),
        ("schedule", super::running::schedule(component, &component.period).unwrap_or_default()),
        ("concurrency", Some(component.concurrency).filter(|it| *it > 1).into()),
    ];
    Mapping { refusal: Some(why), ..mapping }
}

fn settings(component: &Component, parameters: &Parameters, depth: usize) -> Yaml {
    let setting = |property: &Property| {
        let value = property.value.as_deref()?;
        let is_reference = value.starts_with("#{") && value.find('}') == Some(value.len() - 1);
        let is_secret = property.is_sensitive || is_hidden(&property.key) && !value.contains("${");
        Some(match parameters.canvas.service(component.group, value) {
            Some(service) => map! {
                "service" => service.kind(),
                "name" => service.name.as_str(),
                "properties" => (depth < MAX_DEPTH).then(|| settings(service, parameters, depth + 1)),
            },
            None if is_secret && is_reference => {
                parameters.renamed(component.group, value, true).into()
            }
            None if is_secret => "(sensitive)".into(),
            None => {
                let value = PASSWORD.replace_all(value, "${1}${2}(sensitive)${3}");
                parameters.template(component.group, &value, true).replace("\r\n", "\n").into()
            }
        })
    };
    // Two may have one label.
    let mut seen = IndexSet::new();
    let name = |it: &'_ Property| match seen.insert(label(it).to_owned()) {
        true => (label(it).to_owned(), setting(it)),
        false => (format!("{} ({})", it.key, seen.len()), setting(it)),
    };
    component.properties.iter().map(name).collect()
}
