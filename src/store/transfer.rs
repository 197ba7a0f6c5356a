//! Moving or deleting some of a queue's FlowFiles at an operator's command.
//!
//! One transaction takes the whole queue, and puts back the FlowFiles that are not chosen, in
//! bounded memory. The queue's producer should be paused meanwhile, or its new FlowFiles would go
//! ahead of those.

use super::Store;
use super::commit::Transaction;
use super::error::Result;
use super::folder::Written;
use super::format::{Event, Ids, Note};
use super::put::{Origin, Put};
use super::taken::BATCH_WEIGHT;
use crate::model::FlowFile;

pub(crate) struct Transfer<'a> {
    /// Who the log says did it, and when.
    pub actor: &'a str,
    pub time: i64,
    pub from: &'a str,
    /// Without one, the chosen are deleted.
    pub to: Option<&'a str>,
    /// Says whether a FlowFile is chosen, and may change one that is, and write content for it.
    pub choose: &'a dyn Fn(&mut FlowFile, &mut Written) -> bool,
}

impl Store {
    /// Carries out `transfer` durably, and says how many FlowFiles were chosen.
    pub(crate) fn transfer(&self, transfer: &Transfer) -> Result<u64> {
        let put = |name| Put::new(self.named(name), 0);
        let mut puts: Vec<_> = std::iter::once(transfer.from).chain(transfer.to).map(put).collect();
        let taken = self.take_all(&puts[0].queue)?;
        let mut written = Written::default();
        let mut purged = Ids::default();
        let mut chosen = 0;
        let mut weight = 0;
        let mut staged = 0;
        for flowfile in taken.all() {
            let (mut flowfile, input) = flowfile?;
            let is_chosen = (transfer.choose)(&mut flowfile, &mut written);
            chosen += u64::from(is_chosen);
            if let Some(put) = puts.get_mut(usize::from(is_chosen)) {
                flowfile.steps += u64::from(is_chosen);
                weight += flowfile.weight();
                put.push(flowfile, Origin(input, Event::Routed));
            } else if input.is_some() {
                // The frame names the others by their swap files.
                purged.push(flowfile.id);
            }
            if weight >= BATCH_WEIGHT {
                self.stage(&mut puts, &mut staged, &mut written)?;
                weight = 0;
            }
        }
        if chosen == 0 {
            return Ok(0);
        } else if staged > 0 {
            self.stage(&mut puts, &mut staged, &mut written)?;
        }
        let notes = if transfer.to.is_none() { vec![(Note::Purged, purged)] } else { Vec::new() };
        let Transfer { actor, time, .. } = *transfer;
        let taken = vec![taken];
        self.commit(Transaction {
            actor,
            time,
            taken,
            puts,
            notes,
            written,
            ..Default::default()
        })?;
        self.sync().map(|()| chosen)
    }
}
