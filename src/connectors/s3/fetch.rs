//! Reads an object.

use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{LENGTH, MIME_TYPE, MODIFIED, S3, success};
use crate::flow::{Template, defaults};
use crate::model::AttrType;
use crate::processor::{Config, Effect, Gives, Lines, Processor, Service, Setup, Spec};

/// Replaces each FlowFile's content with an object's, which is streamed.
///
/// The FlowFile goes to `failure` if the object is missing, or if access to it is denied while other
/// objects can be read. After any other error the queue waits. A flow test reads nothing, and takes
/// its replies from `mock`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FetchS3Object {
    /// The bucket.
    pub(super) service: Service<S3>,
    /// The object's key.
    #[serde(default = "defaults::filename")]
    pub(super) key: Template,
    /// The key of the latest object. Kept here, since a transient error ends the running part.
    #[serde(skip)]
    pub(super) last_read: Mutex<Option<String>>,
}

impl Config for FetchS3Object {
    const TYPE: &str = "FetchS3Object";
    const EXAMPLE: &str = "service: bucket";

    fn describe(&self) -> Spec {
        let success = success()
            .sets(LENGTH, AttrType::Int)
            .sets(MODIFIED, AttrType::Timestamp)
            .with([Effect::MaySet(MIME_TYPE.into(), AttrType::String)])
            .gives(Gives::Unknown)
            .with_lines(Lines::Fetched);
        Spec::transform([success]).calls_out().evaluates([&self.key])
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        #[cfg(feature = "s3")]
        return super::running::fetcher(self);
        #[cfg(not(feature = "s3"))]
        crate::processor::lacking::lacking("s3")
    }
}
