//! Parameters: how they are declared, where their values come from, and how `#{name}` is written.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::read::{Context, Here};
use super::source::{MAX_FILE_BYTES, read_bounded};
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
    /// The value to use when `-p`, `env` and `file` give none.
    default: Option<Name>,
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
}

impl ParameterType {
    pub fn attr_type(self) -> AttrType {
        match self {
            Self::Int => AttrType::Int,
            Self::Bool => AttrType::Bool,
            Self::String | Self::Path | Self::Secret => AttrType::String,
        }
    }
}

/// What a flow is loaded for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// A parameter with no value is noted, and what depends on it goes unchecked.
    Validate,
    /// Every parameter needs a value.
    #[default]
    Run,
    /// As `Run`, but no environment variable or secret is read, and a path or a secret needs no value.
    Test,
}

/// What a flow is loaded with, besides its text.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// What it is loaded for.
    pub mode: Mode,
    /// Values of parameters, as `-p` gives them. They come before all other sources.
    pub parameters: IndexMap<String, String>,
}

impl Options {
    /// With no values for parameters.
    pub fn new(mode: Mode) -> Self {
        Self { mode, parameters: IndexMap::new() }
    }
}

impl fmt::Debug for Options {
    /// Leaves out the values, which may be secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.parameters.keys().collect();
        f.debug_struct("Options").field("mode", &self.mode).field("parameters", &names).finish()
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
    /// A path from `outside` the flow starts at the working directory, not at the flow's file.
    Given { text: String, outside: bool },
    /// It has none yet, which `validate` accepts.
    Unset,
    /// Its error has been reported.
    Broken,
}

/// Reads the `parameters` block, finds each one's value, and leaves them in `cx`. A block that is
/// not a map leaves nothing, and then no use of a parameter gets a finding of its own.
pub(super) fn resolve(block: Option<Here>, cx: &Context, options: &Options) {
    let mut parameters = IndexMap::new();
    if let Some(block) = &block
        && !matches!(block.node.kind, Kind::Map(_))
        && !block.node.is_blank()
    {
        return block.wrong_shape("a map");
    }
    for (name, entry) in block.iter().flat_map(|block| block.literal().entries()) {
        if reference_at(&format!("#{{{}}}", name.as_str())) != Some(&name) {
            let message = format!("{} cannot be the name of a parameter", quoted(&name));
            let help = "start with a letter, and use letters, digits, `_`, `-` and `.`";
            cx.report(Diagnostic::error(Code::BadValue, message).at(name.span()).help(help));
        }
        let (declaration, sure) = entry.watching(Here::read::<Declaration>);
        let kind = declaration.as_ref().map(|it| it.kind).unwrap_or_default();
        let file = declaration.as_ref().and_then(|it| it.file.as_ref());
        cx.source.referred.lock().extend(file.map(|file| cx.folder.join(file.as_str())));
        conceal_secret(&entry);
        let found = declaration.filter(|_| sure).map(|it| it.value(&name, &cx.folder, options));
        let value = found.unwrap_or(Ok(Value::Broken)).unwrap_or_else(|finding| {
            cx.report(*finding);
            Value::Broken
        });
        let parameter = Parameter { kind, value, span: name.span(), is_used: Cell::new(false) };
        parameters.insert(name.into_inner(), parameter);
    }
    cx.parameters.get_or_init(|| parameters);
}

/// Keeps a secret's default out of findings, even of those about a misspelt `secret` or `default`.
fn conceal_secret(declaration: &Here) {
    let is_like = |text: &str, word| text == word || closest(text, [word]).is_some();
    let entries = declaration.entries();
    let says_secret = |value: &Here| value.node.text().is_some_and(|it| is_like(it, "secret"));
    if entries.iter().any(|(key, value)| is_like(key, "type") && says_secret(value)) {
        let is_open =
            |key| ["type", "env", "file", "description"].iter().any(|it| is_like(key, it));
        for (_, value) in entries.iter().filter(|(key, _)| !is_open(key)) {
            value.cx.source.conceal(value.node.span);
        }
    }
}

