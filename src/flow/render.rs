//! Findings as a person reads them: the message, the user's own lines, and the fix.

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use indexmap::IndexMap;

use super::{Diagnostic, Severity, Source, SourceFile, Span};

/// The longest source line that is shown. A program wrote any longer one, and it is slow to lay out.
const MAX_SHOWN_LINE_BYTES: usize = 10_000;

/// A place to point at.
struct Mark<'a> {
    span: Span,
    label: Option<&'a str>,
    kind: AnnotationKind,
}

impl Diagnostic {
    /// This finding about `source`, over several lines, with terminal colours if `color` is set.
    pub fn render(&self, source: &Source, color: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let mut files = IndexMap::new();
        for mark in self.marks() {
            let file = source.file(mark.span);
            files.entry(file.path().to_owned()).or_insert((file, Vec::new())).1.push(mark);
        }
        let mut group = Group::with_title(level.primary_title(&self.message).id(self.code.name()));
        if files.is_empty() {
            group = group.element(Origin::path(source.path().to_string_lossy()));
        }
        let places = files.values().map(|(file, marks)| show(file, marks));
        let notes = self.notes.iter().map(|note| Level::NOTE.message(note));
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group.elements(places).elements(notes.chain(help))])
    }

    fn marks(&self) -> Vec<Mark<'_>> {
        let Some(span) = self.span else { return Vec::new() };
        let mut marks =
            vec![Mark { span, label: self.label.as_deref(), kind: AnnotationKind::Primary }];
        for (other, label) in self.related.iter().filter(|(other, _)| *other != span) {
            marks.push(Mark { span: *other, label: Some(label), kind: AnnotationKind::Context });
        }
        marks
    }
}

/// The lines of `marks`, or only the place of the first where lines are not to be shown.
fn show<'a>(file: &'a SourceFile, marks: &[Mark<'a>]) -> Element<'a> {
    let path = file.path().to_string_lossy();
    let lines: Vec<_> =
        marks.iter().map(|it| file.line_around(file.clamp(it.span.start))).collect();
    if file.is_private || file.text() == "\n" || lines[0].range().len() > MAX_SHOWN_LINE_BYTES {
        let at = file.position(marks[0].span.start);
        return Origin::path(path).line(at.line).char_column(at.column).into();
    }
    let start = lines.iter().map(|line| line.start).min().unwrap_or_default();
    let end = lines.iter().map(|line| line.end).max().unwrap_or_default();
    let annotations = marks.iter().map(|mark| {
        let span = file.first_line(mark.span);
        mark.kind.span(span.start - start..span.end - start).label(mark.label)
    });
    let snippet =
        Snippet::source(file.excerpt(start..end + 1)).line_start(file.position(start).line);
    snippet.annotations(annotations).path(path).into()
}
