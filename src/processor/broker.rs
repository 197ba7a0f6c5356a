//! A service that lets several engines run one flow: it carries a connection's FlowFiles between
//! them (`via`), and lets them take turns at a source (`lease`).
//!
//! The engine makes ordinary processors of both, and knows no more of a broker than this.

use std::sync::Arc;

use super::{Processor, Requirement, Session};
use crate::flow::BackPressure;

pub(crate) trait Broker: Send + Sync {
    /// A sink that hands FlowFiles to the broker, and a source that takes those of any engine from it.
    fn ends(self: Arc<Self>, connection: ViaConnection) -> [Builder; 2];

    /// Runs `source`, which is not open yet, only while this engine holds its lease.
    fn leased(
        self: Arc<Self>,
        lease: SourceLease,
        source: Box<dyn Processor>,
    ) -> Box<dyn Processor>;
}

/// Makes a running part, with no I/O.
pub(crate) type Builder = Box<dyn Fn() -> Box<dyn Processor> + Send + Sync>;

/// A connection that goes through a broker.
#[derive(Debug)]
pub(crate) struct ViaConnection {
    /// What the flow calls the broker.
    pub service: String,
    /// What all engines know it by: the flow, the processor and relationship that feed it, and the
    /// processor that takes from it.
    pub identity: [String; 4],
    /// The attributes whose equal values go to one engine.
    pub by: Option<Vec<String>>,
    /// How much the broker may hold.
    pub limit: Option<BackPressure>,
    /// What is checked on receipt, since the sender may run another version of the flow.
    pub expects: Vec<Requirement>,
    /// It is no longer in the flow, and only its receiver runs.
    pub is_left: bool,
}

impl ViaConnection {
    /// The key in a receiver's state by which the engine remembers that the broker may hold
    /// FlowFiles. If the connection [is left](Self::is_left), its receiver removes the key once the
    /// broker holds no more.
    pub const KEY: &str = "crossing";
    /// The key in a receiver's state that tells `status` which partitions this engine has, as text.
    pub const PARTITIONS_KEY: &str = "partitions";
}

impl Session<'_> {
    /// Whether `--once` is ending, and the steps before this one will pass on no more FlowFiles.
    pub(crate) fn is_finishing(&self) -> bool {
        self.limits.finishing
    }
}

/// A source that runs on one engine at a time.
#[derive(Clone)]
pub(crate) struct SourceLease {
    /// What the flow calls the broker.
    pub service: String,
    pub flow: String,
    pub processor: String,
    pub was: Option<String>,
    pub type_name: &'static str,
}
