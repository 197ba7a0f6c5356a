//! What the values of each field have in common.
//!
//! That is found by going through all the records, so it does not depend on which come first.

use std::io;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::model::{Digits, fits_float};
use crate::record::layout::check_width;
use crate::record::{JsonKind, Layout, Record, Value, json, unfit};

/// An object with more different keys than this is taken for a map, and stays JSON.
pub(crate) const MOST_MEMBERS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub(crate) struct Scan {
    pub(super) fields: IndexMap<String, Seen>,
    pub(super) has_records: bool,
    /// The only fields that matter, if not all do.
    only: Option<Arc<Layout>>,
    /// Whether only the names matter.
    ignores_values: bool,
    /// The layout of the last record, and the place in `fields` of each of its fields.
    last: Option<(Arc<Layout>, Vec<Option<usize>>)>,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Seen {
    #[default]
    Nothing,
    Bool,
    Number(Numbers),
    /// Strings, or single values of several kinds.
    Text {
        /// Whether one is a time with digits finer than microseconds.
        has_nanos: bool,
    },
    List(Box<Seen>),
    Object(IndexMap<String, Seen>),
    /// Lists or objects among other values.
    Mixed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Numbers {
    /// With any zeros that end a fraction.
    pub written: Digits,
    pub digits: Digits,
    /// Whether none has a point or an exponent.
    pub are_whole: bool,
    pub fit_int: bool,
    pub fit_float: bool,
}

impl Scan {
    /// A scan that passes over all fields but those in `only`, if that is given.
    pub fn new(only: Option<Arc<Layout>>, needs_types: bool) -> Self {
        Self { only, ignores_values: !needs_types, ..Self::default() }
    }

    pub fn see(&mut self, record: &Record) {
        let layout = record.layout();
        let (layout, places) = match self.last.take() {
            Some(last) if Arc::ptr_eq(&last.0, layout) => last,
            _ => (layout.clone(), layout.names().map(|name| self.place(name)).collect()),
        };
        if !self.ignores_values {
            for (place, cell) in places.iter().zip(&record.cells) {
                if let Some(place) = place {
                    self.fields[*place].see(cell.kind, record.text(&cell.text));
                }
            }
        }
        self.has_records = true;
        self.last = Some((layout, places));
    }

    /// The same for every record that `later` has seen. Fails if there are too many fields.
    pub fn absorb(&mut self, later: &Self) -> io::Result<()> {
        self.has_records |= later.has_records;
        for (name, seen) in &later.fields {
            if let Some(place) = self.place(name) {
                self.fields[place].absorb(seen);
            }
        }
        self.check_width()
    }

    /// Fails if it has seen too many fields.
    pub fn check_width(&self) -> io::Result<()> {
        check_width(self.fields.len()).map_err(|why| unfit(format!("among all the records, {why}")))
    }

    /// The fields that it has seen, in the order of their first records.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// Makes room in each of its fields for the values that `other` has seen there.
    pub fn widen(&mut self, other: &Self) {
        for (name, seen) in &mut self.fields {
            seen.absorb(other.fields.get(name).unwrap_or(&Seen::Nothing));
        }
    }

    fn place(&mut self, name: &str) -> Option<usize> {
        let found = self.fields.get_index_of(name);
        if found.is_some() || self.only.as_ref().is_some_and(|it| it.position(name).is_none()) {
            return found;
        }
        Some(self.fields.insert_full(name.into(), Seen::Nothing).0)
    }
}

impl Seen {
    #[inline]
    fn see(&mut self, kind: JsonKind, text: &str) {
        match kind {
            JsonKind::Absent | JsonKind::Null => {}
            JsonKind::Bool => self.absorb(&Self::Bool),
            JsonKind::Number => self.absorb(&Self::Number(Numbers::of(text))),
            JsonKind::Text => self.absorb(&Self::Text { has_nanos: has_nanos(text) }),
            JsonKind::Json => self.see_nested(text),
        }
    }

    fn see_nested(&mut self, text: &str) {
        if text.starts_with('[') {
            self.absorb(&Self::List(Box::default()));
        } else if text.starts_with('{') {
            self.absorb(&Self::Object(IndexMap::new()));
        } else {
            *self = Self::Mixed;
        }
        match self {
            Self::List(element) => {
                let elements: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
                elements.iter().for_each(|json| element.see_json(json.get()));
            }
            Self::Object(members) => {
                let before = members.len();
                for (name, json) in json::members(text).unwrap_or_default() {
                    member(members, &name).see_json(json);
                }
                if members.len() > before {
                    self.limit_members();
                }
            }
            _ => {}
        }
    }

    fn see_json(&mut self, json: &str) {
        match Value::from_json(json) {
            Ok(value) => self.see(value.kind, &value.text),
            Err(_) => *self = Self::Mixed,
        }
    }

    #[inline]
    fn absorb(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Nothing) | (Self::Bool, Self::Bool) => {}
            (Self::Nothing, _) => *self = other.clone(),
            (Self::Number(ours), Self::Number(theirs)) => ours.absorb(theirs),
            (Self::Text { has_nanos }, Self::Text { has_nanos: theirs }) => *has_nanos |= theirs,
            (Self::Text { .. }, Self::Bool | Self::Number(_)) => {}
            (Self::Bool | Self::Number(_), Self::Text { .. }) => *self = other.clone(),
            (Self::Bool, Self::Number(_)) | (Self::Number(_), Self::Bool) => {
                *self = Self::Text { has_nanos: false };
            }
            (Self::List(ours), Self::List(theirs)) => ours.absorb(theirs),
            (Self::Object(ours), Self::Object(theirs)) => {
                theirs.iter().for_each(|(name, seen)| member(ours, name).absorb(seen));
                if !theirs.is_empty() {
                    self.limit_members();
                }
            }
            _ => *self = Self::Mixed,
        }
    }

    /// Bounds the memory for all the objects inside one field.
    fn limit_members(&mut self) {
        if self.members() > MOST_MEMBERS {
            *self = Self::Mixed;
        }
    }

    fn members(&self) -> usize {
        match self {
            Self::List(element) => element.members(),
            Self::Object(members) => members.values().map(|it| 1 + it.members()).sum(),
            _ => 0,
        }
    }
}

