//! The paths on which nothing goes wrong, in a real folder.

use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;

use super::harness::{ACTOR, Harness};
use super::model::{all_orders, by_rank};
use crate::model::Order;
use crate::store::BackgroundThreads;
use crate::store::browse::read_live;
use crate::store::format::Kind;

#[test]
fn commits_survive_a_restart_with_and_without_a_checkpoint() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    harness.create("a", &[0, 5, 100]).unwrap();
    harness.pass("a", &["b", "a"], 2, 2).unwrap();
    harness.assert_exact_across_restarts();
    assert!(harness.sizes(Kind::Log).is_empty());

    harness.discard("b", 1).unwrap();
    harness.checkpoint().unwrap();
    harness.create("b", &[9]).unwrap();
    harness.assert_exact_across_restarts();
}

#[test]
fn ids_go_on_after_a_restart() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    harness.create("a", &[1, 1, 1]).unwrap();
    harness.discard("a", 3).unwrap();
    harness.assert_exact_across_restarts();
    assert!(harness.store().new_id().0 > 3);
}

#[test]
fn state_is_set_replaced_removed_and_renamed() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    for (key, value) in [("k1", Some("a")), ("k2", Some("b")), ("x", Some("c")), ("k1", None)] {
        harness.set_state(key, value).unwrap();
    }
    harness.set_state("k2", Some("long")).unwrap();
    harness.assert_exact_across_restarts();

    harness.store().rename(&[], &[(ACTOR.into(), "test/new".into())]).unwrap();
    harness.reopen().unwrap();
    assert_eq!(harness.store().state("test/new", b"x").unwrap(), Some(b"c".to_vec()));
    assert_eq!(harness.store().state(ACTOR, b"x").unwrap(), None);
}

#[test]
fn content_of_every_size_reads_back_whole_and_in_slices() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    let block = 64 << 10;
    let sizes = [0, 16, 17, block - 1, block, block + 1, 4 * block, 4 * block + 1, 9 * block];
    harness.create("a", &sizes).unwrap();
    assert_eq!(harness.sizes(Kind::Content).len(), 3, "one shared file, and two of their own");
    harness.assert_exact_across_restarts();
    for _ in sizes {
        harness.split("a", "b", 3).unwrap();
    }
    assert_eq!(harness.sizes(Kind::Content).len(), 3, "slices copy nothing");
    harness.assert_exact_across_restarts();
}

#[test]
fn content_streams() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    harness.create("a", &[0, 9, 300_000]).unwrap();
    let store = harness.store();
    let taken = store.take(&harness.queue("a"), 3).unwrap();
    for (at, (_, item)) in harness.model.items.iter().enumerate() {
        let mut bytes = Vec::new();
        store.reader().stream(taken.get(at).content.clone()).read_to_end(&mut bytes).unwrap();
        assert!(*bytes == *item.bytes);
    }
}

#[test]
fn released_content_and_swap_files_are_deleted_by_a_checkpoint() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    harness.create("a", &[100; 30]).unwrap();
    assert!(!harness.sizes(Kind::Swap).is_empty());
    harness.discard("a", 30).unwrap();
    harness.checkpoint().unwrap();
    assert_eq!(
        [Kind::Content, Kind::Swap, Kind::Log].map(|kind| harness.sizes(kind).len()),
        [0; 3]
    );
}

#[test]
fn staged_outputs_keep_their_order_and_merge_again() {
    for order in all_orders() {
        let (_folder, mut harness) = Harness::real(&order);
        harness.create("a", &[2000]).unwrap();
        harness.create("b", &[3]).unwrap();
        harness.split("a", "b", 43).unwrap();
        harness.create("b", &[4]).unwrap();
        harness.assert_exact_across_restarts();
        harness.discard("b", 7).unwrap();
        harness.merge("b", "a").unwrap();
        harness.assert_exact_across_restarts();
    }
}

#[test]
fn what_is_taken_and_not_used_goes_back_to_its_place() {
    for order in all_orders() {
        let (_folder, mut harness) = Harness::real(&order);
        harness.create("a", &[20; 30]).unwrap();
        let (store, queue) = (harness.store(), harness.queue("a"));
        let (first, second) = (store.take(&queue, 4).unwrap(), store.take(&queue, 9).unwrap());
        assert_eq!((queue.depth().count, queue.waiting()), (30, 17));
        harness.create("a", &[20; 10]).unwrap();
        harness.checkpoint().unwrap();
        drop((first, second));
        drop(store);
        harness.pass("a", &["b"], 12, 5).unwrap();
        harness.assert_exact_across_restarts();
    }
}

#[test]
fn a_renamed_queue_joins_the_other_in_order() {
    for order in all_orders() {
        let (_folder, mut harness) = Harness::real(&order);
        harness.orders.insert("b".into(), by_rank(true));
        harness.reopen().unwrap();
        for name in ["a", "b", "a", "b"] {
            harness.create(name, &[20; 11]).unwrap();
        }
        harness.rename("b", "a").unwrap();
        harness.assert_exact_across_restarts();
    }
}

#[test]
fn a_changed_order_holds_for_what_was_swapped_before() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    harness.create("a", &[20; 50]).unwrap();
    for order in all_orders().into_iter().rev() {
        harness.orders.insert("a".into(), order);
        harness.reopen().unwrap();
        harness.discard("a", 3).unwrap();
        harness.assert_exact();
    }
}

#[test]
fn order_holds_with_and_without_swap_and_after_a_restart() {
    for (order, threshold) in all_orders().into_iter().flat_map(|o| [(o.clone(), 10), (o, 1000)]) {
        let (_folder, mut harness) = Harness::real(&order);
        harness.swap_threshold = threshold;
        harness.reopen().unwrap();
        for round in 0..10 {
            harness.create("a", &[round * 4; 10]).unwrap();
            harness.discard("a", 3).unwrap();
        }
        assert_eq!(harness.swapped() > 0, threshold == 10);
        harness.assert_exact_across_restarts();
    }
}

#[test]
fn a_swapped_queue_drains_without_new_input() {
    for order in all_orders() {
        let (_folder, mut harness) = Harness::real(&order);
        harness.create("a", &[5; 60]).unwrap();
        assert!(harness.swapped() > 50);
        (0..30).for_each(|_| harness.discard("a", 2).unwrap());
        assert_eq!(harness.queue("a").depth().count, 0);
    }
}

#[test]
fn the_background_threads_sync_for_waiters_and_checkpoint_by_the_clock() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    harness.settings.checkpoint_interval = Duration::from_millis(20);
    harness.reopen().unwrap();
    let (stopped, has_stopped) = mpsc::channel();
    let background =
        BackgroundThreads::start(&harness.store(), move || stopped.send(()).unwrap()).unwrap();
    harness.create("a", &[100]).unwrap();
    let (durable, is_durable) = mpsc::channel();
    harness.store().when_durable(move |result| durable.send(result).unwrap());
    is_durable.recv().unwrap().unwrap();
    let log = harness.root.join("log");
    let retired = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        harness.volume.list(&log).unwrap().is_empty()
    });
    assert!(retired);
    drop(background);
    has_stopped.try_recv().unwrap();
}

#[test]
fn an_open_store_can_be_read_from_outside() {
    let (_folder, mut harness) = Harness::real(&Order::Fifo);
    harness.create("a", &[20; 30]).unwrap();
    harness.pass("a", &["b"], 12, 12).unwrap();
    assert_eq!(
        read_live(&harness.volume, &harness.root).unwrap().memory.statuses(),
        harness.store().queues()
    );
}
