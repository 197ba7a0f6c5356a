//! Comparing a step's recorded outputs with its outputs now. Both are streamed, so a split of any
//! size takes bounded memory.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::iter::Peekable;

use crate::flow::words::quoted;
use crate::history::outputs::dropped_by;
use crate::model::FlowFile;
use crate::processor::bins::REASON;
use crate::processor::conform::FOR_THE_ENGINE;
use crate::processor::fragments::LAYOUT;
use crate::processor::refused;
use crate::store::history::{Queued, Run};
use crate::store::{self, IdRange, Ids, Note, Store};

type OutputStream<'a> = Peekable<Box<dyn Iterator<Item = store::Result<Queued>> + 'a>>;

/// The outputs of one transaction, by relationship, each in the order of its inputs.
pub(super) struct Outputs<'a> {
    streams: Vec<(&'a str, OutputStream<'a>)>,
    /// The ids from here on are of FlowFiles that it created.
    first_new: u64,
}

pub(super) enum Compared {
    Same,
    Differs(Vec<String>),
    /// The data that the comparison needs is no longer in the history.
    Unknown,
}

impl<'a> Outputs<'a> {
    pub fn new(first_new: u64) -> Self {
        Self { streams: Vec::new(), first_new }
    }

    /// Adds what went to one queue. `read` reads a staged run, which is in the queue's order.
    pub fn add<I: Iterator<Item = store::Result<Queued>>>(
        &mut self,
        relationship: &'a str,
        rows: impl Iterator<Item = Queued> + 'a,
        staged: &'a [Run],
        read: impl Fn(&Run) -> I + 'a,
    ) {
        let as_emitted = staged.iter().flat_map(move |run| {
            let mut entries: Vec<_> = read(run).collect();
            entries.sort_by_key(|entry| entry.as_ref().ok().map(|it| it.arrival));
            entries
        });
        let stream: Box<dyn Iterator<Item = _>> = Box::new(rows.map(Ok).chain(as_emitted));
        self.streams.push((relationship, stream.peekable()));
    }

    /// Adds what was dropped, of which there are only ids.
    pub fn add_dropped(&mut self, notes: &'a [(Note, Ids)]) {
        // A step sends the FlowFiles that it makes before the one that it took.
        let kind_of =
            |note: &'a Note| dropped_by(note).map(|(name, parent)| (parent.is_none(), name));
        for kind in notes.iter().filter_map(|(note, _)| kind_of(note)).collect::<BTreeSet<_>>() {
            let notes = notes.iter().filter(move |(note, _)| kind_of(note) == Some(kind));
            let rows = notes.flat_map(|(note, ids)| {
                let parent = dropped_by(note).and_then(|(_, parent)| parent).unwrap_or_default();
                ids.ranges().flat_map(IdRange::iter).map(move |id| Queued::unknown(id, parent, 0))
            });
            self.add(kind.1, rows, &[], |_| std::iter::empty());
        }
    }

    /// Skips the remaining outputs of `input`.
    pub fn skip(&mut self, input: u64) {
        for relationship in self.relationships() {
            while self.next(relationship, input).is_some() {}
        }
    }

