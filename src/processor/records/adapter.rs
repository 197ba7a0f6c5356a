//! Streams the records of one FlowFile through a [`RecordTransform`], and writes the results.

use std::sync::Arc;

use super::new_values::NewValues;
use super::reshape::{FieldChanges, Reshaper};
use super::{
    Handling, Invalid, Outputs, Pieces, PlaceReader, RecordItem, RecordTransform, Target, stored,
};
use crate::expr::Context;
use crate::flow::{Name, Template};
use crate::model::{AttrType, Fields, FlowFile, Presence};
use crate::processor::{
    self, Error, FieldEffect, Item, Relationship, Result, Route, Setup, Spec, Start,
};
use crate::record::{Column, Entry, Input, Reader, SCHEMA, Scan, Schema, Source, Writer, in_order};

/// A processor's reader and writer, with what the checker knows at their place in the flow.
pub(crate) struct RecordAdapter {
    pub reader: Reader,
    /// What the checker knows of the records that are read.
    pub fields: Fields,
    /// The same for each relationship that records are written to.
    pub written: Vec<Fields>,
    pub(super) changes: FieldChanges,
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
            // The writer's `columns` are the last effect. The writer applies that itself, unless a
            // name leads into an object.
            let is_nested = |name: &Name| reader.nests() && name.contains('.');
            let writer = output.writer.as_ref().unwrap_or(writer);
            let is_left = writer.chosen().is_some_and(|names| !names.iter().any(is_nested));
            changes.push(&effects[..effects.len() - usize::from(is_left)], &type_of);
        }
        needed.extend(changes.needed().into_iter().filter(is_required));
        let reader = reader.placed_with(setup.fields, needed, mentioned);
        Self { reader, fields, written, changes }
    }

    /// An adapter with the same outputs, which reads JSON Lines and changes no field.
    pub(super) fn for_json_lines(&self) -> Self {
        let written = self.written.clone();
        Self {
            reader: Reader::json_lines(),
            fields: Fields::default(),
            written,
            changes: FieldChanges::default(),
        }
    }

    pub fn invalid(&self) -> Route {
        Route(self.written.len())
    }

    pub fn original(&self) -> Route {
        Route(self.written.len() + 1)
    }

    /// Runs `step`, and emits one FlowFile for each relationship that gets records.
    pub fn run<T: RecordTransform>(&self, item: &mut Item, step: &T) -> Result<Route> {
        self.run_adding(item, step, &[])
    }

    /// The same, where the fields that `step` sets come from columns of another file.
    pub fn run_adding<T: RecordTransform>(
        &self,
        item: &mut Item,
        step: &T,
        added: &[Column],
    ) -> Result<Route> {
        let input = stored::content_of(item);
        let (targets, source) = self.targets(item, &input, step, added)?;
        let mut outputs = Outputs::new(&targets);
        let invalid = self.write(item, source, step, &targets, |item, it| outputs.add(item, it))?;
        if T::PASSES_EMPTY && invalid == 0 && outputs.count() == 0 && targets[0].has_columns() {
            outputs.open(item, Route::SUCCESS, &[])?;
        }
        outputs.emit(item, |_, _| {})?;
        Ok(self.original())
    }

    /// What the content of `input`, which is open as `source`, says of its columns.
    pub fn schema_of(&self, input: &FlowFile, source: &Source) -> Result<Schema> {
        schema_of(&self.reader, input, source)
    }

    /// Settles the columns of each relationship, which may take a scan of the input. Gives a source
    /// that is still at its start.
    pub fn targets<'i>(
        &self,
        item: &Item,
        input: &'i Arc<dyn Input>,
        step: &impl RecordTransform,
        added: &[Column],
    ) -> Result<(Vec<Target>, Source<'i>)> {
        let source = self.reader.open(input)?;
        let read = self.schema_of(item.input(), &source)?;
        let mut targets = Vec::new();
        let mut scans = Vec::new();
        for (route, declared) in (0..).map(Route).zip(&self.written) {
            // A stateful step makes the records of such a relationship itself.
            let is_new = matches!(item.wiring.spec.relationships[route.0].start, Start::New);
            if item.drops(route) || is_new {
                targets.push(item.target(route, Schema::default(), declared));
                scans.push(None);
                continue;
            }
            let schema = self.changes.schema(route, read.clone(), added)?;
            let mut target = item.target(route, schema, declared);
            scans.push(target.settle()?);
            targets.push(target);
        }
        if scans.iter().all(Option::is_none) {
            return Ok((targets, source));
        }
        self.scan(source, item.context(), step, &mut scans)?;
        let tables = Vec::from_iter(item.wiring.outlets.iter().map(|outlet| outlet.table));
        for (at, target) in targets.iter_mut().enumerate() {
            let Some(mut scan) = scans[at].clone() else { continue };
            // Files that end in one folder get types that hold the values of all.
            let others =
                (0..scans.len()).filter(|other| *other != at && tables[*other] == tables[at]);
            for other in others.flat_map(|other| &scans[other]) {
                scan.widen(other);
            }
            target.settle_after(&scan)?;
        }
        Ok((targets, self.reader.open(input)?))
    }

    /// Shows the records of each relationship to its scan, if it has one.
    pub fn scan(
        &self,
        source: Source,
        context: Context,
        step: &impl RecordTransform,
        scans: &mut [Option<Scan>],
    ) -> Result<()> {
        let blank = scans.to_vec();
        let handling = |route: usize| {
            blank.get(route).cloned().flatten().map_or(Handling::Count, Handling::Scan)
        };
        self.visit(source, context, step, handling, |pieces| {
            for (all, (handling, _)) in scans.iter_mut().zip(&pieces.routes) {
                if let (Some(all), Handling::Scan(seen)) = (all, handling) {
                    all.absorb(seen)?;
                }
            }
            Ok(())
        })
    }

    /// Hands the encoded records to `take` in order. Emits the invalid records, and counts them.
    pub fn write<'a>(
        &self,
        item: &mut Item<'a>,
        source: Source,
        step: &impl RecordTransform,
        targets: &[Target],
        mut take: impl FnMut(&mut Item<'a>, &Pieces) -> Result<()>,
    ) -> Result<u64> {
        let dropped: Vec<_> = (0..self.written.len()).map(|at| item.drops(Route(at))).collect();
        let handling = |route: usize| {
            if dropped[route] {
                Handling::Count
            } else {
                Handling::Encode(targets[route].encoder())
            }
        };
        let mut invalid = Invalid::new(item.writer());
        let places = PlaceReader::if_needed(item.input(), item.wiring);
        self.visit_placed(source, item.context(), step, handling, places, |mut pieces| {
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
        take: impl FnMut(Pieces<'h>) -> Result<()>,
    ) -> Result<()> {
        self.visit_placed(source, context, step, handling, None, take)
    }

    /// The same. With `places`, the results say where each record stood in the user's file.
    pub fn visit_placed<'h>(
        &self,
        source: Source,
        context: Context,
        step: &impl RecordTransform,
        handling: impl Fn(usize) -> Handling<'h> + Sync,
        mut places: Option<PlaceReader>,
        mut take: impl FnMut(Pieces<'h>) -> Result<()>,
    ) -> Result<()> {
        let keeps_places = places.is_some();
        let start = |bytes| {
            let new = NewValues::new(self.changes.new_fields.clone());
            let reshaper = Reshaper::default();
            let scratch = Scratch { new, copies: Vec::new(), key: Vec::new(), reshaper };
            (Pieces::new((0..self.written.len()).map(&handling), bytes, keeps_places), scratch)
        };
        let visit = |(pieces, scratch): &mut (Pieces, Scratch), entry: Entry| {
            let Scratch { new, copies, key, reshaper } = scratch;
            new.clear();
            copies.clear();
            key.clear();
            pieces.begin(entry.line);
            let put = entry.record.map_err(Error::BadData).and_then(|input| {
                let context = context.with_record(input, entry.place);
                let route = step.apply(&mut RecordItem { input, context, new, copies, key })?;
                let mut record = input;
                if self.changes.any_on(route) {
                    record = reshaper.apply(&self.changes, route, input, new)?;
                }
                if key.is_empty() {
                    pieces.put(route, copies, record)
                } else {
                    pieces.put_keyed(key, record)
                }
            });
            match put {
                Err(Error::BadData(reason)) => {
                    pieces.rejects.push(entry.line, &entry.raw.text(), &reason)
                }
                other => other?,
            }
            Ok(pieces.has_room())
        };
        in_order(source, start, visit, |(mut pieces, _)| {
            if let Some(places) = &mut places {
                pieces.locate(places);
            }
            take(pieces)
        })
    }
}

/// See [`RecordAdapter::schema_of`].
pub(crate) fn schema_of(reader: &Reader, input: &FlowFile, source: &Source) -> Result<Schema> {
    let Some(text) = input.attributes.get(SCHEMA).filter(|_| reader.reads_json()) else {
        return Ok(source.schema());
    };
    let unreadable = |why| Error::BadData(format!("the attribute `{SCHEMA}` is wrong: {why}"));
    Schema::from_attribute(text).map_err(unreadable)
}
