//! A version of a flow as the store keeps it: complete in itself, and without secrets.
//!
//! It is written from the tree and not copied from the file, since a comment may hold a password.
//! A password may also be typed where no secret is declared, and `redact` takes those out.

mod redact;
mod sketch;

use std::rc::Rc;

use bincode::{Decode, Encode};
use foldhash::HashSet;

pub(crate) use self::sketch::Sketch;
use super::parameters::{Origin, Parameter, ParameterType, Value, references};
use super::yaml::{Kind, Node};
use super::{Definition, Options, Source, Span};
use crate::model::AttrType;

/// What stands in the place of a secret.
pub(super) const HIDDEN: &str = "hidden";
/// What stands before the quoted name of an instance, and so before the text of its sub-flow.
const NEXT_FILE: &str = "\n--- ";
/// No name of a parameter ends like this.
const FOLDER: &str = "/";

#[derive(Clone, PartialEq, Encode, Decode)]
pub(crate) struct Frozen {
    /// The absolute path of its file.
    file: String,
    /// YAML, with each parameter's value as its default. Each instance of a sub-flow follows, after
    /// the flow that uses it.
    text: String,
    /// The values that came from outside the flow, whose paths start at the working directory.
    /// After a parameter's name and [`FOLDER`], the folder at which the paths in its default start.
    given: Vec<(String, String)>,
}

impl Frozen {
    /// What to check, to get the flow back.
    pub fn thaw(&self) -> (Source, Options) {
        let mut options = Options { is_stored: true, ..Options::default() };
        for (name, value) in self.given.iter().cloned() {
            match name.strip_suffix(FOLDER) {
                Some(name) => _ = options.folders.insert(name.into(), value.into()),
                None => _ = options.parameters.insert(name, value),
            }
        }
        options.sub_flows.extend(self.files().into_iter().map(|(name, text)| (name, text.into())));
        let text = options.sub_flows.remove("").unwrap_or_default();
        (Source::new(&self.file, &text), options)
    }

    /// The flow's own text, under an empty name, and then each instance's under its full name.
    fn files(&self) -> Vec<(String, &str)> {
        let mut texts = self.text.split(NEXT_FILE);
        let own = texts.next().map(|text| (String::new(), text));
        let instances = texts.filter_map(|text| {
            let (name, rest) = text.split_at(text.find('\n')?);
            Some((unquoted(name)?, rest))
        });
        own.into_iter().chain(instances).collect()
    }
}

impl Definition {
    /// Call it once every processor's properties have been read, since that marks the secrets.
    pub fn freeze(&self) -> Frozen {
        let cx = &self.root.cx;
        let secrets = &cx.flow.secrets.borrow();
        let mut writer = Writer { text: String::new(), secrets, hidden: HashSet::default() };
        let mut given = Vec::new();
        for definition in self.all() {
            let outside = writer.file(definition);
            if definition.root.cx.prefix.is_empty() {
                given = outside;
            }
        }
        let file = std::path::absolute(cx.source.path()).unwrap_or_default();
        Frozen { file: file.to_string_lossy().into(), text: writer.text, given }.redacted()
    }
}

impl Node {
    /// YAML that is read as this value again.
    pub fn to_yaml(&self) -> String {
        let secrets = &HashSet::default();
        let mut writer = Writer { text: String::new(), secrets, hidden: HashSet::default() };
        writer.value(self, 0);
        writer.text
    }
}

struct Writer<'a> {
    text: String,
    secrets: &'a HashSet<Span>,
    /// The parameters that a secret is made of, whatever their types say.
    hidden: HashSet<String>,
}

impl Writer<'_> {
    /// Writes a flow or an instance. Gives the values that came from outside.
    fn file(&mut self, definition: &Definition) -> Vec<(String, String)> {
        let cx = &definition.root.cx;
        let instance = cx.prefix.strip_suffix('/');
        self.text.extend(instance.map(|name| format!("{NEXT_FILE}{}", quoted(name))));
        self.hidden.clear();
        if let Kind::Map(entries) = &definition.root.node.kind {
            self.entries(entries.iter().filter(|(key, _)| key.text() != Some("parameters")), 0);
        }
        self.text += "\nparameters:";
        let mut outside = Vec::new();
        for (name, parameter) in cx.parameters.get().into_iter().flatten() {
            let is_secret = parameter.kind == ParameterType::Secret || self.hidden.contains(name);
            let kind = if is_secret { ParameterType::String } else { parameter.kind };
            self.text += &format!("\n  {}:", quoted(name));
            let is_outside = matches!(parameter.origin(), Some(Origin::Outside));
            if let Some(folder) = parameter.folder().filter(|it| !is_outside && *it != cx.folder) {
                outside.push((format!("{name}{FOLDER}"), folder.to_string_lossy().into()));
            }
            match &parameter.value {
                // The `with` is kept in the flow around this one.
                _ if instance.is_some() && is_handed_down(parameter) => {
                    self.text += &format!(" {{type: {kind}}}");
                }
                Value::Given { text, .. } => {
                    let value = if is_secret { HIDDEN.into() } else { text.clone() };
                    self.text += &format!(" {{type: {kind}, default: {}}}", quoted(&value));
                    if is_outside {
                        outside.push((name.clone(), value));
                    }
                }
                Value::Tree(tree) => {
                    self.text += &format!("\n    type: {}\n    default:", parameter.kind);
                    self.value(&tree.value.node, 6);
                }
                Value::Unset | Value::Broken => {}
            }
        }
        outside
    }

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

fn is_handed_down(parameter: &Parameter) -> bool {
    match &parameter.value {
        Value::Given { origin, .. } => matches!(origin, Origin::Written(_)),
        Value::Tree(tree) => tree.value.node.span.file != parameter.span.file,
        Value::Unset | Value::Broken => false,
    }
}

fn unquoted(value: &str) -> Option<String> {
    let inner = value.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_yaml::from_str(value).ok() } else { Some(inner.into()) }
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
