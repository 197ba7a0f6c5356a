//! NiFi's formats, the published flows, and files that are no flow.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use serde_json::json;

use super::{Group, Import, around};
use crate::support::{Scratch, gzip, public_data, repo};

const TEMPLATE: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>
<template encoding-version="1.3">
  <description>Greets &amp; saves</description><name>Greeter</name>
  <snippet><processGroups><id>g</id><name>Inner</name>
    <variables><entry><key>who</key><value>world</value></entry></variables>
    <contents>
      <connections>
        <source><id>a</id></source><destination><id>b</id></destination>
        <selectedRelationships>success</selectedRelationships>
      </connections>
      <processors><id>a</id><name>Make</name>
        <type>org.apache.nifi.processors.standard.GenerateFlowFile</type>
        <config><schedulingPeriod>1 min</schedulingPeriod><properties>
          <entry><key>File Size</key><value>0B</value></entry>
          <entry><key>generate-ff-custom-text</key><value>&lt;hello ${who}&gt;&#xD;
 </value></entry>
          <entry><key>mime-type</key></entry>
          <entry><key>filename</key><value><![CDATA[a&b]]></value></entry>
        </properties></config>
      </processors>
      <processors><id>b</id><name>Save</name><type>org.apache.nifi.processors.standard.PutFile</type>
        <config><properties><entry><key>Directory</key><value>out</value></entry></properties></config>
        <relationships><autoTerminate>true</autoTerminate><name>failure</name></relationships>
        <relationships><autoTerminate>true</autoTerminate><name>success</name></relationships>
      </processors>
    </contents>
  </processGroups></snippet>
</template>
"#;

fn sample() -> Group {
    around("UpdateAttribute", json!({"größe": "${fileSize}"})).saving("step", "success")
}

#[test]
fn a_template_becomes_a_flow_that_reads_well_and_runs() {
    let import = Import::of(TEMPLATE).whole();
    let expected = r##"version: 1
name: greeter
description: Greets & saves
check: lenient

parameters:
  who: {default: world}

processors:
  make:
    type: GenerateFlowFile
    properties:
      text: "<hello #{who}>\r\n "
      attributes: {filename: "a&b"}
    schedule: {every: 1m}

  save:
    type: PutFile
    properties: {directory: out}
    drop: [failure]

connections:
  - {from: make, to: save}
"##;
    assert_eq!(import.text(), expected);
    import.run(&[]).are(&[("a&b", "<hello world>\r\n ")]);
    assert_eq!(import.scratch.run(["import", "nifi"]).exits(0).stdout, expected);
}

#[test]
fn every_format_and_saved_form_gives_the_same_flow() {
    let group = sample();
    let definition = group.definition();
    let expected = group.import().whole().text();
    let pretty = format!("{definition:#}");
    let whole = json!({"encodingVersion": {"majorVersion": 2}, "rootGroup": group.0}).to_string();
    let utf16 = "\u{feff}".encode_utf16().chain(pretty.encode_utf16()).flat_map(u16::to_le_bytes);
    for file in [
        json!({"header": {}, "content": {"flowSnapshot": definition}}).to_string().into(),
        json!({"header": {}, "content": group.0}).to_string().into(),
        gzip(whole.as_bytes()),
        whole.into(),
        format!("\u{feff}\r\n{}\r\n", pretty.replace('\n', "\r\n")).into(),
        utf16.collect(),
    ] {
        assert_eq!(Import::of(file).whole().text(), expected);
    }
    let saved = format!("\u{feff}{}", TEMPLATE.replace('\n', "\r\n"));
    assert_eq!(Import::of(saved).whole().text(), Import::of(TEMPLATE).text());
}

#[track_caller]
fn refused(file: impl AsRef<[u8]>, why: &str) {
    let Import { scratch, output } = Import::of(file);
    let stderr = output.exits(1).stderr;
    assert!(stderr.starts_with("error: cannot import nifi: ") && stderr.contains(why), "{stderr}");
    assert!(!scratch.path().join("flow.yaml").exists());
}

