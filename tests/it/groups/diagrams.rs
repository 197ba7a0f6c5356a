//! `graph`.

use super::{assert_has, partners, printed, refuses};
use crate::support::Scratch;

#[test]
fn a_closed_instance_is_one_box_whose_edges_name_its_ports() {
    let scratch = partners(&["acme"]);
    let output = scratch.run(["graph", "flow.yaml"]).exits(0);
    let expected = r#"flowchart TD
  n0(["<b>save</b><br>Hold"])
  n1(["<b>read0</b><br>GenerateFlowFile"])
  n2[["<b>acme</b><br>intake (6 steps)"]]
  n1 -->|"raw<br>generate.index: int"| n2
  n2 -->|"rows<br>partner: string<br>total: string<br>checked: string<br>seen: string"| n0
"#;
    assert_eq!(output.stdout, expected);
    assert_has(&output.stderr, &["add --open acme or --open-all"]);
    refuses(&scratch, "graph flow.yaml --open acne", 2, "did you mean `acme`?");
}

#[test]
fn an_open_instance_is_a_frame_in_every_format() {
    let scratch = partners(&["acme", "bolt"]);
    for (flags, frames, closed) in
        [("--open acme", 1, 2), ("--open acme/check", 2, 1), ("--open-all", 4, 0)]
    {
        for (format, frame, instance) in [
            ("mermaid", "subgraph ", "[["),
            ("dot", "subgraph cluster_", "box3d"),
            ("svg", "class=\"frame\"", " steps)"),
        ] {
            let text = printed(&scratch, &format!("graph flow.yaml --format {format} {flags}"));
            let counts = (text.matches(frame).count(), text.matches(instance).count());
            assert_eq!(counts, (frames, closed), "{text}");
        }
    }
    let nested = r#"    subgraph g1 ["<b>check</b> (check)"]
      n3["<b>parse</b><br>EvaluateJsonPath"]
      n4["<b>mark</b><br>UpdateAttribute"]
    end
  end
"#;
    assert_has(&printed(&scratch, "graph flow.yaml --open acme/check"), &[nested]);
    let alone = ["<b>raw</b><br>Input", "<b>rows</b><br>Output", "[[\"<b>check</b>"];
    assert_has(&printed(&scratch, "graph intake.yaml"), &alone);
}

#[test]
fn an_edge_between_instances_names_both_ports_even_in_a_loop() {
    let scratch = Scratch::with_flow(
        "
processors:
  make: {type: GenerateFlowFile}
  a: {use: gate.yaml}
  b: {use: gate.yaml, drop: [done, again]}
connections:
  - {from: make, to: a}
  - {from: a.again, to: a}
  - {from: a.done, to: b}",
    );
    let gate = "
version: 1
name: gate
inputs: {in: {}}
outputs: {done: {}, again: {}}
processors:
  route: {type: RouteOnAttribute, properties: {routes: {big: '${fileSize:gt(9)}'}}}
connections: [{from: in, to: route}, {from: route.big, to: again}, {from: route.unmatched, to: done}]";
    scratch.write("gate.yaml", gate);
    let edges = ["n1 -->|\"again → in\"| n1", "n1 -->|\"done → in\"| n2"];
    assert_has(&printed(&scratch, "graph flow.yaml"), &edges);
    assert_has(
        &printed(&scratch, "explain flow.yaml b"),
        &["output b.done: b/route.unmatched (dropped)"],
    );
}

#[test]
fn names_stay_text() {
    let scratch = partners(&["<x>\"]&"]);
    scratch.write("intake.yaml", scratch.read("intake.yaml").replace("intake", "'<y>\"]'"));
    for flags in ["", " --open-all"] {
        let graph =
            |format| printed(&scratch, &format!("graph flow.yaml --format {format}{flags}"));
        assert_has(&graph("svg"), &["&lt;x&gt;\"]&amp;", "&lt;y&gt;"]);
        assert_has(&graph("mermaid"), &["#60;x#62;#34;#93;#38;", "#60;y#62;#34;#93;"]);
        assert_has(&graph("dot"), &[r#"<x>\"]&amp;"#, r#"<y>\"]"#]);
    }
    assert_has(&scratch.run(["graph", "flow.yaml"]).stderr, &["--open '<x>\"]&' "]);
}
