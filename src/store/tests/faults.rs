//! Kinds of fault that other engines' disk buffers have shipped with. Kills between the steps of
//! a checkpoint or a swap are in `sweep`, and the order of swapped queues is in `plain`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::harness::{ACTOR, Harness};
use super::model::{all_orders, by_rank};
use crate::model::{FlowFile, Order};
use crate::store::compact::SparseFiles;
use crate::store::disk::Mode;
use crate::store::disk::sim::{Fault, Loss, SimDisk};
use crate::store::folder::{SegmentName, folder_of};
use crate::store::format::Kind;
use crate::store::inspect::{salvage, usage};
use crate::store::{Error, Event, Origin, Put, QueueRef, Result, Store, Transaction, Written};

fn last_file(disk: &SimDisk, harness: &Harness, kind: Kind) -> (PathBuf, Vec<u8>) {
    disk.files(&folder_of(&harness.root, kind)).pop().unwrap()
}

fn used_len(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|byte| *byte != 0).unwrap() + 1
}

/// Commits one FlowFile with `bytes`, outside the model.
fn put(store: &Store, queue: &QueueRef, bytes: &[u8]) -> Result<()> {
    let mut transaction = Transaction { actor: ACTOR, ..Transaction::default() };
    let mut flowfile = FlowFile::new(store.id(), store.new_id(), 0);
    flowfile.content = store.write_content(bytes, &mut transaction.written)?;
    let outputs = vec![(flowfile, Origin(None, Event::Created))];
    transaction.puts.push(Put::of(queue.clone(), outputs));
    store.commit(transaction)
}

#[test]
fn a_torn_last_frame_is_trimmed_but_damage_before_it_is_reported() {
    let (disk, mut harness) =
        Harness::simulated(&Order::Fifo, |harness| harness.swap_threshold = 2000);
    (0..10).for_each(|_| harness.create("a", &[1; 100]).unwrap());
    harness.acknowledge().unwrap();
    let start = used_len(&last_file(&disk, &harness, Kind::Log).1);
    harness.create("a", &[1]).unwrap();
    let (path, bytes) = last_file(&disk, &harness, Kind::Log);
    for len in start + 8..used_len(&bytes) {
        let disk = disk.after_kill();
        disk.tamper(&path, |bytes| bytes.truncate(len));
        let mut harness = harness.moved_to(&disk);
        harness.reopen().unwrap();
        assert_eq!(harness.queue("a").depth().count, 1000);
    }

    let disk = disk.after_kill();
    disk.tamper(&path, |bytes| bytes[start / 2] ^= 1);
    let message = harness.moved_to(&disk).reopen().unwrap_err().to_string();
    assert!(message.starts_with(&format!("{} is damaged at offset ", path.display())), "{message}");
    assert!(message.contains("flowfile store salvage"));
    assert_eq!(salvage(&disk.volume(), &harness.root).unwrap().whole, 901);
}

#[test]
fn an_empty_newest_segment_and_a_tail_of_zeros_are_nothing() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
    harness.create("a", &[20; 3]).and_then(|()| harness.acknowledge()).unwrap();
    disk.tamper(&last_file(&disk, &harness, Kind::Log).0, |bytes| bytes.extend([0; 9000]));
    let planted = harness.store().folder.segment_path(SegmentName { first: 2, salt: 7 });
    harness.volume.open(&planted, Mode::Create).unwrap();
    harness.reopen().and_then(|()| harness.create("a", &[20])).unwrap();
    harness.assert_exact_across_restarts();
}

#[test]
fn a_full_disk_stops_intake_early_and_leaves_room_to_start_and_drain() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
    disk.set_free(200_000);
    while harness.store().check_room(5000).is_ok() {
        harness.create("a", &[5000]).unwrap();
    }
    let queued = harness.model.items.len();
    assert!(queued > 10 && disk.volume().space(&harness.root).unwrap().free > 50_000);

    // Someone else takes the rest.
    disk.set_free(0);
    assert!(matches!(harness.create("a", &[5000]), Err(Error::NoRoom(_))));
    harness.checkpoint().unwrap();
    disk.set_free(0);
    harness.reopen().unwrap();
    harness.assert_exact();
    (0..queued).for_each(|_| harness.discard("a", 1).unwrap());
    harness.checkpoint().unwrap();
    harness.store().check_room(5000).and_then(|()| harness.create("a", &[5000])).unwrap();
    harness.assert_exact_across_restarts();
}

