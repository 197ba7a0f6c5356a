//! Holds FlowFiles until signals come for their keys.
//!
//! The FlowFiles wait in one queue of the processor's own, ordered by a number that each gets on
//! arrival. The state says which numbers wait for which key (`ledger`, `gate`). A signal changes only
//! the state: it marks a number as leaving. A later transaction takes the FlowFile out of the queue.

mod clock;
mod gate;
mod leaving;
mod ledger;
mod mover;
mod waiter;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::waiter::Waiter;
use super::key::constant_key;
use crate::flow::{Code, Diagnostic, Duration, Name, Template, defaults};
use crate::model::AttrType;
use crate::processor::{
    Config, Effect, Input, KeyPart, NamedInput, Processor, Relationship, Route, Setup, Spec,
};

const DATA: usize = 0;
const SIGNAL: usize = 1;
const INPUT_NAMES: [&str; 2] = ["data", "signal"];

const EXPIRED: Route = Route(1);
const ORIGINAL: Route = Route(2);

const KEY: &str = "wait.key";
/// Only a FlowFile that waits has this attribute.
const NUMBER: &str = "wait.number";

/// Holds each FlowFile from the input `data` until signals for its key come to the input `signal`.
///
/// This is NiFi's Wait and Notify in one step. A signal is any FlowFile, and may come before or after
/// the FlowFile that it releases. Once counted, it goes to `original`. FlowFiles with the same key are
/// released in their order of arrival.
///
/// FlowFiles wait on disk, in the queue `FLOW/STEP[waiting]`. Time in which the engine is down does not
/// count towards `expire_after`, and no FlowFile expires while signals are queued. `--once` leaves
/// FlowFiles waiting for the next run. It counts the time between runs too, and expires FlowFiles only
/// after it has read all signals. In a flow test, all FlowFiles that still wait at the end expire.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wait {
    /// What a FlowFile waits for. The text is kept in the attribute `wait.key`.
    key: Template,
    /// A signal counts for the FlowFiles whose `key` gives the same text as this. The default is `key`.
    signal_key: Option<Template>,
    /// How many signals a FlowFile waits for. An expression reads the FlowFile, not a signal.
    #[serde(default = "one")]
    count: Template,
    /// How many FlowFiles the signals release.
    #[serde(default)]
    release: Release,
    /// Attributes that a FlowFile gets from the signal that releases it.
    #[serde(default)]
    copy: Vec<Name>,
    /// A FlowFile goes to `expired` when it has waited this long.
    #[serde(default = "defaults::seconds::<600>")]
    expire_after: Duration,
    /// How long the signals of a key are kept while no FlowFile waits for that key, counted from the
    /// last signal. The default is `expire_after`.
    keep_signals: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Release {
    /// One FlowFile, which uses the signals up.
    #[default]
    One,
    /// Every FlowFile with the key, also those that come while the signals are kept.
    All,
}

fn one() -> Template {
    Template::fixed("1")
}

impl Config for Wait {
    const TYPE: &str = "Wait";
    const EXAMPLE: &str = r#"
key: "${filename}"
signal_key: "${filename:substringBeforeLast('.')}"
expire_after: 1h
"#;

    fn describe(&self) -> Spec {
        let from_data = |relationship: Relationship| {
            let number = Effect::Remove(NUMBER.into());
            relationship.from_input(DATA).sets(KEY, AttrType::String).with([number])
        };
        let copied = self.copy.iter().map(|name| Effect::Set(name.clone(), AttrType::String));
        let success = from_data(Relationship::success()).with(copied);
        let expired = from_data(Relationship::new("expired")).blamed().dead_letter_by_default();

        let help = "`count` is a number of signals; convert text with `:toNumber()`";
        let count = self.count.must_give(AttrType::Int, help.into());
        let data = NamedInput::new(INPUT_NAMES[DATA]).evaluates([&self.key, &count]);
        let copied = self.copy.iter().map(|name| Input::Required(name.clone(), AttrType::String));
        let signal = NamedInput::new(INPUT_NAMES[SIGNAL]).evaluates([self.signal_key()]);

        Spec::transform([success, expired, Relationship::original().from_input(SIGNAL)])
            .named_inputs([data, signal.reads(copied)])
            .gathers_input_by(INPUT_NAMES[DATA], [KeyPart::Template(self.key.clone())])
            .gathers_input_by(INPUT_NAMES[SIGNAL], [KeyPart::Template(self.signal_key().clone())])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        Box::new(Waiter::new(self, false))
    }

    /// A test's clock stands still, so no wait would end.
    fn build_for_test(self: Arc<Self>, _: &Setup) -> Option<Box<dyn Processor>> {
        Some(Box::new(Waiter::new(self, true)))
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let mut mistakes = crate::steps::repeats(&self.copy, "is listed twice");
        mistakes
            .extend(std::iter::once(&self.key).chain(&self.signal_key).filter_map(constant_key));
        if self.count.constant().is_some_and(|text| text.starts_with('-')) {
            let error = Diagnostic::error(Code::BadValue, "`count` cannot be negative");
            mistakes.push(error.at(self.count.span()));
        }
        mistakes
    }
}

impl Wait {
    fn signal_key(&self) -> &Template {
        self.signal_key.as_ref().unwrap_or(&self.key)
    }
}
