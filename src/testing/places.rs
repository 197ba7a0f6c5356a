//! The places in a flow at which a test can put FlowFiles in, or watch them.

use crate::check::{CheckedConnection, CheckedFlow};

/// A relationship of a processor, by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Outlet {
    pub processor: usize,
    pub relationship: usize,
}

impl Outlet {
    pub fn of(connection: &CheckedConnection) -> Self {
        Self { processor: connection.from, relationship: connection.relationship }
    }
}

/// A named input of a processor, by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Inlet {
    pub processor: usize,
    pub input: usize,
}

impl Inlet {
    pub fn connections(self, flow: &CheckedFlow) -> impl Iterator<Item = &CheckedConnection> {
        flow.connections().iter().filter(move |it| (it.to, it.input) == self.end())
    }

    fn end(self) -> (usize, Option<usize>) {
        (self.processor, Some(self.input))
    }
}

/// An input or an output of an instance of a sub-flow, by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Port {
    pub instance: usize,
    pub port: usize,
}

impl Port {
    /// The relationships whose FlowFiles pass it.
    pub fn fed_by(self, flow: &CheckedFlow) -> Vec<Outlet> {
        let all = flow.instances()[self.instance].ports[self.port].fed_by.iter();
        all.map(|&(processor, relationship)| Outlet { processor, relationship }).collect()
    }

    /// The processors that get those FlowFiles, each with its named input.
    pub fn feeds(self, flow: &CheckedFlow) -> &[(usize, Option<usize>)] {
        &flow.instances()[self.instance].ports[self.port].feeds
    }

    /// Whether a FlowFile at this port passes `probe` before any processor takes it.
    pub fn leads_to(self, probe: Probe, flow: &CheckedFlow) -> bool {
        let wanted = match probe {
            Probe::From(_) => return false,
            Probe::Into(processor) => return self.feeds(flow).iter().any(|it| it.0 == processor),
            Probe::Input(inlet) => return self.feeds(flow).contains(&inlet.end()),
            Probe::At(port) => port,
        };
        // The checker refuses two ways from a step to a port, so this visits no port twice.
        let mut waiting = vec![self];
        while let Some(port) = waiting.pop() {
            if port == wanted {
                return true;
            }
            let next = &flow.instances()[port.instance].ports[port.port].next_ports;
            waiting.extend(next.iter().filter_map(|name| Self::named(name, flow)));
        }
        false
    }

    fn named(full_name: &str, flow: &CheckedFlow) -> Option<Self> {
        let (instance, port) = full_name.split_once('.')?;
        let instance = flow.instances().iter().position(|it| it.name == instance)?;
        let port = flow.instances()[instance].ports.iter().position(|it| it.name == port)?;
        Some(Self { instance, port })
    }
}

/// Where FlowFiles can be put in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    From(Outlet),
    Input(Inlet),
    At(Port),
}

impl Entry {
    /// The relationships that could really have sent a FlowFile here.
    pub fn senders(self, flow: &CheckedFlow) -> Vec<Outlet> {
        match self {
            Self::From(outlet) => vec![outlet],
            Self::Input(inlet) => inlet.connections(flow).map(Outlet::of).collect(),
            Self::At(port) => port.fed_by(flow),
        }
    }

    /// The connections into which its FlowFiles go.
    pub fn connections(self, flow: &CheckedFlow) -> Vec<&CheckedConnection> {
        // All the senders of a port are connected to the same processors through it.
        let sender = self.senders(flow).first().copied();
        let is_behind = |connection: &CheckedConnection| match self {
            Self::From(_) => true,
            Self::Input(inlet) => (connection.to, connection.input) == inlet.end(),
            Self::At(port) => port.feeds(flow).contains(&(connection.to, connection.input)),
        };
        let all = flow.connections().iter();
        all.filter(|it| Some(Outlet::of(it)) == sender && is_behind(it)).collect()
    }

    /// Whether the FlowFiles that are put in here take the place of what the source `processor` makes.
    pub fn replaces(self, processor: usize, flow: &CheckedFlow) -> bool {
        match self {
            Self::From(outlet) => outlet.processor == processor,
            Self::Input(_) => false,
            Self::At(Port { instance, port }) => {
                let instance = &flow.instances()[instance];
                let rest = flow.processors()[processor].name.strip_prefix(&instance.name);
                !instance.ports[port].is_input && rest.is_some_and(|it| it.starts_with('/'))
            }
        }
    }

    /// Whether a FlowFile that is put in here passes `probe` before any processor takes it.
    pub fn leads_to(self, probe: Probe, flow: &CheckedFlow) -> bool {
        match self {
            Self::From(outlet) => probe.senders(flow).contains(&outlet),
            Self::Input(inlet) => {
                [Probe::Input(inlet), Probe::Into(inlet.processor)].contains(&probe)
            }
            Self::At(port) => port.leads_to(probe, flow),
        }
    }
}

/// Where FlowFiles can be watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Probe {
    From(Outlet),
    /// On all the connections into this processor.
    Into(usize),
    /// On all the connections into this input.
    Input(Inlet),
    At(Port),
}

impl Probe {
    /// The relationships whose FlowFiles pass it.
    pub fn senders(self, flow: &CheckedFlow) -> Vec<Outlet> {
        match self {
            Self::From(outlet) => vec![outlet],
            Self::Into(processor) => {
                flow.connections().iter().filter(|it| it.to == processor).map(Outlet::of).collect()
            }
            Self::Input(inlet) => inlet.connections(flow).map(Outlet::of).collect(),
            Self::At(port) => port.fed_by(flow),
        }
    }
}
