//! The property `key` of the steps that keep state for each key.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::expr::Context;
use crate::flow::{Code, Diagnostic, Template};
use crate::processor::{Error, Result};

/// What the state holds in the place of a key of any length: the first 128 bits of its SHA-256.
pub(super) type KeyHash = [u8; 16];

pub(super) fn hash_key(key: &[u8]) -> KeyHash {
    let digest = Sha256::digest(key);
    std::array::from_fn(|at| digest[at])
}

/// An empty key is an error, since it would make unrelated FlowFiles share their state.
pub(crate) fn eval_key<'a>(key: &'a Template, context: &Context<'a>) -> Result<Cow<'a, str>> {
    let text = key.eval(context)?;
    if text.is_empty() {
        return Err(Error::BadData(format!("the key `{}` is empty", key.source())));
    }
    Ok(text)
}

/// A warning if `key` has no expression, as when an attribute's name is written without `${}`.
pub(crate) fn constant_key(key: &Template) -> Option<Diagnostic> {
    let text = key.constant().filter(|_| key.is_sure())?;
    let warning = Diagnostic::warning(Code::BadValue, "the key is the same for every FlowFile");
    Some(warning.at(key.span()).help(format!("for the attribute, write `${{{text}}}`")))
}
