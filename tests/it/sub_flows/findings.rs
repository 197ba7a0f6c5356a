//! What `validate` says of a sub-flow, alone and in use.

use super::{TAG, place};
use crate::support::{Scratch, case};

/// A copy of the case `partners.yaml`, with one replacement in one of its two files.
fn partners(file: &str, from: &str, to: &str) -> Scratch {
    let scratch = Scratch::new();
    for name in ["partners.yaml", "parts/clean.yaml"] {
        let text = std::fs::read_to_string(case(&format!("flows/{name}"))).unwrap();
        assert!(name != file || text.contains(from), "{from}");
        scratch.write(name, if name == file { text.replacen(from, to, 1) } else { text });
    }
    scratch
}

#[test]
fn one_mistake_in_the_flow_gives_one_finding() {
    for (from, to, expected) in [
        ("partner: acme", "partnr: acme", "unknown-parameter partners.yaml:10"),
        (", columns: [sku, qty]", "", "missing-parameter partners.yaml:10"),
        ("[sku, qty]", "sku", "bad-value partners.yaml:10"),
        ("[sku, qty]", "[sku, [qty]]", "bad-value partners.yaml:10"),
        ("partner: acme", "partner: [acme]", "bad-value partners.yaml:10"),
        ("partner: acme", "partner: '${filename}'", "bad-value partners.yaml:10"),
        ("clean.yaml", "clan.yaml", "unreadable partners.yaml:10"),
        ("parts/clean.yaml", "parts", "unreadable partners.yaml:10"),
        ("parts/clean.yaml", "partners.yaml", "bad-use partners.yaml:10"),
        ("{use:", "{uses:", "unknown-key partners.yaml:10"),
        ("with:", "properties:", "unknown-key partners.yaml:10"),
        ("{use:", "{concurrency: 2, use:", "unknown-key partners.yaml:10"),
        ("{use:", "{drop: [row], use:", "unknown-relationship partners.yaml:10"),
        ("{use:", "{drop: [rows], use:", "bad-value partners.yaml:10"),
        ("{use:", "{was: {shap: old}, use:", "bad-value partners.yaml:10"),
        ("{use:", "{was: bolt, use:", "bad-value partners.yaml:10"),
        ("{use:", "{was: {tag: save}, use:", "bad-value partners.yaml:10"),
        ("to: acme}", "to: acm}", "unknown-processor partners.yaml:14"),
        ("to: acme}", "to: acme/tag}", "unknown-processor partners.yaml:14"),
        ("bolt.raw", "bolt.rows", "unknown-port partners.yaml:15"),
        ("acme.rows", "acme.row", "unknown-relationship partners.yaml:16"),
        ("  - {from: bolt.rows, to: save}\n", "", "unconnected-relationship partners.yaml:11"),
        ("from: read_bolt, to: bolt.raw", "from: read_bolt, to: acme", "no-input partners.yaml:11"),
        ("from: bolt.rows", "from: acme", "duplicate-key partners.yaml:17"),
        ("${partner}-", "${partners}-", "missing-attribute partners.yaml:12"),
    ] {
        let mut findings = partners("partners.yaml", from, to).findings(&["partners.yaml"]);
        findings.retain(|it| to != "from: acme" || !it.starts_with("unconnected"));
        assert_eq!(findings, [expected], "{to}");
    }
}

#[test]
fn a_mistake_in_the_sub_flow_is_found_alone_and_once_for_all_its_uses() {
    for (from, to, expected) in [
        ("\"${partner}\"", "\"${partnr}\"", "missing-attribute parts/clean.yaml:18"),
        ("{partner: string}}", "{region: string}}", "missing-attribute parts/clean.yaml:10"),
        ("{partner: string}}", "{partner: int}}", "type-mismatch parts/clean.yaml:10"),
        ("inputs:", "inputs", "yaml-syntax parts/clean.yaml:7"),
        ("{attributes: {filename: string}}", "file", "unknown-type parts/clean.yaml:8"),
        ("type: UpdateRecord", "type: UpdateRecords", "unknown-processor-type parts/clean.yaml:14"),
        ("\"#{partner}\"", "\"#{partner}#{output}\"", "unknown-parameter parts/clean.yaml:12"),
        ("\"#{partner}\"", "\"#{partner}#{columns}\"", "bad-value parts/clean.yaml:12"),
        ("{from: raw, to: tag}", "{from: rw, to: tag}", "unknown-processor parts/clean.yaml:21"),
        ("{from: raw, to: tag}", "{from: rows, to: tag}", "bad-value parts/clean.yaml:21"),
        ("to: rows}", "to: raw}", "source-has-input parts/clean.yaml:23"),
        ("outputs:", "outputs:\n  more:", "no-input parts/clean.yaml:10"),
        ("version: 1", "version: 2", "bad-value parts/clean.yaml:1"),
    ] {
        let scratch = partners("parts/clean.yaml", from, to);
        assert_eq!(scratch.findings(&["parts/clean.yaml"]), [expected], "{to}");
        let mut in_use = scratch.findings(&["partners.yaml"]);
        in_use.retain(|it| !to.contains("more") || !it.starts_with("unconnected"));
        assert_eq!(in_use, [expected], "{to}");
    }
}

