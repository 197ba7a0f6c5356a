//! Wording that many findings share: "did you mean", and lists.

use std::fmt::Display;

/// The most items that a message lists.
const MAX_LISTED: usize = 20;
/// The longest name that is compared with others, in bytes.
const MAX_COMPARED_BYTES: usize = 128;
/// The most characters of a value that a message quotes.
const MAX_QUOTED_CHARS: usize = 60;

/// The candidate that `typed` is most likely a typo for.
pub(crate) fn closest<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    if typed.len() > MAX_COMPARED_BYTES {
        return None;
    }
    // Case and separators are the commonest typos, so they do not count towards the distance.
    let fold = |name: &str| name.to_lowercase().replace(['_', '-', '.', ' '], "");
    let ours = fold(typed);
    let length = ours.chars().count();
    let allowed = if length < 3 { 0 } else { (length / 3).min(3) };
    let score = |candidate: &str| {
        let theirs = fold(candidate);
        let distance = strsim::osa_distance(&ours, &theirs);
        // As in `dir`, or in `params`.
        let stem = ours.strip_suffix('s').filter(|_| length > 4).unwrap_or(&ours);
        let cut_short = length >= 3 && theirs.starts_with(stem);
        let drawn_out = theirs.len() >= 4 && ours.starts_with(&theirs);
        (distance <= allowed || cut_short || drawn_out).then_some(distance)
    };
    candidates
        .into_iter()
        .filter(|candidate| *candidate != typed && candidate.len() <= MAX_COMPARED_BYTES)
        .filter_map(|candidate| Some((score(candidate)?, candidate)))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "`a`, `b` or `c`", with `last` as the last word between.
pub(crate) fn listed(items: impl IntoIterator<Item = impl Display>, last: &str) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(MAX_LISTED).map(|it| format!("`{it}`")).collect();
    if items.next().is_some() {
        shown.push("others".into());
    }
    match shown.split_last() {
        None => "nothing".into(),
        Some((only, [])) => only.clone(),
        Some((end, rest)) => format!("{} {last} {end}", rest.join(", ")),
    }
}

/// A user's value in backticks, on one line and cut to a readable length.
pub(crate) fn quoted(value: &str) -> String {
    if value.is_empty() {
        return "empty text".into();
    }
    let mut chars = value.chars();
    let shown = without_controls(&chars.by_ref().take(MAX_QUOTED_CHARS).collect::<String>());
    format!("`{shown}{}`", if chars.next().is_some() { "..." } else { "" })
}

/// A user's text with control characters escaped, so that no terminal or CI log acts on them. So
/// are the marks that have no width or that reorder text, which would hide the cause of a finding.
pub(crate) fn without_controls(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let is_unseen = matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}');
        if c.is_control() || is_unseen { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// "1 error", "2 errors".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Rows as lines, each starting with `indent`, and with their cells lined up.
pub(crate) fn columns<const N: usize>(indent: &str, rows: &[[String; N]]) -> String {
    let rows: Vec<_> =
        rows.iter().map(|row| row.each_ref().map(|it| without_controls(it))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widest = rows.iter().map(|row| row[column].chars().count()).max();
        widest.unwrap_or_default().min(MAX_QUOTED_CHARS)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        format!("{indent}{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
