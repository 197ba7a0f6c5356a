//! A signed GET, whose reply the library does not read.
//!
//! The library fails on replies that are in order: a header that is not ASCII, a body with no
//! `Content-Length`, or a listing with a key such as `a//b`. One such object would hold up all others.

use hyper::Response;
use object_store::aws::AwsAuthorizer;
use object_store::client::HttpRequestBody;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::bucket::Bucket;
use super::transport::Failure;
use crate::connectors::common::http::Download;
use crate::connectors::s3::service::Credentials;

/// What a signature wants encoded in a path.
const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

impl Bucket {
    pub async fn get(&self, url: String) -> Result<Response<Download<'_>>, Failure> {
        let mut request = hyper::Request::get(url).body(HttpRequestBody::empty())?;
        if self.service.credentials != Credentials::Anonymous {
            let credential = self.store.credentials().get_credential().await?;
            AwsAuthorizer::new(&credential, "s3", &self.service.region)
                .try_authorize(&mut request, None)?;
        }
        self.transport.send(request).await
    }

    /// Returns with the head of the reply. `key` has passed `check_key`.
    pub fn get_object(&self, key: &str) -> Result<Response<Download<'_>>, Failure> {
        let url = format!("{}/{}", self.url, utf8_percent_encode(key, RESERVED));
        self.runtime.block_on(self.get(url))
    }
}

/// The time in the header called `name`.
pub(super) fn time(headers: &hyper::HeaderMap, name: &str) -> Option<jiff::Timestamp> {
    let parser = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
    parser.parse_timestamp(headers.get(name)?.as_bytes()).ok()
}
