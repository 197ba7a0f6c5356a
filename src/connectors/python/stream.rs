//! Takes the FlowFiles of one batch through the workers, in order and in bounded memory.
//!
//! A thread of its own reads the FlowFiles into a [`Feed`]. That cuts the calls into *jobs* for the
//! workers, without regard to where a FlowFile ends. The step's thread takes the [`Answers`] in order.
//! Beside the calls go *notes*, which hold what the step needs to know of each answer.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::pool::Pool;
use super::process::Frame;
use crate::connectors::common::child::{Secrets, system_error};
use crate::processor::wiring::Wiring;
use crate::processor::{Batch, Error, Item, Result, Route};

/// A job ends at this many bytes of calls and notes, or at this many notes.
const JOB_BYTES: usize = 512 << 10;
const JOB_NOTES: usize = 8192;
/// The most calls that a worker decodes at once. So few stay in the processor's cache.
const RUN_CALLS: usize = 256;
/// How many jobs are read ahead for each worker.
const JOBS_PER_WORKER: usize = 2;
/// How many replies to one job wait for the step. Then the job's worker waits too.
const REPLIES_PER_JOB: usize = 2;
/// How often a wait looks whether the engine has ended.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The longest reason for a failed call, in bytes.
const MOST_REASON_BYTES: usize = 1500;

/// The arguments of some calls.
#[derive(Default)]
pub(super) struct Calls {
    /// The JSON of each call, followed by a comma.
    text: Vec<u8>,
    data: Vec<u8>,
    /// Where each call ends in `text` and in `data`.
    ends: Vec<(usize, usize)>,
    /// The first of each run of calls that share a context, and that context as JSON.
    runs: Vec<(usize, Arc<str>)>,
}

impl Calls {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The request for some of the calls, as `flowfile_worker.py` describes it.
    pub fn frame(&self, range: Range<usize>) -> Frame {
        let start_of = |call: usize| call.checked_sub(1).map_or((0, 0), |last| self.ends[last]);
        let mut text = Vec::new();
        for (at, (first, context)) in self.runs.iter().enumerate() {
            let end = self.runs.get(at + 1).map_or(self.len(), |next| next.0).min(range.end);
            for first in (range.start.max(*first)..end).step_by(RUN_CALLS) {
                let end = end.min(first + RUN_CALLS);
                let calls = &self.text[start_of(first).0..start_of(end).0 - 1];
                for part in [b"[", context.as_bytes(), b",[", calls, b"]]\n"] {
                    text.extend_from_slice(part);
                }
            }
        }
        text.pop();
        Frame { text, data: self.data[start_of(range.start).1..start_of(range.end).1].into() }
    }
}

pub(super) struct Job {
    pub calls: Calls,
    pub replies: SyncSender<Result<Reply>>,
    reader: Weak<()>,
}

impl Job {
    /// Whether the step still waits for the answers.
    pub fn is_wanted(&self) -> bool {
        self.reader.strong_count() > 0
    }
}

/// The answers to the next calls of a job.
pub(super) enum Reply {
    /// A line for each call, and the bytes that the lines refer to.
    Lines(String, Vec<u8>),
    /// One call has ended its worker, in this way.
    Lost(String),
}

impl Reply {
    /// The reply to a request of so many `calls`, and how many of those it answers.
    pub fn lines(Frame { text, data }: Frame, mark: &str, calls: usize) -> Result<(Self, usize)> {
        let mut text = unmarked(&text, mark);
        text.push(b'\n');
        let answered = memchr::memchr_iter(b'\n', &text).count();
        let text = String::from_utf8(text).ok().filter(|_| answered <= calls);
        let garbled = || Error::Denied("a worker's reply does not match its calls".into());
        Ok((Self::Lines(text.ok_or_else(garbled)?, data), answered))
    }
}

