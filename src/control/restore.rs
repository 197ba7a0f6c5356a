//! Prepares a dead letter that goes back into a flow.
//!
//! A FlowFile from `invalid` goes back as its records. If it holds only the error reports, the
//! records are rebuilt from the reports, or else from the original input in the history. If both
//! fail, the FlowFile stays in its queue.

use std::cell::OnceCell;
use std::io::{self, BufRead};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Executor;
use crate::check::{self, CheckedFlow};
use crate::engine::{QueueKind, QueueName, version};
use crate::history;
use crate::model::FlowFile;
use crate::processor::{ERROR_INPUT, Relationship, refused};
use crate::record::{Form, Input, Reports};
use crate::store::history::Archive;
use crate::store::{ContentWriter, Written};

/// The largest input that is read back from the history. It is held in memory.
const MAX_INPUT_BYTES: u64 = 256 << 20;

/// Prepares the FlowFiles that go from one queue to another.
pub(super) struct Restorer<'a> {
    executor: &'a Executor<'a>,
    from: QueueName<'a>,
    to: QueueName<'a>,
    /// The flow of `from`, and the history, once they are needed.
    flow: OnceCell<Option<Arc<CheckedFlow>>>,
    archive: OnceCell<Option<Archive>>,
}

impl<'a> Restorer<'a> {
    /// `None` if FlowFiles go from `from` to `to` unchanged.
    pub fn new(executor: &'a Executor, from: &'a str, to: &'a str) -> Option<Self> {
        let from = QueueName::parse(from)?;
        let to = QueueName::parse(to)?;
        let leads_back = to.flow == from.flow && leads_to(to, from.from);
        let restores = match from.kind {
            QueueKind::DeadLetters => to.kind != QueueKind::DeadLetters,
            _ => leads_back && is_from_invalid(from) && !is_from_invalid(to),
        };
        let flow = OnceCell::new();
        restores.then_some(Self { executor, from, to, flow, archive: OnceCell::new() })
    }

    /// After an error, `flowfile` is unchanged.
    pub fn restore(&self, flowfile: &mut FlowFile, written: &mut Written) -> Result<()> {
        let content = self.executor.store.reader().stream(flowfile.content.clone());
        if is_from_invalid(self.to) {
            // The processors after `invalid` expect the reports.
            if refused::keep_reports(flowfile) || refused::is_reports(flowfile, content) {
                return Ok(());
            }
        } else if !refused::keep_records(flowfile) && refused::is_reports(flowfile, content) {
            let id = flowfile.id;
            let failed = || format!("cannot rebuild the records of FlowFile {id} from its reports");
            self.rebuild(flowfile, written).with_context(failed)?;
            refused::set_apart(flowfile);
        }
        refused::forget_blame(flowfile);
        Ok(())
    }

    fn rebuild(&self, flowfile: &mut FlowFile, written: &mut Written) -> Result<()> {
        let store = self.executor.writable()?;
        let form = self.form(flowfile)?;
        let read = || Box::new(store.reader().stream(flowfile.content.clone())) as Box<dyn BufRead>;
        let mut writer = ContentWriter::new(store);
        match form.rebuild(Reports(&read), &mut writer) {
            Err(why) if why.kind() == io::ErrorKind::InvalidData => {
                let help = "to save the reports, use `queue export`";
                let missing = || format!("{why}, and the history does not have the input; {help}");
                let input = self.input_of(flowfile).with_context(missing)?;
                writer = ContentWriter::new(store);
                form.excerpt(&input, Reports(&read), &mut writer)?;
            }
            other => other?,
        }
        flowfile.content = writer.finish(written)?;
        Ok(())
    }

    /// The input format of the processor that refused the records.
    fn form(&self, flowfile: &FlowFile) -> Result<Form> {
        let flow = self.flow.get_or_init(|| self.executor.flow(self.from.flow)).as_ref();
        let flow = flow.context("the format of the records is unknown until the flow runs")?;
        let blamed = flowfile.attributes.get("error.processor");
        let named = |name| flow.processors().iter().find(|it| Some(&*it.name) == name);
        let reading = named(blamed).or(named(Some(self.from.from))).and_then(|it| {
            let input =
                flowfile.attributes.get(ERROR_INPUT).and_then(|name| it.spec.input_named(name));
            it.spec.at(input).reading.clone()
        });
        Ok(reading.context("the flow no longer has the reader that refused the records")?.form)
    }

    /// The content that the processor was given, in the step that made `flowfile`.
    fn input_of(&self, flowfile: &FlowFile) -> Option<Arc<dyn Input>> {
        let archive =
            self.archive.get_or_init(|| Archive::of(&self.executor.store).ok()).as_ref()?;
        let (lineage, _) = history::trace(archive, flowfile.id.0, 0).ok()?;
        let own = lineage.flowfiles.iter().find(|it| it.id == flowfile.id.0)?;
        let (_, steps) = history::trace(archive, flowfile.parent.0, 0).ok()?;
        let content = &steps.get(&own.steps.first()?.step)?.flowfile.content;
        if content.len() > MAX_INPUT_BYTES {
            return None;
        }
        Some(Arc::new(archive.reader().read(content).ok()?.to_vec()))
    }
}

pub(super) fn leads_to(queue: QueueName, processor: &str) -> bool {
    matches!(queue.kind, QueueKind::Connection { to, .. } if to == processor)
}

fn is_from_invalid(queue: QueueName) -> bool {
    matches!(queue.kind, QueueKind::Connection { relationship: Relationship::INVALID, .. })
}

impl Executor<'_> {
    /// The flow called `name` as it runs, or as it last ran.
    fn flow(&self, name: &str) -> Option<Arc<CheckedFlow>> {
        if let Some((_, flows)) = self.engine {
            return flows.all().into_iter().find(|flow| flow.name() == name);
        }
        let (source, options) = self.store.look(|it| version::latest(it, name))?.thaw();
        check::check(source, &options, self.registry?).into_flow().map(Arc::new)
    }
}
