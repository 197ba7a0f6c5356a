//! The numbered pieces of one split.

use super::{Item, Result, Route};
use crate::model::{Attributes, Content};

/// The attribute that says how a piece lay in the whole, so that a merge can put it back.
pub(crate) const LAYOUT: &str = "fragment.layout";
/// The layout of a piece that is a file in its own right.
pub(crate) const FILE: &str = "file";
/// The layout of a piece that was a value in JSON.
pub(crate) const VALUE: &str = "value";

/// How many lines of the whole text are missing above the records of a piece that SplitText made.
pub(crate) const SKIPPED_LINES: &str = "fragment.skipped_lines";

/// Emits children with the attributes that [`Relationship::fragments`] declares.
///
/// [`Relationship::fragments`]: super::Relationship::fragments
pub(crate) struct Fragments {
    /// What all the pieces have in common.
    pub attributes: Attributes,
    next_index: u64,
}

impl Fragments {
    /// For a split of `item` into `count` pieces.
    pub fn new(item: &Item, count: u64) -> Self {
        // Not the input's `uuid`: one FlowFile can be split twice, and the sets must not mix.
        let [high, low] = item.input().seed();
        let random = (u128::from(high) << 64 | u128::from(low)).to_be_bytes();
        let identifier = uuid::Builder::from_random_bytes(random).into_uuid().to_string();
        let mut attributes = item.input().attributes().clone();
        attributes.remove("fragment.index");
        attributes.set(LAYOUT, FILE);
        attributes.set("fragment.identifier", &identifier);
        attributes.set("fragment.count", itoa::Buffer::new().format(count));
        Self { attributes, next_index: 0 }
    }

    /// Sets an attribute of the pieces from here on.
    pub fn set(&mut self, name: &str, value: &str) {
        self.attributes.set(name, value);
    }

    /// Sends the next piece to `success`.
    #[inline]
    pub fn emit(&mut self, item: &mut Item, content: Content) -> Result<()> {
        self.emit_with(item, content, |_| {})
    }

    /// The same, with attributes of its own.
    #[inline]
    pub fn emit_with(
        &mut self,
        item: &mut Item,
        content: Content,
        change: impl FnOnce(&mut Attributes),
    ) -> Result<()> {
        let mut attributes = self.attributes.clone();
        attributes.append("fragment.index", itoa::Buffer::new().format(self.next_index));
        change(&mut attributes);
        self.next_index += 1;
        item.emit(item.child_with(attributes, content), Route::SUCCESS)
    }
}
