//! The JSON that flow definitions, registry snapshots and `flow.json` share.

use serde_json::Value;

use super::not_a_flow;
use crate::flow::words::quoted;
use crate::import::Unreadable;
use crate::import::canvas::{
    Canvas, Component, Connection, Group, Parameter, ParameterContext, Property, Queue, Retry, Role,
};
use crate::import::syntax::{expression, units};

/// NiFi's limits for back pressure, which are ours too.
const DEFAULT_COUNT: u64 = 10_000;
const DEFAULT_BYTES: u64 = 1 << 30;

pub(super) fn canvas(file: &Value) -> Result<Canvas, Unreadable> {
    let content = &file["content"];
    let holders = [file, &content["flowSnapshot"], content, &file["versionedFlowSnapshot"]];
    let mut found = holders.into_iter().flat_map(|holder| {
        [&holder["flowContents"], &holder["rootGroup"]].map(|root| (holder, root))
    });
    // The first registries stored the group alone.
    let bare = || [content, file].into_iter().find(|it| it["componentType"] == "PROCESS_GROUP");
    let found = found.find(|(_, root)| root.is_object()).or_else(|| Some((file, bare()?)));
    let (holder, root) =
        found.ok_or_else(|| not_a_flow("it has no `flowContents` or `rootGroup`"))?;
    let mut builder =
        CanvasBuilder { is_whole: holder["rootGroup"].is_object(), ..CanvasBuilder::default() };
    builder.group(root, None)?;
    for service in items(&holder["controllerServices"]) {
        builder.add(service, Role::Service, 0);
    }
    for (group, written) in std::mem::take(&mut builder.connections) {
        builder.connect(group, written)?;
    }
    let mut canvas = builder.canvas;
    if !canvas.components.iter().any(|it| it.role == Role::Processor) {
        return Err(Unreadable("it is a NiFi flow with no processors".into()));
    }
    // A registry may fill in `false` where an older NiFi said nothing.
    let mut all: Vec<_> = canvas.components.iter_mut().flat_map(|it| &mut it.properties).collect();
    if all.iter().all(|it| it.is_dynamic != Some(true)) {
        all.iter_mut().for_each(|it| it.is_dynamic = None);
    }
    canvas.contexts = items(&holder["parameterContexts"]).map(context).collect();
    let external = items(&holder["externalControllerServices"]);
    canvas.external = external.map(|it| (text(&it["identifier"]), text(&it["name"]))).collect();
    Ok(canvas)
}

#[derive(Default)]
struct CanvasBuilder<'a> {
    canvas: Canvas,
    /// Whether the root group is that of a whole NiFi instance. Its ports are all site-to-site ports.
    is_whole: bool,
    /// Each with its group. They are read last, when all their ends are known.
    connections: Vec<(usize, &'a Value)>,
}

