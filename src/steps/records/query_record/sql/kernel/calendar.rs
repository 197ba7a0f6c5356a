//! `date_trunc` for any year. DataFusion's own works in nanoseconds, which end in the year 2262.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_cast::cast;
use arrow_schema::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Period {
    /// So many months, counted from the start of a year.
    Months(i8),
    /// So many microseconds, counted from the start of a Monday.
    Fixed(i64),
}

impl Period {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Fixed(7 * DAY),
            "day" => Self::Fixed(DAY),
            "hour" => Self::Fixed(3600 * SECOND),
            "minute" => Self::Fixed(60 * SECOND),
            "second" => Self::Fixed(SECOND),
            _ => return None,
        })
    }

    /// The start of the period that each of `moments` lies in. They are microseconds in UTC.
    pub(super) fn starts(self, moments: &ArrayRef) -> Result<ArrayRef> {
        let micros = cast(moments, &DataType::Int64)?;
        let too_late = || exec_datafusion_err!("`date_trunc` takes no year past 9999");
        let starts = micros
            .as_primitive::<Int64Type>()
            .try_unary::<_, Int64Type, _>(|it| self.start(it).ok_or_else(too_late))?;
        Ok(cast(&starts, moments.data_type())?)
    }

    fn start(self, micros: i64) -> Option<i64> {
        const FIRST_MONDAY: i64 = 4 * DAY;
        match self {
            Self::Fixed(length) => {
                micros.checked_sub(micros.checked_sub(FIRST_MONDAY)?.rem_euclid(length))
            }
            Self::Months(count) => {
                let moment = EPOCH.checked_add(SignedDuration::from_micros(micros)).ok()?;
                let month = moment.month() - (moment.month() - 1) % count;
                let start = date(moment.year(), month, 1).at(0, 0, 0, 0);
                start.duration_since(EPOCH).as_micros().try_into().ok()
            }
        }
    }
}
