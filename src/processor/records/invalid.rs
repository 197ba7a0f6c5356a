//! The FlowFile for `invalid`: a report on each record, and in a dead letter the records too.

use std::io::{self, Write};

use super::{COUNT, PlaceReader, PlaceWriter, stored};
use crate::model::FlowFile;
use crate::processor::changes::{Changes, Origin};
use crate::processor::wiring::Wiring;
use crate::processor::{Item, Relationship, Result, Route, Start, conform, refused};
use crate::record::{Rejects, Report, Reports};
use crate::store::{ContentWriter, Event};

pub(crate) struct Invalid<'a> {
    writer: ContentWriter<'a>,
    pub count: u64,
    first: Option<Report>,
}

impl<'a> Invalid<'a> {
    pub fn new(writer: ContentWriter<'a>) -> Self {
        Self { writer, count: 0, first: None }
    }

    /// Takes over `rejects`, which it leaves empty. They must come in the order of the input.
    pub fn add(&mut self, rejects: &mut Rejects) -> io::Result<()> {
        let Rejects { bytes, count } = std::mem::take(rejects);
        self.count += count;
        if self.first.is_none() {
            self.first = Reports(&|| Box::new(&bytes[..])).iter().next().transpose()?;
        }
        self.writer.write_all(&bytes)
    }

    /// The line in the user's file and the reason of the first record, which is one of `item`.
    pub fn describe_first(&mut self, item: &Item) -> Result<String> {
        let mut summary = String::new();
        locate(item.as_queued(), item.wiring, self.first.take().into_iter().map(Ok), |report| {
            summary = report.summary();
            Ok(())
        })?;
        Ok(summary)
    }

    /// Sends it on if it has any records, and tells how many.
    pub fn emit(self, item: &mut Item, route: Route) -> Result<u64> {
        let count = self.count;
        if count > 0 {
            let input = item.as_queued();
            let child = item.child(Default::default());
            let (step, index) = item.step();
            self.send(input, Some(index), child, route, step)?;
        }
        Ok(count)
    }

    /// Sends it on as `child` of `input`, which is input number `index` if it has a number.
    pub(crate) fn send(
        self,
        input: &FlowFile,
        index: Option<u32>,
        mut child: FlowFile,
        route: Route,
        step: &mut Changes,
    ) -> Result<()> {
        let wiring = step.wiring.clone();
        let store = &wiring.common.store;
        let found = stored::input(store.clone(), &self.writer.finish(&mut step.written)?);
        let mut writer = ContentWriter::new(store);
        let mut places = PlaceWriter::default();
        let mut first = None;
        locate(input, &wiring, Reports(&|| found.read_from(0)).iter(), |report| {
            let mut bytes = Vec::new();
            report.push(&mut bytes);
            first.get_or_insert_with(|| report.summary());
            places.push(report.place.as_ref());
            writer.write_all(&bytes)
        })?;
        // A record that is requeued, and is still invalid, keeps its place.
        places.label(&mut child.attributes);
        child.set(COUNT, itoa::Buffer::new().format(self.count));
        let first = first.unwrap_or_default();
        let message = match wiring.spec.relationships[route.0].name.as_str() {
            name if name == Relationship::INVALID || self.count == 1 => {
                refused::message(self.count, &first)
            }
            name => format!("{} records went to `{name}`, the first at {first}", self.count),
        };
        child.set("error.message", &message);
        child.set("error.processor", &wiring.name);
        wiring.name_input(&mut child, None);
        child.set_content(writer.finish(&mut step.written)?);
        step.check(&child, route)?;
        conform::assert_declared(&wiring, Some(input), &child, route);
        if wiring.outlets[route.0].queues.contains(&wiring.dead_letters) {
            add_records(&mut child, self.count, input, step)?;
        }
        step.send(child, route, Origin(index, Event::Forked));
        step.spill_if_large()
    }
}

/// Gives `take` each of the `reports` on `input`, with the place of its record in the user's file.
fn locate(
    input: &FlowFile,
    wiring: &Wiring,
    reports: impl Iterator<Item = io::Result<Report>>,
    mut take: impl FnMut(Report) -> io::Result<()>,
) -> io::Result<()> {
    let mut places = PlaceReader::of(input);
    let mut reports = reports.peekable();
    if places.counts_records() {
        let form = &wiring.spec.reading.as_ref().expect("it has read records").form;
        let content = stored::input(wiring.common.store.clone(), input.content());
        form.each_line(&content, |line| {
            let place = places.next(line);
            let is_here = |next: &io::Result<Report>| next.as_ref().is_ok_and(|it| it.line == line);
            if let Some(report) = reports.next_if(is_here) {
                take(Report { place, ..report? })?;
            }
            Ok(reports.peek().is_some())
        })?;
        places = PlaceReader::Unknown;
    }
    for report in reports {
        let report = report?;
        take(Report { place: places.next(report.line), ..report })?;
    }
    Ok(())
}

/// Appends the `count` records of `input` that `dead` has the reports on.
fn add_records(
    dead: &mut FlowFile,
    count: u64,
    input: &FlowFile,
    step: &mut Changes,
) -> Result<()> {
    let spec = &step.wiring.spec;
    let store = &step.wiring.common.store;
    let form = &spec.reading.as_ref().expect("it has read records").form;
    let [input, reports] = [input, dead].map(|it| stored::input(store.clone(), it.content()));
    let mut writer = ContentWriter::new(store);
    io::copy(&mut reports.read_from(0), &mut writer)?;
    form.excerpt(&input, Reports(&|| reports.read_from(0)), &mut writer)?;
    // A merge always counts the member in its bin, so its requeued records are a separate part.
    let is_member = spec.relationships.iter().any(|it| matches!(it.start, Start::Merged(_)));
    let mut records = 0;
    if !is_member {
        form.each_line(&input, |_| {
            records += 1;
            Ok(records <= count)
        })?;
    }
    refused::label(dead, reports.size(), is_member || records > count);
    dead.set_content(writer.finish(&mut step.written)?);
    Ok(())
}