impl<'a> CanvasBuilder<'a> {
    fn group(&mut self, written: &'a Value, parent: Option<usize>) -> Result<(), Unreadable> {
        let at = self.canvas.groups.len();
        let name = text(&written["name"]);
        let variables = written["variables"].as_object().into_iter().flatten();
        self.canvas.groups.push(Group {
            name: name.clone(),
            comments: text(&written["comments"]),
            parent,
            context: written["parameterContextName"].as_str().map(Into::into),
            variables: variables.map(|(name, value)| (name.clone(), text(value))).collect(),
        });
        let is_set =
            |key: &str, default: &str| written[key].as_str().is_some_and(|it| it != default);
        let gate = |role, is_gate| if is_gate { Role::UnsupportedPort } else { role };
        let one_by_one = is_set("flowFileConcurrency", "UNBOUNDED");
        let in_batches = one_by_one && is_set("flowFileOutboundPolicy", "STREAM_WHEN_AVAILABLE");
        for (key, role, kind) in [
            ("processors", Role::Processor, ""),
            ("controllerServices", Role::Service, ""),
            ("inputPorts", gate(Role::InputPort, one_by_one), "InputPort"),
            ("outputPorts", gate(Role::OutputPort, in_batches), "OutputPort"),
            ("funnels", Role::Funnel, "Funnel"),
        ] {
            if !written[key].is_array() && !written[key].is_null() {
                return Err(not_a_flow(&format!(
                    "the `{key}` of {} are not a list",
                    quoted(&name)
                )));
            }
            for item in items(&written[key]) {
                let is_public = text(&item["allowRemoteAccess"]) == "true"
                    || self.is_whole && at == 0 && key.ends_with("Ports");
                let component = self.add(item, gate(role, is_public), at);
                if !kind.is_empty() {
                    component.class = kind.into();
                } else if component.class.is_empty() {
                    let why = format!("one of the `{key}` of {} has no `type`", quoted(&name));
                    return Err(not_a_flow(&why));
                }
            }
        }
        for remote in items(&written["remoteProcessGroups"]) {
            let urls = text(&remote["targetUris"]);
            let urls = if urls.is_empty() { text(&remote["targetUri"]) } else { urls };
            let url = Property { key: "URLs".into(), value: Some(urls), ..Property::default() };
            let lists = [("inputPorts", "RemoteInputPort"), ("outputPorts", "RemoteOutputPort")];
            for (key, kind) in lists {
                for port in items(&remote[key]) {
                    let port = self.add(port, Role::UnsupportedPort, at);
                    port.class = kind.into();
                    port.properties = vec![url.clone()];
                }
            }
        }
        self.connections.extend(items(&written["connections"]).map(|it| (at, it)));
        for child in items(&written["processGroups"]) {
            let is_empty = |key: &str| items(&child[key]).next().is_none();
            let is_versioned = child["versionedFlowCoordinates"].is_object();
            // Such a group is only a link to a flow in a registry.
            if is_versioned && is_empty("processors") && is_empty("processGroups") {
                self.add(child, Role::Processor, at).class = "VersionedGroup".into();
            }
            self.group(child, Some(at))?;
        }
        Ok(())
    }

    fn add(&mut self, written: &Value, role: Role, group: usize) -> &mut Component {
        let canvas = &mut self.canvas;
        let at = canvas.components.len();
        // A port is connected from the group around its own too.
        let is_port = !matches!(role, Role::Processor | Role::Service | Role::Funnel);
        let outer = canvas.groups[group].parent.filter(|_| is_port);
        let keys = ["identifier", "instanceIdentifier", "id"];
        for id in keys.iter().filter_map(|it| written[it].as_str()) {
            for scope in [Some(group), outer, None] {
                canvas.ids.entry((scope, id.into())).or_insert(at);
            }
        }
        canvas.components.push(component(written, role, group));
        &mut canvas.components[at]
    }

    fn connect(&mut self, group: usize, written: &Value) -> Result<(), Unreadable> {
        let [from, to] = ["source", "destination"].map(|key| {
            let end = &written[key];
            let mut ids =
                ["instanceIdentifier", "id"].into_iter().filter_map(|it| end[it].as_str());
            let is_wired = |at: &usize| self.canvas.components[*at].role != Role::Service;
            ids.find_map(|id| self.canvas.find(group, id).filter(is_wired)).unwrap_or_else(|| {
                self.add(end, Role::UnsupportedPort, group).class = "MissingComponent".into();
                self.canvas.components.len() - 1
            })
        });
        let setting = |key: &str, read: fn(&str) -> Option<u64>, default: u64| {
            let value = text(&written[key]);
            let invalid =
                || Unreadable(format!("a connection has an invalid `{key}`: {}", quoted(&value)));
            let number =
                if value.is_empty() { Ok(default) } else { read(&value).ok_or_else(invalid) };
            number.map(|number| (number != default).then_some(number))
        };
        let queue = Queue {
            name: Some(text(&written["name"])).filter(|name| !name.trim().is_empty()),
            max_count: setting("backPressureObjectThreshold", |it| it.parse().ok(), DEFAULT_COUNT)?,
            max_bytes: setting("backPressureDataSizeThreshold", units::bytes, DEFAULT_BYTES)?,
            expiry_ms: setting("flowFileExpiration", units::millis, 0)?,
            prioritizers: texts(&written["prioritizers"]),
        };
        let relationships = texts(&written["selectedRelationships"]);
        self.canvas.connections.push(Connection { from, to, relationships, queue });
        Ok(())
    }
}

