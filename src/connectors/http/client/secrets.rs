//! Taking a processor's secrets out of text that a server sent, which may repeat them.

use std::fmt::Display;

use regex::{Captures, Regex};
use url::Url;

use super::request::take_user;
use super::{Settings, target};
use crate::flow::{Part, SecretTemplate, credentials};
use crate::processor::{Error, Result};

/// A shorter part of a secret URL, such as `json`, is not a secret by itself.
const LEAST_PART_BYTES: usize = 8;

/// A shorter value in the place of a credential, as in `?key=7`, is too common to be taken out.
const LEAST_TYPED_BYTES: usize = 6;

pub(crate) struct Secrets {
    /// Each spelling of each secret, longest first, and its label: `<name>`, or `<name:2>`. A URL
    /// never holds these brackets.
    spellings: Vec<(String, String)>,
    any: Option<Regex>,
}

impl Secrets {
    pub(super) fn of(settings: &Settings) -> Result<Self> {
        let Settings { token, password, proxy, .. } = settings;
        let own = [("token", token), ("password", password), ("proxy", proxy)];
        let own = own.into_iter().filter_map(|(name, it)| Some((name, it.as_ref()?.expose())));
        let in_url = || take_user(&mut target::sample(&settings.url).ok()?);
        let basic = settings.authorization().or_else(in_url);
        let basic =
            basic.as_deref().and_then(|it| Some(("credentials", it.strip_prefix("Basic ")?)));
        let mut spellings: Vec<(String, String)> = Vec::new();
        let declared = settings.texts().flat_map(SecretTemplate::secrets).chain(own).chain(basic);
        for (name, value) in declared.chain(typed(settings).map(|value| ("typed", value))) {
            let mut labels =
                (1..).map(|n| if n == 1 { format!("<{name}>") } else { format!("<{name}:{n}>") });
            for text in spellings_of(value.trim()) {
                if !text.is_empty()
                    && spellings.iter().all(|(known, _)| *known != text)
                    && let Some(label) =
                        labels.find(|it| spellings.iter().all(|(_, used)| used != it))
                {
                    spellings.push((text, label));
                }
            }
        }
        spellings.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        let choices = Vec::from_iter(spellings.iter().map(|(text, _)| regex::escape(text)));
        let any = (!choices.is_empty()).then(|| Regex::new(&choices.join("|"))).transpose();
        Ok(Self { spellings, any: any.map_err(|_| Error::bad_data("a secret is too long"))? })
    }

    pub fn hide(&self, text: &str) -> String {
        let label = |found: &Captures| {
            let spelling = self.spellings.iter().find(|(text, _)| *text == found[0]);
            spelling.map_or("", |(_, label)| label)
        };
        self.any.as_ref().map_or(text.into(), |any| any.replace_all(text, label).into())
    }

    /// Puts `request` before the text of `error`, and hides the secrets in that text.
    pub(super) fn explain(&self, request: &dyn Display, error: Error) -> Error {
        let explained = |why: String| format!("{request}: {}", self.hide(&why));
        match error {
            Error::BadData(why) => Error::BadData(explained(why)),
            Error::TryAgain(why) => Error::TryAgain(explained(why)),
            Error::Denied(why) => Error::Denied(explained(why)),
            of_store => of_store,
        }
    }

    /// Undoes [`Self::hide`], with the values that the secrets have now.
    pub fn reveal(&self, text: &str) -> String {
        self.spellings.iter().fold(text.into(), |text, (value, label)| text.replace(label, value))
    }

    /// The length of the longest secret. So much of the end of a truncated text may be part of one.
    pub fn longest(&self) -> usize {
        self.spellings.first().map_or(0, |(text, _)| text.len())
    }
}

/// The credentials that are typed into the URL or a header, without a user or a scheme before them.
fn typed<'a>(settings: &'a Settings) -> impl Iterator<Item = &'a str> {
    let texts = |template: &'a SecretTemplate| {
        let parts = template.parts().iter();
        parts.filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None })
    };
    let in_url = texts(&settings.url)
        .flat_map(|text| credentials::in_urls(text).into_iter().map(|range| &text[range]))
        .filter_map(|credential| credential.splitn(2, ':').last());
    let headers = settings.headers.iter().filter(|(name, _)| credentials::is_credential(name));
    let in_headers =
        headers.flat_map(move |(_, value)| texts(value)).filter_map(|it| it.splitn(2, ' ').last());
    in_url.chain(in_headers).filter(|value| value.trim().len() >= LEAST_TYPED_BYTES)
}

/// The ways in which `secret` may come back: as in a URL, a form or JSON, and for a URL in parts.
/// The one for a URL is first, so that a saved link still works when the secret has been changed.
fn spellings_of(secret: &str) -> Vec<String> {
    let in_json = serde_json::Value::from(secret).to_string();
    let in_json = &in_json[1..in_json.len() - 1];
    let in_form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let mut all = vec![
        target::encode(secret),
        secret.into(),
        in_form,
        in_json.into(),
        in_json.replace('/', "\\/"),
    ];
    if let Ok(mut url) = Url::parse(secret) {
        let values = url.query().unwrap_or_default().split(['&', '=']);
        let parts = values.chain([url.path()]).chain(url.path().split('/')).chain(url.password());
        all.extend(parts.filter(|part| part.len() >= LEAST_PART_BYTES).map(Into::into));
        all.extend(take_user(&mut url).map(|it| it.replacen("Basic ", "", 1)));
        all.push(url[..url::Position::AfterPort].into());
    }
    all
}
