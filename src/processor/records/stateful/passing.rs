//! Sends on the records of one input that a stateful step has not used up.
//!
//! Many inputs have none, so the columns are settled only at the first, which may take a scan.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Verdict;
use crate::processor::records::new_values::NewValues;
use crate::processor::records::reshape::Reshaper;
use crate::processor::records::{
    Handling, Invalid, Outputs, Pieces, PlaceReader, RecordAdapter, Target,
};
use crate::processor::{Error, Item, RecordItem, RecordTransform, Result, Route, Start, changes};
use crate::record::{Entry, Input, Record, Rejects};

/// The most records that wait for their places to be looked up.
const MOST_UNPLACED: usize = 16_384;

pub(super) struct Passing<'p, 'a> {
    item: &'p mut Item<'a>,
    adapter: &'p RecordAdapter,
    input: &'p Arc<dyn Input>,
    targets: &'p OnceCell<Vec<Target>>,
    outputs: Option<Outputs<'a, 'p>>,
    /// The latest records, from the first that was passed on, and how many those are.
    pieces: Option<(Pieces<'p>, usize)>,
    places: Option<PlaceReader>,
    reshaper: Reshaper,
    nothing_new: NewValues,
    /// By the number of the relationship: the reports on records, and the first reason.
    reports: BTreeMap<usize, Invalid<'a>>,
    reasons: BTreeMap<usize, String>,
}

/// Shows every record to the scans of all these relationships.
struct ToEach(Vec<Route>);

impl RecordTransform for ToEach {
    fn apply(&self, record: &mut RecordItem) -> Result<Route> {
        record.copies.extend(&self.0[1..]);
        Ok(self.0[0])
    }
}

impl<'p, 'a> Passing<'p, 'a> {
    pub fn new(
        item: &'p mut Item<'a>,
        adapter: &'p RecordAdapter,
        input: &'p Arc<dyn Input>,
        targets: &'p OnceCell<Vec<Target>>,
    ) -> Self {
        Self {
            places: PlaceReader::if_needed(item.input(), item.wiring),
            item,
            adapter,
            input,
            targets,
            outputs: None,
            pieces: None,
            reshaper: Reshaper::default(),
            nothing_new: NewValues::new(adapter.changes.new_fields.clone()),
            reports: BTreeMap::new(),
            reasons: BTreeMap::new(),
        }
    }

    /// Deals with the next record. Each record of the input must be put or [skipped](Self::skip).
    pub fn put(&mut self, entry: &Entry, verdict: Result<Verdict>) -> Result<()> {
        let wiring = self.item.wiring;
        let route = match verdict {
            Ok(Verdict::Used) => None,
            Ok(Verdict::Pass(route)) => Some(route),
            Ok(Verdict::Refuse(route, reason)) => {
                if wiring.outlets[route.0].queues.contains(&wiring.dead_letters) {
                    self.report(route, entry, &reason)?;
                    None
                } else {
                    self.reasons.entry(route.0).or_insert(reason);
                    Some(route)
                }
            }
            Err(Error::BadData(reason)) => {
                self.report(self.adapter.invalid(), entry, &reason)?;
                None
            }
            Err(error) => return Err(error),
        };
        if route.is_some() && self.pieces.is_none() {
            self.pieces = Some((self.new_pieces()?, 0));
        }
        let Some((pieces, count)) = &mut self.pieces else { return self.skip(1) };
        pieces.begin(entry.line);
        *count += 1;
        let is_full = *count >= MOST_UNPLACED || !pieces.has_room();
        if let (Some(route), Ok(record)) = (route, &entry.record) {
            match self.encode(route, record) {
                Err(Error::BadData(why)) => self.report(self.adapter.invalid(), entry, &why)?,
                other => other?,
            }
        }
        if is_full { self.write_pieces() } else { Ok(()) }
    }

    /// Passes over `count` records that the step has used.
    pub fn skip(&mut self, count: usize) -> Result<()> {
        if self.places.as_ref().is_some_and(PlaceReader::counts_records) {
            self.write_pieces()?;
            if let Some(places) = &mut self.places {
                (0..count).for_each(|_| drop(places.next(0)));
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_pieces()?;
        let wiring = self.item.wiring;
        if let Some(outputs) = self.outputs {
            outputs.emit_labelled(self.item, |child, route, _| {
                if let Some(reason) = self.reasons.get(&route.0) {
                    changes::blame(child, wiring, reason);
                }
            })?;
        }
        for (route, reports) in self.reports {
            reports.emit(self.item, Route(route))?;
        }
        Ok(())
    }

    fn report(&mut self, route: Route, entry: &Entry, reason: &str) -> Result<()> {
        let mut rejects = Rejects::default();
        rejects.push(entry.line, &entry.raw.text(), reason);
        let reports = self.reports.entry(route.0);
        Ok(reports.or_insert_with(|| Invalid::new(self.item.writer())).add(&mut rejects)?)
    }

    fn encode(&mut self, route: Route, record: &Record) -> Result<()> {
        let changes = &self.adapter.changes;
        let Some((pieces, _)) = &mut self.pieces else { return Ok(()) };
        if changes.any_on(route) {
            let reshaped = self.reshaper.apply(changes, route, record, &self.nothing_new)?;
            return pieces.put(route, &[], reshaped);
        }
        pieces.put(route, &[], record)
    }

    fn new_pieces(&mut self) -> Result<Pieces<'p>> {
        let relationships = &self.item.wiring.spec.relationships;
        let routes = (0..self.adapter.written.len()).map(Route);
        let passes = |route: &Route| matches!(relationships[route.0].start, Start::Input);
        let targets = match self.targets.get() {
            Some(targets) => targets,
            None => {
                let step = ToEach(routes.clone().filter(passes).collect());
                let (targets, _) = self.adapter.targets(self.item, self.input, &step, &[])?;
                self.targets.get_or_init(|| targets)
            }
        };
        self.outputs.get_or_insert_with(|| Outputs::new(targets));
        let handling = |route: Route| {
            if passes(&route) && !self.item.drops(route) {
                Handling::Encode(targets[route.0].encoder())
            } else {
                Handling::Count
            }
        };
        Ok(Pieces::new(routes.map(handling), 0, self.places.is_some()))
    }

    fn write_pieces(&mut self) -> Result<()> {
        let (Some((mut pieces, _)), Some(outputs)) = (self.pieces.take(), &mut self.outputs) else {
            return Ok(());
        };
        if let Some(places) = &mut self.places {
            pieces.locate(places);
        }
        outputs.add(self.item, &pieces)
    }
}
