//! What the engine does for a processor that a program registers: panics and transient errors.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use flowfile::engine::{Engine, Settings};
use flowfile::flow::{Options, Source};
use flowfile::processor::{
    Config, Error, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};

use crate::support::Scratch;

/// Panics at number 3, and cannot do number 6 at the first two tries.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Moody {}

struct Tries(AtomicU32);

impl Config for Moody {
    const TYPE: &str = "Moody";
    const EXAMPLE: &str = "";

    fn describe(&self) -> Spec {
        Spec::transform([Relationship::success()])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        // The engine builds a new one after each rollback, so the count lives outside.
        static TRIES: std::sync::LazyLock<Arc<Tries>> =
            std::sync::LazyLock::new(|| Tries(0.into()).into());
        TRIES.clone().into_processor()
    }
}

impl Transform for Tries {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        match &*item.read()? {
            b"3" => panic!("not three"),
            b"6" if self.0.fetch_add(1, Ordering::SeqCst) < 2 => Err(Error::try_again("not yet")),
            _ => Ok(Route::SUCCESS),
        }
    }
}

#[test]
fn a_panic_fails_one_flowfile_and_a_transient_error_keeps_the_order() {
    let scratch = Scratch::with_flow(
        "
processors:
  make: {type: GenerateFlowFile, properties: {count: 9, text: '${generate.index}'}}
  moody: {type: Moody, retry: {backoff: 1ms}}
  save: {type: PutFile, properties: {directory: ., filename: all, if_exists: append}}
connections: [{from: make, to: moody}, {from: moody, to: save}]
",
    );
    let source = Source::new(scratch.path().join("flow.yaml"), &scratch.read("flow.yaml"));
    let registry = flowfile::processors::registry().with::<Moody>();
    let flow = flowfile::check::check(source, &Options::default(), &registry).into_flow();
    let mut settings = Settings::default();
    (settings.data_dir, settings.once) = (scratch.path().join(".flowfile"), true);
    let summary = Engine::open(flow, &settings).unwrap().run().unwrap();
    assert_eq!(scratch.read("all"), "01245678");
    assert_eq!(summary.processors[1].reason.as_deref(), Some("the processor panicked: not three"));
}
