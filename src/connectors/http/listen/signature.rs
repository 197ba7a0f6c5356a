//! The signature of a request: an HMAC of its body, which a scheme extends to a timestamp.
//! Signatures are compared in constant time.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use data_encoding::HEXLOWER_PERMISSIVE;
use hmac::{Hmac, KeyInit, Mac};
use hyper::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Sha256, Sha512};
use subtle::ConstantTimeEq;

use crate::flow::{Code, Diagnostic, Duration, Name, Secret};

/// What the senders' own libraries allow.
const DEFAULT_TOLERANCE: Duration = Duration::from_millis(300_000);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct Signature {
    /// The key that the sender signs with. For a `scheme`, give it as the sender shows it, with any
    /// `whsec_` at its start.
    pub secret: Secret,
    /// How the sender signs a timestamp together with the body. Without a scheme, only the body is
    /// signed.
    scheme: Option<Scheme>,
    /// With a `scheme`, how far the timestamp may be from this machine's clock. The default is `5m`.
    tolerance: Option<Duration>,
    /// The header that holds the signature. It is required unless a `scheme` names it.
    pub header: Option<Name>,
    /// Without a `scheme`, the text before the signature in that header, such as `sha256=`.
    prefix: Option<String>,
    /// Without a `scheme`, the hash function. The default is `sha256`.
    algorithm: Option<Algorithm>,
    /// Without a `scheme`, how the signature is written. The default is `hex`.
    encoding: Option<Encoding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
enum Scheme {
    Stripe,
    Slack,
    StandardWebhooks,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Algorithm {
    Sha1,
    Sha256,
    Sha512,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Encoding {
    Hex,
    Base64,
}

/// Why a request fails before its body is read.
pub(super) enum Flaw {
    Malformed,
    OutOfTime,
}

/// What the headers of a request say was signed.
struct Claim<'a> {
    /// In seconds since 1970.
    timestamp: Option<&'a str>,
    /// The signed text that comes before the body.
    preamble: String,
    /// A sender that is changing its key signs with both keys.
    signatures: Vec<&'a str>,
    encoding: Encoding,
}

/// The check of one request's signature, as its body comes in.
pub(super) struct Verifier {
    claimed: Vec<Vec<u8>>,
    digest: Box<dyn Digest>,
}

trait Digest: Send {
    fn add(&mut self, bytes: &[u8]);
    fn end(self: Box<Self>) -> Vec<u8>;
}

impl<M: Mac + Send> Digest for M {
    fn add(&mut self, bytes: &[u8]) {
        self.update(bytes);
    }

    fn end(self: Box<Self>) -> Vec<u8> {
        self.finalize().into_bytes().to_vec()
    }
}

impl Signature {
    pub fn mistakes(&self) -> Vec<Diagnostic> {
        let bad = |message: &str| Diagnostic::error(Code::BadValue, message);
        let mut found = Vec::new();
        if self.scheme.is_none() {
            if self.header.is_none() {
                let message = "`signature` needs a `header` or a `scheme`";
                found.push(Diagnostic::error(Code::MissingKey, message));
            } else if self.tolerance.is_some() {
                found.push(bad("`tolerance` needs a `scheme`: without one, no time is signed"));
            }
            return found;
        }
        if self.prefix.is_some() || self.algorithm.is_some() || self.encoding.is_some() {
            let message = "a `scheme` sets its own `prefix`, `algorithm` and `encoding`";
            found.push(bad(message).help("remove those properties, or remove `scheme`"));
        }
        if self.tolerance.is_some_and(|tolerance| tolerance.as_secs() == 0) {
            found.push(bad("`tolerance` must be at least `1s`"));
        }
        if self.secret.known().is_some_and(|it| !it.trim().is_empty()) && self.key().is_none() {
            found.push(bad("for `standard-webhooks`, `secret` must be `whsec_` and then Base64"));
        }
        found
    }

    /// `now` is in seconds since 1970.
    pub fn verifier(&self, headers: &HeaderMap, now: i64) -> Result<Verifier, Flaw> {
        let claim = self.claim(headers).ok_or(Flaw::Malformed)?;
        if let Some(timestamp) = claim.timestamp {
            let signed_at: i64 = timestamp.parse().or(Err(Flaw::Malformed))?;
            if signed_at.abs_diff(now) > self.tolerance.unwrap_or(DEFAULT_TOLERANCE).as_secs() {
                return Err(Flaw::OutOfTime);
            }
        }
        let decode = |signature: &&str| match claim.encoding {
            Encoding::Hex => HEXLOWER_PERMISSIVE.decode(signature.as_bytes()).ok(),
            Encoding::Base64 => BASE64_STANDARD.decode(signature).ok(),
        };
        let claimed: Vec<_> = claim.signatures.iter().filter_map(decode).collect();
        let mut digest = self.digest().filter(|_| !claimed.is_empty()).ok_or(Flaw::Malformed)?;
        digest.add(claim.preamble.as_bytes());
        Ok(Verifier { claimed, digest })
    }

    fn claim<'a>(&self, headers: &'a HeaderMap) -> Option<Claim<'a>> {
        let get = |name: &str| headers.get(name)?.to_str().ok();
        let signed = |usual: &str| get(self.header.as_ref().map_or(usual, |header| header));
        Some(match self.scheme {
            None => {
                let prefix = self.prefix.as_deref().unwrap_or_default();
                Claim {
                    timestamp: None,
                    preamble: String::new(),
                    signatures: vec![get(self.header.as_ref()?)?.strip_prefix(prefix)?],
                    encoding: self.encoding.unwrap_or(Encoding::Hex),
                }
            }
            Some(Scheme::Stripe) => {
                let parts = signed("stripe-signature")?.split(',').map(str::trim);
                let timestamp = parts.clone().find_map(|part| part.strip_prefix("t="))?;
                Claim {
                    timestamp: Some(timestamp),
                    preamble: format!("{timestamp}."),
                    signatures: parts.filter_map(|part| part.strip_prefix("v1=")).collect(),
                    encoding: Encoding::Hex,
                }
            }
            Some(Scheme::Slack) => {
                let timestamp = get("x-slack-request-timestamp")?;
                Claim {
                    timestamp: Some(timestamp),
                    preamble: format!("v0:{timestamp}:"),
                    signatures: vec![signed("x-slack-signature")?.strip_prefix("v0=")?],
                    encoding: Encoding::Hex,
                }
            }
            Some(Scheme::StandardWebhooks) => {
                // Svix sends the same headers under its own name.
                let family = if headers.contains_key("webhook-id") { "webhook" } else { "svix" };
                let id = get(&format!("{family}-id"))?;
                let timestamp = get(&format!("{family}-timestamp"))?;
                let parts = signed(&format!("{family}-signature"))?.split(' ');
                Claim {
                    timestamp: Some(timestamp),
                    preamble: format!("{id}.{timestamp}."),
                    signatures: parts.filter_map(|part| part.strip_prefix("v1,")).collect(),
                    encoding: Encoding::Base64,
                }
            }
        })
    }

    /// `None` if the secret is not in the form that the scheme needs.
    fn key(&self) -> Option<Vec<u8>> {
        let secret = self.secret.expose();
        match self.scheme {
            None => Some(secret.into()),
            Some(Scheme::Stripe | Scheme::Slack) => Some(secret.trim().into()),
            Some(Scheme::StandardWebhooks) => {
                let secret = secret.trim().trim_end_matches('=');
                let key =
                    BASE64_STANDARD_NO_PAD.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
                key.ok().filter(|key| !key.is_empty())
            }
        }
    }

    fn digest(&self) -> Option<Box<dyn Digest>> {
        let key = self.key()?;
        Some(match self.algorithm.unwrap_or(Algorithm::Sha256) {
            Algorithm::Sha1 => Box::new(Hmac::<Sha1>::new_from_slice(&key).ok()?),
            Algorithm::Sha256 => Box::new(Hmac::<Sha256>::new_from_slice(&key).ok()?),
            Algorithm::Sha512 => Box::new(Hmac::<Sha512>::new_from_slice(&key).ok()?),
        })
    }
}

impl Verifier {
    pub fn add(&mut self, bytes: &[u8]) {
        self.digest.add(bytes);
    }

    pub fn verify(self) -> bool {
        let right = self.digest.end();
        self.claimed.iter().any(|claimed| claimed.ct_eq(&right).into())
    }
}
