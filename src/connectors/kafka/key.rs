//! A message's key is bytes, and an attribute is text.

use std::borrow::Cow;

use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};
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
            Self::Hex => Some(HEXLOWER.encode(key).into()),
        }
    }

    pub fn bytes(self, text: Cow<str>) -> Result<Vec<u8>> {
        let wrong = |_| Error::BadData(format!("the key {} is not hexadecimal", quoted(&text)));
        match self {
            Self::Utf8 => Ok(text.into_owned().into_bytes()),
            Self::Hex => HEXLOWER_PERMISSIVE.decode(text.as_bytes()).map_err(wrong),
        }
    }
}
