//! ControlRate.

use crate::routed::{counter, flow, refused};
use crate::running::numbers;
use crate::support::Scratch;

const INDEX: &str = "${generate.index}";

#[test]
fn once_drains_through_a_rate_in_order_and_never_faster() {
    for limit in ["max_count: 3", "max_size: 3 B"] {
        let step = format!("{{type: ControlRate, properties: {{{limit}, period: 40ms}}}}");
        let exits = [("success", "${generate.index} ${now():toNumber():minus(${entryDate})}")];
        let scratch = Scratch::with_flow(&flow(&counter(10), &step, &exits));
        scratch.run(["run", "--once", "--threads", "1", "flow.yaml"]).exits(0);
        let lines = scratch.lines("out/success");
        assert_eq!(lines.len(), 10);
        for (at, line) in lines.iter().enumerate() {
            let (index, age) = line.split_once(' ').unwrap();
            assert_eq!(index, at.to_string());
            assert!(age.parse::<usize>().unwrap() >= at / 3 * 40, "{lines:?}");
        }
    }
}

#[test]
fn a_rate_holds_through_a_restart_takes_no_thread_and_follows_a_reload() {
    let with = |count| {
        let step = format!("{{type: ControlRate, properties: {{max_count: {count}, period: 7d}}}}");
        flow(&counter(5), &step, &[("success", INDEX)])
    };
    let scratch = Scratch::with_flow(&with(2));
    scratch.start(&["--threads", "1"]).until(|| scratch.lines("out/success").len() >= 2);
    let mut engine = scratch.start(&["--threads", "1"]);
    engine.until_logged("running t");
    scratch.flow(&with(3));
    engine.until(|| scratch.lines("out/success").len() >= 3);
    engine.stop().exits(0);
    assert_eq!(scratch.lines("out/success"), numbers(3));
    assert_eq!(scratch.count("t/source.success:step"), 2);
}

#[test]
fn limits_that_cannot_work_are_findings() {
    refused("{type: ControlRate}", "needs `max_count` or `max_size`");
    refused("{type: ControlRate, properties: {max_count: 1, period: 0}}", "at least `1ms`");
}
