//! Findings about attributes that are missing, or of the wrong type.

use super::{Requester, Verifier, conversion};
use crate::check::facts::{Fact, Facts};
use crate::check::needs::{Need, Presence, Usage};
use crate::flow::words::{closest, listed};
use crate::flow::{Code, Diagnostic, Severity, Span};
use crate::model::AttrType;
use crate::processor::{Effect, Relationship, Start};

impl Verifier<'_> {
    /// Checks one need against `facts`, and tells whether it is met.
    pub(super) fn attribute(&mut self, requester: Requester, need: &Need, facts: &Facts) -> bool {
        let name = need.name.as_str();
        let (severity, code) = match (facts.get(name), need.presence) {
            (Some(fact), Presence::Always) if !fact.always && !facts.open => {
                (self.severity, Code::MaybeMissingAttribute)
            }
            (Some(fact), _) if !fact.fits(&need.ty) => (self.severity, Code::TypeMismatch),
            (Some(_), _) | (None, Presence::Optional) => return true,
            (None, _) if facts.open => return true,
            (None, Presence::Guarded) => (Severity::Warning, Code::NeverSet),
            (None, _) => (self.severity, Code::MissingAttribute),
        };
        if !self.has_room(severity) {
            return false;
        }
        let is_missing = |facts: &Facts| !facts.get(name).is_some_and(|fact| fact.always);
        let is_mistyped = |facts: &Facts| facts.get(name).is_some_and(|fact| !fact.fits(&need.ty));
        let traced = match code {
            Code::NeverSet => Some(Vec::new()),
            Code::TypeMismatch => self.search(requester, name, &is_mistyped),
            _ => self.search(requester, name, &is_missing),
        };
        let Some(path) = &traced else { return false };
        let start = self.start_finding(severity, code, requester, need);
        self.report(match (code, facts.get(name)) {
            (Code::TypeMismatch, Some(fact)) => self.mistyped(start, need, fact, path),
            (Code::NeverSet, _) => {
                self.dead_route(self.missing(start, need, facts, path), requester, name)
            }
            _ => self.missing(start, need, facts, path),
        });
        false
    }

    /// A finding at the place of `need`. Its message has only a start, such as "`save` reads `id`".
    fn start_finding(
        &self,
        severity: Severity,
        code: Code,
        requester: Requester,
        need: &Need,
    ) -> Diagnostic {
        let span = match &need.place {
            Usage::Read(template, range) => template.within(&self.graph.cx.source, range.clone()),
            Usage::Named(name) => name.span(),
        };
        let start = |who: String| Diagnostic::new(severity, code, format!("{who} `{}`", need.name));
        match requester {
            Requester::Step(step, input) => {
                let step = &self.graph.steps[step];
                let verb = if need.is_read() { "reads" } else { "needs" };
                start(format!("`{}` {verb}", step.label(input))).at(span.or(step.name.span()))
            }
            Requester::Wire(_, Some(stated)) => {
                stated.place(start(format!("{} needs", stated.title)), span)
            }
            Requester::Wire(wire, None) => {
                start(format!("{} needs", self.graph.title(wire))).at(span)
            }
        }
    }

    fn missing(
        &self,
        mut finding: Diagnostic,
        need: &Need,
        facts: &Facts,
        path: &[usize],
    ) -> Diagnostic {
        let name = need.name.as_str();
        if facts.get(name).is_none() {
            finding.message += ", which is never there";
            finding = self.with_likely(finding.label("not set on any path to here"), name, facts);
        } else {
            finding.message += ", which may be missing";
            let help = format!("set it on that path too{}", or_guard(need));
            finding = finding.label("not set on every path to here").help(help);
        }
        let Some(&wire) = path.first() else { return finding };
        finding = finding.note(format!("it is missing on the path {}", self.tracer.show(path)));

        // Point at the step where the attribute is lost, or else at one that does set it.
        let step = &self.graph.steps[self.graph.wires[wire].from];
        let Some(relationship) = self.graph.relationship(wire) else { return finding };
        match last_change(relationship, name) {
            Some(Effect::Remove(at)) => {
                finding.related(at.span().or(step.name.span()), "deleted here")
            }
            // A step that the flow only implies has no place for a `provides`.
            Some(Effect::MaySet(at, _)) if step.written.kind.is_empty() => {
                let finding = finding.related(at.span().or(step.name.span()), "optional here");
                if need.is_read() { finding.help(guard(need)) } else { finding }
            }
            Some(Effect::MaySet(at, _)) => {
                let help = promise(step.name, need) + &or_guard(need);
                finding
                    .related(at.span().or(step.name.span()), "set only if the data has it")
                    .help(help)
            }
            _ if relationship.held.is_some() => {
                let help = promise(step.name, need) + &or_guard(need);
                let label = "the checker cannot see which attributes a script sets";
                finding.related(step.name.span(), label).help(help)
            }
            _ if matches!(relationship.start, Start::New) => {
                let label = "this makes new FlowFiles, without the attributes of its input";
                let help = format!("set `{name}` after `{}`", step.name);
                finding.related(step.name.span(), label).help(help)
            }
            _ if matches!(relationship.start, Start::Merged(_)) => {
                let label = "a merge keeps only the attributes that are equal in all its inputs";
                let help = format!(
                    "add `{name}` to the `by` of `{}`, or set it after the merge",
                    step.name
                );
                finding.related(step.name.span(), label).help(help)
            }
            _ => match self.bypassed(path, name).or_else(|| self.setter(name, facts.get(name)?)) {
                Some((span, label)) => finding.related(span, label),
                None => finding,
            },
        }
    }

    /// A step on the path that sets the attribute, but on another relationship.
    fn bypassed(&self, path: &[usize], name: &str) -> Option<(Span, String)> {
        path.iter().rev().find_map(|wire| {
            let step = self.graph.wires[*wire].from;
            let taken = self.graph.relationship(*wire)?;
            let (span, other) = self.set_at(step, name)?;
            Some((span, format!("set on `{other}`, but not on `{}`", taken.name)))
        })
    }

    fn mistyped(
        &self,
        mut finding: Diagnostic,
        need: &Need,
        fact: &Fact,
        path: &[usize],
    ) -> Diagnostic {
        let Need { name, ty, .. } = need;
        let is_number = need.is_read() && *ty == AttrType::Decimal;
        let wanted = if is_number { "a number".into() } else { format!("`{ty}`") };
        finding.message += &format!(" as {wanted}, but it is of type `{}`", fact.ty);
        finding = finding.label(format!("expected {wanted}, found `{}`", fact.ty));
        let mut fixes = Vec::new();
        if let Some(&first) = path.first() {
            let origin = self.solution.wires[first].get(name).unwrap_or(fact);
            let shown = self.tracer.show(path);
            finding = finding.note(format!("it is of type `{}` on the path {shown}", origin.ty));
            let from = self.graph.wires[first].from;
            let step = self.graph.steps[from].name;
            // The user cannot change the type of an attribute that the processor itself names.
            if let Some((span, _)) = self.set_at(from, name).filter(|it| it.0 != step.span()) {
                finding = finding.related(span, "set here");
                let is_text = matches!(ty, AttrType::Timestamp | AttrType::Uuid | AttrType::Json);
                fixes.push(match origin.constant() {
                    Some(text) if !ty.admits(text) => format!("set it to a value of type `{ty}`"),
                    Some(text) if !is_text => format!("write `{text}` without quotes"),
                    _ => promise(step, need),
                });
            }
        }
        if need.is_read()
            && let Some(call) = conversion(ty)
        {
            fixes.push(format!("put {call} after the name"));
        }
        if fixes.is_empty() { finding } else { finding.help(fixes.join(", or ")) }
    }

    /// Rewords the finding about an attribute that is never set, if a route needs that attribute.
    fn dead_route(&self, finding: Diagnostic, requester: Requester, name: &str) -> Diagnostic {
        let Requester::Step(step, _) = requester else { return finding };
        let step = &self.graph.steps[step];
        let proves = |effect: &Effect| matches!(effect, Effect::Prove(proven) if proven == name);
        let dead = step.relationships().iter().find(|it| it.effects.iter().any(proves));
        let Some(dead) = dead else { return finding };
        let message =
            format!("nothing can reach `{}.{}`: `{name}` is never there", step.name, dead.name);
        Diagnostic { code: Code::Unreachable, message, ..finding }
    }

    /// Searches upstream for a path on which the attribute `name` is `faulty`.
    fn search(
        &mut self,
        requester: Requester,
        name: &str,
        faulty: &dyn Fn(&Facts) -> bool,
    ) -> Option<Vec<usize>> {
        let wires = match requester {
            Requester::Step(step, input) => self.graph.wires_into(step, input),
            Requester::Wire(wire, _) => vec![wire],
        };
        let causes = |it: &Relationship| {
            matches!(it.start, Start::New) || it.held.is_some() || last_change(it, name).is_some()
        };
        self.tracer.trace(&Some(name.into()), &wires, faulty, &causes)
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
                Effect::Set(at, _) | Effect::MaySet(at, _) | Effect::Compute(at, _) => {
                    Some((at.span().or(step.name.span()), relationship.name.as_str()))
                }
                _ => None,
            }
        })
    }
}

fn promise(step: &str, need: &Need) -> String {
    format!("give `{step}` a `provides: {{{}: {}}}`", need.name, need.ty)
}

/// The end of a help text, if an expression could guard the read instead.
fn or_guard(need: &Need) -> String {
    if need.is_read() { format!(", or {}", guard(need)) } else { String::new() }
}

fn guard(need: &Need) -> String {
    format!("guard the read: `${{{}:replaceNull('...')}}`", need.name)
}

pub(super) fn likely<'a>(name: &str, facts: &'a Facts) -> Option<&'a str> {
    closest(name, facts.readable().map(|(name, _)| name))
}

fn last_change<'a>(relationship: &'a Relationship, name: &str) -> Option<&'a Effect> {
    let changes = |it: &&Effect| it.attribute() == name && !matches!(it, Effect::Prove(_));
    relationship.effects.iter().rfind(changes)
}
