//! Lists the new objects of a bucket.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LENGTH, MODIFIED, S3, success};
use crate::flow::Glob;
use crate::model::AttrType;
use crate::processor::{Config, Processor, Service, Setup, Spec};

/// Makes an empty FlowFile for each new object in a bucket, for `FetchS3Object` to fill.
///
/// `filename` is the object's key. The listing goes page by page, and its position is saved with
/// each page. Without a `schedule` it lists once a minute.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListS3 {
    /// The bucket.
    pub(super) service: Service<S3>,
    /// List only the keys that start with this.
    #[serde(default)]
    pub(super) prefix: String,
    /// Take only the keys that match. A glob with a `/` is matched against the whole key, and any
    /// other glob against the part after the last `/`.
    pub(super) glob: Option<Glob>,
    /// How to tell what is new.
    #[serde(default)]
    pub(super) track: Track,
    /// Kept here, since a transient error ends the running part.
    #[serde(skip)]
    pub(super) first_run: OnceLock<Instant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum Track {
    /// Take each object, and again when its bytes change. Each listing covers all of `prefix`.
    #[default]
    Time,
    /// Take each key that sorts after the last key taken. Earlier keys are not listed again.
    Key,
}

impl Config for ListS3 {
    const TYPE: &str = "ListS3";
    const EXAMPLE: &str = r#"
service: bucket
prefix: incoming/
glob: "*.csv"
"#;

    fn describe(&self) -> Spec {
        Spec::positioned_source([success()
            .sets("filename", AttrType::String)
            .sets(LENGTH, AttrType::Int)
            .sets(MODIFIED, AttrType::Timestamp)])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "s3")]
        return super::running::lister(self);
        #[cfg(not(feature = "s3"))]
        crate::processor::lacking::lacking("s3")
    }
}
