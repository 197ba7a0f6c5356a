//! The running part of PublishMQTT.
//!
//! It uses a clean session: a message that was not acknowledged is still in the store, and is resent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;

use super::link::MqttLink;
use super::new_client_id;
use super::packet::{FIRST_REFUSAL, Incoming, NOT_AUTHORIZED, reason};
use crate::connectors::common::message::Denials;
use crate::connectors::mqtt::PublishMqtt;
use crate::processor::{Batch, BatchSize, Error, Item, Processor, Remote, Result};

/// The refusals that are about one message: its topic, size or payload.
const FINAL_REFUSALS: [u8; 3] = [0x90, 0x95, 0x99];

pub fn sender(config: Arc<PublishMqtt>) -> Box<dyn Processor> {
    Sender { config, link: None, last_id: 0, denials: Denials::default() }.into_processor()
}

struct Sender {
    config: Arc<PublishMqtt>,
    link: Option<MqttLink>,
    last_id: u16,
    denials: Denials,
}

/// A message that is not acknowledged yet.
struct InFlight {
    id: u16,
    at: usize,
    destination: String,
}

impl Remote for Sender {
    const BATCH: BatchSize = BatchSize::UpTo(1000);

    /// A broker allows one connection for each client id.
    fn is_stateless(&self) -> bool {
        self.config.client_id.is_none()
    }

    fn call(&mut self, batch: &mut Batch) -> Result<()> {
        let sent = self.send_all(batch);
        self.denials.settle(batch, &self.config.topic).and(sent)
    }
}

impl Sender {
    fn send_all(&mut self, batch: &mut Batch) -> Result<()> {
        self.link.take_if(|link| !link.is_alive());
        let mut link = self.link.take().map_or_else(|| self.connect(), Ok)?;
        let mut in_flight = VecDeque::new();
        for at in 0..batch.len() {
            while in_flight.len() >= link.terms.window {
                self.await_ack(&mut link, &mut in_flight, batch)?;
            }
            match self.write(&mut link, batch.item(at), at) {
                Ok(message) => in_flight.push_back(message),
                Err(error) => batch.settle(at, Err(error))?,
            }
        }
        while !in_flight.is_empty() {
            self.await_ack(&mut link, &mut in_flight, batch)?;
        }
        self.link = Some(link);
        Ok(())
    }

    fn connect(&self) -> Result<MqttLink> {
        let client_id = self.config.client_id.as_deref().cloned().unwrap_or_else(new_client_id);
        MqttLink::open(&self.config.service, &client_id, None, Waker::noop())
    }

    fn write(&mut self, link: &mut MqttLink, item: &mut Item, at: usize) -> Result<InFlight> {
        let envelope = self.config.envelope(item.input(), &item.context())?;
        let payload = Bytes::from_owner(Payload(item.read_unlimited()?));
        self.last_id = self.last_id % u16::MAX + 1;
        let id = self.last_id;
        let start = link.output.len();
        let limit = link.terms.max_packet_bytes;
        let mut written =
            link.version.publish(id, &envelope, self.config.retain, payload, &mut link.output);
        let len = link.output.len() - start;
        if written.is_ok() && len > limit {
            written = Err(format!("the message has {len} bytes, and the broker takes {limit}"));
        }
        written.inspect_err(|_| link.output.truncate(start)).map_err(Error::BadData)?;
        let destination = format!("{}/{}", link.service.config().url, envelope.topic);
        Ok(InFlight { id, at, destination })
    }

    /// Waits for one acknowledgement.
    fn await_ack(
        &mut self,
        link: &mut MqttLink,
        in_flight: &mut VecDeque<InFlight>,
        batch: &mut Batch,
    ) -> Result<()> {
        let Incoming::Acknowledged(id, code) = link.expect_answer()? else { return Ok(()) };
        let index = in_flight.iter().position(|it| it.id == id);
        let Some(InFlight { at, destination, .. }) = index.and_then(|it| in_flight.remove(it))
        else {
            return Err(link.error("the broker acknowledged a message that was not sent"));
        };
        if code < FIRST_REFUSAL {
            return self.denials.confirm(batch, at, destination);
        }
        let refusal = format!("the broker refused the message for {destination}: {}", reason(code));
        if code == NOT_AUTHORIZED {
            self.denials.deny(at, destination, refusal);
            return Ok(());
        }
        let kind = if FINAL_REFUSALS.contains(&code) { Error::BadData } else { Error::TryAgain };
        batch.settle(at, Err(kind(refusal)))
    }
}

/// Lends the store's bytes to a packet, with no copy.
struct Payload(crate::store::Bytes);

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
