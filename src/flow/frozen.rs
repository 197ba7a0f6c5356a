//! A version of a flow as the store keeps it: complete in itself, and without secrets.
//!
//! It is written from the tree and not copied from the file, since a comment may hold a password.
//! A password may also be typed where no secret is declared, and `redact` takes those out.

mod redact;

use std::collections::BTreeSet;
use std::rc::Rc;

use bincode::{Decode, Encode};
use foldhash::{HashMap, HashSet};

use super::parameters::{ParameterType, Value, references};
use super::yaml::{Kind, Node};
use super::{Definition, Options, Source, Span};
use crate::model::AttrType;

/// What stands in the place of a secret.
pub(super) const HIDDEN: &str = "hidden";

#[derive(Clone, PartialEq, Encode, Decode)]
pub(crate) struct Frozen {
    /// The absolute path of its file.
    file: String,
    /// YAML, with each parameter's value as its default.
    text: String,
    /// The values that came from outside the flow, whose paths start at the working directory.
    given: Vec<(String, String)>,
}

/// What a version says of one processor: enough to know it again under another name.
pub(crate) struct Sketch {
    pub name: String,
    pub kind: String,
    /// As they are written, with no parameter filled in. The order of a map's keys does not count.
    pub properties: serde_yaml::Value,
    /// The processors that it is connected to.
    pub feeds: BTreeSet<String>,
}

impl Frozen {
    /// What to check, to get the flow back.
    pub fn thaw(&self) -> (Source, Options) {
        let parameters = self.given.iter().cloned().collect();
        (Source::new(&self.file, &self.text), Options { parameters, ..Options::default() })
    }

    /// Its processors, in the order of the file.
    pub fn processors(&self) -> Vec<Sketch> {
        let flow: serde_yaml::Value = serde_yaml::from_str(&self.text).unwrap_or_default();
        let mut feeds: HashMap<&str, BTreeSet<String>> = HashMap::default();
        for connection in flow["connections"].as_sequence().into_iter().flatten() {
            let [from, to] = ["from", "to"].map(|key| connection[key].as_str().unwrap_or_default());
            let from = from.split_once('.').map_or(from, |(processor, _)| processor);
            feeds.entry(from).or_default().insert(to.into());
        }
        let all = flow["processors"].as_mapping().into_iter().flatten();
        all.map(|(name, processor)| {
            let name = name.as_str().unwrap_or_default();
            Sketch {
                name: name.into(),
                kind: processor["type"].as_str().unwrap_or_default().into(),
                properties: processor["properties"].clone(),
                feeds: feeds.remove(name).unwrap_or_default(),
            }
        })
        .collect()
    }
}

impl Definition {
    /// Call it once every processor's properties have been read, since that marks the secrets.
    pub fn freeze(&self) -> Frozen {
        let cx = &self.root.cx;
        let mut given = Vec::new();
        let secrets = &cx.secrets.borrow();
        let mut writer = Writer { text: String::new(), secrets, hidden: HashSet::default() };
        if let Kind::Map(entries) = &self.root.node.kind {
            writer.entries(entries.iter().filter(|(key, _)| key.text() != Some("parameters")), 0);
        }
        let Writer { mut text, hidden, .. } = writer;
        text += "\nparameters:";
        for (name, parameter) in cx.parameters.get().into_iter().flatten() {
            let Value::Given { text: value, outside } = &parameter.value else { continue };
            let is_secret = parameter.kind == ParameterType::Secret || hidden.contains(name);
            let (kind, value) = match parameter.kind {
                _ if is_secret => ("string", HIDDEN),
                ParameterType::Int => ("int", value.as_str()),
                ParameterType::Bool => ("bool", value.as_str()),
                ParameterType::Path => ("path", value.as_str()),
                ParameterType::String | ParameterType::Secret => ("string", value.as_str()),
            };
            text += &format!("\n  {}: {{type: {kind}, default: {}}}", quoted(name), quoted(value));
            if *outside {
                given.push((name.clone(), value.to_owned()));
            }
        }
        let file = std::path::absolute(cx.source.path()).unwrap_or_default();
        Frozen { file: file.to_string_lossy().into(), text, given }.redacted()
    }
}

struct Writer<'a> {
    text: String,
    secrets: &'a HashSet<Span>,
    /// The parameters that a secret is made of, whatever their types say.
    hidden: HashSet<String>,
}

impl Writer<'_> {
    fn entries<'n>(&mut self, all: impl Iterator<Item = &'n (Rc<Node>, Rc<Node>)>, indent: usize) {
        for (key, value) in all {
            self.text += &format!("\n{:indent$}{}:", "", quoted(key.text().unwrap_or_default()));
            self.value(value, indent + 2);
        }
    }

    /// The loader has bounded the depth of the tree.
    fn value(&mut self, node: &Node, indent: usize) {
        match &node.kind {
            Kind::Scalar { text, .. } if self.secrets.contains(&node.span) => {
                self.hidden.extend(references(text).map(|(_, name)| name.into()));
                self.text.extend([" ", HIDDEN]);
            }
            Kind::Scalar { text, plain } => {
                let is_typed = AttrType::Decimal.admits(text) || AttrType::Bool.admits(text);
                let is_bare = *plain && (is_typed || text.is_empty());
                self.text.extend([" ".into(), if is_bare { text.clone() } else { quoted(text) }]);
            }
            Kind::List(items) if items.is_empty() => self.text += " []",
            Kind::List(items) => {
                for item in items {
                    self.text += &format!("\n{:indent$}-", "");
                    self.value(item, indent + 2);
                }
            }
            Kind::Map(entries) if entries.is_empty() => self.text += " {}",
            Kind::Map(entries) => self.entries(entries.iter(), indent),
            Kind::Broken => {}
        }
    }
}

/// `text` as a YAML scalar in double quotes, all of it printable ASCII.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            ' '..='~' => quoted.push(c),
            _ => quoted += &format!("\\U{:08x}", u32::from(c)),
        }
    }
    quoted + "\""
}
