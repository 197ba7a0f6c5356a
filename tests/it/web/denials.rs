//! A 401 or a 403 makes the queue wait if it is for the flow's credentials, and not if it is for one
//! FlowFile.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::invoke::{calling, once};
use super::mock::{Mock, reply};
use super::poll::polling;
use super::wire::Message;
use crate::running::numbers;
use crate::support::Scratch;

/// Of the FlowFile, from the path or else the content.
fn number(request: &Message) -> String {
    request
        .target()
        .split('?')
        .next()
        .unwrap()
        .strip_prefix("/n/")
        .map_or(request.text(), Into::into)
}

#[test]
fn the_queue_waits_while_the_flows_credentials_are_refused() {
    let cases = [
        (401, "method: POST, url: 'URL', token: t0ken"),
        (403, "method: POST, url: 'URL?api_key=k'"),
        (401, "url: 'URL/n/${generate.index}', headers: {X-Api-Key: k}"),
        (403, "url: 'URL/n/${generate.index}', username: ann"),
        (403, "method: PUT, url: 'URL/n/${generate.index}', token: t0ken"),
    ];
    for (status, properties) in cases {
        let is_mended = Arc::new(AtomicBool::new(false));
        let is_good = is_mended.clone();
        let mock =
            Mock::new(move |request, before| match before < 2 || is_good.load(Ordering::Relaxed) {
                true => reply(200, &[], number(request)),
                false => reply(status, &[], "key revoked"),
            });
        let retry = "retry: {attempts: 2, backoff: 1ms, max_backoff: 5ms}";
        let call = format!("{retry}, properties: {{{}}}", properties.replace("URL", &mock.url()));
        let scratch = Scratch::with_flow(&calling(6, "", &call));
        let mut engine = scratch.start(&[]);
        engine.until(|| mock.seen().len() > 30 || scratch.has("failed"));
        assert!(!scratch.has("failed"), "{properties}");
        engine.until(|| scratch.status().to_string().contains("key revoked"));
        is_mended.store(true, Ordering::Relaxed);
        engine.until(|| scratch.lines("all").len() == 6);
        assert_eq!((scratch.lines("all"), scratch.has("failed")), (numbers(6), false));
    }
}

#[test]
fn credentials_that_become_good_just_after_a_refusal_fail_no_flowfile() {
    let mock = Mock::new(|request, before| match before {
        2 => reply(403, &[], "key revoked"),
        _ => reply(200, &[], number(request)),
    });
    let url = format!("{}/n/${{generate.index}}", mock.url());
    let scratch = once(4, "", &format!("properties: {{url: '{url}', token: t0ken}}"));
    assert_eq!((scratch.lines("all"), scratch.has("failed")), (numbers(4), false));
}

#[test]
fn a_refusal_of_one_flowfile_holds_up_no_other() {
    let by_path = "url: 'URL/n/${generate.index}', token: t0ken";
    let cases = [
        (403, by_path.into(), "0125"),
        (403, by_path.into(), "45"),
        (403, format!("method: PUT, {by_path}"), "015"),
        (401, format!("method: PUT, {by_path}"), "03"),
        (403, "method: POST, url: 'URL', token: t0ken".into(), "12"),
        (401, "method: POST, url: 'URL', headers: {Authorization: '${uuid}'}".into(), "012345"),
    ];
    for (status, properties, refused) in cases {
        let mock = Mock::new(move |request, _| {
            reply(
                if refused.contains(&number(request)) { status } else { 200 },
                &[],
                number(request),
            )
        });
        let properties = properties.replace("URL", &mock.url());
        let scratch =
            once(6, "", &format!("retry: {{backoff: 1ms}}, properties: {{{properties}}}"));
        let taken = numbers(6).into_iter().filter(|number| !refused.contains(number));
        assert_eq!(scratch.lines("all"), Vec::from_iter(taken), "{properties}");
        let failed = scratch.lines("failed");
        assert_eq!(String::from_iter(failed.iter().map(|line| &line[4..5])), refused);
    }
}

#[test]
fn a_403_for_a_limit_on_the_rate_is_a_transient_error() {
    let mock = Mock::new(|_, before| match before {
        0 => reply(403, &["X-RateLimit-Remaining: 0"], ""),
        _ => reply(200, &[], "done"),
    });
    assert_eq!(
        once(1, "", &format!("properties: {{url: '{}'}}", mock.url())).lines("all"),
        ["done"]
    );
}

#[test]
fn a_poll_waits_while_its_token_is_refused() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let is_good = is_mended.clone();
    let mock = Mock::new(move |_, _| match is_good.load(Ordering::Relaxed) {
        true => reply(200, &[], "page"),
        false => reply(401, &[], "key revoked"),
    });
    let scratch = polling(&mock.url(), "token: t0ken");
    let mut engine = scratch.start(&[]);
    engine.until_logged("key revoked");
    engine.until(|| scratch.status().to_string().contains("key revoked"));
    is_mended.store(true, Ordering::Relaxed);
    engine.until(|| scratch.lines("all") == ["page"]);
}
