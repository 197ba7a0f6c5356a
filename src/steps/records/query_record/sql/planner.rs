//! Makes the logical plan of a query for one table.

use std::sync::{Arc, LazyLock};

use arrow_schema::{DataType, Field, FieldRef, SchemaRef, TimeUnit};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DataFusionError, Result, SchemaError, TableReference, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource,
    WindowUDF,
};
use datafusion::prelude::SessionConfig;
use datafusion::sql::planner::{NullOrdering, ParserOptions, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo};

use super::kernel::{self, ANY_DECIMAL, Op};
use super::lineage::{self, Origin};
use super::query::Query;
use super::spool::{Records, SharedSpool};
use super::syntax::{self, Marker};
use super::table::{self, HIDDEN, Table, TableColumn};
use super::typing::Typing;
use super::{order, physical};

/// The functions and the rules of the optimizer. They are made when the first query is read.
pub(super) static SESSION: LazyLock<SessionState> = LazyLock::new(|| {
    let mut config = SessionConfig::new()
        .with_create_default_catalog_and_schema(false)
        .with_target_partitions(1)
        // `memory` keeps room for the merges of all sorts.
        .with_sort_spill_reservation_bytes(1 << 20)
        .set_str("datafusion.execution.time_zone", "UTC");
    let options = config.options_mut();
    options.sql_parser.enable_subquery_sort_elimination = false;
    // That check also compares the metadata of fields, which only our planning reads.
    options.execution.skip_physical_aggregate_schema_check = true;
    let builder = SessionStateBuilder::new().with_config(config).with_default_features();
    builder.with_physical_optimizer_rules(physical::rules()).build()
});

pub(super) fn function_names<'a>() -> impl Iterator<Item = &'a str> {
    let scalar = SESSION.scalar_functions().keys();
    let others = SESSION.aggregate_functions().keys().chain(SESSION.window_functions().keys());
    scalar.chain(others).map(String::as_str)
}

pub(super) fn is_function(name: &str) -> bool {
    SESSION.scalar_functions().contains_key(name)
}

pub(super) fn is_aggregate(name: &str) -> bool {
    SESSION.aggregate_functions().contains_key(&name.to_lowercase())
}

/// A query with the types of all its expressions.
pub(super) struct Plan {
    logical: LogicalPlan,
    table: Table,
    spool: SharedSpool,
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
        spool: &SharedSpool,
        lacking: &mut dyn FnMut(&str) -> Result<TableColumn>,
    ) -> Result<Self> {
        let logical = loop {
            let error = match analyzed(query, &table, typing, spool) {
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
        Ok(Self { logical, table, spool: spool.clone(), results })
    }

    /// The column of the table that `result` selects unchanged.
    pub fn source_of(&self, result: &ResultColumn) -> Option<&TableColumn> {
        result.origin.column.map(|at| &self.table.columns[at])
    }

    /// The plan to run. Where a result is JSON as the record spelt it, its name has [`HIDDEN`].
    pub fn optimized(&self) -> Result<LogicalPlan> {
        let whole = provider_as_source(Records::shared(self.table.whole(), &self.spool));
        SESSION.optimize(&order::arranged(self.logical.clone(), &whole)?)
    }
}

fn analyzed(
    query: &Query,
    table: &Table,
    typing: &Arc<Typing>,
    spool: &SharedSpool,
) -> Result<LogicalPlan> {
    let parsed = syntax::prepare(query, table).map_err(DataFusionError::Plan)?;
    let mut planners = vec![typing.clone() as Arc<dyn ExprPlanner>];
    planners.extend_from_slice(SESSION.expr_planners());
    let records = provider_as_source(Records::shared(table.visible(), spool));
    let options = ParserOptions::new()
        .with_parse_float_as_decimal(true)
        .with_enable_ident_normalization(false)
        .with_map_string_types_to_utf8view(false)
        .with_default_null_ordering(NullOrdering::NullsMin);
    let plan = SqlToRel::new_with_options(&Context { records, planners }, options)
        .sql_statement_to_plan(ast::Statement::Query(parsed))?;

    let plan = SESSION.analyzer().execute_and_check(plan, SESSION.config_options(), |_, _| {})?;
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

/// What went wrong, without the parts that speak of DataFusion's insides.
pub(super) fn reason(error: &DataFusionError) -> String {
    let message = match error.find_root() {
        DataFusionError::ArrowError(error, _) => error.to_string(),
        other => other.message().into_owned(),
    };
    if let Some((_, rest)) = message.split_once("column \"")
        && let Some((name, _)) = rest.split_once("\" must appear in the GROUP BY")
        && !name.contains(HIDDEN)
    {
        return format!("`{name}` must be in the GROUP BY, or inside an aggregate such as `min`");
    }
    if message.starts_with("Physical plan does not support") && message.contains("<subquery>") {
        return "a subquery that gives a value can refer to the outer query only with `=`; use a join or a window function".into();
    }
    if message.starts_with("Projections require unique expression names") {
        return "it needs an `AS`, since two of its results have the same name".into();
    }
    message.lines().next().unwrap_or_default().replace(HIDDEN, "")
}

/// All that a query can name.
struct Context {
    records: Arc<dyn TableSource>,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

impl ContextProvider for Context {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        if name.schema().is_some() || !name.table().eq_ignore_ascii_case(table::NAME) {
            return plan_err!("there is no table `{name}`; the table is `{}`", table::NAME);
        }
        Ok(self.records.clone())
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(TypeNames))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        match Marker::named(name) {
            Some(marker) => {
                Some(kernel::function(Op::Marker(marker), Field::new("", DataType::Null, true)))
            }
            None => SESSION.scalar_functions().get(name).cloned(),
        }
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        SESSION.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        SESSION.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        SESSION.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        SESSION.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        SESSION.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        SESSION.window_functions().keys().cloned().collect()
    }
}

/// Gives the names of types in a `CAST` the meanings that fields have.
#[derive(Debug)]
struct TypeNames;

impl TypePlanner for TypeNames {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::*;
        let ty = match name {
            Int(_) | Integer(_) => DataType::Int64,
            Real | Float(_) => DataType::Float64,
            Decimal(ExactNumberInfo::None) | Numeric(ExactNumberInfo::None) => ANY_DECIMAL,
            Uuid | JSON => DataType::Utf8,
            Time(None, TimezoneInfo::None) => DataType::Time64(TimeUnit::Microsecond),
            // Nanoseconds would end in the year 2262.
            Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => kernel::timestamp(),
            Timestamp(None, _) | Datetime(None) => kernel::DATETIME,
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", ty, true).into()))
    }
}