/// The JSON `text` with a number for each string that is `mark` and then that number.
fn unmarked(text: &[u8], mark: &str) -> Vec<u8> {
    let opening = format!("\"{mark}");
    let mut json = Vec::with_capacity(text.len() + 1);
    let mut copied = 0;
    for at in memchr::memmem::find_iter(text, &opening) {
        let number = &text[at + opening.len()..];
        let Some(size) = memchr::memchr(b'"', number).filter(|_| at >= copied) else { break };
        json.extend_from_slice(&text[copied..at]);
        json.extend_from_slice(&number[..size]);
        copied = at + opening.len() + size + 1;
    }
    json.extend_from_slice(&text[copied..]);
    json
}

/// The notes that go with one job, each with the number of its FlowFile.
struct Parcel<N> {
    notes: std::vec::IntoIter<(usize, N)>,
    replies: Receiver<Result<Reply>>,
}

pub(super) struct Feed<'a, N> {
    pool: &'a Pool,
    parcels: SyncSender<Result<Parcel<N>>>,
    reader: Weak<()>,
    flowfile: usize,
    calls: Calls,
    notes: Vec<(usize, N)>,
    note_bytes: usize,
}

impl<N> Feed<'_, N> {
    /// Adds a call, whose JSON `write` appends. Its note must follow. Calls with the very same
    /// `context` are one run.
    #[inline]
    pub fn call(&mut self, context: &Arc<str>, data: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        let calls = &mut self.calls;
        if calls.runs.last().is_none_or(|(_, last)| !Arc::ptr_eq(last, context)) {
            calls.runs.push((calls.len(), context.clone()));
            self.note_bytes += context.len();
        }
        write(&mut calls.text);
        calls.text.push(b',');
        calls.data.extend_from_slice(data);
        calls.ends.push((calls.text.len(), calls.data.len()));
    }

    /// Adds a note that holds about so many `bytes`. Fails if the step no longer waits.
    #[inline]
    pub fn note(&mut self, note: N, bytes: usize) -> Result<()> {
        self.notes.push((self.flowfile, note));
        self.note_bytes += bytes;
        let is_full = self.calls.len() >= self.pool.team.pace.load(Relaxed)
            || self.calls.text.len() + self.calls.data.len() + self.note_bytes >= JOB_BYTES
            || self.notes.len() >= JOB_NOTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (sender, replies) = mpsc::sync_channel(REPLIES_PER_JOB);
        let calls = std::mem::take(&mut self.calls);
        let notes = std::mem::take(&mut self.notes).into_iter();
        self.note_bytes = 0;
        let gone = |_| Error::try_again("the step has stopped");
        self.parcels.send(Ok(Parcel { notes, replies })).map_err(gone)?;
        if calls.len() == 0 {
            return Ok(());
        }
        self.pool.submit(Job { calls, replies: sender, reader: self.reader.clone() })
    }
}

/// What became of one call.
pub(super) enum Answer<'a> {
    Returned(&'a str),
    Failed(String),
    /// It ended its worker, in this way.
    Lost(String),
}

pub(super) struct Answers<'a, N> {
    wiring: &'a Wiring,
    secrets: &'a Secrets,
    parcels: Receiver<Result<Parcel<N>>>,
    parcel: Option<Parcel<N>>,
    /// The latest reply, and how much of each part has been taken.
    lines: (String, usize),
    data: (Vec<u8>, usize),
    /// Keeps the jobs wanted.
    _reader: Arc<()>,
}

