//! The paths on which nothing goes wrong, in a real folder.

use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;

use super::model::{all_orders, by_rank};
use super::rig::{ACTOR, Rig};
use crate::model::Order;
use crate::store::Keeper;
use crate::store::format::Kind;
use crate::store::live::read_live;

#[test]
fn commits_survive_a_restart_with_and_without_a_checkpoint() {
    let (_folder, mut rig) = Rig::real(&Order::Fifo);
    rig.create("a", &[0, 5, 100]).unwrap();
    rig.pass("a", &["b", "a"], 2, 2).unwrap();
    rig.assert_exact_across_restarts();
    assert!(rig.sizes(Kind::Log).is_empty());

    rig.discard("b", 1).unwrap();
    rig.checkpoint().unwrap();
    rig.create("b", &[9]).unwrap();
    rig.assert_exact_across_restarts();
}

#[test]
fn ids_go_on_after_a_restart() {
    let (_folder, mut rig) = Rig::real(&Order::Fifo);
    rig.create("a", &[1, 1, 1]).unwrap();
    rig.discard("a", 3).unwrap();
    rig.assert_exact_across_restarts();
    assert!(rig.store().new_id().0 > 3);
}

#[test]
fn state_is_set_replaced_removed_and_renamed() {
    let (_folder, mut rig) = Rig::real(&Order::Fifo);
    for (key, value) in [("k1", Some("a")), ("k2", Some("b")), ("x", Some("c")), ("k1", None)] {
        rig.set_state(key, value).unwrap();
    }
    rig.set_state("k2", Some("long")).unwrap();
    rig.assert_exact_across_restarts();
    assert_eq!(rig.store().state_entries(ACTOR, b"k"), [(b"k2".to_vec(), b"long".to_vec())]);
    assert_eq!(rig.store().state_bytes(ACTOR), 8);

    rig.store().rename(&[], &[(ACTOR.into(), "test/new".into())]).unwrap();
    rig.reopen().unwrap();
    assert_eq!(rig.store().state("test/new", b"x"), Some(b"c".to_vec()));
    assert_eq!(rig.store().state(ACTOR, b"x"), None);
}

#[test]
fn content_of_every_size_reads_back_whole_and_in_slices() {
    let (_folder, mut rig) = Rig::real(&Order::Fifo);
    let block = 64 << 10;
    let sizes = [0, 16, 17, block - 1, block, block + 1, 4 * block, 4 * block + 1, 9 * block];
    rig.create("a", &sizes).unwrap();
    assert_eq!(rig.sizes(Kind::Content).len(), 3, "one shared file, and two of their own");
    rig.assert_exact_across_restarts();
    for _ in sizes {
        rig.split("a", "b", 3).unwrap();
    }
    assert_eq!(rig.sizes(Kind::Content).len(), 3, "slices copy nothing");
    rig.assert_exact_across_restarts();
}

#[test]
fn content_streams() {
    let (_folder, mut rig) = Rig::real(&Order::Fifo);
    rig.create("a", &[0, 9, 300_000]).unwrap();
    let store = rig.store();
    let lease = store.take(&rig.queue("a"), 3).unwrap();
    for (at, (_, item)) in rig.model.items.iter().enumerate() {
        let mut bytes = Vec::new();
        store.reader().stream(lease.get(at).content.clone()).read_to_end(&mut bytes).unwrap();
        assert!(*bytes == *item.bytes);
    }
}

#[test]
fn released_content_and_swap_files_are_deleted_by_a_checkpoint() {
    let (_folder, mut rig) = Rig::real(&Order::Fifo);
    rig.create("a", &[100; 30]).unwrap();
    assert!(!rig.sizes(Kind::Swap).is_empty());
    rig.discard("a", 30).unwrap();
    rig.checkpoint().unwrap();
    assert_eq!([Kind::Content, Kind::Swap, Kind::Log].map(|kind| rig.sizes(kind).len()), [0; 3]);
}

