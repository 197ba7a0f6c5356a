//! PollHTTP, against APIs that the tests play.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::mock::{Mock, hang, reply};
use super::saving;
use crate::running::numbers;
use crate::support::{Scratch, repo};

pub fn polling(url: &str, more: &str) -> Scratch {
    let source = format!("{{type: PollHTTP, properties: {{url: '{url}', {more}}}}}");
    Scratch::with_flow(&saving(&source, None))
}

/// The number after the last `=` of a target, or 0.
fn number(target: &str) -> usize {
    target.rsplit('=').next().unwrap().parse().unwrap_or(0)
}

#[test]
fn linked_pages_are_each_taken_once_through_faults_kills_and_growth() {
    let last = Arc::new(AtomicUsize::new(5));
    let end = last.clone();
    let mock = Mock::new(move |request, before| {
        let page = number(request.target());
        let next = format!(
            "Link: <x>; title=\"a, <b>; rel=next\"; rel=prev, <?of=a,b&p={}>;REL=\"last next\"",
            page + 1
        );
        match before {
            2 => hang(),
            4 => reply(503, &[], ""),
            _ if page < end.load(Ordering::Relaxed) => {
                reply(200, &["Link: </>; rel=first", &next], page.to_string())
            }
            _ => reply(200, &[], page.to_string()),
        }
    });
    let scratch = polling(&format!("{}/items", mock.url()), "pages: link");
    scratch.start(&[]).until(|| mock.seen().len() == 3);
    for _ in 0..2 {
        scratch.once().exits(0);
        assert_eq!(scratch.lines("all"), numbers(6));
    }
    last.store(7, Ordering::Relaxed);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("all"), numbers(8));
    assert_eq!(mock.targets()[1], "/items?of=a,b&p=1");
    assert_eq!(mock.targets().iter().filter(|it| it.ends_with("p=1")).count(), 1);
}

