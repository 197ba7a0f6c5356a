//! One level of a diagram, as the layout sees it: nodes and whole frames, and the edges between them.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::Edge;
use super::ranks::ranks;

/// What has a cell of its own in a frame, or at the top level.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Member {
    Node(usize),
    Frame(usize),
}

/// What is in a frame or a node, at any depth.
#[derive(Default)]
pub(super) struct Contents {
    pub nodes: Vec<usize>,
    /// The edges with both ends inside.
    pub edges: Vec<usize>,
    pub crossings: Vec<Crossing>,
}

/// An edge with one end inside.
#[derive(Clone, Copy)]
pub(super) struct Crossing {
    pub edge: usize,
    pub node: usize,
    pub is_at_top: bool,
}

/// The members of one frame, or of the top level. Other fields name a member by its number.
pub(super) struct Level {
    pub members: IndexMap<Member, Contents>,
    pub rows: Vec<usize>,
    /// The edges between members, each with its start and its end.
    pub links: Vec<(usize, [usize; 2])>,
    /// The edges that cross the frame's border, each with its member.
    pub exits: Vec<(Crossing, usize)>,
}

impl Level {
    /// Shares `contents` among the members at `depth`, and gives each member its row. `paths` has
    /// the frames around each node, from the outermost.
    pub fn of(contents: &Contents, depth: usize, edges: &[Edge], paths: &[Vec<usize>]) -> Self {
        let mut members: IndexMap<Member, Contents> = IndexMap::new();
        let mut member_of = HashMap::default();
        for &node in &contents.nodes {
            let frame = paths[node].get(depth);
            let entry = members.entry(frame.map_or(Member::Node(node), |it| Member::Frame(*it)));
            member_of.insert(node, entry.index());
            entry.or_default().nodes.push(node);
        }
        let mut links = Vec::new();
        for &edge in &contents.edges {
            let Edge { from, to, .. } = &edges[edge];
            let ends = [member_of[from], member_of[to]];
            if ends[0] == ends[1] && paths[*from].len() > depth {
                members[ends[0]].edges.push(edge);
            } else {
                links.push((edge, ends));
            }
        }
        // The first row of a frame is its title's.
        let first_row = usize::from(depth > 0);
        let ranks = ranks(members.len(), links.iter().map(|(_, ends)| *ends));
        let rows: Vec<_> = ranks.into_iter().map(|rank| first_row + 2 * rank).collect();
        for &(edge, [from, to]) in &links {
            let Edge { from: start, to: end, .. } = edges[edge];
            let leads_up = rows[from] > rows[to];
            members[from].crossings.push(Crossing { edge, node: start, is_at_top: leads_up });
            members[to].crossings.push(Crossing { edge, node: end, is_at_top: !leads_up });
        }
        let exits: Vec<_> =
            contents.crossings.iter().map(|it| (*it, member_of[&it.node])).collect();
        for (crossing, member) in &exits {
            members[*member].crossings.push(*crossing);
        }
        Self { members, rows, links, exits }
    }
}
