//! Finds a `concurrency` that its processor would ignore.

use super::graph::Graph;
use super::steps::attribute_severity;
use crate::flow::{Code, Diagnostic};
use crate::model::Fields;
use crate::processor::{Cutting, Setup};

pub(super) fn check(graph: &Graph) {
    for step in graph.steps.iter().filter(|step| step.sure) {
        let Some((known, concurrency)) = step.known.as_ref().zip(step.written.concurrency.as_ref())
        else {
            continue;
        };
        let setup = Setup {
            input_types: &|_| None,
            input_content: &|| None,
            fields: &Fields::default(),
            cutting: Cutting::default(),
        };
        if concurrency.get() > 1 && !known.config.clone().processor(&setup).uses_concurrency() {
            let name = step.name;
            let kind = known.type_name;
            let message = format!("`concurrency` does nothing for `{name}`");
            let finding = Diagnostic::new(attribute_severity(graph.cx), Code::BadValue, message)
                .at(concurrency.span())
                .label(format!("{kind} works on one batch at a time"))
                .help("remove `concurrency`");
            graph.cx.report(finding);
        }
    }
}
