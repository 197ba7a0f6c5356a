//! Takes the records of one FlowFile through a [`Job`], and writes what comes of them.

use std::sync::Arc;

use super::invalid::Invalid;
use super::outputs::Outputs;
use super::pieces::{Handling, Pieces};
use super::stored;
use crate::expr::{Context, EvalError};
use crate::flow::{Name, Template};
use crate::model::{AttrType, Fields, Presence};
use crate::processor::{self, FieldEffect, Item, Processor, Result, Route, Setup, Spec, Transform};
use crate::record::{
    Columns, Entry, Input, Layout, Reader, Record, RecordWriter, Source, Writer, in_order,
};
use crate::store::ContentWriter;

/// Why a record is invalid.
pub(crate) struct Refusal(pub String);

impl From<EvalError> for Refusal {
    fn from(error: EvalError) -> Self {
        Self(error.to_string())
    }
}

/// What a processor does with each record. It runs on any thread, and may run twice.
pub(crate) trait Job: Send + Sync + 'static {
    /// Memory to use again from one record to the next.
    type Scratch: Default + Send;

    /// Whether an input with no records at all still gives a FlowFile on the first relationship.
    const PASSES_EMPTY: bool = false;

    /// Puts `record`, or others, in `out`. One that it refuses must not have been put.
    fn handle(
        &self,
        record: &Record,
        context: &Context,
        scratch: &mut Self::Scratch,
        out: &mut Pieces,
    ) -> Result<(), Refusal>;

    /// The layout that records read with `layout` have on `route`, if that can be told.
    fn layout(&self, _route: Route, layout: &Arc<Layout>) -> Option<Arc<Layout>> {
        Some(layout.clone())
    }
}

/// The job that changes nothing.
pub(crate) struct Unchanged;

impl Job for Unchanged {
    type Scratch = ();
    const PASSES_EMPTY: bool = true;

    #[inline]
    fn handle(
        &self,
        record: &Record,
        _: &Context,
        (): &mut (),
        out: &mut Pieces,
    ) -> Result<(), Refusal> {
        out.put(Route::SUCCESS, record);
        Ok(())
    }
}

/// A processor's reader and writer, in their place in a flow.
pub(crate) struct Pass {
    pub reader: Reader,
    pub writer: Writer,
    /// What the checker knows of the records that are read.
    pub fields: Fields,
    /// The same for each relationship that records are written to.
    pub written: Vec<Fields>,
}

/// What must be known before the first record is written.
pub(crate) struct Survey {
    /// These two are for each relationship.
    writers: Vec<Writer>,
    columns: Vec<Columns>,
    /// How many records go to the first relationship, if they were counted.
    pub count: u64,
}

impl Survey {
    /// Starts an output for `route`.
    pub fn sink<'a>(
        &self,
        route: Route,
        item: &Item<'a>,
    ) -> Result<RecordWriter<ContentWriter<'a>>> {
        Ok(self.writers[route.0].sink(&self.columns[route.0], item.writer())?)
    }
}

impl Pass {
    pub fn new(reader: &Reader, writer: &Writer, spec: &Spec, setup: &Setup) -> Self {
        let fields = reader.reading().fields(setup.fields);
        let typed = |template: &Template| template.typed_in(setup.input_types, &fields);
        let mut needed: Vec<_> =
            spec.reading.iter().flat_map(|it| &it.named).map(|it| it.to_string()).collect();
        needed.retain(|name| fields.named(name).is_none_or(|it| it.presence != Presence::Optional));
        let mut mentioned = Vec::new();
        for input in &spec.inputs {
            let processor::Input::Template { template, given } = input else { continue };
            let is_given = |name: &String| given.contains(&format!(".{name}"));
            for read in typed(template).fields {
                let is_needed = read.required && !is_given(&read.name);
                if is_needed { &mut needed } else { &mut mentioned }.push(read.name);
            }
        }
        let outputs = spec
            .relationships
            .iter()
            .take_while(|it| it.name.as_str() != processor::Relationship::INVALID);
        let written = outputs.map(|output| {
            let effects = output.fields.as_deref().unwrap_or_default();
            // Of no fields at all, each name that the changes take from the input is missed.
            let mut mention = |name: &Name, _: &Fields| mentioned.push(name.to_string());
            FieldEffect::apply(effects, &Fields::exactly([]), &|_| AttrType::String, &mut mention);
            FieldEffect::apply(effects, &fields, &|it| typed(it).result, &mut |_, _| {})
        });
        let written = written.collect();
        let mut reader = reader.placed(setup.fields, needed);
        reader.also_mentions(mentioned);
        Self { reader, writer: writer.clone(), written, fields }
    }

