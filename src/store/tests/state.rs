//! Keyed state in memory and in files, against a map.

use std::collections::BTreeMap;

use super::harness::{ACTOR, Harness, NO_REDACTION, state_key};
use super::model::noise;
use super::rounds;
use crate::model::{Order, mix};
use crate::store::disk::sim::{Loss, SimDisk};
use crate::store::format::Kind;
use crate::store::inspect::{check, salvage, usage};
use crate::store::{Browser, Error, StateEdit, Transaction};

type Map = BTreeMap<Vec<u8>, Vec<u8>>;

fn with_memory(bytes: u64) -> (SimDisk, Harness) {
    Harness::simulated(&Order::Fifo, |harness| harness.settings.state_memory = bytes)
}

fn state_bytes(harness: &Harness) -> u64 {
    harness.sizes(Kind::State).iter().sum()
}

/// One transaction of random changes, savepoints and reads. `model` gets what it commits.
fn random_transaction(harness: &Harness, model: &mut Map, mut random: impl FnMut(u64) -> u64) {
    let store = harness.store();
    let mut edit = StateEdit::new(&store, ACTOR);
    let mut kept = model.clone();
    let mut now = model.clone();
    for _ in 0..1 << random(9) {
        let key = if random(50) == 0 { b"Type/columns/a".to_vec() } else { state_key(random(700)) };
        match random(20) {
            0 => {
                edit.keep();
                kept.clone_from(&now);
            }
            1 if random(4) == 0 => {
                edit.undo();
                now.clone_from(&kept);
            }
            2 => {
                let before = state_key(random(700)).max(key.clone());
                let found = edit.scan(&key, Some(before.clone())).map(Result::unwrap);
                assert!(found.eq(now.range(key..before).map(|(k, v)| (k.clone(), v.clone()))));
            }
            3..7 => assert_eq!(edit.get(&key).unwrap().as_ref(), now.get(&key)),
            7..11 => {
                now.remove(&key);
                edit.set(key, None).unwrap();
            }
            _ => {
                let len = if random(40) == 0 { 5000 } else { random(300) as usize };
                let value = noise(random(u64::MAX), len);
                now.insert(key.clone(), value.clone());
                edit.set(key, Some(value)).unwrap();
            }
        }
    }
    if random(8) > 0 {
        let mut transaction = Transaction { actor: ACTOR, ..Transaction::default() };
        edit.add_to(&mut transaction).unwrap();
        store.commit(transaction).unwrap();
        *model = now;
    }
}

#[test]
fn a_state_is_a_map_through_savepoints_checkpoints_merges_and_restarts() {
    for seed in 0..6 * rounds() {
        let (_disk, mut harness) = with_memory(if seed % 2 == 0 { 128 << 10 } else { 1 << 20 });
        let mut count = seed << 32;
        let mut random = |end: u64| {
            count += 1;
            mix(count) % end
        };
        let mut model = Map::new();
        let mut most_files = 0;
        for _ in 0..100 {
            random_transaction(&harness, &mut model, &mut random);
            match random(8) {
                0 | 1 => harness.checkpoint().unwrap(),
                2 => harness.store().merge_states().unwrap(),
                3 => harness.reopen().unwrap(),
                _ => {}
            }
            most_files = most_files.max(harness.sizes(Kind::State).len());
        }
        harness.model.state = model;
        harness.assert_exact_across_restarts();
        assert!(most_files > 2, "seed {seed} reached no files");
    }
}

#[test]
fn every_key_of_a_file_with_many_sections_is_found() {
    let (_disk, mut harness) = with_memory(1 << 20);
    harness.edit_state((0..6000).map(|key| 2 * key), Some(100)).unwrap();
    harness.store().drop_old_state_values().and_then(|()| harness.checkpoint()).unwrap();
    assert_eq!(harness.sizes(Kind::State).len(), 1);
    let store = harness.store();
    for key in (0..12_001).map(state_key) {
        assert_eq!(store.state(ACTOR, &key).unwrap().as_ref(), harness.model.state.get(&key));
    }
}

#[test]
fn a_view_does_not_change_with_later_commits_or_when_its_files_are_deleted() {
    let (_disk, mut harness) = with_memory(1 << 20);
    harness.edit_state(0..1000, Some(50)).unwrap();
    let store = harness.store();
    let browser = Browser::Open(&store);
    let view = browser.state(ACTOR);
    let before = harness.model.state.clone();
    harness.edit_state(500..1500, Some(9)).unwrap();
    harness.clear_state().and_then(|()| harness.checkpoint()).unwrap();
    assert_eq!(state_bytes(&harness), 0);
    assert!(view.map(Result::unwrap).eq(before));
}

#[test]
fn a_checkpoint_writes_what_changed_and_not_the_whole_state() {
    let (disk, mut harness) = with_memory(8 << 20);
    harness.edit_state(0..5000, Some(200)).and_then(|()| harness.close()).unwrap();
    harness.reopen().unwrap();
    let before = disk.files(&harness.root);
    for key in 0..200 {
        harness.edit_state([key * 7].into_iter(), Some(20)).unwrap();
        if key % 10 == 9 {
            harness.checkpoint().and_then(|()| harness.store().merge_states()).unwrap();
        }
    }
    // The history keeps each segment and snapshot, so this is nearly all that was written.
    let new = disk.files(&harness.root).into_iter().filter(|file| !before.contains(file));
    let written: usize =
        new.filter(|(path, _)| !path.ends_with("reserve")).map(|it| it.1.len()).sum();
    assert!(state_bytes(&harness) > 1_000_000 && written < 150_000, "{written}");
    harness.assert_exact_across_restarts();
}