fn component(written: &Value, role: Role, group: usize) -> Component {
    let of = |key: &str| text(&written[key]);
    let descriptors = &written["propertyDescriptors"];
    let properties = written["properties"].as_object().into_iter().flatten();
    let is_event_driven = written["schedulingStrategy"] == "EVENT_DRIVEN";
    let major =
        text(&written["bundle"]["version"]).split('.').next().and_then(|it| it.parse().ok());
    let yields = written["backoffMechanism"] == "YIELD_PROCESSOR";
    Component {
        role,
        name: of("name"),
        class: of("type"),
        is_recent: major.is_some_and(|it: u32| it > 1),
        group,
        comments: of("comments"),
        properties: properties.map(|(key, it)| property(key, it, &descriptors[key])).collect(),
        annotation: of("annotationData"),
        is_disabled: role == Role::Processor && written["scheduledState"] == "DISABLED",
        is_cron: written["schedulingStrategy"] == "CRON_DRIVEN",
        period: if is_event_driven { String::new() } else { of("schedulingPeriod") },
        concurrency: of("concurrentlySchedulableTaskCount").parse().unwrap_or(1),
        penalty: of("penaltyDuration"),
        terminated: texts(&written["autoTerminatedRelationships"]),
        retry: Retry {
            relationships: texts(&written["retriedRelationships"]),
            count: of("retryCount").parse().unwrap_or(10),
            backoff: of(if yields { "yieldDuration" } else { "penaltyDuration" }),
            max_backoff: of("maxBackoffPeriod"),
        },
    }
}

/// Discards a sensitive value, so that no later code can write it.
fn property(key: &str, value: &Value, descriptor: &Value) -> Property {
    let flag = |name: &str| text(&descriptor[name]).parse::<bool>().ok();
    let mut value = (!value.is_null()).then(|| text(value));
    let is_sensitive =
        flag("sensitive") == Some(true) || value.as_deref().is_some_and(is_encrypted);
    if let Some(value) = value.as_mut().filter(|it| is_sensitive && !expression::is_reference(it)) {
        value.clear();
    }
    let label = text(&descriptor["displayName"]);
    Property { key: key.into(), label, value, is_sensitive, is_dynamic: flag("dynamic") }
}

fn context(written: &Value) -> (String, ParameterContext) {
    let parameter = |it: &Value| {
        let value = (!it["value"].is_null()).then(|| text(&it["value"]));
        let is_sensitive = it["sensitive"] == true || value.as_deref().is_some_and(is_encrypted);
        let value = value.filter(|_| !is_sensitive);
        let description = text(&it["description"]);
        (text(&it["name"]), Parameter { value, is_sensitive, description })
    };
    let parameters = items(&written["parameters"]).map(parameter).collect();
    let inherits = texts(&written["inheritedParameterContexts"]);
    (text(&written["name"]), ParameterContext { parameters, inherits })
}

fn is_encrypted(value: &str) -> bool {
    value.starts_with("enc{") && value.ends_with('}')
}

/// The items of a list, or the values of an object.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    let values = value.as_object().into_iter().flat_map(|object| object.values());
    value.as_array().into_iter().flatten().chain(values)
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn texts(value: &Value) -> Vec<String> {
    let mut seen = foldhash::HashSet::default();
    items(value).map(text).filter(|it| !it.is_empty() && seen.insert(it.clone())).collect()
}
