//! Runs each record or FlowFile through a Python function.
//!
//! A `pool` of long-lived `worker`s gets the calls in batches. While the workers are busy, one
//! thread reads the input ahead and another writes the results in order (`stream`). The workers'
//! own code is in `worker/`.

mod flowfiles;
mod installed;
mod pool;
mod prints;
mod process;
mod records;
mod script;
mod stream;
mod types;
mod worker;

use std::sync::Arc;
use std::time::Instant;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::pool::Pool;
use self::records::Records;
use self::script::Script;
use crate::connectors::common::child::bad_variables;
use crate::flow::{Argument, Code, Diagnostic, Duration, Group, Name, Secret, Template, defaults};
use crate::processor::{
    Batch, BatchSize, Config, FieldEffect, Gives, Next, Opening, Processor, Relationship, Remote,
    RemoteAdapter, Result, Session, Setup, Spec,
};
use crate::record::{self, Reader, ScriptWriter};

/// How long a transaction should take. The workers wait between two transactions.
const BATCH_TIME: std::time::Duration = std::time::Duration::from_millis(250);
/// The most workers for a script that keeps nothing, unless `concurrency` asks for more.
const MOST_UNASKED_WORKERS: usize = 4;

/// Calls a Python function for each record, or for each FlowFile.
///
/// With a `reader` and a `writer`, the function is `transform(record)`. It returns a dict, a list of
/// dicts, or `None` for no record. An exception sends that one record to `invalid`. Without a
/// `reader`, the function is `transform(flowfile)`, and changes `flowfile.content` (bytes) and
/// `flowfile.attributes` (a dict) in place. An exception then sends the FlowFile to `failure`.
///
/// The script runs in long-lived worker processes, with the engine's rights. `concurrency` sets their
/// number, and the order of the data is kept. After a crash, the function may be called again for the
/// same data. A flow test runs the script. This needs Python 3.9 or later, and `/bin/sh`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExecutePython {
    #[schemars(flatten)]
    script: Group<Script>,
    /// How to read the records. Without it, the script gets whole FlowFiles of up to 64 MiB.
    reader: Option<Reader>,
    /// How to write the records that the script returns.
    writer: Option<ScriptWriter>,
    /// Environment variables to set. Use these to pass parameters.
    #[serde(default)]
    #[schemars(with = "IndexMap<Name, Template>")]
    env: IndexMap<Name, Argument>,
    /// Environment variables that are secrets. Their values are masked in reports and in the log.
    #[serde(default)]
    secret_env: IndexMap<Name, Secret>,
    /// If one call takes longer, its worker is killed, and the record or FlowFile fails.
    #[serde(default = "defaults::seconds::<60>")]
    timeout: Duration,
    /// How long a worker may take to start and to import the script.
    #[serde(default = "defaults::seconds::<60>")]
    start_timeout: Duration,
}

impl Config for ExecutePython {
    const TYPE: &str = "ExecutePython";
    const EXAMPLE: &str = r#"
reader: {format: csv, fields: {qty: int, price: decimal}}
writer: {format: jsonl, fields: {total: decimal}}
code: |
  def transform(record):
      return record | {"total": record["qty"] * record["price"]}
"#;

    fn describe(&self) -> Spec {
        let (Some(reader), Some(ScriptWriter { writer, fields })) = (&self.reader, &self.writer)
        else {
            return Spec::transform([Relationship::success().scripted().gives(Gives::Unknown)]);
        };
        let success = Relationship::success().with_fields([FieldEffect::Held(fields.clone())]);
        Spec::records(reader, writer, [success])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let records = self.reader.as_ref().map(|reader| Records::new(reader, setup));
        let runner = Runner { pool: None, records, taken: 0 };
        Box::new(Step { config: self, adapter: RemoteAdapter::new(runner), batch_size: 1 })
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let mut findings = Vec::from_iter(self.script.mistake());
        findings.extend(bad_variables(self.env.keys().chain(self.secret_env.keys())));
        for (name, value) in &self.env {
            if value.constant().is_none() && value.source().contains("${") {
                let message =
                    format!("`{name}` is set once for each worker, so it takes no `${{...}}`");
                let help = "read the attribute in the script: `def transform(record, attributes)`, \
                    or `flowfile.attributes`";
                findings
                    .push(Diagnostic::error(Code::BadValue, message).at(value.span()).help(help));
            }
        }
        if self.reader.is_some() != self.writer.is_some() {
            let message = "ExecutePython takes both `reader` and `writer`, or neither";
            let help = "with both, the script gets each record; with neither, each FlowFile";
            findings.push(Diagnostic::error(Code::MissingKey, message).help(help));
        }
        findings
    }
}

/// One instance serves all of `concurrency`, so that the results keep their order.
struct Step {
    config: Arc<ExecutePython>,
    adapter: RemoteAdapter<Runner>,
    batch_size: usize,
}

impl Processor for Step {
    /// A script that cannot be imported then takes no FlowFile, and replaces no script that works.
    fn open(&mut self, opening: &Opening) -> Result<()> {
        self.adapter.remote.pool = Some(Pool::start(self.config.clone(), opening.actor)?);
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let workers = match session.concurrency() {
            1 if self.config.script.is_pure => record::threads().min(MOST_UNASKED_WORKERS),
            asked => asked,
        };
        let runner = &mut self.adapter.remote;
        runner.pool.iter_mut().for_each(|pool| pool.most_workers = workers);
        runner.taken = 0;
        let start = Instant::now();
        let next = self.adapter.run_up_to(self.batch_size.max(workers), session);
        let taken = self.adapter.remote.taken;
        if taken > 0 {
            self.batch_size = if start.elapsed() < BATCH_TIME { 2 * taken } else { taken / 2 };
        }
        next
    }

    fn blocks(&self) -> bool {
        true
    }

    fn uses_concurrency(&self) -> bool {
        true
    }
}

struct Runner {
    /// `None` until the step is opened.
    pool: Option<Pool>,
    records: Option<Records>,
    /// How many FlowFiles the last batch had.
    taken: usize,
}

impl Remote for Runner {
    const BATCH: BatchSize = BatchSize::UpTo(1000);

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let pool = self.pool.as_ref().expect("the step is open");
        self.taken = batch.len();
        match &self.records {
            Some(records) => records.run(pool, batch),
            None => flowfiles::run(pool, batch),
        }
    }
}
