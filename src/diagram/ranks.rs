//! Which row of a diagram each node is in.

/// How far down each node is. Every edge leads down, except an edge that closes a loop.
pub(super) fn ranks(count: usize, edges: impl Iterator<Item = [usize; 2]>) -> Vec<usize> {
    let mut next = vec![Vec::new(); count];
    let mut is_fed = vec![false; count];
    for [from, to] in edges {
        next[from].push(to);
        is_fed[to] = true;
    }
    // In the order in which a depth-first search finishes, only an edge that closes a loop leads
    // to a later node.
    let mut finished = Vec::new();
    let mut place = vec![0; count];
    let mut seen = vec![false; count];
    for root in (0..count).filter(|node| !is_fed[*node]).chain(0..count) {
        let is_new = !std::mem::replace(&mut seen[root], true);
        let mut stack = Vec::from_iter(is_new.then(|| (root, next[root].iter())));
        while let Some((node, rest)) = stack.last_mut() {
            if let Some(&to) = rest.find(|to| !seen[**to]) {
                seen[to] = true;
                stack.push((to, next[to].iter()));
            } else {
                place[*node] = finished.len();
                finished.push(*node);
                stack.pop();
            }
        }
    }
    let mut ranks = vec![0; count];
    for &node in finished.iter().rev() {
        for &to in next[node].iter().filter(|to| place[**to] < place[node]) {
            ranks[to] = ranks[to].max(ranks[node] + 1);
        }
    }
    // A source stands just above the first node that it feeds.
    for node in (0..count).filter(|node| !is_fed[*node]) {
        ranks[node] = next[node].iter().map(|to| ranks[*to] - 1).min().unwrap_or_default();
    }
    ranks
}
