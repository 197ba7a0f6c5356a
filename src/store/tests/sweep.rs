//! Every fault at every I/O call of each workload, and again during recovery.
//!
//! What is recovered must equal the model at some commit no earlier than the last acknowledged, and
//! once it has been recovered, no power cut may change it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::harness::Harness;
use super::rounds;
use super::workloads::{self, Workload};
use crate::store::Error;
use crate::store::disk::SyncPoint;
use crate::store::disk::sim::{Fault, Loss, SimDisk};

/// Recovery is swept after one crash in this many.
const RECOVERY_SAMPLE: u64 = 40;

/// How many faults were struck, and how many of them were crashes.
#[derive(Debug, Default)]
struct Count {
    crashes: u64,
    other_faults: u64,
    in_recovery: u64,
}

/// Says where a sweep was if it panics.
struct PanicContext(String);

impl Drop for PanicContext {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("at {}", self.0);
        }
    }
}

/// Runs `workload` until it ends, or fails in a way that trying again does not cure.
pub fn run(workload: &Workload, disk: &SimDisk) -> Harness {
    let mut harness = Harness::on(disk, &(workload.order)());
    for step in workload.steps {
        let Err(error) = step(&mut harness) else { continue };
        assert!(disk.has_failed(), "{error}");
        if let Error::NoRoom(_) = error {
            step(&mut harness).unwrap();
            continue;
        }
        // Whether or not the store has stopped, what it still acknowledges must be kept.
        if harness.is_open() {
            let _ = harness.create("b", &[20]).and_then(|()| harness.acknowledge());
        }
        break;
    }
    harness
}

/// Recovers from `disk`, and cuts the power before anything else has been synced.
fn assert_recovers_for_good(harness: &Harness, disk: &SimDisk, loss: Loss) {
    harness.recovered_on(disk).recovered_on(&disk.after_power_cut(loss));
}

/// Recovers from `disk` and goes on, which shows whether anything that was cut off can come back.
fn assert_goes_on(harness: &Harness, disk: &SimDisk, loss: Loss) {
    let mut harness = harness.recovered_on(disk);
    harness.create("b", &[25]).unwrap();
    harness.recovered_on(&disk.after_power_cut(loss));
}

/// Strikes each call of the recovery from `disk`.
fn sweep_recovery(harness: &Harness, disk: &SimDisk, seed: u64, count: &mut Count) {
    let probe = disk.after_kill();
    harness.moved_to(&probe).reopen().unwrap();
    for call in 0..probe.calls() {
        for fault in Fault::ALL {
            let _context = PanicContext(format!("{fault:?} in call {call} of recovery"));
            let disk = disk.after_kill();
            disk.fail(call, fault);
            let opened = harness.moved_to(&disk).reopen();
            assert!(opened.is_ok() || disk.has_failed(), "{opened:?}");
            if disk.has_failed() {
                count.in_recovery += 1;
                harness.recovered_on(&disk.after_power_cut(Loss::Some(seed + call)));
            }
        }
    }
}

fn sweep(workload: &Workload, new_disk: impl Fn() -> SimDisk, faults: &[Fault]) -> Count {
    let (probe, mut count) = (new_disk(), Count::default());
    let finished = run(workload, &probe);
    finished.recovered_on(&probe.after_power_cut(Loss::All));
    for (call, fault) in (0..probe.calls()).flat_map(|call| faults.iter().map(move |f| (call, *f)))
    {
        let _context = PanicContext(format!("{fault:?} in call {call}"));
        let disk = new_disk();
        disk.fail(call, fault);
        let harness = run(workload, &disk);
        if !disk.has_failed() {
            continue;
        }
        for seed in (0..rounds()).map(|round| round << 32 | call << 8) {
            let torn = disk.after_power_cut(Loss::Some(seed));
            if fault != Fault::Crash {
                harness.recovered_on(&torn);
                harness.recovered_on(&disk.after_kill());
                continue;
            }
            if faults.len() > 1 && seed >> 32 == 0 && (call % RECOVERY_SAMPLE == 0 || rounds() > 1)
            {
                sweep_recovery(&harness, &disk, seed, &mut count);
                sweep_recovery(&harness, &torn, seed, &mut count);
            }
            assert_goes_on(&harness, &torn, Loss::Some(seed + 1));
            let loss = if seed >> 32 == 0 { Loss::All } else { Loss::Some(seed + 2) };
            assert_recovers_for_good(&harness, &disk.after_kill(), loss);
            harness.recovered_on(&disk.after_power_cut(loss));
            harness.recovered_on(&disk.after_power_cut(Loss::Names));
        }
        *if fault == Fault::Crash { &mut count.crashes } else { &mut count.other_faults } += 1;
    }
    assert_eq!(count.crashes, probe.calls(), "each call is a crash point");
    count
}

fn sweep_fully(workload: &Workload) {
    let count = sweep(workload, SimDisk::new, &Fault::ALL);
    assert!(count.other_faults > count.crashes && count.in_recovery > 0);
    eprintln!("{count:?}");
}

#[test]
fn commits_and_checkpoints_survive_every_fault() {
    sweep_fully(&workloads::CHECKPOINT);
}

#[test]
fn swapping_survives_every_fault() {
    sweep_fully(&workloads::SWAP);
}

#[test]
fn taking_by_keys_survives_every_fault() {
    sweep_fully(&workloads::PICK);
}

#[test]
fn splits_and_merges_survive_every_fault() {
    sweep_fully(&workloads::SPLIT_AND_MERGE);
}

#[test]
fn a_transaction_of_many_files_survives_every_fault() {
    sweep_fully(&workloads::SPILL);
}

#[test]
fn compaction_survives_every_fault() {
    sweep_fully(&workloads::COMPACTION);
}

#[test]
fn a_new_order_or_name_survives_every_fault() {
    sweep_fully(&workloads::REORDER);
}

#[test]
fn state_files_survive_every_fault() {
    sweep_fully(&workloads::STATE);
}

/// The syncs of the mark and of salvage are left out in `damage`, the history's in `history`, an
/// erasure's in `erase`, and those of sinks in the engine's sweep.
#[test]
fn leaving_out_any_one_sync_fails_the_sweep() {
    use SyncPoint::*;
    let points = [
        (NewFolder, workloads::CHECKPOINT),
        (Data, workloads::CHECKPOINT),
        (DataFolder, workloads::CHECKPOINT),
        (EarlyData, workloads::SPILL),
        (EarlyFolder, workloads::SPILL),
        (State, workloads::STATE),
        (StateFolder, workloads::STATE),
        (Log, workloads::CHECKPOINT),
        (LogFolder, workloads::CHECKPOINT),
        (Snapshot, workloads::CHECKPOINT),
        (SnapshotFolder, workloads::CHECKPOINT),
        (RecoveredLog, workloads::CHECKPOINT),
        (RecoveredData, workloads::CHECKPOINT),
        (RecoveredFolder, workloads::CHECKPOINT),
        (RecoveredRoot, workloads::CHECKPOINT),
    ];
    for (point, workload) in points {
        let new_disk = || SimDisk::new().leave_out(point);
        let swept = catch_unwind(AssertUnwindSafe(|| sweep(&workload, new_disk, &[Fault::Crash])));
        assert!(swept.is_err(), "nothing needs {point:?}");
    }
}
