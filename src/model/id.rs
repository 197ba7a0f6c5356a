//! Identities. A FlowFile's `uuid` is derived from two numbers, so it is never stored.

use std::fmt;

use uuid::Uuid;

/// Tells one store from all others. Drawn at random when the store is created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct StoreId(pub u64);

/// A FlowFile's number, never used twice within its store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FlowFileId(pub u64);

impl StoreId {
    pub(crate) fn random() -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Self(high ^ low)
    }

    /// The UUID of this store's FlowFile `id`. Its last 62 bits are the id, offset by the store's.
    pub fn uuid(self, id: FlowFileId) -> Uuid {
        let high = mix(self.0 ^ mix(id.0));
        let low = id.0.wrapping_add(mix(self.0));
        uuid::Builder::from_random_bytes(Uuid::from_u64_pair(high, low).into_bytes()).into_uuid()
    }

    /// The FlowFile that has `uuid`, if it is this store's.
    pub(crate) fn id_of(self, uuid: Uuid) -> Option<FlowFileId> {
        let id = FlowFileId(uuid.as_u64_pair().1.wrapping_sub(mix(self.0)) & (u64::MAX >> 2));
        (self.uuid(id) == uuid).then_some(id)
    }
}

impl fmt::Display for FlowFileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Scrambles a number, one to one (the SplitMix64 step). Stored data depends on its results.
pub(crate) fn mix(n: u64) -> u64 {
    let n = n.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let n = (n ^ (n >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let n = (n ^ (n >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    n ^ (n >> 31)
}
