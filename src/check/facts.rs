//! What is known of every FlowFile at one place in a flow.
//!
//! Facts only widen where paths meet (*always* to *maybe*, `int` to `string`), and each part of
//! one can widen only so often. That is why carrying them round a loop comes to an end.

use std::fmt;
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexSet;

use super::steps::{is_fixed, is_permanent};
use super::trie::{Combiner, Trie};
use crate::expr::Typing;
use crate::flow::Template;
use crate::model::{AttrType, COMPUTED_ATTRIBUTES, CORE_ATTRIBUTES, ContentType, Fields};

/// How many fixed values of one attribute are told apart.
const MAX_VALUES: usize = 32;

/// What is known of an attribute that is there on at least one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fact {
    /// Whether it is there on every path.
    pub always: bool,
    /// Its type, when it is there.
    pub ty: AttrType,
    /// The values that it can have, in order, if they are all written in the flow.
    pub(super) values: Option<Vec<Arc<str>>>,
    /// Whether a parameter decides among those, so that another run may have others.
    pub(super) adjustable: bool,
    /// The first few of the processors that may have set it last, by number.
    pub(super) setters: Vec<usize>,
}

impl Fact {
    /// How many of the processors that set one attribute are remembered.
    pub(crate) const MAX_SETTERS: usize = 4;

    pub(super) fn new(ty: AttrType, setter: Option<usize>) -> Self {
        let setters = setter.into_iter().collect();
        Self { always: true, ty, values: None, adjustable: false, setters }
    }

    /// The fact on a path that no FlowFile can take.
    pub(super) fn vacuous() -> Self {
        Self { values: Some(Vec::new()), ..Self::new(AttrType::NOTHING, None) }
    }

    /// Some of the processors that may have set it last, by number. Empty for a default.
    pub fn set_by(&self) -> &[usize] {
        &self.setters
    }

    /// Its value, if the flow fixes that.
    pub fn constant(&self) -> Option<&str> {
        match self.values.as_deref()? {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Its values in this run, if they are all written in the flow.
    pub(crate) fn fixed_values(&self) -> impl Iterator<Item = &str> {
        self.values.iter().flatten().map(|value| &**value)
    }

    /// Every value that it can have in any run, if there are only a few.
    pub(crate) fn choices(&self) -> Option<Vec<&str>> {
        let choices: Vec<_> = match (&self.values, &self.ty) {
            _ if self.adjustable => return None,
            (Some(_), _) => self.fixed_values().collect(),
            (_, AttrType::OneOf(words)) => words.iter().map(String::as_str).collect(),
            _ => return None,
        };
        (!choices.is_empty()).then_some(choices)
    }

    /// Whether it is of type `wanted`. A fixed value is a `string`, but fits a list that has it.
    pub(super) fn fits(&self, wanted: &AttrType) -> bool {
        let listed = |values: &Vec<Arc<str>>| values.iter().all(|value| wanted.admits(value));
        self.ty.fits(wanted)
            || matches!(wanted, AttrType::OneOf(_)) && self.values.as_ref().is_some_and(listed)
    }

    /// What holds where two paths meet.
    pub(super) fn join(ours: Option<&Self>, theirs: Option<&Self>) -> Option<Self> {
        let (Some(ours), Some(theirs)) = (ours, theirs) else {
            return Some(Self { always: false, ..ours.or(theirs)?.clone() });
        };
        let values = ours.values.as_ref().zip(theirs.values.as_ref()).map(|(a, b)| union(a, b));
        // A setter is never replaced by another, since each change costs another pass over a loop.
        let new = theirs.setters.iter().filter(|setter| !ours.setters.contains(setter));
        let setters = ours.setters.iter().chain(new).take(Self::MAX_SETTERS).copied().collect();
        Some(Self {
            always: ours.always && theirs.always,
            ty: ours.ty.join(&theirs.ty),
            values: values.filter(|values| values.len() <= MAX_VALUES),
            adjustable: ours.adjustable || theirs.adjustable,
            setters,
        })
    }

    /// What is left once FlowFiles are merged: only what cannot differ is sure to stay.
    pub(super) fn merged(fact: Option<&Self>, _: Option<&Self>) -> Option<Self> {
        let fact = fact?;
        let is_fixed = fact.values.as_ref().is_some_and(|values| values.len() <= 1);
        Some(Self { always: fact.always && is_fixed, ..fact.clone() })
    }
}

/// As a flow writes it: `int`, or `int?` if it may be absent.
impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.ty, if self.always { "" } else { "?" })
    }
}

fn union<T: Clone + Ord>(ours: &[T], theirs: &[T]) -> Vec<T> {
    let mut all = [ours, theirs].concat();
    all.sort_unstable();
    all.dedup();
    all
}

/// The types that content may have: a bit for each, and one for content that is unknown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Contents(u16);

impl Contents {
    pub fn of(content: Option<ContentType>) -> Self {
        Self(content.map_or(1, |content| 2 << content as u16))
    }

    pub fn iter(self) -> impl Iterator<Item = Option<ContentType>> {
        let all = ContentType::NAMED.into_iter().map(|(_, content)| Some(content)).chain([None]);
        all.filter(move |content| self.0 & Self::of(*content).0 != 0)
    }

    pub fn map(self, change: impl Fn(Option<ContentType>) -> Option<ContentType>) -> Self {
        Self(self.iter().fold(0, |bits, content| bits | Self::of(change(content)).0))
    }

    /// A known type among these that does not fit `wanted`.
    pub fn misfit(self, wanted: ContentType) -> Option<ContentType> {
        self.iter().flatten().find(|content| !content.fits(wanted))
    }
}

