//! `flowfile replay`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Exit;
use super::data_dir::DataDir;
use super::flows::{self, Parameters};
use super::table::{self, count, number};
use crate::control::{Reply, Request, ask_with};
use crate::engine::STACK_BYTES;
use crate::flow::words::without_controls;
use crate::history::verify::{self, Verdict};
use crate::processor::Registry;
use crate::store::Browser;
use crate::store::history::Archive;

/// Send a FlowFile through again, or check that recorded steps still give the same results
///
/// The copy has a new id, and is as the FlowFile was when it came to the step. `flowfile lineage`
/// shows the steps. It works whether or not an engine is running.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The number or UUID of a FlowFile. With --verify, only its lineage is run
    #[arg(required_unless_present = "verify")]
    id: Option<String>,
    /// From the last time that it came to this processor [default: from its first step]
    #[arg(long, value_name = "PROCESSOR", conflicts_with_all = ["step", "verify"])]
    at: Option<String>,
    /// From the step with this number
    #[arg(long, value_name = "N", conflicts_with = "verify")]
    step: Option<u64>,
    /// Put it in this queue, and not in the one that it stood in
    #[arg(long, value_name = "QUEUE", conflicts_with = "verify")]
    to: Option<String>,
    /// Queue nothing: run recorded steps again with no outside effects, and compare the results
    #[arg(long)]
    verify: bool,
    /// Verify under this flow, and not the versions that ran. It can be repeated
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
    if args.flows.is_empty() && !args.parameters.options(Default::default())?.parameters.is_empty()
    {
        bail!(super::Usage("`-p` goes with `--verify --flow FLOW`".into()));
    }
    if let Some(id) = id.clone().filter(|_| !args.verify) {
        ask_with(
            Some(registry),
            &data_dir.path,
            &Request::Replay { id, step, at, to },
            &mut |reply| match reply {
                Reply::Replayed { id, uuid, to } if json => {
                    Ok(writeln!(out, "{}", serde_json::json!({"id": id, "uuid": uuid, "to": to}))?)
                }
                Reply::Replayed { id, to, .. } => {
                    Ok(writeln!(out, "Queued FlowFile {id} in {to}.")?)
                }
                _ => Ok(()),
            },
        )?;
        return Ok(Exit::Done);
    }
    let flows = flows::runnable(&args.flows, &args.parameters, registry)?;
    let archive = Archive::of(&Browser::of_files(&data_dir.path)?)?;
    // Processors count on the stack that the engine's threads have.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES).build()?;
    let verdict = pool.install(|| verify::run(&archive, id.as_deref(), flows, registry))?;
    match json {
        true => writeln!(out, "{}", serde_json::to_string_pretty(&verdict)?)?,
        false => write(out, &verdict)?,
    }
    if verdict.difference.is_none() && verdict.same == 0 {
        bail!("the history has no step that could be run again");
    }
    Ok(if verdict.difference.is_some() { Exit::Failed } else { Exit::Done })
}

fn write(out: &mut impl Write, verdict: &Verdict) -> io::Result<()> {
    let mut rows = vec![["PROCESSOR", "SAME", "NOT RUN", ""].map(String::from).to_vec()];
    for (processor, tally) in &verdict.processors {
        let not_run = tally.not_run.values().sum();
        let reasons = Vec::from_iter(tally.not_run.keys().copied());
        rows.push(vec![processor.clone(), number(tally.same), number(not_run), reasons.join("; ")]);
    }
    table::write(out, &rows, &[1, 2])?;
    if verdict.missing_transactions > 0 {
        writeln!(out, "The history lacks {}.", count(verdict.missing_transactions, "transaction"))?;
    }
    let Some(it) = &verdict.difference else {
        return writeln!(out, "\n{} gave the same result.", count(verdict.same, "step"));
    };
    writeln!(
        out,
        "\nStep {} differs: {} with FlowFile {}, at {}.",
        it.step, it.processor, it.id, it.time
    )?;
    it.what.iter().try_for_each(|what| writeln!(out, "  {}", without_controls(what)))
}
