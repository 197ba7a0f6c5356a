//! The properties of one component, and the account of which a mapper has dealt with.
//!
//! A property is asked for by all its keys, newest first, with `|` between them. Later releases
//! made most keys equal to their labels, so a label counts too, and case and signs do not.

use std::cell::{Cell, RefCell};

use super::Carried;
use super::canvas::{Component, Property};
use super::names;
use super::parameters::Parameters;
use super::syntax::{expression, units};
use crate::flow::words::{listed, quoted};

pub(super) struct Properties<'a> {
    pub component: &'a Component,
    pub parameters: &'a Parameters<'a>,
    is_taken: Vec<Cell<bool>>,
    /// The labels of those whose parameters had to be replaced by their values.
    pub filled: RefCell<Vec<String>>,
}

/// Only the letters and digits of `text`, in lower case.
pub(super) fn folded(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl<'a> Properties<'a> {
    pub fn of(component: &'a Component, parameters: &'a Parameters<'a>) -> Self {
        let is_taken = vec![Cell::new(false); component.properties.len()];
        Self { component, parameters, is_taken, filled: RefCell::default() }
    }

    fn take(&self, keys: &str) -> Option<&'a Property> {
        let all = &self.component.properties;
        let find = |is_it: &dyn Fn(&Property, &str) -> bool| {
            let own = |key| all.iter().position(|it| it.is_dynamic != Some(true) && is_it(it, key));
            keys.split('|').find_map(own)
        };
        let at = find(&|it, key| it.key == key).or_else(|| {
            find(&|it, key| [&it.key, &it.label].iter().any(|it| folded(it) == folded(key)))
        })?;
        self.is_taken[at].set(true);
        Some(&all[at])
    }

    /// Says that the property `keys` is `why` it cannot be carried over.
    pub fn refusal(&self, keys: &str, why: &str) -> String {
        format!("{} {why}", self.subject(keys))
    }

    fn subject(&self, keys: &str) -> String {
        let label = quoted(keys.split('|').next().unwrap_or_default());
        match self.component.role {
            super::canvas::Role::Service => format!("{label} of {}", quoted(&self.component.name)),
            _ => label,
        }
    }

    /// Says that nothing here is like the value that `keys` has.
    pub fn unmatched<T>(&self, keys: &str) -> Carried<T> {
        Err(self.refusal(
            keys,
            &match self.raw(keys) {
                Some(value) if !is_hidden(keys) => {
                    format!("is {}, which has no counterpart", quoted(value))
                }
                _ => "has no counterpart as it is set".into(),
            },
        ))
    }

    /// Passes over properties that tune NiFi itself, or are not in use as the others are set.
    pub fn skip(&self, all: &[&str]) {
        all.iter().for_each(|keys| _ = self.take(keys));
    }

    /// The same for those that a user has added under exactly these keys.
    pub fn skip_added(&self, keys: &[&str]) {
        let all = self.component.properties.iter().zip(&self.is_taken);
        all.filter(|(it, _)| keys.contains(&it.key.as_str())).for_each(|(_, it)| it.set(true));
    }

    /// Refuses the first of `all` that is set, before it can be taken for one that a user named.
    pub fn none_of(&self, all: &[&str]) -> Carried {
        let found = all.iter().find(|keys| self.raw(keys).is_some());
        found.map_or(Ok(()), |keys| Err(self.refusal(keys, "has no counterpart")))
    }

    /// The value as it is written, even if it is empty.
    pub fn written(&self, keys: &str) -> Option<&'a str> {
        self.take(keys)?.value.as_deref()
    }

    /// The same, if it is not empty.
    pub fn raw(&self, keys: &str) -> Option<&'a str> {
        self.written(keys).filter(|value| !value.is_empty())
    }

    /// `value`, which `keys` has, with the values of its parameters.
    pub fn fill(&self, keys: &str, value: &str) -> Carried<String> {
        let filled = self.parameters.filled(self.component.group, value);
        let filled = filled.map_err(|why| self.refusal(keys, &why))?;
        if filled != value {
            self.filled.borrow_mut().push(self.subject(keys));
        }
        Ok(filled)
    }

    /// A value that has to be translated, so its parameters and variables are filled in.
    pub fn fixed(&self, keys: &str) -> Carried<Option<String>> {
        let Some(value) = self.raw(keys) else { return Ok(None) };
        let value = self.parameters.with_variables(self.component.group, &self.fill(keys, value)?);
        self.plain(keys, value).map(Some)
    }

    fn plain(&self, keys: &str, value: String) -> Carried<String> {
        match expression::subjects(&value).is_empty() {
            true => Ok(value),
            false => Err(self.refusal(keys, "is an expression, and here it must be fixed")),
        }
    }

    /// A value for a property that takes parameters, but no expression.
    pub fn text(&self, keys: &str) -> Carried<Option<String>> {
        let value =
            self.raw(keys).map(|it| self.parameters.template(self.component.group, it, false));
        value.map(|value| self.plain(keys, value)).transpose()
    }

    /// The same, where NiFi would evaluate an expression for each FlowFile.
    pub fn constant(&self, keys: &str) -> Carried<Option<String>> {
        self.template(keys).map(|value| self.plain(keys, value)).transpose()
    }

    pub fn template(&self, keys: &str) -> Option<String> {
        self.raw(keys).map(|value| self.translate(value))
    }

    /// Any text with expressions, as a template.
    pub fn translate(&self, value: &str) -> String {
        self.parameters.template(self.component.group, value, true)
    }

    /// The value of a property that must have one.
    pub fn needed<T>(
        &self,
        keys: &str,
        read: impl Fn(&Self, &str) -> Carried<Option<T>>,
    ) -> Carried<T> {
        read(self, keys)?.ok_or_else(|| self.refusal(keys, "is not set"))
    }

    pub fn needed_template(&self, keys: &str) -> Carried<String> {
        self.needed(keys, |it, keys| Ok(it.template(keys)))
    }

    /// One of several choices, [`folded`].
    pub fn word(&self, keys: &str, default: &str) -> Carried<String> {
        Ok(folded(self.fixed(keys)?.as_deref().unwrap_or(default)))
    }

    /// What `choices` has for the value, which is their first if it is not set.
    pub fn choice<T: Copy>(&self, keys: &str, choices: &[(&str, T)]) -> Carried<T> {
        let Some(word) = self.fixed(keys)?.map(|it| folded(&it)) else { return Ok(choices[0].1) };
        let found = choices.iter().find(|(names, _)| names.split('|').any(|it| folded(it) == word));
        found.map_or_else(|| self.unmatched(keys), |(_, value)| Ok(*value))
    }

    /// Refuses any value but those in `allowed`, with `|` between them.
    pub fn only(&self, keys: &str, allowed: &str) -> Carried {
        self.choice(keys, &[(allowed, ())])
    }

    /// The same for a property that NiFi passes over unless it `is_used`.
    pub fn only_if(&self, is_used: bool, keys: &str, allowed: &str) -> Carried {
        self.skip(&[keys]);
        if is_used { self.only(keys, allowed) } else { Ok(()) }
    }

    pub fn flag(&self, keys: &str, default: bool) -> Carried<bool> {
        self.choice(keys, &[("", default), ("true", true), ("false", false)])
    }

    fn parsed(&self, keys: &str, read: fn(&str) -> Option<u64>) -> Carried<Option<u64>> {
        let read = |value: String| read(value.trim()).map_or_else(|| self.unmatched(keys), Ok);
        self.fixed(keys)?.map(read).transpose()
    }

    pub fn number(&self, keys: &str) -> Carried<Option<u64>> {
        self.parsed(keys, |value| value.parse().ok())
    }

    pub fn millis(&self, keys: &str) -> Carried<Option<u64>> {
        self.parsed(keys, units::millis)
    }

    pub fn bytes(&self, keys: &str) -> Carried<Option<u64>> {
        self.parsed(keys, units::bytes)
    }

    /// A length of time as we write it, unless it is zero.
    pub fn duration(&self, keys: &str) -> Carried<Option<String>> {
        Ok(self.millis(keys)?.filter(|it| *it > 0).map(units::duration))
    }

    /// A size as we write it, unless it is zero.
    pub fn size(&self, keys: &str) -> Carried<Option<String>> {
        Ok(self.bytes(keys)?.filter(|it| *it > 0).map(units::size))
    }

    /// The items of a value with commas between them, each once.
    pub fn list(&self, keys: &str) -> Carried<Vec<String>> {
        let value = self.fixed(keys)?.unwrap_or_default();
        let items = value.split(',').map(str::trim).filter(|item| !item.is_empty());
        Ok(items.collect::<indexmap::IndexSet<_>>().into_iter().map(Into::into).collect())
    }

    /// The same, but a value of one item keeps its parameters.
    pub fn text_or_list(&self, keys: &str) -> Carried<Option<Vec<String>>> {
        let written = self.raw(keys).unwrap_or_default();
        let group = self.component.group;
        let filled = self.parameters.filled(group, written).unwrap_or(written.into());
        match self.parameters.with_variables(group, &filled).contains(',') {
            true => self.list(keys).map(Some),
            false => Ok(self.text(keys)?.map(|it| vec![it.trim().into()])),
        }
    }

    /// A secret parameter for a sensitive property, called `name` unless it has one in NiFi. Most
    /// files do not show whether such a property is set.
    pub fn secret(&self, keys: &str, name: &str) -> String {
        self.secret_for(self.raw(keys).unwrap_or_default(), name)
    }

    /// The same for the property that has `value`.
    pub fn secret_for(&self, value: &str, name: &str) -> String {
        let component = self.component;
        let parameters = self.parameters;
        match Some(value).filter(|value| value.starts_with("#{") && value.ends_with('}')) {
            Some(value) => parameters.renamed(component.group, value, true),
            None => parameters.secret(&format!("{component:p}"), &self.own(name)),
        }
    }

    /// A parameter for a file that the user must supply.
    pub fn file(&self, name: &str, description: &str) -> String {
        self.parameters.file(&format!("{:p}", self.component), &self.own(name), description)
    }

    fn own(&self, name: &str) -> String {
        format!("{}_{name}", names::short(&self.component.name, self.component.kind()))
    }

    /// The service that `keys` names.
    pub fn service(&self, keys: &str) -> Carried<Option<Self>> {
        let Some(id) = self.raw(keys) else { return Ok(None) };
        let canvas = self.parameters.canvas;
        let group = self.component.group;
        let id = self.parameters.filled(group, id).map_err(|why| self.refusal(keys, &why))?;
        let name = canvas.external.get(&id).map_or("a service".into(), |name| quoted(name));
        let missing = || self.refusal(keys, &format!("is {name} that is not in the file"));
        Ok(Some(Self::of(canvas.service(group, &id).ok_or_else(missing)?, self.parameters)))
    }

    /// All that have not been asked for and that a user may have named, with their values.
    pub fn dynamic(&self) -> Vec<(&'a Property, &'a str)> {
        let all = self.component.properties.iter().zip(&self.is_taken);
        let own =
            all.filter(|(it, is_taken)| it.is_dynamic != Some(false) && !is_taken.replace(true));
        let value = |it: &'a Property| it.value.as_deref().or(it.is_sensitive.then_some(""));
        own.filter_map(|(it, _)| Some((it, value(it)?))).collect()
    }

    /// The same as templates, by their names.
    pub fn templates(&self) -> Carried<Vec<(String, String)>> {
        let template = |(it, value): (&Property, &str)| match it.is_sensitive {
            true => Err(self.refusal(&it.key, "is sensitive, and no attribute may hold a secret")),
            false => Ok((it.key.clone(), self.translate(value))),
        };
        self.dynamic().into_iter().map(template).collect()
    }

    /// Refuses whatever is set and has not been asked for.
    pub fn finish(&self) -> Carried {
        let is_set = |it: &Property| {
            it.value.as_ref().is_some_and(|value| it.is_sensitive || !value.is_empty())
        };
        let all = self.component.properties.iter().zip(&self.is_taken);
        let left: Vec<_> = all.filter(|(it, is_taken)| is_set(it) && !is_taken.get()).collect();
        match left[..] {
            [] => Ok(()),
            [(only, _)] => Err(self.refusal(label(only), "has no counterpart")),
            _ => Err(format!(
                "{} of {} have no counterpart",
                listed(left.iter().map(|(it, _)| label(it)), "and"),
                quoted(&self.component.name)
            )),
        }
    }
}

pub(super) fn label(property: &Property) -> &str {
    if property.label.is_empty() { &property.key } else { &property.label }
}

/// Whether a property with this key is likely to hold a secret. Not every file says which do.
pub(super) fn is_hidden(key: &str) -> bool {
    const ENDS: [&str; 9] = [
        "password",
        "passphrase",
        "secret",
        "token",
        "secretkey",
        "accesskey",
        "privatekey",
        "apikey",
        "authorization",
    ];
    let key = folded(key);
    ENDS.iter().any(|end| key.ends_with(end))
}
