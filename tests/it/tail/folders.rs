//! A cursor belongs to the file that it was read from, wherever that goes.

use super::rotation::{half_read, sh};
use super::{APP, added, append, flow, numbered, tailing, taken};
use crate::support::Scratch;

#[test]
fn another_folder_or_log_is_read_from_its_start_and_the_first_goes_on_afterwards() {
    for other in [flow(APP).replace("logs", "other"), flow("glob: other.log")] {
        let scratch = half_read(APP);
        scratch.write("other/app.log", "a\nb\nx\n");
        append(&scratch, "other.log", "a\nb\nx\n");
        for (flow, expected) in
            [(&other, &["a", "b", "x"][..]), (&flow(APP), &["c"]), (&other, &[])]
        {
            scratch.flow(flow);
            assert_eq!(added(&scratch), expected);
        }
    }
}

#[test]
fn any_number_of_logs_go_on_after_another_folder_was_read() {
    const LOGS: usize = 10_050;
    let scratch = tailing("glob: '*.log'");
    for number in 0..LOGS {
        append(&scratch, &format!("{number}.log"), "a\n");
    }
    scratch.write("other/app.log", "b\n");
    let first = flow("glob: '*.log'");
    for (flow, lines) in [(&first, LOGS), (&first.replace("logs", "other"), 1), (&first, 0)] {
        scratch.flow(flow);
        assert_eq!(added(&scratch).len(), lines);
    }
}

#[test]
fn a_log_is_known_from_the_folder_above() {
    let scratch = half_read(APP);
    scratch.flow(&flow("glob: app.log, recurse: true").replace("logs", "."));
    assert_eq!(added(&scratch), ["c"]);
    append(&scratch, "app.log", "d\n");
    scratch.flow(&flow(APP));
    assert_eq!(added(&scratch), ["d"]);
}

#[test]
fn a_flow_folder_that_is_moved_or_copied_goes_on_where_it_was() {
    for change in ["mv old new", "cp -r old new", "cp -a old new; rm -r old"] {
        let scratch = Scratch::new();
        scratch.write("old/flow.yaml", tailing(APP).read("flow.yaml"));
        scratch.write("old/logs/app.log", "a\nb\n");
        scratch.write("logs/.keep", "");
        scratch.run(["run", "--once", "old/flow.yaml"]).exits(0);
        sh(&scratch, &format!("cd ..; echo c >>old/logs/app.log; {change}"));
        for _ in 0..2 {
            scratch.run(["run", "--once", "new/flow.yaml"]).exits(0);
            assert_eq!(scratch.read("new/out"), "a|b|c|", "{change}");
        }
    }
}

#[test]
fn a_log_that_is_replaced_by_a_copy_is_not_read_again() {
    let scratch = half_read(APP);
    assert_eq!(added(&scratch), ["c"]);
    sh(&scratch, "cp app.log .new; mv .new app.log");
    assert_eq!(added(&scratch), [""; 0]);
    append(&scratch, "app.log", numbered(0..1000));
    scratch.once().exits(0);
    sh(&scratch, "cp app.log .new; echo d >>.new; mv .new app.log");
    assert_eq!(added(&scratch), ["d"]);
    assert_eq!(taken(&scratch).len(), 1004);
}