#[test]
fn memory_and_the_number_of_files_stay_bounded_and_removed_keys_free_their_room() {
    let (_disk, mut harness) = with_memory(256 << 10);
    let each_batch = |harness: &mut Harness, size| {
        for batch in 0..60 {
            harness.edit_state((0..50).map(|at| mix(batch * 50 + at)), size).unwrap();
            harness.store().merge_states().unwrap();
            assert!(harness.store().look(|it| it.states.unwritten()) < 128 << 10);
            assert!(harness.store().look(|it| it.states.files().count()) < 10);
        }
        harness.checkpoint().and_then(|()| harness.store().merge_states()).unwrap();
        harness.checkpoint().unwrap();
        state_bytes(harness)
    };
    let full = each_batch(&mut harness, Some(100));
    let emptied = each_batch(&mut harness, None);
    assert!(full > 300_000 && emptied < full / 10, "{full} {emptied}");
}

#[test]
fn a_transaction_that_is_rolled_back_leaves_no_file() {
    let (_disk, harness) = with_memory(32 << 10);
    let store = harness.store();
    let mut edit = StateEdit::new(&store, ACTOR);
    (0..2000).for_each(|key| edit.set(state_key(key), Some(vec![1; 20])).unwrap());
    assert!((1..12).contains(&harness.sizes(Kind::State).len()));
    drop(edit);
    assert_eq!(state_bytes(&harness), 0);
}

#[test]
fn damage_to_a_state_file_stops_the_store_and_salvage_loses_one_block() {
    let (disk, mut harness) = with_memory(64 << 20);
    harness.edit_state(0..3000, Some(40)).and_then(|()| harness.close()).unwrap();
    let (path, _) = disk.files(&harness.root.join("state")).remove(0);
    disk.tamper(&path, |bytes| bytes[10_000] ^= 1);
    harness.reopen().unwrap();
    let store = harness.store();
    let error = (0..3000).find_map(|key| store.state(ACTOR, &state_key(key)).err()).unwrap();
    assert!(
        matches!(&error, Error::Stopped(_)) && error.to_string().contains("salvage"),
        "{error}"
    );
    assert!(harness.set_state("more", Some("1")).is_err());
    drop(store);
    harness.kill();

    let lost = check(&disk.volume(), &harness.root).unwrap().losses.state_keys[ACTOR];
    assert!((1..100).contains(&lost), "{lost}");
    salvage(&disk.volume(), &harness.root).unwrap();
    let disk = disk.after_power_cut(Loss::All);
    let mut harness = harness.moved_to(&disk);
    let left = harness.reopen().and_then(|()| harness.view()).unwrap().state;
    assert!(left.iter().all(|(key, value)| harness.model.state[key] == *value));
    assert_eq!(left.len() as u64, 3000 - lost);
    assert_eq!(usage(&disk.volume(), &harness.root).unwrap().states[0].keys, left.len());
}

#[test]
fn an_erasure_leaves_no_value_that_a_state_has_removed() {
    let (disk, mut harness) = with_memory(1 << 20);
    harness.set_state("held", Some("a purged record")).unwrap();
    harness.edit_state(0..500, Some(40)).and_then(|()| harness.checkpoint()).unwrap();
    harness.set_state("held", None).and_then(|()| harness.checkpoint()).unwrap();
    let is_on_disk = || {
        let has_it = |bytes: &[u8]| bytes.windows(6).any(|text| text == b"purged");
        disk.files(&harness.root.join("state")).iter().any(|(_, bytes)| has_it(bytes))
    };
    assert!(is_on_disk());
    harness.store().begin_erasure().unwrap().finish(NO_REDACTION).unwrap();
    assert!(!is_on_disk());
    harness.assert_exact();
}

#[test]
fn short_runs_do_not_pile_up_files() {
    let (_disk, mut harness) = with_memory(8 << 20);
    for run in 0..40 {
        harness.edit_state(run * 20..(run + 1) * 20, Some(1000)).unwrap();
        harness.close().and_then(|()| harness.reopen()).unwrap();
        assert!(harness.sizes(Kind::State).len() <= 6);
    }
    harness.assert_exact();
}

#[test]
fn a_snapshot_keeps_changes_in_memory_below_a_file() {
    let (_disk, mut harness) = with_memory(32 << 10);
    harness.set_state("Type/columns/success", Some("[]")).unwrap();
    harness.edit_state(0..1, Some(3000)).unwrap();
    harness.edit_state(0..2, Some(1)).unwrap();
    harness.edit_state(1..2, Some(3000)).unwrap();
    let store = harness.store();
    let checkpointing = store.checkpointing.lock();
    store.write_checkpoint(|_| ()).unwrap();
    drop(checkpointing);
    drop(store);
    harness.reopen().unwrap();
    harness.assert_exact();
}

#[test]
fn on_a_full_disk_a_large_state_waits_and_its_layers_do_not_pile_up() {
    let (disk, mut harness) = Harness::simulated(&Order::Fifo, |harness| {
        harness.settings.state_memory = 192 << 10;
        harness.settings.disk_reserve = 1 << 20;
        harness.settings.history_size = 0;
    });
    let mut has_waited = false;
    for batch in 0..40 {
        disk.set_free(0);
        has_waited |=
            matches!(harness.edit_state(batch..batch + 1, Some(3000)), Err(Error::NoRoom(_)));
        disk.set_free(0);
        harness.checkpoint().unwrap();
        let layers = harness.store().look(|it| it.states.get(ACTOR).unwrap().layers.len());
        assert!(layers <= 2, "{layers}");
    }
    assert!(has_waited);
    disk.set_free(1 << 30);
    harness.edit_state(0..1, None).unwrap();
    harness.assert_exact_across_restarts();
}
