//! Folds together the findings that one unknown name causes.

use foldhash::{HashMap, HashMapExt};

use crate::flow::{Code, Diagnostic, Source};

/// How many further uses of an unknown name are shown.
const MAX_OTHER_USES: usize = 5;

/// Leaves one finding for each name that is not declared, however often it is used. If the name is
/// a key in the wrong place, that finding is the one that stays.
pub(super) fn fold(source: &Source, mut findings: Vec<Diagnostic>) -> Vec<Diagnostic> {
    findings.sort_by_key(|finding| finding.span);
    let text = |finding: &Diagnostic| finding.span.and_then(|it| source.text().get(it.range()));
    let (mut kept, rest): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|it| block(it).is_none());
    let strays = kept.iter().enumerate().filter(|(_, it)| it.code == Code::UnknownKey);
    let strays: HashMap<_, _> = strays.filter_map(|(at, it)| Some((text(it)?, at))).collect();
    let mut firsts = HashMap::new();
    for finding in rest {
        let name = text(&finding).unwrap_or_default().trim_matches(['"', '\'', '#', '{', '}']);
        let first = match (strays.get(name), block(&finding)) {
            (Some(&stray), Some(block)) => {
                kept[stray].help = Some(format!("indent it one level under `{block}`"));
                stray
            }
            _ => *firsts.entry(finding.message.clone()).or_insert(kept.len()),
        };
        let Some(first) = kept.get_mut(first) else {
            kept.push(finding);
            continue;
        };
        let is_new = |span: &_| first.related.iter().all(|(shown, _)| shown != span);
        let is_shown = first.related.len() < MAX_OTHER_USES && first.span != finding.span;
        if let Some(span) = finding.span.filter(is_new).filter(|_| is_shown) {
            first.related.push((span, "it is used here".into()));
        }
    }
    kept
}

/// The block in which the name that `finding` misses would be declared.
fn block(finding: &Diagnostic) -> Option<&'static str> {
    match finding.code {
        Code::UnknownProcessor => Some("processors"),
        Code::UnknownParameter => Some("parameters"),
        Code::UnknownService => Some("services"),
        // The same code is for a type of attribute or content, which no block declares.
        Code::UnknownType if finding.message.starts_with("there is no type") => Some("types"),
        _ => None,
    }
}
