//! Asks an API for several keys at once, and decides what each response means for its key.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;

use hyper::{Method, StatusCode};

use super::LookupApi;
use crate::connectors::http::client::{Client, QUICK_RETRIES, Reply, Request};
use crate::processor::lookup::{Answer, LookupKey, TableClient, TakeAnswer, Wanted};
use crate::processor::{Error, Result};

/// How many keys each of the requests in flight gets at once. The more, the less a slow one holds up.
const KEYS_PER_REQUEST: usize = 16;
/// The largest response, unless `max_size` is smaller. Each request in flight may hold this much.
const MAX_RESPONSE_BYTES: usize = 4 << 20;

pub(super) struct Requests {
    api: Arc<LookupApi>,
    client: Client,
    key: LookupKey,
    wanted: Arc<Wanted>,
    /// How many keys the server has answered since the last error that the engine saw.
    answered: AtomicUsize,
}

/// Why a key has no answer.
enum Failure {
    /// A 403, which may be about the flow's credentials or about this one key.
    Forbidden(String),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl TableClient for Requests {
    fn most_keys(&self) -> usize {
        usize::from(self.api.max_requests.get()) * KEYS_PER_REQUEST
    }

    fn ask(&mut self, keys: &[&str], take: TakeAnswer) -> Result<()> {
        let threads = keys.len().min(self.api.max_requests.get().into());
        let next = AtomicUsize::new(0);
        let mut errors = Vec::new();
        thread::scope(|scope| {
            let (sender, outcomes) = mpsc::sync_channel(threads);
            for _ in 0..threads {
                let sender = sender.clone();
                let work = || self.work(keys, &next, sender);
                thread::Builder::new().spawn_scoped(scope, work).map_err(Error::try_again)?;
            }
            drop(sender);
            for (at, outcome) in outcomes {
                match outcome {
                    Ok(answer) => take(at, answer)?,
                    Err(Failure::Forbidden(reason)) => errors.push((at, Error::Denied(reason))),
                    Err(Failure::Other(error)) => errors.push((at, error)),
                }
            }
            Ok::<_, Error>(())
        })?;
        errors.into_iter().min_by_key(|(at, _)| *at).map_or(Ok(()), |(_, error)| Err(error))
    }
}

impl Requests {
    pub fn new(api: Arc<LookupApi>, wanted: Arc<Wanted>) -> Result<Self> {
        let client = Client::new(&api.settings)?;
        Ok(Self { client, key: api.expressions(), api, wanted, answered: AtomicUsize::new(0) })
    }

    /// Takes the `next` key until none is left. After a 403 the other keys are still asked for, since
    /// one that succeeds shows that the credentials are good.
    fn work(
        &self,
        keys: &[&str],
        next: &AtomicUsize,
        outcomes: mpsc::SyncSender<(usize, Result<Answer, Failure>)>,
    ) {
        loop {
            let at = next.fetch_add(1, Relaxed);
            let Some(key) = keys.get(at) else { return };
            let outcome = self.answer(key);
            if matches!(outcome, Err(Failure::Other(_))) {
                next.store(keys.len(), Relaxed);
            }
            if outcomes.send((at, outcome)).is_err() {
                return;
            }
        }
    }

    /// A key is invalid if it is forbidden both before and after the server accepts another request.
    fn answer(&self, key: &str) -> Result<Answer, Failure> {
        let outcome = self.get_with_retries(key);
        if !matches!(outcome, Err(Failure::Forbidden(_))) {
            return outcome;
        }
        let probe = self.api.accepted.lock().clone();
        if !probe.is_some_and(|probe| self.is_accepted(&probe)) {
            return outcome;
        }
        match self.get_with_retries(key) {
            Err(Failure::Forbidden(reason)) => Ok(Answer::invalid(&reason)),
            other => other,
        }
    }

    fn is_accepted(&self, key: &str) -> bool {
        let reply = self.request(key).and_then(|mut request| self.client.send(&mut request, None));
        reply.is_ok_and(|reply| reply.status().is_success())
    }

    /// Among thousands of requests some will fail, or meet a rate limit. The engine's backoff grows until
    /// a FlowFile is finished, so an error goes to the engine only once the server answers nothing.
    fn get_with_retries(&self, key: &str) -> Result<Answer, Failure> {
        let settings = &self.api.settings;
        let mut pauses = [].iter();
        let mut answered_before = 0;
        loop {
            let outcome = self.get(key);
            let is_transient = matches!(outcome, Err(Failure::Other(Error::TryAgain(_))));
            if !is_transient || settings.retry_after.longest_wait() > Some(*settings.timeout) {
                return outcome;
            }
            let answered = self.answered.load(Relaxed);
            if answered > answered_before {
                pauses = QUICK_RETRIES.iter();
                answered_before = answered;
            }
            let Some(pause) = pauses.next() else { return outcome };
            thread::sleep(*pause);
        }
    }

    fn get(&self, key: &str) -> Result<Answer, Failure> {
        let settings = &self.api.settings;
        let mut request = match self.request(key) {
            Ok(request) => request,
            Err(error) => return Ok(Answer::or_invalid(Err(error))?),
        };
        while let Some(pause) = settings.retry_after.wait(|| Some(request.destination.clone())) {
            if pause > *settings.timeout {
                return Err(Error::TryAgain(format!(
                    "{request}: the server has asked for a pause"
                ))
                .into());
            }
            thread::sleep(pause);
        }
        let answer = match self.client.send(&mut request, None) {
            Ok(reply) if reply.status().is_success() => {
                *self.api.accepted.lock() = Some(key.into());
                Answer::or_invalid(self.read(reply))?
            }
            Ok(reply) => self.judge_refusal(reply, &request)?,
            Err(error) => Answer::or_invalid(Err(error))?,
        };
        self.answered.fetch_add(1, Relaxed);
        Ok(answer)
    }

    fn request(&self, key: &str) -> Result<Request> {
        let mut values = self.key.values(key).into_iter();
        let mut next = |_: &_| Ok(values.next().expect("a key has a value for each expression"));
        self.api.settings.request_with(Method::GET, &mut next)
    }

    fn read(&self, mut reply: Reply) -> Result<Answer> {
        let mut body = Vec::new();
        reply.read(&self.api.settings, |block| {
            if body.len() + block.len() > MAX_RESPONSE_BYTES {
                let limit = MAX_RESPONSE_BYTES >> 20;
                return Err(Error::BadData(format!(
                    "the response for one key is past {limit} MiB"
                )));
            }
            body.extend_from_slice(block);
            Ok(())
        })?;
        self.wanted.answer_in(&body).map_err(|error| reply.explain(error))
    }

    fn judge_refusal(&self, mut reply: Reply, request: &Request) -> Result<Answer, Failure> {
        let settings = &self.api.settings;
        let refusal = reply.refusal(settings);
        let has_credentials = || settings.has_own_credentials() && !request.is_on_other_server;
        match refusal.status {
            _ if refusal.is_transient => Err(Error::TryAgain(refusal.reason).into()),
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(Answer::MISSING),
            StatusCode::FORBIDDEN if has_credentials() => Err(Failure::Forbidden(refusal.reason)),
            StatusCode::UNAUTHORIZED if has_credentials() => {
                Err(Error::Denied(refusal.reason).into())
            }
            // Every other key would get the same answer, so the whole FlowFile fails.
            StatusCode::UNAUTHORIZED => Err(Error::BadData(refusal.reason).into()),
            _ => Ok(Answer::invalid(&refusal.reason)),
        }
    }
}