#[test]
fn a_file_that_is_no_flow_gets_a_clear_error() {
    refused("", "it is empty");
    refused("version: 1\n", "neither JSON nor XML");
    refused([0xff, 0, 1], "neither JSON nor XML");
    refused(r#"{"name": "package"}"#, "it is not a NiFi flow");
    refused("[1]", "it is not a NiFi flow");
    refused("{'a': 1}", "not JSON: key must be a string at line 1 column 2");
    refused("<html><body/></html>", "its root is `html`");
    refused("<template>\n<a></b></template>", "not XML at line 2");
    refused("<flowController/>", "flow.json.gz");
    refused(b"{\n\"a\": \"\xe9\"}", "line 2 is not UTF-8");
    refused(r#"{"flowContents": {"processors": 3}}"#, "are not a list");
    refused(r#"{"flowContents": {"processors": [{}]}}"#, "has no `type`");
    refused(r#"{"flowContents": {}}"#, "no processors");
    refused("<a>".repeat(100_000), "nest over");
    refused("[".repeat(100_000), "recursion limit");
    refused(gzip(vec![b' '; 1 << 20]).repeat(70), "larger than 64 MiB");
    let funnels = Group::reading("a").junction("funnels", "a").junction("funnels", "b");
    refused(funnels.connect("a", "", "b").connect("b", "", "a").definition().to_string(), "a loop");
}

#[test]
fn a_file_that_is_cut_anywhere_says_so() {
    let json = format!("{:#}", sample().definition()).replace("größe", "size");
    for whole in [json.as_bytes(), TEMPLATE.as_bytes(), &gzip(json.as_bytes())] {
        for end in (3..whole.len() - 1).step_by(whole.len() / 25) {
            refused(&whole[..end], "cut short");
        }
    }
}

#[test]
fn external_entities_are_refused() {
    let scratch = Scratch::new();
    let file = scratch.write("private", "not for the flow");
    let doctype =
        format!("?>\n<!DOCTYPE template [<!ENTITY x SYSTEM \"file://{}\">]>", file.display());
    let using = TEMPLATE.replace("Greeter", "&x;");
    refused(
        using.replacen("?>", &doctype, 1),
        "DOCTYPE at line 2, which could name external entities",
    );
    refused(using, "the entity `x` at line 3");
}

#[test]
fn the_input_is_never_overwritten() {
    let import = sample().import();
    let stderr = import.scratch.run(["import", "nifi", "-o", "./nifi"]).exits(2).stderr;
    assert!(stderr.contains("would overwrite") && import.scratch.read("nifi").starts_with('{'));
}

#[test]
fn any_text_comes_back_from_the_yaml_as_it_was() {
    let piece = prop_oneof![
        "[ \n\t\r#:,'\"\\\\\\[\\]&*!|>%@`?~=.+a01e-]{1,2}",
        "(null|no|true|0x1F|1_0|1e3|2026-01-01|12:30|---|\u{85}|\u{2028}|\u{feff}|é|\u{7f}|a\nb)",
    ];
    let text = proptest::collection::vec(piece, 1..5).prop_map(|pieces| pieces.concat());
    let rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut runner = TestRunner::new_with_rng(Default::default(), rng);
    let mut next = || text.new_tree(&mut runner).unwrap().current();
    let mut group = Group::new("Texts");
    let all: Vec<_> = (0..1500).map(|_| json!({next(): next()})).collect();
    let step = |(number, properties)| json!({"name": format!("s{number}"), "type": "UpdateAttribute", "properties": properties});
    group.0["processors"] = all.iter().enumerate().map(step).collect();
    let yaml = group.import().whole().yaml();
    for (number, properties) in all.iter().enumerate() {
        let set =
            yaml["processors"][format!("s{number}")]["properties"]["set"].as_object().unwrap();
        let as_text =
            |it: &serde_json::Value| it.as_str().map_or_else(|| it.to_string(), Into::into);
        let set: serde_json::Map<_, _> =
            set.iter().map(|(key, it)| (key.clone(), as_text(it).into())).collect();
        assert_eq!(&set, properties.as_object().unwrap());
    }
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn the_published_flows_import_and_the_whole_ones_validate() {
    let folder = public_data("nifi-flows");
    let index = std::fs::read_to_string(folder.join("index.tsv")).unwrap();
    let mut whole = 0;
    for row in index.lines().skip(1) {
        let name = row.split('\t').next().unwrap();
        let count = row.rsplit('\t').next().unwrap();
        let import = Import::of(std::fs::read(folder.join(name)).unwrap());
        let stderr = &import.output.stderr;
        let yaml = import.yaml();
        let disabled = stderr.matches("it is disabled in NiFi").count();
        let active = count.parse::<usize>().unwrap() - disabled;
        assert!(stderr.contains(&format!(" of {active} processor")), "{name}: {stderr}");
        let steps = yaml["processors"].as_object().unwrap().values();
        let marked = steps.filter(|it| it["type"].as_str().unwrap().starts_with("nifi.")).count();
        let checked = import.scratch.run(["validate", "flow.yaml"]);
        assert_eq!(import.output.code, checked.code, "{name}: {stderr}");
        assert_eq!(checked.stdout.matches("error[not-imported]").count(), marked, "{name}");
        // A schema's file is on the machine of the flow's author.
        let absent = checked.stdout.matches("error[unreadable]").count();
        assert_eq!(
            checked.stdout.matches("error[").count(),
            marked + absent,
            "{name}: {}",
            checked.stdout
        );
        whole += usize::from(checked.code == Some(0));
    }
    assert!(whole >= 8, "{whole} are whole");
}

#[test]
fn the_manual_has_the_table_of_the_code() {
    let manual = std::fs::read_to_string(repo("docs/nifi.md")).unwrap();
    let table = manual.split("\n## ").find(|it| it.starts_with("Processors")).unwrap();
    let rows = table.lines().filter(|line| line.starts_with("| `")).map(|line| {
        let cells = line.split('|').skip(1).take(2);
        cells.map(|cell| cell.split('`').nth(1).unwrap()).collect::<Vec<_>>()
    });
    let types = Scratch::new().run(["import", "--types"]).exits(0).stdout;
    let types: Vec<Vec<_>> = types.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.collect::<Vec<_>>(), types);
    let ours = Scratch::new().run(["processors"]).exits(0).stdout;
    let ours: Vec<_> = ours.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(types.iter().all(|row| ours.contains(&row[1])));
}
