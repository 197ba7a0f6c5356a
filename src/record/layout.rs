//! The names of a record's fields. Records with the same names share one layout.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{MAX_FIELDS, json};
use crate::expr::FieldPath;
use crate::flow::words::quoted;

#[derive(Debug, Default)]
pub(crate) struct Layout {
    names: IndexSet<String, RandomState>,
    /// Each name as JSON has it in front of a value: `,"name":`.
    pub(super) keys: Vec<Vec<u8>>,
}

impl Layout {
    /// Fails on a name that is there twice, and past the limit on fields.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Result<Arc<Self>, String> {
        let mut layout = Self::default();
        for name in names {
            let name = name.into();
            let mut key = vec![b','];
            json::push_string(&name, &mut key);
            key.push(b':');
            layout.keys.push(key);
            if let Some(repeated) = layout.names.replace(name) {
                return Err(format!("the name {} is there twice", quoted(&repeated)));
            }
            check_width(layout.len())?;
        }
        Ok(Arc::new(layout))
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.get_index_of(name)
    }

    /// The field whose name is all of `path`.
    #[inline]
    pub fn find(&self, path: &FieldPath) -> Option<usize> {
        let hint = path.hint.load(Relaxed);
        if self.names.get_index(hint) == Some(&path.name) {
            return Some(hint);
        }
        self.position(&path.name).inspect(|found| path.hint.store(*found, Relaxed))
    }
}

pub(super) fn check_width(fields: usize) -> Result<(), String> {
    if fields > MAX_FIELDS {
        return Err(format!("there are more than {MAX_FIELDS} fields"));
    }
    Ok(())
}

/// Finds the layout of each record, for formats in which every record names its fields.
#[derive(Default)]
pub(super) struct Layouts {
    /// The names so far, each followed by a byte that no text has.
    names: Vec<u8>,
    /// The latest first.
    recent: Vec<(Vec<u8>, Arc<Layout>)>,
}

impl Layouts {
    const END: u8 = 0xFF;
    const REMEMBERED: usize = 32;

    pub fn begin(&mut self) {
        self.names.clear();
    }

    #[inline]
    pub fn push(&mut self, name: &str) {
        self.names.extend_from_slice(name.as_bytes());
        self.names.push(Self::END);
    }

    pub fn finish(&mut self) -> Result<&Arc<Layout>, String> {
        match self.recent.iter().position(|(names, _)| *names == self.names) {
            Some(at) => self.recent[..=at].rotate_right(1),
            None => {
                let names = self.names.split_inclusive(|byte| *byte == Self::END);
                let names = names.map(|name| String::from_utf8_lossy(&name[..name.len() - 1]));
                self.recent.insert(0, (self.names.clone(), Layout::new(names)?));
                self.recent.truncate(Self::REMEMBERED);
            }
        }
        Ok(&self.recent[0].1)
    }
}
