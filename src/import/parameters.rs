//! NiFi's parameters, variables and sensitive values, as the parameters of one flow.

use std::cell::RefCell;

use foldhash::HashSet;
use indexmap::IndexMap;

use super::Converted;
use super::canvas::{Canvas, Parameter, Role};
use super::names::{self, Names};
use super::syntax::expression::{self, Subject};
use super::yaml::{Yaml, map};
use crate::flow::words::quoted;

pub(super) struct Parameters<'a> {
    pub canvas: &'a Canvas,
    /// The names under which some processor may set an attribute, which hides a variable.
    attributes: HashSet<&'a str>,
    /// Our name and declaration for each parameter, by its origin and its name there.
    declared: RefCell<IndexMap<(String, String), (String, Yaml)>>,
    names: RefCell<Names>,
}

impl<'a> Parameters<'a> {
    pub fn new(canvas: &'a Canvas) -> Self {
        let processors = canvas.components.iter().filter(|it| it.role == Role::Processor);
        let attributes =
            processors.flat_map(|it| &it.properties).map(|it| it.key.as_str()).collect();
        Self { canvas, attributes, declared: RefCell::default(), names: RefCell::default() }
    }

    /// The declarations of the parameters that `texts` refer to.
    pub fn used_by<'t>(&self, texts: impl Iterator<Item = &'t str>) -> Yaml {
        let used: HashSet<_> = texts.flat_map(expression::references).map(|it| it.1).collect();
        let all = self.declared.borrow();
        let all = all.values().filter(|(name, _)| used.contains(name.as_str()));
        Yaml::Map(all.cloned().collect())
    }

    /// The reference to a parameter, which is declared the first time.
    fn declare(&self, origin: &str, name: &str, declaration: impl FnOnce(&str) -> Yaml) -> String {
        let mut declared = self.declared.borrow_mut();
        let (ours, _) = declared.entry((origin.into(), name.into())).or_insert_with(|| {
            let is_valid = name.starts_with(char::is_alphabetic)
                && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
            let mut ours = if is_valid { name.into() } else { names::short(name, "value") };
            if !ours.starts_with(char::is_alphabetic) {
                ours.insert_str(0, "p_");
            }
            let ours = self.names.borrow_mut().take(&ours);
            let declaration = declaration(&ours);
            (ours, declaration)
        });
        format!("#{{{ours}}}")
    }

    /// A secret with no value, for what `origin` calls `name`.
    pub fn secret(&self, origin: &str, name: &str) -> String {
        self.declare(origin, name, |ours| map! {"type" => "secret", "env" => variable_for(ours)})
    }

    /// A path with no value, for what `origin` calls `name`.
    pub fn file(&self, origin: &str, name: &str, description: &str) -> String {
        self.declare(origin, name, |_| map! {"type" => "path", "description" => description})
    }

    /// The parameter that `name` means in `group`, and the context that has it.
    fn find(&self, group: usize, name: &str) -> Option<(&'a str, &'a Parameter)> {
        let canvas = self.canvas;
        let context = canvas.outwards(group).find_map(|at| canvas.groups[at].context.as_deref());
        let mut open = Vec::from_iter(context);
        let mut seen = HashSet::default();
        while let Some(title) = open.pop() {
            let Some(context) = canvas.contexts.get(title).filter(|_| seen.insert(title)) else {
                continue;
            };
            if let Some(parameter) = context.parameters.get(name) {
                return Some((title, parameter));
            }
            open.extend(context.inherits.iter().rev().map(String::as_str));
        }
        None
    }

    /// `text` with our names for its parameters. A parameter that the file lacks becomes a secret if
    /// `is_sensitive`. NiFi evaluates expressions in a value and we do not, so such a value is inlined.
    pub fn renamed(&self, group: usize, text: &str, is_sensitive: bool) -> String {
        let rename = |name: &str| {
            let unknown = Parameter { is_sensitive, ..Parameter::default() };
            let (origin, parameter) = self.find(group, name).unwrap_or(("", &unknown));
            if let Some(value) = parameter.value.as_ref().filter(|it| it.contains("${")) {
                return value.clone();
            }
            self.declare(&format!("context {origin}"), name, |ours| {
                let description = Some(parameter.description.trim()).filter(|it| !it.is_empty());
                map! {
                    "type" => parameter.is_sensitive.then_some("secret"),
                    "env" => parameter.is_sensitive.then(|| variable_for(ours)),
                    "default" => parameter.value.clone(),
                    "description" => description,
                }
            })
        };
        expression::spliced(text, expression::references(text).map(|(at, name)| (at, rename(name))))
    }

    /// `text` with the values of its parameters in their places.
    pub fn filled(&self, group: usize, text: &str) -> Converted<String> {
        let value = |(at, name)| {
            let value = self.find(group, name).and_then(|it| it.1.value.clone());
            let missing =
                || format!("needs the parameter {}, whose value is not in the file", quoted(name));
            Ok((at, value.ok_or_else(missing)?))
        };
        let values = expression::references(text).map(value).collect::<Converted<Vec<_>>>()?;
        Ok(expression::spliced(text, values))
    }

    /// The group that has the variable `name`, and its value.
    fn variable(&self, group: usize, name: &str) -> Option<(usize, &'a str)> {
        let find = |at: usize| Some((at, self.canvas.groups[at].variables.get(name)?.as_str()));
        self.canvas.outwards(group).find_map(find)
    }

    /// `text` with each `${variable}` that calls no function replaced by its value.
    pub fn with_variables(&self, group: usize, text: &str) -> String {
        let value = |it: Subject| Some((it.whole?, self.variable(group, it.name)?.1.to_owned()));
        expression::spliced(text, expression::subjects(text).into_iter().filter_map(value))
    }

    /// `text` with a parameter for each variable and machine name that its expressions read. Without
    /// a FlowFile, any other name is an environment variable.
    pub fn template(&self, group: usize, text: &str, has_flowfile: bool) -> String {
        let text = self.renamed(group, text, false);
        let rewrite = |subject: Subject| {
            let name = subject.name;
            let reference = match (subject.is_call, self.variable(group, name)) {
                (true, _) if name == "hostname" => self.declare("machine", name, |_| {
                    map! {"env" => "HOSTNAME", "file" => "/proc/sys/kernel/hostname"}
                }),
                (true, _) if name == "ip" => self.declare("machine", name, |_| {
                    map! {"description" => "The address of this machine"}
                }),
                (false, Some((at, value))) => {
                    self.declare(&format!("group {at}"), name, |_| map! {"default" => value})
                }
                (false, None) if !has_flowfile && !name.is_empty() => {
                    self.declare("environment", name, |_| map! {"env" => name})
                }
                _ => return None,
            };
            if has_flowfile && !subject.is_call && self.attributes.contains(name) {
                let end = subject.range.end;
                return Some((end..end, format!(":replaceNull({reference})")));
            }
            Some((subject.whole.unwrap_or(subject.range), reference))
        };
        expression::spliced(&text, expression::subjects(&text).into_iter().filter_map(rewrite))
    }
}

fn variable_for(name: &str) -> String {
    name.to_uppercase().replace(['.', '-'], "_")
}
