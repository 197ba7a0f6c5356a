//! The names of queues. The store knows nothing else of what a queue is for.

use std::fmt;

use crate::processor::bins::{ALL_QUEUES, holds_bins};
use crate::processor::input_label;

/// A queue's name, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueName<'a> {
    pub flow: &'a str,
    /// The processor that puts FlowFiles in it.
    pub from: &'a str,
    pub kind: QueueKind<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum QueueKind<'a> {
    /// `FLOW/FROM.RELATIONSHIP:TO`, with `.INPUT` after it if `to` has named inputs.
    Connection { relationship: &'a str, to: &'a str, input: Option<&'a str> },
    /// `FLOW/PROCESSOR.failure`.
    DeadLetters,
    /// `FLOW/PROCESSOR[NAME]`: a bin, or a sink's outbox.
    Own(&'a str),
}

impl<'a> QueueName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (flow, rest) = name.split_once('/')?;
        let (from, kind) = if let Some((start, to)) = rest.rsplit_once(':') {
            let (from, relationship) = start.split_once('.')?;
            let (to, input) = to.split_once('.').map_or((to, None), |(to, it)| (to, Some(it)));
            (from, QueueKind::Connection { relationship, to, input })
        } else if let Some(from) = rest.strip_suffix(".failure") {
            (from, QueueKind::DeadLetters)
        } else {
            let (from, own) = rest.strip_suffix(']')?.rsplit_once('[')?;
            (from, QueueKind::Own(own))
        };
        Some(Self { flow, from, kind })
    }

    /// The processor that a connection leads to.
    pub fn to(self) -> Option<&'a str> {
        match self.kind {
            QueueKind::Connection { to, .. } => Some(to),
            _ => None,
        }
    }

    /// The named input that a connection leads to.
    pub fn input(self) -> Option<&'a str> {
        match self.kind {
            QueueKind::Connection { input, .. } => input,
            _ => None,
        }
    }

    /// The name under which the queue `name` is shown. A processor's bins are shown as one queue.
    pub fn shown(name: &'a str) -> String {
        match Self::parse(name) {
            Some(bin @ Self { kind: QueueKind::Own(own), .. }) if holds_bins(own) => {
                Self { kind: QueueKind::Own(ALL_QUEUES), ..bin }.to_string()
            }
            _ => name.into(),
        }
    }

    pub fn is_dead_letters(name: &'a str) -> bool {
        Self::parse(name).is_some_and(|name| name.kind == QueueKind::DeadLetters)
    }
}

impl fmt::Display for QueueName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.flow, self.from)?;
        match self.kind {
            QueueKind::Connection { relationship, to, input } => {
                write!(f, ".{relationship}:{}", input_label(to, input))
            }
            QueueKind::DeadLetters => f.write_str(".failure"),
            QueueKind::Own(name) => write!(f, "[{name}]"),
        }
    }
}
