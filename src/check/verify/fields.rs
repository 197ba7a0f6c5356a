//! Findings about the fields of records.

use foldhash::HashSet;

use super::{Verifier, View, conversion};
use crate::check::facts::Facts;
use crate::check::graph::{Stated, Step};
use crate::check::propagate::side_by_side;
use crate::expr::Read;
use crate::flow::words::{closest, listed};
use crate::flow::{Code, Diagnostic, Name, Span, Template};
use crate::model::{AttrType, Fields, Presence};
use crate::processor::{FieldEffect, Input};

impl Verifier<'_> {
    /// Checks the fields that a step reads against what is known of the records.
    pub(super) fn fields_read(&mut self, view: &View) {
        let step = &self.graph.steps[view.step];
        let source = &self.graph.cx.source;
        let Some(spec) = &view.spec else { return };
        let who = format!("`{}`", step.label(view.input));
        let facts = &view.facts;
        let fields = &facts.fields;
        let is_known = !facts.open_fields;
        let mut failed = HashSet::default();
        let mut findings = Vec::new();
        let mut missing = |name: &Name, fields: &Fields| {
            if is_known && fields.get(name).is_none() && failed.insert(name.to_string()) {
                let at = name.span().or(step.name.span());
                findings.push(self.no_field(&format!("{who} needs"), name, at, fields));
            }
        };
        if let Some(reading) = &spec.reading {
            let offered = reading.offered(&self.solution.input(view.step, view.input).fields);
            reading.insisted().for_each(|name| missing(name, &offered));
            reading.named.iter().for_each(|name| missing(name, fields));
        }
        let mistakes = mistakes_of_effects(step, view.input, facts, &mut missing);
        findings.into_iter().chain(mistakes).for_each(|finding| self.report(finding));
        for input in &spec.inputs {
            let Input::Template { template, given } = input else { continue };
            for read in facts.typing(template).fields {
                let at = template.within(source, read.range.clone()).or(step.name.span());
                let is_proven = given.iter().any(|it| it.strip_prefix('.') == Some(&read.name));
                let finding = match spec.reading {
                    None => Some(no_records(at)),
                    Some(_) => self.misread(&who, &read, is_proven, at, fields),
                };
                if (is_known || spec.reading.is_none())
                    && let Some(finding) = finding
                    && failed.insert(read.name)
                {
                    self.report(finding);
                }
            }
        }
    }

    /// Checks what a step makes of the records of all its named inputs together.
    pub(super) fn fields_side_by_side(&mut self, index: usize) {
        let step = &self.graph.steps[index];
        let inputs = &self.solution.named_inputs[index];
        if inputs.is_empty() || !step.sure || inputs.iter().any(|facts| facts.open_fields) {
            return;
        }
        let mut facts = self.solution.inputs[index].clone();
        facts.fields = side_by_side(step, index, inputs);
        let mut findings = Vec::new();
        let mut missing = |name: &Name, fields: &Fields| {
            let at = name.span().or(step.name.span());
            findings.push(self.no_field(&format!("`{}` needs", step.name), name, at, fields));
        };
        let mistakes = mistakes_of_effects(step, None, &facts, &mut missing);
        findings.into_iter().chain(mistakes).for_each(|finding| self.report(finding));
    }

    fn misread(
        &self,
        who: &str,
        Read { name, needs, required, .. }: &Read,
        is_proven: bool,
        at: Span,
        fields: &Fields,
    ) -> Option<Diagnostic> {
        let Some(field) = fields.get(name) else {
            return Some(self.no_field(&format!("{who} reads"), name, at, fields));
        };
        if !field.ty.fits(needs) {
            let wanted =
                if *needs == AttrType::Decimal { "a number".into() } else { format!("`{needs}`") };
            let found = &field.ty;
            let message =
                format!("{who} reads the field `{name}` as {wanted}, but it is of type `{found}`");
            let finding = Diagnostic::new(self.severity, Code::TypeMismatch, message).at(at);
            let convert = conversion(needs).unwrap_or_default();
            let help = format!(
                "give the reader `fields: {{{name}: {needs}}}`, or put {convert} after the name"
            );
            return Some(finding.label(format!("expected {wanted}, found `{found}`")).help(help));
        }
        (*required && !is_proven && field.presence == Presence::Optional).then(|| {
            let message = format!("{who} reads the field `{name}`, which may be absent");
            Diagnostic::new(self.severity, Code::MissingField, message)
                .at(at)
                .label("not in every record")
                .help("guard the read, as with `:replaceNull(...)` or `:notNull()`")
        })
    }

    /// Checks the `fields` of a connection's or a port's type against what is known upstream.
    pub(super) fn fields_stated(&mut self, stated: &Stated, offered: &Facts) {
        if offered.open_fields {
            return;
        }
        let needs = format!("{} needs", stated.title);
        for (name, typed) in &stated.contract.fields {
            let Some(typed) = typed.sure() else { continue };
            let about = |code, how: String| {
                let message = format!("{needs} the field `{name}`{how}");
                Diagnostic::new(self.severity, code, message)
            };
            let finding = match offered.fields.named(name) {
                None if typed.optional || offered.fields.get(name).is_some() => continue,
                None => self.no_field(&needs, name, name.span(), &offered.fields),
                Some(field) if !field.ty.fits(&typed.ty) => about(
                    Code::TypeMismatch,
                    format!(" as `{}`, but it is of type `{}`", typed.ty, field.ty),
                ),
                Some(field) if field.presence == Presence::Optional && !typed.optional => {
                    about(Code::MissingField, ", which may be absent".into())
                }
                Some(_) => continue,
            };
            self.report(stated.place(finding, name.span()));
        }
    }

    fn no_field(&self, who_does: &str, name: &str, at: Span, fields: &Fields) -> Diagnostic {
        let names = || fields.iter().map(|(name, _)| name);
        let message = format!("{who_does} the field `{name}`, which no record here has");
        Diagnostic::new(self.severity, Code::MissingField, message)
            .at(at)
            .label("no such field")
            .help(format!("the fields here are {}", listed(names(), "and")))
            .suggest(closest(name, names()))
    }
}

/// Tries the changes to the fields on the relationships that are from `input`. `missing` hears of
/// each field that one of them needs and does not find.
fn mistakes_of_effects(
    step: &Step,
    input: Option<usize>,
    facts: &Facts,
    missing: &mut dyn FnMut(&Name, &Fields),
) -> Vec<Diagnostic> {
    let Some(spec) = step.spec() else { return Vec::new() };
    // A writer's `columns` are for the first relationship; a later one may lack some.
    let first = spec.relationships.first().filter(|it| it.input == input && spec.reads_records());
    if let Some(effects) = first.and_then(|it| it.fields.as_deref()) {
        FieldEffect::apply(effects, &facts.fields, &|_| AttrType::String, missing);
    }
    let mut mistakes = Vec::new();
    let relationships = spec.relationships.iter().filter(|it| it.input == input);
    for effect in relationships.flat_map(|it| &it.fields).flatten() {
        if let FieldEffect::Derive(derivation) = effect
            && step.sure
        {
            let type_of = |template: &Template| facts.typing(template).result;
            mistakes.extend(derivation.mistake(&facts.fields, &type_of, missing));
        }
    }
    mistakes
}

fn no_records(at: Span) -> Diagnostic {
    let message = "a leading dot reads a record's field, which only record processors can do";
    Diagnostic::error(Code::BadExpression, message)
        .at(at)
        .help("to read an attribute, leave out the dot")
}
