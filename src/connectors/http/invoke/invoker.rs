//! The running part of InvokeHTTP: where a FlowFile goes after each kind of answer.
//!
//! Once the server has said that it carried out a `POST` or a `PATCH`, no error sends it again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::StatusCode;

use super::denials::Verdict;
use super::{BODY, FAILURE, IDEMPOTENCY_KEY, InvokeHttp, ORIGINAL, STATUS, URL};
use crate::connectors::http::client::{Client, QUICK_RETRIES, Refusal, Reply, Request};
use crate::expr::Context;
use crate::model::FlowFile;
use crate::processor::{Batch, Error, Item, Remote, Result, Route};

pub(super) struct Invoker {
    pub config: Arc<InvokeHttp>,
    pub client: Option<Client>,
}

/// Why one exchange did not succeed.
enum ExchangeError {
    Refused(Refusal),
    /// With the status, if the error came after the head of a successful response.
    Failed(Error, Option<StatusCode>),
}

impl Remote for Invoker {
    fn open(&mut self) -> Result<()> {
        self.client = Some(Client::new(&self.config.settings)?);
        Ok(())
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let client = self.client.as_ref().expect("it is opened before it is called");
        let is_paused = |item: &Item| self.pause_for(&item.context()).is_some();
        batch.each_until(is_paused, |item| {
            let route = self.config.call(client, item);
            if matches!(route, Ok(_) | Err(Error::BadData(_))) {
                self.config.denials.forget(item.input().id);
                self.config.unanswered.forget(item.input().id);
            }
            route
        })
    }

    fn pause_for(&self, context: &Context) -> Option<Duration> {
        self.config.settings.retry_after.wait(|| self.config.settings.destination(context))
    }

    fn probes_with(&self, flowfile: &FlowFile) -> bool {
        self.config.denials.probes_with(flowfile.id)
    }
}

impl InvokeHttp {
    fn call(&self, client: &Client, item: &mut Item) -> Result<Route> {
        let mut request = self.request(item)?;
        let begun = Instant::now();
        let method = request.method.clone();
        let id = item.input().id;
        let harmless =
            (method.is_safe() && self.settings.depends_on_data()).then(|| request.clone());
        let mut outcome = self.exchange(client, &mut request, item);
        let is_seen_other = request.method != method;
        if is_seen_other {
            outcome = self.fetch_result(client, &mut request, item, outcome);
        }
        let (status, mut reason) = match outcome {
            Ok(()) => {
                self.denials.note_accepted(begun, harmless);
                if method.is_safe() {
                    item.fetched(request.shown);
                } else {
                    item.sent_to(request.shown);
                }
                return Ok(Route::SUCCESS);
            }
            Err(ExchangeError::Failed(error @ Error::Store(_), _)) => return Err(error),
            Err(ExchangeError::Failed(error, status)) if is_seen_other => {
                (status.unwrap_or(StatusCode::SEE_OTHER), error.to_string())
            }
            Err(ExchangeError::Failed(error, Some(status))) if !method.is_idempotent() => {
                (status, error.to_string())
            }
            Err(ExchangeError::Failed(error, _)) => {
                if request.may_have_arrived {
                    self.unanswered.note(id);
                }
                return Err(error);
            }
            Err(ExchangeError::Refused(refusal)) => {
                if !is_seen_other {
                    self.check_refusal(client, &refusal, &request, item, begun)?;
                }
                item.set(BODY, &refusal.body);
                (refusal.status, refusal.reason)
            }
        };
        item.set(STATUS, status.as_str());
        item.set(URL, &request.shown);
        if is_seen_other || status.is_success() {
            reason += &format!("; the server has accepted the {method}");
        }
        item.blame(&reason);
        Ok(FAILURE)
    }

