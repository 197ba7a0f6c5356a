//! Queries, on DataFusion.
//!
//! A query is parsed as the flow is loaded. It is planned once for the checker, and again at run time,
//! since the types of the table can depend on the records:
//!
//! 1. `syntax` spells each name as the table does, and marks the expressions that need types.
//! 2. `typing` gives those expressions exact arithmetic and conversions, from `kernel`.
//! 3. `lineage` finds which of the result's types are certain.
//! 4. `order` makes the order of the rows a part of the plan.
//! 5. `load` packs the columns that the plans read into a `spool`, and `execute` streams the results.
//!
//! Invariants:
//! - A query reaches only `records` and its `values`. The planner has no catalog and no table function.
//! - A number is exact, or is rounded where docs/sql.md says so, or else the query fails.
//! - The same FlowFile at the same recorded time gives the same rows in the same order.

mod aliases;
mod cache;
mod check;
mod context;
mod errors;
mod execute;
mod kernel;
mod lineage;
mod load;
mod memory;
mod order;
mod physical;
mod places;
mod planner;
mod query;
mod refusals;
mod rewrites;
mod spill;
mod spool;
mod step;
mod syntax;
mod table;
mod typing;
mod using;

pub(super) use check::QueryCheck;
pub(super) use query::Query;
pub(super) use step::processor;
