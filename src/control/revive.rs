//! What becomes of a dead letter that goes back into a flow.
//!
//! One from `invalid` goes back as its records. Where a FlowFile has only the reports on those, they
//! are rebuilt from the reports, or else from the input that the history keeps. If neither will do,
//! it stays where it is.

use std::cell::OnceCell;
use std::io::{self, BufRead};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::Target;
use crate::check::{self, CheckedFlow};
use crate::engine::{QueueKind, QueueName, version};
use crate::history;
use crate::model::FlowFile;
use crate::processor::{Relationship, refused};
use crate::record::{Form, Input, Reports};
use crate::store::history::Archive;
use crate::store::{Bytes, ContentWriter, Written};

/// The largest input that is read back from the history, which is done in memory.
const MAX_INPUT_BYTES: u64 = 256 << 20;

/// Prepares the FlowFiles that go from one queue to another.
pub(super) struct Reviver<'a> {
    target: &'a Target<'a>,
    from: QueueName<'a>,
    to: QueueName<'a>,
    /// The flow of `from`, and the history, once they are needed.
    flow: OnceCell<Option<Arc<CheckedFlow>>>,
    archive: OnceCell<Option<Archive>>,
}

impl<'a> Reviver<'a> {
    /// `None` if FlowFiles go there as they are.
    pub fn new(target: &'a Target, from: &'a str, to: &'a str) -> Option<Self> {
        let from = QueueName::parse(from)?;
        let to = QueueName::parse(to)?;
        let leads_back = to.flow == from.flow
            && matches!(to.kind, QueueKind::Connection { to, .. } if to == from.from);
        let revives = match from.kind {
            QueueKind::DeadLetters => to.kind != QueueKind::DeadLetters,
            _ => leads_back && is_from_invalid(from) && !is_from_invalid(to),
        };
        let (flow, archive) = Default::default();
        revives.then_some(Self { target, from, to, flow, archive })
    }

    /// After an error, `letter` is as it was.
    pub fn revive(&self, letter: &mut FlowFile, written: &mut Written) -> Result<()> {
        let content = self.target.store.reader().stream(letter.content.clone());
        if is_from_invalid(self.to) {
            // What follows that relationship is there for the reports.
            if refused::keep_reports(letter) || refused::is_reports(letter, content) {
                return Ok(());
            }
        } else if !refused::keep_records(letter) && refused::is_reports(letter, content) {
            self.rebuild(letter, written).with_context(|| {
                format!("FlowFile {} has only the reports on its records", letter.id)
            })?;
            refused::set_apart(letter);
        }
        refused::forget_blame(letter);
        Ok(())
    }

    fn rebuild(&self, letter: &mut FlowFile, written: &mut Written) -> Result<()> {
        let store = self.target.writable()?;
        let form = self.form(letter)?;
        let read = || Box::new(store.reader().stream(letter.content.clone())) as Box<dyn BufRead>;
        let mut writer = ContentWriter::new(store);
        match form.rebuild(Reports(&read), &mut writer) {
            Err(why) if why.kind() == io::ErrorKind::InvalidData => {
                let input = self.input_of(letter).ok_or_else(|| {
                    anyhow!("{why}, and the history does not have their input; `queue export` gives their text")
                })?;
                writer = ContentWriter::new(store);
                form.excerpt(&input, Reports(&read), &mut writer)?;
            }
            other => other?,
        }
        letter.content = writer.finish(written)?;
        Ok(())
    }

    /// How the processor that refused the records reads.
    fn form(&self, letter: &FlowFile) -> Result<&Form> {
        let flow = self.flow.get_or_init(|| self.target.flow(self.from.flow)).as_ref();
        let flow = flow.context("their format is not known until the flow runs")?;
        let blamed = letter.attributes.get("error.processor");
        let named = |name| flow.processors().iter().find(|it| Some(&*it.name) == name);
        let reading = named(blamed).or(named(Some(self.from.from))).map(|it| &it.spec.reading);
        let reading = reading.and_then(Option::as_ref);
        Ok(&reading.context("the flow no longer has the reader that refused them")?.form)
    }

    /// The content that the processor was given, in the step that made `letter`.
    fn input_of(&self, letter: &FlowFile) -> Option<Arc<dyn Input>> {
        let archive = self.archive.get_or_init(|| Archive::of(&self.target.store).ok()).as_ref()?;
        let (lineage, _) = history::trace(archive, letter.id.0, 0).ok()?;
        let own = lineage.flowfiles.iter().find(|it| it.id == letter.id.0)?;
        let (_, steps) = history::trace(archive, letter.parent.0, 0).ok()?;
        let content = &steps.get(&own.steps.first()?.step)?.flowfile.content;
        let bytes: Bytes =
            archive.reader().read(Some(content).filter(|it| it.len() <= MAX_INPUT_BYTES)?).ok()?;
        Some(Arc::new(bytes.to_vec()))
    }
}

fn is_from_invalid(queue: QueueName) -> bool {
    matches!(queue.kind, QueueKind::Connection { relationship: Relationship::INVALID, .. })
}

impl Target<'_> {
    /// The flow called `name` as it runs, or as it last ran.
    fn flow(&self, name: &str) -> Option<Arc<CheckedFlow>> {
        if let Some((_, flows)) = self.engine {
            return flows.all().into_iter().find(|flow| flow.name() == name);
        }
        let (source, options) = self.store.look(|it| version::latest(it, name))?.thaw();
        check::check(source, &options, self.registry?).into_flow().map(Arc::new)
    }
}