#[test]
fn a_checkpoint_with_no_room_at_all_keeps_the_one_before() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |harness| {
        (harness.settings.disk_reserve, harness.settings.history_size) = (0, 0)
    });
    harness.create("a", &[20]).and_then(|()| harness.checkpoint()).unwrap();
    harness.create("a", &[20]).unwrap();
    disk.set_free(100);
    assert!(matches!(harness.checkpoint(), Err(Error::NoRoom(_))));
    harness.recovered_on(&disk.after_power_cut(Loss::All)).assert_exact();
    disk.set_free(1 << 20);
    harness.checkpoint().unwrap();
    assert!(harness.sizes(Kind::Log).is_empty());
}

#[test]
fn a_failed_write_or_sync_under_four_workers_loses_nothing_that_was_acknowledged() {
    for call in 0..120 {
        let (disk, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
        disk.fail(disk.calls() + call, Fault::Io);
        let (store, queue) = (harness.store(), harness.queue("a"));
        let work = |worker: u8| {
            let (mut committed, mut acknowledged) = (0, Vec::new());
            for bytes in (0..12).map(|turn| [worker, turn].repeat(10)) {
                if put(&store, &queue, &bytes).is_ok() {
                    committed += 1;
                    acknowledged.extend(store.sync().is_ok().then_some(bytes));
                }
            }
            (committed, acknowledged)
        };
        let results = std::thread::scope(|scope| {
            let workers = [0, 1, 2, 3].map(|worker| scope.spawn(move || work(worker)));
            workers.map(|it| it.join().unwrap())
        });
        assert!(disk.has_failed());
        assert_eq!(queue.depth().count, results.iter().map(|(count, _)| count).sum::<u64>());
        if store.lock().is_err() {
            let before = disk.files(&folder_of(&harness.root, Kind::Log));
            assert!(matches!(put(&store, &queue, b"x"), Err(Error::Stopped(_))));
            assert!(disk.files(&folder_of(&harness.root, Kind::Log)) == before);
        }

        harness = harness.moved_to(&disk.after_power_cut(Loss::Some(call)));
        let left = harness.reopen().and_then(|()| harness.view()).unwrap().queues.remove("a");
        for bytes in results.iter().flat_map(|(_, acknowledged)| acknowledged) {
            assert_eq!(left.iter().flatten().filter(|item| *item.bytes == **bytes).count(), 1);
        }
    }
}

#[test]
fn the_log_and_memory_stay_bounded_under_a_backlog_ten_times_the_limit() {
    const MEMORY: u64 = 20_000;
    let (_, mut harness) = Harness::simulated(&by_rank(false), |harness| {
        (harness.settings.queue_memory, harness.settings.checkpoint_size) = (MEMORY, 4000);
        (harness.settings.swap_file_count, harness.swap_threshold) = (50, usize::MAX);
    });
    let weight = |harness: &Harness| harness.store().inner.lock().memory.weight() as u64;
    for _ in 0..40 {
        harness.create("a", &[8; 20]).unwrap();
        assert!(weight(&harness) <= MEMORY);
        assert!(harness.sizes(Kind::Log).iter().sum::<u64>() <= 4 * 4096);
    }
    let recovered = crate::store::browse::read_live(&harness.volume, &harness.root).unwrap().memory;
    assert!(recovered.weight() as u64 <= MEMORY);
    harness.assert_exact_across_restarts();
}

#[test]
fn a_truncated_swap_file_is_reported_once_and_set_aside() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
    harness.create("a", &[5; 20]).and_then(|()| harness.checkpoint()).unwrap();
    disk.tamper(&last_file(&disk, &harness, Kind::Swap).0, |bytes| bytes.truncate(80));
    let taken = harness.store().take(&harness.queue("a"), 20).unwrap().len() as u64;
    assert!((14..20).contains(&taken));
    for restart in
        [Harness::reopen, |harness: &mut Harness| harness.close().and_then(|()| harness.reopen())]
    {
        restart(&mut harness).unwrap();
        let status = harness.store().queues().into_iter().find(|queue| queue.name == "a").unwrap();
        assert_eq!((status.depth.count, status.set_aside), (taken, 20 - taken));
        assert_eq!(harness.view().unwrap().queues["a"].len() as u64, taken);
    }
    harness.kill();
    assert_eq!(salvage(&harness.volume, &harness.root).unwrap().losses.flowfiles["a"], 20 - taken);
}

