//! NATS JetStream: the service, its source and its sink, and the broker behind `via` and `lease`.
//!
//! All of them speak JetStream's JSON API over a `link`, which is given up at the first fault. The
//! engine's own retry then makes another, so there is one way to recover and it is always in use.

mod consume;
mod consumer;
mod lease;
mod link;
mod publish;
mod pull;
mod service;
mod stream;
mod via;

pub(crate) use consume::ConsumeNats;
pub(crate) use publish::PublishNats;
pub(crate) use service::Nats;
