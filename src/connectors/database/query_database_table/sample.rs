//! A few rows from both ends of a table, by which the table is recognised.
//!
//! Keys alone cannot do that: another database may have the same keys, and so may a table that
//! was emptied and filled again.

use bincode::{Decode, Encode};
use foldhash::HashSet;

use super::cursor::Position;

/// How many rows a sample has from each end.
pub(super) const END_ROWS: usize = 4;

#[derive(Clone, Default, PartialEq, Eq, Encode, Decode)]
pub(super) struct Sample {
    /// The columns that are read, but do not order the table.
    pub columns: Vec<String>,
    /// The table's last rows in descending order, and then its first rows.
    pub rows: Vec<Row>,
}

#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub(super) struct Row {
    pub position: Position,
    /// A checksum of its value in each column.
    pub sums: Vec<u32>,
}

/// What has become of the rows of a sample.
pub(super) struct Comparison<'a> {
    then: &'a Sample,
    /// Each row that is still there.
    pairs: Vec<Pair<'a>>,
    /// The place in both samples of each column that they share.
    columns: Vec<(usize, usize)>,
    has_other_positions: bool,
}

struct Pair<'a> {
    at: usize,
    then: &'a Row,
    now: &'a Row,
}

impl Pair<'_> {
    fn keeps(&self, (then, now): (usize, usize)) -> bool {
        self.then.sums[then] == self.now.sums[now]
    }
}

impl Sample {
    /// `now` has the rows that are at this sample's positions.
    pub fn compare<'a>(&'a self, now: &'a Self) -> Comparison<'a> {
        let pair = |(at, then): (usize, &'a Row)| {
            Some(Pair { at, then, now: now.rows.iter().find(|it| it.position == then.position)? })
        };
        let shared = |(at, name)| Some((at, now.columns.iter().position(|it| it == name)?));
        let pairs = Vec::from_iter(self.rows.iter().enumerate().filter_map(pair));
        let columns = self.columns.iter().enumerate().filter_map(shared).collect();
        Comparison { then: self, has_other_positions: pairs.len() < now.rows.len(), pairs, columns }
    }
}

impl Comparison<'_> {
    /// Whether there were rows, and none is left.
    pub fn is_gone(&self) -> bool {
        self.pairs.is_empty() && !self.then.rows.is_empty()
    }

    /// Whether the rows exist, but their positions have new spellings, as after a change of type.
    pub fn is_respelt(&self) -> bool {
        self.is_gone() && self.has_other_positions
    }

    /// Whether other rows have taken the keys, in the same table that the sample is from.
    /// `is_rewritten` means that the server has given the table new files.
    pub fn is_refilled(&self, is_rewritten: bool) -> bool {
        if self.is_dated() || !self.are_replaced(&self.pairs) {
            return false;
        }
        // An UPDATE of every row looks much the same, but it deletes no row, and usually sets one value.
        let has_shrunk = self.pairs[0].at > 0;
        let is_changed = |column: &&_| !self.pairs.iter().any(|it| it.keeps(**column));
        let changed = Vec::from_iter(self.columns.iter().filter(is_changed));
        let still_varies = |(then, now): &&(usize, usize)| {
            self.variety(*then) > 1 && variety(self.pairs.iter().map(|it| it.now), *now) > 1
        };
        let were_all_alike = self.columns.iter().all(|(then, _)| self.variety(*then) == 1);
        is_rewritten
            || has_shrunk
            || changed.iter().any(still_varies)
            || were_all_alike && changed.len() == self.columns.len()
            || self.then.rows.len() == 1 && 2 * changed.len() >= self.columns.len()
    }

    /// Whether a new table at the sample's address continues its data, as after a failover.
    pub fn is_continuation(&self) -> bool {
        // The first rows may be seed data that every such table has.
        let last = self.pairs.iter().take_while(|it| it.at < END_ROWS).count();
        match &self.pairs[..] {
            [] => self.is_dated(),
            pairs if last > 0 => !self.are_replaced(&pairs[..last]),
            pairs => !self.are_replaced(pairs),
        }
    }

    /// Whether a table at another address has the sample's data.
    pub fn is_a_copy(&self) -> bool {
        let is_evidence =
            |it: &Pair| self.is_dated() || it.at < END_ROWS && !self.columns.is_empty();
        self.pairs.iter().any(is_evidence) && self.pairs.iter().all(|it| self.is_unchanged(it))
    }

    /// Whether each of `pairs` has changed, and no column shows them to be the same rows still.
    fn are_replaced(&self, pairs: &[Pair]) -> bool {
        let identifies = |column: &(usize, usize)| {
            let is_unique = self.variety(column.0) == self.then.rows.len().max(2);
            is_unique && pairs.iter().all(|it| it.keeps(*column))
        };
        !pairs.is_empty()
            && !pairs.iter().any(|it| self.is_unchanged(it))
            && !self.columns.iter().any(identifies)
    }

    fn is_unchanged(&self, pair: &Pair) -> bool {
        self.columns.iter().all(|column| pair.keeps(*column))
    }

    /// A position with a time in it is not used twice.
    fn is_dated(&self) -> bool {
        self.then.rows.iter().any(|it| it.position.time().is_some())
    }

    fn variety(&self, column: usize) -> usize {
        variety(self.then.rows.iter(), column)
    }
}

/// How many different values `rows` have in a column.
fn variety<'a>(rows: impl Iterator<Item = &'a Row>, column: usize) -> usize {
    HashSet::from_iter(rows.map(|it| it.sums[column])).len()
}
