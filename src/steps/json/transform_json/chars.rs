//! The text of a string, a key or a number, charged to the run for as long as it lives.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use super::budget::{Held, spend_bytes};
use super::value::check_weight;

/// The memory that a text takes besides its bytes.
const OWN_BYTES: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Text(Rc<(Held, String)>);

impl Text {
    /// How many values and keys share it.
    pub fn owners(&self) -> usize {
        Rc::strong_count(&self.0)
    }

    /// Appends `more`, in place unless the text is shared.
    pub fn push(&mut self, more: &str) {
        check_weight(self.len() + more.len());
        spend_bytes(more.len() + if self.owners() > 1 { self.len() } else { 0 });
        let (held, text) = Rc::make_mut(&mut self.0);
        text.push_str(more);
        held.set(OWN_BYTES + text.capacity());
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        spend_bytes(text.len());
        check_weight(text.len());
        Self(Rc::new((Held::new(OWN_BYTES + text.capacity()), text)))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        check_weight(text.len());
        text.to_owned().into()
    }
}

impl Deref for Text {
    type Target = String;

    fn deref(&self) -> &String {
        &self.0.1
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        spend_bytes(self.len());
        self.as_str().hash(hasher);
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Text {}