impl<N> Answers<'_, N> {
    /// The parcel that has the next note.
    fn parcel(&mut self) -> Result<&mut Parcel<N>> {
        while self.parcel.as_ref().is_none_or(|parcel| parcel.notes.len() == 0) {
            self.parcel = Some(receive(&self.parcels, self.wiring)?);
        }
        Ok(self.parcel.as_mut().expect("it was just received"))
    }

    #[inline]
    pub fn note(&mut self) -> Result<N> {
        Ok(self.parcel()?.notes.next().expect("the parcel has a note").1)
    }

    /// The answer to the call whose note was the last, and the shape of the results if one follows.
    #[inline]
    pub fn answer(&mut self) -> Result<(Answer<'_>, Option<&str>)> {
        if self.lines.1 == self.lines.0.len() {
            let parcel = self.parcel.as_ref().expect("a note comes first");
            match receive(&parcel.replies, self.wiring)? {
                Reply::Lines(lines, data) => (self.lines, self.data) = ((lines, 0), (data, 0)),
                Reply::Lost(reason) => return Ok((Answer::Lost(reason), None)),
            }
        }
        let rest = &self.lines.0[self.lines.1..];
        let line = &rest[..memchr::memchr(b'\n', rest.as_bytes()).unwrap_or_default()];
        self.lines.1 += line.len() + 1;
        let (line, shape) = line.split_once('\x0b').map_or((line, None), |it| (it.0, Some(it.1)));
        if !line.starts_with('"') {
            return Ok((Answer::Returned(line), shape));
        }
        let reason: String = serde_json::from_str(line).map_err(Error::try_again)?;
        Ok((Answer::Failed(shortened(self.secrets.masked_text(&reason))), shape))
    }

    /// The next `size` bytes that came with the answers.
    pub fn data(&mut self, size: usize) -> &[u8] {
        self.data.1 += size;
        &self.data.0[self.data.1 - size..self.data.1]
    }
}

/// Leaves out the middle of a long reason, whose end has the script's line.
fn shortened(mut reason: String) -> String {
    if reason.len() > MOST_REASON_BYTES {
        let start = reason.floor_char_boundary(MOST_REASON_BYTES / 2);
        let end = reason.floor_char_boundary(reason.len() - MOST_REASON_BYTES / 2);
        reason.replace_range(start..end, " ... ");
    }
    reason
}

fn receive<T>(from: &Receiver<Result<T>>, wiring: &Wiring) -> Result<T> {
    while !wiring.common.has_ended.load(Relaxed) {
        match from.recv_timeout(LOOK_EVERY) {
            Ok(received) => return received,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Err(Error::try_again("the workers have stopped"))
}

/// Has `produce` feed each of the `inputs`, one for each FlowFile of `batch`, and settles the
/// FlowFile as `consume` says. `produce` must give at least one note for each input.
pub(super) fn run<I: Send, N: Send>(
    pool: &Pool,
    batch: &mut Batch,
    inputs: Vec<I>,
    mut produce: impl FnMut(I, &mut Feed<N>) -> Result<()> + Send,
    mut consume: impl FnMut(&mut Item, &mut Answers<N>) -> Result<Route>,
) -> Result<()> {
    let wiring = batch.item(0).wiring;
    let (sender, parcels) = mpsc::sync_channel(JOBS_PER_WORKER * pool.most_workers);
    let reader = Arc::new(());
    let (calls, notes) = Default::default();
    let weak = Arc::downgrade(&reader);
    let mut feed =
        Feed { pool, parcels: sender, reader: weak, flowfile: 0, calls, notes, note_bytes: 0 };
    let read_all = move || {
        let fed = inputs.into_iter().try_for_each(|input| {
            produce(input, &mut feed)?;
            feed.flowfile += 1;
            Ok(())
        });
        if let Err(error) = fed.and_then(|()| feed.flush()) {
            drop(feed.parcels.send(Err(error)));
        }
    };
    std::thread::scope(|scope| {
        let (lines, data) = Default::default();
        let secrets = &pool.team.secrets;
        let mut answers =
            Answers { wiring, secrets, parcels, parcel: None, lines, data, _reader: reader };
        let named = std::thread::Builder::new().name("python-input".into());
        named.spawn_scoped(scope, read_all).map_err(system_error)?;
        for at in 0..batch.len() {
            // An earlier FlowFile failed before its end, and the rest of its calls are not wanted.
            if answers.parcel()?.notes.as_slice()[0].0 < at {
                break;
            }
            let item = batch.item(at);
            let route = wiring.common.crashes.run(item.as_queued(), || consume(item, &mut answers));
            batch.settle(at, route)?;
        }
        Ok(())
    })
}
