//! Findings as a person reads them: the message, the user's own lines, and the fix.

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Diagnostic, Severity, Source, Span};

/// The longest source line that is shown. A program wrote any longer one, and it is slow to lay out.
const MAX_SHOWN_LINE_BYTES: usize = 10_000;

impl Diagnostic {
    /// This finding about `source`, over several lines, with terminal colours if `color` is set.
    pub fn render(&self, source: &Source, color: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let path = source.path().to_string_lossy();
        let title = Group::with_title(level.primary_title(&self.message).id(self.code.name()));
        let line_bytes = |span: Span| source.line_around(source.clamp(span.start)).range().len();
        let group = match self.span {
            Some(span) if line_bytes(span) > MAX_SHOWN_LINE_BYTES => {
                let at = source.position(span.start);
                title.element(Origin::path(path).line(at.line).char_column(at.column))
            }
            Some(span) => title.element(self.snippet(source, span).path(path)),
            None => title.element(Origin::path(path)),
        };
        let notes = self.notes.iter().map(|note| Level::NOTE.message(note));
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group.elements(notes.chain(help))])
    }

    fn snippet<'a>(&'a self, source: &'a Source, span: Span) -> Snippet<'a, Annotation<'a>> {
        let related = self.related.iter().map(|(span, label)| (*span, Some(label.as_str())));
        let marks: Vec<_> = std::iter::once((span, self.label.as_deref()))
            .chain(related.filter(|(other, _)| *other != span))
            .map(|(span, label)| (source.first_line(span), label))
            .collect();
        let lines = || marks.iter().map(|(span, _)| source.line_around(span.start));
        let start = lines().map(|line| line.start).min().unwrap_or_default();
        let end = lines().map(|line| line.end).max().unwrap_or_default();
        let annotations = marks.iter().enumerate().map(|(index, (span, label))| {
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            kind.span(span.start - start..span.end - start).label(*label)
        });
        Snippet::source(source.excerpt(start..end + 1))
            .line_start(source.position(start).line)
            .annotations(annotations)
    }
}