#[test]
fn staged_outputs_keep_their_order_and_merge_again() {
    for order in all_orders() {
        let (_folder, mut rig) = Rig::real(&order);
        rig.create("a", &[2000]).unwrap();
        rig.create("b", &[3]).unwrap();
        rig.split("a", "b", 43).unwrap();
        rig.create("b", &[4]).unwrap();
        rig.assert_exact_across_restarts();
        rig.discard("b", 7).unwrap();
        rig.merge("b", "a").unwrap();
        rig.assert_exact_across_restarts();
    }
}

#[test]
fn what_is_taken_and_not_used_goes_back_to_its_place() {
    for order in all_orders() {
        let (_folder, mut rig) = Rig::real(&order);
        rig.create("a", &[20; 30]).unwrap();
        let (store, queue) = (rig.store(), rig.queue("a"));
        let (first, second) = (store.take(&queue, 4).unwrap(), store.take(&queue, 9).unwrap());
        assert_eq!((queue.depth().count, queue.waiting()), (30, 17));
        rig.create("a", &[20; 10]).unwrap();
        rig.checkpoint().unwrap();
        drop((first, second));
        drop(store);
        rig.pass("a", &["b"], 12, 5).unwrap();
        rig.assert_exact_across_restarts();
    }
}

#[test]
fn a_renamed_queue_joins_the_other_in_order() {
    for order in all_orders() {
        let (_folder, mut rig) = Rig::real(&order);
        rig.orders.insert("b".into(), by_rank(true));
        rig.reopen().unwrap();
        for name in ["a", "b", "a", "b"] {
            rig.create(name, &[20; 11]).unwrap();
        }
        rig.rename("b", "a").unwrap();
        rig.assert_exact_across_restarts();
    }
}

#[test]
fn a_changed_order_holds_for_what_was_swapped_before() {
    let (_folder, mut rig) = Rig::real(&Order::Fifo);
    rig.create("a", &[20; 50]).unwrap();
    for order in all_orders().into_iter().rev() {
        rig.orders.insert("a".into(), order);
        rig.reopen().unwrap();
        rig.discard("a", 3).unwrap();
        rig.assert_exact();
    }
}

#[test]
fn order_holds_with_and_without_swap_and_after_a_restart() {
    for (order, threshold) in all_orders().into_iter().flat_map(|o| [(o.clone(), 10), (o, 1000)]) {
        let (_folder, mut rig) = Rig::real(&order);
        rig.swap_threshold = threshold;
        rig.reopen().unwrap();
        for round in 0..10 {
            rig.create("a", &[round * 4; 10]).unwrap();
            rig.discard("a", 3).unwrap();
        }
        assert_eq!(rig.swapped() > 0, threshold == 10);
        rig.assert_exact_across_restarts();
    }
}

#[test]
fn a_swapped_queue_drains_without_new_input() {
    for order in all_orders() {
        let (_folder, mut rig) = Rig::real(&order);
        rig.create("a", &[5; 60]).unwrap();
        assert!(rig.swapped() > 50);
        (0..30).for_each(|_| rig.discard("a", 2).unwrap());
        assert_eq!(rig.queue("a").depth().count, 0);
    }
}

#[test]
fn the_keeper_syncs_for_those_who_wait_and_checkpoints_by_the_clock() {
    let (_folder, mut rig) = Rig::real(&Order::Fifo);
    rig.settings.checkpoint_interval = Duration::from_millis(20);
    rig.reopen().unwrap();
    let (stopped, has_stopped) = mpsc::channel();
    let keeper = Keeper::start(&rig.store(), move || stopped.send(()).unwrap()).unwrap();
    rig.create("a", &[100]).unwrap();
    let (durable, is_durable) = mpsc::channel();
    rig.store().when_durable(move |result| durable.send(result).unwrap());
    is_durable.recv().unwrap().unwrap();
    let log = rig.root.join("log");
    let retired = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        rig.volume.list(&log).unwrap().is_empty()
    });
    assert!(retired);
    drop(keeper);
    has_stopped.try_recv().unwrap();
}

#[test]
fn an_open_store_can_be_read_from_outside() {
    let (_folder, mut rig) = Rig::real(&Order::Fifo);
    rig.create("a", &[20; 30]).unwrap();
    rig.pass("a", &["b"], 12, 12).unwrap();
    assert_eq!(
        read_live(&rig.volume, &rig.root).unwrap().contents.statuses(),
        rig.store().queues()
    );
}
