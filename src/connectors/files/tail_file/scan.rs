//! Finding the file of each cursor, and the files that have none.
//!
//! A scan changes nothing. It is not atomic, so during a rotation it may miss a copy, or mistake the
//! copy for a new file. So its result for a log counts only if a second look gives the same.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::mem::discriminant;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::cursor::Followed;
use super::reader::{CHECKED_BYTES, Codec, Position, is_moved};
use super::rotation::{LogFile, unpacked};
use super::selection::{History, Relevance};
use super::{Start, TailFile};
use crate::connectors::files::version::{Version, is_younger_than, now};

pub(super) enum Match {
    /// The cursor with this number is in this file, as before.
    Same(u64, LogFile),
    /// The cursor continues in this copy of its file.
    Copy(u64, LogFile, Reached),
    /// Neither the cursor's file nor a copy was found.
    Gone(u64),
    New(LogFile),
}

/// How far a file goes towards an offset.
#[derive(Clone, Copy)]
pub(super) struct Reached {
    pub mark: Position,
    pub is_end: bool,
}

#[derive(Default)]
pub(super) struct LogScan {
    /// Each with its log. New files come oldest first.
    pub matches: Vec<(String, Match)>,
    /// The logs whose files were being rotated.
    pub unsettled: HashSet<String>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
    /// Whether a file that was not found may well be back, as on a share that is not mounted.
    pub is_blind: bool,
    /// At a first look: for each log, when the newest file that counts as history was written.
    pub history_until: History,
}

pub(super) struct Scanner<'a> {
    pub config: &'a TailFile,
    pub followed: &'a BTreeMap<u64, Followed>,
    pub history_until: &'a History,
    pub is_first_look: bool,
    /// A cache of [`Self::reach`] for compressed files, which take long to read.
    pub reached: Vec<(Version, u64, Reached)>,
}

