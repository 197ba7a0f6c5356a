//! UpdateAttribute with `state`. It takes one FlowFile after another, since each reads what the
//! one before has stored.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::UpdateAttribute;
use super::cleanup::Cleanup;
use super::values::{self, Values};
use crate::flow::{Code, Diagnostic, Duration, Name, Template};
use crate::model::{AttrType, FlowFile};
use crate::processor::changes::Origin;
use crate::processor::{Error, KeyPart, Next, Processor, Result, Route, Session, Spec, conform};
use crate::steps::bad_name;
use crate::steps::traffic::key::{constant_key, eval_key};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StateConfig {
    /// The attributes of `set` that are kept, each with its first value. An expression reads the kept
    /// value as `${state.NAME}`. The first value gives it its type: `0` is an `int` and `0.0` a `decimal`.
    initial: IndexMap<Name, Template>,
    /// FlowFiles for which this gives the same text share their values. By default all FlowFiles do.
    key: Option<Template>,
    /// The values of a key go back to `initial` once no FlowFile has had that key for this long.
    max_age: Option<Duration>,
}

impl StateConfig {
    pub fn declare(&self, mut spec: Spec) -> Spec {
        for (name, initial) in &self.initial {
            spec = spec.owns(&read_as(name), type_of(initial));
        }
        spec.evaluates(&self.key).gathers_by(self.key.clone().map(KeyPart::Template))
    }

    /// If the attribute `name` is kept, its new `value` with the demand that it keeps its type.
    pub fn held_to_type(&self, name: &Name, value: &Template) -> Option<Template> {
        let initial = self.initial.get(name).filter(|initial| initial.is_sure())?;
        let help = format!(
            "`{name}` has the type of its value in `state.initial`; there, `0` is an `int`, \
             `0.0` a `decimal` and `''` a `string`"
        );
        Some(value.must_give(type_of(initial), help))
    }

    pub fn mistakes(&self, set: &IndexMap<Name, Template>) -> Vec<Diagnostic> {
        let mut mistakes = Vec::from_iter(self.key.as_ref().and_then(constant_key));
        let error = |message| Diagnostic::error(Code::BadValue, message);
        if self.initial.is_empty() {
            mistakes.push(error("`state.initial` must name at least one attribute to keep"));
        }
        for (name, initial) in &self.initial {
            if !set.contains_key(name) {
                mistakes.push(bad_name(name, "is in `state.initial`, but `set` gives it no value"));
            }
            if initial.constant().is_none() && initial.source().contains("${") {
                mistakes.push(error("a first value cannot have an expression").at(initial.span()));
            }
        }
        if let Some(key) = &self.key {
            let reads = key.typed(&|_| None).reads;
            if self.initial.keys().any(|name| reads.iter().any(|it| it.name == read_as(name))) {
                let message = "`key` chooses the kept values, so it cannot read them";
                mistakes.push(error(message).at(key.span()));
            }
        }
        mistakes
    }
}

/// The name by which expressions read the kept value of the attribute `name`.
fn read_as(name: &str) -> String {
    format!("state.{name}")
}

fn type_of(initial: &Template) -> AttrType {
    let is_timestamp = initial.constant().is_some_and(|text| AttrType::Timestamp.admits(text));
    if is_timestamp { AttrType::Timestamp } else { initial.typed(&|_| None).result }
}

/// One of the values that are kept.
struct Kept {
    name: Name,
    read_as: String,
    ty: AttrType,
    initial: String,
}

pub(super) struct Updater {
    config: Arc<UpdateAttribute>,
    key: Option<Template>,
    kept: Vec<Kept>,
    /// In milliseconds.
    max_age: Option<i64>,
    cleanup: Cleanup,
}

impl Updater {
    pub fn new(config: Arc<UpdateAttribute>, state: StateConfig) -> Self {
        let kept = state.initial.iter().map(|(name, initial)| Kept {
            name: name.clone(),
            read_as: read_as(name),
            ty: type_of(initial),
            initial: initial.constant().unwrap_or_default().to_owned(),
        });
        let max_age = state.max_age.map(|age| age.as_millis().try_into().unwrap_or(i64::MAX));
        Self { config, key: state.key, kept: kept.collect(), max_age, cleanup: Cleanup::default() }
    }

    /// Gives the FlowFile to send on. The state is changed last, so a failure leaves it as it was.
    fn update(&self, input: &FlowFile, session: &mut Session) -> Result<FlowFile> {
        let state_key = match &self.key {
            Some(key) => values::key_for(&eval_key(key, &session.context(input))?)?,
            None => values::ONLY_KEY.to_owned(),
        };
        let now = session.now();
        let mut values = match session.keyed().get(state_key.as_bytes())? {
            Some(bytes) => Values::parse(&state_key, &bytes)?,
            None => Values::default(),
        };
        if self.max_age.is_some_and(|max_age| values.is_older_than(max_age, now)) {
            values = Values::default();
        }

        let mut with_state = input.clone();
        for Kept { name, read_as, ty, initial } in &self.kept {
            let text = values.get(name).unwrap_or(initial.into());
            if !ty.admits(&text) {
                return Err(Error::BadData(format!(
                    "the stored `{name}` of `{state_key}` is not of type `{ty}`; \
                     change it with `flowfile state set`, or change its type in `state.initial`"
                )));
            }
            with_state.set(read_as, &text);
        }
        let mut output = input.clone();
        self.config.update(&mut output, &session.context(&with_state))?;
        session.check(&output, Route::SUCCESS)?;

        for Kept { name, ty, .. } in &self.kept {
            let text = output.get(name).unwrap_or_default();
            if !ty.admits(&text) {
                return Err(Error::BadData(format!(
                    "the new `{name}` is not of type `{ty}`, as its value in `state.initial` is"
                )));
            }
            values.set(name, &text, ty);
        }
        session.keyed().set(state_key.as_bytes(), values.into_json(now))?;
        Ok(output)
    }

    fn take_batch(&self, session: &mut Session) -> Result<()> {
        let Some((taken, from)) = session.take(session.room())? else { return Ok(()) };
        let mut used = 0;
        while used < taken.len() && (used == 0 || !session.limits.is_filled_by(&session.changes)) {
            let input = taken.get(used);
            let index = used as u32;
            if session.changes.admit(&from, input, index) {
                match self.update(input, session) {
                    Ok(output) => {
                        let route = Route::SUCCESS;
                        conform::assert_declared(session.wiring, Some(input), &output, route);
                        session.changes.send(output, route, Origin::input(index));
                    }
                    Err(Error::BadData(reason)) => {
                        session.changes.fail(input, Some(index), &reason)
                    }
                    Err(other) => return Err(other),
                }
                session.keyed().keep();
            }
            used += 1;
        }
        session.consume_input(taken, used);
        Ok(())
    }
}

impl Processor for Updater {
    fn load(&mut self, session: &Session) -> Result<()> {
        self.cleanup = Cleanup::load(session.keyed_ref())?;
        Ok(())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        self.take_batch(session)?;
        let now = session.now();
        match self.max_age.filter(|_| self.key.is_some()) {
            Some(max_age) => self.cleanup.run(session.keyed(), max_age, now),
            None => Ok(Next::Idle),
        }
    }
}
