//! Turns an entry of `given` into a FlowFile that its processor could really have produced.

use std::io::Read;
use std::path::Path;

use super::definition::Given;
use super::json::Json;
use super::places::Outlet;
use super::stand_ins::{Sample, placeholder};
use super::suite::{bad_value, beside};
use crate::check::port_steps::INPUT;
use crate::check::{CheckedFlow, Fact};
use crate::expr::Mode;
use crate::flow::read::Context;
use crate::flow::words::{closest, listed, quoted};
use crate::flow::{Code, Diagnostic, Name, Spanned};
use crate::model::{Attributes, FlowFile};
use crate::processor::Effect;

/// The largest file that a test may name, in bytes. It is kept in memory.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The output at which some given FlowFiles enter the flow.
pub(super) struct GivenOutput<'a> {
    pub flow: &'a CheckedFlow,
    /// The relationships that the FlowFiles could be from. Only a port has more than one.
    pub senders: Vec<Outlet>,
    /// Its key under `given`.
    pub name: &'a Name,
    pub now: jiff::Timestamp,
    pub cx: &'a Context,
}

impl GivenOutput<'_> {
    pub fn sample(&self, given: &Spanned<Given>) -> Sample {
        let Given { content, json, file, .. } = &**given;
        let content = bytes(given, (content, json, file), self.cx).unwrap_or_default();
        let tried = self.senders.iter().map(|it| self.attributes(given, *it, content.len() as u64));
        let (attributes, findings) = tried.min_by_key(|it| it.1.len()).unwrap_or_default();
        // A lenient flow promises nothing about attributes, so any may be given.
        if self.flow.mode() == Mode::Strict {
            findings.into_iter().for_each(|finding| self.cx.report(finding));
        }
        Sample { attributes, content }
    }

    /// All the attributes of `given` if it is from `sender`, and what speaks against that.
    fn attributes(
        &self,
        given: &Spanned<Given>,
        sender: Outlet,
        size: u64,
    ) -> (Attributes, Vec<Diagnostic>) {
        let Given { attributes, file, .. } = &**given;
        let filename =
            file.as_ref().and_then(|file| Path::new(file.as_str()).file_name()?.to_str());
        let written = attributes.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut all: Attributes =
            filename.map(|it| ("filename", it)).into_iter().chain(written).collect();
        let processor = &self.flow.processors()[sender.processor];
        let facts = &processor.outputs[sender.relationship];
        let is_input = processor.type_name == INPUT;
        let mut findings = Vec::new();
        let known = || facts.attributes().filter(|(name, _)| *name != "uuid");
        for (name, value) in attributes {
            match known().find(|(known, _)| *known == name.as_str()) {
                Some((_, fact)) => findings.extend(self.mistyped(name, value, fact)),
                None if is_input && name.as_str() != "uuid" => {
                    findings.extend(self.undeclared(name, known().map(|(name, _)| name)));
                }
                None => findings.push(self.unknown(name, known().map(|(name, _)| name).collect())),
            }
        }
        for (name, fact) in known().filter(|(_, fact)| fact.always) {
            if all.get(name).is_some() {
                continue;
            } else if let Some(constant) = fact.constant() {
                all.set(name, constant);
            } else if FlowFile::default().get(name).is_some_and(|it| fact.ty.admits(&it)) {
                continue;
            } else if self.is_automatic(name, fact) {
                all.set(name, &placeholder(name, &fact.ty, size, self.now));
            } else {
                let message = format!("a FlowFile from `{}` always has `{name}`", self.name);
                let help = format!("add it to `attributes`, with a value of type `{}`", fact.ty);
                let finding = Diagnostic::error(Code::MissingAttribute, message).at(given.span());
                findings.push(finding.help(help));
            }
        }
        (all, findings)
    }

    fn mistyped(&self, name: &Name, value: &Name, fact: &Fact) -> Option<Diagnostic> {
        let wanted = match fact.choices() {
            _ if !fact.ty.admits(value) => format!("of type `{}`", fact.ty),
            Some(choices) if !choices.contains(&value.as_str()) => listed(choices, "or"),
            _ => return None,
        };
        let message =
            format!("at `{}`, `{name}` must be {wanted}, not {}", self.name, quoted(value));
        Some(Diagnostic::error(Code::TypeMismatch, message).at(value.span()))
    }

    /// An attribute that an input does not declare can pass through the sub-flow. It is refused if
    /// it looks like a typo, or if a step sets it, since the check did not allow for its value.
    fn undeclared<'n>(
        &self,
        name: &Name,
        declared: impl Iterator<Item = &'n str>,
    ) -> Option<Diagnostic> {
        let likely = closest(name, declared);
        let outputs = self.flow.processors().iter().flat_map(|it| &it.outputs);
        let is_set = outputs.flat_map(|it| it.attributes()).any(|(set, _)| set == name.as_str());
        if likely.is_none() && !is_set {
            return None;
        }
        let message = format!("the input does not declare {}", quoted(name));
        let help = format!("a step sets `{name}`; to give it too, add it to the input's type");
        Some(
            Diagnostic::error(Code::UnknownKey, message).at(name.span()).help(help).suggest(likely),
        )
    }

    fn unknown(&self, name: &Name, known: Vec<&str>) -> Diagnostic {
        let message = match name.as_str() {
            "uuid" => "a FlowFile's `uuid` cannot be given".into(),
            _ => format!("a FlowFile from `{}` never has {}", self.name, quoted(name)),
        };
        let finding = Diagnostic::error(Code::UnknownKey, message).at(name.span());
        finding.help(format!("it can have {}", listed(&known, "and"))).suggest(closest(name, known))
    }

    /// Whether a processor sets the attribute automatically, and not because the flow names it.
    fn is_automatic(&self, name: &str, fact: &Fact) -> bool {
        let setters = fact.set_by().iter().map(|setter| &self.flow.processors()[*setter]);
        let mut effects = setters.flat_map(|it| &it.spec.relationships).flat_map(|it| &it.effects);
        effects.any(|effect| {
            matches!(effect, Effect::Set(set, _) if set.as_str() == name && set.span().written().is_none())
        })
    }
}

/// The bytes that the `content`, `json` or `file` of `flowfile` stand for.
pub(super) fn bytes<T>(
    flowfile: &Spanned<T>,
    keys: (&Option<String>, &Option<Json>, &Option<Name>),
    cx: &Context,
) -> Option<Vec<u8>> {
    let finding = match keys {
        (None, None, None) => return None,
        (Some(text), None, None) | (None, Some(Json(text)), None) => {
            return Some(text.clone().into());
        }
        (None, None, Some(file)) => match read(&beside(cx, file)) {
            Ok(bytes) => return Some(bytes),
            Err(error) => {
                let message = format!("cannot read {}: {error}", quoted(file));
                Diagnostic::error(Code::Unreadable, message).at(file.span())
            }
        },
        _ => bad_value("give only one of `content`, `json` and `file`", flowfile),
    };
    cx.report(finding);
    None
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(std::io::Error::other(format!("the file is larger than {limit} MiB")));
    }
    Ok(bytes)
}
