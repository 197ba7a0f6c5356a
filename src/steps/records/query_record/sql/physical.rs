//! Turns an optimized plan into the steps that run it.

use std::sync::Arc;

use arrow_schema::SortOptions;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{HashJoinExec, SortMergeJoinExec};

type Step = Arc<dyn ExecutionPlan>;

pub(super) fn rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.insert(0, Arc::new(SortingJoins));
    rules
}

pub(super) async fn plan(plan: &LogicalPlan, session: &SessionState) -> Result<Step> {
    let plan = session.query_planner().create_physical_plan(plan, session).await?;
    // A join can make rows for a long time without reading any, and must still see the timeout.
    let yielding = plan.transform_up(|step| match step.children().len() {
        2 => Ok(Transformed::yes(Arc::new(CooperativeExec::new(step)) as _)),
        _ => Ok(Transformed::no(step)),
    });
    Ok(yielding?.data)
}

/// Applies `prefer_hash_join`, which DataFusion itself ignores when there is one partition.
#[derive(Debug)]
struct SortingJoins;

impl PhysicalOptimizerRule for SortingJoins {
    fn optimize(&self, plan: Step, config: &ConfigOptions) -> Result<Step> {
        if config.optimizer.prefer_hash_join {
            return Ok(plan);
        }
        Ok(plan.transform_up(sorting_join)?.data)
    }

    fn name(&self) -> &str {
        "SortingJoins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn sorting_join(step: Step) -> Result<Transformed<Step>> {
    // Only a hash join knows what `NOT IN` does with nulls.
    let join = step.downcast_ref::<HashJoinExec>();
    let Some(join) = join.filter(|join| !join.null_aware && !join.contains_projection()) else {
        return Ok(Transformed::no(step));
    };
    Ok(Transformed::yes(Arc::new(SortMergeJoinExec::try_new(
        join.left().clone(),
        join.right().clone(),
        join.on().to_vec(),
        join.filter().cloned(),
        *join.join_type(),
        vec![SortOptions::default(); join.on().len()],
        join.null_equality(),
    )?)))
}