impl Declaration {
    fn value(&self, name: &Name, folder: &Path, options: &Options) -> OrFinding<Value> {
        let given = |text: &str, origin: &str, at: Span, outside: bool| {
            let wanted = self.kind.attr_type();
            if wanted.admits(text) {
                return Ok(Value::Given { text: text.into(), outside });
            }
            let message =
                format!("parameter `{name}` is of type {wanted}, but {origin} is {}", quoted(text));
            Err(Box::new(Diagnostic::error(Code::BadValue, message).at(at)))
        };
        // A wrong default is a mistake in the file, whatever overrides it today.
        let default = self.default.as_ref().map(|it| given(it, "its default", it.span(), false));
        let default = default.transpose()?;
        let is_test = options.mode == Mode::Test;
        let is_secret = self.kind == ParameterType::Secret;
        if let Some(text) = options.parameters.get(name.as_str()) {
            let origin = if is_test { "the test's value" } else { "the value from `-p`" };
            return given(text, origin, name.span(), !is_test);
        }
        if let Some(variable) = self.env.as_ref().filter(|_| !is_test)
            && let Some(text) = from_environment(variable)?
        {
            return given(&text, &format!("`${variable}`"), variable.span(), true);
        }
        if let Some(file) = self.file.as_ref().filter(|_| !(is_test && is_secret))
            && let Some(text) = from_file(file, folder, options.mode)?
        {
            return given(&text, &format!("the text of `{file}`"), file.span(), false);
        }
        match (default, options.mode) {
            (Some(value), _) => Ok(value),
            (None, Mode::Validate) => Ok(Value::Unset),
            (None, Mode::Run) => Err(self.missing(name).into()),
            (None, Mode::Test) if is_secret || self.kind == ParameterType::Path => {
                Ok(Value::Given { text: name.to_string(), outside: false })
            }
            (None, Mode::Test) => {
                Err(self.missing(name).help("set it under `parameters` in the test").into())
            }
        }
    }

    fn missing(&self, name: &Name) -> Diagnostic {
        let mut help = format!("pass `-p {name}=VALUE`");
        help.extend(self.env.iter().map(|variable| format!(", or set `{variable}`")));
        help.extend(self.file.iter().map(|file| format!(", or write it to `{file}`")));
        let message = format!("parameter `{name}` has no value");
        let finding = Diagnostic::error(Code::MissingParameter, message).at(name.span()).help(help);
        self.description.iter().fold(finding, Diagnostic::note)
    }
}

type OrFinding<T> = Result<T, Box<Diagnostic>>;

fn from_environment(variable: &Name) -> OrFinding<Option<String>> {
    let value = std::env::var_os(variable.as_str()).map(|value| value.into_string());
    value.transpose().map_err(|_| {
        let message = format!("`${variable}` is not UTF-8 text");
        Diagnostic::error(Code::BadValue, message).at(variable.span()).into()
    })
}

fn from_file(file: &Name, folder: &Path, mode: Mode) -> OrFinding<Option<String>> {
    let why = match read_bounded(&folder.join(file.as_str())) {
        Ok(bytes) if bytes.len() as u64 > MAX_FILE_BYTES => {
            format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)
        }
        Ok(bytes) => match str::from_utf8(&bytes) {
            Ok(text) => {
                let text = text.trim_start_matches('\u{feff}');
                let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
                return Ok(Some(line.unwrap_or(text).into()));
            }
            Err(_) => "it is not UTF-8 text".into(),
        },
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        // Whoever validates a flow need not be allowed to read its secrets.
        Err(_) if mode == Mode::Validate => return Ok(None),
        Err(error) => error.to_string(),
    };
    let message = format!("cannot read `{file}`: {why}");
    Err(Diagnostic::error(Code::Unreadable, message).at(file.span()).into())
}

/// The name in the `#{name}` that starts `text`. Any other `#{`, as in the regex `#{2}`, is text.
pub(super) fn reference_at(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("#{")?;
    let length = rest.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))?;
    let starts_well = rest.starts_with(|c: char| c.is_alphabetic() || c == '_');
    (starts_well && rest[length..].starts_with('}')).then(|| &rest[..length])
}

/// A stretch of a value that is replaced.
pub(super) enum Piece<'a> {
    /// `#{name}`.
    Reference(&'a str),
    /// A `##` before `{name}`, which stands for one `#`.
    Hash,
}

/// The stretches of `text` that are replaced, in order.
pub(super) fn pieces(text: &str) -> impl Iterator<Item = (Range<usize>, Piece<'_>)> {
    text.match_indices("#{").flat_map(|(at, _)| {
        let name = reference_at(&text[at..]);
        let hashes = name.map_or(0, |_| at + 1 - text[..at].trim_end_matches('#').len());
        let start = at + 1 - hashes;
        let pairs = (0..hashes / 2).map(move |n| (start + 2 * n..start + 2 * n + 2, Piece::Hash));
        let name = name.filter(|_| hashes % 2 == 1);
        pairs.chain(name.map(|name| (at..at + name.len() + "#{}".len(), Piece::Reference(name))))
    })
}

/// Each `#{name}` in `text`: where it is, and the name.
pub(super) fn references(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    pieces(text).filter_map(|(range, piece)| match piece {
        Piece::Reference(name) => Some((range, name)),
        Piece::Hash => None,
    })
}
