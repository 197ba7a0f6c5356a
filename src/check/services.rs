//! Reads each service as its type says, before any processor names it.

use crate::flow::services::Declared;
use crate::flow::words::{closest, listed, quoted};
use crate::flow::{Code, Definition, Diagnostic};
use crate::processor::Registry;

pub(super) fn declare(definition: &Definition, registry: &Registry) {
    let cx = &*definition.root.cx;
    for (name, written) in &definition.flow.services {
        let kind = written.kind.sure().and_then(|kind| {
            registry.service(kind).or_else(|| {
                let names = || registry.services().map(|it| it.name);
                let message = format!("there is no service type {}", quoted(kind));
                let finding = Diagnostic::error(Code::UnknownServiceType, message)
                    .at(written.kind.span())
                    .help(format!("the types are {}", listed(names(), "and")));
                cx.report(finding.suggest(closest(kind, names())));
                None
            })
        });
        let properties = definition.settings(name, &written.kind, written.properties.as_ref());
        // Properties in the wrong place have a finding, and are not also reported as missing.
        let is_misplaced = written.sure().is_none() && written.properties.is_none();
        let config = kind.and_then(|kind| cx.muted(is_misplaced, || (kind.read)(&properties)));
        let fingerprint = properties.fingerprint().and(&written.kind);
        let type_name = kind.map(|kind| kind.name);
        let declared = Declared { fingerprint, type_name, config, is_used: false };
        cx.services.borrow_mut().insert(name.clone(), declared);
    }
}
