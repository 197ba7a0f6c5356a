//! A scalar's text, with its parameters filled in.

use std::borrow::Cow;
use std::ops::Range;

use super::{Here, MAX_FINDINGS};
use crate::flow::parameters::{Parameter, ParameterType, Piece, Value, pieces};
use crate::flow::words::{listed, quoted};
use crate::flow::{Code, Diagnostic, Severity, Span};

/// How much text parameters may add to one flow, in bytes.
const MAX_FILLED_BYTES: usize = 64 << 20;

/// What a field takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Text {
    Open,
    Secret,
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
                Piece::Reference(name) => match self.parameter(name, range, takes) {
                    Some(Parameter { value: Value::Given { text, .. }, .. }) => {
                        filled.push_str(text)
                    }
                    _ => whole = false,
                },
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
        let is_crowded = self.cx.is_full() || self.cx.notes.borrow().len() >= MAX_FINDINGS;
        let at = || if is_crowded { self.node.span } else { self.within(range.clone()) };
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
        match &parameter.value {
            Value::Broken => {}
            Value::Unset => {
                let message = format!("{} needs parameter `{name}`", self.subject());
                self.report(Diagnostic::new(Severity::Note, Code::Unchecked, message).at(at()));
            }
            Value::Given { text, .. } => {
                let before = self.cx.filled.replace(self.cx.filled.get() + text.len());
                if before + text.len() > MAX_FILLED_BYTES {
                    if before <= MAX_FILLED_BYTES {
                        let limit = MAX_FILLED_BYTES >> 20;
                        let message = format!("parameters add more than {limit} MiB to this flow");
                        self.report(Diagnostic::error(Code::TooLarge, message).at(at()));
                    }
                    return None;
                }
            }
        }
        Some(parameter)
    }

    /// The parameter that this scalar starts with, and whether there is nothing else in it.
    pub fn leading_parameter(&self) -> Option<(&Parameter, bool)> {
        let written = self.node.text()?;
        match pieces(written).next()? {
            (Range { start: 0, end }, Piece::Reference(name)) => {
                Some((self.cx.parameters.get()?.get(name)?, end == written.len()))
            }
            _ => None,
        }
    }

    /// Where the bytes `part` of this scalar were written.
    pub fn within(&self, part: Range<usize>) -> Span {
        self.cx.source.within(self.node.span, self.node.text().unwrap_or_default(), part)
    }
}
