//! Answers the queries for one FlowFile.

use std::sync::Arc;

use arrow_array::StringArray;
use arrow_schema::DataType;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::logical_expr::LogicalPlan;
use indexmap::IndexMap;

use super::super::QueryRecord;
use super::check::bound_type;
use super::execute::{Executor, failure, temporary_file_error};
use super::kernel::{self, Op};
use super::lineage::Doubt;
use super::load::Loader;
use super::planner::{Plan, ResultColumn};
use super::spool::{SharedSpool, Spool};
use super::table::{HIDDEN, Table, TableColumn};
use super::typing::Typing;
use crate::flow::Name;
use crate::flow::words::{closest, listed};
use crate::model::{AttrType, Presence};
use crate::processor::records::{Handling, Invalid, RecordAdapter, Unchanged, content_of};
use crate::processor::{Config, Error, Item, Processor, Result, Route, Setup, Transform};
use crate::record::{Column, Input, Layout, Record, Scan, Schema, Settling};

pub(in crate::steps::records::query_record) fn processor(
    config: Arc<QueryRecord>,
    setup: &Setup,
) -> Box<dyn Processor> {
    let adapter = RecordAdapter::new(&config.reader, &config.writer, &config.describe(), setup);
    let types = config.values.values().map(|it| it.typed(setup.input_types).result).collect();
    Arc::new(QueryStep { adapter, types, config }).into_processor()
}

struct QueryStep {
    adapter: RecordAdapter,
    config: Arc<QueryRecord>,
    /// Of each of `values`.
    types: Vec<AttrType>,
}

impl Transform for QueryStep {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let input = content_of(item);
        let (schema, table) = self.table(item, &input)?;
        let spool = SharedSpool::default();
        let typing =
            Arc::new(Typing { now: item.now(), values: self.values(item)?, ..Typing::default() });
        let (mut plans, mut optimized) = self.plan(&schema, &table, &typing, &spool)?;

        let loader = Loader::new(&optimized, typing.uses.lock().drain(..)).map_err(failure)?;
        let loaded = self.load(item, &input, &loader)?;
        let digits = loader.digits();
        // Only now is it known how many digits the numbers in the text columns have.
        if !digits.is_empty() {
            let typing = Typing {
                now: typing.now,
                values: typing.values.clone(),
                digits,
                ..Typing::default()
            };
            (plans, optimized) = self.plan(&schema, &table, &Arc::new(typing), &spool)?;
        }

        let executor = Executor::new(spool.get_or_init(|| loaded), *self.config.timeout)?;
        for (at, name) in self.config.queries.keys().enumerate() {
            let result = Schema {
                is_given: schema.is_given,
                nests: schema.nests,
                ..result_schema(&plans[at], self.config.writer.chosen())
            };
            self.answer(item, Route(at), &executor, (&plans[at], &optimized[at]), result)
                .map_err(|error| in_query(name, error))?;
        }
        Ok(self.adapter.original())
    }
}

impl QueryStep {
    /// What the input says of its columns, and the table of those that a query may read.
    fn table(&self, item: &Item, input: &Arc<dyn Input>) -> Result<(Schema, Table)> {
        let names = || self.config.queries.values().map(|query| &query.names);
        let is_named = |name: &str| {
            let lower = name.to_lowercase();
            names().any(|names| names.has_star || names.words.contains_key(&lower))
        };
        let source = self.adapter.reader.open(input)?;
        let schema = self.adapter.schema_of(item.input(), &source)?;
        let declared = &self.adapter.fields;
        let unscanned = Settling { schema: &schema, declared, scan: None }.for_query();
        let open = unscanned.columns.iter().filter(|(name, it)| it.is_inferred && is_named(name));
        let open = Layout::new(open.map(|(name, _)| name)).map_err(Error::BadData)?;
        let mut scans = [None];
        if !schema.is_complete || open.len() > 0 {
            scans[0] = Some(Scan::new(schema.is_complete.then_some(open), true));
            self.adapter.scan(source, item.context(), &Unchanged, &mut scans)?;
        }
        let mut table = Table::read(&schema, declared, scans[0].as_ref());
        table.columns.retain(|column| is_named(column.field.name()));
        Ok((schema, table))
    }

    /// The `values` that a query reads.
    fn values(&self, item: &Item) -> Result<IndexMap<String, ScalarValue>> {
        let mut values = IndexMap::new();
        let context = item.context();
        for ((name, template), ty) in self.config.values.iter().zip(&self.types) {
            if self.config.queries.values().any(|query| query.names.values.contains(name.as_str()))
            {
                let value = bound(&template.eval(&context)?, ty);
                let wrong = |error| {
                    Error::BadData(format!("`:{name}` cannot be bound: {}", failure(error)))
                };
                values.insert(name.to_string(), value.map_err(wrong)?);
            }
        }
        Ok(values)
    }

