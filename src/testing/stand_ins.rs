//! The processors that a test adds to a flow, or puts in the place of others.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::{AttrType, Attributes, FlowFile};
use crate::processor::state::{decode, encode};
use crate::processor::{
    Effect, Input, Item, Next, Processor, Result, Route, Session, Spec, Transform,
};

/// The key, in a feeder's state, of how many it has sent.
const SENT: &[u8] = b"sent";

/// A FlowFile to start from.
pub(super) struct Sample {
    pub attributes: Attributes,
    pub content: Vec<u8>,
}

/// A source of samples.
#[derive(Clone, Default)]
pub(super) struct Feeder(pub Arc<[Sample]>);

impl Processor for Feeder {
    fn run(&mut self, session: &mut Session) -> Result<Next> {
        let mut sent: usize = session.state(SENT).map_or(Ok(0), |sent| decode(&sent))?;
        while let Some(sample) = self.0.get(sent).filter(|_| !session.is_full()) {
            let mut flowfile = session.create();
            sample.attributes.iter().for_each(|(name, value)| flowfile.set(name, value));
            flowfile.set_content(session.write(&sample.content)?);
            session.send(flowfile, Route::SUCCESS);
            sent += 1;
            session.set_state(SENT, encode(&sent))?;
        }
        Ok(if sent < self.0.len() { Next::Now } else { Next::Idle })
    }
}

/// What a tap saw.
#[derive(Default)]
pub(super) struct Tapped {
    pub count: usize,
    /// The first of them, each with its content unless that is too large to hold.
    pub kept: Vec<(FlowFile, Option<Vec<u8>>)>,
}

/// A sink that records its input. A test has one thread and no retries, so that input is in order.
pub(super) struct Tap {
    pub most_kept: usize,
    pub seen: Mutex<Tapped>,
}

impl Transform for Tap {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let mut seen = self.seen.lock();
        seen.count += 1;
        if seen.kept.len() < self.most_kept {
            seen.kept.push((item.input().clone(), item.read().ok().map(|bytes| bytes.to_vec())));
        }
        Ok(Route::SUCCESS)
    }
}

/// Behaves like a sink with this spec, but delivers nothing.
pub(super) struct DrySink(pub Spec);

impl Transform for DrySink {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let context = item.context();
        for input in &self.0.at(item.named_input()).inputs {
            if let Input::Template { template, given } = input
                && given.iter().all(|name| item.input().get(name).is_some())
            {
                template.eval(&context)?;
            }
        }
        for effect in &self.0.relationships[Route::SUCCESS.0].effects {
            match effect {
                Effect::Set(name, ty) => {
                    let value =
                        placeholder(name, ty, item.content().len(), jiff::Timestamp::UNIX_EPOCH);
                    item.set(name, &value);
                }
                Effect::Compute(name, template) => item.set(name, &template.eval(&context)?),
                Effect::Remove(name) => item.remove(name),
                Effect::MaySet(..) | Effect::Prove(_) => {}
            }
        }
        Ok(Route::SUCCESS)
    }
}

/// A value for an attribute whose real value would come from the outside world.
pub(super) fn placeholder(name: &str, ty: &AttrType, size: u64, now: jiff::Timestamp) -> String {
    match ty {
        AttrType::Int if name.ends_with(".size") => size.to_string(),
        AttrType::Int if name.ends_with(".count") => "1".into(),
        AttrType::Int | AttrType::Decimal | AttrType::FixedDecimal { .. } | AttrType::Float => {
            "0".into()
        }
        AttrType::String => "test".into(),
        AttrType::Bool => "false".into(),
        AttrType::Timestamp | AttrType::TimestampNanos => now.to_string(),
        AttrType::DateTime | AttrType::DateTimeNanos => now.strftime("%FT%T").to_string(),
        AttrType::Date => now.strftime("%F").to_string(),
        AttrType::Time => now.strftime("%T").to_string(),
        AttrType::Bytes => String::new(),
        AttrType::List(_) => "[]".into(),
        AttrType::Object(_) => "{}".into(),
        AttrType::Uuid => uuid::Uuid::nil().to_string(),
        AttrType::Json => "null".into(),
        AttrType::OneOf(words) => words.first().cloned().unwrap_or_default(),
    }
}
