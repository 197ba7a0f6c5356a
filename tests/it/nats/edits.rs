//! Adding, changing and removing a `via` loses nothing.

use super::via::pair;
use super::{Broker, distinct};
use crate::http::{listen, run};
use crate::lineage::SAVE;
use crate::running::{numbers, sorted_numbers};
use crate::support::Scratch;

const HOLD: &str = "{type: Hold}";
const SMALL: &str = "via: bus, back_pressure: {count: 50}";

/// A store that has made 100 FlowFiles: 5 wait for `end`, 50 in the broker, and 45 before it.
fn backed_up(broker: &Broker) -> Scratch {
    let scratch = Scratch::with_flow(&broker.flow("takeover: 1m", &pair(100, HOLD, SMALL)));
    scratch.once().exits(0);
    assert_eq!(broker.holds("flowfile_t"), 50);
    scratch
}

#[test]
#[ignore = "needs nats-server"]
fn a_running_flow_gains_and_loses_a_via_with_work_on_every_side_of_it() {
    let broker = Broker::start();
    let scratch = Scratch::with_flow(&pair(100, HOLD, ""));
    let (mut engine, client) = listen(&scratch, &mut run(&scratch));
    engine.until(|| scratch.count("t/make.success:end") == 100);
    scratch.flow(&broker.flow("takeover: 1m", &pair(100, HOLD, SMALL)));
    engine.until(|| scratch.count("t/make.success:bus/send/make/end") == 45);
    let flow = client.get("/api/flows").json()["flows"][0].take();
    assert_eq!(flow["processors"][3]["name"], "bus/receive/make/end");
    assert_eq!(flow["layout"]["lines"].as_array().unwrap().len(), 3);

    // The service goes too, and the engine still has its settings.
    scratch.flow(&pair(100, SAVE, ""));
    engine.until_logged("the queue on the broker is empty");
    engine.until(|| distinct(&[&scratch], "out/all").len() == 100);
    engine.stop().exits(0);
    let after = scratch.once().exits(0);
    assert!(!after.stderr.contains("may still hold"), "{after:?}");
    assert_eq!(sorted_numbers(scratch.lines("out/all")), numbers(100));
}

#[test]
#[ignore = "needs nats-server"]
fn what_the_broker_holds_waits_for_its_service_and_follows_a_rename() {
    let broker = Broker::start();
    let scratch = backed_up(&broker);
    scratch.flow(&pair(100, SAVE, ""));
    let log = scratch.once().exits(0).stderr;
    assert!(log.contains("`bus` may still hold FlowFiles of t/make.success:end"), "{log}");
    assert_eq!(scratch.lines("out/all").len(), 50);

    let renamed = pair(100, &SAVE.replacen('{', "{was: end, ", 1), "via: bus");
    scratch
        .flow(&broker.flow("", &renamed.replace("end:", "save:").replace("to: end", "to: save")));
    scratch.once().exits(0);
    assert_eq!(sorted_numbers(scratch.lines("out/all")), numbers(100));
}

#[test]
#[ignore = "needs nats-server"]
fn what_the_broker_holds_follows_a_rename_with_no_was() {
    let broker = Broker::start();
    let scratch = backed_up(&broker);
    for end in [HOLD, SAVE] {
        let renamed = pair(100, end, SMALL).replace("make", "count");
        scratch.flow(&broker.flow("takeover: 1m", &renamed));
        scratch.once().exits(0);
    }
    assert_eq!(sorted_numbers(scratch.lines("out/all")), numbers(100));
}

#[test]
#[ignore = "needs nats-server"]
fn what_is_left_under_an_earlier_prefix_is_named_and_comes_when_that_returns() {
    let broker = Broker::start();
    let scratch = backed_up(&broker);
    scratch.flow(&broker.flow("prefix: other", &pair(100, SAVE, SMALL)));
    assert!(scratch.once().exits(0).stderr.contains("the earlier stream flowfile_t_make"));
    scratch.flow(&broker.flow("", &pair(100, SAVE, SMALL)));
    scratch.once().exits(0);
    assert_eq!(sorted_numbers(scratch.lines("out/all")), numbers(100));
}

#[test]
#[ignore = "needs nats-server"]
fn two_branches_that_lose_their_via_at_once_keep_their_own_flowfiles() {
    let broker = Broker::start();
    let flow = |end: &str, via: &str| {
        let other = end.replace("all", "other");
        let one = pair(100, &format!("{end}\n  other: {other}"), via);
        broker.flow(
            "takeover: 1m",
            &one.replace("}]", &format!("}}, {{from: make, to: other, {via}}}]")),
        )
    };
    let scratch = Scratch::with_flow(&flow(HOLD, SMALL));
    scratch.once().exits(0);
    scratch.flow(&flow(SAVE, ""));
    scratch.once().exits(0);
    for file in ["out/all", "out/other"] {
        assert_eq!(sorted_numbers(scratch.lines(file)), numbers(100));
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_corrected_token_takes_effect_without_a_restart_and_is_never_shown() {
    let broker = Broker::with(Scratch::new(), "authorization {token: right-marker}");
    let flow = |token: &str| broker.flow(&format!("token: {token}"), &pair(10, SAVE, "via: bus"));
    let scratch = Scratch::with_flow(&flow("wrong-marker"));
    let mut engine = scratch.start(&[]);
    engine.until_logged("t/bus/send/make/end: `bus` refused the credentials");
    scratch.flow(&flow("right-marker"));
    engine.until(|| distinct(&[&scratch], "out/all").len() == 10);
    assert!(!engine.stop().exits(0).stderr.contains("-marker"));
    for file in scratch.files(".flowfile") {
        let bytes = std::fs::read(scratch.path().join(".flowfile").join(&file)).unwrap();
        assert!(memchr::memmem::find(&bytes, b"-marker").is_none(), "{file}");
    }
}