fn member<'m>(members: &'m mut IndexMap<String, Seen>, name: &str) -> &'m mut Seen {
    let known = members.get_index_of(name);
    let at = known.unwrap_or_else(|| members.insert_full(name.into(), Seen::Nothing).0);
    &mut members[at]
}

#[inline]
fn has_nanos(text: &str) -> bool {
    const POINT: usize = "2024-04-03T09:30:00".len();
    let Some([b'.', fraction @ ..]) = text.as_bytes().get(POINT..) else { return false };
    fraction.iter().take_while(|it| it.is_ascii_digit()).skip(6).any(|digit| *digit != b'0')
}

impl Numbers {
    #[inline]
    fn of(text: &str) -> Self {
        const TOO_MANY: Digits = Digits { whole: u16::MAX as u32, fraction: 0 };
        let digits = Digits::of(text).unwrap_or(TOO_MANY);
        let has_exponent = text.contains(['e', 'E']);
        let places = text.split_once('.').filter(|_| !has_exponent).map_or(0, |it| it.1.len());
        Self {
            written: digits.max(Digits { whole: 0, fraction: places as u32 }),
            digits,
            are_whole: !has_exponent && places == 0,
            fit_int: text.parse::<i64>().is_ok(),
            fit_float: fits_float(text),
        }
    }

    fn absorb(&mut self, other: &Self) {
        self.written = self.written.max(other.written);
        self.digits = self.digits.max(other.digits);
        self.are_whole &= other.are_whole;
        self.fit_int &= other.fit_int;
        self.fit_float &= other.fit_float;
    }
}
