//! What the typing says of a random expression holds when it is evaluated.

use std::collections::BTreeSet;

use super::generate::{Generator, is_well_typed, type_of};
use super::{Attributes, Mode, Template, eval};
use crate::expr::{Typing, functions};
use crate::model::AttrType;

const TEMPLATES: u64 = 6_000;
const RUNS_OF_EACH: usize = 8;

/// Holds one strict evaluation to `typing`, and says whether it succeeded.
fn holds(template: &Template, typing: &Typing, attributes: &Attributes) -> bool {
    let outcome = eval(template, attributes, Mode::Strict);
    let case = || format!("{template:?} on {attributes:?} gave {outcome:?}, against {typing:?}");
    let has = |name: &String| attributes.get(name).is_some();
    match &outcome {
        Ok(text) => {
            assert!(typing.result.admits(text), "{}", case());
            assert!(text != "true" || typing.present_if_true.iter().all(has), "{}", case());
            assert!(text != "false" || typing.present_if_false.iter().all(has), "{}", case());
        }
        Err(error) => {
            if let Some((_, name)) = error.split_once("there is no attribute ") {
                let mut required = typing.reads.iter().filter(|read| read.required);
                assert!(required.any(|read| read.name == name.trim_matches('"')), "{}", case());
            }
            // Only a conversion, or a float that is not finite, gives text of the wrong type. Nothing
            // meets no value.
            let converts = ["toNumber(", "toDecimal(", "toDate(", "toInstant("];
            let mistyped = ["not a number", "not true or false", "not a time", "is absent"];
            let is_not_finite = |it: &&str| matches!(*it, "NaN" | "-inf") && error.contains(it);
            let may_be_mistyped = converts.iter().any(|name| error.starts_with(name))
                || attributes.get("f").as_ref().is_some_and(is_not_finite);
            assert!(may_be_mistyped || !mistyped.iter().any(|e| error.ends_with(e)), "{}", case());
        }
    }
    outcome.is_ok()
}

#[test]
fn every_function_keeps_to_its_types() {
    let mut untried: BTreeSet<_> = functions::all().map(|function| function.name).collect();
    for seed in 0..TEMPLATES {
        let mut generator = Generator::of_all_functions(seed);
        let (template, typing) = generator.template();
        for _ in 0..RUNS_OF_EACH {
            if holds(&template, &typing, &generator.attributes()) {
                let calls = |name, sign| template.source().contains(&format!("{sign}{name}("));
                untried.retain(|name| !calls(*name, ':') && !calls(*name, '{'));
            }
        }
    }
    assert!(untried.is_empty(), "no expression with {untried:?} succeeded");
}

#[test]
fn guards_prove_only_what_is_there() {
    let mut proofs = 0;
    for seed in 0..TEMPLATES {
        let mut generator = Generator::of_logic(seed);
        let (template, typing) = generator.template();
        proofs += typing.present_if_true.len() + typing.present_if_false.len();
        for _ in 0..RUNS_OF_EACH {
            holds(&template, &typing, &generator.attributes());
        }
    }
    assert!(proofs as u64 > TEMPLATES / 10, "only {proofs} proofs were tried");
}

#[test]
fn an_attribute_that_is_not_among_the_reads_makes_no_difference() {
    for seed in 0..TEMPLATES / 3 {
        let mut generator = Generator::of_all_functions(seed);
        let (template, typing) = generator.template();
        if template.source().contains("MatchingAttribute") {
            continue;
        }
        let all = generator.attributes();
        let mut read = all.clone();
        read.retain(|name, _| typing.reads.iter().any(|read| read.name == name));
        for mode in [Mode::Strict, Mode::Lenient] {
            assert_eq!(eval(&template, &all, mode), eval(&template, &read, mode), "{template:?}");
        }
    }
}

/// A finding must not come and go as the checker widens its facts.
#[test]
fn narrower_attributes_give_no_wider_result_and_no_new_fault() {
    let narrower = |name: &str| match name {
        "s" => Some(AttrType::OneOf(vec!["7".to_owned()])),
        "d" => Some(AttrType::Int),
        "f" => Some(AttrType::Decimal),
        "b" | "t" => None,
        _ => type_of(name),
    };
    for seed in 0..TEMPLATES / 3 {
        let (template, wide) = Generator::of_all_functions(seed).template();
        let narrow = template.typing(&narrower);
        assert!(narrow.result.fits(wide.result.base()), "{template:?}: {narrow:?} and {wide:?}");
        assert!(is_well_typed(&narrow, &narrower), "{template:?}: {narrow:?}");
    }
}
