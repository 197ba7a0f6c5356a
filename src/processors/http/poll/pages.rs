//! How one page names the next.

use hyper::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::link;
use crate::flow::JsonPath;
use crate::processor::{Error, Result};
use crate::processors::http::client::Request;
use crate::processors::http::headers;
use crate::processors::json::query;

/// The longest cursor or URL that is saved.
const MAX_PLACE_BYTES: usize = 16 << 10;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum Pages {
    /// The `Link` header has its URL, with `rel="next"`.
    Link,
    /// The page is JSON, and has its URL at this path.
    Url(JsonPath),
    /// The page is JSON, and has a cursor at `path`, which is sent as the query's `parameter`. If
    /// it has `false` at the optional path `more`, the cursor is kept for the next poll.
    Cursor(Cursor),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct Cursor {
    /// Where a page has the cursor of the next. If it selects several values, the last is taken.
    path: JsonPath,
    /// The parameter of the query to send it in.
    parameter: String,
    /// Where a page says whether more follow now.
    more: Option<JsonPath>,
}

/// What a page says of the next.
pub(super) struct Onward {
    /// A whole URL, or a cursor.
    pub place: String,
    /// Whether to go there in this poll.
    pub is_ready: bool,
}

impl Pages {
    pub fn reads_body(&self) -> bool {
        !matches!(self, Self::Link)
    }

    /// Aims a request for the first page at the page `place`.
    pub fn aim(&self, request: &mut Request, place: &str) -> Result<()> {
        let Self::Cursor(Cursor { parameter, .. }) = self else { return request.move_to(place) };
        let is_other = |pair: &&str| {
            url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name != **parameter)
        };
        let others =
            Vec::from_iter(request.url.query().unwrap_or_default().split('&').filter(is_other));
        let others = others.join("&");
        request.url.set_query(Some(&others));
        request.url.query_pairs_mut().append_pair(parameter, place);
        Ok(())
    }

    /// `None` on the last page.
    pub fn onward(
        &self,
        request: &Request,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Option<Onward>> {
        let unread = |error: Error| Error::BadData(format!("{request}: {error}"));
        let (place, more) = match self {
            Self::Link => {
                let links = headers::text(headers, "link").unwrap_or_default();
                (link::next(&links).map(Into::into), None)
            }
            _ if body.is_empty() => (None, None),
            Self::Url(path) => scalars(body, path, None).map_err(unread)?,
            Self::Cursor(it) => scalars(body, &it.path, it.more.as_ref()).map_err(unread)?,
        };
        let place = match (place.filter(|place| !place.is_empty()), self) {
            (None, _) => return Ok(None),
            (Some(place), _) if place.len() > MAX_PLACE_BYTES => {
                let limit = MAX_PLACE_BYTES >> 10;
                return Err(unread(Error::BadData(format!(
                    "the next page's name is past {limit} KiB"
                ))));
            }
            (Some(cursor), Self::Cursor(_)) => cursor,
            (Some(reference), _) => request.resolve(&reference)?.into(),
        };
        Ok(Some(Onward { place, is_ready: more.is_none_or(|more| more != "false") }))
    }
}

/// The text at two paths. A number keeps its digits, and null is nothing.
fn scalars(
    body: &[u8],
    place: &JsonPath,
    more: Option<&JsonPath>,
) -> Result<(Option<String>, Option<String>)> {
    let parsed = query::parse(body)?;
    let scalar = |path: &JsonPath| {
        let Some(range) = query::select(path, body, &parsed)?.pop() else { return Ok(None) };
        match &body[range.start as usize..range.end as usize] {
            b"null" => Ok(None),
            text @ [b'"', ..] => serde_json::from_slice(text).map_err(Error::bad_data),
            [b'{' | b'[', ..] => {
                Err(Error::BadData(format!("`{}` is not text or a number", path.as_str())))
            }
            digits => Ok(Some(String::from_utf8_lossy(digits).into_owned())),
        }
    };
    Ok((scalar(place)?.filter(|it| it != "false"), more.map_or(Ok(None), scalar)?))
}
