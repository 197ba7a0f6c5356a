//! Each limit lets through what is within it, and refuses what is past it by name.

use super::{refuses, run_on};
use crate::expr::{MAX_CALLS, MAX_DEPTH, MAX_SOURCE_BYTES, MAX_TEXT_BYTES, MAX_VALUES, Template};

#[test]
fn nesting_is_limited() {
    let nested = |depth| format!("{}'x'{}", "${literal(".repeat(depth), ")}".repeat(depth));
    assert_eq!(run_on(&nested(MAX_DEPTH), "").unwrap(), "x");
    refuses(&nested(MAX_DEPTH + 1), "", "at most 32 deep");
    refuses(&format!("{}s}}", "${".repeat(100_000)), "", "at most 32 deep");
}

#[test]
fn calls_are_limited_and_a_long_chain_needs_no_deep_stack() {
    let chain = |calls| format!("${{s{}}}", ":plus(1)".repeat(calls));
    assert_eq!(run_on(&chain(MAX_CALLS), "0").unwrap(), MAX_CALLS.to_string());
    assert!(Template::plain(&chain(MAX_CALLS)).unwrap().typing(&|_| None).errors.is_empty());
    refuses(&chain(MAX_CALLS + 1), "0", "at most 2000 functions");
}

#[test]
fn only_text_with_an_expression_has_a_limited_length() {
    let long = "x".repeat(MAX_SOURCE_BYTES + 1);
    assert_eq!(run_on(&long, "").unwrap().len(), long.len());
    refuses(&(long + "${s}"), "", "at most 1 MiB");
}

#[test]
fn no_function_builds_a_text_past_the_limit() {
    let repeat = |times| format!("${{s:repeat({times})}}");
    assert_eq!(run_on(&repeat(MAX_TEXT_BYTES), "x").unwrap().len(), MAX_TEXT_BYTES);
    for source in [
        &repeat(MAX_TEXT_BYTES + 1),
        &repeat(MAX_TEXT_BYTES / 2 + 1).repeat(2),
        "${s:repeat(9223372036854775807)}",
        "${s:padLeft(9999999999)}",
        "${s:length():toRadix(2, 9999999999)}",
        "${s:repeat(9999):replace('x', ${s:repeat(9999)})}",
        "${s:repeat(99):replaceAll('x', ${literal('y'):repeat(200000)})}",
        "${allDelineatedValues(${s:repeat(99)}, ''):join(${s:repeat(200000)})}",
        "${literal('[1,2,3]'):jsonPathSet('$[*]', ${s:repeat(6000000)})}",
    ] {
        refuses(source, "x", "longer than 16 MiB");
    }
}

#[test]
fn the_limits_do_not_multiply() {
    let source = "${allDelineatedValues(${s:repeat(99)}, ''):repeat(9999999):contains('x')}";
    refuses(source, "x", "more than 256 MiB");
    refuses("${s:evaluateELString()}", "${s:evaluateELString()}", "cannot be called");
}

#[test]
fn values_are_limited() {
    let names = vec!["'s'"; 1000].join(",");
    let square = format!("${{allAttributes({names}):append(${{allAttributes({names}):count()}})");
    refuses(&format!("{square}:count()}}"), "", &format!("more than {MAX_VALUES} values"));
}

#[test]
fn json_and_its_paths_are_limited() {
    let nested = |depth| format!("{}7{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(run_on("${s:jsonPath('$')}", &nested(127)).unwrap(), "7");
    refuses("${s:jsonPath('$')}", &nested(128), "recursion limit");
    let path = |steps: &str| format!("${{s:jsonPath('${steps}')}}");
    assert_eq!(run_on(&path(&"..*".repeat(4)), &nested(4)).unwrap(), "7");
    for steps in ["..*".repeat(5), "[0,0]".repeat(5), format!("[?@{}]", "..*".repeat(5))] {
        refuses(&path(&steps), "[]", "too many");
    }
    refuses(&path(&format!("[?{}@{}]", "(".repeat(99), ")".repeat(99))), "[]", "too deep");
}

#[test]
fn a_regex_is_linear_or_gives_up() {
    let text = "a".repeat(64);
    assert_eq!(run_on("${s:matches('(a+)+b')}", &text).unwrap(), "false");
    refuses(r"${s:matches('(a|aa)+\1b')}", &text, "gave up");
}
