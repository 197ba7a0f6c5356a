//! Bytes that change after they were synced: right data or a diagnosis, and then salvage.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use super::harness::{ACTOR, Harness};
use super::model::{Item, View, by_rank};
use super::rounds;
use crate::model::Order;
use crate::store::browse::read_live;
use crate::store::disk::sim::{Fault, Loss, SimDisk};
use crate::store::disk::{Mode, SyncPoint};
use crate::store::format::{RunRecord, VERSION};
use crate::store::inspect::{Report, check, salvage, usage};
use crate::store::run::Run;
use crate::store::{Damage, Error};

/// One damaged store in this many is also checked and salvaged.
const SALVAGE_SAMPLE: usize = 11;

/// A store that was idle when the power went, with something in each kind of file.
struct Sample {
    disk: SimDisk,
    harness: Harness,
    /// Each version of each FlowFile that it ever held, with its queue.
    history: Vec<(String, Item)>,
}

impl Sample {
    fn on(disk: &SimDisk) -> Self {
        let mut harness = Harness::on(disk, &by_rank(false));
        harness.settings.disk_reserve = 8;
        let steps: [super::workloads::Operation; 11] = [
            Harness::reopen,
            |harness| {
                harness.settings.state_memory = 16 * 300;
                harness.reopen().and_then(|()| harness.edit_state(0..4, Some(3)))
            },
            |harness| harness.create("a", &[1, 20, 1, 1, 1, 1, 1, 1, 20]),
            |harness| harness.set_state("cursor", Some("9")),
            Harness::checkpoint,
            |harness| harness.create("b", &[40]),
            |harness| harness.pass("a", &["b"], 5, 5),
            Harness::reopen,
            |harness| harness.pass("b", &["a"], 2, 2),
            |harness| harness.split("b", "b", 7),
            |harness| harness.store().mark(),
        ];
        let mut history = Vec::new();
        for step in steps {
            step(&mut harness).unwrap();
            history.extend(harness.model.items.iter().cloned());
        }
        harness.possible.clear();
        Self { disk: disk.after_power_cut(Loss::All), harness, history }
    }

    /// Each file with each offset in it, but for most of the log's unused room.
    fn places(&self) -> Vec<(PathBuf, usize)> {
        let places = |(path, bytes): (PathBuf, Vec<u8>)| {
            let used = bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0);
            (0..bytes.len().min(used + 40)).map(move |at| (path.clone(), at))
        };
        self.disk.files(&self.harness.root).into_iter().flat_map(places).collect()
    }

    fn file(&self, extension: &str) -> PathBuf {
        let mut paths = self.disk.files(&self.harness.root).into_iter().map(|(path, _)| path);
        paths.rfind(|path| path.to_string_lossy().ends_with(extension)).unwrap()
    }

    fn tampered(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) -> SimDisk {
        let disk = self.disk.after_kill();
        disk.tamper(path, change);
        disk
    }

    /// Opens and reads the store on `disk`. Whatever it gives must be right.
    fn diagnosis(&self, disk: &SimDisk) -> Option<Damage> {
        let (copy, root) = (disk.after_kill(), &self.harness.root);
        let mut harness = self.harness.moved_to(&copy);
        match harness.reopen().and_then(|()| harness.view()) {
            Ok(view) => assert_eq!(view, self.view()),
            Err(Error::Unrecoverable(damage)) => {
                assert!(copy.files(root) == disk.files(root), "something was changed");
                return Some(damage);
            }
            Err(Error::Damaged(damage)) => return Some(damage),
            Err(other) => panic!("{other}"),
        }
        None
    }

    fn view(&self) -> View {
        self.harness.model.view(&self.harness.orders)
    }

    /// Salvages `disk`, and holds the report to what is left.
    fn assert_salvaged(&self, disk: &SimDisk) -> Report {
        let (volume, root) = (disk.volume(), &self.harness.root);
        let (before, foreseen) = (disk.files(root), check(&volume, root).unwrap());
        assert!(disk.files(root) == before, "a check changes nothing");
        let report = salvage(&volume, root).unwrap();
        assert_eq!(Report { kept_in: None, ..report.clone() }, foreseen);

        let disk = disk.after_power_cut(Loss::All);
        for (path, bytes) in before.iter().filter(|it| report.damage.iter().any(|d| d.path == it.0))
        {
            let kept = report.kept_in.as_ref().unwrap().join(path.file_name().unwrap());
            assert!(disk.files(&kept) == [(kept.clone(), bytes.clone())], "{kept:?}");
        }
        let after = check(&disk.volume(), root).unwrap();
        assert_eq!(after, Report { whole: report.whole, ..Report::default() });
        let mut harness = self.harness.moved_to(&disk);
        harness.reopen().unwrap();
        self.assert_accounted_for(&harness.view().unwrap(), &report);
        let newest = self.history.iter().map(|(_, item)| item.flowfile.id).max();
        assert!(Some(harness.store().new_id()) > newest);
        report
    }

    fn assert_accounted_for(&self, left: &View, Report { losses, whole, .. }: &Report) {
        let mut ids = BTreeSet::new();
        for (queue, items) in &left.queues {
            for item in items {
                assert!(
                    self.history.contains(&(queue.clone(), item.clone())),
                    "never held {item:?}"
                );
                assert!(ids.insert(item.flowfile.id), "{item:?} is there twice");
            }
        }
        assert_eq!(ids.len() as u64, *whole);
        if !losses.frames.is_empty() || losses.snapshot {
            return;
        }
        let (had, mut lost) = (self.view(), BTreeMap::new());
        for (queue, mut items) in had.queues {
            let (count, kept) = (items.len(), left.queues.get(&queue).cloned().unwrap_or_default());
            items.retain(|item| kept.contains(item));
            assert_eq!(items, kept, "{queue} keeps its order, and gains nothing");
            lost.extend((kept.len() < count).then(|| (queue, (count - kept.len()) as u64)));
        }
        assert_eq!(losses.flowfiles, lost);
        assert_eq!(losses.state_keys.contains_key(ACTOR), left.state != had.state);
    }

    fn sweep(&self, harm: impl Fn(&mut Vec<u8>, usize)) {
        let mut diagnosed = BTreeSet::new();
        for (turn, (path, at)) in self.places().into_iter().enumerate() {
            let disk = self.tampered(&path, |bytes| harm(bytes, at));
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                let diagnosis = self.diagnosis(&disk);
                if let Some(damage) = &diagnosis {
                    assert!(damage.path == path && damage.offset <= at.max(64) as u64, "{damage}");
                }
                if turn % SALVAGE_SAMPLE == 0 || rounds() > 1 {
                    let found = self.assert_salvaged(&disk).damage;
                    assert!(diagnosis.is_none() || found.iter().any(|it| it.path == path));
                }
                diagnosis.is_some()
            }));
            if outcome.unwrap_or_else(|_| panic!("at byte {at} of {path:?}")) {
                diagnosed.insert(path.extension().or(path.file_name()).unwrap().to_owned());
            }
        }
        assert_eq!(Vec::from_iter(diagnosed), ["data", "keys", "log", "snapshot", "swap"]);
        eprintln!("{} places", self.places().len());
    }
}