#[test]
fn swapped_flowfiles_keep_their_content_through_restarts_and_clean_up() {
    for order in all_orders() {
        let (_, mut harness) = Harness::simulated(&order, |_| {});
        for _ in 0..6 {
            harness.create("a", &[100; 5]).and_then(|()| harness.checkpoint()).unwrap();
        }
        harness.reopen().unwrap();
        harness.discard("a", 8).and_then(|()| harness.close()).unwrap();
        harness.reopen().unwrap();
        assert!(harness.swapped() > 0);
        harness.assert_exact();
    }
}

#[test]
fn small_survivors_do_not_keep_large_neighbours_on_disk() {
    for copies in [&["b"][..], &["b", "b"]] {
        let (_, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
        for size in [1_000_000, 100_000, 100_000, 100_000] {
            harness.create("a", &[20, size]).unwrap();
            harness.pass("a", copies, 1, 1).unwrap();
            harness.pass("a", &["a", "a"], 1, 1).and_then(|()| harness.discard("a", 2)).unwrap();
        }
        harness.checkpoint().unwrap();
        let held = usage(&harness.volume, &harness.root).unwrap();
        assert!((300_000..301_000).contains(&held.content), "the large one had its own file");
        assert_eq!((&*held.queues[0].name, held.queues[0].content), ("b", held.content));

        let mut sparse = SparseFiles::default();
        (0..2).for_each(|_| harness.store().compact_settled(&mut sparse).unwrap());
        harness.checkpoint().unwrap();
        assert!(harness.sizes(Kind::Content).iter().sum::<u64>() < 1000);
        harness.assert_exact_across_restarts();
    }
}

#[test]
fn content_that_is_never_committed_gives_its_room_back() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    for (size, most) in [(1 << 20, 0), (100_000, 9 << 20)] {
        for _ in 0..100 {
            harness.store().write_content(&vec![1; size], &mut Written::default()).unwrap();
            assert!(harness.sizes(Kind::Content).iter().sum::<u64>() <= most);
        }
    }
    harness.checkpoint().unwrap();
    assert!(harness.sizes(Kind::Content).is_empty());
}

#[test]
fn a_shortened_content_file_fails_only_what_was_cut() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |_| {});
    harness.create("a", &[100, 100]).and_then(|()| harness.close()).unwrap();
    let (path, bytes) = last_file(&disk, &harness, Kind::Content);
    disk.tamper(&path, |file| file.truncate(bytes.len() - 1));
    harness.reopen().unwrap();
    let store = harness.store();
    let taken = store.take(&harness.queue("a"), 2).unwrap();
    let read = |at| store.reader().read(&taken.get(at).content);
    assert!(*read(0).unwrap() == *harness.model.items[0].1.bytes);
    assert!(matches!(read(1), Err(Error::Damaged(damage)) if damage.path == path));
}

#[test]
fn a_transaction_does_not_remember_each_piece_that_it_wrote() {
    let (_, harness) = Harness::simulated(&Order::Fifo, |harness| harness.settings.open_files = 2);
    let mut written = Written::default();
    for _ in 0..400 {
        harness.store().write_content(&[1; 60_000], &mut written).unwrap();
        assert!(written.files.len() < 2 && written.extents.len() < 150);
    }
}

#[test]
fn a_queue_can_be_claimed_while_another_thread_swaps_it() {
    let (_, mut harness) = Harness::simulated(&Order::Fifo, |harness| {
        (harness.settings.queue_memory, harness.swap_threshold) = (3000, usize::MAX);
    });
    harness.create("a", &[5; 60]).unwrap();
    let (store, other, done) = (harness.store(), harness.queue("b"), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                put(&store, &other, b"x").unwrap();
            }
        });
        let depths = (0..60).map(|_| {
            let queue = store.queue("a", Order::Fifo, usize::MAX)?;
            drop(store.take(&queue, 20)?);
            Ok(queue.depth().count)
        });
        let depths: Result<Vec<_>> = depths.collect();
        done.store(true, Relaxed);
        assert_eq!(depths.unwrap(), [60; 60]);
    });
    drop(store);
    harness.reopen().unwrap();
    assert_eq!(harness.view().unwrap().queues["a"], harness.model.queue("a", &Order::Fifo));
}