#[test]
fn alone_a_sub_flow_may_read_only_what_its_inputs_declare() {
    let scratch = partners("parts/clean.yaml", "\"${partner}\"", "\"${file.size}\"");
    assert_eq!(scratch.findings(&["parts/clean.yaml"]), ["missing-attribute parts/clean.yaml:18"]);
    assert!(scratch.findings(&["partners.yaml"]).is_empty());
}

#[test]
fn what_an_input_lacks_is_a_mistake_of_the_flow_that_feeds_it() {
    let scratch = partners("parts/clean.yaml", "{filename: string}", "{customer: string}");
    let found = scratch.diagnostics(&["partners.yaml"]);
    assert_eq!(Vec::from_iter(found.iter().map(place)), ["partners.yaml:14", "partners.yaml:15"]);
    assert_eq!(place(&found[0]["related"][0]), "parts/clean.yaml:8");
    assert!(scratch.findings(&["parts/clean.yaml"]).is_empty());
}

/// A sub-flow that only hands its FlowFiles through an instance of `inner`.
fn wrapper(inner: &str) -> String {
    format!(
        "inputs: {{in: {{}}}}\noutputs: {{out: {{}}}}\nprocessors:\n  inner: {{use: {inner}}}\n\
         connections: [{{from: in, to: inner}}, {{from: inner, to: out}}]"
    )
}

fn around(used: &str) -> Scratch {
    Scratch::with_flow(&format!(
        "processors:\n  make: {{type: GenerateFlowFile}}\n  outer: {{use: {used}}}\n  end: {{type: Discard}}\n\
         connections: [{{from: make, to: outer}}, {{from: outer, to: end}}]"
    ))
}

#[test]
fn a_finding_shows_each_use_that_leads_to_it() {
    let scratch = around("parts/middle.yaml");
    scratch.part("middle", &wrapper("tag.yaml, with: {tag: a}"));
    scratch.part("tag", &TAG.replace("#{tag}", "#{tag}${nothing}"));
    let [finding] = &scratch.diagnostics(&["flow.yaml"])[..] else { panic!() };
    assert_eq!(place(finding), "parts/tag.yaml:8");
    let uses = finding["related"].as_array().unwrap().iter().map(place);
    assert_eq!(Vec::from_iter(uses), ["parts/middle.yaml:6", "flow.yaml:5"]);
    let shown = scratch.run(["validate", "flow.yaml"]).exits(1).stdout;
    for text in ["`outer/inner/set` reads", "used here, as `outer/inner`", "outer: {use: parts"] {
        assert!(shown.contains(text), "{shown}");
    }
    let github = scratch.run(["validate", "--format", "github", "flow.yaml"]).stdout;
    assert!(github.starts_with("::error file=parts/tag.yaml,line=8,"), "{github}");
    assert!(github.contains("flow.yaml:5: used here"), "{github}");
}

#[test]
fn a_cycle_is_refused_also_through_a_link() {
    let scratch = around("parts/a.yaml");
    scratch.part("a", &wrapper("b.yaml"));
    scratch.part("b", &wrapper("link.yaml"));
    std::os::unix::fs::symlink("a.yaml", scratch.path().join("parts/link.yaml")).unwrap();
    let [finding] = &scratch.diagnostics(&["flow.yaml"])[..] else { panic!() };
    let cycle = "the cycle is parts/a.yaml -> parts/b.yaml -> parts/link.yaml";
    assert!(finding["message"].as_str().unwrap().ends_with(cycle), "{finding}");
}

