//! Packs the columns that the queries read, on any thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrow_schema::{Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use indexmap::IndexMap;

use super::kernel;
use super::table::{self, HIDDEN, ROW};
use super::typing::Use;
use crate::expr::FieldPath;
use crate::flow::words::quoted;
use crate::model::{AttrType, Digits};
use crate::record::Record;
use crate::record::arrow::{Packer, field_of};

pub(super) struct Loader {
    pub schema: SchemaRef,
    /// The field that each column is made from.
    paths: Vec<FieldPath>,
    packer: Packer,
    checks: Vec<Check>,
}

/// A text column that a query uses as another type.
struct Check {
    path: FieldPath,
    used: Use,
    /// The most digits so far.
    whole: AtomicU32,
    fraction: AtomicU32,
}

impl Loader {
    pub fn new<'p>(
        plans: impl Iterator<Item = &'p LogicalPlan>,
        uses: impl Iterator<Item = (String, Use)>,
    ) -> Result<Self> {
        let mut fields = IndexMap::<String, Field>::new();
        for plan in plans {
            plan.apply_with_subqueries(|node| {
                if let LogicalPlan::TableScan(scan) = node
                    && table::is_scanned_by(scan)
                {
                    let read = scan.projected_schema.fields().iter().filter(|it| it.name() != ROW);
                    fields.extend(read.map(|field| (field.name().clone(), Field::clone(field))));
                }
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        let mut paths = Vec::new();
        for (name, field) in &mut fields {
            if name.ends_with(HIDDEN) {
                *field = field_of(name, &AttrType::Json);
            }
            paths.push(FieldPath::dotted(name.trim_end_matches(HIDDEN)));
        }
        let schema = Arc::new(Schema::new(Vec::from_iter(fields.into_values())));
        let check = |(name, used): (String, Use)| Check {
            path: FieldPath::dotted(&name),
            used,
            whole: 0.into(),
            fraction: 0.into(),
        };
        Ok(Self {
            packer: Packer::new(schema.fields()),
            schema,
            paths,
            checks: uses.map(check).collect(),
        })
    }

    /// Appends the packed row of `record`, or says why the record is invalid.
    pub fn pack(&self, record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
        self.checks.iter().try_for_each(|check| check.apply(record))?;
        let values = self.paths.iter().map(|path| record.get(path));
        self.packer.push(values, out).map_err(|misfit| misfit.to_string())
    }

    /// The most digits in each text column that is used as numbers.
    pub fn digits(&self) -> IndexMap<String, Digits> {
        let digits = |check: &Check| {
            let digits =
                Digits { whole: check.whole.load(Relaxed), fraction: check.fraction.load(Relaxed) };
            (check.path.name.clone(), digits)
        };
        self.checks.iter().filter(|check| check.used == Use::Number).map(digits).collect()
    }
}

impl Check {
    #[inline]
    fn apply(&self, record: &Record) -> Result<(), String> {
        let value = record.get(&self.path);
        let text = value.text.trim();
        if text.is_empty() || !value.kind.has_value() {
            return Ok(());
        }
        let (is_right, wanted, ty) = match self.used {
            Use::Number => (
                kernel::read_number(text).inspect(|it| self.measure(*it)).is_some(),
                "a number",
                "decimal",
            ),
            Use::Float => (text.parse::<f64>().is_ok(), "a number", "float"),
            Use::Moment => (kernel::read_moment(text).is_some(), "a date or a time", "timestamp"),
            Use::Bool => (kernel::read_bool(text).is_some(), "true or false", "bool"),
        };
        if is_right {
            return Ok(());
        }
        let name = &self.path.name;
        if let Some(moment) = kernel::read_moment(text) {
            let ty = if moment.has_time { "timestamp" } else { "date" };
            return Err(format!(
                "`{name}` is {}, but a query uses the field as {wanted}; to compute with times, \
                 declare `{name}: {ty}` in `fields`, or use `CAST`",
                quoted(text)
            ));
        }
        Err(format!(
            "`{name}` is {}, but a query uses the field as {wanted}; if that text means no value, \
             list it in the reader's `nulls`, and for another notation declare `{name}: {ty}` in `fields`",
            quoted(text)
        ))
    }

    fn measure(&self, digits: Digits) {
        for (most, count) in [(&self.whole, digits.whole), (&self.fraction, digits.fraction)] {
            // A write for each record would make the threads wait for one another.
            if count > most.load(Relaxed) {
                most.fetch_max(count, Relaxed);
            }
        }
    }
}
