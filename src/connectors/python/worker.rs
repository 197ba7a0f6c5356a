//! One worker: a process that has imported the script, and that is replaced when it dies.
//!
//! A process keeps the number of its running call where the engine can read it. So when the process
//! dies or hangs, the engine knows the call at fault. The calls before that one are made again,
//! since their results were lost. A call that was running at a death gets a second try in a new
//! process, because the cause may have been a signal, or memory that earlier calls took.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::ExecutePython;
use super::prints::Prints;
use super::process::{self, End, Frame, Process, WORKER};
use super::stream::{Calls, Job, Reply};
use crate::connectors::common::child::Secrets;
use crate::processor::{Error, Result};

/// An exchange should take about this long, and its reply should have about this many bytes.
const EXCHANGE_TIME: Duration = Duration::from_millis(20);
const REPLY_BYTES: usize = 1 << 20;
const MOST_CALLS: usize = 2048;
/// If this many calls end their worker before any call returns, the script is at fault, not the data.
const MOST_FIRST_DEATHS: u32 = 50;
/// The value of [`Script::deaths`](super::script::Script::deaths) once a call has returned.
const HAS_ANSWERED: u32 = u32::MAX;

/// What the workers of one step share.
pub(super) struct Team {
    pub config: Arc<ExecutePython>,
    /// `FLOW/PROCESSOR`.
    pub actor: String,
    pub secrets: Secrets,
    /// With one seed, `hash` and the order of a set are the same in each worker.
    pub hash_seed: u32,
    /// How many calls the next exchange should have.
    pub pace: AtomicUsize,
    pub is_stopped: AtomicBool,
}

pub(super) struct Worker {
    team: Arc<Team>,
    process: Option<Process>,
    /// Whether the process has made no call yet.
    is_fresh: bool,
    /// How the process starts a string that stands for a number.
    mark: String,
    prints: Prints,
}

/// What is left to do of a job.
enum Task {
    Call(Range<usize>),
    SecondTry(usize),
    /// Report the next call as failed, for this reason.
    GiveUp(String),
}

impl Worker {
    pub fn new(team: Arc<Team>) -> Self {
        let prints = Prints::new(team.actor.clone(), team.secrets.clone());
        Self { team, process: None, is_fresh: true, mark: String::new(), prints }
    }

    /// Starts a process, and tells whether `transform` takes `attributes`. No FlowFile is the
    /// cause of an error here.
    pub fn start(&mut self) -> Result<bool> {
        let team = self.team.clone();
        let script = &team.config.script;
        let denied = |why: String| Error::Denied(format!("cannot load {}: {why}", script.name));
        let reply = self.introduce().map_err(|error| denied(error.to_string()))?;
        let loaded = match reply {
            Ok(reply) => serde_json::from_slice(&reply.text).map_err(Error::try_again)?,
            Err(End { status: None, .. }) => Err(format!(
                "it took longer than the `start_timeout` of {}",
                team.config.start_timeout
            )),
            Err(end) => Err(format!("`{}` {end}", script.python.name)),
        };
        self.is_fresh = true;
        let (takes_attributes, mark) = loaded.map_err(|why: String| {
            self.finish();
            denied(team.secrets.masked_text(&why))
        })?;
        self.mark = mark;
        Ok(takes_attributes)
    }

    fn introduce(&mut self) -> Result<Result<Frame, End>> {
        let Team { config, actor, secrets, hash_seed, .. } = &*self.team;
        let python = &config.script.python;
        // Python leaves no compiled files beside the script, and opens text as UTF-8 in any locale.
        let mut command =
            process::command(&python.locate()?, &python.folder, &["-B", "-X", "utf8"], WORKER);
        command.env("PYTHONHASHSEED", hash_seed.to_string());
        // This is for `ps` to show.
        command.arg(actor);
        command.envs(
            config.env.iter().map(|(name, it)| (name.as_str(), it.constant().unwrap_or_default())),
        );
        command.envs(config.secret_env.iter().map(|(name, it)| (name.as_str(), it.expose())));
        self.process = Some(Process::start(command, secrets.clone())?);
        let (frame, timeout) =
            (config.script.introduction(config.reader.is_some()), config.start_timeout);
        self.exchange(&frame, *timeout)
    }

