//! PollHTTP sends each item once, whichever way the API lists.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::mock::{Mock, hang, reply};
use super::poll::polling;
use super::wire::Message;
use crate::support::{self, Scratch, repo};

pub const BY_ID: &str = "items: '$.data[*]', id: $.id";
pub const AFTER_ID: &str =
    "pages: {cursor: {path: '$.data[*].id', parameter: after, more: $.has_more}}";
const WAYS: [&str; 4] = [
    AFTER_ID,
    "pages: link",
    "pages: {url: $.next}",
    "pages: {cursor: {path: $.end, parameter: skip}}",
];

/// An API that lists the ids up to `count`, two to a page, in all of the `WAYS`.
#[derive(Default)]
pub struct Api {
    pub count: u64,
    pub is_newest_first: bool,
    /// How many requests to answer before one hangs.
    pub hangs_in: Option<u64>,
    /// The ids up to this one have expired.
    pub expired: u64,
}

impl Api {
    pub fn serve(self) -> (Mock, Arc<Mutex<Self>>) {
        let api = Arc::new(Mutex::new(self));
        let shared = api.clone();
        let mock = Mock::new(move |request, _| {
            let answer = shared.lock().unwrap().answer(request);
            answer.unwrap_or_else(hang)
        });
        (mock, api)
    }

    fn answer(&mut self, request: &Message) -> Option<Vec<u8>> {
        if self.hangs_in.take_if(|left| *left == 0).is_some() {
            return None;
        }
        self.hangs_in.iter_mut().for_each(|left| *left -= 1);
        let mut ids = Vec::from_iter(self.expired + 1..=self.count);
        if self.is_newest_first {
            ids.reverse();
        }
        let asked =
            |name| request.target().split_once(name).map(|(_, it)| it.parse::<u64>().unwrap());
        let start = match asked("after=").map(|id| ids.iter().position(|it| *it == id)) {
            Some(None) => return Some(reply(400, &[], "no such event")),
            Some(Some(at)) => at + 1,
            None => asked("skip=").unwrap_or(0) as usize,
        };
        let item = |id: &u64| json!({"id": id, "type": "payment.failed"});
        let data = Vec::from_iter(ids.iter().skip(start).take(2).map(item));
        let (end, has_more) = (start + data.len(), start + 2 < ids.len());
        let next = has_more.then(|| format!("?skip={end}"));
        let link = next.iter().map(|next| format!("Link: <{next}>; rel=next")).next();
        let page = json!({"total": ids.len(), "data": data, "has_more": has_more, "next": next, "end": end});
        Some(reply(200, &Vec::from_iter(link.as_deref()), page.to_string()))
    }
}

/// The ids that were saved, as items or inside pages.
pub fn saved(scratch: &Scratch) -> Vec<u64> {
    let lines = scratch.lines("all");
    let lines = lines.iter().filter(|line| !line.is_empty());
    let values = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let items = values.flat_map(|it| match it.get("data").or(it.get("items")).unwrap_or(&it) {
        Value::Array(items) => items.clone(),
        item => vec![item.clone()],
    });
    items.map(|item| item.get("id").unwrap_or(&item).as_u64().unwrap()).collect()
}

pub fn sorted(scratch: &Scratch) -> Vec<u64> {
    support::sorted(saved(scratch))
}

#[test]
fn whole_pages_bring_each_item_once_in_either_order() {
    for (way, is_newest_first) in WAYS.into_iter().flat_map(|way| [(way, true), (way, false)]) {
        let (mock, api) = Api { is_newest_first, ..Api::default() }.serve();
        let scratch = polling(&mock.url(), way);
        for count in [0, 1, 5, 8, 8, 9, 17] {
            api.lock().unwrap().count = count;
            scratch.once().exits(0);
            assert_eq!(sorted(&scratch), Vec::from_iter(1..=count), "{way} {is_newest_first}");
        }
        assert!(is_newest_first || saved(&scratch).is_sorted(), "{way}");
        let before = mock.seen().len();
        scratch.once().exits(0);
        assert_eq!(mock.seen().len() - before, 2, "{way}: a poll with no news looks at both ends");
    }
}

#[test]
fn with_an_id_each_item_comes_once_through_kills_in_the_middle_of_a_walk() {
    let mut seed = 15_u64;
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % below
    };
    for (way, is_newest_first) in WAYS.into_iter().flat_map(|way| [(way, true), (way, false)]) {
        let (mock, api) = Api { is_newest_first, ..Api::default() }.serve();
        let scratch = polling(&mock.url(), &format!("{way}, {BY_ID}"));
        for _ in 0..2 {
            for _ in 0..3 {
                // There are more new pages than requests that get an answer.
                api.lock().unwrap().count += 9 + random(4);
                api.lock().unwrap().hangs_in = Some(1 + random(3));
                scratch.start(&[]).until(|| api.lock().unwrap().hangs_in.is_none());
            }
            api.lock().unwrap().count += random(6);
            scratch.once().exits(0);
            let all = Vec::from_iter(1..=api.lock().unwrap().count);
            assert_eq!(sorted(&scratch), all, "{way} {is_newest_first}");
        }
    }
}

