//! The properties of one component, with a record of which ones the mapper has dealt with.
//!
//! `keys` always means all the keys that one property has had in NiFi's releases, newest first, with
//! `|` between them. Later releases made most keys equal to their labels, so a label matches too,
//! and case and punctuation are ignored.

use std::cell::{Cell, RefCell};

use super::Converted;
use super::canvas::{Component, Property, Role};
use super::names;
use super::node_ref::NodeRef;
use super::parameters::Parameters;
use super::syntax::{expression, units};
use crate::flow::words::{listed, quoted};

pub(super) struct Properties<'a> {
    pub component: &'a Component,
    /// The processor that is being converted, even if `component` is one of its services.
    pub node: NodeRef<'a>,
    pub parameters: &'a Parameters<'a>,
    is_taken: Vec<Cell<bool>>,
    /// The labels of the properties whose parameters had to be replaced by their values.
    pub filled: RefCell<Vec<String>>,
}

/// Only the letters and digits of `text`, in lower case.
pub(super) fn folded(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl<'a> Properties<'a> {
    pub fn new(
        component: &'a Component,
        node: NodeRef<'a>,
        parameters: &'a Parameters<'a>,
    ) -> Self {
        let is_taken = vec![Cell::new(false); component.properties.len()];
        Self { component, node, parameters, is_taken, filled: RefCell::default() }
    }

    /// The properties of another component of the flow.
    pub fn of(&self, other: &'a Component) -> Self {
        Self::new(other, self.node, self.parameters)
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

    /// A sentence that has the property as its subject, and continues with `why`.
    pub fn refusal(&self, keys: &str, why: &str) -> String {
        format!("{} {why}", self.subject(keys))
    }

    fn subject(&self, keys: &str) -> String {
        let label = quoted(keys.split('|').next().unwrap_or_default());
        match self.component.role {
            Role::Service => format!("{label} of {}", quoted(&self.component.name)),
            _ => label,
        }
    }

    /// The reason for marking a step because of this property's value.
    pub fn unsupported(&self, keys: &str) -> String {
        let why = match self.raw(keys) {
            Some(value) if !is_hidden(keys) => {
                format!("is {}, which is not supported", quoted(value))
            }
            Some(_) => "has a value that is not supported".into(),
            None => "has its default value, which is not supported".into(),
        };
        self.refusal(keys, &why)
    }

    /// Ignores properties that tune NiFi itself, or that NiFi ignores given the other settings.
    pub fn skip(&self, all: &[&str]) {
        all.iter().for_each(|keys| _ = self.take(keys));
    }

    /// Ignores the dynamic properties that have exactly these keys.
    pub fn skip_added(&self, keys: &[&str]) {
        for (property, is_taken) in self.component.properties.iter().zip(&self.is_taken) {
            if keys.contains(&property.key.as_str()) {
                is_taken.set(true);
            }
        }
    }

    /// Refuses the first of `all` that is set, before it can be mistaken for a dynamic property.
    pub fn none_of(&self, all: &[&str]) -> Converted {
        let found = all.iter().find(|keys| self.raw(keys).is_some());
        found.map_or(Ok(()), |keys| Err(self.refusal(keys, "has no counterpart in this engine")))
    }

    /// The value as it is written, even if it is empty.
    pub fn written(&self, keys: &str) -> Option<&'a str> {
        self.take(keys)?.value.as_deref()
    }

    /// The value as it is written, unless it is empty.
    pub fn raw(&self, keys: &str) -> Option<&'a str> {
        self.written(keys).filter(|value| !value.is_empty())
    }

    /// Replaces the parameters in `value`, the value of `keys`, by their values.
    pub fn fill(&self, keys: &str, value: &str) -> Converted<String> {
        let filled = self.parameters.filled(self.component.group, value);
        let filled = filled.map_err(|why| self.refusal(keys, &why))?;
        if filled != value {
            self.filled.borrow_mut().push(self.subject(keys));
        }
        Ok(filled)
    }

    /// A value that has to be translated, so its parameters and variables are filled in.
    pub fn fixed(&self, keys: &str) -> Converted<Option<String>> {
        let Some(value) = self.raw(keys) else { return Ok(None) };
        let value = self.parameters.with_variables(self.component.group, &self.fill(keys, value)?);
        self.plain(keys, value).map(Some)
    }

    fn plain(&self, keys: &str, value: String) -> Converted<String> {
        if !expression::subjects(&value).is_empty() {
            return Err(self.refusal(keys, "uses Expression Language, but must be a fixed value"));
        }
        Ok(value)
    }

    /// A value for a property that takes parameters, but no expression.
    pub fn text(&self, keys: &str) -> Converted<Option<String>> {
        let value =
            self.raw(keys).map(|it| self.parameters.template(self.component.group, it, false));
        value.map(|value| self.plain(keys, value)).transpose()
    }

    /// Like `text`, for a property that NiFi evaluates for each FlowFile.
    pub fn constant(&self, keys: &str) -> Converted<Option<String>> {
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
    pub fn required<T>(
        &self,
        keys: &str,
        read: impl Fn(&Self, &str) -> Converted<Option<T>>,
    ) -> Converted<T> {
        read(self, keys)?.ok_or_else(|| self.refusal(keys, "is not set"))
    }

    pub fn required_template(&self, keys: &str) -> Converted<String> {
        self.required(keys, |it, keys| Ok(it.template(keys)))
    }

    /// One of several choices, [`folded`].
    pub fn word(&self, keys: &str, default: &str) -> Converted<String> {
        Ok(folded(self.fixed(keys)?.as_deref().unwrap_or(default)))
    }

    /// Looks the value up in `choices`. The first choice is NiFi's default.
    pub fn choice<T: Copy>(&self, keys: &str, choices: &[(&str, T)]) -> Converted<T> {
        let Some(word) = self.fixed(keys)?.map(|it| folded(&it)) else { return Ok(choices[0].1) };
        let found = choices.iter().find(|(names, _)| names.split('|').any(|it| folded(it) == word));
        found.map(|(_, value)| *value).ok_or_else(|| self.unsupported(keys))
    }

    /// Refuses any value but those in `allowed`, with `|` between them.
    pub fn only(&self, keys: &str, allowed: &str) -> Converted {
        self.choice(keys, &[(allowed, ())])
    }

    /// Like `only`, for a property that NiFi ignores unless it `is_used`.
    pub fn only_if(&self, is_used: bool, keys: &str, allowed: &str) -> Converted {
        self.skip(&[keys]);
        if is_used { self.only(keys, allowed) } else { Ok(()) }
    }

    pub fn flag(&self, keys: &str, default: bool) -> Converted<bool> {
        self.choice(keys, &[("", default), ("true", true), ("false", false)])
    }

    fn parsed(&self, keys: &str, read: fn(&str) -> Option<u64>) -> Converted<Option<u64>> {
        let read = |value: String| read(value.trim()).ok_or_else(|| self.unsupported(keys));
        self.fixed(keys)?.map(read).transpose()
    }

    pub fn number(&self, keys: &str) -> Converted<Option<u64>> {
        self.parsed(keys, |value| value.parse().ok())
    }

    pub fn millis(&self, keys: &str) -> Converted<Option<u64>> {
        self.parsed(keys, units::millis)
    }

    pub fn bytes(&self, keys: &str) -> Converted<Option<u64>> {
        self.parsed(keys, units::bytes)
    }

    /// A duration in our syntax, unless it is zero.
    pub fn duration(&self, keys: &str) -> Converted<Option<String>> {
        Ok(self.millis(keys)?.filter(|it| *it > 0).map(units::duration))
    }

    /// A size in our syntax, unless it is zero.
    pub fn size(&self, keys: &str) -> Converted<Option<String>> {
        Ok(self.bytes(keys)?.filter(|it| *it > 0).map(units::size))
    }

    /// The items of a value with commas between them, each once.
    pub fn list(&self, keys: &str) -> Converted<Vec<String>> {
        let value = self.fixed(keys)?.unwrap_or_default();
        let items = value.split(',').map(str::trim).filter(|item| !item.is_empty());
        Ok(items.collect::<indexmap::IndexSet<_>>().into_iter().map(Into::into).collect())
    }

    /// Like `list`, but a single item keeps its parameters.
    pub fn text_or_list(&self, keys: &str) -> Converted<Option<Vec<String>>> {
        let written = self.raw(keys).unwrap_or_default();
        let group = self.component.group;
        let filled = self.parameters.filled(group, written).unwrap_or(written.into());
        if self.parameters.with_variables(group, &filled).contains(',') {
            return self.list(keys).map(Some);
        }
        Ok(self.text(keys)?.map(|it| vec![it.trim().into()]))
    }

    /// A secret parameter for a sensitive property, called `name` unless it has one in NiFi. Most
    /// files do not show whether such a property is set.
    pub fn secret(&self, keys: &str, name: &str) -> String {
        self.secret_for(self.raw(keys).unwrap_or_default(), name)
    }

    /// Like `secret`, given the property's value.
    pub fn secret_for(&self, value: &str, name: &str) -> String {
        if value.starts_with("#{") && value.ends_with('}') {
            return self.parameters.renamed(self.component.group, value, true);
        }
        self.parameters.secret(&format!("{:p}", self.component), &self.own(name))
    }

    /// A parameter for a file that the user must supply.
    pub fn file(&self, name: &str, description: &str) -> String {
        self.parameters.file(&format!("{:p}", self.component), &self.own(name), description)
    }

    fn own(&self, name: &str) -> String {
        format!("{}_{name}", names::short(&self.component.name, self.component.kind()))
    }

    /// The service that `keys` names.
    pub fn service(&self, keys: &str) -> Converted<Option<Self>> {
        let Some(id) = self.raw(keys) else { return Ok(None) };
        let canvas = self.parameters.canvas;
        let group = self.component.group;
        let id = self.parameters.filled(group, id).map_err(|why| self.refusal(keys, &why))?;
        let Some(service) = canvas.service(group, &id) else {
            let name = canvas.external.get(&id).map_or("a service".into(), |name| quoted(name));
            let advice = "download the flow definition with its external services";
            return Err(
                self.refusal(keys, &format!("names {name}, which is not in the file; {advice}"))
            );
        };
        Ok(Some(self.of(service)))
    }

    /// The properties that have not been asked for and may be dynamic, with their values.
    pub fn dynamic(&self) -> Vec<(&'a Property, &'a str)> {
        let all = self.component.properties.iter().zip(&self.is_taken);
        let own =
            all.filter(|(it, is_taken)| it.is_dynamic != Some(false) && !is_taken.replace(true));
        let value = |it: &'a Property| it.value.as_deref().or(it.is_sensitive.then_some(""));
        own.filter_map(|(it, _)| Some((it, value(it)?))).collect()
    }

    /// The dynamic properties as templates, by name.
    pub fn templates(&self) -> Converted<Vec<(String, String)>> {
        let all = self.dynamic();
        if let Some((it, _)) = all.iter().find(|(it, _)| it.is_sensitive) {
            return Err(
                self.refusal(&it.key, "is sensitive, and an attribute cannot hold a secret")
            );
        }
        Ok(all.iter().map(|(it, value)| (it.key.clone(), self.translate(value))).collect())
    }

    /// Refuses whatever is set and has not been asked for.
    pub fn finish(&self) -> Converted {
        let is_set = |it: &Property| {
            it.value.as_ref().is_some_and(|value| it.is_sensitive || !value.is_empty())
        };
        let all = self.component.properties.iter().zip(&self.is_taken);
        let left: Vec<_> = all.filter(|(it, is_taken)| is_set(it) && !is_taken.get()).collect();
        match left[..] {
            [] => Ok(()),
            [(only, _)] => Err(self.refusal(label(only), "has no counterpart in this engine")),
            _ => Err(format!(
                "{} of {} have no counterpart in this engine",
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
    let key = folded(key);
    let secrets = ["password", "passphrase", "secret", "token", "authorization"];
    let keys = ["secretkey", "accesskey", "privatekey", "apikey"];
    secrets.iter().chain(&keys).any(|end| key.ends_with(end))
}
