//! Tests of whole templates. Most are tables of sources and what they give.

mod dates;
mod decimals;
mod generate;
mod limits;
mod manual;
mod results;
mod soundness;
mod typing;

use super::{Context, Mode, Parameter, Template};
use crate::model::{AttrType, Attributes};

/// 2026-01-01T00:00:00Z.
const NOW: i64 = 1_767_225_600_000;

fn parameter(name: &str) -> Parameter {
    match name {
        "limit" => Parameter::Value("10".to_owned(), AttrType::Int),
        "tricky" => Parameter::Value("${s}')#{limit}".to_owned(), AttrType::String),
        "unset" => Parameter::Unset(AttrType::Int),
        "password" => Parameter::Secret,
        _ => Parameter::Unknown,
    }
}

/// What `source` gives, or the message of its error.
fn run(source: &str, attributes: &Attributes, mode: Mode) -> Result<String, String> {
    let template = Template::parse_as(source, 0, &parameter, mode).map_err(|e| e.to_string())?;
    template.bind(&|_| Some(AttrType::String), &|_| None);
    eval(&template, attributes, mode)
}

fn eval(template: &Template, attributes: &Attributes, mode: Mode) -> Result<String, String> {
    let text = template.eval(&Context::of_attributes(attributes, 1, NOW, mode));
    text.map(Into::into).map_err(|error| error.to_string())
}

/// Asserts what each source gives under strict rules, with this text in the attribute `s`.
#[track_caller]
fn gives(cases: &[(&str, &str, &str)]) {
    for (source, s, result) in cases {
        assert_eq!(run_on(source, s).as_deref(), Ok(*result), "{source} of {s:?}");
    }
}

#[track_caller]
fn refuses(source: &str, s: &str, reason: &str) {
    let error = run_on(source, s).map(|text| text.len()).expect_err(source);
    assert!(error.contains(reason), "{error}");
}

/// As [`run`], under strict rules and with the one attribute `s`.
fn run_on(source: &str, s: &str) -> Result<String, String> {
    run(source, &Attributes::from_iter([("s", s)]), Mode::Strict)
}
