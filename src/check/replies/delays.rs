//! Warnings about steps that can hold a request past its timeout, even in an idle engine.

use std::time::Duration;

use super::paths::Paths;
use crate::flow::{self, Code, Diagnostic, Schedule};

pub(super) fn report(paths: &Paths) {
    let steps = &paths.graph.steps;
    let timeouts = paths.listeners().filter_map(|it| Some(steps[it].spec()?.reply_timeout));
    // The input of a sub-flow has no timeout of its own.
    let Some(timeout) = timeouts.max().filter(|it| !it.is_zero()) else { return };
    for (number, step) in steps.iter().enumerate() {
        if !paths.owes_answer(number) || paths.is_opaque(number) || step.is_source() {
            continue;
        }
        let warn = |cause: &str, help: &str| {
            let name = step.name;
            let timeout = flow::Duration(timeout);
            let message = format!("a request can time out while `{name}` waits for {cause}");
            let finding = Diagnostic::warning(Code::LateAnswer, message)
                .at(name.span())
                .note(format!("the client gets 504 after {timeout}"))
                .help(format!("{help}, or answer before this step"));
            paths.graph.cx.report(finding);
        };
        let between_runs = match &step.written.schedule {
            None => Duration::ZERO,
            Some(Schedule::Every(interval)) => *interval,
            Some(Schedule::Cron(_)) => Duration::MAX,
        };
        if between_runs >= timeout {
            warn("its `schedule`", "remove the `schedule`");
        }
        if step.relationships().iter().any(|it| it.longest_wait >= timeout) {
            warn("its bin to fill", "set a shorter `max_age` than that");
        }
    }
}
