//! The columns of an output: every field of any record, in a kind that holds all its values.
//!
//! That is found by going through all the records, so it does not depend on which come first.

use std::io;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::model::Fields;
use crate::record::layout::check_width;
use crate::record::{Kind, Layout, Record, unfit};

#[derive(Clone, Debug, Default)]
pub(crate) struct Columns {
    columns: IndexMap<String, Seen>,
    /// Whether the names are settled, and any other field is left out.
    pub(super) is_fixed: bool,
    /// The layout of the last record, and the column for each of its fields.
    last: Option<(Arc<Layout>, Vec<Option<usize>>)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    kind: Kind,
    /// Whether some value has digits that a 64-bit float, or a time in microseconds, would lose.
    is_too_precise: bool,
}

impl Columns {
    pub fn fixed<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let columns = names.map(|name| (name.into(), Seen::default())).collect();
        Self { columns, is_fixed: true, last: None }
    }

    /// Each name, with a kind that is `Text` where no other holds every value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Kind)> {
        self.columns.iter().map(|(name, seen)| match seen.kind {
            Kind::Decimal | Kind::Timestamp if seen.is_too_precise => (name.as_str(), Kind::Text),
            Kind::Absent | Kind::Null => (name.as_str(), Kind::Text),
            kind => (name.as_str(), kind),
        })
    }

    /// Each name, with the kind that its values have in common.
    pub fn seen(&self) -> impl Iterator<Item = (&str, Kind)> {
        self.columns.iter().map(|(name, seen)| (name.as_str(), seen.kind))
    }

    /// Adds or widens columns, so that `record` fits.
    pub fn see(&mut self, record: &Record) -> io::Result<()> {
        let layout = record.layout();
        let (layout, places) = match self.last.take() {
            Some(last) if Arc::ptr_eq(&last.0, layout) => last,
            _ => {
                let places = layout.names().map(|name| self.place(name));
                (layout.clone(), places.collect::<io::Result<_>>()?)
            }
        };
        for (place, cell) in places.iter().zip(&record.cells) {
            let is_too_precise = match cell.kind {
                Kind::Int | Kind::Decimal => !fits_float(record.text(&cell.text)),
                Kind::Timestamp => micros(record.text(&cell.text)).is_none(),
                _ => false,
            };
            if let Some(place) = place {
                self.columns[*place].widen(Seen { kind: cell.kind, is_too_precise });
            }
        }
        self.last = Some((layout, places));
        Ok(())
    }

    /// The same for every record that `later` has seen.
    pub fn absorb(&mut self, later: &Self) -> io::Result<()> {
        for (name, seen) in &later.columns {
            if let Some(place) = self.place(name)? {
                self.columns[place].widen(*seen);
            }
        }
        Ok(())
    }

    /// Takes the declared type for each column that had no values. A file with an empty column, or
    /// with no records, then has the same schema as the other files.
    pub fn settle(&mut self, known: &Fields) {
        if self.columns.is_empty() {
            self.columns.extend(known.iter().map(|(name, _)| (name.into(), Seen::default())));
        }
        for (name, seen) in self.columns.iter_mut().filter(|(_, seen)| !seen.kind.has_value()) {
            seen.kind = known.named(name).map_or(seen.kind, |field| Kind::of(&field.ty));
        }
    }

    fn place(&mut self, name: &str) -> io::Result<Option<usize>> {
        let found = self.columns.get_index_of(name);
        if found.is_some() || self.is_fixed {
            return Ok(found);
        }
        check_width(self.columns.len() + 1)
            .map_err(|why| unfit(format!("among all the records, {why}")))?;
        Ok(Some(self.columns.insert_full(name.into(), Seen::default()).0))
    }
}

impl Seen {
    fn widen(&mut self, other: Self) {
        self.is_too_precise |= other.is_too_precise;
        self.kind = match (self.kind, other.kind) {
            (ours, Kind::Absent | Kind::Null) => ours,
            (Kind::Absent | Kind::Null, theirs) => theirs,
            (Kind::Int, Kind::Decimal) | (Kind::Decimal, Kind::Int) => Kind::Decimal,
            (ours, theirs) if ours == theirs => ours,
            _ => Kind::Text,
        };
    }
}

/// The microseconds since 1970 that a timestamp is, if it is no finer than that.
pub(super) fn micros(timestamp: &str) -> Option<i64> {
    let time: jiff::Timestamp = timestamp.parse().ok()?;
    (time.subsec_nanosecond() % 1000 == 0).then(|| time.as_microsecond())
}

/// Whether the number comes back from a 64-bit float with the same significant digits.
fn fits_float(number: &str) -> bool {
    if number.len() <= f64::DIGITS as usize && !number.contains(['e', 'E']) {
        return true;
    }
    let significant = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['+', '-', '.'], "").trim_matches('0').to_owned()
    };
    let digits = significant(number);
    // Programs print a float either as briefly as they can, or to 17 digits.
    let is_same =
        |x: f64| [format!("{x:e}"), format!("{x:.16e}")].iter().any(|it| significant(it) == digits);
    number.parse().is_ok_and(|x: f64| x.is_finite() && is_same(x))
}
