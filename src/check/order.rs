//! Sorts a graph in the direction of the data, and finds its loops, without recursion.

/// `next` has the successors of each node. Returns the nodes, each before the nodes that it feeds,
/// and an id for each node that is the same for all the nodes of a loop (Kosaraju's algorithm).
///
/// `starts` must name every node. A loop is entered from the first start that reaches it, and the
/// nodes of an earlier start come later in the result.
pub(crate) fn sorted(
    next: &[Vec<usize>],
    starts: impl Iterator<Item = usize>,
) -> (Vec<usize>, Vec<usize>) {
    let mut before = vec![Vec::new(); next.len()];
    for (from, all) in next.iter().enumerate() {
        all.iter().for_each(|to| before[*to].push(from));
    }
    let mut seen = vec![false; next.len()];
    let mut finished = Vec::new();
    for start in starts {
        search(start, next, &mut seen, |node| finished.push(node));
    }
    finished.reverse();
    let mut loop_ids = vec![0; next.len()];
    seen.fill(false);
    for start in &finished {
        search(*start, &before, &mut seen, |node| loop_ids[node] = *start);
    }
    (finished, loop_ids)
}

/// Searches depth first from `start`, and calls `finish` on each unseen node after its successors.
fn search(start: usize, next: &[Vec<usize>], seen: &mut [bool], mut finish: impl FnMut(usize)) {
    let mut open = Vec::new();
    if !std::mem::replace(&mut seen[start], true) {
        open.push((start, next[start].iter().rev()));
    }
    while let Some((node, rest)) = open.last_mut() {
        match rest.find(|to| !std::mem::replace(&mut seen[**to], true)) {
            Some(to) => open.push((*to, next[*to].iter().rev())),
            None => {
                finish(*node);
                open.pop();
            }
        }
    }
}
