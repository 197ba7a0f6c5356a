//! The types that a processor's properties are made of, besides numbers, `bool`, `String`, enums,
//! lists and maps. Any of them can be written as a `#{parameter}`; once loaded, each is a ready value.
//!
//! These types need to know where they were written, so they can only be read from a flow, and not
//! from inside serde's `flatten`, `tag` or `untagged`. To share properties, use a
//! [`Group`](super::Group).

mod address;
mod path;
mod pattern;
mod quantity;
mod secret;
mod secret_template;
mod spanned;
mod template;

pub(crate) use address::Address;
pub use path::{FlowPath, PathTemplate};
pub(crate) use pattern::JsonPath;
pub use pattern::{Glob, Pattern};
pub use quantity::{Duration, Size};
pub use secret::Secret;
pub(crate) use secret_template::{Part, SecretTemplate};
pub use spanned::{Name, Spanned};
pub(crate) use template::Argument;
pub use template::{Condition, Template};

/// Gives a field type the schema of text. `format` is what the reference calls it.
macro_rules! text_schema {
    ($type:ty, $format:literal $(, $key:literal: $value:expr)*) => {
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "format": $format $(, $key: $value)*})
            }
        }
    };
}
pub(super) use text_schema;