impl Scanner<'_> {
    pub fn scan(&mut self) -> io::Result<LogScan> {
        let first = self.look()?;
        if !self.is_first_look && first.matches.iter().all(|it| matches!(it.1, Match::Same(..))) {
            return Ok(first);
        }
        let mut second = self.look()?;
        let [before, after] = [&first, &second].map(|scan| {
            let gist = |(log, found): &(String, Match)| {
                let (number, file) = match found {
                    Match::Same(number, file) | Match::Copy(number, file, _) => {
                        (Some(*number), Some(file))
                    }
                    Match::Gone(number) => (Some(*number), None),
                    Match::New(file) => (None, Some(file)),
                };
                let file = file.map(|it| (it.version.inode, it.version.created));
                (log.clone(), discriminant(found), number, file)
            };
            scan.matches.iter().map(gist).collect::<HashSet<_>>()
        });
        second.unsettled.extend(before.symmetric_difference(&after).map(|gist| gist.0.clone()));
        second.unsettled.extend(first.unsettled);
        Ok(second)
    }

    fn look(&mut self) -> io::Result<LogScan> {
        let followed = self.followed;
        let here = followed.values().filter(|it| it.relevance != Relevance::Foreign);
        let known = here.map(|it| &*it.cursor.log).collect();
        let (files, mut scan) = self.config.list(&known)?;
        let (mut orphans, claimed) = self.find_same(&files, &mut scan);
        let by_name: HashMap<_, _> = files.iter().map(|file| (&*file.name, file)).collect();
        let unclaimed = files.iter().filter(|file| !claimed.contains(&*file.name));
        let mut new: Vec<_> =
            unclaimed.filter(|file| self.is_new(file, &by_name, &known, &mut scan)).collect();
        // The cursor that has read most has the best evidence, and chooses first.
        orphans.sort_by_key(|number| Reverse(followed[number].cursor.offset));
        for number in orphans {
            let cursor = &followed[&number].cursor;
            let found = match self.find_copy(&followed[&number], &new, &mut scan) {
                Some((at, reached)) => Match::Copy(number, new.remove(at).clone(), reached),
                None => Match::Gone(number),
            };
            scan.matches.push((cursor.log.clone(), found));
        }
        let found = |file: &LogFile| Some((file.log.clone()?, Match::New(file.clone())));
        scan.matches.extend(new.into_iter().filter_map(found));
        Ok(scan)
    }

    /// Gives the cursors whose own file is gone or overwritten, and the names of the others' files.
    fn find_same<'f>(
        &self,
        files: &'f [LogFile],
        scan: &mut LogScan,
    ) -> (Vec<u64>, HashSet<&'f str>) {
        let mut by_identity: HashMap<_, Vec<&LogFile>> = HashMap::default();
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
            let may_be_renamed = has_evidence && followed.relevance == Relevance::Own;
            let free = alike.filter(|it| !claimed.contains(&*it.name));
            let file = free
                .filter(|it| it.log.is_some() || may_be_renamed)
                .max_by_key(|it| it.log.as_ref() == Some(&cursor.log));
            // A file that cannot be read keeps its cursor.
            match file.filter(|it| scan.note(it, is_intact(it, followed)).unwrap_or(true)) {
                Some(&file) => {
                    claimed.insert(&*file.name);
                    let log = file.log.as_ref().unwrap_or(&cursor.log).clone();
                    scan.matches.push((log, Match::Same(*number, file.clone())));
                }
                None => orphans.push(*number),
            }
        }
        (orphans, claimed)
    }

    /// Whether a file with no cursor holds a part of a log that no other file does.
    fn is_new(
        &self,
        file: &LogFile,
        by_name: &HashMap<&str, &LogFile>,
        known: &HashSet<&str>,
        scan: &mut LogScan,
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
            _ if file.codec != Codec::Plain => Ok(by_name.contains_key(unpacked(&file.name).0)),
            Some(live) => file
                .stream(u64::MAX)
                .map(|it| it.mark())
                .and_then(|end| Ok(live.stream(end.offset)?.mark() == end)),
            None => Ok(false),
        };
        let is_history = may_be_history && self.is_first_look && !known.contains(log);
        if is_history && !matches!(is_second, Ok(true)) {
            // The files come oldest first.
            scan.history_until.insert(log.into(), modified.min(now()));
        }
        !is_history && scan.note(file, is_second) == Some(false)
    }

    /// The place in `new` of the oldest copy of the cursor's file.
    fn find_copy(
        &mut self,
        followed: &Followed,
        new: &[&LogFile],
        scan: &mut LogScan,
    ) -> Option<(usize, Reached)> {
        let Followed { cursor, relevance, .. } = followed;
        let check =
            cursor.check.filter(|_| cursor.offset > 0 && *relevance != Relevance::Foreign)?;
        let mut shorter = None;
        for (at, file) in new.iter().enumerate() {
            if file.log.as_ref() != Some(&cursor.log)
                || file.is_live() && !self.may_replace(file, followed)
            {
                continue;
            }
            let head = file.stream(cursor.offset.min(CHECKED_BYTES as u64));
            if scan.note(file, head).is_none_or(|it| it.mark().check.first != check.first) {
                continue;
            }
            match scan.note(file, self.reach(file, cursor.offset)) {
                Some(reached) if cursor.is_at(reached.mark) => return Some((at, reached)),
                // Lines that came after the copy was made were read from the original. A later
                // part of the log cannot have been written before they were.
                Some(reached)
                    if reached.mark.offset < cursor.offset
                        && *relevance == Relevance::Own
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

    /// Whether a new live file that starts with the bytes a cursor has read is that cursor's file. A new
    /// log may start with the same few lines as the last one.
    fn may_replace(&self, file: &LogFile, followed: &Followed) -> bool {
        let Followed { cursor, relevance, held, .. } = followed;
        let has_more = |held: &Arc<File>| held.metadata().is_ok_and(|it| it.len() > cursor.offset);
        let is_sure = cursor.offset >= CHECKED_BYTES as u64 || file.version.len == cursor.size;
        let is_copied = *relevance == Relevance::Original
            || is_younger_than(&self.config.directory, cursor.created);
        !cursor.finished && !held.as_ref().is_some_and(has_more) && (is_sure || is_copied)
    }

    fn reach(&mut self, file: &LogFile, offset: u64) -> io::Result<Reached> {
        let known = self.reached.iter().find(|it| (it.0, it.1) == (file.version, offset));
        if let Some((.., reached)) = known {
            return Ok(*reached);
        }
        let mut stream = file.stream(offset)?;
        let is_end = !stream.has_more() && stream.error.is_none();
        let reached = Reached { mark: stream.mark(), is_end };
        if file.codec != Codec::Plain {
            self.reached.push((file.version, offset, reached));
        }
        Ok(reached)
    }
}

/// Whether a file still has the bytes that its cursor has read.
fn is_intact(file: &LogFile, followed: &Followed) -> io::Result<bool> {
    let Followed { cursor, settled, .. } = followed;
    Ok(match file.codec {
        _ if settled.is_some_and(|(version, _)| version == file.version) => true,
        Codec::Plain => cursor.is_at(file.stream(cursor.offset)?.mark()),
        _ => cursor.size == file.version.len,
    })
}

impl LogScan {
    /// Notes the error of a read of `file`, if there is one.
    fn note<T>(&mut self, file: &LogFile, result: io::Result<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(error) if is_moved(&error) => self.unsettled.extend(file.log.clone()),
            Err(error) => self.unreadable.push((file.path.clone(), error)),
        }
        None
    }
}
