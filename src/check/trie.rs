//! A map from attribute numbers to facts, of which a changed copy shares all but one path.
//!
//! A chain of 20,000 steps that each add an attribute has 20,000 maps of 10,000 facts on average.
//! Sharing makes that small, and remembering the result for each pair of subtrees makes a join
//! cost only as much as the two sides have changed since the last one.

use std::sync::Arc;

use foldhash::HashMap;

use super::facts::Fact;

const BITS: u32 = 3;
const WIDTH: usize = 1 << BITS;

type Subtree = Option<Arc<Node>>;

enum Node {
    Branch([Subtree; WIDTH]),
    Leaf(Fact),
}

#[derive(Clone)]
pub(super) struct Trie {
    root: Subtree,
    depth: u32,
}

/// Combines what two maps hold for one attribute.
pub(super) type Combine = fn(Option<&Fact>, Option<&Fact>) -> Option<Fact>;

/// One way of combining maps, with its results so far.
pub(super) struct Combiner {
    combine: Combine,
    /// By the addresses of two nodes, which are kept alive so that these stay theirs.
    done: HashMap<(usize, usize), [Subtree; 3]>,
}

impl Trie {
    /// An empty map for numbers below `capacity`. Only maps of one capacity can be combined.
    pub fn new(capacity: usize) -> Self {
        Self { root: None, depth: capacity.max(1).ilog2() / BITS + 1 }
    }

    pub fn get(&self, key: usize) -> Option<&Fact> {
        let mut subtree = &self.root;
        for level in (0..self.depth).rev() {
            subtree = &children(subtree)?[digit(key, level)];
        }
        fact(subtree)
    }

    pub fn set(&mut self, key: usize, fact: Option<Fact>) {
        self.root = replaced(&self.root, self.depth, key, fact.map(|it| Arc::new(Node::Leaf(it))));
    }

    /// Every entry, by rising key.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Fact)> {
        let mut stack = vec![(0, &self.root)];
        std::iter::from_fn(move || {
            loop {
                let (key, subtree) = stack.pop()?;
                if let Some(fact) = fact(subtree) {
                    return Some((key, fact));
                }
                let below = children(subtree).into_iter().flatten().enumerate();
                let start = stack.len();
                stack.extend(below.map(|(digit, child)| (key << BITS | digit, child)));
                stack[start..].reverse();
            }
        })
    }

    /// Whether the two are one map, as the result of a combination that changed nothing is.
    pub fn is(&self, other: &Self) -> bool {
        address(&self.root) == address(&other.root)
    }
}

impl Combiner {
    /// `combine` must give back a fact that it is given twice.
    pub fn new(combine: Combine) -> Self {
        Self { combine, done: HashMap::default() }
    }

    pub fn apply(&mut self, ours: &Trie, theirs: &Trie) -> Trie {
        Trie { root: self.subtrees(&ours.root, &theirs.root), depth: ours.depth }
    }

    fn subtrees(&mut self, ours: &Subtree, theirs: &Subtree) -> Subtree {
        let key = (address(ours), address(theirs));
        if key.0 == key.1 {
            return ours.clone();
        }
        if fact(ours).or(fact(theirs)).is_some() {
            let result = (self.combine)(fact(ours), fact(theirs));
            let same = [ours, theirs].into_iter().find(|subtree| fact(subtree) == result.as_ref());
            return same.cloned().unwrap_or_else(|| result.map(|it| Arc::new(Node::Leaf(it))));
        }
        if let Some([.., result]) = self.done.get(&key) {
            return result.clone();
        }
        let child = |subtree, at: usize| children(subtree).map_or(&None, |all| &all[at]);
        let new: [Subtree; WIDTH] =
            std::array::from_fn(|at| self.subtrees(child(ours, at), child(theirs, at)));
        let is_new =
            |subtree| (0..WIDTH).all(|at| address(child(subtree, at)) == address(&new[at]));
        let result = match [ours, theirs].into_iter().find(|subtree| is_new(subtree)) {
            Some(same) => same.clone(),
            None => Some(Arc::new(Node::Branch(new))),
        };
        self.done.insert(key, [ours.clone(), theirs.clone(), result.clone()]);
        result
    }
}

fn replaced(subtree: &Subtree, levels: u32, key: usize, leaf: Subtree) -> Subtree {
    let Some(level) = levels.checked_sub(1) else { return leaf };
    let mut all = children(subtree).cloned().unwrap_or_default();
    let at = digit(key, level);
    all[at] = replaced(&all[at], level, key, leaf);
    Some(Arc::new(Node::Branch(all)))
}

fn digit(key: usize, level: u32) -> usize {
    key >> (level * BITS) & (WIDTH - 1)
}

fn children(subtree: &Subtree) -> Option<&[Subtree; WIDTH]> {
    match subtree.as_deref()? {
        Node::Branch(children) => Some(children),
        Node::Leaf(_) => None,
    }
}

fn fact(subtree: &Subtree) -> Option<&Fact> {
    match subtree.as_deref()? {
        Node::Leaf(fact) => Some(fact),
        Node::Branch(_) => None,
    }
}

fn address(subtree: &Subtree) -> usize {
    subtree.as_ref().map_or(0, |node| Arc::as_ptr(node).addr())
}
