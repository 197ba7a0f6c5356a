//! The position of PollHTTP belongs to the listing that it was read from.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::items::{AFTER_ID, Api, BY_ID, saved, sorted};
use super::mock::{Mock, reply};
use super::poll::polling;
use super::saving;
use crate::support::Scratch;

#[test]
fn another_server_is_read_from_its_start_and_the_first_is_not_read_again() {
    for kind in ["string", "secret"] {
        let (one, _) = Api { count: 3, ..Api::default() }.serve();
        let (other, _) = Api { count: 4, ..Api::default() }.serve();
        let source = format!("{{type: PollHTTP, properties: {{url: '#{{url}}', {AFTER_ID}}}}}");
        let flow = format!("parameters: {{url: {{type: {kind}}}}}{}", saving(&source, None));
        let scratch = Scratch::with_flow(&flow);
        let same = |user| one.url().replace("127.0.0.1", &format!("{user}@localhost"));
        for url in
            [one.url(), other.url(), same("ann:first-word"), other.url(), same("ann:next-word")]
        {
            scratch
                .run(["run", "--once", "flow.yaml", "-p", &format!("url={url}/events")])
                .exits(0);
        }
        assert_eq!(saved(&scratch), [1, 2, 3, 1, 2, 3, 4], "{kind}");
        assert!(!scratch.run(["state", "show"]).exits(0).stdout.contains("-word"));
    }
}

fn set_position(scratch: &Scratch, position: serde_json::Value) {
    scratch.run(["state", "set", "--yes", "t/take", "position", &position.to_string()]).exits(0);
}

/// A store in which the source has its state, and has sent nothing.
fn unused(url: &str, more: &str) -> Scratch {
    let scratch = polling(url, more);
    scratch.once().exits(0);
    scratch.run(["state", "reset", "--yes", "t/take"]).exits(0);
    scratch
}

#[test]
fn a_cursor_without_keys_goes_on_with_nothing_sent_again() {
    for (more, is_newest_first) in [("", true), ("", false), (BY_ID, true), (BY_ID, false)] {
        let (mock, api) = Api { is_newest_first, ..Api::default() }.serve();
        let scratch = unused(&mock.url(), &format!("{AFTER_ID}, {more}"));
        let (of, page) = (mock.url() + " by cursor", if is_newest_first { "1" } else { "5" });
        set_position(&scratch, json!({"of": of, "page": page, "sent": null, "etag": null}));
        for count in [if is_newest_first { 5 } else { 6 }, 8, 11] {
            api.lock().unwrap().count = count;
            scratch.once().exits(0);
            assert_eq!(sorted(&scratch), Vec::from_iter(6..=count), "{more} {is_newest_first}");
        }
    }
}

#[test]
fn a_last_page_without_keys_brings_only_what_it_has_gained() {
    let mock = Mock::new(|request, before| match request.target() {
        _ if before == 0 => reply(204, &[], ""),
        "/" => reply(200, &["Link: </2>; rel=next"], "[1, 2, 3]"),
        _ => reply(200, &[], "[4, 5, 6]"),
    });
    let scratch = unused(&mock.url(), "pages: link");
    let sent = BASE64_STANDARD_NO_PAD.encode(Sha256::digest("[4, 5]"));
    set_position(
        &scratch,
        json!({"of": mock.url(), "page": mock.url() + "/2", "sent": sent, "etag": null}),
    );
    (0..2).for_each(|_| drop(scratch.once().exits(0)));
    assert_eq!(scratch.lines("all"), ["[6]"]);
}

#[test]
fn a_flow_that_gains_items_and_id_misses_and_repeats_nothing() {
    for way in [AFTER_ID, "pages: link"] {
        let (mock, api) = Api { count: 5, is_newest_first: true, ..Api::default() }.serve();
        let scratch = polling(&mock.url(), way);
        scratch.once().exits(0);
        api.lock().unwrap().count = 8;
        scratch.write(
            "flow.yaml",
            scratch.read("flow.yaml").replace("pages:", &format!("{BY_ID}, pages:")),
        );
        scratch.once().exits(0);
        assert_eq!(sorted(&scratch), Vec::from_iter(1..=8), "{way}");
    }
}
