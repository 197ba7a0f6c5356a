//! What is done to a program's syntax tree before it is compiled.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::path::Part;

/// The functions whose first argument is a regular expression, with the number of the one for flags.
const SEARCHES: [(&str, usize); 7] = [
    ("test", 1),
    ("match", 1),
    ("capture", 1),
    ("scan", 1),
    ("splits", 1),
    ("sub", 2),
    ("gsub", 2),
];

/// Hands `take` this term, and then each inside it.
pub(super) fn visit<'s>(term: &mut Term<&'s str>, take: &mut impl FnMut(&mut Term<&'s str>)) {
    take(term);
    let parts: Vec<&mut Term<&str>> = match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) => Vec::new(),
        Term::Def(defs, rest) => {
            defs.iter_mut().map(|def| &mut def.body).chain([&mut **rest]).collect()
        }
        Term::Str(_, parts) => (parts.iter_mut())
            .filter_map(|part| if let StrPart::Term(term) = part { Some(term) } else { None })
            .collect(),
        Term::Arr(inner) => inner.as_deref_mut().into_iter().collect(),
        Term::Obj(members) => {
            members.iter_mut().flat_map(|(key, value)| [key].into_iter().chain(value)).collect()
        }
        Term::Neg(inner) | Term::Label(_, inner) => vec![inner],
        Term::Path(start, path) => {
            let steps = path.0.iter_mut().flat_map(|(step, _)| match step {
                Part::Index(index) => [Some(index), None],
                Part::Range(from, to) => [from.as_mut(), to.as_mut()],
            });
            steps.flatten().chain([&mut **start]).collect()
        }
        Term::BinOp(left, _, right) => vec![left, right],
        Term::Fold(_, values, _, parts) => parts.iter_mut().chain([&mut **values]).collect(),
        Term::TryCatch(body, other) => {
            other.as_deref_mut().into_iter().chain([&mut **body]).collect()
        }
        Term::IfThenElse(arms, other) => {
            arms.iter_mut().flat_map(|(a, b)| [a, b]).chain(other.as_deref_mut()).collect()
        }
        Term::Call(_, arguments) => arguments.iter_mut().collect(),
    };
    parts.into_iter().for_each(|part| visit(part, take));
}

/// Makes a function that takes a filter use stack when it calls itself. As a tail call it would build
/// a chain of closures that no limit sees, and dropping that chain would overflow the stack.
pub(super) fn forgo_tail_calls(term: &mut Term<&str>) {
    let Term::Def(defs, _) = term else { return };
    for def in defs.iter_mut().filter(|def| def.args.iter().any(|it| !it.starts_with('$'))) {
        let body = std::mem::take(&mut def.body);
        def.body = Term::BinOp(body.into(), BinaryOp::Pipe(None), Term::Id.into());
    }
}

/// If `term` searches for a fixed pattern that does not compile: where that starts, and why not.
pub(super) fn wrong_regex<'s>(term: &Term<&'s str>, program: &str) -> Option<(&'s str, String)> {
    let Term::Call(name, arguments) = term else { return None };
    let (_, flags) = SEARCHES.iter().find(|(known, _)| known == name)?;
    let flags = arguments.get(*flags).map_or(Some(String::new()), constant)?;
    let pattern = arguments.first().filter(|_| !program.contains(&format!("def {name}(")))?;
    let built = regex_bites::RegexBuilder::new(&constant(pattern)?)
        .ignore_whitespace(flags.contains('x'))
        .build();
    let start = match pattern {
        Term::Str(_, parts) if let Some(StrPart::Str(start)) = parts.first() => start,
        _ => name,
    };
    Some((start, built.err()?.to_string()))
}

fn constant(term: &Term<&str>) -> Option<String> {
    let Term::Str(None, parts) = term else { return None };
    let text = |part: &StrPart<&str, _>| match part {
        StrPart::Str(text) => Some(text.to_string()),
        StrPart::Char(escaped) => Some(escaped.to_string()),
        StrPart::Term(_) => None,
    };
    parts.iter().map(text).collect()
}
