//! What flows are made of: FlowFiles, their attributes and content, and the types of both.
//!
//! Nothing here does I/O or knows another module.

mod attributes;
mod content;
mod fields;
mod flowfile;
mod id;
mod order;
mod types;

pub use attributes::Attributes;
pub(crate) use attributes::is_same;
pub use content::Content;
pub(crate) use content::{Extent, Location};
pub(crate) use fields::{Field, Fields, Presence};
pub use flowfile::FlowFile;
pub(crate) use flowfile::{COMPUTED_ATTRIBUTES, CORE_ATTRIBUTES};
pub(crate) use id::{FlowFileId, StoreId, mix};
pub(crate) use order::{Order, SortKey};
pub use types::{AttrType, ContentType};
