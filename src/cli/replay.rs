//! `flowfile replay`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::flows::{self, Parameters};
use super::print::{self, count, number};
use super::{DataDir, Exit, Usage};
use crate::control::{Reply, Request};
use crate::engine::STACK_BYTES;
use crate::flow::words::without_controls;
use crate::history::verify::{self, Verdict};
use crate::processor::Registry;
use crate::store::Browser;
use crate::store::history::Archive;

/// Send a copy of a FlowFile through the flow again, or verify the recorded steps
///
/// The copy has a new id, and the attributes and content that the FlowFile had when it reached the
/// step. `flowfile lineage` shows the steps. The command works whether or not an engine is running.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The number or UUID of a FlowFile. With --verify, only the steps of its lineage are verified
    #[arg(required_unless_present = "verify")]
    id: Option<String>,
    /// Start where the FlowFile last reached this processor or instance of a sub-flow [default: its first step]
    #[arg(long, value_name = "PROCESSOR", conflicts_with_all = ["step", "verify"])]
    at: Option<String>,
    /// Start at the step with this number
    #[arg(long, value_name = "N", conflicts_with = "verify")]
    step: Option<u64>,
    /// Put the copy in this queue instead of the original queue
    #[arg(long, value_name = "QUEUE", conflicts_with = "verify")]
    to: Option<String>,
    /// Run the recorded steps again and compare the results. Nothing is queued or delivered
    #[arg(long)]
    verify: bool,
    /// Verify with this flow file instead of the versions that ran. Repeat it for more flows
    #[arg(long = "flow", value_name = "FLOW", requires = "verify")]
    flows: Vec<PathBuf>,
    #[command(flatten)]
    parameters: Parameters,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data_dir: DataDir,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit> {
    let Args { id, at, step, to, json, data_dir, .. } = args;
    let out = &mut io::stdout().lock();
    let options = args.parameters.options(Default::default())?;
    if !options.parameters.is_empty() && args.flows.is_empty() {
        bail!(Usage("`-p` can be used only with `--verify --flow FLOW`".into()));
    } else if options.params_file.is_some() && args.flows.is_empty() {
        bail!(Usage("`--params` can be used only with `--verify --flow FLOW`".into()));
    }
    if let Some(id) = id.clone().filter(|_| !args.verify) {
        let request = Request::Replay { id, step, at, to };
        data_dir.client(registry).ask(&request, |reply| match reply {
            Reply::Replayed { id, uuid, to } if json => {
                Ok(writeln!(out, "{}", serde_json::json!({"id": id, "uuid": uuid, "to": to}))?)
            }
            Reply::Replayed { id, to, .. } => Ok(writeln!(out, "Queued FlowFile {id} in {to}.")?),
            _ => Ok(()),
        })?;
        return Ok(Exit::Done);
    }
    let flows = flows::runnable(&args.flows, &args.parameters, registry, flows::print_findings)?;
    let archive = Archive::of(&Browser::of_files(&data_dir.path)?)?;
    // Processors need a stack as large as that of the engine's threads.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES).build()?;
    let verdict = pool.install(|| verify::run(&archive, id.as_deref(), flows, registry))?;
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(&verdict)?)?;
    } else {
        write(out, &verdict)?;
    }
    if verdict.difference.is_none() && verdict.same == 0 {
        bail!("the history has no step that could be run again");
    }
    Ok(if verdict.difference.is_some() { Exit::Failed } else { Exit::Done })
}

fn write(out: &mut impl Write, verdict: &Verdict) -> io::Result<()> {
    let mut rows = vec![["PROCESSOR", "SAME", "NOT RUN", ""].map(String::from)];
    for (processor, tally) in &verdict.processors {
        let not_run = tally.not_run.values().sum();
        let reasons = Vec::from_iter(tally.not_run.keys().copied());
        rows.push([processor.clone(), number(tally.same), number(not_run), reasons.join("; ")]);
    }
    print::table(out, &rows, &[1, 2])?;
    if verdict.missing_transactions > 0 {
        let missing = count(verdict.missing_transactions, "transaction");
        writeln!(out, "The history is missing {missing}.")?;
    }
    let Some(it) = &verdict.difference else {
        return writeln!(out, "\n{} gave the same result.", count(verdict.same, "step"));
    };
    write!(out, "\nStep {} differs: {} ", it.step, it.processor)?;
    writeln!(out, "with FlowFile {}, at {}.", it.id, it.time)?;
    it.what.iter().try_for_each(|what| writeln!(out, "  {}", without_controls(what)))
}