#[test]
fn any_flipped_byte_gives_right_data_or_a_diagnosis() {
    Sample::on(&SimDisk::new()).sweep(|bytes, at| bytes[at] ^= 1 << (at % 8));
}

#[test]
fn any_file_cut_anywhere_gives_right_data_or_a_diagnosis() {
    Sample::on(&SimDisk::new()).sweep(Vec::truncate);
}

#[test]
fn any_deleted_file_gives_right_data_or_a_diagnosis() {
    let sample = Sample::on(&SimDisk::new());
    for (path, _) in sample.disk.files(&sample.harness.root) {
        let disk = sample.disk.after_kill();
        disk.volume().remove(&path).unwrap();
        let is_diagnosed = sample.diagnosis(&disk).is_some();
        let spare = ["erased", "lock", "mark", "reserve", "history"]
            .map(|name| sample.harness.root.join(name));
        let is_needed = !spare.iter().any(|spare| path.starts_with(spare));
        assert_eq!(is_diagnosed, is_needed, "{path:?}");
        disk.volume().open(&sample.harness.root.join("lock"), Mode::Create).unwrap();
        assert_eq!(sample.assert_salvaged(&disk).damage.is_empty(), !is_needed, "{path:?}");
    }
}

#[test]
fn without_the_sync_of_the_mark_damage_passes_for_a_torn_tail() {
    let sample = Sample::on(&SimDisk::new().leave_out(SyncPoint::Mark));
    let damaged = sample.tampered(&sample.file(".log"), |bytes| bytes[70] ^= 1);
    assert!(catch_unwind(AssertUnwindSafe(|| sample.diagnosis(&damaged))).is_err());
}

#[test]
fn without_either_of_its_syncs_salvage_loses_the_original() {
    for point in [SyncPoint::Kept, SyncPoint::KeptFolder] {
        let sample = Sample::on(&SimDisk::new());
        let disk = sample.tampered(&sample.file(".swap"), |bytes| bytes[70] ^= 1);
        sample.assert_salvaged(&disk.after_kill());
        disk.leave_out(point);
        assert!(catch_unwind(AssertUnwindSafe(|| sample.assert_salvaged(&disk))).is_err());
    }
}

