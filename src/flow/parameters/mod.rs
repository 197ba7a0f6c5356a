//! Parameters: how they are declared, and what each is worth in one load of a flow.

mod givens;
mod syntax;
mod tree;
mod value;

use std::cell::Cell;
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use self::givens::Givens;
pub(super) use self::syntax::{Piece, pieces, reference_at, references};
use self::tree::Tree;
use super::read::{Context, Here};
use super::words::{closest, quoted};
use super::yaml::Kind;
use super::{Code, Diagnostic, Name, Span};
use crate::model::AttrType;

/// A value that can change from one run to the next. Write `#{name}`, in quotes, to use it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Parameter")]
pub(crate) struct Declaration {
    /// The kind of value.
    #[serde(default, rename = "type")]
    kind: ParameterType,
    /// The value to use when `-p`, `--params`, `with`, `env` and `file` give none.
    #[schemars(with = "Option<serde_json::Value>")]
    default: Option<Here>,
    /// An environment variable to take the value from.
    env: Option<Name>,
    /// A file to take the value from, without its final line end.
    file: Option<Name>,
    /// What the parameter is for.
    description: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ParameterType {
    /// Any text.
    #[default]
    String,
    /// A whole number.
    Int,
    /// `true` or `false`.
    Bool,
    /// A file or folder.
    Path,
    /// Text that is never shown or stored.
    Secret,
    /// A list, which can stand wherever a list is written.
    List,
    /// A map, which can stand wherever a map is written.
    Map,
}

impl ParameterType {
    pub fn attr_type(self) -> AttrType {
        match self {
            Self::Int => AttrType::Int,
            Self::Bool => AttrType::Bool,
            _ => AttrType::String,
        }
    }

    pub fn is_tree(self) -> bool {
        matches!(self, Self::List | Self::Map)
    }
}

/// As a flow writes it.
impl fmt::Display for ParameterType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

pub(crate) struct Parameter {
    pub kind: ParameterType,
    pub value: Value,
    /// Where it is declared.
    pub span: Span,
    pub is_used: Cell<bool>,
}

pub(crate) enum Value {
    Given {
        text: String,
        origin: Origin,
    },
    /// A list or a map.
    Tree(Tree),
    /// It has none yet, which `validate` accepts.
    Unset,
    /// Whatever keeps it from having one has been reported.
    Broken,
}

/// Where a value comes from. That decides where a relative path starts.
pub(crate) enum Origin {
    /// Its `default` or its `file`, or a test.
    Declaration,
    /// The command line or the environment.
    Outside,
    /// `with`, or the file of `--params`.
    Written(Here),
}

impl Parameter {
    pub fn text(&self) -> Option<&str> {
        if let Value::Given { text, .. } = &self.value { Some(text) } else { None }
    }

    /// Where its paths start, unless that is the folder of the file that declares it.
    pub fn folder(&self) -> Option<PathBuf> {
        match &self.value {
            Value::Given { origin: Origin::Outside, .. } => std::env::current_dir().ok(),
            Value::Given { origin: Origin::Written(value), .. } => Some(value.folder()),
            Value::Tree(tree) => Some(tree.value.cx.folder.clone()),
            _ => None,
        }
    }

    pub fn origin(&self) -> Option<&Origin> {
        if let Value::Given { origin, .. } = &self.value { Some(origin) } else { None }
    }
}

/// Reads the `parameters` block, finds each one's value, and leaves them in `cx`. A block that is
/// not a map leaves nothing, and then no use of a parameter gets a finding of its own.
pub(super) fn resolve(block: Option<Here>, cx: &Rc<Context>, givens: &Givens) {
    let mut parameters = IndexMap::new();
    if let Some(block) = &block
        && !matches!(block.node.kind, Kind::Map(_))
        && !block.node.is_blank()
    {
        return block.wrong_shape("a map");
    }
    let entries = block.map(|block| block.entries()).unwrap_or_default();
    let misspelt = givens.misspelt(entries.iter().map(|(name, _)| name.as_str()).collect(), cx);
    for (name, entry) in &entries {
        if reference_at(&format!("#{{{}}}", name.as_str())) != Some(name) {
            let message = format!("{} cannot be the name of a parameter", quoted(name));
            let help = "start with a letter, and use letters, digits, `_`, `-` and `.`";
            cx.report(Diagnostic::error(Code::BadValue, message).at(name.span()).help(help));
        }
        let (declaration, sure) = entry.watching(Here::read::<Declaration>);
        let kind = declaration.as_ref().map(|it| it.kind).unwrap_or_default();
        let file = declaration.as_ref().and_then(|it| it.file.as_ref());
        cx.source.referred.lock().extend(file.map(|file| cx.folder.join(file.as_str())));
        conceal_secret(entry, givens.written.get(name));
        let declaration = declaration.filter(|_| sure && !misspelt.contains(name.as_str()));
        let value = declaration.and_then(|it| it.value(name, cx, givens)).unwrap_or(Value::Broken);
        let parameter = Parameter { kind, value, span: name.span(), is_used: Cell::new(false) };
        parameters.insert(name.to_string(), parameter);
    }
    cx.parameters.get_or_init(|| parameters);
}

/// The finding for a `${...}` in a parameter's value.
pub(super) fn unevaluated() -> Diagnostic {
    let message = "a parameter's value is plain text, so this `${...}` is not evaluated";
    let help = "write the expression in the step, where it can read attributes and parameters";
    Diagnostic::warning(Code::BadValue, message).help(help)
}

/// Keeps a secret's value out of findings, even of those about a misspelt `secret` or `default`.
fn conceal_secret(declaration: &Here, given: Option<&Here>) {
    let is_like = |text: &str, word| text == word || closest(text, [word]).is_some();
    let entries = declaration.entries();
    let says_secret = |value: &Here| value.node.text().is_some_and(|it| is_like(it, "secret"));
    if entries.iter().any(|(key, value)| is_like(key, "type") && says_secret(value)) {
        let is_open =
            |key| ["type", "env", "file", "description"].iter().any(|it| is_like(key, it));
        for (_, value) in entries.iter().filter(|(key, _)| !is_open(key)) {
            value.cx.source.conceal(value.node.span);
        }
        given.into_iter().for_each(Here::mark_secret);
    }
}
