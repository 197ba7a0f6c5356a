//! The token that a sender must have. It is compared in constant time.

use hyper::HeaderMap;
use subtle::ConstantTimeEq;

use super::ListenHttp;
use crate::processor::{Error, Result};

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