    /// The processor that sends each relationship's records on in one FlowFile.
    pub fn with(self, job: impl Job) -> Box<dyn Processor> {
        Arc::new(Plain(self, job)).into_processor()
    }

    pub fn invalid(&self) -> Route {
        Route(self.written.len())
    }

    pub fn original(&self) -> Route {
        Route(self.written.len() + 1)
    }

    /// Runs `job`, and emits one FlowFile for each relationship that gets records.
    pub fn run<J: Job>(&self, item: &mut Item, job: &J) -> Result<Route> {
        let input = stored::input(item.shared_store(), item.input().content());
        let (survey, source) = self.survey(item, &input, job, false)?;
        let mut outputs = Outputs::new(&survey);
        let rejected =
            self.write(item, source, job, &survey, |item, pieces| outputs.add(item, pieces))?;
        if J::PASSES_EMPTY && rejected == 0 {
            outputs.open(item, Route::SUCCESS, &[])?;
        }
        outputs.emit(item, |_, _| {})?;
        Ok(self.original())
    }

    /// Finds the columns of each output. That takes a run of its own if the writer must see every
    /// record first, or if `counts` is set. Gives a source that is still at its start.
    pub fn survey<'i>(
        &self,
        item: &Item,
        input: &'i Arc<dyn Input>,
        job: &impl Job,
        counts: bool,
    ) -> Result<(Survey, Source<'i>)> {
        let mut source = self.reader.open(input)?;
        let start = |route| {
            self.writer
                .columns(source.layout().and_then(|it| job.layout(Route(route), it)).as_deref())
        };
        let blank: Vec<_> = (0..self.written.len()).map(start).collect();
        let wants =
            |(route, columns)| !item.drops(Route(route)) && self.writer.needs_survey(columns);
        let wanted: Vec<_> = blank.iter().enumerate().map(wants).collect();
        let writers = (0..blank.len()).map(|route| item.writer_for(Route(route), &self.writer));
        let mut survey = Survey { writers: writers.collect(), columns: blank.clone(), count: 0 };
        if counts || wanted.contains(&true) {
            let handling = |route: usize| match wanted[route] {
                true => Handling::Survey(blank[route].clone()),
                false => Handling::Count,
            };
            self.visit(source, item.context(), job, handling, |pieces| {
                survey.count += pieces.routes[0].1.ends.len() as u64;
                for (all, (handling, _)) in survey.columns.iter_mut().zip(&pieces.routes) {
                    if let Handling::Survey(seen) = handling {
                        all.absorb(seen)?;
                    }
                }
                Ok(())
            })?;
            source = self.reader.open(input)?;
        }
        survey
            .columns
            .iter_mut()
            .zip(&self.written)
            .for_each(|(columns, known)| columns.settle(known));
        Ok((survey, source))
    }

    /// Hands the encoded records to `take` in order, and emits the invalid ones, which it counts.
    pub fn write<'a>(
        &self,
        item: &mut Item<'a>,
        source: Source,
        job: &impl Job,
        survey: &Survey,
        mut take: impl FnMut(&mut Item<'a>, &Pieces) -> Result<()>,
    ) -> Result<u64> {
        let dropped: Vec<_> =
            (0..self.written.len()).map(|route| item.drops(Route(route))).collect();
        let handling = |route: usize| match dropped[route] {
            true => Handling::Count,
            false => Handling::Encode(survey.writers[route].encoder(&survey.columns[route])),
        };
        let mut invalid = Invalid::new(item.writer());
        self.visit(source, item.context(), job, handling, |mut pieces| {
            invalid.add(&mut pieces.rejects)?;
            take(item, &pieces)
        })?;
        invalid.emit(item, self.invalid())
    }

    /// Runs `job`, and hands what comes of each chunk to `take`, in order.
    pub fn visit<'h, J: Job>(
        &self,
        source: Source,
        context: Context,
        job: &J,
        handling: impl Fn(usize) -> Handling<'h> + Sync,
        mut take: impl FnMut(Pieces<'h>) -> Result<()>,
    ) -> Result<()> {
        let start = |bytes| {
            (Pieces::new((0..self.written.len()).map(&handling), bytes), J::Scratch::default())
        };
        let visit = |(pieces, scratch): &mut (Pieces, J::Scratch), entry: Entry| {
            let Entry { line, raw, place, record } = entry;
            let handle =
                |record| job.handle(record, &context.with_record(record, place), scratch, pieces);
            if let Err(Refusal(reason)) = record.map_err(Refusal).and_then(handle) {
                pieces.rejects.push(line, raw, &reason);
            }
            pieces.has_room()
        };
        in_order(source, start, visit, |(pieces, _)| take(pieces))
    }
}

struct Plain<J>(Pass, J);

impl<J: Job> Transform for Plain<J> {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        self.0.run(item, &self.1)
    }
}
