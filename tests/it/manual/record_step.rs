//! A record step from outside the crate is checked and run as a built-in one is.

use std::sync::Arc;

use flowfile::check::check;
use flowfile::engine::{Engine, Settings};
use flowfile::flow::{Code, Options, Source};
use flowfile::model::AttrType;
use flowfile::processor::{
    Config, Processor, RecordItem, RecordTransform, Registry, Relationship, Result, Route, Setup,
    Spec,
};
use flowfile::record::{Reader, Writer};

use super::mask_field::MaskField;
use crate::support::Scratch;

pub const FLOW: &str = r#"# cards.yaml
version: 1
name: cards
processors:
  read: {type: GetFile, properties: {directory: inbox}}
  mask:
    type: MaskField
    properties: {reader: {format: csv}, writer: {format: csv}, field: card}
  save: {type: PutFile, properties: {directory: "out/${record.count}"}}
  report: {type: PutFile, properties: {directory: invalid}}
connections:
  - {from: read, to: mask, type: {fields: {name: string, card: string}}}
  - {from: mask, to: save}
  - {from: mask.invalid, to: report}
"#;

/// Copies `card` to the new field `number`, and breaks its declaration where `card` is `skip`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct CopyCard {
    reader: Reader,
    writer: Writer,
}

impl Config for CopyCard {
    const TYPE: &str = "CopyCard";
    const EXAMPLE: &str = "{reader: {format: csv}, writer: {format: csv}}";

    fn describe(&self) -> Spec {
        let success = Relationship::success().sets_field("number", AttrType::Int);
        Spec::records(&self.reader, &self.writer, [success])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        self.clone().into_processor(&self.reader, &self.writer, setup)
    }
}

impl RecordTransform for CopyCard {
    fn apply(&self, record: &mut RecordItem) -> Result<Route> {
        if let Some(card) = record.get("card").filter(|card| card != "skip") {
            record.set("number", &card);
        }
        Ok(Route::SUCCESS)
    }
}

fn registry() -> Registry {
    flowfile::processors::registry().with::<MaskField>().with::<CopyCard>()
}

fn run(flow: &str, input: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("inbox/cards", input);
    let source = Source::new(scratch.path().join("cards.yaml"), flow);
    let mut settings = Settings::default();
    settings.data_dir = scratch.path().join("store");
    settings.once = true;
    let flow = check(source, &Options::default(), &registry()).into_flow();
    Engine::open(flow, &settings).unwrap().run().unwrap();
    scratch
}

#[test]
fn it_changes_a_field_and_sets_a_bad_record_aside() {
    let scratch = run(FLOW, "name,card\nAda,4111111111111111\nBo,123\nCy,ÄÖ5678\n");
    assert_eq!(scratch.read("out/2/cards"), "name,card\nAda,************1111\nCy,**5678\n");
    let report =
        r#"{"line":3,"raw":"Bo,123","reason":"`card` is too short to mask","file":"cards"}"#;
    assert_eq!(scratch.read("invalid/cards"), format!("{report}\n"));
}

#[test]
fn it_keeps_the_order_of_many_chunks() {
    let rows = |start: &str| -> String {
        (0..50_000).map(|at| format!("name {at},{start}{:04}\n", at % 10_000)).collect()
    };
    let scratch = run(FLOW, &format!("name,card\n{}", rows("4111")));
    assert!(scratch.read("out/50000/cards") == format!("name,card\n{}", rows("****")));
}

#[test]
fn a_new_field_is_held_to_its_declaration() {
    let flow = FLOW.replace("MaskField", "CopyCard").replace(", field: card", "");
    let scratch = run(&flow, "name,card\nAda,12\nBo,skip\nCy,many\n");
    assert_eq!(scratch.read("out/1/cards"), "name,card,number\nAda,12,12\n");
    let reports = scratch.read("invalid/cards");
    assert!(reports.contains("the processor did not set `number`"), "{reports}");
    assert!(
        reports.contains("the new `number` is `many`, which is not of type `int`"),
        "{reports}"
    );
}

#[test]
fn the_checker_catches_a_misspelt_field() {
    let source = Source::new("cards.yaml", &FLOW.replace("field: card", "field: crad"));
    let report = check(source, &Options::default(), &registry());
    let [finding] = report.diagnostics() else { panic!("{:?}", report.diagnostics()) };
    assert_eq!(finding.code, Code::MissingField);
    assert_eq!(finding.help.as_deref(), Some("did you mean `card`?"));
}
