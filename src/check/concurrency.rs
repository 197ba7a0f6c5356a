//! Finds a `concurrency` that its processor would ignore.

use super::graph::Graph;
use super::steps::attribute_severity;
use crate::flow::{Code, Diagnostic};
use crate::model::Fields;
use crate::processor::{Cutting, Setup};

pub(super) fn check(graph: &Graph) {
    for step in graph.steps.iter().filter(|step| step.sure) {
        let Some(known) = &step.known else { continue };
        let Some(concurrency) = &step.written.concurrency else { continue };
        let setup = Setup {
            input_types: &|_| None,
            input_content: &|| None,
            fields: &Fields::default(),
            cutting: Cutting::default(),
        };
        if concurrency.get() > 1 && !known.config.clone().processor(&setup).uses_concurrency() {
            let message = format!("`concurrency` does nothing for `{}`", step.name);
            let finding = Diagnostic::new(attribute_severity(graph.cx), Code::BadValue, message)
                .at(concurrency.span())
                .label(format!("{} works on one batch at a time", known.type_name))
                .help("remove `concurrency`");
            graph.cx.report(finding);
        }
    }
}
