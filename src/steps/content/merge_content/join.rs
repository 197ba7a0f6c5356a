//! Making one FlowFile of a bin. Members stream past, so a bin of any size takes bounded memory.

use super::merger::Merger;
use super::reason::Reason;
use crate::model::FlowFile;
use crate::processor::bins::REASON;
use crate::processor::changes::{Changes, Origin};
use crate::processor::{Error, Relationship, Result, Route, Session, conform, formulas};
use crate::store::{self, Event, Note, QueueRef, Taken};

pub(super) enum Joined {
    Done,
    /// Nothing was done, and the members are to go to `failure`.
    Failed(String),
    /// A damaged swap file was set aside, and the rest can be joined.
    TryAgain,
}

impl Merger {
    pub(super) fn join(
        &self,
        queue: &QueueRef,
        reason: Reason,
        session: &mut Session,
    ) -> Result<Joined> {
        let taken = session.store().take_all(queue)?;
        let mut step = Changes::new(session.wiring);
        match self.gather(&taken, reason, &mut step, session) {
            Ok(true) => {}
            Ok(false) => return Ok(Joined::TryAgain),
            Err(Error::BadData(failure)) => return Ok(Joined::Failed(failure)),
            Err(error) => return Err(error),
        }
        session.changes.append_step(&mut step)?;
        let all = taken.len();
        session.consume(taken, all);
        Ok(Joined::Done)
    }

    /// Puts the merged FlowFile and its members in `step`. False if a swap file is damaged.
    fn gather(
        &self,
        taken: &Taken,
        reason: Reason,
        step: &mut Changes,
        session: &Session,
    ) -> Result<bool> {
        let crashes = &session.wiring.common.crashes;
        let mut joining = self.joiner.begin(taken, session)?;
        let original =
            session.wiring.spec.relationship(Relationship::ORIGINAL).expect("a merger has it");
        let mut merged = session.create();
        let mut set = FragmentSet { seen: 0, count: 0, first: 0, reason };
        let mut count = 0u64;
        let keeps_originals = !session.wiring.outlets[original].queues.is_empty();
        for member in taken.all() {
            let (member, place) = match member {
                Err(store::Error::Damaged(_)) => return Ok(false),
                other => other?,
            };
            // The frame names members in swap files by their files, not one by one.
            let index = place.map(|place| session.next_input() + place);
            match crashes.run(&member, || joining.check(&member)) {
                Err(Error::BadData(failure)) if !self.config.defragment => {
                    step.fail(&member, index, &failure);
                    step.spill_if_large()?;
                    continue;
                }
                other => other?,
            }
            if self.config.defragment {
                set.add(&member)?;
            }
            crashes.run(&member, || joining.add(&member, index, step))?;
            if !joining.has_result() {
                step.pass_on(&member, Route(original), index);
                step.spill_if_large()?;
                continue;
            }
            keep_common(&mut merged, &member, count == 0);
            count += 1;
            if index.is_some() {
                step.note(&Note::Merged(merged.id.0), member.id);
            }
            if keeps_originals {
                step.pass_on(&member, Route(original), index);
                step.spill_if_large()?;
            } else {
                step.tally.sent[original] += 1;
            }
        }
        if count > 0 {
            set.check_whole()?;
            taken.swap_files().for_each(|file| step.note(&Note::MadeOf(file), merged.id));
            merged.set("merge.count", itoa::Buffer::new().format(count));
            merged.set(REASON, reason.word());
            joining.finish(&mut merged, step)?;
            step.check(&merged, Route::SUCCESS)?;
            conform::assert_declared(session.wiring, None, &merged, Route::SUCCESS);
            step.send(merged, Route::SUCCESS, Origin(None, Event::Joined));
        }
        Ok(true)
    }
}

/// Leaves `merged` with what it has in common with `member`.
fn keep_common(merged: &mut FlowFile, member: &FlowFile, is_first: bool) {
    if is_first {
        merged.attributes = member.attributes.clone();
        merged.named_after = member.named_after;
    }
    let names = (merged.attributes.get("filename"), member.attributes.get("filename"));
    if names.0 != names.1 || merged.named_after != member.named_after {
        merged.named_after = merged.id;
    }
    // The result has guarded cells if any member has, wherever that member stands.
    merged
        .attributes
        .retain(|name, value| name == formulas::MARK || member.attributes.get(name) == Some(value));
    if let Some(delimiter) = member.attributes.get(formulas::MARK) {
        merged.set(formulas::MARK, delimiter);
    }
    merged.lineage_start = merged.lineage_start.min(member.lineage_start);
}

/// The pieces of one split, as they come by in the order of their indexes.
struct FragmentSet {
    seen: u64,
    count: u64,
    /// The first index: 0, or 1 as some other tools count.
    first: u64,
    /// Why their bin closed.
    reason: Reason,
}

impl FragmentSet {
    fn add(&mut self, piece: &FlowFile) -> Result<()> {
        let read = |name| {
            number(piece, name)
                .ok_or_else(|| Error::BadData(format!("a piece has no `{name}` attribute")))
        };
        let index = read("fragment.index")?;
        if self.seen == 0 {
            self.count = read("fragment.count")?;
            self.first = index.min(1);
        }
        let due = self.first + self.seen;
        self.seen += 1;
        match index.cmp(&due) {
            std::cmp::Ordering::Equal => Ok(()),
            std::cmp::Ordering::Less => Err(self.broken(format!("piece {index} came twice"))),
            std::cmp::Ordering::Greater => Err(self.broken(format!("piece {due} is missing"))),
        }
    }

    fn check_whole(&self) -> Result<()> {
        if self.seen != self.count {
            return Err(self.broken(format!("{} came", self.seen)));
        }
        Ok(())
    }

    fn broken(&self, mut how: String) -> Error {
        if self.reason != Reason::Complete {
            how += &format!("; the bin closed with the reason `{}`", self.reason.word());
        }
        Error::BadData(format!("the set of {} pieces is not whole: {how}", self.count))
    }
}

pub(super) fn number(flowfile: &FlowFile, name: &str) -> Option<u64> {
    flowfile.attributes.get(name)?.parse().ok()
}
