//! Streams the records of one FlowFile through a [`RecordTransform`], and writes the results.

use std::sync::Arc;

use super::new_values::NewValues;
use super::reshape::{FieldChanges, Reshaper};
use super::{Handling, Invalid, Outputs, Pieces, RecordItem, RecordTransform, stored};
use crate::expr::Context;
use crate::flow::{Name, Template};
use crate::model::{AttrType, Fields, Presence};
use crate::processor::{self, Error, FieldEffect, Item, Relationship, Result, Route, Setup, Spec};
use crate::record::{
    Columns, Entry, Input, Layout, Reader, RecordWriter, Source, Writer, in_order,
};
use crate::store::ContentWriter;

/// A processor's reader and writer, with what the checker knows at their place in the flow.
pub(crate) struct RecordAdapter {
    pub reader: Reader,
    pub writer: Writer,
    /// What the checker knows of the records that are read.
    pub fields: Fields,
    /// The same for each relationship that records are written to.
    pub written: Vec<Fields>,
    changes: FieldChanges,
}

/// The writer and the columns of each relationship, for one input.
pub(crate) struct Schemas {
    writers: Vec<Writer>,
    columns: Vec<Columns>,
    /// How many records go to the first relationship, if they were counted.
    pub count: u64,
}

impl Schemas {
    /// Starts an output for `route`.
    pub fn open<'a>(
        &self,
        route: Route,
        item: &Item<'a>,
    ) -> Result<RecordWriter<ContentWriter<'a>>> {
        Ok(self.writers[route.0].open(&self.columns[route.0], item.writer())?)
    }
}

/// Memory that a thread uses again for each record of a chunk.
struct Scratch {
    new: NewValues,
    copies: Vec<Route>,
    key: Vec<u8>,
    reshaper: Reshaper,
}

impl RecordAdapter {
    pub fn new(reader: &Reader, writer: &Writer, spec: &Spec, setup: &Setup) -> Self {
        let fields = reader.reading().fields(setup.fields);
        let typed = |template: &Template| template.typed_in(setup.input_types, &fields);
        let type_of = |template: &Template| typed(template).result;
        let is_required =
            |name: &String| fields.named(name).is_none_or(|it| it.presence != Presence::Optional);
        let named = spec.reading.iter().flat_map(|it| &it.named);
        let mut needed: Vec<_> = named.map(Name::to_string).filter(is_required).collect();
        let mut mentioned = Vec::new();
        for input in &spec.inputs {
            let processor::Input::Template { template, given } = input else { continue };
            for read in typed(template).fields {
                let is_needed = read.required && !given.contains(&format!(".{}", read.name));
                if is_needed { &mut needed } else { &mut mentioned }.push(read.name);
            }
        }
        let mut written = Vec::new();
        let mut changes = FieldChanges::default();
        changes.nests = reader.nests();
        for output in spec.relationships.iter().take_while(|it| *it.name != Relationship::INVALID) {
            let effects = output.fields.as_deref().unwrap_or_default();
            // Applied to no fields, the effects report each name that they take from the input.
            let mut mention = |name: &Name, _: &Fields| mentioned.push(name.to_string());
            FieldEffect::apply(effects, &Fields::exactly([]), &|_| AttrType::String, &mut mention);
            written.push(FieldEffect::apply(effects, &fields, &type_of, &mut |_, _| {}));
            // The writer's `columns` are the last effect, which the writer applies itself.
            let own = effects.len() - usize::from(writer.chosen().is_some());
            changes.push(&effects[..own], &type_of);
        }
        needed.extend(changes.needed().into_iter().filter(is_required));
        let reader = reader.placed_with(setup.fields, needed, mentioned);
        Self { reader, writer: writer.clone(), fields, written, changes }
    }

    pub fn invalid(&self) -> Route {
        Route(self.written.len())
    }

    pub fn original(&self) -> Route {
        Route(self.written.len() + 1)
    }

    /// Runs `step`, and emits one FlowFile for each relationship that gets records.
    pub fn run<T: RecordTransform>(&self, item: &mut Item, step: &T) -> Result<Route> {
        let input = stored::content_of(item);
        let (schemas, source) = self.schemas(item, &input, step, false)?;
        let mut outputs = Outputs::new(&schemas);
        let invalid = self.write(item, source, step, &schemas, |item, it| outputs.add(item, it))?;
        if T::PASSES_EMPTY && invalid == 0 && outputs.count() == 0 {
            outputs.open(item, Route::SUCCESS, &[])?;
        }
        outputs.emit(item, |_, _| {})?;
        Ok(self.original())
    }

