//! Paths against the `serde_json_path` crate, on documents that are small enough for it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::{Document, Path};

fn document() -> impl Strategy<Value = Value> {
    let leaf = r#"[0-2]|1\.5|-1|true|null|"(a|b|é|\\"|\\\\){0,2}""#;
    let leaf = leaf.prop_map(|text| text.parse::<Value>().unwrap());
    leaf.prop_recursive(4, 40, 5, |inner| {
        let members = prop::collection::vec(("[abé'\"]", inner.clone()), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..5).prop_map(Value::from),
            members.prop_map(Value::from_iter),
        ]
    })
}

/// It leaves out what the crate gets wrong: an order of values that have none, and a negative index
/// in a comparison.
fn path() -> impl Strategy<Value = String> {
    let place = r"(@|\$)(\.a|\['b'\]|\[[01]\]){0,2}";
    let many = r"(@|\$)(\.a|\.\*|\.\.b|\[1:\]|\[\?@\.a\]){0,2}";
    let side =
        format!(r"({place}|length\({place}\)|(count|value)\({many}\)|[01]|1\.5|1e0|'a'|null)");
    let basic = format!(
        r#"(!?{many}|{side} ?[=!]= ?{side}|{side}(<|>|<=|>=) ?(1|"b")|!?(match|search)\({place}, '(a|a\.|\[)'\))"#
    );
    let test = format!(r"({basic}|!?\({basic}( && |\|\|){basic}\))(( \|\| |&&){basic})?");
    let slice = "(-?[1-3]|0)?:(-?[1-3]|0)?(:(-?[12]|0)?)?";
    let selector = format!(r#"(\*|'a'|"b"|'\\''|'"'|'\\u00e9'|-?[12]|0|{slice}|\? ?{test})"#);
    let path = format!(r"\$(\.\.?[abé*]|(\.\.)?\[ ?{selector}(, ?{selector})?\]){{0,3}}");
    prop::string::string_regex(&path).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 3000, ..Default::default()
    })]

    #[test]
    fn selects_what_the_crate_selects(value in document(), path in path()) {
        let theirs = serde_json_path::JsonPath::parse(&path)?;
        let (ours, document) = (Path::parse(&path), Document::parse(format!("{value:#}"), 9));
        let (ours, document) = (ours.unwrap(), document.unwrap());
        let found = ours.select(document.root()).unwrap().values;
        let found: Vec<Value> = found.iter().map(|it| it.text().parse().unwrap()).collect();
        prop_assert_eq!(Vec::from_iter(&found), theirs.query(&value).all());
    }

    #[test]
    fn accepts_what_the_crate_accepts(
        path in path(),
        at in any::<prop::sample::Index>(),
        edit in r#"[ \[\]().,:'"?!@$*=<a0\\-]?"#,
    ) {
        let mut chars: Vec<_> = path.chars().collect();
        let at = at.index(chars.len());
        chars.splice(at..at + usize::from(edit.is_empty()), edit.chars());
        let path = String::from_iter(chars);
        let is_accepted = serde_json_path::JsonPath::parse(&path).is_ok();
        prop_assert!(Path::parse(&path).is_ok() || !is_accepted, "{path}");
    }
}
