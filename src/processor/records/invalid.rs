//! The FlowFile for `invalid`: a report on each record, and in a dead letter the records too.

use std::io::{self, Write};

use super::{COUNT, stored};
use crate::model::FlowFile;
use crate::processor::changes::{Changes, Origin};
use crate::processor::{Item, Result, Route, Start, conform, refused};
use crate::record::{Rejects, Reports};
use crate::store::{ContentWriter, Event};

pub(crate) struct Invalid<'a> {
    writer: ContentWriter<'a>,
    pub count: u64,
    /// The line and the reason of the first.
    pub first: Option<String>,
}

impl<'a> Invalid<'a> {
    pub fn new(writer: ContentWriter<'a>) -> Self {
        Self { writer, count: 0, first: None }
    }

    /// Takes over `rejects`, which it leaves empty. They must come in the order of the input.
    pub fn add(&mut self, rejects: &mut Rejects) -> io::Result<()> {
        let Rejects { bytes, count, first } = std::mem::take(rejects);
        self.count += count;
        self.first = self.first.take().or(first);
        self.writer.write_all(&bytes)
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
        let first = self.first.unwrap_or_default();
        child.set(COUNT, itoa::Buffer::new().format(self.count));
        child.set("error.message", &refused::message(self.count, &first));
        child.set("error.processor", &wiring.name);
        child.set_content(self.writer.finish(&mut step.written)?);
        step.check(&child, route)?;
        conform::assert_declared(&wiring, Some(input), &child, route);
        if wiring.outlets[route.0].queues.contains(&wiring.dead_letters) {
            add_records(&mut child, self.count, input, step)?;
        }
        step.send(child, route, Origin(index, Event::Forked));
        step.spill_if_large()
    }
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
    refused::label(dead, reports.size(), is_member || form.has_more_than(&input, count)?);
    dead.set_content(writer.finish(&mut step.written)?);
    Ok(())
}
