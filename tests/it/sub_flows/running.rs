//! Flows with sub-flows, on the engine.

use super::TAG;
use crate::support::{Scratch, case};

#[test]
fn the_partners_case_gives_a_file_for_each_partner_and_verifies_without_its_files() {
    let scratch = Scratch::new();
    for name in ["partners.yaml", "parts/clean.yaml"] {
        scratch.write(name, std::fs::read(case(&format!("flows/{name}"))).unwrap());
    }
    scratch.write("in/acme/a.csv", "Artikel,Menge\nA1,3\nA2,x\n");
    scratch.write("in/bolt/b.csv", "n,remark,id\n5,hi,B1\n");
    scratch.run("run --once partners.yaml -p input=in -p output=out".split(' ')).exits(3);
    assert_eq!(scratch.lines("out/acme-a.csv.jsonl"), [r#"{"partner":"acme","sku":"A1","qty":3}"#]);
    assert_eq!(scratch.lines("out/bolt-b.csv.jsonl"), [r#"{"partner":"bolt","sku":"B1","qty":5}"#]);
    assert_eq!(scratch.count("partners/acme/shape.failure"), 1);

    std::fs::remove_dir_all(scratch.path().join("parts")).unwrap();
    assert_eq!(scratch.run(["replay", "--verify", "--json"]).exits(0).json()["same"], 4);
}

#[test]
fn the_example_writes_its_table_as_its_file_of_parameters_says() {
    let scratch = Scratch::copy_of("flows");
    let args = "run --once flows/suppliers.yaml --params flows/suppliers.params.yaml";
    scratch.run(args.split(' ')).exits(0);
    let table = scratch.read("flows/out/suppliers-preview/bolt-2026-03.csv");
    assert_eq!(table, "sku,price,supplier\nB-7,0.35,bolt\nB-9,12.00,bolt\n");
    assert_eq!(scratch.files("flows/out/suppliers-preview").len(), 3);
}

#[test]
fn a_path_starts_at_the_file_in_which_it_is_written() {
    let scratch = Scratch::new();
    scratch.write(
        "conf/flow.yaml",
        "version: 1\nname: t
parameters: {given: {type: path}, filed: {type: path}}
processors:
  a: {use: ../parts/save.yaml}
  b: {use: ../parts/save.yaml, with: {to: beside}}
  c: {use: ../parts/save.yaml, with: {to: '#{given}/c'}}
  d: {use: ../parts/save.yaml, with: {to: '#{filed}'}}",
    );
    scratch.write("env/prod.yaml", "filed: d");
    scratch.part(
        "save",
        "parameters: {to: {type: path, default: own}}
processors:
  make: {type: GenerateFlowFile, properties: {count: 1}}
  save: {type: PutFile, properties: {directory: '#{to}', filename: f}}
connections: [{from: make, to: save}]",
    );
    scratch
        .run("run --once conf/flow.yaml -p given=here --params env/prod.yaml".split(' '))
        .exits(0);
    for file in ["parts/own/f", "conf/beside/f", "here/c/f", "env/d/f"] {
        assert!(scratch.has(file), "{file}");
    }
}

#[test]
fn an_output_is_connected_dropped_or_left_to_keep_dead_letters() {
    let scratch = Scratch::with_flow(
        "processors:
  make: {type: GenerateFlowFile, properties: {count: 1, text: 'not json'}}
  kept: {use: parts/read.yaml, drop: [out]}
  dropped: {use: parts/read.yaml, drop: [out, failure]}
  routed: {use: parts/read.yaml, drop: [out]}
  park: {type: Hold}
connections:
  - {from: make, to: kept}
  - {from: make, to: dropped}
  - {from: make, to: routed}
  - {from: routed.failure, to: park}",
    );
    let part = "inputs: {in: }\noutputs: {out: , failure: }
processors: {read: {type: TransformJson, properties: {program: .}}}
connections: [{from: in, to: read}, {from: read, to: out}, {from: read.failure, to: failure}]";
    scratch.part("read", part);
    scratch.once().exits(3);
    assert_eq!(scratch.status()["dead_letters"], 1);
    assert_eq!(scratch.count("t/kept/read.failure"), 1);
    assert_eq!(scratch.count("t/routed/read.failure:park"), 1);

    // Left unconnected, this output would lose FlowFiles that are no dead letters.
    scratch.part("read", &part.replace("to: out}", "to: out}, {from: read, to: failure}"));
    assert_eq!(scratch.findings(&["flow.yaml"]), ["unconnected-relationship flow.yaml:5"]);
}

#[test]
fn a_sub_flow_uses_its_own_service_or_one_that_it_is_lent() {
    let scratch = Scratch::with_flow(
        "
services: {db: {type: Database, properties: {url: 'sqlite:outer.db'}}}
processors:
  own: {use: parts/table.yaml}
  lent: {use: parts/table.yaml, with: {database: db}}",
    );
    scratch.part("table", "parameters: {database: {default: db}}
services: {db: {type: Database, properties: {url: 'sqlite:inner.db'}}}
processors:
  make: {type: GenerateFlowFile, properties: {count: 1}}
  run: {type: ExecuteSQL, drop: [success], properties: {service: '#{database}', sql: 'create table made (n int)'}}
connections: [{from: make, to: run}]");
    for file in ["outer.db", "parts/inner.db"] {
        scratch.write(file, "");
    }
    scratch.once().exits(0);
    for file in ["outer.db", "parts/inner.db"] {
        let database = rusqlite::Connection::open(scratch.path().join(file)).unwrap();
        assert!(database.table_exists(None, "made").unwrap(), "{file}");
    }
}

#[test]
fn a_sub_flow_does_not_run_by_itself_and_is_passed_over_in_a_folder() {
    let scratch = Scratch::new();
    scratch.part("tag", TAG);
    let refusal = scratch.run(["run", "--once", "parts/tag.yaml"]).exits(1).stderr;
    assert!(refusal.contains("this is a sub-flow") && !refusal.contains("no value"), "{refusal}");
    scratch.run(["run", "--once", "parts"]).exits(1);
    scratch.part(
        "main",
        "parameters: {tag: {type: int}}
processors:
  make: {type: GenerateFlowFile, properties: {count: '#{tag}'}}
  mark: {use: tag.yaml, with: {tag: a}}
  park: {type: Hold}
connections: [{from: make, to: mark}, {from: mark, to: park}]",
    );
    scratch.run(["validate", "--deny-warnings", "parts", "-p", "tag=2"]).exits(0);
    scratch.run(["run", "--once", "parts", "-p", "tag=2"]).exits(0);
    assert_eq!(scratch.count("main/mark/set.success:park"), 2);
}
