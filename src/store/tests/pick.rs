//! Taking FlowFiles by their sort keys.

use super::harness::Harness;
use super::model::by_rank;
use crate::model::mix;
use crate::store::format::Kind;

#[test]
fn flowfiles_are_found_in_runs_that_overlap_or_were_merged() {
    for seed in 0..4 {
        let (_disk, mut harness) = Harness::simulated(&by_rank(false), |_| {});
        for round in 0..12 {
            harness.create("a", &[2; 15]).unwrap();
            let len = harness.model.queue("a", &by_rank(false)).len();
            let mut places = [0, 1].map(|turn| mix(seed << 16 | round << 8 | turn) as usize % len);
            places.sort_unstable();
            harness.pick("a", "b", &places).unwrap();
            harness.assert_exact();
        }
        harness.assert_exact_across_restarts();
    }
}

#[test]
fn flowfiles_that_leave_in_order_cost_no_new_swap_file() {
    let (_disk, mut harness) = Harness::simulated(&by_rank(false), |it| it.swap_threshold = 40);
    harness.create("a", &[2; 50]).unwrap();
    let files = harness.sizes(Kind::Swap).len();
    while harness.model.queue("a", &by_rank(false)).len() > 22 {
        harness.pick("a", "b", &[0]).unwrap();
    }
    assert_eq!(harness.sizes(Kind::Swap).len(), files);
    harness.assert_exact_across_restarts();
}
