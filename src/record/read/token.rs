//! A short text that marks something in a line, such as a delimiter or the start of a comment.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token {
    bytes: [u8; Self::MAX_BYTES],
    len: u8,
}

impl Token {
    pub const MAX_BYTES: usize = 8;

    /// `None` if `text` is empty, is too long or has a line end.
    pub fn new(text: &str) -> Option<Self> {
        let mut bytes = [0; Self::MAX_BYTES];
        bytes.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        let is_usable = !text.is_empty() && !text.contains(['\r', '\n']);
        is_usable.then_some(Self { bytes, len: text.len() as u8 })
    }

    pub const fn byte(byte: u8) -> Self {
        let mut bytes = [0; Self::MAX_BYTES];
        bytes[0] = byte;
        Self { bytes, len: 1 }
    }

    #[inline]
    pub fn first(&self) -> u8 {
        self.bytes[0]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len()]
    }

    /// Whether `text` starts with it.
    #[inline]
    pub fn starts(&self, text: &[u8]) -> bool {
        text.first() == Some(&self.first()) && text.starts_with(self.as_bytes())
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(self.as_bytes()))
    }
}
