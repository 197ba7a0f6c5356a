//! The FlowFile: an identity, attributes, and a pointer to content.

use std::borrow::Cow;

use uuid::Uuid;

use super::{AttrType, Attributes, Content, FlowFileId, Location, StoreId, mix};

/// The attributes that every FlowFile has. `uuid` is fixed; the others can be overwritten.
pub(crate) const CORE_ATTRIBUTES: [(&str, AttrType); 3] =
    [("uuid", AttrType::Uuid), ("filename", AttrType::String), ("path", AttrType::String)];

/// The ints that expressions can read as if they were attributes. They cannot be set.
pub(crate) const COMPUTED_ATTRIBUTES: [&str; 3] = ["fileSize", "entryDate", "lineageStartDate"];

/// One piece of data on its way through a flow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FlowFile {
    pub(crate) store: StoreId,
    pub(crate) id: FlowFileId,
    /// The FlowFile that it was split, cloned or replayed from. No FlowFile has the id 0.
    pub(crate) parent: FlowFileId,
    /// The ancestor whose UUID is the default `filename`.
    pub(crate) named_after: FlowFileId,
    /// Milliseconds since 1970 at which this FlowFile was created.
    pub(crate) entry_date: i64,
    /// The same for its earliest ancestor.
    pub(crate) lineage_start: i64,
    /// How many transactions have passed it on.
    pub(crate) steps: u64,
    pub(crate) attributes: Attributes,
    pub(crate) content: Content,
}

impl FlowFile {
    pub(crate) fn new(store: StoreId, id: FlowFileId, now: i64) -> Self {
        Self { store, id, named_after: id, entry_date: now, lineage_start: now, ..Self::default() }
    }

    /// A copy that is called `id`, and descends from this one.
    pub(crate) fn clone_as(&self, id: FlowFileId) -> Self {
        Self { id, parent: self.id, ..self.clone() }
    }

    /// The number of this FlowFile within its store.
    pub(crate) fn id(&self) -> FlowFileId {
        self.id
    }

    /// The value of the `uuid` attribute.
    pub fn uuid(&self) -> Uuid {
        self.store.uuid(self.id)
    }

    /// An attribute, the core and computed ones included.
    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        if let Some(value) = self.attributes.get(name) {
            return Some(value.into());
        }
        Some(match name {
            "uuid" => self.uuid().to_string().into(),
            "filename" => self.store.uuid(self.named_after).to_string().into(),
            "path" => "./".into(),
            "fileSize" => self.content.len().to_string().into(),
            "entryDate" => self.entry_date.to_string().into(),
            "lineageStartDate" => self.lineage_start.to_string().into(),
            _ => return None,
        })
    }

    /// Sets an attribute. `uuid` and the computed ones stay as they are.
    #[inline]
    pub fn set(&mut self, name: &str, value: &str) {
        if name != "uuid" && !COMPUTED_ATTRIBUTES.contains(&name) {
            self.attributes.set(name, value);
        }
    }

    /// Removes an attribute. The core ones stay as they are.
    pub fn remove(&mut self, name: &str) {
        if name != "filename" && name != "path" {
            self.attributes.remove(name);
        }
    }

    /// The attributes that were set, without the defaults of the core ones.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Every attribute, the core ones first.
    pub fn all_attributes(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        let core = ["uuid", "filename", "path"];
        let others = self.attributes.iter().filter(move |(name, _)| !core.contains(name));
        core.into_iter()
            .filter_map(|name| Some((name, self.get(name)?)))
            .chain(others.map(|(name, value)| (name, value.into())))
    }

    /// Where its bytes are.
    pub fn content(&self) -> &Content {
        &self.content
    }

    /// Points it at other bytes.
    pub fn set_content(&mut self, content: Content) {
        self.content = content;
    }

    /// What `random()` and `UUID()` draw from: the same whenever this step is run again, and
    /// different for any other FlowFile, step or store.
    pub fn seed(&self) -> [u64; 2] {
        [mix(self.store.0 ^ mix(self.id.0)), mix(mix(self.store.0) ^ self.steps)]
    }

    /// Roughly the memory that it takes in a queue, in bytes.
    pub(crate) fn weight(&self) -> usize {
        const FIXED: usize = 256;
        let inline = if let Location::Inline(bytes) = &self.content.0 { bytes.len() } else { 0 };
        FIXED + self.attributes.bytes() + inline
    }
}
