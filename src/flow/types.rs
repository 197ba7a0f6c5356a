//! Types as a flow writes them: of an attribute, of content, and of a whole connection.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::read::{Here, Text};
use super::words::{closest, listed, quoted};
use super::yaml::Kind;
use super::{Code, Diagnostic, Name, Spanned};
use crate::model::{AttrType, ContentType, TypeError};

/// Attributes and their types.
pub(crate) type Attributes = IndexMap<Name, Spanned<Typed>>;

/// The type of an attribute, and whether it may be absent.
#[derive(Clone, Debug)]
pub(crate) struct Typed {
    pub ty: AttrType,
    pub optional: bool,
}

impl Typed {
    fn read(here: &Here) -> Option<Self> {
        if let Kind::List(_) = here.node.kind {
            return Some(Self { ty: words(here, here.read()?)?, optional: false });
        }
        let text = here.text("a type such as `int`", Text::Open)?;
        let (name, optional) = text.strip_suffix('?').map_or((&*text, false), |name| (name, true));
        if let Some(list) = name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
            let list = list.split(',').map(str::trim).filter(|word| !word.is_empty());
            return Some(Self { ty: words(here, list.map(Into::into).collect())?, optional });
        }
        match name.parse() {
            Ok(ty) => Some(Self { ty, optional }),
            Err(TypeError::UnknownName(name)) => {
                let names = AttrType::NAMED.map(|(name, _)| name);
                unknown(
                    here,
                    &name,
                    &[&names[..], &["decimal(P,S)", "list<T>"]].concat(),
                    "attribute",
                )
            }
            Err(TypeError::Malformed(rule)) => {
                let message = format!("{} is not a type: {rule}", quoted(name));
                here.report(Diagnostic::error(Code::UnknownType, message));
                None
            }
        }
    }
}

/// The most words in a list of allowed words.
const MAX_WORDS: usize = 1_000;

fn words(here: &Here, words: Vec<String>) -> Option<AttrType> {
    if (1..=MAX_WORDS).contains(&words.len()) {
        return Some(AttrType::OneOf(words));
    }
    let message = format!("a list of allowed words must have from 1 to {MAX_WORDS} words");
    here.report(Diagnostic::error(Code::BadValue, message));
    None
}

fn unknown<T>(here: &Here, name: &str, known: &[&str], what: &str) -> Option<T> {
    let names = || known.iter().copied();
    let synonym = match name {
        "number" | "numeric" | "money" => "decimal",
        "double" | "real" => "float",
        "integer" | "long" => "int",
        "timestamptz" | "instant" => "timestamp",
        "text" => "string",
        "ndjson" => "jsonl",
        "binary" => "bytes",
        _ => "",
    };
    let likely = names().find(|name| *name == synonym).or_else(|| closest(name, names()));
    let message = format!("there is no {what} type {}", quoted(name));
    let help = format!("the {what} types are {}", listed(names(), "and"));
    here.report(Diagnostic::error(Code::UnknownType, message).help(help).suggest(likely));
    None
}

impl<'de> Deserialize<'de> for Typed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        Ok(Self::read(&here).unwrap_or_else(|| {
            here.cx.guess();
            Self { ty: AttrType::String, optional: true }
        }))
    }
}

impl JsonSchema for Typed {
    fn schema_name() -> Cow<'static, str> {
        "AttributeType".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let names =
            AttrType::NAMED.iter().flat_map(|(name, _)| [name.to_string(), format!("{name}?")]);
        json_schema!({
            "description": "A type, with `?` if the attribute may be absent, or a list of allowed words.",
            "anyOf": [
                {"type": "string", "enum": names.collect::<Vec<_>>()},
                {"type": "array", "items": {"type": "string"}, "minItems": 1},
                {"type": "string", "pattern": r"^(\[.+\]|\{.+\}|list<.+>|decimal\([0-9, ]+\))\??$"},
            ],
        })
    }
}

/// A content type. `None` is a stand-in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Content(pub Option<ContentType>);

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let text = here.text("a content type such as `json`", Text::Open);
        let (names, types): (Vec<_>, Vec<_>) = ContentType::NAMED.into_iter().unzip();
        Ok(Self(text.and_then(|text| match names.iter().position(|name| *name == text) {
            Some(at) => Some(types[at]),
            None => unknown(&here, &text, &names, "content"),
        })))
    }
}

impl JsonSchema for Content {
    fn schema_name() -> Cow<'static, str> {
        "ContentType".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": ContentType::NAMED.map(|(name, _)| name)})
    }
}

/// The attributes, content and fields that the FlowFiles on a connection must have.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Type")]
pub(crate) struct Contract {
    /// What such a FlowFile is.
    #[allow(dead_code, reason = "it is for those who read the flow")]
    description: Option<String>,
    /// The format of the content. If the checker does not know the format, it trusts this one.
    pub content: Option<Spanned<Content>>,
    /// Attributes and their types.
    #[serde(default)]
    pub attributes: Attributes,
    /// The fields of the records inside the content, and their types. If the checker does not know
    /// the fields, it takes this list as complete, and the next reader checks each record against it.
    #[serde(default)]
    pub fields: Attributes,
}

#[derive(Debug, JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum ContractRef {
    /// The name of one of the flow's `types`.
    Named(Name),
    /// A type written in place.
    Inline(Contract),
}

impl<'de> Deserialize<'de> for ContractRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        match here.node.kind {
            Kind::Map(_) => here.nested().map(Self::Inline),
            _ => here.nested().map(Self::Named),
        }
    }
}

/// The type of a sub-flow's input or output. Left blank, it asks for nothing.
#[derive(Debug, JsonSchema)]
#[schemars(transparent)]
pub(crate) struct PortType(pub ContractRef);

impl<'de> Deserialize<'de> for PortType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let here = if here.node.is_blank() { here.holding(Kind::Map(Vec::new())) } else { here };
        here.nested().map(Self)
    }
}
