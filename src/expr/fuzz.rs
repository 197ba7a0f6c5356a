//! What the fuzz target for expressions runs.

use super::{Context, Mode, Parameter, Template};
use crate::model::{AttrType, Attributes};

/// Parses, types and evaluates a template. Nothing may panic, and the typing must hold.
///
/// `input` is the template, then the texts of the attributes `s`, `n` and `other`, with a zero byte
/// before each.
pub fn template(input: &str) {
    let mut parts = input.split('\0');
    let source = parts.next().unwrap_or_default();
    let attributes: Attributes = ["s", "n", "other"].into_iter().zip(parts).collect();
    for mode in [Mode::Strict, Mode::Lenient] {
        match Template::parse_as(source, 0, &parameter, mode) {
            Ok(template) => run(&template, &attributes, mode),
            Err(error) => assert!(source.get(error.range.clone()).is_some(), "{error:?}"),
        }
    }
}

fn parameter(name: &str) -> Parameter {
    match name {
        "i" => Parameter::Value("7".to_owned(), AttrType::Int),
        "t" => Parameter::Value("${s}".to_owned(), AttrType::String),
        "u" => Parameter::Unset(AttrType::Decimal),
        "x" => Parameter::Secret,
        _ => Parameter::Unknown,
    }
}

fn run(template: &Template, attributes: &Attributes, mode: Mode) {
    let type_of = |name: &str| {
        let text = attributes.get(name)?;
        let named = AttrType::NAMED.into_iter().map(|(_, ty)| ty);
        let narrow = named.filter(|ty| *ty != AttrType::String).find(|ty| ty.admits(text));
        Some(narrow.unwrap_or(AttrType::String))
    };
    let typing = template.typing(&type_of);
    template.bind(&type_of, &|_| None);
    let reads = typing.reads.iter().map(|read| &read.range);
    for range in reads.chain(typing.errors.iter().map(|error| &error.range)) {
        assert!(template.source().get(range.clone()).is_some(), "{typing:?}");
    }
    let Ok(text) = template.eval(&Context::of_attributes(attributes, 1, 0, mode)) else { return };
    let fits = |name: &str, needs| type_of(name).is_none_or(|ty| ty.fits(needs));
    let reads_fit = typing.reads.iter().all(|read| fits(&read.name, &read.needs));
    if mode == Mode::Strict && typing.errors.is_empty() && reads_fit {
        assert!(typing.result.admits(&text), "{text:?} is not {}", typing.result);
        let proved = match &*text {
            "true" => &typing.present_if_true[..],
            "false" => &typing.present_if_false[..],
            _ => &[],
        };
        assert!(proved.iter().all(|name| attributes.get(name).is_some()), "{typing:?}");
    }
}

#[test]
fn the_target_passes_templates_that_are_sound_or_refused() {
    for input in ["${n:plus(#{i})}-${s}\0a\x001", "${s:isEmpty():not()}\0", "${s:nope(#{x})"] {
        template(input);
    }
}