    fn relationships(&self) -> Vec<&'a str> {
        self.streams.iter().map(|(relationship, _)| *relationship).collect()
    }

    /// The next output of `input` on `relationship`.
    fn next(&mut self, relationship: &str, input: u64) -> Option<store::Result<Queued>> {
        let first_new = self.first_new;
        let owner = |it: &FlowFile| if it.id.0 >= first_new { it.parent.0 } else { it.id.0 };
        let is_due = |next: &store::Result<Queued>| {
            next.as_ref().map_or(true, |it| owner(&it.flowfile) == input)
        };
        let mut streams = self.streams.iter_mut().filter(|(name, _)| *name == relationship);
        streams.find_map(|(_, stream)| stream.next_if(is_due))
    }

    /// Compares all outputs of `input`. `self` has the recorded ones.
    pub fn compare(
        &mut self,
        now: &mut Outputs,
        input: u64,
        store: &Store,
    ) -> store::Result<Compared> {
        let mut relationships = self.relationships();
        relationships.extend(now.relationships());
        relationships.sort_unstable();
        relationships.dedup();
        let mut what = Vec::new();
        let mut is_unknown = false;
        for relationship in relationships {
            let mut old_count = 0;
            let mut new_count = 0;
            let mut first = Vec::new();
            while let pair = [self.next(relationship, input), now.next(relationship, input)]
                && pair.iter().any(Option::is_some)
            {
                old_count += u64::from(pair[0].is_some());
                new_count += u64::from(pair[1].is_some());
                match pair {
                    [Some(Err(_)), _] => is_unknown = true,
                    [_, Some(Err(error))] => return Err(error),
                    // The log has only the id of a dropped FlowFile, so there is nothing to
                    // compare.
                    [Some(Ok(old)), Some(Ok(new))]
                        if old.is_known && new.is_known && first.is_empty() =>
                    {
                        let mut place = format!("on `{relationship}`");
                        if old.id() != input {
                            place += &format!(", in FlowFile {}", old.id());
                        }
                        match flowfiles(&old.flowfile, &new.flowfile, store)? {
                            Compared::Same => {}
                            Compared::Unknown => is_unknown = true,
                            Compared::Differs(all) => {
                                first.extend(all.iter().map(|it| format!("{place}: {it}")))
                            }
                        }
                    }
                    [None, Some(Ok(new))] if first.is_empty() => {
                        let reason = new.flowfile.attributes.get("error.message");
                        first.extend(reason.map(|reason| format!("the reason is: {reason}")));
                    }
                    _ => {}
                }
            }
            if old_count != new_count {
                what.push(format!("`{relationship}` got {old_count}, and now gets {new_count}"));
            }
            what.append(&mut first);
        }
        Ok(match (is_unknown, what.is_empty()) {
            (true, _) => Compared::Unknown,
            (false, true) => Compared::Same,
            (false, false) => Compared::Differs(what),
        })
    }
}

/// Compares attributes and content. A new FlowFile has another id each time, so `uuid` is left out.
pub(super) fn flowfiles(old: &FlowFile, new: &FlowFile, store: &Store) -> store::Result<Compared> {
    let mut what = Vec::new();
    let mut new = new.clone();
    // A store may hold dead letters that were recorded with their reports alone.
    if refused::report_size(old).is_none() {
        refused::keep_reports(&mut new);
    }
    let new = &new;
    if (&old.attributes, old.named_after) != (&new.attributes, new.named_after) {
        let names = [old, new].into_iter().flat_map(FlowFile::all_attributes).map(|(name, _)| name);
        // Timing decided why a bin closed, as it decided who shared the bin.
        for name in names.filter(|name| !["uuid", REASON].contains(name)).collect::<BTreeSet<_>>() {
            let values = [old, new].map(|flowfile| flowfile.get(name));
            // A step may have been recorded before it had to set the engine's own attributes.
            let is_new = values[0].is_none() && (name == LAYOUT || FOR_THE_ENGINE.contains(&name));
            if values[0] != values[1] && !is_new {
                let [old, new] =
                    values.map(|value| value.map_or("absent".into(), |it| quoted(&it)));
                what.push(format!("`{name}` was {old}, and is now {new}"));
            }
        }
    }
    match first_difference(old, new, store) {
        Ok(None) => {}
        Ok(Some(at)) => what.push(format!(
            "the content had {} bytes and now has {}, and differs from byte {at}",
            old.content.len(),
            new.content.len()
        )),
        Err(error) => match error.downcast() {
            Ok(store::Error::Damaged(_)) | Err(_) if what.is_empty() => {
                return Ok(Compared::Unknown);
            }
            Ok(store::Error::Damaged(_)) | Err(_) => {}
            Ok(other) => return Err(other),
        },
    }
    Ok(if what.is_empty() { Compared::Same } else { Compared::Differs(what) })
}

fn first_difference(old: &FlowFile, new: &FlowFile, store: &Store) -> std::io::Result<Option<u64>> {
    if old.content == new.content {
        return Ok(None);
    }
    let [mut old, mut new] = [old, new].map(|it| store.reader().stream(it.content.clone()));
    let mut at = 0;
    loop {
        let ours = old.fill_buf()?;
        let theirs = new.fill_buf()?;
        let len = ours.len().min(theirs.len());
        if len == 0 {
            return Ok((ours.len() != theirs.len()).then_some(at));
        } else if ours[..len] != theirs[..len] {
            let same = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
            return Ok(Some(at + same as u64));
        }
        old.consume(len);
        new.consume(len);
        at += len as u64;
    }
}
