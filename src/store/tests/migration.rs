//! Stores of format 1, opened and written by this release, with a fault at every I/O call.

use std::collections::BTreeMap;
use std::path::Path;

use super::harness::state_key;
use super::rounds;
use crate::model::{FlowFile, Order};
use crate::store::disk::sim::{Fault, Loss, SimDisk};
use crate::store::format::VERSION;
use crate::store::inspect::check;
use crate::store::{Browser, Result, Store, StoreSettings, Transaction, fuzz};

const ROOT: &str = "/store";
/// Keys that the test adds to each state, so that the state goes to a file.
const FILLER: &[u8] = b"Type/";

/// All that a store holds, but for the filler.
#[derive(Debug, Default, PartialEq)]
struct Contents {
    flowfiles: Vec<(String, FlowFile, Vec<u8>)>,
    states: BTreeMap<(String, Vec<u8>), Vec<u8>>,
}

fn open(disk: &SimDisk) -> Result<Store> {
    let settings = StoreSettings { disk_reserve: 4096, ..StoreSettings::default() };
    Store::open(disk.volume(), Path::new(ROOT), settings)
}

fn actors(store: &Store) -> Vec<String> {
    store.look(|memory| memory.actors().map(String::from).collect())
}

fn contents(disk: &SimDisk) -> Contents {
    let store = open(disk).unwrap();
    let browser = Browser::Open(&store);
    let mut contents = Contents::default();
    let mut names: Vec<_> = store.queues().into_iter().map(|queue| queue.name).collect();
    names.sort();
    for name in names {
        for flowfile in browser.flowfiles(&name, &Order::Fifo).unwrap().map(Result::unwrap) {
            let bytes = store.reader().read(&flowfile.content).unwrap().to_vec();
            contents.flowfiles.push((
                name.clone(),
                FlowFile { content: Default::default(), ..flowfile },
                bytes,
            ));
        }
    }
    for actor in actors(&store) {
        let entries = browser.state(&actor).map(Result::unwrap);
        let entries = entries.filter(|(key, _)| !key.starts_with(FILLER));
        contents.states.extend(entries.map(|(key, value)| ((actor.clone(), key), value)));
    }
    contents
}

/// The first run of this release: it commits, and its checkpoint moves some states to files.
fn first_run(disk: &SimDisk) -> Result<()> {
    let store = open(disk)?;
    for actor in actors(&store).iter().filter(|actor| actor.contains('/')).take(2) {
        let state = vec![(state_key(0), Some(vec![0; 20_000]))];
        store.commit(Transaction { actor, state, ..Transaction::default() })?;
    }
    store.close()
}

fn format_of_snapshot(disk: &SimDisk) -> u32 {
    let (_, bytes) = disk.files(&Path::new(ROOT).join("snapshot")).remove(0);
    u32::from_le_bytes(bytes[8..12].try_into().unwrap())
}

fn sweep(fixture: &str) {
    let released = SimDisk::new();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(fixture);
    fuzz::copy(&folder.join("store"), &released.volume(), Path::new(ROOT)).unwrap();
    assert_eq!(format_of_snapshot(&released), 1);
    let expected = contents(&released.after_kill());
    assert!(!expected.states.is_empty());

    let probe = released.after_kill();
    first_run(&probe).unwrap();
    assert_eq!(format_of_snapshot(&probe), VERSION);
    assert!(!probe.files(&Path::new(ROOT).join("state")).is_empty());
    for call in 0..probe.calls() {
        let faults = if rounds() > 1 { &Fault::ALL[..] } else { &[Fault::Crash] };
        for fault in faults {
            let disk = released.after_kill();
            disk.fail(call, *fault);
            assert!(first_run(&disk).is_ok() || disk.has_failed());
            let disk = disk.after_power_cut(Loss::Some(call));
            assert_eq!(contents(&disk), expected, "{fault:?} in call {call}");
            first_run(&disk).unwrap();
            assert!(check(&disk.volume(), Path::new(ROOT)).unwrap().damage.is_empty());
            assert_eq!(contents(&disk), expected, "after {fault:?} in call {call}");
        }
    }
}

#[test]
fn the_queues_of_format_1_survive_a_crash_at_any_point_of_the_first_run() {
    sweep("store-1");
}

#[test]
fn the_states_of_format_1_survive_a_crash_at_any_point_of_the_first_run() {
    sweep("store-1-state");
}
