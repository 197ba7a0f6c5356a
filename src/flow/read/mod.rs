//! Reads typed values from the YAML tree, and goes on past mistakes.
//!
//! Whatever is wrong, left out, or waits for a parameter is reported and replaced by a *stand-in*,
//! so that the rest of a block is still read and checked. A stand-in that could change what a
//! processor declares counts as a *guess*, and the checker draws no conclusions from a guess.
//! No stand-in ever runs: each comes with a finding that keeps the flow from the engine.

mod de;
mod group;
mod scalar;

use std::cell::{Cell, OnceCell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, IgnoredAny};

pub use self::group::Group;
pub(crate) use self::scalar::Text;
use super::parameters::Parameter;
use super::services::Services;
use super::words::{closest, quoted};
use super::yaml::{Kind, Node};
use super::{Code, Diagnostic, Name, Severity, Source, Span};

/// The most findings that are shown for one file.
pub(crate) const MAX_FINDINGS: usize = 200;

/// What the reading of one file shares.
pub(crate) struct Context {
    pub source: Arc<Source>,
    /// The absolute path of the folder that holds the file.
    pub folder: PathBuf,
    pub parameters: OnceCell<IndexMap<String, Parameter>>,
    pub services: RefCell<Services>,
    pub lenient: Cell<bool>,
    /// The values that were read as secrets.
    pub secrets: RefCell<HashSet<Span>>,
    /// The hashes of the files that were read for each value.
    pub files: RefCell<HashMap<Span, Vec<[u8; 32]>>>,
    /// How many templates the current processor has, which numbers their random draws.
    pub templates: Cell<u64>,
    /// Errors and warnings.
    findings: RefCell<Vec<Diagnostic>>,
    /// What could not be checked.
    notes: RefCell<Vec<Diagnostic>>,
    guesses: Cell<usize>,
    /// Bytes that parameters have added to values.
    filled: Cell<usize>,
}

impl Context {
    pub fn new(source: Arc<Source>, findings: Vec<Diagnostic>) -> Self {
        let file = std::path::absolute(source.path()).unwrap_or_else(|_| source.path().into());
        Self {
            folder: file.parent().map(Into::into).unwrap_or_default(),
            source,
            parameters: OnceCell::new(),
            services: RefCell::default(),
            lenient: Cell::new(false),
            secrets: RefCell::default(),
            files: RefCell::default(),
            findings: RefCell::new(findings),
            notes: RefCell::default(),
            templates: Cell::new(0),
            guesses: Cell::new(0),
            filled: Cell::new(0),
        }
    }

    pub fn report(&self, finding: Diagnostic) {
        let list = if finding.severity == Severity::Note { &self.notes } else { &self.findings };
        list.borrow_mut().push(finding);
    }

    /// Gives the finding about the unknown key at `key` a better help. Tells whether there is one.
    pub fn explain_stray(&self, key: Span, help: &str) -> bool {
        let mut findings = self.findings.borrow_mut();
        let shown = findings.iter_mut().take(MAX_FINDINGS);
        let ours = shown.filter(|it| it.code == Code::UnknownKey && it.span == Some(key));
        ours.map(|finding| finding.help = Some(help.into())).count() > 0
    }

    /// Where the errors so far start, in order.
    pub fn error_offsets(&self) -> Vec<usize> {
        let findings = self.findings.borrow();
        let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
        let mut offsets: Vec<_> = errors.map(|it| it.span.unwrap_or_default().start).collect();
        offsets.sort_unstable();
        offsets
    }

    /// Runs `read`, and forgets its findings if `mute` is set.
    pub fn muted<T>(&self, mute: bool, read: impl FnOnce() -> T) -> T {
        let before = self.findings.borrow().len();
        let value = read();
        if mute {
            self.findings.borrow_mut().truncate(before);
        }
        value
    }

    /// How many errors and warnings there are so far.
    pub fn count(&self) -> usize {
        self.findings.borrow().len()
    }

    /// Whether there are so many findings that further ones are not worth any effort.
    pub fn is_full(&self) -> bool {
        self.count() >= MAX_FINDINGS
    }

    /// The candidate that `typed` is probably a typo for. The search is skipped once the list of
    /// findings is full.
    pub fn likely<'a>(&self, typed: &str, all: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        if self.is_full() { None } else { closest(typed, all) }
    }

    pub fn take_findings(&self) -> Vec<Diagnostic> {
        self.findings.take().into_iter().chain(self.notes.take()).collect()
    }

    /// Notes that a stand-in may change what is being read in a way that matters.
    pub fn guess(&self) {
        self.guesses.set(self.guesses.get() + 1);
    }
}

/// A place in the tree, from which a value of any type can be read.
#[derive(Clone)]
pub(crate) struct Here {
    pub node: Rc<Node>,
    pub cx: Rc<Context>,
    place: Label,
    /// Whether `#{name}` is just text here, as it is in keys and in `parameters`.
    literal: bool,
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
        Self { node, cx, place: Label::Root, literal: false, alternative: None }
    }

    pub fn literal(&self) -> Self {
        Self { literal: true, ..self.clone() }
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
        Self { place, literal: self.literal, ..Self::root(Rc::clone(node), Rc::clone(&self.cx)) }
    }

    fn value(&self, key: &Rc<Node>, node: &Rc<Node>) -> Self {
        self.child(node, Label::Value(Rc::clone(key)))
    }

    fn item(&self, node: &Rc<Node>) -> Self {
        let place = match &self.place {
            Label::Value(key) => Label::Within(Rc::clone(key)),
            other => other.clone(),
        };
        self.child(node, place)
    }

    fn key(&self, node: &Rc<Node>) -> Self {
        Self { literal: true, ..self.item(node) }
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
        let before = self.cx.guesses.get();
        let value = read(self);
        (value, self.cx.guesses.get() == before)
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
            Label::Root => Span::new(self.node.span.start, self.node.span.start),
            Label::Value(key) => key.span,
            Label::Within(_) => self.node.span,
            Label::Named(_, heading) => *heading,
        }
    }

    /// Reports a finding, at this value unless it has a place of its own.
    pub fn report(&self, finding: Diagnostic) {
        self.cx.report(finding.or_at(self.node.span));
    }

    /// Reports that this is not a value of the `expected` kind.
    pub fn wrong_shape(&self, expected: &str) {
        let subject = self.subject();
        let found = match &self.node.kind {
            Kind::Broken => return,
            _ if self.node.is_blank() => {
                let finding = Diagnostic::error(Code::BadValue, format!("{subject} has no value"));
                let help = format!("write {expected} here");
                return self.report(finding.at(self.heading()).help(help));
            }
            Kind::Scalar { text, .. } => quoted(text),
            Kind::List(_) => "a list".into(),
            Kind::Map(_) => "a map".into(),
        };
        let message = format!("{subject} must be {expected}, not {found}");
        let finding = Diagnostic::error(Code::BadValue, message);
        let bracketed = self.cx.source.text()[self.node.span.range()].starts_with(['{', '[']);
        self.report(match (expected, self.node.text()) {
            ("text", _) if bracketed => {
                finding.help("text that starts with a bracket needs quotes")
            }
            ("a list", Some(text)) => {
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
