//! JSON text, with the places of its values.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::IgnoredAny;

/// The longest text, in bytes. Its places then take 400 MB at most.
const MAX_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Document<'t> {
    text: Cow<'t, str>,
    /// Each value in the order in which it starts. A member of an object is its key and its value.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    start: u32,
    end: u32,
    /// The first node that is not inside this one.
    next: u32,
}

/// One value of a document.
#[derive(Clone, Copy)]
pub(crate) struct Json<'d> {
    document: &'d Document<'d>,
    at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Object,
    Array,
    String,
    Number,
    /// `true`, `false` or `null`.
    Word,
}

impl<'t> Document<'t> {
    /// `text` must be one value, in which arrays and objects nest `max_depth` deep at most.
    pub fn parse(text: impl Into<Cow<'t, str>>, max_depth: usize) -> Result<Self, String> {
        let text = text.into();
        if text.len() > MAX_BYTES {
            return Err(format!("it is past the limit of {} MiB", MAX_BYTES >> 20));
        }
        serde_json::from_str::<IgnoredAny>(&text).map_err(|error| error.to_string())?;
        let mut nodes = Vec::<Node>::new();
        let mut open = Vec::new();
        let mut at = 0;
        while let Some(first) = text.as_bytes().get(at) {
            let start = at as u32;
            at += token_len(&text.as_bytes()[at..]);
            match first {
                b',' | b':' | ..=b' ' => {}
                b']' | b'}' => {
                    let opened: usize = open.pop().unwrap_or(0);
                    let next = nodes.len() as u32;
                    nodes[opened] = Node { end: at as u32, next, ..nodes[opened] };
                }
                b'[' | b'{' if open.len() == max_depth => {
                    return Err(format!("it nests past the recursion limit of {max_depth} levels"));
                }
                _ => {
                    if matches!(first, b'[' | b'{') {
                        open.push(nodes.len());
                    }
                    nodes.push(Node { start, end: at as u32, next: nodes.len() as u32 + 1 });
                }
            }
        }
        Ok(Self { text, nodes })
    }

    pub fn root(&self) -> Json<'_> {
        Json { document: self, at: 0 }
    }
}

/// The length of the string, number, word or sign that starts `text`, which is valid JSON.
fn token_len(text: &[u8]) -> usize {
    if text[0] != b'"' {
        let is_inside = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        return text.iter().take_while(is_inside).count().max(1);
    }
    let mut at = 1;
    while let Some(found) = memchr::memchr2(b'"', b'\\', &text[at..]) {
        at += found + 1;
        if text[at - 1] == b'"' {
            break;
        }
        at += 1;
    }
    at
}

impl<'d> Json<'d> {
    /// Where it lies in the document's text.
    pub fn range(self) -> Range<usize> {
        let Node { start, end, .. } = self.document.nodes[self.at];
        start as usize..end as usize
    }

    /// As it is written.
    pub fn text(self) -> &'d str {
        &self.document.text[self.range()]
    }

    pub fn kind(self) -> Kind {
        match self.document.text.as_bytes()[self.range().start] {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b't' | b'f' | b'n' => Kind::Word,
            _ => Kind::Number,
        }
    }

    /// The text of a string, unless that has half of a surrogate pair.
    pub fn string(self) -> Option<Cow<'d, str>> {
        match self.text().strip_prefix('"')?.strip_suffix('"')? {
            plain if !plain.contains('\\') => Some(plain.into()),
            _ => serde_json::from_str::<String>(self.text()).ok().map(Cow::from),
        }
    }

    /// The elements of an array, or the values of an object with their keys.
    pub fn children(self) -> impl Iterator<Item = (Option<Self>, Self)> {
        let mut at = self.at + 1;
        let end = self.next();
        let has_keys = self.kind() == Kind::Object;
        std::iter::from_fn(move || {
            let first = (at < end).then_some(Self { at, ..self })?;
            let value = Self { at: at + usize::from(has_keys), ..self };
            at = value.next();
            Some((has_keys.then_some(first), value))
        })
    }

    /// This value and all the values and keys inside it, in the order in which they start.
    pub fn all(self) -> impl ExactSizeIterator<Item = Self> {
        (self.at..self.next()).map(move |at| Self { at, ..self })
    }

    fn next(self) -> usize {
        self.document.nodes[self.at].next as usize
    }
}
