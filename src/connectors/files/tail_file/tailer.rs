//! The running part of TailFile. It works in *passes*: a scan, and then a *turn* of reading for each
//! file that has changed. The files of one log take their turns oldest first, and the live one last.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::cursor::{BASELINE_KEY, Cursor, Followed};
use super::header::Header;
use super::pending::PendingFile;
use super::reader::{Codec, LogReader, Position, is_moved, moved};
use super::rotation::LogFile;
use super::scan::{LogScan, Match, Scanner};
use super::selection::{Baseline, Relevance};
use super::turn::{Progress, Turn};
use super::{Start, TailFile};
use crate::connectors::common::folder::{Reported, cannot_list};
use crate::connectors::files::version::{Version, untouched_for};
use crate::connectors::files::watch::Watch;
use crate::processor::state::{from_json, to_json};
use crate::processor::{Cutting, Next, Processor, Result, Session};

/// The most files that are kept open. Others are opened for each turn.
const MAX_HELD: usize = 128;
/// How long a file that is rotated or deleted is kept open after its last change.
const LINGER: Duration = Duration::from_secs(30);
/// The time between looks at a file that the watch cannot see, such as the target of a link.
const POLL: Duration = Duration::from_secs(1);
/// The time between looks at a log that is being rotated.
const RETRY: Duration = Duration::from_millis(20);

pub(super) struct Tailer {
    config: Arc<TailFile>,
    cutting: Cutting,
    /// Parked cursors are among these only until a first look is over.
    followed: BTreeMap<u64, Followed>,
    last_number: u64,
    baseline: Baseline,
    watch: Watch,
    reported: Reported,
    pass: Option<Pass>,
    once: Once,
}

/// How far a run of `--once` has come.
#[derive(Default, PartialEq)]
enum Once {
    #[default]
    Begun,
    /// It has waited for the last entries to become complete.
    Waited,
    Ended,
}

#[derive(Default)]
struct Pass {
    /// The next file is last.
    due: Vec<PendingFile>,
    /// The turn of the next file, once it has begun.
    turn: Option<Turn>,
    /// When a file needs another look, though nothing has changed.
    soonest: Option<Duration>,
    awaits_an_entry: bool,
    is_incomplete: bool,
}

