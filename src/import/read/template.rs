//! The XML templates of NiFi 1.

use serde_json::{Map, Value, json};

use super::not_a_flow;
use super::xml::Element;
use crate::flow::words::quoted;
use crate::import::Unreadable;

/// The elements that are lists in a flow definition, however often they occur.
const LISTS: [&str; 12] = [
    "processGroups",
    "remoteProcessGroups",
    "processors",
    "controllerServices",
    "inputPorts",
    "outputPorts",
    "funnels",
    "connections",
    "selectedRelationships",
    "autoTerminatedRelationships",
    "retriedRelationships",
    "prioritizers",
];

/// Converts the template `root` to a flow definition.
pub(super) fn definition(root: &Element) -> Result<Value, Unreadable> {
    if root.name == "flowController" {
        let advice = "import the `flow.json.gz` beside it, or download the flow definition";
        return Err(Unreadable(format!("the `flow.xml` format is not supported; {advice}")));
    }
    let snippet = root.child("snippet").filter(|_| root.name == "template");
    let why = format!("its root is {}, not a `template` with a `snippet`", quoted(&root.name));
    let mut group = Map::new();
    fill(&mut group, snippet.ok_or_else(|| not_a_flow(&why))?);
    group.insert("name".into(), root.text_of("name").into());
    group.insert("comments".into(), root.text_of("description").into());
    Ok(json!({"flowContents": group}))
}

fn value(element: &Element) -> Value {
    if element.children.is_empty() {
        return element.text.as_str().into();
    }
    let mut object = Map::new();
    fill(&mut object, element);
    object.into()
}

fn fill(object: &mut Map<String, Value>, element: &Element) {
    for child in &element.children {
        let entries = || {
            let entry = |it: &Element| {
                Some((it.text_of("key")?.to_owned(), it.child("value").map_or(Value::Null, value)))
            };
            Value::Object(child.all("entry").filter_map(entry).collect())
        };
        let (key, value) = match child.name.as_str() {
            "config" | "contents" => {
                fill(object, child);
                continue;
            }
            "relationships" => {
                let flags = [
                    ("autoTerminate", "autoTerminatedRelationships"),
                    ("retry", "retriedRelationships"),
                ];
                for (_, list) in flags.iter().filter(|it| child.text_of(it.0) == Some("true")) {
                    push(object, list, child.text_of("name").into());
                }
                continue;
            }
            list if LISTS.contains(&list) => {
                push(object, list, value(child));
                continue;
            }
            "descriptors" => ("propertyDescriptors", entries()),
            key @ ("properties" | "variables") => (key, entries()),
            "state" => ("scheduledState", value(child)),
            "flowfileConcurrency" => ("flowFileConcurrency", value(child)),
            "flowfileOutboundPolicy" => ("flowFileOutboundPolicy", value(child)),
            key => (key, value(child)),
        };
        object.insert(key.into(), value);
    }
}

fn push(object: &mut Map<String, Value>, list: &str, item: Value) {
    if let Value::Array(items) = object.entry(list).or_insert(json!([])) {
        items.push(item);
    }
}