#[test]
fn a_salvage_that_is_cut_short_can_be_run_again() {
    let sample = Sample::on(&SimDisk::new());
    let root = &sample.harness.root;
    let left_on = |disk: &SimDisk| {
        salvage(&disk.volume(), root).unwrap();
        let mut harness = sample.harness.moved_to(disk);
        harness.reopen().and_then(|()| harness.view()).unwrap()
    };
    let damaged = sample.tampered(&sample.file(".log"), |bytes| bytes[70] ^= 1);
    damaged.tamper(&sample.file(".data"), |bytes| bytes[70] ^= 1);
    let expected = left_on(&damaged.after_kill());
    for call in 0.. {
        let disk = damaged.after_kill();
        disk.fail(call, Fault::Crash);
        if salvage(&disk.volume(), root).is_ok() && !disk.has_failed() {
            break;
        }
        assert_eq!(left_on(&disk.after_power_cut(Loss::Some(call))), expected, "call {call}");
    }
}

#[test]
fn salvage_loses_only_the_damaged_block_of_a_swap_file() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |harness| {
        harness.settings.swap_file_count = 1000;
        harness.swap_threshold = 2;
    });
    harness.create("a", &[1; 700]).and_then(|()| harness.close()).unwrap();
    let sample = Sample { disk, history: harness.model.items.clone(), harness };
    let disk = sample.tampered(&sample.file(".swap"), |bytes| {
        let middle = bytes.len() / 3;
        bytes[middle..][..100].fill(0);
    });
    let lost = sample.assert_salvaged(&disk).losses.flowfiles["a"];
    assert!((1..200).contains(&lost), "{lost}");
}

#[test]
fn a_snapshot_whose_start_is_wiped_loses_no_swap_file() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
    harness.create("a", &[20; 30]).and_then(|()| harness.close()).unwrap();
    let sample = Sample { disk, history: harness.model.items.clone(), harness };
    let disk = sample.tampered(&sample.file("snapshot"), |bytes| bytes[..130].fill(0));
    assert_eq!(sample.assert_salvaged(&disk).whole, 30);
}

#[test]
fn a_torn_tail_is_not_damage() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
    harness.create("a", &[20; 3]).and_then(|()| harness.acknowledge()).unwrap();
    (0..4).for_each(|_| harness.create("a", &[20; 3]).unwrap());
    for seed in 0..50 {
        let disk = disk.after_power_cut(Loss::Some(seed));
        let report = check(&disk.volume(), &harness.root).unwrap();
        let whole = harness.recovered_on(&disk).model.items.len() as u64;
        assert_eq!(report, Report { whole, ..Report::default() });
    }
}

#[test]
fn a_record_with_the_largest_file_number_is_refused() {
    let sample = Sample::on(&SimDisk::new());
    let memory = read_live(&sample.disk.volume(), &sample.harness.root).unwrap().memory;
    let record = memory.queues().iter().flat_map(|queue| queue.runs()).next().unwrap().record();
    assert!(Run::from_record(record.clone()).is_ok());
    assert!(Run::from_record(RunRecord { file: u64::MAX, ..record.clone() }).is_err());
    assert!(Run::from_record(RunRecord { content: vec![(u64::MAX, 1)], ..record }).is_err());
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let sample = Sample::on(&SimDisk::new());
    let root = &sample.harness.root;
    for path in ["snapshot", ".log", "mark"].map(|name| sample.file(name)) {
        let disk = sample.tampered(&path, |bytes| {
            bytes[8..12].copy_from_slice(&(VERSION + 1).to_le_bytes());
            let crc = crc32fast::hash(&bytes[..32]);
            bytes[32..36].copy_from_slice(&crc.to_le_bytes());
        });
        let (before, volume) = (disk.files(root), disk.volume());
        let errors = [
            sample.harness.moved_to(&disk).reopen().err(),
            check(&volume, root).err(),
            usage(&volume, root).err(),
            salvage(&volume, root).err(),
        ];
        for error in errors.map(|error| error.unwrap().to_string()) {
            assert!(
                error.starts_with(&format!("{} has store format 3", path.display())),
                "{error}"
            );
        }
        assert!(disk.files(root) == before);
    }
}

#[test]
fn an_open_store_refuses_a_second_engine_and_salvage() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    let mut second = Harness::new(harness.volume.clone(), &harness.root, &Order::Fifo);
    assert!(matches!(second.reopen(), Err(Error::Locked(path)) if path == harness.root));
    assert!(matches!(salvage(&harness.volume, &harness.root), Err(Error::Locked(_))));
    harness.kill();
    second.reopen().unwrap();
}
