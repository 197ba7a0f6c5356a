//! Syntax errors in the words of someone who writes flows, not parsers.

use std::ops::Range;

use crate::flow::parameters::reference_at;
use crate::flow::words::closest;
use crate::flow::{Code, Diagnostic, SourceFile, Span};

fn error(message: impl Into<String>, start: usize, end: usize) -> Diagnostic {
    Diagnostic::error(Code::YamlSyntax, message).at(Span::new(start, end))
}

/// Refuses the characters that YAML forbids, which the parser does without saying where.
pub(super) fn printable(source: &SourceFile) -> Result<(), Box<Diagnostic>> {
    let forbidden = |c: char| {
        c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}')
            || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let Some((at, c)) = source.text().char_indices().find(|(_, c)| forbidden(*c)) else {
        return Ok(());
    };
    let code = u32::from(c);
    let message = format!("the invisible character U+{code:04X} is not allowed in YAML");
    let help = match c {
        '\0' => "save the file as UTF-8, not as UTF-16".into(),
        _ => format!("remove it, or write `\\u{code:04X}` inside double quotes"),
    };
    Err(error(message, at, at + c.len_utf8()).help(help).into())
}

/// Finds, in `range`, a character that looks like a space where YAML needs a real one: as
/// indentation, or after a colon or a dash. Text that was pasted from a web page has those.
pub(super) fn false_space(source: &SourceFile, range: Range<usize>) -> Option<Diagnostic> {
    let text = source.text();
    let is_false = |(at, c): &(usize, char)| {
        let before = text[..range.start + at].trim_end_matches(' ');
        let follows_sign = before.len() == range.start + at && before.ends_with(':');
        let starts_line = || before.strip_suffix('-').unwrap_or(before).trim_end_matches(' ');
        (c.is_whitespace() || *c == '\u{200b}')
            && (follows_sign || starts_line().is_empty() || starts_line().ends_with('\n'))
    };
    let mut unusual = text.get(range.clone())?.char_indices().filter(|(_, c)| !c.is_ascii());
    let (at, c) = unusual.find(is_false)?;
    let at = range.start + at;
    let code = u32::from(c);
    let finding =
        error(format!("YAML does not take U+{code:04X} for a space"), at, at + c.len_utf8());
    Some(
        finding
            .label("this character only looks like a space")
            .help("type an ordinary space in its place"),
    )
}

/// A warning for unquoted text that a word processor has put in curly quotes.
pub(super) fn curly_quotes(source: &SourceFile, span: Span) -> Option<Diagnostic> {
    let inner = source.text()[span.range()].strip_prefix(['“', '‘', '„'])?;
    inner.ends_with(['”', '’', '“']).then(|| {
        Diagnostic::warning(Code::CurlyQuotes, "these curly quotes are part of the text")
            .at(span)
            .help("use `\"` or `'`; to keep them, put straight quotes around them")
    })
}

/// The `#{name}`s that start a comment in `gap`, a stretch with no scalar in it, and whether each
/// directly follows the scalar before the gap. One alone on its line is taken for a real comment,
/// unless it stands where the `blank` value before it should be.
pub(super) fn commented_parameters(
    source: &SourceFile,
    gap: Range<usize>,
    blank: bool,
) -> Vec<(Span, bool)> {
    let text = source.text();
    let Some(between) = text.get(gap.clone()).filter(|between| between.contains("#{")) else {
        return Vec::new();
    };
    let first = gap.end - between.trim_start().len();
    let mut found = Vec::new();
    let mut start = gap.start;
    for line in between.split_inclusive('\n') {
        if let Some(at) = line.find('#').map(|column| start + column)
            && let Some(name) = reference_at(&text[at..])
        {
            let alone = text[source.line_around(at).start..at].trim().is_empty();
            if !alone || blank && at == first {
                found.push((Span::new(at, at + name.len() + "#{}".len()), at == first));
            }
        }
        start += line.len();
    }
    found
}

pub(super) fn unquoted_parameter(source: &SourceFile, span: Span) -> Diagnostic {
    let written = &source.text()[span.range()];
    Diagnostic::error(Code::UnquotedParameter, format!("`{written}` needs quotes"))
        .at(span)
        .label("YAML takes the rest of this line as a comment")
        .help(format!("put the whole value in quotes, as in `\"{written}\"`"))
}

