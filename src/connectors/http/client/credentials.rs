//! Whose credentials a request has: the flow's, or those of a FlowFile.

use super::{Settings, target};
use crate::flow::{Part, SecretTemplate};

/// A header or a parameter with one of these in its name is taken for a credential.
const TELLING_WORDS: [&str; 7] = ["auth", "cookie", "key", "pass", "secret", "sig", "token"];

impl Settings {
    /// Whether every request has a credential that the flow gives.
    pub fn has_own_credentials(&self) -> bool {
        let is_header = |(name, value): (&str, _)| is_telling(name) && !has_data(value);
        self.token.is_some()
            || self.username.is_some()
            || self.tls.as_ref().is_some_and(|tls| tls.cert.is_some())
            || self.texts().any(|text| text.secrets().next().is_some())
            || self.headers.iter().map(|(name, value)| (name.as_str(), value)).any(is_header)
            || self.url.parts().iter().any(|it| matches!(it, Part::Text(it) if is_in_url(it)))
    }

    /// Whether a FlowFile has a say in the URL or the headers.
    pub fn depends_on_data(&self) -> bool {
        self.texts().any(has_data)
    }
}

fn has_data(text: &SecretTemplate) -> bool {
    text.parts().iter().any(|part| matches!(part, Part::Expression(_)))
}

fn is_telling(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    TELLING_WORDS.iter().any(|word| name.contains(word)) && !name.contains("idempotency")
}

/// Whether a fixed piece of a URL holds a credential.
fn is_in_url(text: &str) -> bool {
    let mut pairs = text.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
    target::without_user(text) != text || pairs.any(|(name, it)| is_telling(name) && !it.is_empty())
}
