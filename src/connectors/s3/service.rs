//! Where a bucket is, and how to prove who is asking.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::connectors::common::tls::Tls;
use crate::flow::{Code, Diagnostic, Duration, Name, Secret, defaults};
use crate::processor::ServiceConfig;

/// One bucket of Amazon S3, or of a store that speaks its protocol. It needs the feature `s3`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct S3 {
    /// The name of the bucket, which must exist.
    pub(super) bucket: Name,
    /// The bucket's region.
    #[serde(default = "default_region")]
    pub(super) region: String,
    /// The URL of a server other than Amazon's, without the bucket.
    pub(super) endpoint: Option<Name>,
    /// Where the credentials come from.
    #[serde(default)]
    pub(super) credentials: Credentials,
    /// The id of the access key.
    pub(super) access_key: Option<Secret>,
    /// The secret of the access key.
    pub(super) secret_key: Option<Secret>,
    /// The token that goes with a temporary key.
    pub(super) session_token: Option<Secret>,
    /// For HTTPS: certificate authorities to trust instead of the system's, or a client certificate.
    pub(super) tls: Option<Tls>,
    /// How long the server may be silent. A longer silence is a transient error.
    #[serde(default = "defaults::seconds::<60>")]
    pub(super) timeout: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum Credentials {
    /// `access_key` and `secret_key`.
    #[default]
    Keys,
    /// The role of this pod, container or machine. Only this contacts the cloud's metadata address.
    Role,
    /// No credentials, for a public bucket.
    Anonymous,
}

fn default_region() -> String {
    "us-east-1".into()
}

/// Whether `text` can stand in a host's name or a path as it is.
fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
}

fn is_endpoint(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| {
        ["http", "https"].contains(&url.scheme())
            && (url.username(), url.password(), url.query(), url.fragment())
                == ("", None, None, None)
    })
}

impl ServiceConfig for S3 {
    const TYPE: &str = "S3";
    const EXAMPLE: &str = r##"
bucket: archive
region: eu-west-1
access_key: "#{access_key}"
secret_key: "#{secret_key}"
"##;

    fn mistakes(&self) -> Vec<Diagnostic> {
        let bad = |message: &str| Diagnostic::error(Code::BadValue, message);
        let mut found = Vec::from_iter(self.tls.as_ref().and_then(Tls::mistakes));
        if self.bucket.sure().is_some_and(|bucket| !is_plain(bucket)) {
            let help = "write just the name; a folder goes in a processor's `prefix` or `key`";
            found.push(bad("this is not the name of a bucket").at(self.bucket.span()).help(help));
        }
        if !self.region.is_empty() && !is_plain(&self.region) {
            found.push(bad("`region` must be a name such as `eu-west-1`"));
        }
        if let Some(endpoint) = &self.endpoint
            && endpoint.sure().is_some_and(|text| !is_endpoint(text))
        {
            let message =
                "`endpoint` must be `http://` or `https://` and a host, with no user or query";
            found.push(bad(message).at(endpoint.span()));
        }
        let keys = [&self.access_key, &self.secret_key, &self.session_token].map(Option::is_some);
        if self.credentials == Credentials::Keys && !matches!(keys, [true, true, _]) {
            let message = "an `S3` service needs `access_key` and `secret_key`";
            let help = "or write `credentials: role`, or `credentials: anonymous`";
            found.push(Diagnostic::error(Code::MissingKey, message).help(help));
        } else if self.credentials != Credentials::Keys && keys.contains(&true) {
            found.push(bad("keys go only with `credentials: keys`"));
        }
        if self.timeout.is_zero() {
            found.push(bad("`timeout` must be longer than 0"));
        }
        found
    }
}
