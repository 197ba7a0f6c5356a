//! Findings about attributes that are missing, or of the wrong type.

use super::{Asker, Verifier};
use crate::check::facts::{Fact, Facts};
use crate::check::needs::{Need, Presence, Usage};
use crate::check::trace::{Path, Traced};
use crate::flow::words::{closest, listed};
use crate::flow::{Code, Diagnostic, Severity, Span};
use crate::model::AttrType;
use crate::processor::{Effect, Relationship, Start};

impl Verifier<'_> {
    /// Holds one need to `facts`, and tells whether it is met.
    pub(super) fn attribute(&mut self, asker: Asker, need: &Need, facts: &Facts) -> bool {
        let (severity, code) = match (facts.get(&need.name), need.presence) {
            (Some(fact), Presence::Always) if !fact.always && !facts.open => {
                (self.severity, Code::MaybeMissingAttribute)
            }
            (Some(fact), _) if !fact.fits(&need.ty) => (self.severity, Code::TypeMismatch),
            (Some(_), _) | (None, Presence::Optional) => return true,
            (None, _) if facts.open => return true,
            (None, Presence::Guarded) => (Severity::Warning, Code::NeverSet),
            (None, _) => (self.severity, Code::MissingAttribute),
        };
        if self.has_room(severity) {
            let finding = Diagnostic::new(severity, code, "");
            let finding = match code {
                Code::NeverSet => Some(self.never_set(finding, asker, need, facts)),
                Code::TypeMismatch => self.mistyped(finding, asker, need, facts),
                _ => self.missing(finding, asker, need, facts),
            };
            finding.into_iter().for_each(|finding| self.report(finding));
        }
        false
    }

    fn missing(
        &mut self,
        finding: Diagnostic,
        asker: Asker,
        need: &Need,
        facts: &Facts,
    ) -> Option<Diagnostic> {
        let name = need.name.as_str();
        let faulty = |facts: &Facts| !facts.get(name).is_some_and(|fact| fact.always);
        let path = self.search(asker, name, &faulty)?;
        let who = self.asker(asker, need);
        let mut finding = match facts.get(name) {
            None => {
                let message = format!("{who} `{name}`, which is never there");
                let finding = self.place(Diagnostic { message, ..finding }, asker, need);
                self.with_likely(finding.label("not set on any path to here"), name, facts)
            }
            Some(_) => {
                let message = format!("{who} `{name}`, which may be missing");
                let finding = self.place(Diagnostic { message, ..finding }, asker, need);
                finding.label("not set on every path to here").help(match need.place {
                    Usage::Read(..) => format!(
                        "set it on that path too, or guard the read: `${{{name}:replaceNull('...')}}`"
                    ),
                    Usage::Named(_) => "set it on that path too".into(),
                })
            }
        };
        if let Some(path) = &path {
            finding = finding.note(format!("it is missing on the path {}", self.tracer.show(path)));
            finding = self.why_missing(finding, need, facts, path);
        }
        Some(finding)
    }

    /// Points at the step where the attribute is lost, or else at one that does set it.
    fn why_missing(
        &self,
        finding: Diagnostic,
        need: &Need,
        facts: &Facts,
        path: &Path,
    ) -> Diagnostic {
        let name = need.name.as_str();
        let wire = path.0[0];
        let from = self.graph.wires[wire].from;
        let step = &self.graph.steps[from];
        let Some(relationship) = self.graph.relationship(wire) else { return finding };
        match last_change(relationship, name) {
            Some(Effect::Remove(at)) => {
                finding.related(at.span().written().unwrap_or(step.name.span()), "deleted here")
            }
            Some(Effect::MaySet(at, _)) => {
                let at = at.span().written().unwrap_or(step.name.span());
                let guard = match need.place {
                    Usage::Read(..) => {
                        format!(", or guard the read: `${{{name}:replaceNull('...')}}`")
                    }
                    Usage::Named(_) => String::new(),
                };
                let step = step.name;
                let ty = &need.ty;
                finding
                    .related(at, "set only if the data has it")
                    .help(format!("give `{step}` a `provides: {{{name}: {ty}}}`{guard}"))
            }
            _ if matches!(relationship.start, Start::Merged(_)) => finding
                .related(step.name.span(), "a merge keeps only what is equal in all members")
                .help(format!(
                    "add `{name}` to the `by` of `{}`, or set it after the merge",
                    step.name
                )),
            _ => match self.bypassed(path, name).or_else(|| self.setter(name, facts.get(name)?)) {
                Some((span, label)) => finding.related(span, label),
                None => finding,
            },
        }
    }

    /// A step on the path that sets the attribute, but on another relationship.
    fn bypassed(&self, path: &Path, name: &str) -> Option<(Span, String)> {
        path.0.iter().rev().find_map(|wire| {
            let step = self.graph.wires[*wire].from;
            let taken = self.graph.relationship(*wire)?;
            let (span, other) = self.set_at(step, name)?;
            Some((span, format!("set on `{other}`, but not on `{}`", taken.name)))
        })
    }

    fn mistyped(
        &mut self,
        finding: Diagnostic,
        asker: Asker,
        need: &Need,
        facts: &Facts,
    ) -> Option<Diagnostic> {
        let name = need.name.as_str();
        let fact = facts.get(&need.name)?;
        let faulty = |facts: &Facts| facts.get(name).is_some_and(|fact| !fact.fits(&need.ty));
        let path = self.search(asker, name, &faulty)?;
        let wanted = match (&need.place, &need.ty) {
            (Usage::Read(..), AttrType::Decimal) => "a number".into(),
            (_, ty) => format!("`{ty}`"),
        };
        let who = self.asker(asker, need);
        let message = format!("{who} `{name}` as {wanted}, but it is of type `{}`", fact.ty);
        let mut finding = self.place(Diagnostic { message, ..finding }, asker, need);
        finding = finding.label(format!("expected {wanted}, found `{}`", fact.ty));
        let convert = match (&need.place, &need.ty) {
            (Usage::Read(..), AttrType::Decimal) => Some("`:toNumber()` or `:toDecimal()`"),
            (Usage::Read(..), AttrType::Bool) => Some("a test such as `:equals('yes')`"),
            (Usage::Read(..), AttrType::Timestamp) => Some("`:toDate(pattern)`"),
            _ => None,
        };
        let mut fixes = Vec::from_iter(convert.map(|call| format!("put {call} after the name")));
        if let Some(path) = &path {
            let origin = self.solution.wires[path.0[0]].get(name).unwrap_or(fact);
            finding = finding.note(format!(
                "it is of type `{}` on the path {}",
                origin.ty,
                self.tracer.show(path)
            ));
            let from = self.graph.wires[path.0[0]].from;
            let chosen = |(span, _): &(Span, _)| *span != self.graph.steps[from].name.span();
            // What a processor sets of its own accord has its type for good.
            if let Some((span, _)) = self.set_at(from, name).filter(chosen) {
                finding = finding.related(span, "set here");
                let step = self.graph.steps[from].name;
                let ty = &need.ty;
                fixes.insert(
                    0,
                    match origin.constant() {
                        Some(text)
                            if ty.admits(text)
                                && !matches!(
                                    ty,
                                    AttrType::Timestamp | AttrType::Uuid | AttrType::Json
                                ) =>
                        {
                            format!("write `{text}` without quotes")
                        }
                        Some(text) if !ty.admits(text) => {
                            format!("set it to a value of type `{ty}`")
                        }
                        _ => format!("give `{step}` a `provides: {{{name}: {ty}}}`"),
                    },
                );
            }
        }
        Some(if fixes.is_empty() { finding } else { finding.help(fixes.join(", or ")) })
    }

    fn never_set(
        &self,
        finding: Diagnostic,
        asker: Asker,
        need: &Need,
        facts: &Facts,
    ) -> Diagnostic {
        let name = need.name.as_str();
        let message = format!("{} `{name}`, which is never there", self.asker(asker, need));
        let mut finding = self.place(Diagnostic { message, ..finding }, asker, need);
        finding = self.with_likely(finding.label("not set on any path to here"), name, facts);
        let Asker::Step(step) = asker else { return finding };
        let step = &self.graph.steps[step];
        let proves = |effect: &Effect| matches!(effect, Effect::Prove(proven) if proven == name);
        match step.relationships().iter().find(|it| it.effects.iter().any(proves)) {
            Some(dead) => {
                let message = format!(
                    "nothing can reach `{}.{}`: `{name}` is never there",
                    step.name, dead.name
                );
                Diagnostic { code: Code::Unreachable, message, ..finding }
            }
            None => finding,
        }
    }

    /// A path that shows the fault, if there is any path. `None` if the fault is only an echo.
    fn search(
        &mut self,
        asker: Asker,
        name: &str,
        faulty: &dyn Fn(&Facts) -> bool,
    ) -> Option<Option<Path>> {
        let wires = match &asker {
            Asker::Step(step) => self.graph.steps[*step].incoming.as_slice(),
            Asker::Wire(wire) => std::slice::from_ref(wire),
        };
        let causes = |relationship: &Relationship| last_change(relationship, name).is_some();
        match self.tracer.trace(&Some(name.into()), wires, faulty, &causes) {
            Traced::Path(path) => Some(Some(path)),
            Traced::Here => Some(None),
            Traced::Echo => None,
        }
    }

    /// The start of a message, such as "`save` reads".
    fn asker(&self, asker: Asker, need: &Need) -> String {
        match (asker, &need.place) {
            (Asker::Step(step), Usage::Read(..)) => {
                format!("`{}` reads", self.graph.steps[step].name)
            }
            (Asker::Step(step), _) => format!("`{}` needs", self.graph.steps[step].name),
            (Asker::Wire(wire), _) => {
                let written = self.graph.wires[wire].written;
                format!("the connection from `{}` to `{}` needs", written.from, written.to)
            }
        }
    }

    fn place(&self, finding: Diagnostic, asker: Asker, need: &Need) -> Diagnostic {
        let span = need.span(&self.graph.cx.source);
        match asker {
            Asker::Step(step) => finding.at(span.unwrap_or(self.graph.steps[step].name.span())),
            Asker::Wire(wire) => {
                let written = self.graph.wires[wire].written;
                let connection = written.span();
                let at = span.unwrap_or(written.span());
                match &written.contract {
                    Some(named) if !connection.range().contains(&at.start) => {
                        finding.at(at).related(named.span(), "the type is used here")
                    }
                    _ => finding.at(at),
                }
            }
        }
    }

    /// Adds the attribute that was probably meant, or else those that there are.
    pub(super) fn with_likely(&self, finding: Diagnostic, name: &str, facts: &Facts) -> Diagnostic {
        let Some(likely) = likely(name, facts) else {
            let names = facts.attributes().map(|(name, _)| name);
            let all = listed(names, "and");
            return finding.help(format!("the attributes here are {all}"));
        };
        let setter = facts.get(likely).and_then(|fact| self.setter(likely, fact));
        let finding = finding.suggest(Some(likely));
        setter.into_iter().fold(finding, |finding, (span, label)| finding.related(span, label))
    }

    fn setter(&self, name: &str, fact: &Fact) -> Option<(Span, String)> {
        let (span, _) = self.set_at(*fact.set_by().first()?, name)?;
        Some((span, format!("`{name}` is set here")))
    }

    /// Where a step's text sets an attribute, and on which relationship.
    fn set_at(&self, step: usize, name: &str) -> Option<(Span, &str)> {
        let step = &self.graph.steps[step];
        step.relationships().iter().find_map(|relationship| {
            match last_change(relationship, name)? {
                Effect::Set(at, _) | Effect::MaySet(at, _) | Effect::Compute(at, _) => Some((
                    at.span().written().unwrap_or(step.name.span()),
                    relationship.name.as_str(),
                )),
                _ => None,
            }
        })
    }
}

pub(super) fn likely<'a>(name: &str, facts: &'a Facts) -> Option<&'a str> {
    closest(name, facts.readable().map(|(name, _)| name))
}

fn last_change<'a>(relationship: &'a Relationship, name: &str) -> Option<&'a Effect> {
    let changes = |it: &&Effect| it.attribute() == name && !matches!(it, Effect::Prove(_));
    relationship.effects.iter().rfind(changes)
}
