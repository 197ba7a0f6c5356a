//! Content that is text.

use super::{only_utf8, route_name};
use crate::import::Carried;
use crate::import::mapping::{Mapping, port, success};
use crate::import::names::Names;
use crate::import::properties::Properties;
use crate::import::surroundings::Surroundings;
use crate::import::syntax::{expression, regex, units};
use crate::import::yaml::{Yaml, map};

const SEARCH: &str = "Search Value|Regular Expression";
const REPLACEMENT: &str = "Replacement Value";
/// NiFi's default for both that and the other ways to say "everything".
const EVERYTHING: [&str; 4] = ["(?s)(^.*$)", "(?s:^.*$)", "(?s)^.*$", "(?s)^(.*)$"];
/// How much NiFi reads by default.
const BUFFER_BYTES: u64 = 1 << 20;

/// What a splitter sets besides the index, on `pieces` and on `original`.
pub(super) fn fragments(m: &mut Mapping, step: usize, pieces: &str, first_index: u64) {
    m.outlet(pieces, success(step));
    m.same(step, &["original", "failure"]);
    m.gives(pieces, "segment.original.filename", "${filename}");
    if first_index == 1 {
        m.gives(pieces, "fragment.index", "${fragment.index:plus(1)}");
    }
    m.lacks("original", &["fragment.identifier", "fragment.count"]);
}

pub(super) fn split(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    const COUNT: &str = "Line Split Count";
    p.only("Remove Trailing Newlines", "true")?;
    let lines = p.needed(COUNT, Properties::text)?;
    let header = p.text("Header Line Count")?.filter(|it| it != "0");
    match lines.as_str() {
        "0" => return p.unmatched(COUNT),
        "1" => m.gives("splits", "text.line.count", "1"),
        _ => m.lacks("splits", &["text.line.count"]),
    }
    let lines = Some(lines).filter(|it| it != "1");
    let step = m
        .step("SplitText", map! {"lines" => lines, "header_lines" => header, "skip_blank" => true});
    fragments(m, step, "splits", 1);
    m.gives("splits", "fragment.size", "${fileSize}");
    Ok(())
}

pub(super) fn extract(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    const LENGTH: &str = "Maximum Capture Group Length";
    const NAMES: &str =
        "Enable Named Groups|Enable Named Group Support|extract-text-enable-named-groups";
    only_utf8(p)?;
    for keys in [
        "Enable Canonical Equivalence",
        "Enable Literal Parsing of the Pattern",
        "Enable Unicode Predefined Character Classes",
        "Enable Repeating Capture Group|extract-text-enable-repeating-capture-group",
    ] {
        p.only(keys, "false")?;
    }
    p.skip(&["Enable Unicode-aware Case Folding", "Enable Unix Lines Mode"]);
    if p.number(LENGTH)?.is_some_and(|it| it < 1024) {
        m.note(p.refusal(LENGTH, "is left out, so no value is cut short"));
    }
    if p.bytes("Maximum Buffer Size")?.is_some_and(|it| it < BUFFER_BYTES) {
        m.note("it searches all the content, and not just its start");
    }
    let mut flags = String::new();
    for (keys, flag) in [
        ("Enable Case-insensitive Matching", 'i'),
        ("Enable Multiline Mode", 'm'),
        ("Enable DOTALL Mode", 's'),
        ("Permit Whitespace and Comments in Pattern", 'x'),
    ] {
        flags.extend(p.flag(keys, false)?.then_some(flag));
    }
    let flags = if flags.is_empty() { flags } else { format!("(?{flags})") };
    let has_names = p.flag(NAMES, false)?;
    let whole_match = p.flag("Include Capture Group 0", true)?;
    let mut patterns = Vec::new();
    for (property, value) in p.dynamic() {
        let key = &property.key;
        let pattern = regex::translated(&p.fill(key, value)?, "$")
            .filter(|it| !(has_names && it.contains("(?<")));
        patterns.push((
            key.as_str(),
            flags.clone() + &pattern.map_or_else(|| untranslatable(p, key), Ok)?,
        ));
    }
    let step = m.step(
        "ExtractText",
        map! {"patterns" => Yaml::from_iter(patterns), "whole_match" => whole_match},
    );
    m.outlet("matched", success(step));
    m.same(step, &["unmatched"]);
    Ok(())
}

pub(super) fn untranslatable<T>(p: &Properties, keys: &str) -> Carried<T> {
    Err(p.refusal(keys, "is a regular expression that none of ours is equal to"))
}

pub(super) fn route(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    only_utf8(p)?;
    let choices = [("content must match exactly", true), ("content must contain match", false)];
    let is_whole = p.choice("Match Requirement", &choices)?;
    let within = units::size(p.bytes("Content Buffer Size")?.unwrap_or(BUFFER_BYTES));
    let mut taken = Names::default();
    let mut routes = Vec::new();
    for (property, value) in p.dynamic() {
        let key = &property.key;
        let name = route_name(&property.key, &mut taken);
        let pattern = p.fill(key, value)?;
        let pattern = Some(pattern).filter(|it| expression::subjects(it).is_empty());
        let pattern = pattern
            .and_then(|it| if is_whole { regex::whole(&it) } else { regex::translated(&it, "$") });
        m.outlet(key, port(0, &name));
        m.gives(key, "RouteOnContent.Route", key);
        routes.push((name, pattern.map_or_else(|| untranslatable(p, key), Ok)?));
    }
    if is_whole {
        m.note("content also matches if it does so without its final line end");
    }
    let all = (routes.len() > 1).then_some("all");
    let step = m.step(
        "RouteOnContent",
        map! {"routes" => Yaml::from_iter(routes), "match" => all, "within" => within},
    );
    m.same(step, &["unmatched"]);
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    Regex,
    Literal,
    Always,
    Prepend,
    Append,
    Surround,
}