#[test]
fn a_server_that_refuses_every_other_request_is_still_read_to_its_end() {
    let api = Arc::new(Mutex::new(Api { is_newest_first: true, ..Api::default() }));
    let shared = api.clone();
    let mock = Mock::new(move |request, before| match before % 2 {
        0 => reply(429, &[], ""),
        _ => shared.lock().unwrap().answer(request).unwrap(),
    });
    let scratch = polling(&mock.url(), "pages: link");
    for count in [3, 8] {
        api.lock().unwrap().count = count;
        scratch.once().exits(0);
        assert_eq!(sorted(&scratch), Vec::from_iter(1..=count));
    }
}

#[test]
fn a_cursor_that_has_expired_loses_and_repeats_nothing() {
    for is_newest_first in [true, false] {
        let (mock, api) = Api { is_newest_first, ..Api::default() }.serve();
        let scratch = polling(&mock.url(), AFTER_ID);
        for (expired, count) in [(0, 5), (2, 7), (7, 12), (9, 13)] {
            *api.lock().unwrap() = Api { count, expired, is_newest_first, hangs_in: None };
            scratch.once().exits(0);
            assert_eq!(sorted(&scratch), Vec::from_iter(1..=count));
        }
    }
}

/// Polls once for each of `pages`, which the API gives in turn.
fn polled(more: &str, pages: &[&str]) -> (Scratch, crate::support::Output) {
    let page = Arc::new(Mutex::new(String::new()));
    let shared = page.clone();
    let mock = Mock::new(move |_, _| reply(200, &[], &*shared.lock().unwrap()));
    let scratch = polling(&mock.url(), more);
    let runs = pages.iter().map(|text| {
        *page.lock().unwrap() = text.to_string();
        scratch.once()
    });
    let last = Vec::from_iter(runs).pop().unwrap();
    (scratch, last)
}

#[test]
fn items_are_lines_that_keep_their_digits_and_an_id_comes_once_whatever_its_text() {
    let first = "{\"data\": [{\"id\": 1,\n \"a\": \"x \\\" y\\\\\", \"n\": 1.10}, {\"id\": 1}]}";
    let second = r#"{"data": [{"id": 9007199254740993}, {"id": "1"}, {"id": 9007199254740992}]}"#;
    for more in [BY_ID, "items: $.data, id: $.id, from_start: true"] {
        let (scratch, last) = polled(more, &[first, second, r#"{"data": []}"#, "{}", first]);
        last.exits(0);
        let lines = [
            r#"{"id":1,"a":"x \" y\\","n":1.10}"#,
            "",
            r#"{"id":9007199254740993}"#,
            r#"{"id":9007199254740992}"#,
            "",
        ];
        assert_eq!(scratch.lines("all"), lines);
    }
}

#[test]
fn an_item_with_no_id_is_a_dead_letter_once_and_a_wrong_path_is_named() {
    let page = r#"{"data": [{"id": 1}, {"id": null}, {"name": "x"}]}"#;
    let (scratch, _) = polled(BY_ID, &[page, page]);
    assert_eq!((saved(&scratch), &scratch.status()["dead_letters"]), (vec![1], &json!(1)));
    let said = polled("items: '$.date[*]'", &[page]).1.exits(1);
    assert!((said.stdout + &said.stderr).contains("nothing at `$.date[*]`"));
    let said = polled("id: $.id", &[page]).1.exits(1);
    assert!((said.stdout + &said.stderr).contains("`id` needs `items`"));
}

#[test]
fn a_page_that_grows_keeps_its_form_and_items_with_equal_text() {
    let pages = [
        r#"{"n": 1, "taps": [{"at": 1}]}"#,
        r#"{"n": 3, "taps": [{"at": 1}, {"at": 1}, {"at": 2}]}"#,
    ];
    let sent = [pages[0], r#"{"n": 3, "taps": [{"at": 1}, {"at": 2}]}"#];
    assert_eq!(polled("pages: link", &pages).0.lines("all"), sent);

    let mock = Mock::new(|request, _| match request.target() {
        "/" => reply(200, &["Link: </2>; rel=next"], "[1,1]"),
        _ => reply(200, &[], "[1]"),
    });
    let scratch = polling(&mock.url(), "pages: link");
    (0..2).for_each(|_| drop(scratch.once().exits(0)));
    assert_eq!(saved(&scratch), [1, 1, 1]);
}

#[test]
fn the_example_follows_an_api_that_lists_the_newest_first() {
    let (mock, api) = Api { is_newest_first: true, ..Api::default() }.serve();
    let (hook, scratch) = (Mock::new(|_, _| reply(204, &[], "")), Scratch::new());
    let flow = repo("flows/poll-api.yaml");
    let (api_url, hook_url) = (format!("api={}", mock.url()), format!("hook={}", hook.url()));
    for count in [5, 8, 8] {
        api.lock().unwrap().count = count;
        let args = ["-p", &api_url, "-p", &hook_url, "-p", "token=t0ken"];
        scratch.run(["run", "--once", flow.to_str().unwrap()].iter().chain(&args)).exits(0);
    }
    let posts = hook.seen();
    let keys = posts.iter().filter_map(|it| it.header("idempotency-key"));
    assert_eq!(String::from_iter(keys), "54321876");
}
