//! The key that decides which bin a FlowFile goes into.

use super::Binning;
use crate::model::FlowFile;
use crate::processor::state::encode;

pub(super) struct BinKey {
    attributes: Vec<String>,
    /// Identifies the settings that make the key. Keys of other settings cannot be compared.
    pub settings: Vec<u8>,
}

impl BinKey {
    pub fn new(config: &Binning) -> Self {
        let attributes: Vec<_> =
            config.equal_attributes().iter().map(|it| it.to_string()).collect();
        Self { settings: encode(&(config.defragment, &attributes)), attributes }
    }

    /// Replaces the contents of `key` with the key of `flowfile`.
    #[inline]
    pub fn write(&self, flowfile: &FlowFile, key: &mut Vec<u8>) {
        key.clear();
        for value in self.attributes.iter().map(|name| flowfile.get(name)) {
            // Neither byte occurs in text, so no two lists of values share a key.
            key.extend(value.as_deref().map_or(&[0xFE][..], str::as_bytes));
            key.push(0xFF);
        }
    }
}