    /// Sends `request`. A success becomes part of `item`.
    fn exchange(
        &self,
        client: &Client,
        request: &mut Request,
        item: &mut Item,
    ) -> Result<(), ExchangeError> {
        let has_body = self.sends_content() && !request.method.is_safe();
        let reply = client.send(request, has_body.then_some(&*item));
        let mut reply = reply.map_err(|error| ExchangeError::Failed(error, None))?;
        let status = reply.status();
        if !status.is_success() && !self.success_statuses.contains(&status.as_u16()) {
            return Err(ExchangeError::Refused(reply.refusal(&self.settings)));
        }
        let has_use = !self.keep_content && !item.drops(Route::SUCCESS);
        let after_status = |error| ExchangeError::Failed(error, Some(status));
        let mut writer = item.writer();
        let start = (!has_use).then(|| reply.start_of_body());
        if has_use {
            reply.read(&self.settings, |block| Ok(writer.push(block)?)).map_err(after_status)?;
        }
        if status.is_success() {
            reply.finish_sending().map_err(|error| ExchangeError::Failed(error, None))?;
        }
        self.note_success(&reply, request, item)
            .map_err(|error| ExchangeError::Failed(error, None))?;
        match start.filter(|_| self.keep_content) {
            Some(start) => item.set(BODY, &start),
            None => {
                let content = item.finish(writer).map_err(after_status)?;
                item.set_content(content);
            }
        }
        Ok(())
    }

    fn note_success(&self, reply: &Reply, request: &Request, item: &mut Item) -> Result<()> {
        let note = |item: &mut Item| {
            item.set(STATUS, reply.status().as_str());
            item.set(URL, &request.shown);
        };
        if !item.drops(ORIGINAL) {
            note(item);
            item.emit_clone(ORIGINAL)?;
        }
        reply.copy_headers(&self.settings, !self.keep_content, item);
        note(item);
        Ok(())
    }

    /// After a 303, retries only the `GET`. It cannot wait in the queue, since a retry from there
    /// would repeat the whole request.
    fn fetch_result(
        &self,
        client: &Client,
        request: &mut Request,
        item: &mut Item,
        mut outcome: Result<(), ExchangeError>,
    ) -> Result<(), ExchangeError> {
        for pause in QUICK_RETRIES {
            let server = || Some(request.destination.clone());
            let asked = self.settings.retry_after.wait(server).unwrap_or_default();
            let is_transient = matches!(
                outcome,
                Err(ExchangeError::Refused(Refusal { is_transient: true, .. })
                    | ExchangeError::Failed(Error::TryAgain(_), _))
            );
            if !is_transient || asked > self.settings.timeout.0 || item.is_abandoned() {
                break;
            }
            std::thread::sleep(pause.max(asked));
            outcome = self.exchange(client, request, item);
        }
        outcome
    }

    fn is_transient(&self, refusal: &Refusal, request: &Request, flowfile: &FlowFile) -> bool {
        let has_key = request.headers.contains_key(IDEMPOTENCY_KEY);
        let is_conflict = has_key && refusal.status == StatusCode::CONFLICT;
        // A gateway may have given up on a server that is still working. And after a restart, only
        // the text of a 409 shows that there was an earlier attempt.
        if refusal.status.is_server_error()
            || is_conflict && refusal.body.to_ascii_lowercase().contains("idempoten")
        {
            self.unanswered.note(flowfile.id);
        }
        refusal.is_transient
            || is_conflict
                && self.unanswered.explains_conflict(flowfile.id, self.settings.timeout.0)
    }

    /// Fails if the FlowFile is to stay in its queue: the refusal is transient, or is about the flow's
    /// own credentials, as far as is known.
    fn check_refusal(
        &self,
        client: &Client,
        refusal: &Refusal,
        request: &Request,
        item: &Item,
        begun: Instant,
    ) -> Result<()> {
        let settings = &self.settings;
        if self.is_transient(refusal, request, item.input()) && !item.is_last_attempt() {
            return Err(Error::try_again(&refusal.reason));
        } else if !refusal.is_denial()
            || request.is_on_other_server
            || !settings.has_own_credentials()
        {
            return Ok(());
        }
        match self.denials.judge(item.input().id, refusal.status, settings.depends_on_data(), begun)
        {
            Verdict::Fails => return Ok(()),
            Verdict::Waits => {}
            Verdict::Repeats(probe) => {
                // The credentials may just have become good, so the FlowFile gets another try.
                let begun = Instant::now();
                let reply = client.send(&mut probe.clone(), None);
                if reply.is_ok_and(|reply| reply.status().is_success()) {
                    self.denials.note_accepted(begun, Some(*probe));
                }
            }
        }
        Err(Error::Denied(refusal.reason.clone()))
    }
}
