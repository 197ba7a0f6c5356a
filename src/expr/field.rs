//! Fields of a record as subjects: `${.status}`, `${.user.name}`, `${.'Flight Date'}`.

use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::atomic::AtomicUsize;

use super::ParseError;
use super::scan::Scanner;

/// A record, as expressions see it.
pub(crate) trait Record: Debug + Sync {
    /// The text of a field, unless it is absent or null.
    fn text_of(&self, path: &FieldPath) -> Option<Cow<'_, str>>;
}

/// The way to a field: the one with this whole name, or else a value inside one that holds JSON.
#[derive(Debug)]
pub(crate) struct FieldPath {
    /// The steps, joined by dots.
    pub name: String,
    pub steps: Vec<String>,
    /// Where the field was last found, so that it is searched for once for each header.
    pub hint: AtomicUsize,
}

impl Clone for FieldPath {
    fn clone(&self) -> Self {
        Self::of(self.steps.clone())
    }
}

impl FieldPath {
    /// From a name in a property, in which each dot may be a step.
    pub fn dotted(name: &str) -> Self {
        Self::of(name.split('.').map(Into::into).collect())
    }

    fn of(steps: Vec<String>) -> Self {
        Self { name: steps.join("."), steps, hint: AtomicUsize::new(0) }
    }

    /// Reads the path that starts at a dot.
    pub(super) fn parse(scan: &mut Scanner) -> Result<Self, ParseError> {
        let mut steps = Vec::new();
        while scan.rest().starts_with('.') {
            scan.at += 1;
            if scan.rest().starts_with(['\'', '"']) {
                steps.push(scan.quoted()?.text);
                continue;
            }
            let start = scan.at;
            let word = scan.word().split('.').next().unwrap_or_default();
            scan.at = start + word.len();
            if word.is_empty() {
                return Err(scan.expected("the name of a field"));
            }
            steps.push(word.into());
        }
        Ok(Self::of(steps))
    }
}
