//! The property `values`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::flow::Name;
use crate::flow::read::Here;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Function {
    Count,
    Sum,
    Min,
    Max,
    Mean,
    First,
    Last,
    Distinct,
}

#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "Written", inline)]
pub(super) struct Aggregate {
    pub function: Function,
    /// `None` for the count of all records.
    pub field: Option<Name>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "it only describes the two forms for the schema")]
enum Written {
    Word(Word),
    OfField(OfField),
}

#[derive(JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
#[expect(dead_code, reason = "it only describes the word for the schema")]
enum Word {
    /// The number of records.
    Count,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum OfField {
    /// The number of records in which the field has a value.
    Count(Name),
    /// The exact sum.
    Sum(Name),
    /// The least value.
    Min(Name),
    /// The greatest value.
    Max(Name),
    /// The average, as a `float`.
    Mean(Name),
    /// The value with the earliest time.
    First(Name),
    /// The value with the latest time.
    Last(Name),
    /// The exact number of different values.
    Distinct(Name),
}

impl<'de> Deserialize<'de> for Aggregate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        if here.entries().len() != 1 {
            let is_count = |text: &str| if text == "count" { Ok(()) } else { Err(None) };
            here.parse("`count`, or one function of a field, such as `{sum: price}`", is_count);
            return Ok(Self { function: Function::Count, field: None });
        }
        let (function, field) = match here.nested()? {
            OfField::Count(field) => (Function::Count, field),
            OfField::Sum(field) => (Function::Sum, field),
            OfField::Min(field) => (Function::Min, field),
            OfField::Max(field) => (Function::Max, field),
            OfField::Mean(field) => (Function::Mean, field),
            OfField::First(field) => (Function::First, field),
            OfField::Last(field) => (Function::Last, field),
            OfField::Distinct(field) => (Function::Distinct, field),
        };
        Ok(Self { function, field: Some(field) })
    }
}

/// As a flow writes it.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Min => "min",
            Self::Max => "max",
            Self::Mean => "mean",
            Self::First => "first",
            Self::Last => "last",
            Self::Distinct => "distinct",
        })
    }
}
