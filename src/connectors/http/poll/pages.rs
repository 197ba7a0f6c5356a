//! How one page names the next.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;

use super::link;
use crate::connectors::http::client::{Reply, Request};
use crate::connectors::http::headers;
use crate::flow::JsonPath;
use crate::processor::json::query;
use crate::processor::{Error, Result};

/// The longest cursor or URL that is saved.
const MAX_PLACE_BYTES: usize = 16 << 10;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(super) enum Pages {
    /// The `Link` header has the URL of the next page, with `rel="next"`.
    Link,
    /// The page is JSON, and has the URL of the next page at this path.
    Url(JsonPath),
    /// The page is JSON, and has a cursor at `path`, which is sent in the query as `parameter`. If
    /// the optional path `more` selects `false`, 0, null or nothing, the poll ends and keeps the cursor.
    Cursor(Cursor),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct Cursor {
    /// Where a page has the cursor of the next page. Of several values, the last is used.
    pub path: JsonPath,
    /// The query parameter in which to send the cursor.
    parameter: String,
    /// Where a page says whether more items follow.
    more: Option<JsonPath>,
}

/// What a page says of the next.
pub(super) struct NextPage {
    /// A URL, or a cursor.
    pub place: String,
    /// Where the body has it.
    pub range: Range<usize>,
    pub more: More,
}

/// Whether items follow now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum More {
    Yes,
    No,
    Unsaid,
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
        reply: &Reply,
        body: &[u8],
    ) -> Result<Option<NextPage>> {
        let unread = |error| reply.explain(error);
        let (place, more) = match self {
            Self::Link => {
                let links = headers::text(reply.headers(), "link").unwrap_or_default();
                (link::next(&links).map(|target| (target.into(), 0..0)), None)
            }
            _ if body.is_empty() => (None, None),
            Self::Url(path) => (scalar(path, body).map_err(unread)?, None),
            Self::Cursor(it) => (scalar(&it.path, body).map_err(unread)?, it.more.as_ref()),
        };
        let Some((place, range)) = place else { return Ok(None) };
        let more = match more.map(|path| scalar(path, body)).transpose().map_err(unread)? {
            None => More::Unsaid,
            Some(Some((text, _))) if text != "0" => More::Yes,
            Some(_) => More::No,
        };
        if place.len() > MAX_PLACE_BYTES {
            let limit = MAX_PLACE_BYTES >> 10;
            let reason = format!("the URL or cursor of the next page is longer than {limit} KiB");
            return Err(unread(Error::BadData(reason)));
        }
        let place = match self {
            Self::Cursor(_) => place,
            // Without its server, a link stays good when the flow gives that server another name.
            _ => match request.resolve(&place)? {
                url if url.origin() != request.destination || url.path().starts_with("//") => {
                    url.into()
                }
                url => url[url::Position::BeforePath..].into(),
            },
        };
        Ok(Some(NextPage { place, range, more }))
    }
}

/// Where `json` has the values that `path` selects.
pub(super) fn select(path: &JsonPath, json: &[u8]) -> Result<Vec<Range<usize>>> {
    let ranges = query::select(path, json, &query::parse(json)?)?;
    Ok(ranges.into_iter().map(|it| it.start as usize..it.end as usize).collect())
}

/// The last text at `path`, and its place. A number keeps its digits. Null, `false` and empty text
/// are nothing.
fn scalar(path: &JsonPath, body: &[u8]) -> Result<Option<(String, Range<usize>)>> {
    let Some(range) = select(path, body)?.pop() else { return Ok(None) };
    let text = match &body[range.clone()] {
        b"null" => String::new(),
        text @ [b'"', ..] => serde_json::from_slice(text).map_err(Error::bad_data)?,
        [b'{' | b'[', ..] => {
            return Err(Error::BadData(format!("`{}` is not text or a number", path.as_str())));
        }
        digits => String::from_utf8_lossy(digits).into_owned(),
    };
    Ok(Some((text, range)).filter(|(text, _)| !["", "false"].contains(&text.as_str())))
}