pub(super) fn unknown_anchor<'a>(
    span: Span,
    name: &str,
    anchors: impl Iterator<Item = &'a String>,
) -> Diagnostic {
    let mut anchors: Vec<_> = anchors.map(String::as_str).collect();
    anchors.sort_unstable();
    error(format!("no anchor `&{name}` comes before this alias"), span.start, span.end)
        .help("text that starts with `*` needs quotes")
        .suggest(closest(name, anchors))
}

pub(super) fn explain(source: &SourceFile, cause: &libyaml_safer::Error) -> Diagnostic {
    let text = source.text();
    let at = source.clamp(cause.problem_mark().map_or(0, |mark| mark.index as usize));
    let began = cause.context_mark().map(|mark| source.clamp(mark.index as usize));
    let problem = cause.problem();
    let context = cause.context().unwrap_or_default();
    let line = source.line_around(at);
    let before = &text[line.start..at];
    let here = |message: &str| error(message, at, at);

    let mut indentation = text[line.range()].bytes().take_while(|byte| b" \t".contains(byte));
    let tab = indentation.position(|byte| byte == b'\t').map(|at| line.start + at);
    if problem.contains("tab") || text[at..].starts_with('\t') {
        let at = tab.unwrap_or(at);
        let what = if tab.is_some() { "indent YAML" } else { "stand here in YAML" };
        return error(format!("a tab cannot {what}"), at, at + 1)
            .label("this is a tab")
            .help("use spaces");
    }
    let nearby = source.line_around(line.start.saturating_sub(1)).start..line.end;
    if let Some(finding) = false_space(source, nearby) {
        return finding;
    }
    if text[at..].starts_with("```") {
        return error("this is a Markdown fence", at, at + 3).help("keep only the lines inside it");
    }
    if text[at..].starts_with('!') {
        return here("YAML tags are not part of the flow language")
            .help("remove the tag, or quote text that starts with `!`");
    }
    if before.ends_with('$') && text[at..].starts_with('{') {
        return error("an expression inside `{...}` or `[...]` needs quotes", at - 1, at + 1)
            .help("put the whole value in quotes, as in `\"${filename}\"`");
    }
    if let Some(began) = began {
        let opened = |message: &str| error(message, began, began + 1);
        if context.contains("alias") {
            return opened("YAML takes this `*` for an alias")
                .help("quote text that starts with `*`, as in `\"*.json\"`");
        }
        if context.contains("quoted scalar") && problem.contains("unexpected") {
            return opened("this quote is never closed");
        }
        if problem.contains("unexpected ':'") {
            return here("a space and a value must follow this colon")
                .help("or quote text that ends in `:`");
        }
        if problem.contains("expected ':'") {
            return error("expected `key: value`", began, source.line_around(began).end)
                .help("put a colon and a space after the key, or check the indentation");
        }
    }
    let (message, help) = match problem {
        _ if problem.contains("escape character") || problem.contains("hexdecimal") => (
            "this escape is not valid inside double quotes",
            "in single quotes a backslash is just a backslash, as in `'\\d+'`",
        ),
        _ if problem.contains("mapping values are not allowed") => (
            "a `: ` is not allowed here",
            "check the indentation of this line, or quote text that holds `: `",
        ),
        _ if problem.contains("cannot start any token") => {
            ("a value cannot start with this character", "put the value in quotes")
        }
        _ if problem.contains("expected ',' or '}'") => {
            ("expected `,` or `}`", "close the map, and quote text that holds any of `,[]{}`")
        }
        _ if problem.contains("expected ',' or ']'") => {
            ("expected `,` or `]`", "close the list, and quote text that holds any of `,[]{}`")
        }
        _ if problem.contains("expected key") || problem.contains("expected '-'") => {
            if before.trim().is_empty() {
                ("this line does not line up with those above", "check its indentation")
            } else {
                ("unexpected text after a value", "put the whole value in quotes")
            }
        }
        _ => return here(format!("{problem} {context}").trim_end()),
    };
    let finding = here(message).help(help);
    match began.filter(|_| context.contains("flow")) {
        Some(began) => finding.related(Span::new(began, began + 1), "opened here"),
        None => finding,
    }
}