/// What is known of every FlowFile at one place in a flow. A clone is cheap.
#[derive(Clone)]
pub(crate) struct Facts {
    /// Every attribute that the flow can set. Its place here is its key in `attributes`.
    names: Arc<IndexSet<String>>,
    attributes: Trie,
    /// What is known of each attribute that is not among `names`. Only a script can set one.
    others: Option<Fact>,
    pub(super) contents: Contents,
    pub(super) fields: Fields,
    /// Whether something upstream could not be read, and may have set anything.
    pub(super) open: bool,
    /// The same for the fields of the records. It is set whenever `open` is.
    pub(super) open_fields: bool,
}

impl Facts {
    /// What is true of a new FlowFile, in a flow that sets no attributes but `names`.
    pub(super) fn fresh<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let computed = COMPUTED_ATTRIBUTES.map(|name| (name, AttrType::Int));
        let built_in = || CORE_ATTRIBUTES.into_iter().chain(computed.clone());
        let mut all: IndexSet<_> = built_in().map(|(name, _)| name.to_owned()).collect();
        all.extend(names.map(str::to_owned));
        let attributes = Trie::new(all.len());
        let contents = Contents::of(None);
        let fields = Fields::default();
        let mut facts = Self {
            names: Arc::new(all),
            attributes,
            others: None,
            contents,
            fields,
            open: false,
            open_fields: false,
        };
        built_in().for_each(|(name, ty)| facts.set(name, Some(Fact::new(ty, None))));
        facts
    }

    /// What is known of an attribute. `None` if it is never there.
    pub fn get(&self, name: &str) -> Option<&Fact> {
        self.names.get_index_of(name).map_or(self.others.as_ref(), |key| self.attributes.get(key))
    }

    /// The attributes that can be there, without those that only expressions see.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &Fact)> {
        self.readable().filter(|(name, _)| !COMPUTED_ATTRIBUTES.contains(name))
    }

    /// The types that the content can have. `None` stands for content that is unknown.
    pub fn content(&self) -> impl Iterator<Item = Option<ContentType>> + use<> {
        self.contents.iter()
    }

    /// The type of the content, if it can have only one.
    pub(crate) fn sure_content(&self) -> Option<ContentType> {
        self.content().reduce(|one, other| one.filter(|_| one == other)).flatten()
    }

    /// How a FlowFile's attributes contradict these facts, if they do. It may have others.
    #[cfg(test)]
    pub fn breach(&self, flowfile: &crate::model::FlowFile) -> Option<String> {
        self.attributes().find_map(|(name, fact)| match flowfile.get(name) {
            None => fact.always.then(|| format!("`{name}` is missing")),
            Some(text) if fact.ty.admits(&text) => None,
            Some(text) => Some(format!("`{name}` is {text:?}, which is not of type {}", fact.ty)),
        })
    }

    pub(super) fn readable(&self) -> impl Iterator<Item = (&str, &Fact)> {
        self.attributes.iter().map(|(key, fact)| (self.names[key].as_str(), fact))
    }

    pub(crate) fn type_of(&self, name: &str) -> Option<AttrType> {
        self.get(name).map(|fact| fact.ty.clone())
    }

    /// What is known of the records inside the content.
    pub(crate) fn fields(&self) -> &Fields {
        &self.fields
    }

    /// What `template` reads and gives here.
    pub(super) fn typing(&self, template: &Template) -> Typing {
        // What could not be read may have given any field a type.
        let none = self.open_fields.then(|| Fields::exactly([]));
        template.typed_in(&|name| self.type_of(name), none.as_ref().unwrap_or(&self.fields))
    }

    pub(super) fn set(&mut self, name: &str, fact: Option<Fact>) {
        if let Some(key) = self.names.get_index_of(name) {
            self.attributes.set(key, fact);
        }
    }

    /// Widens these facts to hold for `other`'s FlowFiles too. Tells whether they changed.
    pub(super) fn absorb(&mut self, other: &Self, joins: &mut Combiner) -> bool {
        let attributes = joins.apply(&self.attributes, &other.attributes);
        let contents = Contents(self.contents.0 | other.contents.0);
        let open = self.open || other.open;
        let open_fields = self.open_fields || other.open_fields;
        let fields = self.fields.join(&other.fields);
        let others = self.others.clone().or_else(|| other.others.clone());
        let same = attributes.is(&self.attributes)
            && others == self.others
            && (open, open_fields) == (self.open, self.open_fields)
            && (contents, &fields) == (self.contents, &self.fields);
        *self = Self {
            names: Arc::clone(&self.names),
            attributes,
            others,
            contents,
            fields,
            open_fields,
            open,
        };
        !same
    }

    /// Forgets what the script of step number `setter` can make untrue. Its processor holds the
    /// presence and the type of the attributes in `held`, but not their values.
    pub(super) fn after_script(&mut self, setter: usize, held: &HashSet<&str>) {
        let any = Fact { always: false, ..Fact::new(AttrType::String, Some(setter)) };
        for name in Arc::clone(&self.names).iter().filter(|name| !is_fixed(name)) {
            let fact = match self.get(name).filter(|_| held.contains(name.as_str())) {
                Some(fact) => Fact { values: None, adjustable: false, ..fact.clone() },
                None => Fact { always: is_permanent(name), ..any.clone() },
            };
            self.set(name, Some(fact));
        }
        self.others = Some(any);
    }

    /// Applies [`Fact::merged`] to every attribute.
    pub(super) fn merge(&mut self, merges: &mut Combiner) {
        self.attributes = merges.apply(&self.attributes, &Trie::new(self.names.len()));
    }
}
