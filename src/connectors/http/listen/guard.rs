//! Who may send: the token, and the signature of the body. Both are compared in constant time.

use base64::prelude::{BASE64_STANDARD, Engine};
use data_encoding::HEXLOWER;
use hmac::{Hmac, KeyInit, Mac};
use hyper::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::ListenHttp;
use crate::flow::{Name, Secret};
use crate::processor::{Error, Result};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct Signature {
    /// The key that the sender signs with.
    secret: Secret,
    /// The header that holds the signature.
    pub header: Name,
    /// The text before the signature in that header, such as `sha256=`.
    #[serde(default)]
    prefix: String,
    /// The hash function.
    #[serde(default)]
    algorithm: Algorithm,
    /// How the signature is written.
    #[serde(default)]
    encoding: Encoding,
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha512,
}

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Encoding {
    #[default]
    Hex,
    Base64,
}

/// The check of one request's signature, as its body comes in.
pub(super) struct Verifier<'a> {
    claimed: &'a str,
    encoding: &'a Encoding,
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
    /// `None` if the request claims no signature.
    pub fn verifier<'a>(&'a self, headers: &'a HeaderMap) -> Option<Verifier<'a>> {
        let claimed =
            headers.get(self.header.as_str())?.to_str().ok()?.strip_prefix(&self.prefix)?;
        let key = self.secret.expose().as_bytes();
        let digest: Box<dyn Digest> = match self.algorithm {
            Algorithm::Sha1 => Box::new(Hmac::<Sha1>::new_from_slice(key).ok()?),
            Algorithm::Sha256 => Box::new(Hmac::<Sha256>::new_from_slice(key).ok()?),
            Algorithm::Sha512 => Box::new(Hmac::<Sha512>::new_from_slice(key).ok()?),
        };
        Some(Verifier { claimed, encoding: &self.encoding, digest })
    }
}

impl Verifier<'_> {
    pub fn add(&mut self, bytes: &[u8]) {
        self.digest.add(bytes);
    }

    pub fn verify(self) -> bool {
        let digest = self.digest.end();
        let (right, claimed) = match self.encoding {
            Encoding::Hex => (HEXLOWER.encode(&digest), self.claimed.to_ascii_lowercase()),
            Encoding::Base64 => (BASE64_STANDARD.encode(digest), self.claimed.into()),
        };
        right.as_bytes().ct_eq(claimed.as_bytes()).into()
    }
}

impl ListenHttp {
    pub(super) fn token_header(&self) -> &str {
        self.token_header.as_ref().map_or("Authorization", |header| header)
    }

    /// Whether a request has the token, if one is needed.
    pub(super) fn admits(&self, headers: &HeaderMap) -> bool {
        const BEARER: &[u8] = b"bearer ";
        let Some(token) = &self.token else { return true };
        let value = headers.get(self.token_header()).map(|value| value.as_bytes());
        let given = value.and_then(|value| match self.token_header {
            Some(_) => Some(value),
            None => {
                let (scheme, rest) = value.split_at_checked(BEARER.len())?;
                scheme.eq_ignore_ascii_case(BEARER).then_some(rest.trim_ascii())
            }
        });
        given.is_some_and(|given| given.ct_eq(token.expose().trim().as_bytes()).into())
    }

    /// An empty secret, as a blank variable gives, would let anyone in.
    pub(super) fn check_secrets(&self) -> Result<()> {
        let signed = self.signature.as_ref().map(|signature| &signature.secret);
        for (name, secret) in [("token", self.token.as_ref()), ("signature.secret", signed)] {
            if secret.is_some_and(|secret| secret.expose().trim().is_empty()) {
                return Err(Error::BadData(format!("`{name}` is empty")));
            }
        }
        Ok(())
    }
}
