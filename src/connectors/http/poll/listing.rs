//! The items of a page, and the content that is made of the new ones.
//!
//! Where the flow does not say `items`, the list is looked for. A page in which none is found for
//! sure is one item.

use std::ops::Range;

use foldhash::HashMap;
use indexmap::IndexMap;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::PollHttp;
use super::pages::select;
use super::seen::Key;
use crate::expr::json;
use crate::flow::JsonPath;
use crate::processor::json::query;
use crate::processor::{Error, Result};

/// What APIs call the list of a page.
const USUAL_NAMES: [&str; 13] = [
    "changes", "data", "edges", "elements", "entries", "events", "hits", "items", "records",
    "results", "rows", "value", "values",
];
/// Inside how many objects a list is looked for.
const MOST_LEVELS: usize = 4;

#[derive(Default)]
pub(super) struct Listing {
    pub items: Vec<PageItem>,
    /// Whether the one item is the page.
    pub is_whole: bool,
    /// Whether the page lists nothing, as the last of a feed does.
    pub is_blank: bool,
    /// Whether it has any array.
    pub has_lists: bool,
}

pub(super) struct PageItem {
    pub range: Range<usize>,
    /// A hash of its text, and of how often the same text came earlier on the page.
    pub text: Key,
    pub id: Option<Key>,
}

/// An array of a page, and the name of the member that it is.
struct Array<'a> {
    name: String,
    elements: Vec<&'a RawValue>,
}

impl PageItem {
    pub fn key(&self) -> Key {
        self.id.unwrap_or(self.text)
    }
}

pub(super) fn key_of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Key {
    let digest = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    std::array::from_fn(|at| digest[at])
}

impl Listing {
    /// `cursor` is where `body` names the next page.
    pub fn of(
        config: &PollHttp,
        body: &[u8],
        is_lines: bool,
        cursor: Range<usize>,
    ) -> Result<Self> {
        if let Some(path) = &config.items {
            return declared(path, config.id.as_ref(), body);
        } else if is_lines {
            let lines = body.split(|byte| *byte == b'\n').filter(|it| !it.trim_ascii().is_empty());
            return Self::of_items(body, lines.map(|line| range_in(body, line)), |_| Ok(None));
        }
        let arrays = arrays_in(body);
        if let Some(list) = the_list(&arrays, config) {
            let ranges = list.elements.iter().map(|it| range_in(body, it.get().as_bytes()));
            return Self::of_items(body, ranges, |item| {
                Ok(config.id_path().and_then(|_| member_id(item)))
            });
        }
        // Beside lists of objects there are counts and times, which change when the page has not.
        let objects = Vec::from_iter(arrays.iter().flat_map(|it| &it.elements).map(|it| it.get()));
        let key = if objects.iter().any(|it| it.starts_with('{')) {
            key_of(objects)
        } else {
            key_of([&body[..cursor.start], &body[cursor.end..]])
        };
        let is_blank = !arrays.is_empty() && arrays.iter().all(|it| it.elements.is_empty());
        Ok(Self { is_blank, has_lists: !arrays.is_empty(), ..Self::whole(key) })
    }

    pub fn whole(text: Key) -> Self {
        let items = vec![PageItem { range: 0..0, text, id: None }];
        Self { items, is_whole: true, ..Self::default() }
    }

    fn of_items(
        body: &[u8],
        ranges: impl IntoIterator<Item = Range<usize>>,
        id_of: impl Fn(&[u8]) -> Result<Option<Key>>,
    ) -> Result<Self> {
        let mut items = Vec::new();
        let mut counts = HashMap::<Key, u32>::default();
        for range in ranges {
            let item = &body[range.clone()];
            let text = key_of([compact(item)]);
            let count = counts.entry(text).and_modify(|count| *count += 1).or_default();
            let text = if *count == 0 { text } else { key_of([&text[..], &count.to_le_bytes()]) };
            items.push(PageItem { range, text, id: id_of(item)? });
        }
        Ok(Self { is_blank: items.is_empty(), items, is_whole: false, has_lists: true })
    }

    /// The page with only `kept` in its list.
    pub fn page_with(&self, body: &[u8], kept: &[&PageItem]) -> Vec<u8> {
        let [first, .., last] = &self.items[..] else {
            return body.into();
        };
        let comma = body.get(first.range.end..self.items[1].range.start).unwrap_or(b",");
        let list = Vec::from_iter(kept.iter().map(|it| &body[it.range.clone()])).join(comma);
        [&body[..first.range.start], &list, &body[last.range.end..]].concat()
    }
}

/// Each of `items` on a line.
pub(super) fn lines(body: &[u8], items: &[&PageItem]) -> Vec<u8> {
    items.iter().flat_map(|it| compact(&body[it.range.clone()]).into_iter().chain(*b"\n")).collect()
}

