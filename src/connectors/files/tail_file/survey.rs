//! Finding the file of each cursor, and the files that have none.
//!
//! A survey changes nothing. It is not atomic, so one that runs during a rotation may take a copy
//! for a new file, or miss it: what it says of a log counts only if a second survey says the same.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::mem::discriminant;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::cursor::Followed;
use super::rotation::{Seen, unpacked};
use super::selection::{History, Standing};
use super::stream::{CHECKED_BYTES, Mark, Packing, is_moved};
use super::{Start, TailFile};
use crate::connectors::files::version::{Version, is_younger_than, now};

pub(super) enum Finding {
    /// The cursor with this number is in this file, as before.
    Same(u64, Seen),
    /// It goes on in this copy of its file.
    Copy(u64, Seen, Reached),
    /// Neither its file nor a copy was found.
    Gone(u64),
    New(Seen),
}

/// How far a file goes towards an offset.
#[derive(Clone, Copy)]
pub(super) struct Reached {
    pub mark: Mark,
    pub is_end: bool,
}

#[derive(Default)]
pub(super) struct Survey {
    /// Each with its log. New files come oldest first.
    pub findings: Vec<(String, Finding)>,
    /// The logs whose files were on the move.
    pub unsettled: HashSet<String>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
    /// Whether a file that was not found may well be back, as on a share that is not mounted.
    pub is_blind: bool,
    /// At a first look: for each log, when the newest file that counts as history was written.
    pub history_until: History,
}

pub(super) struct Surveyor<'a> {
    pub config: &'a TailFile,
    pub followed: &'a BTreeMap<u64, Followed>,
    pub history_until: &'a History,
    pub is_first_look: bool,
    /// What was found in compressed files, which takes long.
    pub reached: Vec<(Version, u64, Reached)>,
}

