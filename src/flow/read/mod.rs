//! Reads typed values from the YAML tree, and goes on past mistakes.
//!
//! Whatever is wrong, left out, or waits for a parameter is reported and replaced by a *stand-in*,
//! so that the rest of a block is still read and checked. A stand-in that could change what a
//! processor declares counts as a *guess*, and the checker draws no conclusions from a guess.
//! No stand-in ever runs: each comes with a finding that keeps the flow from the engine.

mod context;
mod de;
mod group;
mod scalar;

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, IgnoredAny};

pub(crate) use self::context::{Context, MAX_FINDINGS};
pub use self::group::Group;
pub(crate) use self::scalar::Text;
use super::words::quoted;
use super::yaml::{Kind, Node};
use super::{Code, Diagnostic, Name, Severity, Span};

/// A place in the tree, from which a value of any type can be read.
#[derive(Clone)]
pub(crate) struct Here {
    pub node: Rc<Node>,
    pub cx: Rc<Context>,
    place: Label,
    /// Whether `#{name}` is just text here, as it is in keys and in `parameters`.
    literal: bool,
    /// For a part of a list or map parameter, the `#{name}` that stands for that parameter, and
    /// the context of that place.
    reference: Option<(Span, Rc<Context>)>,
    /// What else could stand here, for a message to offer.
    alternative: Option<&'static str>,
}

/// Where a value stands, for messages to name it by.
#[derive(Clone)]
enum Label {
    Root,
    /// Under this key.
    Value(Rc<Node>),
    /// An item or a key of what is under this key.
    Within(Rc<Node>),
    /// Called by this name, and blamed at this span for what it lacks.
    Named(Rc<str>, Span),
}

impl Here {
    pub fn root(node: Rc<Node>, cx: Rc<Context>) -> Self {
        Self { node, cx, place: Label::Root, literal: false, reference: None, alternative: None }
    }

    pub fn literal(&self) -> Self {
        Self { literal: true, ..self.clone() }
    }

    /// The same value, for a parameter of its own file to keep. Its paths may start at another `folder`.
    pub fn apart(&self, folder: Option<&Path>) -> Self {
        Self { cx: self.cx.apart(folder), ..self.literal() }
    }

    /// The context of the file in which this value is used, even if a parameter brings it from another.
    pub fn user(&self) -> &Rc<Context> {
        self.reference.as_ref().map_or(&self.cx, |(_, cx)| cx)
    }

    /// The same value, which messages call `name`, and whose missing keys are shown at `heading`.
    pub fn called(&self, name: &str, heading: Span) -> Self {
        Self { place: Label::Named(name.into(), heading), ..self.clone() }
    }

    /// The same place, with another value in it.
    pub fn holding(&self, kind: Kind) -> Self {
        Self { node: Rc::new(Node { span: self.node.span, kind }), ..self.clone() }
    }

    /// The same value, in whose place `alternative` would also do.
    pub fn or_else(&self, alternative: &'static str) -> Self {
        Self { alternative: Some(alternative), ..self.clone() }
    }

    fn child(&self, node: &Rc<Node>, place: Label) -> Self {
        Self { node: Rc::clone(node), place, alternative: None, ..self.clone() }
    }

    fn value(&self, key: &Rc<Node>, node: &Rc<Node>) -> Self {
        self.child(node, Label::Value(Rc::clone(key))).filled()
    }

    fn inner_place(&self) -> Label {
        match &self.place {
            Label::Value(key) => Label::Within(Rc::clone(key)),
            other => other.clone(),
        }
    }

    fn item(&self, node: &Rc<Node>) -> Self {
        self.child(node, self.inner_place()).filled()
    }

    fn key(&self, node: &Rc<Node>) -> Self {
        Self { literal: true, ..self.child(node, self.inner_place()) }
    }