fn declared(path: &JsonPath, id: Option<&JsonPath>, body: &[u8]) -> Result<Listing> {
    let text = path.as_str();
    let mut ranges = select(path, body)?;
    let holder = ["[*", ".*", "[?", ".."].iter().filter_map(|it| text.find(it)).min();
    if let ([one], None) = (&ranges[..], holder)
        && let Ok(elements) = serde_json::from_slice::<Vec<&RawValue>>(&body[one.clone()])
    {
        ranges = elements.iter().map(|it| range_in(body, it.get().as_bytes())).collect();
    }
    let id_of = |item: &[u8]| {
        let Some(path) = id else { return Ok(None) };
        Ok(id_key(select(path, item)?.into_iter().map(|range| &item[range])))
    };
    let mut listing = Listing::of_items(body, ranges, id_of)?;
    if listing.is_blank && arrays_in(body).iter().any(|it| !it.elements.is_empty()) {
        // Some APIs leave out a list that is empty. But then the page has no other.
        let holder = json::Path::parse(&text[..holder.unwrap_or(text.len())]);
        let holder = holder.map_err(Error::bad_data)?;
        let page = query::parse(body)?;
        let found = holder.select(page.root()).map_err(Error::bad_data)?;
        let Some(list) = found.values.first() else {
            return Err(Error::BadData(format!("the page has a list, but nothing at `{text}`")));
        };
        let list = compact(&without_mark(body)[list.range()]);
        listing.is_blank = list == b"null" || list == b"[]";
    }
    Ok(listing)
}

/// `None` unless there are `values`, and each is text or a number. `7` and `"7"` are one id.
fn id_key<'a>(values: impl Iterator<Item = &'a [u8]>) -> Option<Key> {
    let text_of = |value: &[u8]| match value {
        [b'"', ..] => serde_json::from_slice(value).ok().filter(|it: &String| !it.is_empty()),
        [b'-' | b'0'..=b'9', ..] => String::from_utf8(value.into()).ok(),
        _ => None,
    };
    let texts: Vec<String> = values.map(text_of).collect::<Option<_>>()?;
    (!texts.is_empty())
        .then(|| key_of([b"id".to_vec(), serde_json::json!(texts).to_string().into()]))
}

fn member_id(item: &[u8]) -> Option<Key> {
    let members: IndexMap<String, &RawValue> = serde_json::from_slice(item).ok()?;
    id_key(members.get("id").into_iter().map(|it| it.get().as_bytes()))
}

fn the_list<'a>(arrays: &'a [Array<'a>], config: &PollHttp) -> Option<&'a Array<'a>> {
    let filled = Vec::from_iter(arrays.iter().filter(|it| !it.elements.is_empty()));
    let named = |is_named: &dyn Fn(&str) -> bool| {
        let all = Vec::from_iter(arrays.iter().filter(|it| is_named(&it.name)));
        (all.len() == 1).then(|| all[0]).filter(|it| !it.elements.is_empty() || filled.is_empty())
    };
    let by_cursor = named(&|name| config.cursor_list() == Some(name));
    let is_usual = |name: &str| name.is_empty() || USUAL_NAMES.contains(&&*name.to_lowercase());
    by_cursor.or_else(|| named(&is_usual)).or(match filled[..] {
        [only] if arrays.iter().all(|it| !is_usual(&it.name)) => {
            only.elements.iter().all(|it| it.get().starts_with('{')).then_some(only)
        }
        _ => None,
    })
}

/// The arrays that are inside no other array. A body that is not JSON has none.
fn arrays_in(body: &[u8]) -> Vec<Array<'_>> {
    let mut arrays = Vec::new();
    let mut level = vec![(String::new(), without_mark(body))];
    for _ in 0..=MOST_LEVELS {
        for (name, text) in std::mem::take(&mut level) {
            if let Ok(elements) = serde_json::from_slice(text) {
                arrays.push(Array { name, elements });
            } else if let Ok(members) = serde_json::from_slice::<IndexMap<_, &RawValue>>(text) {
                level.extend(members.into_iter().map(|(name, it)| (name, it.get().as_bytes())));
            }
        }
    }
    arrays
}

/// `body` after any byte-order mark.
fn without_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

fn range_in(body: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - body.as_ptr().addr();
    start..start + part.len()
}

/// `json` without the space between its tokens. Numbers keep their digits.
fn compact(json: &[u8]) -> Vec<u8> {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let is_kept = |byte: &u8| {
        is_quoted ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        is_quoted || !byte.is_ascii_whitespace()
    };
    json.iter().copied().filter(is_kept).collect()
}
