//! A message's key is bytes, and an attribute is text.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::flow::words::quoted;
use crate::processor::{Error, Result};

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum KeyEncoding {
    /// The key is text.
    #[default]
    Utf8,
    /// The key is any bytes, each written as two hexadecimal digits.
    Hex,
}

impl KeyEncoding {
    /// `None` if the key is not text and should be.
    pub fn text(self, key: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            Self::Utf8 => str::from_utf8(key).ok().map(Cow::Borrowed),
            Self::Hex => Some(hex(key).into()),
        }
    }

    pub fn bytes(self, text: Cow<str>) -> Result<Vec<u8>> {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8);
        let wrong = || Error::BadData(format!("the key {} is not hexadecimal", quoted(&text)));
        match self {
            Self::Utf8 => Ok(text.into_owned().into_bytes()),
            Self::Hex => text.as_bytes().chunks(2).map(|it| byte(it).ok_or_else(wrong)).collect(),
        }
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)).collect()
}
