//! From the `url` property to a URL, in which data stays data.
//!
//! What the flow's author wrote, parameters included, gives the URL its shape. What an expression
//! gives is percent-encoded, so it can add no segment, parameter or host. The exception is an
//! expression that the URL starts with, which is how a flow asks for an address from its data.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::expr;
use crate::flow::{Code, Diagnostic, Part, SecretTemplate, credentials};
use crate::processor::{Error, Result};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Gives the result of each expression. It is called in the order in which they are written.
pub(super) type Evaluate<'a> = &'a mut dyn FnMut(&expr::Template) -> Result<String>;

/// A URL, and the same as it may be shown.
pub(super) fn evaluate(url: &SecretTemplate, value: Evaluate) -> Result<(Url, String)> {
    let text = UrlText::of(url, |expression, _| value(expression))?;
    Ok((text.parse()?, text.shown))
}

/// The URL with its secrets, and the same made-up value for each expression.
pub(crate) fn sample(url: &SecretTemplate) -> Result<Url> {
    UrlText::sample(url, 1).parse()
}

pub(super) fn mistake(url: &SecretTemplate, has_credentials: bool) -> Option<Diagnostic> {
    if !url.is_known() || matches!(url.parts(), [Part::Secret { .. }, ..]) {
        return None;
    }
    let finding = |message| Diagnostic::error(Code::BadValue, message).at(url.template().span());
    let host = |number| {
        UrlText::sample(url, number).parse().map(|it| it[..url::Position::AfterPort].to_owned())
    };
    let (one, other) = match host(1).and_then(|one| Ok((one, host(2)?))) {
        Ok(both) => both,
        // The value of a secret may complete the URL. That is checked when the flow starts.
        Err(_) if url.secrets().next().is_some() => return None,
        Err(error) => return Some(finding(error.to_string())),
    };
    let shared = one.rsplit('.').zip(other.rsplit('.')).take_while(|(a, b)| a == b).count();
    let is_fixed =
        one == other || shared >= 2 && !one.rsplit('.').next()?.starts_with(char::is_numeric);
    (has_credentials && !is_fixed).then(|| {
        finding("the data could send this request's credentials to any server".into()).help(
            "write the host and port, or at least a domain, as in `https://${tenant}.example.com/`",
        )
    })
}

#[derive(Default)]
struct UrlText {
    real: String,
    shown: String,
}

impl UrlText {
    /// `value` is told whether the URL starts with the expression.
    fn of(
        url: &SecretTemplate,
        mut value: impl FnMut(&expr::Template, bool) -> Result<String>,
    ) -> Result<Self> {
        let mut real = String::new();
        let mut shown = String::new();
        let mut data_in_path = Vec::new();
        for (at, part) in url.parts().iter().enumerate() {
            let text = match part {
                Part::Text(text) => {
                    real += text;
                    shown += &credentials::hide(text);
                    continue;
                }
                Part::Secret { name, value } => {
                    let is_parameter = real.contains('?') && real.ends_with('=');
                    real += &if is_parameter { encode(value.trim()) } else { value.trim().into() };
                    shown += &format!("#{{{name}}}");
                    continue;
                }
                Part::Expression(expression) if at == 0 => value(expression, true)?,
                Part::Expression(expression) => {
                    if !real.contains(['?', '#']) {
                        data_in_path.push(real.len());
                    }
                    let is_encoded = expression.source().ends_with(":urlEncode()}");
                    let text = value(expression, false)?;
                    if is_encoded { text } else { encode(&text) }
                }
            };
            real += &text;
            shown += &text;
        }
        let shown = without_user(&shown);
        if data_in_path.into_iter().any(|at| is_in_dots(&real, at)) {
            let reason = format!("the path of {shown} has `.` or `..` from its data");
            return Err(Error::BadData(reason));
        }
        Ok(Self { real, shown })
    }

    /// With a value for each expression that is good in a host, a port or a path.
    fn sample(url: &SecretTemplate, number: u8) -> Self {
        let value = |_: &expr::Template, is_first| match (is_first, url.parts().get(1)) {
            (true, Some(Part::Text(next))) if next.starts_with("://") => Ok("https".into()),
            (true, _) => Ok(format!("https://host{number}")),
            (false, _) => Ok(number.to_string()),
        };
        Self::of(url, value).unwrap_or_default()
    }

    fn parse(&self) -> Result<Url> {
        let why = match Url::parse(&self.real) {
            Ok(url) if ["http", "https"].contains(&url.scheme()) => return Ok(url),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                "it must start with `http://` or `https://`".into()
            }
            Err(error) => error.to_string(),
        };
        Err(Error::BadData(format!("`{}` is not a URL: {why}", self.shown)))
    }
}

/// Whether the segment around byte `at` is `.` or `..`, which no encoding keeps from moving the path.
fn is_in_dots(url: &str, at: usize) -> bool {
    let start = url[..at].rfind('/').map_or(0, |slash| slash + 1);
    let end = url[at..].find(['/', '?', '#']).map_or(url.len(), |end| at + end);
    matches!(&*percent_decode_str(&url[start..end]).decode_utf8_lossy(), "." | "..")
}

/// `url` without any `USER:PASSWORD@`.
pub(crate) fn without_user(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let authority = rest.split(['/', '?']).next().unwrap_or(rest);
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}
