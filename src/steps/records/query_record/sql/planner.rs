//! Makes the logical plan of a query for one table.

use std::sync::Arc;

use arrow_schema::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DataFusionError, Result, SchemaError, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};
use datafusion::sql::planner::{NullOrdering, ParserOptions, SqlToRel};
use datafusion::sql::sqlparser::ast;

use super::context::{Context, SESSION};
use super::kernel::{Op, QUOTIENT_SCALE, decimal_type, digits_of};
use super::lineage::{self, Origin};
use super::query::Query;
use super::spool::Records;
use super::table::{Table, TableColumn};
use super::typing::Typing;
use super::{order, syntax};
use crate::model::Digits;

/// A query with the types of all its expressions.
pub(super) struct Plan {
    logical: LogicalPlan,
    table: Table,
    pub results: Vec<ResultColumn>,
}

pub(super) struct ResultColumn {
    pub name: String,
    pub field: FieldRef,
    pub origin: Origin,
}

impl Plan {
    /// For a column that `query` names and `table` lacks, `lacking` gives a stand-in or an error.
    pub fn new(
        query: &Query,
        mut table: Table,
        typing: &Arc<Typing>,
        lacking: &mut dyn FnMut(&str) -> Result<TableColumn>,
    ) -> Result<Self> {
        let logical = loop {
            let error = match analyzed(query, &table, typing) {
                Ok(plan) => break plan,
                Err(error) => error,
            };
            let Some(column) = unknown_column(&error) else { return Err(error) };
            let is_table = |name: &&str| query.names.tables.contains(&name.to_lowercase());
            let outer =
                column.relation.iter().flat_map(|it| [it.catalog(), it.schema(), Some(it.table())]);
            let name = outer.flatten().find(|name| !is_table(name)).unwrap_or(&column.name);
            match Vec::from_iter(table.alike(name))[..] {
                [] => table.columns.push(lacking(name)?),
                [first, second, ..] if table.position(name).is_none() => {
                    return plan_err!(
                        "`{name}` could be `{first}` or `{second}`; spell it as one of them"
                    );
                }
                _ => {
                    return plan_err!(
                        "there is no column `{}` where the query reads it",
                        column.flat_name()
                    );
                }
            }
        };
        let mut results = Vec::new();
        for (field, origin) in
            logical.schema().fields().iter().zip(lineage::of_plan(&logical, &table))
        {
            let aliases = &query.names.results;
            let alike =
                || aliases.iter().find(|it| it.to_lowercase() == field.name().to_lowercase());
            let name = aliases.iter().find(|it| *it == field.name()).or_else(alike);
            let name = name.unwrap_or(field.name()).clone();
            if results.iter().any(|other: &ResultColumn| other.name == name) {
                return plan_err!("it needs an `AS`, since two of its results are named `{name}`");
            }
            results.push(ResultColumn { name, field: field.clone(), origin });
        }
        Ok(Self { logical, table, results })
    }

    /// The column of the table that `result` selects unchanged.
    pub fn source_of(&self, result: &ResultColumn) -> Option<&TableColumn> {
        result.origin.column.map(|at| &self.table.columns[at])
    }

    /// Whether each row of the result comes from one record.
    pub fn keeps_records(&self) -> bool {
        order::keeps_records(&self.logical)
    }

    /// The plan to run. See [`order::arranged`] for its columns.
    pub fn optimized(&self, numbers_rows: bool) -> Result<LogicalPlan> {
        let whole = provider_as_source(Records::shared(self.table.whole()));
        SESSION.optimize(&order::arranged(self.with_rounded_quotients()?, &whole, numbers_rows)?)
    }

    /// A result such as `a / b * 1.19` is no more exact than its quotient, and further places would
    /// not fit the column of a file.
    fn with_rounded_quotients(&self) -> Result<LogicalPlan> {
        let mut columns = Vec::new();
        for (column, result) in self.logical.schema().columns().into_iter().zip(&self.results) {
            let Digits { whole, fraction } = digits_of(result.field.data_type());
            let mut expr = Expr::Column(column.clone());
            if result.origin.has_quotient && fraction > QUOTIENT_SCALE.into() {
                let ty = decimal_type(Digits { whole: whole + 1, fraction: QUOTIENT_SCALE.into() });
                expr = Op::Cast.call(vec![expr], ty).alias_qualified(column.relation, column.name);
            }
            columns.push(expr);
        }
        if columns.iter().all(|it| matches!(it, Expr::Column(_))) {
            return Ok(self.logical.clone());
        }
        Projection::try_new(columns, Arc::new(self.logical.clone())).map(LogicalPlan::Projection)
    }
}

fn analyzed(query: &Query, table: &Table, typing: &Arc<Typing>) -> Result<LogicalPlan> {
    let parsed = syntax::prepare(query, table).map_err(DataFusionError::Plan)?;
    let mut planners = vec![typing.clone() as Arc<dyn ExprPlanner>];
    planners.extend_from_slice(SESSION.expr_planners());
    let records = provider_as_source(Records::shared(table.visible()));
    let options = ParserOptions::new()
        .with_parse_float_as_decimal(true)
        .with_enable_ident_normalization(false)
        .with_map_string_types_to_utf8view(false)
        .with_default_null_ordering(NullOrdering::NullsMin);
    let plan = SqlToRel::new_with_options(&Context { records, planners }, options)
        .sql_statement_to_plan(ast::Statement::Query(parsed))?;
    let plan = plan.transform_up_with_subqueries(|step| match step {
        LogicalPlan::Join(join) => typing.join(join).map(LogicalPlan::Join).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    });
    let plan =
        SESSION.analyzer().execute_and_check(plan?.data, SESSION.config_options(), |_, _| {})?;
    plan.apply_with_subqueries(refuse_rounded_floats)?;
    Ok(plan)
}

/// Where `typing` has no say, as in a `UNION`, DataFusion would round a float to 15 places.
fn refuse_rounded_floats(step: &LogicalPlan) -> Result<TreeNodeRecursion> {
    let schema = merge_schema(&step.inputs());
    let is_rounded = |expr: &Expr| match expr {
        Expr::Cast(cast) if cast.field.data_type().is_decimal() => {
            Ok(cast.expr.get_type(&schema).is_ok_and(|ty| ty.is_floating()))
        }
        _ => Ok(false),
    };
    step.apply_expressions(|expr| {
        if expr.exists(is_rounded)? {
            return plan_err!(
                "it has a float and a decimal in one column; use `CAST(x AS DOUBLE)` on the decimal"
            );
        }
        Ok(TreeNodeRecursion::Continue)
    })
}

fn unknown_column(error: &DataFusionError) -> Option<&Column> {
    error.iter().find_map(|error| match error.find_root() {
        DataFusionError::SchemaError(error, _) => match &**error {
            SchemaError::FieldNotFound { field, .. } => Some(&**field),
            _ => None,
        },
        _ => None,
    })
}
