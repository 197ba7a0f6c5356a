//! The history: whole after any crash, inside its budget, and never in the store's way.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::harness::Harness;
use super::sweep::run;
use super::workloads::{self, Workload};
use crate::model::Order;
use crate::store::disk::SyncPoint;
use crate::store::disk::sim::{Fault, Loss, SimDisk};
use crate::store::folder::HISTORY;
use crate::store::history::Archive;
use crate::store::{BackgroundThreads, Browser, Result};

/// What can be read of a store's history.
#[derive(Debug, Default, PartialEq)]
struct Read {
    first_frame: Option<u64>,
    gaps: usize,
    /// FlowFiles that were taken, and whose attributes or content are gone.
    unknown: usize,
    without_content: usize,
}

fn read(harness: &Harness) -> Read {
    let archive = Archive::of(&Browser::Open(&harness.store())).unwrap();
    let mut read = Read::default();
    let gaps = archive.walk(|recorded, _| -> Result<_> {
        read.first_frame.get_or_insert(recorded.frame);
        let swapped = recorded.drained().flat_map(|run| archive.read(run));
        for input in recorded.inputs.iter().cloned().map(Ok).chain(swapped) {
            match input.ok().filter(|input| input.is_known) {
                Some(it) => {
                    read.without_content +=
                        usize::from(archive.reader().verify(&it.flowfile.content).is_err());
                }
                None => read.unknown += 1,
            }
        }
        Ok(ControlFlow::Continue(()))
    });
    Read { gaps: gaps.unwrap().len(), ..read }
}

fn sizes(disk: &SimDisk, harness: &Harness) -> Vec<u64> {
    disk.files(&harness.root.join(HISTORY)).iter().map(|(_, bytes)| bytes.len() as u64).collect()
}

/// One FlowFile of `size` bytes comes and goes.
fn churn(harness: &mut Harness, size: usize) {
    harness.create("a", &[size]).and_then(|()| harness.pass("a", &["b"], 1, 1)).unwrap();
    harness.discard("b", 1).and_then(|()| harness.checkpoint()).unwrap();
}

fn sweep(workload: &Workload, new_disk: impl Fn() -> SimDisk) {
    let probe = new_disk();
    run(workload, &probe);
    for call in 0..probe.calls() {
        let disk = new_disk();
        disk.fail(call, Fault::Crash);
        let harness = run(workload, &disk);
        for after in [disk.after_kill(), disk.after_power_cut(Loss::Some(call))] {
            let mut harness = harness.recovered_on(&after);
            harness.create("b", &[20]).and_then(|()| harness.checkpoint()).unwrap();
            let whole = Read { first_frame: Some(1), ..Read::default() };
            assert_eq!(read(&harness), whole, "after a crash in call {call}");
        }
    }
}

#[test]
fn no_crash_takes_anything_from_the_history() {
    use workloads::*;
    for workload in [CHECKPOINT, SWAP, PICK, SPLIT_AND_MERGE] {
        sweep(&workload, SimDisk::new);
    }
}

#[test]
fn leaving_out_its_sync_fails_that_sweep() {
    let new_disk = || SimDisk::new().leave_out(SyncPoint::History);
    assert!(catch_unwind(AssertUnwindSafe(|| sweep(&workloads::CHECKPOINT, new_disk))).is_err());
}

#[test]
fn it_stays_inside_its_size_and_content_goes_before_the_log() {
    const SIZE: u64 = 200_000;
    let (disk, mut harness) =
        Harness::simulated(&Order::Fifo, |harness| harness.settings.history_size = SIZE);
    for round in 1..=40 {
        churn(&mut harness, if round == 5 { 150_000 } else { 30_000 });
        assert!(sizes(&disk, &harness).iter().sum::<u64>() <= SIZE);
        if round == 10 {
            let read = read(&harness);
            assert!(read.first_frame == Some(1) && read.without_content > 0, "{read:?}");
        }
    }
    let read = read(&harness);
    assert!(read.first_frame > Some(30) && (read.gaps, read.unknown) == (0, 0), "{read:?}");
    assert!(sizes(&disk, &harness).iter().sum::<u64>() > SIZE / 3);
}

