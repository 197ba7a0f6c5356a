//! Folds together the findings that one mistake causes: an unknown name at each of its uses, and
//! a mistake in a sub-flow in each of its instances.

use foldhash::{HashMap, HashMapExt};

use crate::flow::words::listed;
use crate::flow::{Code, Diagnostic, Source};

/// How many further uses of an unknown name are shown.
const MAX_OTHER_USES: usize = 5;

/// Leaves one finding for each name that is not declared, however often it is used. If the name is
/// a key in the wrong place, that finding is the one that stays.
pub(super) fn fold(source: &Source, mut findings: Vec<Diagnostic>) -> Vec<Diagnostic> {
    findings.sort_by_key(|finding| finding.span);
    let text = |finding: &Diagnostic| finding.span.map(|it| (it.file, source.written(it)));
    let (mut kept, rest): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|it| block(it).is_none());
    let strays = kept.iter().enumerate().filter(|(_, it)| it.code == Code::UnknownKey);
    let strays: HashMap<_, _> = strays.filter_map(|(at, it)| Some((text(it)?, at))).collect();
    let mut firsts = HashMap::new();
    for finding in rest {
        let (file, written) = text(&finding).unwrap_or_default();
        let name = written.trim_matches(['"', '\'', '#', '{', '}']);
        let first = match (strays.get(&(file, name.to_owned())), block(&finding)) {
            (Some(&stray), Some(block)) => {
                kept[stray].help = Some(format!("indent it one level under `{block}`"));
                stray
            }
            _ => *firsts.entry((file, finding.message.clone())).or_insert(kept.len()),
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

/// Leaves one finding for what is wrong in several instances of a sub-flow, and adds to each
/// finding in a sub-flow the chain of uses that leads to it.
pub(super) fn fold_instances(source: &Source, mut findings: Vec<Diagnostic>) -> Vec<Diagnostic> {
    findings.sort_by_key(|finding| finding.span);
    let mut kept: Vec<(Diagnostic, Vec<String>)> = Vec::new();
    let mut firsts = HashMap::new();
    for mut finding in findings {
        let span = finding.span.unwrap_or_default();
        let around = source.instances_around(span);
        let Some(instance) = around.first() else {
            kept.push((finding, Vec::new()));
            continue;
        };
        let message = finding.message.replace(&format!("`{}", instance.name), "`");
        let key = (source.path_of(span), span.range(), finding.code, message);
        let (first, file) = *firsts.entry(key).or_insert((kept.len(), span.file));
        if let Some((_, others)) = kept.get_mut(first) {
            if file != span.file && others.last() != Some(&instance.name) {
                others.push(instance.name.clone());
            }
            continue;
        }
        let uses = around.iter().map(|it| (it.used_at, format!("used here, as `{}`", it.name)));
        finding.related.extend(uses);
        kept.push((finding, Vec::new()));
    }
    let with_others = |(finding, others): (Diagnostic, Vec<String>)| match others.is_empty() {
        true => finding,
        false => finding.note(format!("the same holds in {}", listed(&others, "and"))),
    };
    kept.into_iter().map(with_others).collect()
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
