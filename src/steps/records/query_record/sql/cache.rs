//! Plans the queries of a processor, and keeps the latest plans.
//!
//! Planning takes longer than a query on a small FlowFile does.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::{ScalarValue, plan_err};
use datafusion::logical_expr::LogicalPlan;
use indexmap::{IndexMap, IndexSet};
use parking_lot::Mutex;

use super::errors::{failure, in_query};
use super::planner::Plan;
use super::query::Query;
use super::table::{Table, TableColumn};
use super::typing::{Typing, Use};
use crate::flow::Name;
use crate::flow::words::{closest, listed};
use crate::model::{Digits, Fields, Presence};
use crate::processor::Result;
use crate::processor::wiring::Wiring;
use crate::record::Schema;

const MOST_KEPT: usize = 32;

/// All that the plans for a FlowFile depend on, except for the clock.
#[derive(Clone, PartialEq)]
pub(super) struct Inputs {
    pub values: IndexMap<String, ScalarValue>,
    /// See [`Typing::digits`].
    pub digits: IndexMap<String, Digits>,
    pub table: Table,
    pub schema: Schema,
}

pub(super) struct Plans {
    pub queries: Vec<Prepared>,
    /// See [`Typing::uses`].
    pub uses: IndexSet<(String, Use)>,
}

/// A query that is ready to run.
pub(super) struct Prepared {
    pub plan: Plan,
    pub optimized: LogicalPlan,
    /// Whether each row ends with the number of its record.
    pub numbers_rows: bool,
}

pub(super) struct PlanCache {
    queries: IndexMap<Name, Query>,
    declared: Fields,
    /// The newest come first.
    kept: Mutex<VecDeque<(Inputs, Arc<Plans>)>>,
}

impl PlanCache {
    pub fn new(queries: IndexMap<Name, Query>, declared: Fields) -> Self {
        Self { queries, declared, kept: Mutex::default() }
    }

    pub fn get(&self, inputs: &Inputs, now: i64, wiring: &Wiring) -> Result<Arc<Plans>> {
        if let Some((_, plans)) = self.kept.lock().iter().find(|(other, _)| other == inputs) {
            return Ok(plans.clone());
        }
        let (values, digits) = (inputs.values.clone(), inputs.digits.clone());
        let typing = Arc::new(Typing { now, values, digits, ..Typing::default() });
        let mut queries = Vec::new();
        for ((name, query), outlet) in self.queries.iter().zip(&wiring.outlets) {
            let failed = |error| in_query(name, failure(error));
            let mut lacking = |name: &str| self.stand_in(name, &inputs.schema);
            let plan =
                Plan::new(query, inputs.table.clone(), &typing, &mut lacking).map_err(failed)?;
            let numbers_rows = outlet.feeds_reader && plan.keeps_records();
            let optimized = plan.optimized(numbers_rows).map_err(failed)?;
            queries.push(Prepared { plan, optimized, numbers_rows });
        }
        let plans = Arc::new(Plans { queries, uses: typing.uses.lock().clone() });
        if !typing.reads_clock.load(Relaxed) {
            let mut kept = self.kept.lock();
            kept.push_front((inputs.clone(), plans.clone()));
            kept.truncate(MOST_KEPT);
        }
        Ok(plans)
    }

    /// A field that no record has is null, unless a header or a schema shows that the name is wrong.
    fn stand_in(&self, name: &str, schema: &Schema) -> datafusion::common::Result<TableColumn> {
        if name.eq_ignore_ascii_case("rowid") {
            return plan_err!("only SQLite has `rowid`; use `row_number() OVER ()`");
        }
        let is_optional =
            self.declared.named(name).is_some_and(|it| it.presence == Presence::Optional);
        let is_inside =
            name.split_once('.').is_some_and(|(outer, _)| schema.columns.contains_key(outer));
        if !schema.is_complete || schema.columns.is_empty() || is_optional || is_inside {
            return Ok(TableColumn::unknown(name));
        }
        let help = match closest(name, schema.names()) {
            Some(likely) => format!("did you mean `{likely}`?"),
            None => format!("its columns are {}", listed(schema.names().take(20), "and")),
        };
        plan_err!("the input has no column `{name}`; {help}")
    }
}