    /// The value under `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<Self> {
        let Kind::Map(entries) = &self.node.kind else { return None };
        let (key, value) = entries.iter().find(|(name, _)| name.text() == Some(key))?;
        Some(self.value(key, value))
    }

    /// The keys and values, if this is a map.
    pub fn entries(&self) -> Vec<(Name, Self)> {
        let Kind::Map(entries) = &self.node.kind else { return Vec::new() };
        let name = |key: &Node| Name::new(key.text().unwrap_or_default().into(), key.span);
        entries.iter().map(|(key, value)| (name(key), self.value(key, value))).collect()
    }

    /// The items, if this is a list.
    pub fn items(&self) -> Vec<Self> {
        let Kind::List(items) = &self.node.kind else { return Vec::new() };
        items.iter().map(|item| self.item(item)).collect()
    }

    /// Reads a `T`, with stand-ins where they are needed. `None` if `T` takes no stand-in.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        de::read(self)
    }

    /// Runs `read`, and also tells whether it made no guess.
    pub fn watching<T>(&self, read: impl FnOnce(&Self) -> T) -> (T, bool) {
        let before = self.cx.guesses();
        let value = read(self);
        (value, self.cx.guesses() == before)
    }

    /// For a `Deserialize` impl: reads a `T`, or fails without a second finding.
    pub fn nested<T: DeserializeOwned, E: serde::de::Error>(&self) -> Result<T, E> {
        self.read().ok_or_else(|| E::custom(de::REPORTED))
    }

    /// What to call this value in a message.
    pub fn subject(&self) -> String {
        let name = |key: &Node| quoted(key.text().unwrap_or_default());
        match &self.place {
            Label::Root => "a flow".into(),
            Label::Value(key) => name(key),
            Label::Within(key) => format!("an entry of {}", name(key)),
            Label::Named(name, _) => name.to_string(),
        }
    }

    /// Where to point at what this value lacks.
    pub fn heading(&self) -> Span {
        match &self.place {
            Label::Root => Span { end: self.node.span.start, ..self.node.span },
            Label::Value(key) => key.span,
            Label::Within(_) => self.node.span,
            Label::Named(_, heading) => *heading,
        }
    }

    /// Reports a finding, at this value unless it has a place of its own.
    pub fn report(&self, finding: Diagnostic) {
        if matches!(self.node.kind, Kind::Broken) && finding.severity == Severity::Error {
            return self.cx.guess();
        }
        let used =
            self.reference.as_ref().map(|(span, _)| (*span, "the parameter is used here".into()));
        let mut finding = finding.or_at(self.node.span);
        finding.related.extend(used);
        self.cx.report(finding);
    }

    /// Reports that this is not a value of the `expected` kind.
    pub fn wrong_shape(&self, expected: &str) {
        let subject = self.subject();
        let is_private = self.cx.source.file(self.node.span).is_private;
        let found = match &self.node.kind {
            Kind::Broken => return,
            _ if self.node.is_blank() => {
                let finding = Diagnostic::error(Code::BadValue, format!("{subject} has no value"));
                let help = format!("write {expected} here");
                return self.report(finding.at(self.heading()).help(help));
            }
            Kind::Scalar { .. } if is_private => "text".into(),
            Kind::Scalar { text, .. } => quoted(text),
            Kind::List(_) => "a list".into(),
            Kind::Map(_) => "a map".into(),
        };
        let message = format!("{subject} must be {expected}, not {found}");
        let finding = Diagnostic::error(Code::BadValue, message);
        let bracketed = self.cx.source.written(self.node.span).starts_with(['{', '[']);
        self.report(match (expected, self.node.text()) {
            ("text", _) if bracketed => {
                finding.help("text that starts with a bracket needs quotes")
            }
            ("a list" | "a map", _) if self.leading_parameter().is_some_and(|it| it.1) => {
                finding.help(format!("give that parameter `type: {}`", &expected["a ".len()..]))
            }
            ("a list", Some(text)) if !is_private => {
                finding.help(format!("write {}", quoted(&format!("[{text}]"))))
            }
            _ => finding,
        });
    }
}

/// The name by which a field type asks this module's deserializer for its [`Here`].
const HERE: &str = "$flowfile::Here";

thread_local! {
    /// serde's visitors take only plain data, so the answer is handed over through this slot. It
    /// is filled and emptied within one call.
    static HANDOVER: Cell<Option<Here>> = const { Cell::new(None) };
}

impl<'de> Deserialize<'de> for Here {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const MISUSED: &str = "a value of a flow file, outside any flattened or tagged type";
        deserializer.deserialize_newtype_struct(HERE, IgnoredAny)?;
        HANDOVER.take().ok_or_else(|| serde::de::Error::custom(format!("expected {MISUSED}")))
    }
}
