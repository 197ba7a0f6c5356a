//! The running part of PublishMQTT.
//!
//! Its session is clean: what was not acknowledged is still in the store, and is sent anew.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;

use super::link::Link;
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
    link: Option<Link>,
    last_id: u16,
    denials: Denials,
}

/// A message that is not acknowledged yet.
struct Flight {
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
        let kept = self.link.take().and_then(|mut link| link.is_alive().then_some(link));
        let mut link = kept.map_or_else(|| self.connect(), Ok)?;
        let mut flights = VecDeque::new();
        for at in 0..batch.len() {
            while flights.len() >= link.terms.window {
                self.land(&mut link, &mut flights, batch)?;
            }
            match self.write(&mut link, batch.item(at), at) {
                Ok(flight) => flights.push_back(flight),
                Err(error) => batch.settle(at, Err(error))?,
            }
        }
        while !flights.is_empty() {
            self.land(&mut link, &mut flights, batch)?;
        }
        self.link = Some(link);
        Ok(())
    }

    fn connect(&self) -> Result<Link> {
        let client_id = self.config.client_id.as_deref().cloned().unwrap_or_else(new_client_id);
        Link::open(&self.config.service, &client_id, None, Waker::noop().clone())
    }

    fn write(&mut self, link: &mut Link, item: &mut Item, at: usize) -> Result<Flight> {
        let envelope = self.config.envelope(item.input(), &item.context())?;
        let payload = Bytes::from_owner(Payload(item.read_unlimited()?));
        self.last_id = self.last_id % u16::MAX + 1;
        let id = self.last_id;
        let start = link.output.len();
        let limit = link.terms.max_packet_bytes;
        link.version
            .publish(id, &envelope, self.config.retain, payload, &mut link.output)
            .and_then(|_| match link.output.len() - start {
                len if len <= limit => Ok(()),
                len => Err(format!("the message has {len} bytes, and the broker takes {limit}")),
            })
            .inspect_err(|_| link.output.truncate(start))
            .map_err(Error::BadData)?;
        let destination = format!("{}/{}", link.service.config().url, envelope.topic);
        Ok(Flight { id, at, destination })
    }

    /// Waits for one acknowledgement.
    fn land(
        &mut self,
        link: &mut Link,
        flights: &mut VecDeque<Flight>,
        batch: &mut Batch,
    ) -> Result<()> {
        let Incoming::Acknowledged { id, code } = link.expect_answer()? else { return Ok(()) };
        let place = flights.iter().position(|flight| flight.id == id);
        let Some(Flight { at, destination, .. }) = place.and_then(|place| flights.remove(place))
        else {
            return Err(link.fault("it acknowledged a message that was not sent"));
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
