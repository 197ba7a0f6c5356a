//! The tables, functions and types that a query can name.

use std::sync::{Arc, LazyLock};

use arrow_schema::{DataType, Field, FieldRef, SchemaRef, TimeUnit};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF};
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo};

use super::kernel::{self, ANY_DECIMAL, Op};
use super::syntax::Marker;
use super::{physical, table};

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

pub(super) struct Context {
    pub records: Arc<dyn TableSource>,
    pub planners: Vec<Arc<dyn ExprPlanner>>,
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
