//! What flows are made of: FlowFiles, their attributes and content, and the types of both.
//!
//! Nothing here does I/O or knows another module.

mod attributes;
mod content;
mod content_type;
mod fields;
mod flowfile;
mod id;
mod number;
mod order;
pub(crate) mod time;
mod type_names;
mod types;

pub use attributes::Attributes;
pub(crate) use attributes::is_same;
pub use content::Content;
pub(crate) use content::{Extent, Location};
pub use content_type::ContentType;
pub(crate) use fields::{Field, Fields, Presence};
pub use flowfile::FlowFile;
pub(crate) use flowfile::{COMPUTED_ATTRIBUTES, CORE_ATTRIBUTES};
pub(crate) use id::{FlowFileId, StoreId, mix};
pub(crate) use number::{Digits, USUAL_PRECISION, fits_float};
pub(crate) use order::{Order, SortKey};
pub use type_names::TypeError;
pub use types::AttrType;