#[test]
fn sixteen_levels_pass_and_seventeen_do_not() {
    for (levels, expected) in [(16, vec![]), (17, vec!["too-large parts/2.yaml:6"])] {
        let scratch = around(&format!("parts/{levels}.yaml"));
        scratch.part("1", &TAG.replace("{tag: {}}", "{tag: {default: a}}"));
        for level in 2..=levels {
            scratch.part(&level.to_string(), &wrapper(&format!("{}.yaml", level - 1)));
        }
        assert_eq!(scratch.findings(&["flow.yaml"]), expected);
    }
}

#[test]
fn instances_or_lists_that_multiply_at_each_level_are_refused() {
    let many = |each: &dyn Fn(usize) -> String| Vec::from_iter((0..10).map(each)).join(", ");
    let scratch = Scratch::with_flow("processors: {top: {use: parts/12.yaml}}");
    scratch.part("0", "processors: {make: {type: GenerateFlowFile, drop: [success]}}");
    for level in 1..=12 {
        let uses = many(&|n| format!("u{n}: {{use: {}.yaml}}", level - 1));
        scratch.part(&level.to_string(), &format!("processors: {{{uses}}}"));
    }
    let [finding] = &scratch.diagnostics(&["flow.yaml"])[..] else { panic!() };
    assert_eq!(finding["message"], "this flow has more than 10000 instances of sub-flows");

    let list = many(&|_| "'#{list}'".into());
    for level in 1..=12 {
        let inner = format!("{{use: {}.yaml, with: {{list: [{list}]}}}}", level - 1);
        let parameters = "parameters: {list: {type: list, default: [a]}}";
        scratch.part(&level.to_string(), &format!("{parameters}\nprocessors: {{inner: {inner}}}"));
    }
    let found = scratch.diagnostics(&["flow.yaml"]);
    assert!(found.iter().any(|it| it["message"] == "parameters add more than 64 MiB to this flow"));
}

#[test]
fn connections_that_meet_at_a_port_cannot_disagree_or_go_round() {
    let scratch = around("parts/tag.yaml, with: {tag: a}");
    scratch.part("tag", &TAG.replace("to: set}", "to: set, order: newest}"));
    assert!(scratch.findings(&["flow.yaml"]).is_empty());
    let flow = scratch.read("flow.yaml");
    scratch.write("flow.yaml", flow.replace("to: outer}", "to: outer, order: oldest}"));
    assert_eq!(scratch.findings(&["flow.yaml"]), ["bad-use flow.yaml:7"]);

    scratch.part("tag", &TAG.replace("to: out}]", "to: out}, {from: in, to: out}]"));
    scratch.write("flow.yaml", flow.replace("to: end}]", "to: end}, {from: outer, to: outer}]"));
    assert!(scratch.findings(&["flow.yaml"]).contains(&"duplicate-key flow.yaml:7".into()));
}

#[test]
fn a_sub_flow_follows_the_rules_of_its_user_or_is_refused() {
    let scratch = around("parts/tag.yaml, with: {tag: a}");
    scratch.part("tag", &format!("check: lenient{TAG}"));
    assert_eq!(scratch.findings(&["flow.yaml"]), ["bad-use parts/tag.yaml:3"]);
    scratch.part("tag", &TAG.replace("#{tag}", "#{tag}${nothing}"));
    scratch.run(["validate", "flow.yaml"]).exits(1);
    scratch.write("flow.yaml", scratch.read("flow.yaml") + "\ncheck: lenient");
    scratch.run(["validate", "flow.yaml"]).exits(0);
}

#[test]
fn a_file_that_is_missing_for_many_instances_is_one_finding() {
    let scratch = partners("", "", "");
    std::fs::remove_file(scratch.path().join("parts/clean.yaml")).unwrap();
    assert_eq!(scratch.findings(&["partners.yaml"]), ["unreadable partners.yaml:10"]);
}

#[test]
fn a_file_without_ports_cannot_be_both_used_and_run() {
    let scratch = Scratch::new();
    let whole = "processors: {make: {type: GenerateFlowFile, drop: [success]}}";
    scratch.part("whole", whole);
    scratch.part("user", "processors: {one: {use: whole.yaml}}");
    assert!(scratch.findings(&["parts/user.yaml"]).is_empty());
    assert_eq!(scratch.findings(&["parts"]), ["bad-use parts/user.yaml:3"]);
    scratch.part("whole", &format!("inputs: {{}}\n{whole}"));
    assert!(scratch.findings(&["parts"]).is_empty());
}
