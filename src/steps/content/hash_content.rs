//! Puts a hash of the content in an attribute.

use std::sync::Arc;

use data_encoding::HEXLOWER;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::Digest;

use crate::flow::Name;
use crate::model::AttrType;
use crate::processor::{
    Config, Effect, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};

/// Puts a hash of the content in an attribute.
///
/// The hash is in lower-case hexadecimal, as `sha256sum` prints it. The content may be of any size.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HashContent {
    /// The hash function.
    #[serde(default)]
    algorithm: Algorithm,
    /// The attribute to set.
    #[serde(default = "default_attribute")]
    #[schemars(extend("default" = ATTRIBUTE))]
    attribute: Name,
}

const ATTRIBUTE: &str = "hash.value";

fn default_attribute() -> Name {
    ATTRIBUTE.into()
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Algorithm {
    Md5,
    Sha1,
    #[default]
    Sha256,
    Sha512,
    Sha3_256,
}

impl Config for HashContent {
    const TYPE: &str = "HashContent";
    const EXAMPLE: &str = "
algorithm: sha256
";

    fn describe(&self) -> Spec {
        let hash = Effect::Set(self.attribute.clone(), AttrType::String);
        Spec::transform([Relationship::success().with([hash])])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for HashContent {
    fn apply(&self, item: &mut Item) -> Result<Route> {
        let hash = match self.algorithm {
            Algorithm::Md5 => hash::<md5::Md5>(item),
            Algorithm::Sha1 => hash::<sha1::Sha1>(item),
            Algorithm::Sha256 => hash::<sha2::Sha256>(item),
            Algorithm::Sha512 => hash::<sha2::Sha512>(item),
            Algorithm::Sha3_256 => hash::<sha3::Sha3_256>(item),
        }?;
        item.set(&self.attribute, &hash);
        Ok(Route::SUCCESS)
    }
}

fn hash<D: Digest>(item: &mut Item) -> Result<String> {
    let mut digest = D::new();
    item.each_block(|block| digest.update(block))?;
    Ok(HEXLOWER.encode(&digest.finalize()))
}
