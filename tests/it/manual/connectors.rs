//! The `Remote` and the `Sink` on the page on extending keep their promises.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use flowfile::check::check;
use flowfile::engine::{Engine, Settings, Summary};
use flowfile::flow::{Options, Source};
use flowfile::model::FlowFile;
use flowfile::processor::{
    Config, Delivery, Error, Outcome, Planned, Processor, Result, Session, Setup, Sink, Spec,
};

use super::put_journal::PutJournal;
use super::send_line::SendLine;
use crate::support::Scratch;

/// Sends ten FlowFiles, `0;` to `9;`, to `last`.
fn run(scratch: &Scratch, last: &str) -> Summary {
    let text = format!(
        "version: 1\nname: own\nprocessors:
  make: {{type: GenerateFlowFile, properties: {{count: 10, text: '${{generate.index}};'}}}}
  last: {{{last}, retry: {{backoff: 1ms}}}}
connections: [{{from: make, to: last}}]\n"
    );
    let registry = flowfile::processors::registry().with::<SendLine>().with::<Interrupted>();
    let source = Source::new(scratch.path().join("own.yaml"), &text);
    let report = check(source, &Options::default(), &registry);
    assert!(!report.has_errors(), "{}", report.render(false));
    let mut settings = Settings::default();
    settings.data_dir = scratch.path().join("store");
    settings.once = true;
    Engine::open(report.into_flow(), &settings).unwrap().run().unwrap()
}

#[test]
fn a_remote_is_offered_again_what_was_not_answered_with_the_same_ids() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || {
        let exchange = |lines: usize, answers: &str| {
            let mut client = listener.accept().unwrap().0;
            let ids = Vec::from_iter(BufReader::new(&client).lines().take(lines).flatten());
            client.write_all(answers.as_bytes()).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
            ids
        };
        [exchange(10, "ok\nunknown\nok\n"), exchange(7, ""), exchange(7, &"ok\n".repeat(7))]
    });
    let summary =
        run(&Scratch::new(), &format!("type: SendLine, properties: {{address: '{address}'}}"));
    let [first, second, third] = server.join().unwrap();
    assert_eq!(second, first[3..]);
    assert_eq!(third, first[3..]);
    assert_eq!(summary.processors[1].taken, 10);
    assert_eq!(summary.processors[1].dead_letters, 1);
}

/// Every second delivery is carried out, and then reported as a transient error.
#[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
struct Interrupted {
    journal: PutJournal,
}

static DELIVERIES: AtomicUsize = AtomicUsize::new(0);

impl Config for Interrupted {
    const TYPE: &str = "Interrupted";
    const EXAMPLE: &str = "";

    fn describe(&self) -> Spec {
        self.journal.describe()
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Arc::unwrap_or_clone(self).into_processor()
    }
}

impl Sink for Interrupted {
    type Intent = u64;
    type Draft<'s> = ();

    fn draft(&self, _: &Session) {}

    fn plan(&self, draft: &mut (), flowfile: &FlowFile, session: &Session) -> Result<Planned> {
        self.journal.plan(draft, flowfile, session)
    }

    fn seal(&self, draft: (), session: &Session) -> Result<u64> {
        self.journal.seal(draft, session)
    }

    fn deliver(&self, start: &u64, delivery: &Delivery, session: &Session) -> Result<Vec<Outcome>> {
        let outcomes = self.journal.deliver(start, delivery, session)?;
        match DELIVERIES.fetch_add(1, SeqCst) % 2 {
            0 => Err(Error::try_again("the answer was lost")),
            _ => Ok(outcomes),
        }
    }
}

#[test]
fn a_sink_delivers_once_though_each_intent_is_carried_out_twice() {
    let scratch = Scratch::new();
    scratch.write("journal", "start;");
    run(&scratch, "type: Interrupted, batch: 4, properties: {journal: {file: journal}}");
    assert_eq!(scratch.read("journal"), "start;0;1;2;3;4;5;6;7;8;9;");
    assert_eq!(DELIVERIES.load(SeqCst), 6);
}
