//! Reads an object or a page of a listing, with a signed GET of our own.
//!
//! The library fails on valid replies: a header that is not ASCII, a body with no
//! `Content-Length`, or a listing with a key such as `a//b`. One such object would hold up all others.

use hyper::Response;
use jiff::Timestamp;
use object_store::aws::AwsAuthorizer;
use object_store::client::HttpRequestBody;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;

use super::bucket::Bucket;
use super::transport::{Failure, MAX_RESPONSE_BYTES, read};
use crate::connectors::common::http::Download;
use crate::connectors::s3::service::Credentials;
use crate::processor::Result;

/// What a signature wants encoded in a path.
const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Page {
    #[serde(default, rename = "Contents")]
    pub objects: Vec<Object>,
    pub is_truncated: bool,
    pub next_continuation_token: Option<String>,
    encoding_type: Option<String>,
    /// When it was sent, by the server's clock and to the second.
    #[serde(skip)]
    pub time: Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Object {
    pub key: String,
    pub size: u64,
    #[serde(deserialize_with = "timestamp")]
    pub last_modified: Timestamp,
    #[serde(rename = "ETag")]
    pub etag: Option<String>,
}

fn timestamp<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

impl Bucket {
    async fn get(&self, url: String) -> Result<Response<Download<'_>>, Failure> {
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

    /// Up to `count` objects. `from` is a parameter that says where to go on.
    pub fn list(&self, prefix: &str, from: Option<(&str, &str)>, count: usize) -> Result<Page> {
        let count = count.to_string();
        let query = [("encoding-type", "url"), ("max-keys", &count), ("prefix", prefix)];
        let pair =
            |(name, value)| format!("&{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
        let query: String = query.into_iter().chain(from).map(pair).collect();
        let page = self.runtime.block_on(self.page(format!("{}?list-type=2{query}", self.url)));
        page.map_err(|error| self.classify("list", prefix, &*error))
    }

    async fn page(&self, url: String) -> Result<Page, Failure> {
        let (head, body) = self.get(url).await?.into_parts();
        let body = read(body, MAX_RESPONSE_BYTES).await?;
        let mut page: Page = quick_xml::de::from_reader(&*body)
            .map_err(|error| format!("the reply is not a listing: {error}"))?;
        page.time = time(&head.headers, "date").unwrap_or_else(Timestamp::now);
        if page.encoding_type.as_deref() == Some("url") {
            for Object { key, .. } in &mut page.objects {
                *key = percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into();
            }
        }
        Ok(page)
    }
}

/// The time in the header called `name`.
pub(super) fn time(headers: &hyper::HeaderMap, name: &str) -> Option<Timestamp> {
    let parser = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
    parser.parse_timestamp(headers.get(name)?.as_bytes()).ok()
}