    fn plan(
        &self,
        schema: &Schema,
        table: &Table,
        typing: &Arc<Typing>,
        spool: &SharedSpool,
    ) -> Result<(Vec<Plan>, Vec<LogicalPlan>)> {
        let mut plans = (Vec::new(), Vec::new());
        for (name, query) in &self.config.queries {
            let failed = |error| in_query(name, failure(error));
            let mut lacking = |name: &str| self.stand_in(name, schema);
            let plan =
                Plan::new(query, table.clone(), typing, spool, &mut lacking).map_err(failed)?;
            plans.1.push(plan.optimized().map_err(failed)?);
            plans.0.push(plan);
        }
        Ok(plans)
    }

    /// A field that no record has is null, unless a header or a schema shows that the name is wrong.
    fn stand_in(&self, name: &str, schema: &Schema) -> datafusion::common::Result<TableColumn> {
        if name.eq_ignore_ascii_case("rowid") {
            return plan_err!("only SQLite has `rowid`; use `row_number() OVER ()`");
        }
        let is_optional =
            self.adapter.fields.named(name).is_some_and(|it| it.presence == Presence::Optional);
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

    /// Packs the valid records on every core, and emits the invalid ones.
    fn load(&self, item: &mut Item, input: &Arc<dyn Input>, loader: &Loader) -> Result<Spool> {
        let mut spool = Spool::new(loader.schema.clone());
        let mut invalid = Invalid::new(item.writer());
        let pack = |record: &Record, out: &mut Vec<u8>| loader.pack(record, out);
        let source = self.adapter.reader.open(input)?;
        self.adapter.visit(
            source,
            item.context(),
            &Unchanged,
            |_| Handling::Pack(&pack),
            |mut pieces| {
                invalid.add(&mut pieces.rejects)?;
                let rows = pieces.first();
                spool.push(&rows.bytes, rows.ends.len()).map_err(temporary_file_error)
            },
        )?;
        invalid.emit(item, self.adapter.invalid())?;
        Ok(spool)
    }

    fn answer(
        &self,
        item: &mut Item,
        route: Route,
        executor: &Executor,
        (plan, optimized): (&Plan, &LogicalPlan),
        result: Schema,
    ) -> Result<()> {
        let is_json =
            plan.results.iter().zip(optimized.schema().fields()).map(|(result, field)| {
                field.name().ends_with(HIDDEN)
                    || plan.source_of(result).is_some_and(|it| it.is_json)
            });
        let mut rows = executor.start(optimized, is_json.collect())?;
        if !rows.has_more()? {
            return Ok(());
        }
        let layout = Layout::new(result.names()).map_err(Error::BadData)?;
        let mut target = item.target(route, result, &self.adapter.written[route.0]);
        // A result is no record of the input, so it cannot go to `invalid` and be requeued.
        let mut refuse = |_: &Record, why| Err(Error::BadData(format!("in its result, {why}")));
        let mut out = item.writer();
        let count =
            target.write_rows(&layout, &mut |record| rows.fetch(record), &mut refuse, &mut out)?;
        let content = item.finish(out)?;
        let mut child = item.child(content);
        target.label(&mut child.attributes, count.unwrap_or(0));
        item.emit(child, route)
    }
}

/// The columns of a result. Where another FlowFile could give another type, the writer decides.
fn result_schema(plan: &Plan, chosen: Option<&[Name]>) -> Schema {
    // The writer's `columns` were checked against the query's spelling, which may not be the input's.
    let name = |result: &ResultColumn| {
        let is_its_own = |it: &&Name| {
            it.eq_ignore_ascii_case(&result.name)
                && plan.results.iter().all(|other| other.name != it.as_str())
        };
        chosen
            .unwrap_or_default()
            .iter()
            .find(is_its_own)
            .map_or(result.name.clone(), Name::to_string)
    };
    let column = |result: &ResultColumn| {
        if let Some(source) = plan.source_of(result) {
            // An outer join can give a null where the source had none.
            let stored =
                source.source.stored.as_deref().map(|it| it.clone().with_nullable(true).into());
            return Column { stored, ..source.source.clone() };
        }
        // Inference would make a float of an exact number, and text of a time.
        let is_hidden_in_text =
            |ty: &AttrType| !matches!(ty, AttrType::String | AttrType::Int | AttrType::Bool);
        let ty = result
            .computed_type()
            .filter(|ty| result.origin.doubt < Doubt::Type || is_hidden_in_text(ty));
        ty.map_or(Column::UNKNOWN, Column::of)
    };
    Schema::given(plan.results.iter().map(|result| (name(result), column(result))))
}

/// `text`, which an expression of type `ty` gave, as a constant of a query.
fn bound(text: &str, ty: &AttrType) -> datafusion::common::Result<ScalarValue> {
    let to = match bound_type(ty) {
        DataType::Utf8 => return Ok(ScalarValue::from(text)),
        decimal if decimal.is_decimal() => {
            kernel::read_number(text).map_or(decimal, kernel::decimal_type)
        }
        other => other,
    };
    let parsed = Op::Parse.apply(&[Arc::new(StringArray::from(vec![text]))], &to)?;
    ScalarValue::try_from_array(&parsed, 0)
}

fn in_query(name: &Name, error: Error) -> Error {
    match error {
        Error::BadData(why) => Error::BadData(format!("the query `{name}` failed: {why}")),
        other => other,
    }
}