pub(super) fn replace(p: &Properties, m: &mut Mapping, _: Surroundings) -> Carried {
    use Strategy::*;
    only_utf8(p)?;
    p.skip(&["Maximum Buffer Size", SEARCH, "Text to Prepend", "Text to Append"]);
    let strategy = p.choice(
        "Replacement Strategy",
        &[
            ("Regex Replace", Regex),
            ("Literal Replace", Literal),
            ("Always Replace", Always),
            ("Prepend", Prepend),
            ("Append", Append),
            ("Surround", Surround),
        ],
    )?;
    let which = p.choice(
        "Line-by-Line Evaluation Mode",
        &[
            ("All", "all"),
            ("First-Line", "first"),
            ("Last-Line", "last"),
            ("Except-First-Line", "except_first"),
            ("Except-Last-Line", "except_last"),
        ],
    )?;
    let lines =
        p.choice("Evaluation Mode", &[("Line-by-Line", Some(which)), ("Entire text", None)])?;
    let written = p.written(REPLACEMENT).unwrap_or("$1");
    let search = || p.fixed(SEARCH).map(|it| it.unwrap_or(EVERYTHING[0].into()));
    let value = || p.translate(written);
    let properties = match strategy {
        Always => map! {"text" => value()},
        Prepend => map! {"prepend" => value()},
        Append => map! {"append" => value()},
        Surround => {
            map! {"prepend" => p.template("Text to Prepend"), "append" => p.template("Text to Append")}
        }
        Literal => {
            let replacement =
                outside_expressions(&p.translate(&p.fill(REPLACEMENT, written)?), |it| {
                    it.replace('$', "$$")
                });
            map! {"pattern" => ::regex::escape(&search()?), "replacement" => replacement}
        }
        Regex if search()? == ".*" => map! {"text" => value()},
        Regex => {
            by_regex(p, &search()?, &p.translate(&p.fill(REPLACEMENT, written)?), lines.is_some())?
        }
    };
    m.simple("ReplaceText", properties.with("lines", lines));
    Ok(())
}

fn outside_expressions(text: &str, mut change: impl FnMut(&str) -> String) -> String {
    let parts = expression::parts(text).into_iter();
    parts
        .map(|(part, is_expression)| if is_expression { part.into() } else { change(part) })
        .collect()
}

fn by_regex(p: &Properties, search: &str, replacement: &str, by_line: bool) -> Carried<Yaml> {
    if expression::attributes(replacement).iter().any(|name| name.starts_with('$')) {
        return Err(p.refusal(REPLACEMENT, "has an expression that reads a group"));
    }
    // Java's `$` also matches before a final line end, unless a repeat has taken that.
    let body = search.strip_suffix("$)").or(search.strip_suffix('$')).unwrap_or(search);
    let runs_to_end = regex::has_flag(search, 's') && body.trim_end_matches(')').ends_with(".*");
    let has_end = |it: &str| regex::translated(it, "") != regex::translated(it, "$");
    let (pattern, keeps_end) = match () {
        _ if !has_end(search) || regex::has_flag(search, 'm') || runs_to_end && !has_end(body) => {
            (regex::translated(search, "$"), false)
        }
        _ if by_line => (regex::translated(search, "(?m:$)"), false),
        _ if search.ends_with('$') && !has_end(body) => {
            (regex::translated(search, r"(\r?\n)?$"), true)
        }
        _ => (None, false),
    };
    let pattern = pattern.map_or_else(|| untranslatable(p, SEARCH), Ok)?;
    let groups = regex::groups(&pattern).map_or_else(|| untranslatable(p, SEARCH), Ok)?;
    let (mut ours, has_groups) = java_replacement(replacement, groups - usize::from(keeps_end));
    if EVERYTHING.contains(&search) && !by_line && !has_groups {
        return Ok(map! {"text" => outside_expressions(&ours, |it| it.replace("$$", "$"))});
    }
    if keeps_end {
        ours += &format!("${groups}");
    }
    Ok(map! {"pattern" => pattern, "replacement" => ours})
}

/// `replacement` as we write it, and whether it has any of so many `groups`.
fn java_replacement(replacement: &str, groups: usize) -> (String, bool) {
    // With one `$` that starts no number, NiFi takes all of it as it stands.
    let is_text = |after: &str| after.starts_with(|c: char| !c.is_ascii_digit());
    let parts = expression::parts(replacement);
    let is_literal = parts
        .iter()
        .any(|(part, is_expression)| !is_expression && part.split('$').skip(1).any(is_text));
    let mut has_groups = false;
    let ours = outside_expressions(replacement, |part| {
        let mut out = String::new();
        let mut chars = part.chars().peekable();
        while let Some(c) = chars.next() {
            let is_group = |next: &char| next.to_digit(10).is_some_and(|it| it as usize <= groups);
            match if c == '\\' && !is_literal { chars.next().unwrap_or(c) } else { c } {
                '$' if c == '$' && !is_literal && chars.peek().is_some_and(is_group) => {
                    has_groups = true;
                    out.push('$');
                }
                '$' => out += "$$",
                other => out.push(other),
            }
        }
        out
    });
    (ours, has_groups)
}
