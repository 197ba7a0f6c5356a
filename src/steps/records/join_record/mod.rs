//! Pairs the records of two inputs by their keys.

mod clock;
mod held;
mod keys;
mod pairs;
mod step;
mod types;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use self::keys::{ComparableKeys, Keys};
use self::pairs::{Flattened, Shape};
use self::step::Join;
use crate::flow::words::counted;
use crate::flow::{Code, Diagnostic, Duration, Name};
use crate::model::{AttrType, ContentType, Fields};
use crate::processor::records::{self, RecordAdapter, Stateful};
use crate::processor::{
    Config, FieldEffect, KeyPart, NamedInput, Processor, Relationship, Route, Setup, Spec,
};
use crate::record::{Reader, Writer, is_identifier};

/// The names of the inputs. A *side* is an index into this.
const SIDES: [&str; 2] = ["left", "right"];
const UNMATCHED: [&str; 2] = ["unmatched_left", "unmatched_right"];

/// Pairs each record of the input `left` with every record of the input `right` that has the same key.
///
/// A pair is written as `{left: {...}, right: {...}}` as soon as its second record comes. CSV and Excel
/// get a column for each field, such as `left.amount`. A record that has found no partner after `within`
/// goes to `unmatched_left` or `unmatched_right`, and so does one whose key is null or absent. Under
/// `--once`, records wait until the input ends. The records wait on disk, so there can be any number.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JoinRecord {
    /// How to read the records. `right_reader` replaces it for the input `right`.
    reader: Reader,
    /// How to read the records of the input `right`, if they differ from those of `left`.
    right_reader: Option<Reader>,
    /// How to write the records. Its `columns`, such as `[left.id, right.amount]`, apply only to pairs.
    writer: Writer,
    /// The fields whose values must be equal. `right_key` replaces them for the input `right`.
    key: Vec<Name>,
    /// The fields of the key in the records of the input `right`, if they have other names there.
    right_key: Option<Vec<Name>>,
    /// How long a record waits for partners after it arrives. The time does not count while the engine
    /// is stopped, or while a partner may still be queued in the flow.
    within: Duration,
}

impl Config for JoinRecord {
    const TYPE: &str = "JoinRecord";
    const EXAMPLE: &str = r"
reader: {format: jsonl}
writer: {format: jsonl}
key: [order_id]
within: 1h
";

    fn describe(&self) -> Spec {
        let unmatched = |side: usize| {
            let new = Relationship::new(UNMATCHED[side]).from_input(side).starts_anew();
            new.with_records(&self.writer.without_columns()).blamed().dead_letter_by_default()
        };
        let input = |side: usize| {
            NamedInput::new(SIDES[side]).reads_records(self.reader(side), self.key(side))
        };
        let others = [unmatched(0), unmatched(1), records::invalid(), Relationship::original()];
        let mut spec = Spec::transform([self.pairs()].into_iter().chain(others));
        for (side, name) in SIDES.into_iter().enumerate() {
            spec = spec.gathers_input_by(name, self.key(side).iter().cloned().map(KeyPart::Field));
        }
        spec.named_inputs([input(0), input(1)])
    }

    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        let mut adapters = [0, 1].map(|side| self.adapter(side, setup));
        let read = adapters.each_ref().map(|adapter| adapter.fields.clone());
        let both = Fields::nested(SIDES.into_iter().zip(read.clone()));
        let effects = self.pairs().fields.unwrap_or_default();
        let pairs = FieldEffect::apply(&effects, &both, &|_| AttrType::String, &mut |_, _| {});
        for adapter in &mut adapters {
            adapter.written = vec![pairs.clone(), read[0].clone(), read[1].clone()];
        }
        let join = Join::new(Keys::new(&self, &read), Shape::of(&self.writer), self.within);
        Stateful::new(join, adapters.into())
    }

    fn mistakes(&self) -> Vec<Diagnostic> {
        let refuse = |message: String| Diagnostic::error(Code::BadValue, message);
        let mut mistakes = Vec::new();
        if self.key.is_empty() {
            mistakes.push(refuse("`key` must name at least one field".into()));
        } else if self.key(1).len() != self.key.len() {
            let [left, right] = [0, 1].map(|side| counted(self.key(side).len(), "field"));
            let message = format!("`key` has {left}, but `right_key` has {right}");
            mistakes.push(refuse(message).help("name the same fields, in the same order"));
        }
        let columns = self.writer.chosen().unwrap_or_default();
        if self.writer.gives() == ContentType::Avro
            && let Some(name) = columns.iter().find(|name| !is_identifier(name))
        {
            let message = format!("Avro cannot have a field called `{name}`");
            let help = "leave out `columns`, and choose and rename the fields in a later step";
            mistakes.push(refuse(message).at(name.span()).help(help));
        }
        if self.within.is_zero() {
            mistakes.push(refuse("`within` must be at least `1ms`".into()));
        }
        mistakes
    }
}

impl JoinRecord {
    fn reader(&self, side: usize) -> &Reader {
        self.right_reader.as_ref().filter(|_| side == 1).unwrap_or(&self.reader)
    }

    fn key(&self, side: usize) -> &[Name] {
        self.right_key.as_ref().filter(|_| side == 1).unwrap_or(&self.key)
    }

    fn pairs(&self) -> Relationship {
        let keys = ComparableKeys([0, 1].map(|side| self.key(side).to_vec()));
        let mut effects = vec![FieldEffect::Derive(Arc::new(keys))];
        if let Shape::Flat = Shape::of(&self.writer) {
            effects.push(FieldEffect::Derive(Arc::new(Flattened)));
        }
        Relationship::success().starts_anew().with_fields(effects).with_records(&self.writer)
    }

    /// Reads one side. A file's header must have the key, and the fields that the writer names.
    fn adapter(&self, side: usize, setup: &Setup) -> RecordAdapter {
        let prefix = format!("{}.", SIDES[side]);
        let columns = self.writer.chosen().unwrap_or_default().iter();
        let columns = columns.filter_map(|name| name.strip_prefix(&prefix)).map(Name::from);
        let needed = Vec::from_iter(self.key(side).iter().cloned().chain(columns));
        let writer = self.writer.without_columns();
        let outputs = [Relationship::SUCCESS, UNMATCHED[0], UNMATCHED[1]].map(Relationship::new);
        let spec = Spec::records(self.reader(side), &writer, outputs).reads_fields(&needed);
        RecordAdapter::new(self.reader(side), &writer, &spec, &setup.at(side))
    }
}

/// Where the records of `side` go that find no partner.
fn unmatched(side: usize) -> Route {
    Route(1 + side)
}