impl Processor for Tailer {
    fn load(&mut self, session: &Session) -> Result<()> {
        let baseline = session.state(BASELINE_KEY);
        self.baseline = baseline.map_or(Ok(Baseline::default()), |it| from_json(&it))?;
        let is_first_look = self.baseline.selection != self.config.selection();
        let folder = self.baseline.folder().unwrap_or_else(|| self.config.folder());
        for entry in session.keyed_ref().prefixed(b"") {
            let (key, value) = entry?;
            if key == BASELINE_KEY {
                continue;
            }
            let number = from_json(&key)?;
            self.last_number = self.last_number.max(number);
            let mut cursor: Cursor = from_json(&value)?;
            if cursor.folder.is_empty() {
                cursor.folder.clone_from(&folder);
            }
            let relevance = self.config.relevance_of(&cursor);
            if is_first_look || relevance == Relevance::Own {
                self.followed.insert(number, Followed { cursor, relevance, ..Followed::default() });
            }
        }
        self.baseline.turn_to(&self.config);
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None if self.once == Once::Ended => return Ok(Next::Idle),
            None if session.is_full() => return Ok(Next::Now),
            None if let Some(pause) = self.watch.pause() => return Ok(Next::After(pause)),
            None => self.begin_pass(session)?,
        };
        let has_no_room = session.is_full();
        // One step at a time in a long file, so that a stop or a reload need not wait for it.
        while !has_no_room && self.step(&mut pass, session)? && !session.is_full() {}
        if !pass.due.is_empty() {
            self.pass = Some(pass);
            return Ok(Next::Now);
        } else if pass.is_incomplete {
            return Ok(Next::NotBefore(RETRY));
        } else if session.is_once() && pass.awaits_an_entry && self.once == Once::Begun {
            self.once = Once::Waited;
            return Ok(Next::NotBefore(*self.config.flush_after));
        } else if session.is_once() {
            self.once = Once::Ended;
        }
        Ok(self.watch.next(pass.soonest))
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Tailer {
    pub fn new(config: Arc<TailFile>, cutting: Cutting) -> Self {
        let (followed, last_number, baseline, watch, reported, pass, once) = Default::default();
        Self { config, cutting, followed, last_number, baseline, watch, reported, pass, once }
    }

    fn begin_pass(&mut self, session: &mut Session) -> Result<Pass> {
        let config = self.config.clone();
        let TailFile { directory, recurse, .. } = &*config;
        let selection = config.selection();
        let is_first_look = self.baseline.selection != selection;
        let followed = &self.followed;
        let history_until = &self.baseline.history_until;
        let mut scanner =
            Scanner { config: &config, followed, history_until, is_first_look, reached: vec![] };
        let start = Instant::now();
        let scan =
            self.watch.begin_scan(directory, *recurse, session).and_then(|()| scanner.scan());
        self.watch.end_scan(start);
        let mut scan = scan.map_err(|error| cannot_list(directory.display(), error))?;
        self.reported.begin_pass();
        for (path, error) in &scan.unreadable {
            self.reported.report("read", path, error, session);
        }
        let mut pass = Pass { is_incomplete: !scan.unsettled.is_empty(), ..Pass::default() };
        if is_first_look && pass.is_incomplete {
            return Ok(pass);
        } else if is_first_look {
            self.baseline.selection = selection;
            self.baseline.history_until.append(&mut scan.history_until);
            session.set_state(BASELINE_KEY, to_json(&self.baseline))?;
        }
        scan.matches.retain(|(log, _)| !scan.unsettled.contains(log));
        self.adopt(scan, is_first_look && config.start == Start::End, &mut pass, session)?;
        if is_first_look {
            self.park(session)?;
        }
        pass.due.sort_by(|a, b| b.rank().cmp(&a.rank()));
        Ok(pass)
    }

    /// Brings the cursors in line with a scan, and notes which files are due.
    fn adopt(
        &mut self,
        scan: LogScan,
        starts_at_end: bool,
        pass: &mut Pass,
        session: &mut Session,
    ) -> Result<()> {
        let with_new = |is_live| {
            let new = scan.matches.iter().filter(
                |(_, found)| matches!(found, Match::New(file) if file.is_live() == is_live),
            );
            new.map(|(log, _)| log.clone()).collect::<HashSet<_>>()
        };
        let replaced = with_new(true);
        let rotated = with_new(false);
        let here = || self.followed.values().filter(|it| it.relevance != Relevance::Foreign);
        let known: HashSet<_> = here().map(|it| it.cursor.log.clone()).collect();
        let own = here().filter(|it| it.relevance == Relevance::Own).map(|it| &it.cursor);
        let headers: HashMap<_, _> =
            own.filter_map(|it| Some((it.log.clone(), it.header.as_ref()?.handed_on()))).collect();
        let folder = self.config.folder();
        let mut held = self.followed.values().filter(|it| it.held.is_some()).count();
        for (log, found) in scan.matches {
            let is_parked = |number| self.followed[&number].relevance != Relevance::Own;
            let is_new = matches!(found, Match::New(_));
            let (number, file, copy) = match found {
                Match::Same(number, file) => (number, file, None),
                // The original keeps its cursor.
                Match::Copy(number, file, reached) if is_parked(number) => {
                    (self.add(self.followed[&number].cursor.clone()), file, Some(reached))
                }
                Match::Copy(number, file, reached) => (number, file, Some(reached)),
                Match::New(file) => {
                    let header = headers.get(&log).cloned();
                    (self.add(Cursor { header, ..Cursor::default() }), file, None)
                }
                Match::Gone(number) if is_parked(number) => continue,
                // With no byte read, a copy of its file cannot be told from a new one.
                Match::Gone(number)
                    if self.followed[&number].cursor.offset == 0 && rotated.contains(&log) =>
                {
                    self.forget(number, session);
                    continue;
                }
                Match::Gone(number) => {
                    let is_replaced = replaced.contains(&log);
                    if !self.follow_unseen(number, pass) && (is_replaced || !scan.is_blind) {
                        self.give_up(number, is_replaced, session);
                    }
                    continue;
                }
            };
            let followed = self.followed.entry(number).or_default();
            let before = followed.cursor.clone();
            followed.cursor.bind(file.version);
            if let Some(reached) = copy {
                followed.cursor.move_to(reached.mark);
                followed.held = None;
                followed.settled = None;
                followed.cursor.finished = reached.is_end && !file.is_live();
            } else if starts_at_end && is_new && !known.contains(&log) && file.is_live() {
                // If the file cannot be read now, its first turn says so, and it is read whole later.
                if let Ok(mark) = last_line_start(&file, self.config.max_bytes()) {
                    followed.cursor.move_to(mark);
                }
            }
            followed.relevance = Relevance::Own;
            followed.cursor.folder.clone_from(&folder);
            followed.cursor.log.clone_from(&log);
            if followed.cursor != before {
                session.set_state(&to_json(&number), to_json(&followed.cursor))?;
            }
            if !file.is_live() {
                followed.held.take_if(|held| held.metadata().is_ok_and(has_lingered));
            } else if followed.held.is_none() && held < MAX_HELD {
                followed.held = file.open().ok();
                held += 1;
            }
            if file.is_link {
                pass.look_again(POLL);
            }
            let is_done = followed.cursor.finished && file.codec != Codec::Plain;
            if !is_done && followed.settled != Some((file.version, file.is_live())) {
                pass.due.push(PendingFile { log, number, version: file.version, file: Some(file) });
            }
        }
        Ok(())
    }

    fn add(&mut self, cursor: Cursor) -> u64 {
        self.last_number += 1;
        self.followed.insert(self.last_number, Followed { cursor, ..Followed::default() });
        self.last_number
    }

    /// Drops from memory the cursors of logs that are not followed. The state keeps them.
    fn park(&mut self, session: &mut Session) -> Result<()> {
        let parked = self.followed.extract_if(.., |_, it| it.relevance != Relevance::Own);
        for (number, followed) in parked {
            // A cursor that was stored without its folder has one now.
            let cursor = to_json(&followed.cursor);
            if session.state(&to_json(&number)).as_ref() != Some(&cursor) {
                session.set_state(&to_json(&number), cursor)?;
            }
        }
        Ok(())
    }

    /// The header of the file before the one that is due, if that is needed and known.
    fn header_before(&self, due: &PendingFile) -> Option<Header> {
        let own = self.followed.get(&due.number)?.cursor.header.as_ref();
        if self.cutting.header_lines.unwrap_or(0) == 0 || own.is_some_and(|it| it.lines > 0) {
            return None;
        }
        let earlier = self.followed.range(..due.number).rev().map(|(_, it)| &it.cursor);
        let mut headers =
            earlier.filter(|it| it.log == due.log).filter_map(|it| it.header.as_ref());
        headers.next().or(own).map(Header::handed_on)
    }

    /// Continues in a file that the scan did not find, if it is held open and may get more lines.
    fn follow_unseen(&mut self, number: u64, pass: &mut Pass) -> bool {
        let Followed { cursor, held, settled, .. } = &self.followed[&number];
        let Some(file) = held else { return false };
        let stream = LogReader::open(file.clone(), Codec::Plain, cursor.offset);
        let is_intact = stream.is_ok_and(|stream| cursor.is_at(stream.mark()));
        let Some(metadata) = file.metadata().ok().filter(|_| is_intact) else { return false };
        let version = Version::of(&metadata);
        if *settled != Some((version, false)) {
            pass.due.push(PendingFile { log: cursor.log.clone(), number, version, file: None });
        } else if has_lingered(metadata) {
            return false;
        }
        pass.look_again(POLL);
        true
    }

    fn give_up(&mut self, number: u64, is_replaced: bool, session: &mut Session) {
        let Cursor { log, offset, size, finished, .. } = &self.followed[&number].cursor;
        let log = self.config.directory.join(log);
        if !finished && size != offset {
            session.report(format!(
                "a file of the log {log:?} is gone and has no copy, so its text from byte {offset} on is lost"
            ));
        }
        if !finished && *offset > 0 && is_replaced {
            tracing::warn!(
                "{}: {log:?} is not the file that was read up to byte {offset}, and no copy of that file \
                 was found; it is read from its start",
                session.processor()
            );
        }
        self.forget(number, session);
    }

    fn forget(&mut self, number: u64, session: &mut Session) {
        self.followed.remove(&number);
        session.remove_state(&to_json(&number));
    }

    /// Reads a part of the next file. Says whether that ended its turn.
    fn step(&mut self, pass: &mut Pass, session: &mut Session) -> Result<bool> {
        let config = &*self.config;
        let Some(due) = pass.due.last() else { return Ok(false) };
        let earlier = self.header_before(due);
        let followed = self.followed.entry(due.number).or_default();
        let before = followed.cursor.clone();
        let path = due.path(config);
        let begin = || due.begin(config, self.cutting, followed, earlier, session);
        let ended = match pass.turn.take().map_or_else(begin, Ok) {
            Ok(mut turn) => match turn.step(config, &mut followed.cursor, session)? {
                Progress::End(wait) => Some(turn.stream.error.map_or(Ok(wait), Err)),
                Progress::More if turn.stream.offset() >= turn.max_offset => Some(Err(moved())),
                Progress::More => {
                    pass.turn = Some(turn);
                    None
                }
            },
            Err(error) => Some(Err(error)),
        };
        let PendingFile { number, version, .. } = *due;
        let is_live = due.is_live();
        followed.cursor.finished = !is_live && matches!(ended, Some(Ok(None)));
        if followed.cursor != before {
            session.set_state(&to_json(&number), to_json(&followed.cursor))?;
        }
        let Some(ended) = ended else { return Ok(false) };
        let mut holds_back = false;
        match ended {
            Ok(None) => {
                followed.settled = Some((version, is_live));
                followed.awaited_since = None;
                let offset = followed.cursor.offset;
                if session.is_once() && is_live && offset < version.len {
                    tracing::info!("left {path:?} from byte {offset} on: no line feed ends it yet");
                }
            }
            Ok(Some(wait)) => {
                pass.awaits_an_entry = true;
                pass.look_again(wait);
                // The later files wait for its last entry, but no longer than `flush_after`.
                if !is_live
                    && let since = followed.awaited_since.get_or_insert(Instant::now())
                    && let Some(left) = config.flush_after.checked_sub(since.elapsed())
                {
                    pass.look_again(left);
                    holds_back = self.once == Once::Begun;
                }
            }
            Err(error) if is_moved(&error) => {
                pass.is_incomplete = true;
                holds_back = true;
            }
            Err(error) => {
                // A damaged archive is not read again: it stays damaged, and takes long to read.
                let is_damaged = due.codec() != Codec::Plain && error.raw_os_error().is_none();
                followed.settled = is_damaged.then_some((version, is_live));
                self.reported.report("read", &path, &error, session);
            }
        }
        let log = pass.due.pop().map(|due| due.log);
        while pass.due.pop_if(|later| holds_back && Some(&later.log) == log.as_ref()).is_some() {}
        Ok(true)
    }
}

impl Pass {
    fn look_again(&mut self, after: Duration) {
        self.soonest = Some(self.soonest.map_or(after, |soonest| soonest.min(after)));
    }
}

fn has_lingered(metadata: std::fs::Metadata) -> bool {
    untouched_for(&metadata) >= LINGER
}

/// The end of the last complete line, or the end of the file if no line ends in its last `most` bytes.
fn last_line_start(file: &LogFile, most: usize) -> io::Result<Position> {
    let mut stream = file.stream(file.version.len.saturating_sub(most as u64))?;
    stream.end = file.version.len;
    while stream.fill() {}
    let unread = stream.unread();
    let otherwise = if stream.offset() == 0 { 0 } else { unread.len() };
    stream.consume(memchr::memrchr(b'\n', unread).map_or(otherwise, |at| at + 1));
    Ok(stream.mark())
}
