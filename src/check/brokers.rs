//! The services that `via` and `lease` name.

use std::sync::Arc;

use super::graph::Step;
use crate::flow::{Code, Definition, Diagnostic, Fingerprint};
use crate::processor::Registry;
use crate::processor::broker::Broker;

/// A service that is a broker, whether or not anything names it.
#[derive(Clone)]
pub(crate) struct CheckedBroker {
    pub name: String,
    pub fingerprint: Fingerprint,
    pub broker: Arc<dyn Broker>,
}

/// Checks each `via` and `lease`, and gives the flow's brokers.
pub(super) fn resolve(
    definition: &Definition,
    registry: &Registry,
    steps: &[Step],
) -> Vec<CheckedBroker> {
    let cx = &*definition.root.cx;
    let kind = registry.services().find(|it| it.broker.is_some());
    let wanted = kind.map_or("broker", |it| it.name);
    let definitions = definition.all();
    let connections = definitions.iter().flat_map(|it| &it.flow.connections);
    for via in connections.filter_map(|it| it.via.as_ref()) {
        via.find(wanted);
    }
    for step in steps {
        let Some(lease) = &step.written.lease else { continue };
        lease.find(wanted);
        if step.known.is_some() && !step.is_source() {
            let message = format!("`{}` is not a source, so it cannot have a `lease`", step.name);
            let help = "to share this processor's work among engines, add `via` to its incoming connection";
            cx.report(Diagnostic::error(Code::BadValue, message).at(lease.name.span()).help(help));
        }
    }
    let mut brokers = Vec::new();
    for cx in definitions.iter().map(|it| &it.root.cx) {
        brokers.extend(cx.services.borrow().iter().filter_map(|(name, declared)| {
            let broker = kind?.broker?(declared.config.clone()?)?;
            let name = format!("{}{name}", cx.prefix);
            Some(CheckedBroker { name, fingerprint: declared.fingerprint, broker })
        }));
    }
    brokers
}
