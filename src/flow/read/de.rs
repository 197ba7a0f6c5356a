//! A serde deserializer over the YAML tree. It reads each scalar by the type of its field.
//!
//! For a wrong shape, an unknown key or a bad number, it reports a finding and goes on with a
//! stand-in. Some mistakes, such as a missing key or a zero, are seen only by the type being read,
//! which then fails. The value is read again, with a stand-in at the place of that mistake.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::group::{self, GroupField};
use super::{HANDOVER, HERE, Here, MAX_FINDINGS, Text};
use crate::flow::words::{closest, listed, quoted};
use crate::flow::yaml::{Kind, Node};
use crate::flow::{Code, Diagnostic, Span};

/// How often one value is read again to find its next mistake.
const MAX_ATTEMPTS: usize = 16;

/// The message of an error that needs no finding, since it has one.
pub(super) const REPORTED: &str = "";

/// What an earlier attempt found: a value to replace, or a key to add to a map.
type Repair = (Rc<Node>, Option<&'static str>);

pub(super) fn read<T: DeserializeOwned>(here: &Here) -> Option<T> {
    let groups = group::groups_of::<T>();
    let mut repairs = Vec::new();
    for _ in 0..MAX_ATTEMPTS {
        let error = match feed(here.clone(), &repairs, &groups, PhantomData::<T>) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        here.cx.guess();
        let at = error.at.filter(|at| !matches!(at.node.kind, Kind::Broken))?;
        if let Some(key) = error.missing {
            let message = format!("{} needs `{key}`", at.subject());
            // A lone unknown key is most often another word for the first one that is missing.
            let is_first = !repairs.iter().any(|(node, _)| Rc::ptr_eq(node, &at.node));
            let stray = error.stray.filter(|_| is_first);
            if !stray.is_some_and(|stray| here.cx.explain_stray(stray, &message)) {
                at.report(Diagnostic::error(Code::MissingKey, message).at(at.heading()));
            }
        } else if error.message != REPORTED {
            let message = format!("{}: {}", at.subject(), error.message);
            at.report(Diagnostic::error(Code::BadValue, message));
        }
        repairs.push((at.node, error.missing));
    }
    None
}

/// Reads the value at `here`, and blames it for any error that names no place within it.
fn feed<'de, S: DeserializeSeed<'de>>(
    mut here: Here,
    repairs: &[Repair],
    groups: &[GroupField],
    seed: S,
) -> Result<S::Value, Error> {
    if repairs.iter().any(|(node, key)| key.is_none() && Rc::ptr_eq(node, &here.node)) {
        here = here.holding(Kind::Broken);
    }
    let result = seed.deserialize(De { here: &here, repairs, groups, outer: None });
    result.map_err(|error| Error { at: error.at.or_else(|| Some(Box::new(here))), ..error })
}

#[derive(thiserror::Error)]
#[error("{message}")]
struct Error {
    at: Option<Box<Here>>,
    missing: Option<&'static str>,
    /// The only unknown key of the map that misses one.
    stray: Option<Span>,
    message: String,
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { at: None, missing: None, stray: None, message: message.to_string() }
    }

    fn missing_field(key: &'static str) -> Self {
        Self { missing: Some(key), ..Self::custom(REPORTED) }
    }

    fn invalid_value(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        match found {
            de::Unexpected::Unsigned(0) => Self::custom("it must be at least 1"),
            _ => Self::custom(format!("expected {expected}, not {found}")),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

#[derive(Clone, Copy)]
struct De<'a> {
    here: &'a Here,
    repairs: &'a [Repair],
    /// The groups among the fields of the struct that is read here.
    groups: &'a [GroupField],
    /// While a group is read: the properties of the struct that contains it.
    outer: Option<&'a [Property]>,
}

/// A field's name, and its value.
type Property = (&'static str, Here);

/// A key and its value, as a visitor gets them.
enum Pair<'a> {
    Field(Property),
    Group(&'static str, De<'a>),
    /// The user chose the key.
    Written(Here, Here),
}

impl<'a> De<'a> {
    fn guess<T>(self, stand_in: T) -> T {
        self.here.cx.guess();
        stand_in
    }

    fn pairs(self) -> &'a [(Rc<Node>, Rc<Node>)] {
        match &self.here.node.kind {
            Kind::Map(pairs) => pairs,
            _ if self.here.node.is_blank() => &[],
            _ => {
                self.here.wrong_shape("a map");
                self.guess(&[])
            }
        }
    }

    fn entries(self, pairs: Vec<Pair<'a>>) -> Entries<'a> {
        Entries { rest: pairs.into_iter(), current: None, repairs: self.repairs }
    }

    /// The value of each of `keys` that is written or needs a stand-in, and the unknown keys.
    fn properties(self, keys: &[&'static str]) -> (Vec<Property>, Vec<Span>) {
        let mut properties = Vec::new();
        let mut strays = Vec::new();
        let pairs = self.pairs();
        for ((key, value), field) in pairs.iter().zip(self.fields(pairs, keys)) {
            match field {
                Some(field) => properties.push((field, self.here.value(key, value))),
                None => strays.push(key.span),
            }
        }
        let stand_in = |key| (key, self.here.holding(Kind::Broken));
        if matches!(self.here.node.kind, Kind::Map(_)) || self.here.node.is_blank() {
            let ours = self.repairs.iter().filter(|(node, _)| Rc::ptr_eq(node, &self.here.node));
            properties.extend(ours.filter_map(|(_, key)| *key).map(stand_in));
        } else {
            properties.extend(keys.iter().copied().map(stand_in));
        }
        (properties, strays)
    }

    /// The entries of a struct with these `fields`. A group is read where its first key is written.
    fn struct_entries(self, fields: &[&str], properties: &'a [Property]) -> Entries<'a> {
        let group = |group: &'a GroupField| {
            Pair::Group(group.name, De { groups: &group.groups, outer: Some(properties), ..self })
        };
        let mut unread: Vec<_> = self.groups.iter().collect();
        let mut pairs = Vec::new();
        for (key, value) in properties {
            if fields.contains(key) && self.groups.iter().all(|it| it.name != *key) {
                pairs.push(Pair::Field((key, value.clone())));
            }
            pairs.extend(unread.extract_if(.., |it| it.keys.contains(key)).map(group));
        }
        pairs.extend(unread.into_iter().filter(|it| !it.is_optional).map(group));
        self.entries(pairs)
    }

    /// The field that each key names. A near miss for one that is left out is read as that field.
    fn fields(
        self,
        pairs: &[(Rc<Node>, Rc<Node>)],
        fields: &[&'static str],
    ) -> Vec<Option<&'static str>> {
        let exact = |key: &Node| fields.iter().copied().find(|field| key.text() == Some(field));
        let mut named: Vec<_> = pairs.iter().map(|(key, _)| exact(key)).collect();
        if named.iter().all(Option::is_some) {
            return named;
        }
        let mut left_out = fields.to_vec();
        left_out.retain(|field| !named.contains(&Some(field)));
        let unknown = pairs.iter().zip(&mut named).filter(|(_, field)| field.is_none());
        for ((key, _), field) in unknown.take(MAX_FINDINGS) {
            let name = key.text().unwrap_or_default();
            *field = closest(name, left_out.iter().copied()).or_else(|| self.guess(None));
            left_out.retain(|other| Some(*other) != *field);
            let help = match fields {
                _ if name.contains(':') => "put a space after the colon".into(),
                [] => "there is nothing to set here".into(),
                _ => format!("the keys here are {}", listed(fields, "and")),
            };
            let finding =
                Diagnostic::error(Code::UnknownKey, format!("unknown key {}", quoted(name)));
            self.here.report(finding.at(key.span).help(help).suggest(*field));
        }
        named
    }

    fn variant(self, name: &Here, variants: &'static [&'static str]) -> Option<&'static str> {
        let mut expected = listed(variants, "or");
        if let Some(other) = name.alternative {
            expected += &format!(", or {other}");
        }
        name.parse(&expected, |text| {
            let likely = || closest(text, variants.iter().copied());
            let found = variants.iter().copied().find(|variant| *variant == text);
            found.ok_or_else(|| likely().map(|likely| format!("did you mean `{likely}`?")))
        })
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $ty:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let range = || format!("it can be from {} to {}", <$ty>::MIN, <$ty>::MAX);
            let parse = |text: &str| {
                text.parse::<$ty>().map_err(|_| text.parse::<i128>().is_ok().then(range))
            };
            visitor.$visit(self.here.parse("a whole number", parse).unwrap_or(1))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for De<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.here.node.kind {
            Kind::List(_) => self.deserialize_seq(visitor),
            Kind::Map(_) => self.deserialize_map(visitor),
            Kind::Scalar { .. } | Kind::Broken => self.deserialize_str(visitor),
        }
    }

    whole_numbers! {
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64,
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let parse = |text: &str| text.parse().ok().filter(|n: &f64| n.is_finite()).ok_or(None);
        visitor.visit_f64(self.here.parse("a number", parse).unwrap_or(1.0))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let parse = |text: &str| text.to_ascii_lowercase().parse().map_err(|_| None);
        let value = self.here.parse("`true` or `false`", parse);
        visitor.visit_bool(value.unwrap_or_else(|| self.guess(false)))
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let value = self.here.parse("one character", |text| text.parse().map_err(|_| None));
        visitor.visit_char(value.unwrap_or_else(|| self.guess(' ')))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.here.text("text", Text::Open);
        visitor.visit_str(&text.unwrap_or_else(|| self.guess("".into())))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    /// To have no value, a key is left out. One with a blank after it is a mistake.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name != HERE {
            return visitor.visit_newtype_struct(self);
        }
        HANDOVER.set(Some(self.here.clone()));
        visitor.visit_unit()
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = match &self.here.node.kind {
            Kind::List(items) => items.as_slice(),
            _ if self.here.node.is_blank() => &[],
            _ => {
                self.here.wrong_shape("a list");
                self.guess(&[])
            }
        };
        visitor.visit_seq(Items { rest: items.iter(), list: self })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entry = |(key, value): &(Rc<Node>, Rc<Node>)| {
            Pair::Written(self.here.key(key), self.here.value(key, value))
        };
        visitor.visit_map(self.entries(self.pairs().iter().map(entry).collect()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let Some(properties) = self.outer {
            return visitor.visit_map(self.struct_entries(fields, properties));
        }
        let (properties, strays) = self.properties(&group::keys(fields, self.groups));
        let entries = self.struct_entries(fields, &properties);
        visitor.visit_map(entries).map_err(|error| match (&error.at, strays.as_slice()) {
            (None, [only]) => Error { stray: Some(*only), ..error },
            _ => error,
        })
    }

    /// A variant is a word, or `{word: value}`.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let Kind::Map(pairs) = &self.here.node.kind
            && let [(key, value)] = pairs.as_slice()
        {
            let variant = self.variant(&self.here.key(key), variants);
            let variant = variant.ok_or_else(|| de::Error::custom(REPORTED))?;
            let entry = self.entries(vec![Pair::Field((variant, self.here.value(key, value)))]);
            return visitor.visit_enum(MapAccessDeserializer::new(entry));
        }
        let stand_in = || self.guess(variants.first().copied().unwrap_or_default());
        let variant = self.variant(self.here, variants).unwrap_or_else(stand_in);
        let word = IntoDeserializer::<Error>::into_deserializer(variant);
        let bare = |_| de::Error::custom(format!("write `{{{variant}: ...}}`"));
        visitor.visit_enum(word).map_err(bare)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !self.here.node.is_blank() {
            self.here.wrong_shape("written alone");
        }
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.fields(self.pairs(), &[]);
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { bytes byte_buf tuple tuple_struct identifier }
}

struct Items<'a> {
    rest: std::slice::Iter<'a, Rc<Node>>,
    list: De<'a>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let De { here, repairs, .. } = self.list;
        self.rest.next().map(|item| feed(here.item(item), repairs, &[], seed)).transpose()
    }
}

struct Entries<'a> {
    rest: std::vec::IntoIter<Pair<'a>>,
    current: Option<Pair<'a>>,
    repairs: &'a [Repair],
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.current = self.rest.next();
        match &self.current {
            None => Ok(None),
            Some(Pair::Field((name, _)) | Pair::Group(name, _)) => {
                seed.deserialize(name.into_deserializer()).map(Some)
            }
            Some(Pair::Written(key, _)) => feed(key.clone(), self.repairs, &[], seed).map(Some),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        match self.current.take() {
            None => Err(de::Error::custom("a value without a key")),
            Some(Pair::Field((_, value)) | Pair::Written(_, value)) => {
                feed(value, self.repairs, &[], seed)
            }
            Some(Pair::Group(_, group)) => seed.deserialize(group),
        }
    }
}
