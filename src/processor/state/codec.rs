//! How the built-in processors write the values of their state. These are part of the store's
//! format. What a user may want to read or set, such as a cursor, is JSON; the rest is bincode.

use bincode::config::{Configuration, Limit, LittleEndian, Varint, standard};
use bincode::{Decode, Encode};

use crate::processor::{Error, Result};

const CODEC: Configuration<LittleEndian, Varint, Limit<{ 512 << 20 }>> = standard().with_limit();

pub(crate) fn encode(value: &impl Encode) -> Vec<u8> {
    bincode::encode_to_vec(value, CODEC).expect("writing to memory does not fail")
}

pub(crate) fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T> {
    bincode::decode_from_slice(bytes, CODEC).map(|(value, _)| value).map_err(unreadable)
}

/// The same bytes as [`encode`] gives, for a type of an outside author, who has serde.
pub(in crate::processor) fn encode_serde(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    bincode::serde::encode_to_vec(value, CODEC).map_err(Error::bad_data)
}

pub(crate) fn decode_serde<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    bincode::serde::decode_from_slice(bytes, CODEC).map(|(value, _)| value).map_err(unreadable)
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("plain data is JSON")
}

pub(crate) fn from_json<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(unreadable)
}

pub(crate) fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::BadData(format!(
        "the processor's state cannot be read: {error}; `flowfile state` shows or resets it"
    ))
}
