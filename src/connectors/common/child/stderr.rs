//! What a program prints, without the secrets that it was given.

use std::sync::Arc;

use crate::flow::Secret;

/// How much of the end of standard error is kept, in bytes.
const KEPT_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<[String]>);

impl Secrets {
    /// Each line of a secret counts by itself, since output may be cut into lines.
    pub fn new<'a>(secrets: impl Iterator<Item = &'a Secret>) -> Self {
        Self(secrets.flat_map(|secret| secret.expose().lines()).map(Into::into).collect())
    }

    /// `bytes`, with stars in the place of each secret.
    fn masked(&self, bytes: &[u8]) -> Vec<u8> {
        let mut starred = bytes.to_vec();
        for secret in self.0.iter() {
            let places = memchr::memmem::find_iter(bytes, secret);
            places.for_each(|at| starred[at..at + secret.len()].fill(b'*'));
        }
        starred
    }

    pub fn masked_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.masked(text.as_bytes())).into()
    }
}

/// The end of standard error.
pub(crate) struct StderrTail {
    secrets: Secrets,
    bytes: Vec<u8>,
    /// More than is shown, so that a secret that reaches into that part is found whole.
    most: usize,
}

impl StderrTail {
    pub fn new(secrets: Secrets) -> Self {
        let most = KEPT_BYTES + secrets.0.iter().map(String::len).max().unwrap_or(0);
        Self { secrets, bytes: Vec::new(), most }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(&bytes[bytes.len().saturating_sub(self.most)..]);
        self.bytes.drain(..self.bytes.len().saturating_sub(self.most));
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// The text so far, which it then forgets.
    pub fn take(&mut self) -> String {
        let starred = self.secrets.masked(&std::mem::take(&mut self.bytes));
        let cut = starred.len().saturating_sub(KEPT_BYTES);
        String::from_utf8_lossy(&starred[cut..]).trim().into()
    }
}
