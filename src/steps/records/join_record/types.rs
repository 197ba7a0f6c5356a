//! Keeps the column types that Parquet, Avro or a database gave, for as long as their records wait.
//!
//! They are stored under the key `types`, as JSON.

use serde::{Deserialize, Serialize};

use super::SIDES;
use super::pairs::Shape;
use crate::model::AttrType;
use crate::processor::Result;
use crate::processor::state::{State, from_json, to_json, unreadable};
use crate::record::{Column, Schema};

const KEY: &[u8] = b"types";

/// For each side. `None` until it has given a FlowFile.
#[derive(Default)]
pub(super) struct Types([Option<Schema>; 2]);

#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    /// As in the attribute `record.schema`.
    columns: String,
    is_complete: bool,
}

impl Stored {
    fn of(schema: &Schema) -> Result<Self> {
        let columns = schema.to_attribute();
        let named = Schema::from_attribute(&columns).map_err(unreadable)?.columns.len();
        Ok(Self { columns, is_complete: schema.is_complete && named == schema.columns.len() })
    }

    fn schema(&self) -> Result<Schema> {
        let schema = Schema::from_attribute(&self.columns).map_err(unreadable)?;
        Ok(Schema { is_complete: self.is_complete, ..schema })
    }
}

impl Types {
    pub fn load(state: &State) -> Result<Self> {
        let Some(bytes) = state.get(KEY)? else { return Ok(Self::default()) };
        let [left, right]: [Option<Stored>; 2] = from_json(&bytes)?;
        let schema = |stored: Option<Stored>| stored.map(|it| it.schema()).transpose();
        Ok(Self([schema(left)?, schema(right)?]))
    }

    /// For a join that holds no record.
    pub fn forget(state: &mut State) -> Result<()> {
        state.remove(KEY)
    }

    /// Makes the types of `side` hold for a FlowFile with the `given` ones too.
    pub fn add(&mut self, state: &mut State, side: usize, given: Option<Schema>) -> Result<()> {
        // Without given types, there is nothing to keep but that the side's columns are unknown.
        if given.is_none() && self.0[side].as_ref().is_some_and(|it| it.columns.is_empty()) {
            return Ok(());
        }
        let mut schema = Stored::of(&given.unwrap_or_default())?.schema()?;
        if let Some(mut earlier) = self.0[side].clone() {
            earlier.merge(&schema);
            schema = earlier;
        }
        if self.0[side].as_ref() == Some(&schema) {
            return Ok(());
        }
        self.0[side] = Some(schema);
        let stored = |side: usize| self.0[side].as_ref().map(Stored::of).transpose();
        state.set(KEY, to_json(&[stored(0)?, stored(1)?]))
    }

    /// The schema of the records of one side.
    pub fn of_side(&self, side: usize) -> Schema {
        let typed = self.0[side].clone().filter(|schema| !schema.columns.is_empty());
        typed.unwrap_or(Schema { nests: true, ..Schema::default() })
    }

    pub fn of_pairs(&self, shape: &Shape) -> Schema {
        let mut pairs = Schema { nests: matches!(shape, Shape::Nested), ..Schema::default() };
        for (side, outer) in SIDES.into_iter().enumerate() {
            let Schema { columns, is_complete, .. } = self.of_side(side);
            let columns = columns.into_iter();
            if !pairs.nests {
                pairs.columns.extend(columns.map(|(name, it)| (format!("{outer}.{name}"), it)));
            } else if is_complete {
                let members = columns.map(|(name, column)| (name, column.ty)).collect();
                pairs.columns.insert(outer.into(), Column::of(AttrType::Object(members)));
            }
        }
        Schema { is_given: !pairs.columns.is_empty(), ..pairs }
    }
}