    /// Answers each call of `job`, in order, for as long as anyone waits for the answers.
    pub fn work(&mut self, job: &Job) {
        let mut tasks = vec![Task::Call(0..job.calls.len())];
        while let Some(task) = tasks.pop().filter(|_| job.is_wanted()) {
            let Some(reply) = self.run(task, &job.calls, &mut tasks).transpose() else { continue };
            let is_last = reply.is_err();
            if job.replies.send(reply).is_err() || is_last {
                return;
            }
        }
    }

    /// Gives the next reply, or else pushes the `later` tasks that will.
    fn run(&mut self, task: Task, calls: &Calls, later: &mut Vec<Task>) -> Result<Option<Reply>> {
        let (mut range, is_second_try) = match task {
            Task::Call(range) if range.is_empty() => return Ok(None),
            Task::Call(range) => (range, false),
            Task::SecondTry(call) => (call..call + 1, true),
            Task::GiveUp(reason) => return self.give_up(reason).map(Some),
        };
        let pace = self.team.pace.load(Relaxed);
        if range.len() > pace {
            later.push(Task::Call(range.start + pace..range.end));
            range.end = range.start + pace;
        }
        if is_second_try && !self.is_fresh {
            self.finish();
        }
        if self.process.is_none() {
            self.start()?;
        }
        self.is_fresh = false;
        let timeout = self.team.config.timeout;
        let start = Instant::now();
        let end = match self.exchange(&calls.frame(range.clone()), *timeout)? {
            Ok(frame) => {
                self.team.config.script.deaths.store(HAS_ANSWERED, Relaxed);
                let bytes = frame.text.len() + frame.data.len();
                let (reply, answered) = Reply::lines(frame, &self.mark, range.len())?;
                self.set_pace(answered, start.elapsed(), bytes);
                later.push(Task::Call(range.start + answered..range.end));
                return Ok(Some(reply));
            }
            Err(end) => end,
        };
        // Small exchanges lose little if more deaths follow.
        self.team.pace.store(1, Relaxed);
        let only = (range.len() == 1).then_some(0);
        let Some(call) = end.call.filter(|call| *call < range.len()).or(only) else {
            // No call was running, so any of them may be the cause.
            let middle = range.start + range.len() / 2;
            later.extend([Task::Call(middle..range.end), Task::Call(range.start..middle)]);
            return Ok(None);
        };
        let call = range.start + call;
        let verdict = match end.status {
            None => Task::GiveUp(format!(
                "`transform` was still running after the `timeout` of {timeout}"
            )),
            Some(_) if is_second_try => Task::GiveUp(format!("the worker {end}")),
            Some(_) => {
                tracing::warn!("{}: a worker {end}; starting another", self.team.actor);
                Task::SecondTry(call)
            }
        };
        later.extend([Task::Call(call + 1..range.end), verdict, Task::Call(range.start..call)]);
        Ok(None)
    }

    fn give_up(&self, reason: String) -> Result<Reply> {
        let script = &self.team.config.script;
        let count = |deaths| (deaths < MOST_FIRST_DEATHS).then(|| deaths + 1);
        if script.deaths.fetch_update(Relaxed, Relaxed, count) == Err(MOST_FIRST_DEATHS) {
            return Err(Error::Denied(format!(
                "no call of {} has returned, and {MOST_FIRST_DEATHS} have ended their worker; \
                 in the last call, {reason}",
                script.name
            )));
        }
        Ok(Reply::Lost(reason))
    }

    fn set_pace(&self, calls: usize, time: Duration, bytes: usize) {
        let load = time.div_duration_f64(EXCHANGE_TIME).max(bytes as f64 / REPLY_BYTES as f64);
        let fitting = ((calls as f64 / load) as usize).clamp(1, MOST_CALLS);
        // A few quick calls say little of many, so the pace at most doubles, and they do not lower it.
        let pace = self.team.pace.load(Relaxed);
        let new = if load > 1.0 { fitting } else { fitting.min(2 * calls).max(pace) };
        self.team.pace.store(new, Relaxed);
    }

    fn exchange(&mut self, request: &Frame, timeout: Duration) -> Result<Result<Frame, End>> {
        let Self { team, process, prints, .. } = self;
        let is_stopped = || team.is_stopped.load(Relaxed);
        let running = process.as_mut().expect("a process has been started");
        let reply = running.exchange(request, timeout, &is_stopped, &mut |it| prints.push(it));
        if !matches!(reply, Ok(Ok(_))) {
            *process = None;
            prints.end_line();
        }
        reply
    }

    fn finish(&mut self) {
        if let Some(process) = self.process.take() {
            process.finish(&mut |printed| self.prints.push(printed));
            self.prints.end_line();
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.finish();
    }
}
