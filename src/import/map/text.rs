//! Content that is text.

use super::{only_utf8, route_name, routing};
use crate::import::Converted;
use crate::import::mapping::{Mapping, port, success};
use crate::import::names::Names;
use crate::import::properties::Properties;
use crate::import::syntax::{expression, regex, units};
use crate::import::yaml::{Yaml, map};

const SEARCH: &str = "Search Value|Regular Expression";
const REPLACEMENT: &str = "Replacement Value";
/// The usual patterns for the whole content. The first is NiFi's default search value.
const EVERYTHING: [&str; 4] = ["(?s)(^.*$)", "(?s:^.*$)", "(?s)^.*$", "(?s)^(.*)$"];
/// How much NiFi reads by default.
const BUFFER_BYTES: u64 = 1 << 20;

/// The relationships and fragment attributes of a splitter. `pieces` is NiFi's name for `success`.
pub(super) fn fragments(m: &mut Mapping, step: usize, pieces: &str, first_index: u64) {
    m.outlet(pieces, success(step));
    m.same(step, &["original", "failure"]);
    m.gives(pieces, "segment.original.filename", "${filename}");
    if first_index == 1 {
        m.gives(pieces, "fragment.index", "${fragment.index:plus(1)}");
    }
    m.lacks("original", &["fragment.identifier", "fragment.count"]);
}

pub(super) fn split(p: &Properties, m: &mut Mapping) -> Converted {
    const COUNT: &str = "Line Split Count";
    p.only("Remove Trailing Newlines", "true")?;
    let lines = p.required(COUNT, Properties::text)?;
    let header = p.text("Header Line Count")?.filter(|it| it != "0");
    match lines.as_str() {
        "0" => return Err(p.unsupported(COUNT)),
        "1" => m.gives("splits", "text.line.count", "1"),
        _ => m.lacks("splits", &["text.line.count"]),
    }
    let lines = Some(lines).filter(|it| it != "1");
    let properties = map! {"lines" => lines, "header_lines" => header, "skip_blank" => true};
    let step = m.step("SplitText", properties);
    fragments(m, step, "splits", 1);
    m.gives("splits", "fragment.size", "${fileSize}");
    Ok(())
}

pub(super) fn extract(p: &Properties, m: &mut Mapping) -> Converted {
    const LENGTH: &str = "Maximum Capture Group Length";
    const NAMES: &str =
        "Enable Named Groups|Enable Named Group Support|extract-text-enable-named-groups";
    only_utf8(p)?;
    p.only("Enable Canonical Equivalence", "false")?;
    p.only("Enable Literal Parsing of the Pattern", "false")?;
    p.only("Enable Unicode Predefined Character Classes", "false")?;
    p.only("Enable Repeating Capture Group|extract-text-enable-repeating-capture-group", "false")?;
    p.skip(&["Enable Unicode-aware Case Folding", "Enable Unix Lines Mode"]);
    if p.number(LENGTH)?.is_some_and(|it| it < 1024) {
        m.note(p.refusal(LENGTH, "is ignored, so captured values are never truncated"));
    }
    if p.bytes("Maximum Buffer Size")?.is_some_and(|it| it < BUFFER_BYTES) {
        m.note("`Maximum Buffer Size` is ignored, so this step searches the whole content");
    }
    let mut flags = String::new();
    for (keys, flag) in [
        ("Enable Case-insensitive Matching", 'i'),
        ("Enable Multiline Mode", 'm'),
        ("Enable DOTALL Mode", 's'),
        ("Permit Whitespace and Comments in Pattern", 'x'),
    ] {
        if p.flag(keys, false)? {
            flags.push(flag);
        }
    }
    let flags = if flags.is_empty() { flags } else { format!("(?{flags})") };
    let has_names = p.flag(NAMES, false)?;
    let whole_match = p.flag("Include Capture Group 0", true)?;
    let mut patterns = Vec::new();
    for (property, value) in p.dynamic() {
        let key = &property.key;
        let pattern = regex::translated(&p.fill(key, value)?, "$");
        let pattern = pattern.filter(|it| !(has_names && it.contains("(?<")));
        patterns.push((key, flags.clone() + &pattern.ok_or_else(|| unsupported_regex(p, key))?));
    }
    let properties = map! {"patterns" => Yaml::from_iter(patterns), "whole_match" => whole_match};
    let step = m.step("ExtractText", properties);
    m.outlet("matched", success(step));
    m.same(step, &["unmatched"]);
    Ok(())
}

pub(super) fn unsupported_regex(p: &Properties, keys: &str) -> String {
    p.refusal(keys, "uses a regular expression feature that is not supported")
}

/// The regular expression in `keys`, if there is one, after `translate`.
pub(super) fn pattern(
    p: &Properties,
    keys: &str,
    translate: fn(&str) -> Option<String>,
) -> Converted<Option<String>> {
    p.fixed(keys)?.map(|it| translate(&it).ok_or_else(|| unsupported_regex(p, keys))).transpose()
}

