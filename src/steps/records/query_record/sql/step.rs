//! Answers the queries for one FlowFile.

use std::sync::Arc;

use arrow_array::StringArray;
use arrow_schema::DataType;
use datafusion::common::ScalarValue;
use indexmap::IndexMap;

use super::super::QueryRecord;
use super::cache::{Inputs, PlanCache, Prepared};
use super::check::bound_type;
use super::errors::{failure, in_query, temporary_file_error};
use super::execute::Executor;
use super::kernel::{self, Op};
use super::lineage::Doubt;
use super::load::Loader;
use super::places::Places;
use super::planner::{Plan, ResultColumn};
use super::spool::Spool;
use super::table::{HIDDEN, Table};
use crate::flow::Name;
use crate::model::AttrType;
use crate::processor::records::{
    Handling, Invalid, PlaceReader, PlaceWriter, RecordAdapter, Unchanged, content_of,
};
use crate::processor::{Config, Error, Item, Processor, Result, Route, Setup, Transform};
use crate::record::{Column, Input, Layout, Record, Scan, Schema, Settling};

pub(in crate::steps::records::query_record) fn processor(
    config: Arc<QueryRecord>,
    setup: &Setup,
) -> Box<dyn Processor> {
    let adapter = RecordAdapter::new(&config.reader, &config.writer, &config.describe(), setup);
    let types = config.values.values().map(|it| it.typed(setup.input_types).result).collect();
    let plans = PlanCache::new(config.queries.clone(), adapter.fields.clone());
    Arc::new(QueryStep { adapter, types, config, plans }).into_processor()
}

struct QueryStep {
    adapter: RecordAdapter,
    config: Arc<QueryRecord>,
    /// Of each of `values`.
    types: Vec<AttrType>,
    plans: PlanCache,
}

impl Transform for QueryStep {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let input = content_of(item);
        let (schema, table) = self.table(item, &input)?;
        let wiring = item.wiring;
        let mut inputs =
            Inputs { schema, table, values: self.values(item)?, digits: IndexMap::new() };
        let mut plans = self.plans.get(&inputs, item.now, wiring)?;

        let optimized = plans.queries.iter().map(|query| &query.optimized);
        let loader = Loader::new(optimized, plans.uses.iter().cloned()).map_err(failure)?;
        let keeps_places = plans.queries.iter().any(|query| query.numbers_rows);
        let reader = PlaceReader::if_needed(item.input(), wiring).filter(|_| keeps_places);
        let (spool, places) = self.load(item, &input, &loader, reader)?;
        // Only now is it known how many digits the numbers in the text columns have.
        inputs.digits = loader.digits();
        if !inputs.digits.is_empty() {
            plans = self.plans.get(&inputs, item.now, wiring)?;
        }

        let executor = Executor::new(spool, *self.config.timeout)?;
        for (at, (name, query)) in self.config.queries.keys().zip(&plans.queries).enumerate() {
            let result = Schema {
                is_given: inputs.schema.is_given,
                nests: inputs.schema.nests,
                ..result_schema(&query.plan, self.config.writer.chosen())
            };
            self.answer(item, Route(at), &executor, query, &places, result)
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

    /// Packs the valid records on every core, and emits the invalid ones.
    fn load(
        &self,
        item: &mut Item,
        input: &Arc<dyn Input>,
        loader: &Loader,
        reader: Option<PlaceReader>,
    ) -> Result<(Spool, Places)> {
        let mut places = Places::default();
        let mut spool = Spool::new(loader.schema.clone());
        let mut invalid = Invalid::new(item.writer());
        let pack = |record: &Record, out: &mut Vec<u8>| loader.pack(record, out);
        let source = self.adapter.reader.open(input)?;
        self.adapter.visit_placed(
            source,
            item.context(),
            &Unchanged,
            |_| Handling::Pack(&pack),
            reader,
            |mut pieces| {
                invalid.add(&mut pieces.rejects)?;
                let rows = pieces.first();
                pieces.places_of(rows).for_each(|place| places.push(place));
                spool.push(&rows.bytes, rows.ends.len()).map_err(temporary_file_error)
            },
        )?;
        invalid.emit(item, self.adapter.invalid())?;
        Ok((spool, places))
    }

    fn answer(
        &self,
        item: &mut Item,
        route: Route,
        executor: &Executor,
        query: &Prepared,
        places: &Places,
        result: Schema,
    ) -> Result<()> {
        let Prepared { plan, optimized, numbers_rows } = query;
        let is_json = optimized.schema().fields().iter().enumerate().map(|(at, field)| {
            let source = plan.results.get(at).and_then(|result| plan.source_of(result));
            field.name().ends_with(HIDDEN) || source.is_some_and(|it| it.is_json)
        });
        let mut rows = executor.start(optimized, is_json.collect())?;
        let is_empty = !rows.has_more()?;
        if is_empty && !item.needs_output(route) {
            return Ok(());
        }
        let layout = Layout::new(result.names()).map_err(Error::BadData)?;
        let mut target = item.target(route, result, &self.adapter.written[route.0]);
        // A result is no record of the input, so it cannot go to `invalid` and be requeued.
        let mut refuse = |_: &Record, why| Err(Error::BadData(format!("in its result, {why}")));
        let mut out = item.writer();
        let mut written_places = PlaceWriter::default();
        let mut fetch = |record: &mut Record| {
            let has_row = rows.fetch(record)?;
            if has_row && *numbers_rows {
                let row = record.value(layout.len()).text.parse().ok();
                written_places.push(row.and_then(|row| places.of(row)).as_ref());
            }
            Ok(has_row)
        };
        let count = if is_empty {
            target.write_table(&layout, &mut fetch, &mut refuse, &mut out)?
        } else {
            target.write_rows(&layout, &mut fetch, &mut refuse, &mut out)?.unwrap_or(0)
        };
        let content = item.finish(out)?;
        let mut child = item.child(content);
        target.label(&mut child.attributes, count);
        written_places.label(&mut child.attributes);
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
        match result.computed_type() {
            Some(ty) if result.origin.doubt < Doubt::Type => Column::of(ty),
            // The type of the writer's earlier files comes first.
            Some(ty) if is_lost_by_inference(&ty) => Column { is_inferred: true, ..Column::of(ty) },
            _ => Column::UNKNOWN,
        }
    };
    Schema::given(plan.results.iter().map(|result| (name(result), column(result))))
}

/// Inference would make an `int` or a float of a decimal, and text of a time.
fn is_lost_by_inference(ty: &AttrType) -> bool {
    match ty {
        AttrType::List(element) => is_lost_by_inference(element),
        AttrType::String | AttrType::Int | AttrType::Bool | AttrType::Object(_) => false,
        _ => true,
    }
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