impl Surveyor<'_> {
    pub fn survey(&mut self) -> io::Result<Survey> {
        let first = self.look()?;
        if !self.is_first_look && first.findings.iter().all(|it| matches!(it.1, Finding::Same(..)))
        {
            return Ok(first);
        }
        let mut second = self.look()?;
        let [before, after] = [&first, &second].map(|survey| {
            let gist = |(log, finding): &(String, Finding)| {
                let file = finding.file().map(|it| (it.version.inode, it.version.created));
                (log.clone(), discriminant(finding), finding.number(), file)
            };
            survey.findings.iter().map(gist).collect::<HashSet<_>>()
        });
        second.unsettled.extend(before.symmetric_difference(&after).map(|gist| gist.0.clone()));
        second.unsettled.extend(first.unsettled);
        Ok(second)
    }

    fn look(&mut self) -> io::Result<Survey> {
        let followed = self.followed;
        let here = followed.values().filter(|it| it.standing != Standing::Foreign);
        let known = here.map(|it| &*it.cursor.log).collect();
        let (files, walked) = self.config.list(&known)?;
        let mut survey = Survey {
            is_blind: walked.is_empty || !walked.unreadable.is_empty(),
            unreadable: walked.unreadable,
            ..Survey::default()
        };
        let (mut orphans, claimed) = self.find_same(&files, &mut survey);
        let by_name: HashMap<_, _> = files.iter().map(|file| (&*file.name, file)).collect();
        let unclaimed = files.iter().filter(|file| !claimed.contains(&*file.name));
        let mut new: Vec<_> =
            unclaimed.filter(|file| self.is_new(file, &by_name, &known, &mut survey)).collect();
        // The cursor that has read most has the best evidence, and chooses first.
        orphans.sort_by_key(|number| Reverse(followed[number].cursor.offset));
        for number in orphans {
            let cursor = &followed[&number].cursor;
            let finding = match self.find_copy(&followed[&number], &new, &mut survey) {
                Some((at, reached)) => Finding::Copy(number, new.remove(at).clone(), reached),
                None => Finding::Gone(number),
            };
            survey.findings.push((cursor.log.clone(), finding));
        }
        let finding = |file: &Seen| Some((file.log.clone()?, Finding::New(file.clone())));
        survey.findings.extend(new.into_iter().filter_map(finding));
        Ok(survey)
    }

    /// Gives the cursors whose own file is gone or overwritten, and the names of the others' files.
    fn find_same<'f>(
        &self,
        files: &'f [Seen],
        survey: &mut Survey,
    ) -> (Vec<u64>, HashSet<&'f str>) {
        let mut by_identity: HashMap<_, Vec<&Seen>> = HashMap::default();
        for file in files {
            by_identity.entry((file.version.inode, file.version.created)).or_default().push(file);
        }
        let mut orphans = Vec::new();
        let mut claimed = HashSet::default();
        for (number, followed) in self.followed {
            let cursor = &followed.cursor;
            let alike = by_identity.get(&(cursor.inode, cursor.created)).into_iter().flatten();
            // An inode alone may have been given to some other file.
            let has_evidence = cursor.offset > 0 || cursor.created.is_some();
            let may_be_renamed = has_evidence && followed.standing == Standing::Own;
            let free = alike.filter(|it| !claimed.contains(&*it.name));
            let file = free
                .filter(|it| it.log.is_some() || may_be_renamed)
                .max_by_key(|it| it.log.as_ref() == Some(&cursor.log));
            // One that cannot be read keeps its cursor.
            match file.filter(|it| survey.note(it, is_intact(it, followed)).unwrap_or(true)) {
                Some(&file) => {
                    claimed.insert(&*file.name);
                    let log = file.log.as_ref().unwrap_or(&cursor.log).clone();
                    survey.findings.push((log, Finding::Same(*number, file.clone())));
                }
                None => orphans.push(*number),
            }
        }
        (orphans, claimed)
    }

    /// Whether a file with no cursor holds a stretch of a log that no other file does.
    fn is_new(
        &self,
        file: &Seen,
        by_name: &HashMap<&str, &Seen>,
        known: &HashSet<&str>,
        survey: &mut Survey,
    ) -> bool {
        let Some(log) = file.log.as_deref().filter(|_| !file.is_live()) else {
            return file.is_live();
        };
        let may_be_history = !file.is_wanted || self.config.start == Start::End;
        let modified = file.version.modified;
        if may_be_history && self.history_until.get(log).is_some_and(|until| modified <= *until) {
            return false;
        }
        // A copy that is still being made, or whose original is yet to be truncated or deleted.
        let is_second = match by_name.get(log).filter(|it| it.is_live()) {
            _ if file.packing != Packing::Plain => Ok(by_name.contains_key(unpacked(&file.name).0)),
            Some(live) => file
                .stream(u64::MAX)
                .map(|it| it.mark())
                .and_then(|end| Ok(live.stream(end.offset)?.mark() == end)),
            None => Ok(false),
        };
        let is_history = may_be_history && self.is_first_look && !known.contains(log);
        if is_history && !matches!(is_second, Ok(true)) {
            // The files come oldest first.
            survey.history_until.insert(log.into(), modified.min(now()));
        }
        !is_history && survey.note(file, is_second) == Some(false)
    }

    /// The place in `new` of the oldest copy of the cursor's file.
    fn find_copy(
        &mut self,
        followed: &Followed,
        new: &[&Seen],
        survey: &mut Survey,
    ) -> Option<(usize, Reached)> {
        let Followed { cursor, standing, .. } = followed;
        let check = cursor.check.filter(|_| cursor.offset > 0 && *standing != Standing::Foreign)?;
        let mut shorter = None;
        for (at, file) in new.iter().enumerate() {
            if file.log.as_ref() != Some(&cursor.log)
                || file.is_live() && !self.may_replace(file, followed)
            {
                continue;
            }
            let head = file.stream(cursor.offset.min(CHECKED_BYTES as u64));
            if survey.note(file, head).is_none_or(|it| it.mark().check.first != check.first) {
                continue;
            }
            match survey.note(file, self.reach(file, cursor.offset)) {
                Some(reached) if cursor.is_at(reached.mark) => return Some((at, reached)),
                // Lines that came after the copy was made were read from the original. A later
                // stretch of the log cannot have been written before they were.
                Some(reached)
                    if reached.mark.offset < cursor.offset
                        && *standing == Standing::Own
                        && !file.is_live()
                        && file.version.modified <= cursor.read_at =>
                {
                    shorter = shorter.or(Some((at, reached)));
                }
                _ => {}
            }
        }
        shorter
    }

    /// Whether a new live file that holds what a cursor has passed is its file again. A new log may
    /// well start with the same few lines as the last one.
    fn may_replace(&self, file: &Seen, followed: &Followed) -> bool {
        let Followed { cursor, standing, held, .. } = followed;
        let has_more = |held: &Arc<File>| held.metadata().is_ok_and(|it| it.len() > cursor.offset);
        let is_sure = cursor.offset >= CHECKED_BYTES as u64 || file.version.len == cursor.size;
        let is_copied = *standing == Standing::Original
            || is_younger_than(&self.config.directory, cursor.created);
        !cursor.finished && !held.as_ref().is_some_and(has_more) && (is_sure || is_copied)
    }

    fn reach(&mut self, file: &Seen, offset: u64) -> io::Result<Reached> {
        let known = self.reached.iter().find(|it| (it.0, it.1) == (file.version, offset));
        if let Some((.., reached)) = known {
            return Ok(*reached);
        }
        let mut stream = file.stream(offset)?;
        let is_end = !stream.has_more() && stream.fault.is_none();
        let reached = Reached { mark: stream.mark(), is_end };
        if file.packing != Packing::Plain {
            self.reached.push((file.version, offset, reached));
        }
        Ok(reached)
    }
}

/// Whether a file still holds what its cursor has passed.
fn is_intact(file: &Seen, followed: &Followed) -> io::Result<bool> {
    let Followed { cursor, settled, .. } = followed;
    Ok(match file.packing {
        _ if settled.is_some_and(|(version, _)| version == file.version) => true,
        Packing::Plain => cursor.is_at(file.stream(cursor.offset)?.mark()),
        _ => cursor.size == file.version.len,
    })
}

impl Survey {
    /// What a look at `file` gave, unless it failed.
    fn note<T>(&mut self, file: &Seen, result: io::Result<T>) -> Option<T> {
        let noted = |error| match is_moved(&error) {
            true => self.unsettled.extend(file.log.clone()),
            false => self.unreadable.push((file.path.clone(), error)),
        };
        result.map_err(noted).ok()
    }
}

impl Finding {
    pub fn file(&self) -> Option<&Seen> {
        match self {
            Self::Same(_, file) | Self::Copy(_, file, _) | Self::New(file) => Some(file),
            Self::Gone(_) => None,
        }
    }

    fn number(&self) -> Option<u64> {
        match self {
            Self::Same(number, _) | Self::Copy(number, ..) | Self::Gone(number) => Some(*number),
            Self::New(_) => None,
        }
    }
}
