//! Readers that take no lock, with an engine's checkpoint before each of their calls in turn.

use std::ops::ControlFlow;

use super::rig::Rig;
use crate::model::Order;
use crate::store::disk::sim::SimDisk;
use crate::store::history::Archive;
use crate::store::live::read_live;
use crate::store::{Browser, Error, Result, inspect};

/// A store whose log has a transaction with a content file of its own, and some with swap files.
fn busy(disk: &SimDisk, is_marked: bool) -> Rig {
    let mut rig = Rig::on(disk, &Order::Fifo);
    rig.reopen().and_then(|()| rig.create("a", &[4; 3])).and_then(|()| rig.checkpoint()).unwrap();
    rig.create("a", &[40; 30]).and_then(|()| rig.pass("a", &["b"], 14, 14)).unwrap();
    if is_marked {
        rig.store().mark().unwrap();
    }
    rig
}

/// Retires the log and every content and swap file.
fn empty(rig: &mut Rig) {
    rig.merge("a", "b").and_then(|()| rig.merge("b", "a")).unwrap();
    rig.discard("a", 1).and_then(|()| rig.checkpoint()).unwrap();
}

/// `read` is given the rig, and the last frame that was committed before it began.
fn sweep(read: impl Fn(&Rig, u64)) {
    for (is_marked, goes_on) in [(false, false), (false, true), (true, false), (true, true)] {
        for call in 0.. {
            let disk = SimDisk::new();
            let rig = busy(&disk, is_marked);
            let (mut engine, first) = (rig.clone(), disk.calls());
            disk.before(first + call, move || {
                empty(&mut engine);
                if goes_on {
                    engine.create("a", &[40]).and_then(|()| engine.acknowledge()).unwrap();
                    engine.create("a", &[40]).unwrap();
                }
            });
            let committed = rig.store().inner.lock().log.last;
            read(&rig, committed);
            if disk.calls() <= first + call {
                break;
            }
        }
    }
}

#[test]
fn a_reader_sees_all_that_was_committed_before_it_began() {
    sweep(|rig, committed| {
        let read = read_live(&rig.volume, &rig.root).unwrap();
        assert!(read.last >= committed, "{} of {committed} frames", read.last);
    });
}

#[test]
fn the_history_is_read_whole() {
    let transactions = |rig: &Rig| {
        let read = read_live(&rig.volume, &rig.root).unwrap();
        let archive = Archive::of(&Browser::Files(read.folder, read.contents.into(), read.last));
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
    sweep(|rig, _| assert_eq!(transactions(rig)[..3], undisturbed));
}

#[test]
fn a_check_finds_no_damage_and_usage_is_measured() {
    sweep(|rig, _| {
        let report = inspect::check(&rig.volume, &rig.root).unwrap();
        assert_eq!((report.damage, report.losses), Default::default());
    });
    sweep(|rig, _| {
        let queues = inspect::usage(&rig.volume, &rig.root).unwrap().queues;
        let count: u64 = queues.iter().map(|queue| queue.count).sum();
        assert!([33, 0, 2].contains(&count), "{count}");
    });
}

#[test]
fn a_reader_that_is_always_overtaken_says_so_and_names_no_damage() {
    fn overtake(disk: SimDisk, mut engine: Rig, after: u64, every: u64) {
        disk.clone().before(disk.calls() + after, move || {
            engine.checkpoint().and_then(|()| engine.create("a", &[4])).unwrap();
            overtake(disk, engine, every, every);
        });
    }
    // At one pace, each try has opened the snapshot and not yet the log when a checkpoint comes.
    let error = (8..24).find_map(|every| {
        let disk = SimDisk::new();
        let rig = busy(&disk, false);
        overtake(disk, rig.clone(), 7, every);
        read_live(&rig.volume, &rig.root).err()
    });
    assert!(matches!(error, Some(Error::Busy(_))), "{error:?}");
}
