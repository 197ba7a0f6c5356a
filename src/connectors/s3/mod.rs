//! A bucket of S3, or of a store that speaks its protocol. The settings are in every build, and
//! [`running`] needs the feature `s3`.

#![cfg_attr(not(feature = "s3"), allow(dead_code, reason = "only the client reads some settings"))]

mod fetch;
mod list;
mod put;
#[cfg(feature = "s3")]
mod running;
mod service;

pub(crate) use fetch::FetchS3Object;
pub(crate) use list::ListS3;
pub(crate) use put::PutS3Object;
pub(crate) use service::S3;

use crate::model::AttrType;
use crate::processor::Relationship;

const BUCKET: &str = "s3.bucket";
const KEY: &str = "s3.key";
const ETAG: &str = "s3.etag";
const LENGTH: &str = "s3.length";
const MODIFIED: &str = "s3.lastModified";
const MIME_TYPE: &str = "mime.type";

/// `success`, for a FlowFile that says which object it is about.
fn success() -> Relationship {
    let texts = [BUCKET, KEY, ETAG].into_iter();
    texts.fold(Relationship::success(), |success, name| success.sets(name, AttrType::String))
}
