//! A value with its parameters filled in.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use super::Here;
use crate::flow::parameters::{Origin, Parameter, ParameterType, Piece, Value, pieces, references};
use crate::flow::words::{listed, quoted};
use crate::flow::yaml::Kind;
use crate::flow::{Code, Diagnostic, Severity, Span};

/// What a field takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Text {
    Open,
    Secret,
    /// Open text for a program, which runs in the flow's folder.
    Argument,
}

impl Here {
    /// The scalar as it was typed. `None`, after a finding, if this is no scalar.
    pub fn written(&self, expected: &str) -> Option<&str> {
        let text = self.node.text().filter(|_| !self.node.is_blank());
        if text.is_none() {
            self.wrong_shape(expected);
        }
        text
    }

    /// The scalar with its parameters filled in. `None`, after a finding, if it cannot be had.
    pub fn text(&self, expected: &str, takes: Text) -> Option<Cow<'_, str>> {
        self.text_with(expected, takes, &|_, _| None)
    }

    /// The same, where `instead` may give another text for a parameter.
    pub fn text_with(
        &self,
        expected: &str,
        takes: Text,
        instead: &dyn Fn(&str, &Parameter) -> Option<String>,
    ) -> Option<Cow<'_, str>> {
        let written = self.written(expected)?;
        if self.literal || !written.contains("#{") {
            return Some(written.into());
        }
        let mut filled = String::new();
        let mut copied = 0;
        let mut whole = true;
        for (range, piece) in pieces(written) {
            filled.push_str(&written[copied..range.start]);
            copied = range.end;
            match piece {
                Piece::Hash => filled.push('#'),
                Piece::Reference(name) => {
                    let parameter = self.parameter(name, range, takes);
                    let other = parameter.and_then(|it| instead(name, it));
                    match other.as_deref().or(parameter.and_then(Parameter::text)) {
                        Some(text) => filled.push_str(text),
                        None => whole = false,
                    }
                }
            }
        }
        whole.then(|| (filled + &written[copied..]).into())
    }

    /// Parses the filled-in scalar. `parse` may give a reason, or leave it at what was `expected`.
    pub fn parse<T>(
        &self,
        expected: &str,
        parse: impl FnOnce(&str) -> Result<T, Option<String>>,
    ) -> Option<T> {
        let text = self.text(expected, Text::Open)?;
        let report = |help| {
            let message = format!("{} must be {expected}, not {}", self.subject(), quoted(&text));
            self.report(Diagnostic { help, ..Diagnostic::error(Code::BadValue, message) });
        };
        parse(&text).map_err(report).ok()
    }

    /// The parameter that the bytes `range` of this scalar name. Reports whatever keeps it from
    /// giving a value here.
    pub fn parameter(&self, name: &str, range: Range<usize>, takes: Text) -> Option<&Parameter> {
        let parameters = self.cx.parameters.get()?;
        let at = || if self.cx.is_crowded() { self.node.span } else { self.within(range.clone()) };
        let Some(parameter) = parameters.get(name) else {
            let message = format!("there is no parameter `{name}`");
            let mut finding = Diagnostic::error(Code::UnknownParameter, message).at(at());
            if !parameters.is_empty() {
                finding =
                    finding.note(format!("this flow has {}", listed(parameters.keys(), "and")));
            }
            let help =
                format!("declare it under `parameters`, or write `##{{{name}}}` for the text");
            let names = parameters.keys().map(String::as_str);
            self.report(finding.help(help).suggest(self.cx.likely(name, names)));
            return None;
        };
        parameter.is_used.set(true);
        if parameter.kind == ParameterType::Secret && takes != Text::Secret {
            let message = format!("`{name}` is a secret, and {} takes no secrets", self.subject());
            let note = "in this property, the secret could appear in a log, a message or the store";
            self.report(Diagnostic::error(Code::BadValue, message).at(at()).note(note));
            return None;
        }
        if parameter.kind.is_tree() {
            let message =
                format!("`{name}` is a {}, so it cannot be a part of a text", parameter.kind);
            let help = format!("write `\"#{{{name}}}\"` alone, where a {} belongs", parameter.kind);
            self.report(Diagnostic::error(Code::BadValue, message).at(at()).help(help));
            return None;
        }
        self.take(name, parameter, &at).then_some(parameter)
    }

    /// Notes one use of a parameter's value. Tells whether the flow has room for that.
    fn take(&self, name: &str, parameter: &Parameter, at: &dyn Fn() -> Span) -> bool {
        let bytes = match &parameter.value {
            Value::Broken => 0,
            Value::Unset => {
                let message = format!("{} needs parameter `{name}`", self.subject());
                self.report(Diagnostic::new(Severity::Note, Code::Unchecked, message).at(at()));
                0
            }
            Value::Given { text, .. } => text.len(),
            Value::Tree(tree) => tree.bytes,
        };
        self.cx.has_room_for(bytes, at)
    }

    /// This value or, if it is the `#{name}` of a list or a map, that list or map.
    pub(super) fn filled(self) -> Self {
        let Some((parameter, true)) = self.leading_parameter().filter(|it| it.0.kind.is_tree())
        else {
            return self;
        };
        parameter.is_used.set(true);
        let written = self.node.text().unwrap_or_default();
        let has_room = self.take(&written[2..written.len() - 1], parameter, &|| self.node.span);
        match &parameter.value {
            Value::Tree(tree) if has_room => Self {
                place: self.place.clone(),
                reference: self.reference.clone().or(Some((self.node.span, Rc::clone(&self.cx)))),
                ..tree.value.clone()
            },
            _ => {
                self.cx.guess();
                self.holding(Kind::Broken)
            }
        }
    }

    /// Whether this is a part of a parameter's value, which is never read as an expression.
    pub fn is_data(&self) -> bool {
        self.reference.is_some()
    }

    /// The parameters that this scalar names.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        let written = self.node.text().filter(|_| !self.literal).unwrap_or_default();
        references(written).filter_map(|(_, name)| self.cx.parameters.get()?.get(name))
    }

    /// The parameter that this scalar starts with, and whether there is nothing else in it.
    pub fn leading_parameter(&self) -> Option<(&Parameter, bool)> {
        let written = self.node.text().filter(|it| !self.literal && it.starts_with("#{"))?;
        match pieces(written).next()? {
            (Range { start: 0, end }, Piece::Reference(name)) => {
                Some((self.cx.parameters.get()?.get(name)?, end == written.len()))
            }
            _ => None,
        }
    }

    /// Where this value starts, if it is a relative path: at the file in which its start is
    /// written, or at the working directory.
    pub fn folder(&self) -> PathBuf {
        let given = self.leading_parameter().and_then(|(parameter, _)| parameter.folder());
        given.unwrap_or_else(|| self.cx.folder.clone())
    }

    /// The flows that handed this value down through `with`, from the first, and then its own.
    pub fn givers(&self) -> Vec<Rc<super::Context>> {
        let mut givers =
            match self.leading_parameter().map(|(it, is_alone)| (it.origin(), is_alone)) {
                Some((Some(Origin::Written(value)), true)) => value.givers(),
                _ => Vec::new(),
            };
        givers.push(Rc::clone(&self.cx));
        givers.extend(self.reference.as_ref().map(|(_, user)| Rc::clone(user)));
        givers
    }

    /// Keeps this scalar out of findings, hashes and the store, and also whatever was handed down
    /// to it through `with`.
    pub fn mark_secret(&self) {
        if !self.cx.flow.secrets.borrow_mut().insert(self.node.span) {
            return;
        }
        if self.leading_parameter().is_none_or(|(_, is_alone)| !is_alone) {
            self.cx.source.conceal(self.node.span);
        }
        for origin in self.parameters().filter_map(Parameter::origin) {
            if let Origin::Written(value) = origin {
                value.mark_secret();
            }
        }
    }

    /// Where the bytes `part` of this scalar were written.
    pub fn within(&self, part: Range<usize>) -> Span {
        self.cx.source.within(self.node.span, self.node.text().unwrap_or_default(), part)
    }
}
