//! A purge that a fault cuts short at any point is finished later, and harms nothing else.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::harness::{Harness, NO_REDACTION};
use super::model::{Item, by_rank};
use crate::model::Order;
use crate::store::disk::SyncPoint;
use crate::store::disk::sim::{Fault, Loss, SimDisk};
use crate::store::history::Archive;
use crate::store::{Browser, Result};

/// A crash strikes every call, and the other faults one call in this many.
const FAULT_SAMPLE: u64 = 5;

/// A store in which a piece of a split has a history and shares its files. Returns that piece.
fn prepared(disk: &SimDisk, order: &Order, size: usize) -> (Harness, Item) {
    let mut harness = Harness::on(disk, order);
    harness.reopen().and_then(|()| harness.create("a", &[20 * size])).unwrap();
    harness.checkpoint().and_then(|()| harness.split("a", "a", 20)).unwrap();
    harness.checkpoint().and_then(|()| harness.pass("a", &["b"], 9, 9)).unwrap();
    harness.checkpoint().unwrap();
    let piece = harness.model.queue("b", order)[7].clone();
    (harness, piece)
}

/// Every step of a FlowFile that the history knows, with its attributes and content.
fn known_steps(harness: &Harness) -> Vec<(u64, Item)> {
    let archive = Archive::of(&Browser::Open(&harness.store())).unwrap();
    let mut steps = Vec::new();
    let walked = archive.walk(|recorded, _| -> Result<_> {
        for input in recorded.inputs.iter().filter(|input| input.is_known) {
            let bytes = archive.reader().read(&input.flowfile.content)?;
            steps.push((recorded.frame, Item::new(&input.flowfile, &bytes)));
        }
        Ok(ControlFlow::Continue(()))
    });
    walked.map(|_| steps).unwrap()
}

fn sweep(order: &Order, size: usize, faults: &[Fault], left_out: Option<SyncPoint>) {
    let base = SimDisk::new();
    let (harness, piece) = prepared(&base, order, size);
    let (id, mut others) = (piece.flowfile.id, known_steps(&harness));
    others.retain(|(_, item)| ![id, piece.flowfile.parent].contains(&item.flowfile.id));
    assert_eq!(others.len(), 8);
    for call in 0.. {
        let is_sampled = call % FAULT_SAMPLE == 0 || super::rounds() > 1;
        for fault in faults.iter().filter(|fault| is_sampled || **fault == Fault::Crash) {
            let disk = base.after_kill();
            left_out.into_iter().for_each(|point| _ = disk.leave_out(point));
            let mut harness = harness.recovered_on(&disk);
            disk.fail(disk.calls() + call, *fault);
            let outcome = harness.purge("b", &[id]);
            let cuts = [Loss::All, Loss::Some(call)].map(|loss| disk.after_power_cut(loss));
            for after in cuts.into_iter().chain([disk.after_kill()]) {
                let harness = harness.recovered_on(&after);
                if harness.model.items.iter().any(|(_, item)| item.flowfile.id == id) {
                    continue;
                }
                let store = harness.store();
                if outcome.is_err() && store.is_erasure_due().unwrap() {
                    store.begin_erasure().and_then(|it| it.finish(NO_REDACTION)).unwrap();
                }
                for (path, bytes) in after.files(&harness.root) {
                    let found = memchr::memmem::find(&bytes, &piece.bytes);
                    assert_eq!(found, None, "{} after {fault:?} in call {call}", path.display());
                }
                harness.assert_exact();
                // A history that cannot be written again is deleted.
                if *fault == Fault::Crash {
                    assert!(known_steps(&harness).starts_with(&others), "after call {call}");
                }
            }
            if !disk.has_failed() && *fault == Fault::Crash {
                return outcome.unwrap();
            }
        }
    }
}

#[test]
fn an_erasure_survives_every_fault() {
    sweep(&Order::Fifo, 30, &Fault::ALL, None);
    sweep(&by_rank(false), 12, &[Fault::Crash], None);
}

#[test]
fn leaving_out_any_of_its_syncs_fails_that_sweep() {
    for point in [SyncPoint::ErasureDue, SyncPoint::Replacement, SyncPoint::ReplacementFolder] {
        let sweep = || sweep(&Order::Fifo, 30, &[Fault::Crash], Some(point));
        assert!(catch_unwind(AssertUnwindSafe(sweep)).is_err(), "nothing needs {point:?}");
    }
}
