//! The source step that a flow's `on_failure` stands for.

use std::sync::Arc;

use super::graph::{Known, Step};
use crate::flow::{Code, Definition, Diagnostic};
use crate::processor::AnyConfig;
use crate::processor::notices::NoticeSource;

/// The type of the step, which a flow cannot write.
const TYPE: &str = "OnFailure";

/// `None` if the flow has no `on_failure`, or after a finding.
pub(super) fn step(definition: &Definition) -> Option<Step<'_>> {
    let on_failure = definition.flow.on_failure.as_ref()?;
    let cx = &definition.root.cx;
    let name = &on_failure.name;
    if !cx.prefix.is_empty() || cx.flow.is_sub_flow.get() {
        let finding = Diagnostic::error(Code::BadUse, "a sub-flow cannot have `on_failure`")
            .at(name.span())
            .help("move it to the flow that uses this one, where it covers these steps too");
        cx.report(finding);
        return None;
    }
    if let Some((other, _)) = definition.flow.processors.get_key_value(name) {
        let message = "`on_failure` cannot be the name of a processor in a flow that has that key";
        let finding = Diagnostic::error(Code::DuplicateKey, message)
            .at(other.span())
            .related(name.span(), "this adds a step called `on_failure`")
            .help("rename the processor");
        cx.report(finding);
        return None;
    }
    let config = Arc::new(NoticeSource(on_failure.rules));
    let known = Known { type_name: TYPE, spec: config.spec(), config };
    Some(Step { entry: Some(&on_failure.here), ..Step::new(name, &on_failure.step, Some(known)) })
}
