//! Puts a graph in the order of its data, and finds its loops. Nothing recurses.

/// The nodes of the graph in which `next` follow each, with a node before those that it feeds, and
/// for each node a number that it shares with those on a loop with it.
pub(super) fn sorted(next: &[Vec<usize>]) -> (Vec<usize>, Vec<usize>) {
    let mut before = vec![Vec::new(); next.len()];
    for (from, all) in next.iter().enumerate() {
        all.iter().filter(|to| **to != from).for_each(|to| before[*to].push(from));
    }
    // The order is that in which a search finishes, backwards. So it takes what is to be last first.
    let starts = (0..next.len()).rev().filter(|at| before[*at].is_empty());
    let mut seen = vec![false; next.len()];
    let mut finished = Vec::new();
    for start in starts.chain(0..next.len()) {
        search(start, next, &mut seen, |node| finished.push(node));
    }
    finished.reverse();
    let mut circuits = vec![0; next.len()];
    seen.fill(false);
    for start in &finished {
        search(*start, &before, &mut seen, |node| circuits[node] = *start);
    }
    (finished, circuits)
}

/// Finishes each node that `start` leads to and that is not yet `seen`, after all that it leads to.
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
