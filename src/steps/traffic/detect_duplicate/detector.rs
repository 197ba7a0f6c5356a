//! The running part of DetectDuplicate, for FlowFiles and for records.

use super::DetectDuplicate;
use super::migration::Migration;
use super::seen::{Limits, Seen};
use crate::expr::Context;
use crate::flow::Template;
use crate::flow::words::listed;
use crate::processor::records::{KeyFields, Records, StatefulStep, Turn, Verdict};
use crate::processor::state::{State, from_json, to_json};
use crate::processor::{Error, Next, Processor, Result, Route, Session};
use crate::record::Record;
use crate::steps::traffic::key::{KeyHash, eval_key, hash_key};

const NEW: Route = Route(0);
const DUPLICATE: Route = Route(1);
/// The most FlowFiles in one transaction. It deletes as many forgotten keys, and so keeps up.
const KEYS_AT_ONCE: usize = 10_000;
/// The entry of the state that says which fields the keys are made of, if they are.
const FIELDS: &[u8] = b"fields";

pub(super) struct Detector {
    key: Template,
    /// If it is set, `key` is not used.
    fields: Option<KeyFields>,
    /// Why a record has no key, if `fields` is set.
    no_value: String,
    limits: Limits,
    migration: Migration,
}

impl Detector {
    pub fn new(config: &DetectDuplicate, fields: Option<KeyFields>) -> Self {
        let limits = Limits {
            max_age: config.max_age.map(|age| age.as_millis().try_into().unwrap_or(i64::MAX)),
            max_count: config.max_count.map(|count| count.get().try_into().unwrap_or(i64::MAX)),
        };
        let names = listed(config.fields.iter().flatten(), "or");
        Self {
            key: config.key.clone().unwrap_or_else(|| Template::fixed("")),
            fields,
            no_value: format!("the record has no key, since {names} is null or absent"),
            limits,
            migration: Migration::new(),
        }
    }

    /// Fails if the stored keys were made of other fields, and so cannot be compared with new ones.
    fn check_fields(&self, state: &State) -> Result<()> {
        let stored = state.get(FIELDS)?.map(|json| from_json::<String>(&json)).transpose()?;
        let wanted = self.fields.as_ref().map(KeyFields::describe);
        if stored == wanted || !(Seen::is_used(state)? || Migration::is_needed(state)) {
            return Ok(());
        }
        let [stored, wanted] = [stored, wanted]
            .map(|fields| fields.map_or("`key`".into(), |fields| format!("the fields ({fields})")));
        Err(Error::Denied(format!(
            "the stored keys come from {stored}, but the step now compares {wanted}; \
             undo that edit, or forget the keys with `flowfile state reset`"
        )))
    }

    fn hash_of(&self, context: &Context) -> Result<KeyHash> {
        Ok(hash_key(eval_key(&self.key, context)?.as_bytes()))
    }
}

fn route(is_new: bool) -> Route {
    if is_new { NEW } else { DUPLICATE }
}

impl Processor for Detector {
    fn load(&mut self, session: &Session) -> Result<()> {
        self.check_fields(session.keyed_ref())
    }

    fn run(&mut self, session: &mut Session) -> Result<Next> {
        if self.migration.convert_some(session.keyed())? {
            return Ok(Next::Now);
        }
        let now = session.now();
        let mut seen = Seen::open(session.keyed(), self.limits, now)?;
        session.pass_each(KEYS_AT_ONCE, |_, context, state| {
            Ok(Some(route(seen.insert(state, self.hash_of(context)?, now)?)))
        })?;
        let has_more = seen.delete_forgotten(session.keyed(), KEYS_AT_ONCE)?;
        seen.save(session.keyed())?;
        Ok(if has_more { Next::Now } else { Next::Idle })
    }
}

impl StatefulStep for Detector {
    fn load(&mut self, state: &State) -> Result<()> {
        self.check_fields(state)
    }

    fn read(&mut self, records: Records, turn: &mut Turn) -> Result<()> {
        let is_first = !Seen::is_used(turn.state)?;
        let mut seen = Seen::open(turn.state, self.limits, turn.now)?;
        let context = records.context();
        let mut key = Vec::new();
        records.each(|record: &Record, place| {
            key.clear();
            let hash = match &self.fields {
                Some(fields) if fields.push(record, &mut key) => hash_key(&key),
                Some(_) => return Err(Error::bad_data(&self.no_value)),
                None => self.hash_of(&context.with_record(record, place))?,
            };
            Ok(Verdict::Pass(route(seen.insert(turn.state, hash, turn.now)?)))
        })?;
        seen.save(turn.state)?;
        match &self.fields {
            Some(fields) if is_first && Seen::is_used(turn.state)? => {
                turn.state.set(FIELDS, to_json(&fields.describe()))
            }
            _ => Ok(()),
        }
    }

    fn fire(&mut self, turn: &mut Turn) -> Result<Next> {
        if self.migration.convert_some(turn.state)? {
            return Ok(Next::Now);
        }
        let mut seen = Seen::open(turn.state, self.limits, turn.now)?;
        let has_more = seen.delete_forgotten(turn.state, KEYS_AT_ONCE)?;
        seen.save(turn.state)?;
        Ok(if has_more { Next::Now } else { Next::Idle })
    }
}
