//! What a processor is: a typed [`Config`] that declares a [`Spec`] and builds a [`Processor`],
//! found by name in a [`Registry`].
//!
//! Three traits cover the processors that take FlowFiles. A [`Transform`] has no effect outside the
//! engine. A [`Remote`] calls out at least once, and a [`Sink`] delivers exactly once. A source
//! implements [`Processor`], and fills a [`Session`].

pub(crate) mod attempts;
pub(crate) mod backlog;
pub(crate) mod bins;
pub(crate) mod broker;
pub(crate) mod changes;
mod claims;
mod config;
pub(crate) mod conform;
mod crashes;
pub(crate) mod decompressor;
mod error;
mod fields;
pub(crate) mod formulas;
pub(crate) mod fragments;
mod inputs;
mod item;
pub(crate) mod json;
mod key;
pub(crate) mod lacking;
mod lines;
pub(crate) mod lookup;
pub(crate) mod notices;
pub(crate) mod records;
pub(crate) mod refused;
mod registry;
mod remote;
pub(crate) mod requests;
mod requirement;
mod runtime;
mod service;
pub(crate) mod session;
pub(crate) mod sink;
mod spec;
mod staging;
pub(crate) mod state;
mod storage;
pub(crate) mod text;
mod transform;
pub(crate) mod wiring;

pub(crate) use config::AnyConfig;
pub use config::Config;
pub(crate) use config::{Made, NextReply};
pub use error::{Error, Result};
pub(crate) use fields::{Derivation, FieldEffect};
pub use inputs::NamedInput;
pub(crate) use inputs::{ERROR_INPUT, input_label};
pub use item::Item;
pub use key::KeyPart;
pub(crate) use lines::Lines;
pub use records::{RecordItem, RecordTransform};
pub(crate) use registry::ProcessorType;
pub use registry::Registry;
pub(crate) use registry::ServiceType;
pub(crate) use remote::RemoteAdapter;
pub use remote::{Batch, BatchSize, Remote};
pub(crate) use requirement::Requirement;
pub(crate) use runtime::{Change, HOLDS_RECORDS};
pub use runtime::{Next, Opening, Processor, Route, Setup};
pub use service::{Service, ServiceConfig};
pub use session::Session;
pub use sink::{Delivery, Destination, Outcome, Planned, Sink};
pub(crate) use spec::{Answering, Copies, Cutting, Replies, Role, Start, Unconnected};
pub use spec::{Effect, Gives, Input, Relationship, Spec};
pub use storage::{LooseContent, Storage};
pub use transform::Transform;
