//! What Parquet or Avro says of a column, beyond what Arrow's type can say.
//!
//! A note travels in the metadata of the column's field, so that a writer can say the same. Notes
//! are never written to a file.

use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};

const KEY: &str = "flowfile:note";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::record) enum Note {
    Int96,
    /// Parquet's `INTERVAL` or Avro's `duration`.
    Interval,
    /// A time of day in UTC.
    UtcTime,
    /// A timestamp with only Parquet's older annotation, which some readers take to have no zone.
    OldTimestamp,
    ParquetEnum,
    /// The texts of an ordered dictionary, from the lowest to the highest.
    Categories(Vec<String>),
    Bson,
    Geometry {
        crs: Option<String>,
    },
    Geography {
        crs: Option<String>,
        algorithm: Option<usize>,
    },
    /// The struct that this is the first member of is a variant.
    Variant {
        version: Option<i8>,
    },
    AvroEnum {
        name: String,
        symbols: Vec<String>,
    },
    /// The name of a `record` or a `fixed`.
    AvroName(String),
}

impl Note {
    /// The note on `field`, unless the field has had another type since. A query can change that.
    pub fn of(field: &Field) -> Option<Self> {
        let note = serde_json::from_str(field.metadata().get(KEY)?).ok()?;
        match (&note, super::plain(field.data_type())) {
            (Self::Int96 | Self::OldTimestamp, DataType::Timestamp(_, Some(_)))
            | (Self::Interval, DataType::Interval(_))
            | (Self::UtcTime, DataType::Time32(_) | DataType::Time64(_))
            | (Self::ParquetEnum | Self::Categories(_) | Self::AvroEnum { .. }, DataType::Utf8)
            | (Self::Bson | Self::Variant { .. }, DataType::Binary)
            | (Self::Geometry { .. } | Self::Geography { .. }, DataType::Binary)
            | (Self::AvroName(_), DataType::Struct(_) | DataType::FixedSizeBinary(_)) => Some(note),
            _ => None,
        }
    }

    pub fn put_on(&self, mut field: Field) -> Field {
        field.metadata_mut().insert(KEY, serde_json::json!(self).to_string());
        field
    }

    /// `field` without its own note.
    pub fn take_off(mut field: Field) -> Field {
        field.metadata_mut().remove(KEY);
        field
    }
}
