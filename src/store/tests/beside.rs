//! Readers that take no lock, with an engine's checkpoint before each of their calls in turn.

use std::ops::ControlFlow;

use super::harness::Harness;
use crate::model::Order;
use crate::store::browse::read_live;
use crate::store::disk::sim::SimDisk;
use crate::store::history::Archive;
use crate::store::{Browser, Error, Result, inspect};

/// A store whose log has a transaction with a content file of its own, and some with swap files.
fn busy(disk: &SimDisk, is_marked: bool) -> Harness {
    let mut harness = Harness::on(disk, &Order::Fifo);
    harness.reopen().unwrap();
    harness.create("a", &[4; 3]).and_then(|()| harness.checkpoint()).unwrap();
    harness.create("a", &[40; 30]).and_then(|()| harness.pass("a", &["b"], 14, 14)).unwrap();
    if is_marked {
        harness.store().mark().unwrap();
    }
    harness
}

/// Retires the log and every content and swap file.
fn empty(harness: &mut Harness) {
    harness.merge("a", "b").and_then(|()| harness.merge("b", "a")).unwrap();
    harness.discard("a", 1).and_then(|()| harness.checkpoint()).unwrap();
}

/// `read` is given the harness, and the last frame that was committed before it began.
fn sweep(read: impl Fn(&Harness, u64)) {
    for (is_marked, goes_on) in [(false, false), (false, true), (true, false), (true, true)] {
        for call in 0.. {
            let disk = SimDisk::new();
            let harness = busy(&disk, is_marked);
            let (mut engine, first) = (harness.clone(), disk.calls());
            disk.before(first + call, move || {
                empty(&mut engine);
                if goes_on {
                    engine.create("a", &[40]).and_then(|()| engine.acknowledge()).unwrap();
                    engine.create("a", &[40]).unwrap();
                }
            });
            let committed = harness.store().inner.lock().log.last;
            read(&harness, committed);
            if disk.calls() <= first + call {
                break;
            }
        }
    }
}

#[test]
fn a_reader_sees_all_that_was_committed_before_it_began() {
    sweep(|harness, committed| {
        let read = read_live(&harness.volume, &harness.root).unwrap();
        assert!(read.last >= committed, "{} of {committed} frames", read.last);
    });
}

#[test]
fn the_history_is_read_whole() {
    let transactions = |harness: &Harness| {
        let read = read_live(&harness.volume, &harness.root).unwrap();
        let archive = Archive::of(&Browser::Files(read.folder, read.memory.into(), read.last));
        let mut frames = Vec::new();
        let gaps = archive.unwrap().walk(|recorded, _| -> Result<_> {
            assert!(recorded.inputs.iter().all(|input| input.is_known));
            frames.push(recorded.frame);
            Ok(ControlFlow::Continue(()))
        });
        assert_eq!(gaps.unwrap(), []);
        frames
    };
    let undisturbed = transactions(&busy(&SimDisk::new(), false));
    assert_eq!(undisturbed.len(), 3);
    sweep(|harness, _| assert_eq!(transactions(harness)[..3], undisturbed));
}

#[test]
fn a_check_finds_no_damage_and_usage_is_measured() {
    sweep(|harness, _| {
        let report = inspect::check(&harness.volume, &harness.root).unwrap();
        assert_eq!((report.damage, report.losses), Default::default());
    });
    sweep(|harness, _| {
        let queues = inspect::usage(&harness.volume, &harness.root).unwrap().queues;
        let count: u64 = queues.iter().map(|queue| queue.count).sum();
        assert!([33, 0, 2].contains(&count), "{count}");
    });
}

#[test]
fn a_reader_that_is_always_overtaken_says_so_and_names_no_damage() {
    fn overtake(disk: SimDisk, mut engine: Harness, after: u64, every: u64) {
        disk.clone().before(disk.calls() + after, move || {
            engine.checkpoint().and_then(|()| engine.create("a", &[4])).unwrap();
            overtake(disk, engine, every, every);
        });
    }
    // At one pace, each try has opened the snapshot and not yet the log when a checkpoint comes.
    let error = (8..24).find_map(|every| {
        let disk = SimDisk::new();
        let harness = busy(&disk, false);
        overtake(disk, harness.clone(), 7, every);
        read_live(&harness.volume, &harness.root).err()
    });
    assert!(matches!(error, Some(Error::Busy(_))), "{error:?}");
}
