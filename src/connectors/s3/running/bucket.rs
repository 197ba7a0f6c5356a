//! The client of one bucket, and what its errors mean.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, Checksum};
use object_store::{RetryConfig, StaticCredentialProvider};
use tokio::runtime::Handle;

use super::transport::{Refusal, Transport, cause};
use crate::connectors::common::tls::refuses_certificate;
use crate::connectors::s3::S3;
use crate::connectors::s3::service::Credentials;
use crate::flow::Secret;
use crate::net;
use crate::processor::{Error, Result};

/// The library repeats a request this often within this time, so that a brief error does not undo
/// a long upload. The engine retries a longer outage, and logs and counts it.
const RETRIES: usize = 2;
const RETRY_TIME: Duration = Duration::from_secs(10);

/// The refusals that are about one object, and would come again.
const ABOUT_THE_OBJECT: [&str; 8] = [
    "EntityTooLarge",
    "ExistingObjectIsDirectory",
    "ExistingObjectIsFile",
    "InvalidObjectState",
    "KeyTooLongError",
    "MetadataTooLarge",
    "NoSuchKey",
    "XMinioInvalidObjectName",
];

/// The refusals that are about the flow's keys, whatever their status.
const ABOUT_THE_KEYS: [&str; 10] = [
    "AccountProblem",
    "AllAccessDisabled",
    "AuthorizationHeaderMalformed",
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidSecurity",
    "InvalidToken",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
];

/// The refusals in the 400s that are transient, or are about the bucket.
const TRANSIENT: [&str; 4] = ["NoSuchBucket", "OperationAborted", "RequestTimeout", "SlowDown"];

/// Where a pod or a container says how to get its role. With none of these, the machine is asked.
const ROLE_VARIABLES: [(&str, AmazonS3ConfigKey); 6] = [
    ("AWS_WEB_IDENTITY_TOKEN_FILE", AmazonS3ConfigKey::WebIdentityTokenFile),
    ("AWS_ROLE_ARN", AmazonS3ConfigKey::RoleArn),
    ("AWS_ROLE_SESSION_NAME", AmazonS3ConfigKey::RoleSessionName),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", AmazonS3ConfigKey::ContainerCredentialsRelativeUri),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", AmazonS3ConfigKey::ContainerCredentialsFullUri),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", AmazonS3ConfigKey::ContainerAuthorizationTokenFile),
];

pub(super) struct Bucket {
    pub service: Arc<S3>,
    pub store: AmazonS3,
    /// The same, with a checksum on each upload.
    pub checked_store: AmazonS3,
    pub transport: Transport,
    pub runtime: Handle,
    /// With the bucket's name as its last segment.
    pub url: String,
}

impl Bucket {
    /// Reads certificates, and connects to nothing.
    pub fn new(service: &Arc<S3>) -> Result<Self> {
        let transport = Transport::new(service)?;
        let region = &service.region;
        let endpoint = match &service.endpoint {
            Some(given) => url::Url::parse(given).map_err(Error::bad_data)?.into(),
            None => format!("https://s3.{region}.amazonaws.com"),
        };
        let retry =
            RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIME, ..Default::default() };
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(service.bucket.as_str())
            .with_region(region)
            .with_endpoint(&endpoint)
            .with_http_connector(transport.clone())
            .with_retry(retry);
        // Left without a provider, the library asks the cloud's metadata address.
        if service.credentials == Credentials::Role {
            for (name, key) in ROLE_VARIABLES {
                if let Ok(value) = std::env::var(name) {
                    builder = builder.with_config(key, value);
                }
            }
        } else {
            builder = builder
                .with_credentials(Arc::new(StaticCredentialProvider::new(keys(service)?)))
                .with_skip_signature(service.credentials == Credentials::Anonymous);
        }
        let with_checksums = builder.clone().with_checksum_algorithm(Checksum::SHA256);
        Ok(Self {
            service: service.clone(),
            checked_store: with_checksums.build().map_err(Error::bad_data)?,
            store: builder.build().map_err(Error::bad_data)?,
            transport,
            runtime: net::runtime().map_err(Error::try_again)?,
            url: format!("{}/{}", endpoint.trim_end_matches('/'), service.bucket),
        })
    }

    /// What messages and lineage call an object.
    pub fn name(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.service.bucket)
    }

    /// What tells its server from others. On Amazon the name of a bucket is enough.
    pub fn server(&self) -> String {
        let given = self.service.endpoint.as_ref().and(self.url.rsplit_once('/'));
        given.map_or("amazon", |(endpoint, _)| endpoint).into()
    }

    /// Classifies an error. With wrong keys or a wrong bucket, the queue waits until the flow is fixed.
    pub fn classify(&self, action: &str, key: &str, error: &(dyn StdError + 'static)) -> Error {
        let cause = cause(error);
        let reason = format!("cannot {action} {}: {cause}", self.name(key));
        match cause.downcast_ref::<Refusal>().map(|it| (it.status.as_u16(), it.code.as_str())) {
            Some((_, code)) if ABOUT_THE_OBJECT.contains(&code) => Error::BadData(reason),
            Some((401 | 403, _)) => Error::Denied(reason),
            Some((_, code)) if ABOUT_THE_KEYS.contains(&code) => Error::Denied(reason),
            Some(_) => Error::TryAgain(reason),
            None if refuses_certificate(&reason) => Error::Denied(reason),
            None => Error::TryAgain(format!("{reason}, at {}", self.url)),
        }
    }
}

/// Whether a refusal would come again, and does not say if it is about one object or all.
pub(super) fn is_ambiguous(error: &(dyn StdError + 'static)) -> bool {
    cause(error).downcast_ref::<Refusal>().is_some_and(|Refusal { status, code, .. }| {
        let is_plain =
            [&ABOUT_THE_OBJECT[..], &ABOUT_THE_KEYS, &TRANSIENT].concat().contains(&&**code);
        status.is_client_error() && ![401, 408, 409, 429].contains(&status.as_u16()) && !is_plain
    })
}

/// Whether a store has refused an upload for its checksum header, as some other than Amazon's do.
pub(super) fn refuses_checksums(error: &(dyn StdError + 'static)) -> bool {
    cause(error).downcast_ref::<Refusal>().is_some_and(|Refusal { status, code, message }| {
        let is_named = message.to_lowercase().contains("checksum") && code != "BadDigest";
        *status == StatusCode::NOT_IMPLEMENTED || *status == StatusCode::BAD_REQUEST && is_named
    })
}

fn keys(service: &S3) -> Result<AwsCredential> {
    let text = |name: &str, secret: &Option<Secret>| {
        let text = secret.as_ref().map_or("", |it| it.expose().trim());
        if name != "secret_key" && text.contains(|c: char| !c.is_ascii_graphic()) {
            return Err(Error::BadData(format!("`{name}` may hold only visible ASCII characters")));
        } else if name != "session_token" && secret.is_some() && text.is_empty() {
            return Err(Error::BadData(format!("`{name}` is empty")));
        }
        Ok(text.to_owned())
    };
    Ok(AwsCredential {
        key_id: text("access_key", &service.access_key)?,
        secret_key: text("secret_key", &service.secret_key)?,
        token: Some(text("session_token", &service.session_token)?).filter(|it| !it.is_empty()),
    })
}

/// An entity tag without its quotes.
pub(super) fn bare(etag: Option<&str>) -> &str {
    etag.unwrap_or_default().trim_matches('"')
}
