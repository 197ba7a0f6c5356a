//! Reading every FlowFile of a store with its content, and every state file, to see which are whole.

use foldhash::{HashMap, HashSet};

use super::Report;
use super::rebuild::{Rebuilt, check_header, reporting};
use crate::model::{FlowFile, FlowFileId};
use crate::store::content::ContentReader;
use crate::store::error::{Damage, Error, Result};
use crate::store::folder::Folder;
use crate::store::format::Kind;
use crate::store::queue::QueueEntry;
use crate::store::run::{Run, RunReader};

pub(super) struct Inspection {
    pub report: Report,
    /// The swap files and state files that cannot stay as they are.
    pub to_rewrite: HashSet<u64>,
}

pub(super) fn inspect(rebuilt: &Rebuilt) -> Result<Inspection> {
    let Rebuilt { folder, memory, .. } = rebuilt;
    let mut verifier = Verifier::new(folder, rebuilt.has_gaps);
    let mut report = rebuilt.report.clone();
    let mut whole = HashMap::<&str, u64>::default();
    let mut to_rewrite = HashSet::default();
    let mut files = HashSet::default();
    let mut verify = |queue, flowfile: &FlowFile, report: &mut Report| -> Result<bool> {
        files.extend(flowfile.content.file().map(|file| (Kind::Content, file)));
        let is_whole = match verifier.verify(flowfile)? {
            Integrity::Whole => true,
            Integrity::Repeated => false,
            Integrity::Damaged(damage) => {
                report.damage.insert(damage);
                false
            }
        };
        *whole.entry(queue).or_default() += u64::from(is_whole);
        Ok(is_whole)
    };

    for queue in memory.queues() {
        for (_, flowfile) in queue.resident() {
            verify(queue.shared.name(), flowfile, &mut report)?;
        }
    }
    let live = rebuilt.runs.iter().map(|run| (run, false));
    for ((queue, run), is_set_aside) in live.chain(memory.set_aside.iter().map(|run| (run, true))) {
        let mut count = 0;
        let mut damage = read_whole(folder, run, |entry| {
            count += u64::from(verify(queue, &entry.flowfile, &mut report)?);
            Ok(())
        })?;
        if is_set_aside && damage.is_empty() {
            let path = folder.path(Kind::Swap, run.info.file);
            let what = "the engine could not read the file, and set it aside".into();
            damage.push(Damage { path, offset: run.cursor.block, what });
        }
        if rebuilt.has_gaps || !damage.is_empty() || count < run.left().count {
            to_rewrite.insert(run.info.file);
        }
        report.damage.extend(damage);
    }
    files.extend(rebuilt.runs.iter().map(|(_, run)| (Kind::Swap, run.info.file)));
    for (actor, state) in memory.states.iter() {
        for file in state.files() {
            files.insert((Kind::State, file.record.file));
            let mut lost = file.record.entries;
            let damage = file.read_whole(folder, |_, _| {
                lost = lost.saturating_sub(1);
                Ok(())
            })?;
            if lost > 0 {
                *report.losses.state_keys.entry(actor.clone()).or_default() += lost;
            }
            to_rewrite.extend((!damage.is_empty()).then_some(file.record.file));
            report.damage.extend(damage);
        }
    }
    for (kind, number) in files {
        let file = folder.volume.open_recorded(&folder.path(kind, number));
        reporting(&mut report, file.and_then(|file| check_header(folder, &file, kind, number)))?;
    }

    report.whole = whole.values().sum();
    for (queue, expected) in &rebuilt.totals.expected {
        let found = whole.get(queue.as_str()).copied().unwrap_or(0);
        let lost = u64::try_from(*expected).unwrap_or(0).saturating_sub(found);
        if lost > 0 {
            report.losses.flowfiles.insert(queue.clone(), lost);
        }
    }
    Ok(Inspection { report, to_rewrite })
}

/// Calls `take` with the entries of `run` that can be read, and returns the places that cannot.
pub(super) fn read_whole(
    folder: &Folder,
    run: &Run,
    mut take: impl FnMut(QueueEntry) -> Result<()>,
) -> Result<Vec<Damage>> {
    let mut reader = RunReader::new(run.clone());
    let mut damage = Vec::new();
    while let Some(entry) = reader.next_whole(folder, &mut damage)? {
        take(entry)?;
    }
    Ok(damage)
}

pub(super) enum Integrity {
    Whole,
    /// A lost frame has left it in two places, and this is the second.
    Repeated,
    /// Its content cannot be read.
    Damaged(Damage),
}

/// Tells the FlowFiles that can be kept from those that cannot.
pub(super) struct Verifier<'f> {
    reader: ContentReader<'f>,
    /// A bit for each whole FlowFile so far. It is needed only if lost frames may have left
    /// repeats.
    seen: Option<HashMap<u64, u64>>,
}

impl<'f> Verifier<'f> {
    pub fn new(folder: &'f Folder, has_gaps: bool) -> Self {
        Self { reader: ContentReader::new(folder), seen: has_gaps.then(HashMap::default) }
    }

    pub fn verify(&mut self, flowfile: &FlowFile) -> Result<Integrity> {
        match self.reader.verify(&flowfile.content) {
            Ok(()) if self.is_repeated(flowfile.id) => Ok(Integrity::Repeated),
            Ok(()) => Ok(Integrity::Whole),
            Err(Error::Damaged(damage)) => Ok(Integrity::Damaged(damage)),
            Err(error) => Err(error),
        }
    }

    fn is_repeated(&mut self, FlowFileId(id): FlowFileId) -> bool {
        self.seen.as_mut().is_some_and(|seen| {
            let word = seen.entry(id / 64).or_default();
            let bit = 1 << (id % 64);
            std::mem::replace(word, *word | bit) & bit != 0
        })
    }
}
