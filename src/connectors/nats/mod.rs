//! NATS JetStream: the service, its source and its sink, and the broker behind `via` and `lease`.
//!
//! All of them speak JetStream's JSON API over a `link`, which is dropped at the first error. The
//! engine's retry then connects again, so there is only one path of recovery.

mod bucket;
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