pub(super) fn route(p: &Properties, m: &mut Mapping) -> Converted {
    only_utf8(p)?;
    let choices = [("content must match exactly", true), ("content must contain match", false)];
    let is_whole = p.choice("Match Requirement", &choices)?;
    let within = units::size(p.bytes("Content Buffer Size")?.unwrap_or(BUFFER_BYTES));
    let mut taken = Names::default();
    let mut routes = Vec::new();
    for (property, value) in p.dynamic() {
        let key = &property.key;
        let name = route_name(&property.key, &mut taken);
        let pattern = Some(p.fill(key, value)?).filter(|it| expression::subjects(it).is_empty());
        let pattern = pattern
            .and_then(|it| if is_whole { regex::whole(&it) } else { regex::translated(&it, "$") });
        m.outlet(key, port(0, &name));
        m.gives(key, "RouteOnContent.Route", key);
        routes.push((name, pattern.ok_or_else(|| unsupported_regex(p, key))?));
    }
    if is_whole {
        m.note("unlike in NiFi, an exact match may leave out the content's final line ending");
    }
    m.step_with("RouteOnContent", routing(routes).with("within", within), &["unmatched"]);
    Ok(())
}

pub(super) fn replace(p: &Properties, m: &mut Mapping) -> Converted {
    const STRATEGY: &str = "Replacement Strategy";
    only_utf8(p)?;
    p.skip(&["Maximum Buffer Size", SEARCH, "Text to Prepend", "Text to Append"]);
    let modes = [
        ("All", "all"),
        ("First-Line", "first"),
        ("Last-Line", "last"),
        ("Except-First-Line", "except_first"),
        ("Except-Last-Line", "except_last"),
    ];
    let which = p.choice("Line-by-Line Evaluation Mode", &modes)?;
    let lines =
        p.choice("Evaluation Mode", &[("Line-by-Line", Some(which)), ("Entire text", None)])?;
    let written = p.written(REPLACEMENT).unwrap_or("$1");
    let search = || p.fixed(SEARCH).map(|it| it.unwrap_or(EVERYTHING[0].into()));
    let value = || p.translate(written);
    let filled = || p.fill(REPLACEMENT, written).map(|it| p.translate(&it));
    let properties = match p.word(STRATEGY, "Regex Replace")?.as_str() {
        "alwaysreplace" => map! {"text" => value()},
        "prepend" => map! {"prepend" => value()},
        "append" => map! {"append" => value()},
        "surround" => {
            map! {"prepend" => p.template("Text to Prepend"), "append" => p.template("Text to Append")}
        }
        "literalreplace" => {
            let replacement = expression::map_literals(&filled()?, |it| it.replace('$', "$$"));
            map! {"pattern" => ::regex::escape(&search()?), "replacement" => replacement}
        }
        "regexreplace" if search()? == ".*" => map! {"text" => value()},
        "regexreplace" => by_regex(p, &search()?, &filled()?, lines.is_some())?,
        _ => return Err(p.unsupported(STRATEGY)),
    };
    m.simple("ReplaceText", properties.with("lines", lines));
    Ok(())
}

fn by_regex(p: &Properties, search: &str, replacement: &str, by_line: bool) -> Converted<Yaml> {
    if expression::attributes(replacement).iter().any(|name| name.starts_with('$')) {
        return Err(p.refusal(
            REPLACEMENT,
            "reads a group such as `$1` inside an expression, which is not supported",
        ));
    }
    // Java's `$` also matches before a final line ending, unless a repeat has consumed that ending.
    let body = search.strip_suffix("$)").or(search.strip_suffix('$')).unwrap_or(search);
    let runs_to_end = regex::has_flag(search, 's') && body.trim_end_matches(')').ends_with(".*");
    let has_end = |it: &str| regex::translated(it, "") != regex::translated(it, "$");
    let is_same = !has_end(search) || regex::has_flag(search, 'm') || runs_to_end && !has_end(body);
    let (end, keeps_end) = if is_same {
        ("$", false)
    } else if by_line {
        ("(?m:$)", false)
    } else if search.ends_with('$') && !has_end(body) {
        (r"(\r?\n)?$", true)
    } else {
        return Err(unsupported_regex(p, SEARCH));
    };
    let pattern = regex::translated(search, end).ok_or_else(|| unsupported_regex(p, SEARCH))?;
    let groups = regex::groups(&pattern).ok_or_else(|| unsupported_regex(p, SEARCH))?;
    let (mut ours, has_groups) = java_replacement(replacement, groups - usize::from(keeps_end));
    if EVERYTHING.contains(&search) && !by_line && !has_groups {
        return Ok(map! {"text" => expression::map_literals(&ours, |it| it.replace("$$", "$"))});
    }
    if keeps_end {
        ours += &format!("${groups}");
    }
    Ok(map! {"pattern" => pattern, "replacement" => ours})
}

/// `replacement` in our syntax, and whether it refers to one of the pattern's `groups`.
fn java_replacement(replacement: &str, groups: usize) -> (String, bool) {
    // If any `$` is not followed by a digit, NiFi treats the whole replacement as literal text.
    let is_text = |after: &str| after.starts_with(|c: char| !c.is_ascii_digit());
    let is_literal = expression::parts(replacement)
        .iter()
        .any(|(part, is_expression)| !is_expression && part.split('$').skip(1).any(is_text));
    let mut has_groups = false;
    let ours = expression::map_literals(replacement, |part| {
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
