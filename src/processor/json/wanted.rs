//! A set of places in a JSON value, as a tree that is walked along with the text.

use foldhash::HashMap;

/// One step into an array or object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    Key(String),
    Index(usize),
    /// Every member or element. No other step may be taken from the same place.
    Any,
}

/// What is wanted of one value and of those inside it.
#[derive(Default)]
pub(crate) struct Wanted {
    /// The numbers under which this value itself is wanted.
    pub(super) numbers: Vec<usize>,
    keys: HashMap<Vec<u8>, Wanted>,
    indexes: HashMap<usize, Wanted>,
    any: Option<Box<Wanted>>,
}

impl Wanted {
    /// Asks, under `number`, for what `steps` lead to.
    pub fn add(&mut self, steps: impl IntoIterator<Item = Segment>, number: usize) {
        let end = steps.into_iter().fold(self, |node, step| match step {
            Segment::Key(key) => node.keys.entry(key.into_bytes()).or_default(),
            Segment::Index(index) => node.indexes.entry(index).or_default(),
            Segment::Any => node.any.get_or_insert_default(),
        });
        end.numbers.push(number);
    }

    #[inline]
    pub fn element(&self, index: usize) -> Option<&Self> {
        self.any.as_deref().or_else(|| self.indexes.get(&index))
    }

    /// `quoted` is the key as it stands in the text, unless it was too long to keep.
    #[inline]
    pub fn member(&self, quoted: Option<&[u8]>) -> Option<&Self> {
        self.any.as_deref().or_else(|| match quoted? {
            [_, key @ .., _] if !key.contains(&b'\\') => self.keys.get(key),
            escaped => self.keys.get(serde_json::from_slice::<String>(escaped).ok()?.as_bytes()),
        })
    }
}