#[test]
fn a_cursor_keeps_its_exact_text_and_can_be_set_by_hand() {
    let pages = [r#"{"next":"a&b=c d"}"#, r#"{"next":9007199254740993123456}"#, r#"{"next":null}"#];
    let mock = Mock::new(move |_, before| reply(200, &[], pages[before.min(2)]));
    let cursor = "pages: {cursor: {path: $.next, parameter: at}}";
    let scratch = polling(&format!("{}/?at=start&n=%2C", mock.url()), cursor);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("all"), pages);
    scratch.run(["state", "set", "--yes", "t/take", "position", r#"{"page": "mine"}"#]).exits(0);
    scratch.once().exits(0);
    let asked = [
        "at=start&n=%2C",
        "n=%2C&at=a%26b%3Dc+d",
        "n=%2C&at=9007199254740993123456",
        "at=start&n=%2C",
        "n=%2C&at=mine",
    ];
    assert_eq!(mock.targets(), asked.map(|query| format!("/?{query}")));

    scratch.write("flow.yaml", scratch.read("flow.yaml").replace("/?at=start", "/v2?at=start"));
    assert!(scratch.once().exits(0).stderr.contains("starts at the first page"));
    assert_eq!(mock.targets()[5], "/v2?at=start&n=%2C");
}

#[test]
fn one_page_is_sent_when_it_changes_or_always_from_the_start() {
    let answer = |request: &super::wire::Message, before: usize| match (
        before / 2,
        request.header("if-none-match"),
    ) {
        (0, Some("\"0\"")) => reply(304, &[], ""),
        (0, _) => reply(200, &["ETag: \"0\""], "0"),
        (version, _) => reply(200, &[], version.min(2).to_string()),
    };
    let mock = Mock::new(answer);
    let scratch = polling(&mock.url(), "");
    scratch.write(
        "flow.yaml",
        scratch.read("flow.yaml").replace("PollHTTP,", "PollHTTP, schedule: {every: 10ms},"),
    );
    scratch.start(&[]).until(|| mock.seen().len() > 8 && scratch.lines("all").len() >= 3);
    assert_eq!(scratch.lines("all"), numbers(3));
    assert_eq!(mock.seen()[1].header("if-none-match"), Some("\"0\""));

    let scratch = polling(&Mock::new(answer).url(), "from_start: true");
    (0..2).for_each(|_| drop(scratch.once().exits(0)));
    assert_eq!(scratch.lines("all"), ["0", "0"]);
}

#[test]
fn a_next_page_on_another_server_gets_no_credentials() {
    let other = Mock::new(|_, _| reply(200, &[], "{}"));
    let page = json!({"next": other.url()}).to_string();
    let first = Mock::new(move |_, _| reply(200, &[], &page));
    polling(&first.url(), "token: t0ken, pages: {url: $.next}").once().exits(0);
    assert_eq!(first.seen()[0].header("authorization"), Some("Bearer t0ken"));
    assert_eq!(other.seen()[0].header("authorization"), None);
}

#[test]
fn a_refusal_a_circle_and_a_page_that_is_not_json_are_named() {
    type Answer = fn(usize) -> Vec<u8>;
    let cases: [(Answer, _); 4] = [
        (|_| reply(401, &[], "who?"), "401 Unauthorized: who?"),
        (|before| reply(200, &[], json!({"next": before % 3}).to_string()), "in a circle"),
        (|_| reply(200, &[], "<html>"), "JSON"),
        (|_| reply(200, &[], r#"{"next": {}}"#), "`$.next` is not text or a number"),
    ];
    for (answer, cause) in cases {
        let mock = Mock::new(move |_, before| answer(before));
        let scratch = polling(&mock.url(), "pages: {cursor: {path: $.next, parameter: at}}");
        let said = scratch.once().exits(1);
        assert!((said.stdout + &said.stderr).contains(cause), "{cause}: {}", said.stderr);
    }
}

#[test]
fn the_example_posts_each_failed_payment_once() {
    let count = Arc::new(AtomicUsize::new(5));
    let events = count.clone();
    let api = Mock::new(move |request, _| {
        let after = request.target().split_once("after=").map_or(0, |(_, id)| id.parse().unwrap());
        let count = events.load(Ordering::Relaxed);
        let event =
            |id: usize| json!({"id": id, "type": (["payment.made", "payment.failed"][id % 2])});
        let data = Vec::from_iter((after + 1..=count).take(2).map(event));
        reply(200, &[], json!({"data": data, "has_more": after + 2 < count}).to_string())
    });
    let (hook, scratch) = (Mock::new(|_, _| reply(204, &[], "")), Scratch::new());
    let flow = repo("flows/poll-api.yaml");
    let (api_url, hook_url) = (format!("api={}", api.url()), format!("hook={}/T1/B2", hook.url()));
    for now in [5, 5, 8] {
        count.store(now, Ordering::Relaxed);
        let args = ["-p", &api_url, "-p", &hook_url, "-p", "token=t0ken"];
        scratch.run(["run", "--once", flow.to_str().unwrap()].iter().chain(&args)).exits(0);
    }
    let posts = hook.seen();
    assert_eq!(
        Vec::from_iter(posts.iter().filter_map(|it| it.header("idempotency-key"))),
        ["1", "3", "5", "7"]
    );
    assert_eq!(scratch.verified(), ["extract", "route", "split"]);
}

#[test]
fn a_feed_that_always_gives_a_new_cursor_ends_each_poll_and_keeps_its_place() {
    for more in ["", ", more: $.has_more", ", more: $.nothing", ", more: $.count"] {
        let mock = Mock::new(|request, before| {
            assert!(before < 100);
            let asked = number(request.target());
            let value = if asked == 7 { json!(["late"]) } else { json!([]) };
            let page = json!({"value": value, "next": asked + 1, "nothing": null, "count": 0});
            reply(200, &[], page.to_string())
        });
        let pages = format!("pages: {{cursor: {{path: $.next, parameter: at{more}}}}}");
        let scratch = polling(&mock.url(), &pages);
        let runs = if more.is_empty() { 2 } else { 9 };
        (0..runs).for_each(|_| drop(scratch.once().exits(0)));
        let late = r#"{"value":["late"],"next":8,"nothing":null,"count":0}"#;
        assert_eq!(scratch.lines("all"), [late], "{more}");
    }
}

#[test]
fn a_scroll_is_read_to_its_end_also_after_a_kill_and_again_for_new_items() {
    for killed_at in 1..=4 {
        let (count, at) = (Arc::new(AtomicUsize::new(7)), AtomicUsize::new(0));
        let total = count.clone();
        let mock = Mock::new(move |request, before| {
            if !request.target().contains("scroll=") {
                at.store(0, Ordering::Relaxed);
            }
            let start = at.fetch_add(2, Ordering::Relaxed);
            let items = Vec::from_iter((start..total.load(Ordering::Relaxed)).take(2));
            let page = json!({"scroll": "s1", "items": items}).to_string();
            if before == killed_at { hang() } else { reply(200, &[], page) }
        });
        let scratch = polling(&mock.url(), "pages: {cursor: {path: $.scroll, parameter: scroll}}");
        scratch.start(&[]).until(|| mock.seen().len() > killed_at);
        for now in [7, 7, 10] {
            count.store(now, Ordering::Relaxed);
            scratch.once().exits(0);
            assert_eq!(
                super::items::sorted(&scratch),
                Vec::from_iter(0..now as u64),
                "{killed_at}"
            );
        }
    }
}
