//! Requests that a web page makes from the user's browser, which reaches ports that the page's
//! author cannot.
//!
//! A browser names the page's site in `Origin`, and how that relates to the target in
//! `Sec-Fetch-Site`. No page can change those two, and other clients send neither. The listener
//! serves no pages, so a page of the same origin either shares a reverse proxy with it, or has had
//! its host's name pointed at this machine (DNS rebinding). The second kind of page has no TLS,
//! and its origin has the listener's own port.

use hyper::HeaderMap;
use url::Url;

use super::ListenHttp;
use crate::flow::{Code, Diagnostic, Name};

const ANY: &str = "*";

pub(super) fn mistakes(origins: &[Name]) -> impl Iterator<Item = Diagnostic> {
    let is_site =
        |text: &str| Url::parse(text).is_ok_and(|it| it.has_host() && it.path().len() <= 1);
    let is_bad = move |origin: &&Name| origin.sure().is_some_and(|it| it != ANY && !is_site(it));
    origins.iter().filter(is_bad).map(|origin| {
        let message = "an origin is a scheme and a host, as in `https://app.example.com`, or `*`";
        Diagnostic::error(Code::BadValue, message).at(origin.span())
    })
}

impl ListenHttp {
    /// Whether to refuse a request to `port` as the work of a page. No page has the flow's secrets.
    pub(super) fn is_from_other_site(&self, headers: &HeaderMap, port: u16) -> bool {
        let get = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("null"));
        // Some webhooks give a bare host, which no browser does.
        let origin = get("origin").filter(|it| *it == "null" || it.contains("://"));
        let relation = get("sec-fetch-site");
        if origin.or(relation).is_none() || self.token.is_some() || self.signature.is_some() {
            return false;
        }
        let page = origin.and_then(|origin| Url::parse(origin).ok());
        let is_page = |text: &str| {
            Url::parse(text)
                .ok()
                .zip(page.as_ref())
                .is_some_and(|(url, page)| site(&url) == site(page))
        };
        if self.origins.iter().any(|origin| origin.as_str() == ANY || is_page(origin)) {
            return false;
        }
        let scheme = page.as_ref().map_or("http", Url::scheme);
        let target = |name| Some(format!("{scheme}://{}", get(name)?.split(',').next()?.trim()));
        let is_same_origin = match relation {
            // The user made the request, or an extension of the browser did.
            Some("none") => return false,
            Some(relation) => relation == "same-origin",
            None => {
                ["host", "x-forwarded-host"].into_iter().filter_map(target).any(|it| is_page(&it))
            }
        };
        let own = page.clone().or_else(|| Url::parse(&target("host")?).ok());
        !is_same_origin || own.is_some_and(|own| self.tls.is_none() && is_rebound(&own, port))
    }
}

fn site(url: &Url) -> (&str, Option<&str>, Option<u16>) {
    (url.scheme(), url.host_str(), url.port())
}

/// No other site can take `localhost` or an IP address as its name.
fn is_rebound(page: &Url, port: u16) -> bool {
    page.scheme() == "http"
        && page.port_or_known_default() == Some(port)
        && page.domain().is_some_and(|name| name != "localhost")
}
