//! The table of functions, one file for each family.

mod arithmetic;
mod date;
mod encode;
mod identity;
mod json;
mod list;
mod logic;
mod markup;
mod math;
mod multi;
mod search;
mod text;

use std::ops::Range;

pub(super) use math::method_gives;
pub(super) use multi::values_of;

use super::ParseError;
use super::function::Function;

/// Every function, under the heading that the manual gives its family.
pub(super) const FAMILIES: &[(&str, &[Function])] = &[
    ("Logic", logic::FUNCTIONS),
    ("Text", text::FUNCTIONS),
    ("Searching and replacing", search::FUNCTIONS),
    ("Lists", list::FUNCTIONS),
    ("Numbers", arithmetic::FUNCTIONS),
    ("Mathematics", math::FUNCTIONS),
    ("Dates", date::FUNCTIONS),
    ("JSON", json::FUNCTIONS),
    ("Encodings", encode::FUNCTIONS),
    ("XML and HTML", markup::FUNCTIONS),
    ("Hashes, UUIDs and random numbers", identity::FUNCTIONS),
    ("Several values", multi::FUNCTIONS),
];

/// NiFi's functions that this language leaves out, each with the reason and what to use.
pub(super) const LEFT_OUT: &[(&str, &str, &str)] = &[
    ("hostname", "it depends on the machine", "use a parameter, as with `env: HOSTNAME`"),
    ("ip", "it depends on the machine", "use a parameter"),
    ("thread", "it reads the JVM", "use `uuid` to tell FlowFiles apart"),
    (
        "nextInt",
        "it reads a counter in the JVM",
        "use `UUID()`, an index such as `fragment.index`, or UpdateAttribute's `state`",
    ),
    (
        "getStateValue",
        "it reads NiFi's own state",
        "give UpdateAttribute a `state`, and read `${state.NAME}`",
    ),
];

pub(super) fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().flat_map(|(_, functions)| *functions)
}

/// The function `name`, which stands at `range`, after a subject or not.
pub(super) fn find(
    name: &str,
    has_subject: bool,
    range: Range<usize>,
) -> Result<&'static Function, ParseError> {
    let error = |message| ParseError::new(range, message);
    let named = || all().filter(|function| function.name == name);
    if let Some(function) = named().find(|function| function.subject().is_some() == has_subject) {
        return Ok(function);
    }
    if let Some(signature) = named().next().map(Function::signature) {
        return Err(if has_subject {
            error(format!("`{name}` takes no subject")).help(format!("write `${{{signature}}}`"))
        } else {
            error(format!("`{name}` needs a subject"))
                .help(format!("write `${{attribute:{signature}}}`"))
        });
    }
    if let Some((_, reason, help)) = LEFT_OUT.iter().find(|(left_out, ..)| *left_out == name) {
        return Err(error(format!("NiFi's `{name}` is left out, because {reason}")).help(*help));
    }
    let error = error(format!("there is no function `{name}`"));
    Err(match nearest(name) {
        Some(near) => error.help(format!("did you mean `{near}`?")),
        None => error,
    })
}

fn nearest(name: &str) -> Option<&'static str> {
    const LEAST_LIKENESS: f64 = 0.85;
    let name = name.to_lowercase();
    all()
        .map(|function| (strsim::jaro_winkler(&name, &function.name.to_lowercase()), function.name))
        .filter(|(likeness, _)| *likeness >= LEAST_LIKENESS)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
