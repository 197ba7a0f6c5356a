//! The running part of ConsumeMQTT.
//!
//! One run takes the new messages, and the next acknowledges them once they are durable.
//! It never reconnects, since a packet id is valid on one connection only. A lost connection ends this
//! processor, and the broker resends the unacknowledged messages to its successor.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::link::MqttLink;
use super::packet::{FIRST_REFUSAL, Incoming, Message, acknowledge, reason};
use super::subscription::Subscription;
use crate::connectors::mqtt::ConsumeMqtt;
use crate::model::Content;
use crate::processor::{Error, Next, Processor, Result, Route, Session};

/// Under `--once`, how long a round goes on after the broker has answered its ping.
const LINGER: Duration = Duration::from_millis(200);

pub fn subscriber(config: Arc<ConsumeMqtt>) -> Box<dyn Processor> {
    Box::new(Subscriber {
        topics: config.topics.iter().map(|topic| topic.to_string()).collect(),
        broker: config.service.config().url.to_string(),
        config,
        link: None,
        subscribing: None,
        unacknowledged: Vec::new(),
        deferred_error: None,
        taken: 0,
        last_round: 0,
        is_done: false,
    })
}

struct Subscriber {
    config: Arc<ConsumeMqtt>,
    topics: Vec<String>,
    broker: String,
    link: Option<MqttLink>,
    /// What the broker has yet to confirm.
    subscribing: Option<Subscription>,
    unacknowledged: Vec<u16>,
    /// The error that ended the last run. That run was committed, since QoS 0 is not resent.
    deferred_error: Option<Error>,
    /// How many messages this run has taken.
    taken: usize,
    /// Under `--once`, how many messages the last run took if it had room for more.
    last_round: usize,
    is_done: bool,
}

impl Processor for Subscriber {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if let Some(link) = &mut self.link {
            for id in self.unacknowledged.drain(..) {
                acknowledge(id, &mut link.output).map_err(Error::TryAgain)?;
            }
            link.flush();
        }
        self.deferred_error.take().map_or(Ok(()), Err)?;
        if self.is_done {
            self.link = None;
            return Ok(Next::Idle);
        } else if session.is_full() {
            return Ok(Next::Now);
        }
        session.check_room(0)?;
        let link = self.link.take().map_or_else(|| self.connect(session), |it| Ok(Some(it)))?;
        let Some(mut link) = link else { return Ok(Next::WhenDurable) };
        let result = self.gather(&mut link, session);
        let taken = std::mem::take(&mut self.taken);
        match result {
            Err(error @ (Error::TryAgain(_) | Error::Denied(_))) if taken > 0 => {
                self.deferred_error = Some(error);
            }
            other => other?,
        }
        self.link = Some(link);
        if session.is_once() {
            // MQTT has no mark for the end of a backlog. But a broker that has one sends all that
            // it may in each round, so a round with less than the one before is the last.
            let is_full = session.is_full();
            self.is_done = !is_full && taken < self.last_round.max(1);
            self.last_round = if is_full { 0 } else { taken };
        }
        Ok(if taken > 0 || self.is_done { Next::WhenDurable } else { Next::Idle })
    }

    fn blocks(&self) -> bool {
        true
    }
}

impl Subscriber {
    /// Returns `None` if the state must become durable first.
    fn connect(&mut self, session: &mut Session) -> Result<Option<MqttLink>> {
        let known = Subscription::load(session)?;
        let named = self.config.client_id.as_deref().map(String::as_str);
        let wider = Subscription::widen(known.clone(), named, &self.broker, &self.topics);
        if known.as_ref() != Some(&wider) {
            return wider.save(session).map(|()| None);
        }
        let Subscription { client_id, mut topics, confirmed, .. } = wider.clone();
        let seconds = self.config.session_expiry.as_secs().try_into().unwrap_or(u32::MAX);
        let mut link =
            MqttLink::open(&self.config.service, &client_id, Some(seconds), session.waker())?;
        if confirmed && seconds > 0 && !link.terms.has_session {
            let lost = "the broker has not kept the session, so recent messages may be lost";
            session.report(link.error(lost).to_string());
        }
        topics.retain(|topic| !self.topics.contains(topic));
        if !topics.is_empty() {
            link.version.unsubscribe(topics, &mut link.output).map_err(Error::TryAgain)?;
        }
        link.version.subscribe(&self.topics, &mut link.output).map_err(Error::TryAgain)?;
        self.subscribing = Some(wider);
        Ok(Some(link))
    }

    fn gather(&mut self, link: &mut MqttLink, session: &mut Session) -> Result<()> {
        let linger = if session.is_once() { LINGER } else { Duration::ZERO };
        if session.is_once() {
            link.ping();
        }
        let mut end = None;
        while !session.is_full() {
            let packet = if self.subscribing.is_some() {
                Some(link.expect_answer()?)
            } else if link.awaits_pong() {
                Some(link.expect()?)
            } else {
                let end = end.get_or_insert_with(|| Instant::now() + linger);
                link.next(end.saturating_duration_since(Instant::now()))?
            };
            match packet {
                Some(Incoming::Message(message)) => self.take(message, link, session)?,
                Some(Incoming::Subscribed(codes)) => self.confirm(&codes, link, session)?,
                Some(_) => {}
                None => break,
            }
        }
        Ok(())
    }

    fn confirm(&mut self, answer: &[u8], link: &MqttLink, session: &mut Session) -> Result<()> {
        let Some(mut subscription) = self.subscribing.take() else { return Ok(()) };
        for (topic, code) in self.topics.iter().rev().zip(answer.iter().rev()) {
            if *code >= FIRST_REFUSAL {
                return Err(link.error(format!("the broker refused `{topic}`: {}", reason(*code))));
            } else if *code == 0 {
                let weak = format!("`{topic}` was granted only QoS 0, so messages can be lost");
                session.report(link.error(weak).to_string());
            }
        }
        subscription.topics = self.topics.clone();
        subscription.confirmed = true;
        subscription.save(session)
    }

    fn take(&mut self, message: Message, link: &mut MqttLink, session: &mut Session) -> Result<()> {
        let content = payload(&message, link, session)?;
        let mut flowfile = session.create();
        flowfile.set_content(content);
        for (name, value) in &message.user_properties {
            if self.config.user_properties.iter().any(|wanted| **wanted == *name) {
                flowfile.set(name, value);
            }
        }
        let word = |is_so| if is_so { "true" } else { "false" };
        flowfile.set("mqtt.broker", &self.broker);
        flowfile.set("mqtt.topic", &message.topic);
        flowfile.set("mqtt.qos", if message.id.is_some() { "1" } else { "0" });
        flowfile.set("mqtt.isDuplicate", word(message.is_duplicate));
        flowfile.set("mqtt.isRetained", word(message.is_retained));
        session.received(&flowfile, format!("{}/{}", self.broker, message.topic));
        match &message.flaw {
            None => session.send(flowfile, Route::SUCCESS),
            Some(reason) => session.reject(flowfile, reason),
        }
        self.unacknowledged.extend(message.id);
        self.taken += 1;
        Ok(())
    }
}

fn payload(message: &Message, link: &mut MqttLink, session: &mut Session) -> Result<Content> {
    let mut rest = message.rest;
    if rest == 0 {
        return session.write(&message.payload);
    }
    session.check_room((message.payload.len() + rest) as u64)?;
    let mut writer = session.writer();
    writer.push(&message.payload)?;
    while rest > 0 {
        let part = link.part(rest)?;
        writer.push(&part)?;
        rest -= part.len();
    }
    session.finish(writer)
}