#[test]
fn a_standing_backlog_does_not_fill_it_with_snapshots() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |harness| {
        (harness.swap_threshold, harness.settings.inline_bytes) = (1000, 1000)
    });
    harness.create("a", &[1000; 100]).unwrap();
    for _ in 0..20 {
        harness.pass("a", &["a"], 1, 1).and_then(|()| harness.checkpoint()).unwrap();
    }
    assert!(sizes(&disk, &harness).iter().sum::<u64>() < 500_000);
    assert_eq!(read(&harness), Read { first_frame: Some(1), ..Read::default() });
}

#[test]
fn an_idle_store_lets_go_of_what_is_too_old() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |harness| {
        harness.settings.history_age = Duration::from_millis(300)
    });
    churn(&mut harness, 100);
    assert!(sizes(&disk, &harness).iter().sum::<u64>() > 0);
    let _background = BackgroundThreads::start(&harness.store(), || {}).unwrap();
    assert!((0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        sizes(&disk, &harness).iter().sum::<u64>() == 0
    }));
}

#[test]
fn a_size_of_zero_deletes_it_and_a_command_keeps_to_the_last_budget() {
    let (disk, mut harness) =
        Harness::simulated(&Order::Fifo, |harness| harness.settings.history_size = 40_000);
    churn(&mut harness, 100);
    for (size, is_kept) in [(40_000, true), (0, false)] {
        (harness.settings.history_size, harness.settings.history_as_found) = (size, false);
        harness.reopen().unwrap();
        churn(&mut harness, 100);
        (harness.settings.history_size, harness.settings.history_as_found) = (1 << 30, true);
        harness.reopen().unwrap();
        (0..20).for_each(|_| churn(&mut harness, 100));
        let sizes = sizes(&disk, &harness);
        assert!(sizes.iter().sum::<u64>() <= size && sizes.is_empty() != is_kept, "{sizes:?}");
    }
}

#[test]
fn it_gives_way_to_sources_to_content_and_to_the_log() {
    let needs: [fn(&mut Harness) -> Result<()>; 3] = [
        |harness| harness.store().check_room(100_000),
        |harness| harness.create("a", &[100_000]),
        |harness| harness.create("a", &[16; 4000]),
    ];
    for need in needs {
        let (disk, mut harness) =
            Harness::simulated(&Order::Fifo, |harness| harness.swap_threshold = 5000);
        (0..20).for_each(|_| churn(&mut harness, 50_000));
        disk.set_free(0);
        need(&mut harness).unwrap();
        let left: u64 = sizes(&disk, &harness).iter().sum();
        assert!((500_000..1_000_000).contains(&left), "only a part goes, and {left} are left");
        harness.assert_exact_across_restarts();
    }
}

#[test]
fn no_damage_to_it_stops_the_store_or_passes_for_good() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
    harness.create("a", &[40; 12]).and_then(|()| harness.checkpoint()).unwrap();
    harness.discard("a", 12).and_then(|()| harness.checkpoint()).unwrap();
    churn(&mut harness, 40);
    let whole = read(&harness);
    let files = disk.files(&harness.root.join(HISTORY));
    for (path, bytes) in files.into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        let cuts = [|bytes: &mut Vec<u8>| bytes[100] ^= 1, Vec::clear].map(Some);
        for cut in cuts.into_iter().chain([None]) {
            let disk = disk.after_kill();
            match cut {
                Some(cut) => disk.tamper(&path, cut),
                None => disk.volume().remove(&path).unwrap(),
            }
            let mut harness = harness.recovered_on(&disk);
            churn(&mut harness, 40);
            let is_spare = path.extension().is_some_and(|it| it == "snapshot");
            assert_eq!(read(&harness) == whole, is_spare, "{path:?} of {} bytes", bytes.len());
        }
    }
}

#[test]
fn the_number_of_a_retired_file_is_not_used_again() {
    let (_, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
    for size in [50, 60] {
        churn(&mut harness, size);
        harness.close().and_then(|()| harness.reopen()).unwrap();
    }
    assert_eq!(read(&harness), Read { first_frame: Some(1), ..Read::default() });
}