    /// Finds the columns of each output. That takes a scan of the input if the writer must see every
    /// record first, or if `counts` is set. Gives a source that is still at its start.
    pub fn schemas<'i>(
        &self,
        item: &Item,
        input: &'i Arc<dyn Input>,
        step: &impl RecordTransform,
        counts: bool,
    ) -> Result<(Schemas, Source<'i>)> {
        let mut source = self.reader.open(input)?;
        let mut schemas = Schemas { writers: Vec::new(), columns: Vec::new(), count: 0 };
        let mut wanted = Vec::new();
        for route in (0..self.written.len()).map(Route) {
            let layout = source.layout().and_then(|read| self.layout_on(route, read));
            let columns = self.writer.columns(layout.as_deref());
            wanted.push(!item.drops(route) && self.writer.needs_scan(&columns));
            schemas.columns.push(columns);
            schemas.writers.push(item.writer_for(route, &self.writer));
        }
        if counts || wanted.contains(&true) {
            schemas.count =
                self.scan(source, item.context(), step, &mut schemas.columns, &wanted)?;
            source = self.reader.open(input)?;
        }
        for (columns, known) in schemas.columns.iter_mut().zip(&self.written) {
            columns.settle(known);
        }
        Ok((schemas, source))
    }

    fn layout_on(&self, route: Route, read: &Arc<Layout>) -> Option<Arc<Layout>> {
        if !self.changes.any_on(route) {
            return Some(read.clone());
        }
        self.changes.shape(route, read).layout().ok()
    }

    /// Widens the `columns` of each `wanted` relationship to fit its records. Counts the records of
    /// the first relationship.
    pub fn scan(
        &self,
        source: Source,
        context: Context,
        step: &impl RecordTransform,
        columns: &mut [Columns],
        wanted: &[bool],
    ) -> Result<u64> {
        let blank = columns.to_vec();
        let handling = |route: usize| match wanted.get(route) {
            Some(true) => Handling::Scan(blank[route].clone()),
            _ => Handling::Count,
        };
        let mut count = 0;
        self.visit(source, context, step, handling, |pieces| {
            count += pieces.first().ends.len() as u64;
            for (all, (handling, _)) in columns.iter_mut().zip(&pieces.routes) {
                if let Handling::Scan(seen) = handling {
                    all.absorb(seen)?;
                }
            }
            Ok(())
        })?;
        Ok(count)
    }

    /// Hands the encoded records to `take` in order. Emits the invalid records, and counts them.
    pub fn write<'a>(
        &self,
        item: &mut Item<'a>,
        source: Source,
        step: &impl RecordTransform,
        schemas: &Schemas,
        mut take: impl FnMut(&mut Item<'a>, &Pieces) -> Result<()>,
    ) -> Result<u64> {
        let dropped: Vec<_> = (0..self.written.len()).map(|at| item.drops(Route(at))).collect();
        let encoder = |route: usize| schemas.writers[route].encoder(&schemas.columns[route]);
        let handling = |route: usize| {
            if dropped[route] { Handling::Count } else { Handling::Encode(encoder(route)) }
        };
        let mut invalid = Invalid::new(item.writer());
        self.visit(source, item.context(), step, handling, |mut pieces| {
            invalid.add(&mut pieces.rejects)?;
            take(item, &pieces)
        })?;
        invalid.emit(item, self.invalid())
    }

    /// Runs `step` on every core, and hands the results of each chunk to `take`, in order.
    pub fn visit<'h>(
        &self,
        source: Source,
        context: Context,
        step: &impl RecordTransform,
        handling: impl Fn(usize) -> Handling<'h> + Sync,
        mut take: impl FnMut(Pieces<'h>) -> Result<()>,
    ) -> Result<()> {
        let start = |bytes| {
            let new = NewValues::new(self.changes.new_fields.clone());
            let reshaper = Reshaper::default();
            let scratch = Scratch { new, copies: Vec::new(), key: Vec::new(), reshaper };
            (Pieces::new((0..self.written.len()).map(&handling), bytes), scratch)
        };
        let visit = |(pieces, scratch): &mut (Pieces, Scratch), entry: Entry| {
            let Scratch { new, copies, key, reshaper } = scratch;
            new.clear();
            copies.clear();
            key.clear();
            let routed = entry.record.map_err(Error::BadData).and_then(|input| {
                let context = context.with_record(input, entry.place);
                let route = step.apply(&mut RecordItem { input, context, new, copies, key })?;
                if !self.changes.any_on(route) {
                    return Ok((route, input));
                }
                Ok((route, reshaper.apply(&self.changes, route, input, new)?))
            });
            match routed {
                Ok((route, record)) if key.is_empty() => {
                    pieces.put(route, record)?;
                    copies.iter().try_for_each(|route| pieces.put(*route, record))?;
                }
                Ok((_, record)) => pieces.put_keyed(key, record)?,
                Err(Error::BadData(reason)) => pieces.rejects.push(entry.line, entry.raw, &reason),
                Err(error) => return Err(error),
            }
            Ok(pieces.has_room())
        };
        in_order(source, start, visit, |(pieces, _)| take(pieces))
    }
}
