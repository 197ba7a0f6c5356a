//! A secret in a URL or a header goes to the server, and nowhere else.

use super::invoke::calling;
use super::mock::{Mock, reply};
use super::wire::{Message, ask};
use super::{assert_nowhere, saving};
use crate::servers::free_port;
use crate::store::purge::assert_gone;
use crate::support::Scratch;

const MARKER: &str = "m4rker";
const PARAMETERS: &str = "parameters: {key: {type: secret}}";

/// The whole head of the request, as a careless server repeats it.
fn echo(request: &Message) -> String {
    format!("{} {:?}", request.line, request.headers)
}

#[test]
fn a_failed_request_shows_its_secrets_in_no_log_attribute_lineage_or_api_reply() {
    let mock = Mock::new(|request, before| match before {
        0 => reply(503, &[], echo(request)),
        1 => reply(200, &[&format!("X-Echo: {}", request.target())], "fine"),
        2 => reply(302, &[&format!("Location: ftp://127.0.0.1{}", request.target())], ""),
        // The limit on what is kept falls inside a secret.
        3 => reply(400, &[], format!("{}{}", "x".repeat(4090), "m4rker+/= ".repeat(9))),
        _ => reply(404, &[], echo(request)),
    });
    let call = format!(
        "properties: {{url: '{}/${{generate.index}}?key=#{{key}}', response_headers: {{echo: X-Echo}}, \
         headers: {{X-Plain: '${{generate.index}}-#{{key}}'}}, username: ann, password: '#{{key}}'}}",
        mock.url()
    );
    let scratch = Scratch::with_flow(&(PARAMETERS.to_owned() + &calling(4, "", &call)));
    let mut command = crate::http::run(&scratch);
    let (mut engine, page) = crate::http::listen(&scratch, command.args(["-p", "key=m4rker+/="]));
    engine.until(|| scratch.lines("failed").len() == 3 && scratch.has("all"));
    let sent = &mock.seen()[0];
    assert_eq!(
        (sent.target(), sent.header("x-plain")),
        ("/0?key=m4rker%2B%2F%3D", Some("0-m4rker+/="))
    );
    assert!(
        scratch.lines("failed")[2]
            .contains("/3?key=#{key} answered 404 Not Found: GET /3?key=<key>")
    );
    let port = page.address.rsplit(':').next().unwrap().parse().unwrap();
    let bearer = format!("Authorization: Bearer {}", page.link.rsplit('=').next().unwrap());
    let mut shown =
        scratch.run(["lineage", "--json", "--attr", "generate.index=0"]).exits(0).stdout;
    assert!(shown.contains("/0?key=#{key}"), "{shown}");
    for path in ["/api/status", "/api/flows"] {
        let answer = ask(port, &format!("GET {path}"), &[&bearer], "");
        assert_eq!(answer.status(), 200);
        shown += &answer.text();
    }
    assert!(!shown.contains(MARKER));
    engine.stop().exits(0);
    assert_nowhere(&scratch, MARKER);
    assert_nowhere(&scratch, sent.header("authorization").unwrap().strip_prefix("Basic ").unwrap());
    scratch.run(["replay", "--verify"]).exits(0);
}

#[test]
fn a_typed_credential_that_the_server_repeats_is_not_kept() {
    let mock = Mock::new(|request, _| reply(404, &[], echo(request)));
    let call = format!(
        "properties: {{url: '{}/?api_key=m4rker1', headers: {{Authorization: Bearer m4rker2}}}}",
        mock.url()
    );
    let scratch = Scratch::with_flow(&calling(1, "", &call));
    let log = scratch.once().exits(0).stderr;
    assert_eq!(mock.targets(), ["/?api_key=m4rker1"]);
    assert!(!(log + &scratch.lines("failed")[0]).contains(MARKER));
    assert_gone(&scratch, MARKER);
}

#[test]
fn a_position_holds_no_typed_credential_and_outlasts_a_new_one() {
    let mock = Mock::new(|_, _| reply(200, &[], "one"));
    let scratch = Scratch::new();
    for key in ["m4rker1", "m4rker2"] {
        let url = format!("{}/?api_key={key}", mock.url());
        scratch.flow(&saving(&format!("{{type: PollHTTP, properties: {{url: '{url}'}}}}"), None));
        scratch.once().exits(0);
    }
    assert_eq!((mock.targets().len(), scratch.lines("all")), (2, vec!["one".to_owned()]));
    assert_gone(&scratch, MARKER);
}

#[test]
fn a_url_that_is_one_secret_is_hidden_when_it_is_wrong_or_down() {
    let call = "retry: {attempts: 1}, properties: {url: '#{key}'}";
    let scratch = Scratch::with_flow(&(PARAMETERS.to_owned() + &calling(1, "", call)));
    let run = |url: &str| scratch.run(["run", "--once", "flow.yaml", "-p", &format!("key={url}")]);
    let wrong = run("hooks/m4rker").exits(1).stderr;
    assert!(wrong.contains("`#{key}` is not a URL") && !wrong.contains(MARKER), "{wrong}");
    run(&format!("http://m4rker:m4rker@127.0.0.1:{}/m4rker", free_port())).exits(0);
    assert!(scratch.read("failed").contains("GET #{key}: Connection refused"));
    assert_nowhere(&scratch, MARKER);
}

#[test]
fn a_saved_link_holds_no_secret_and_takes_up_a_new_one() {
    let mock = Mock::new(|request, _| match request.target().contains("page=2") {
        true => reply(200, &[], "two"),
        false => reply(200, &[&format!("Link: <{}&page=2>; rel=next", request.target())], "one"),
    });
    let source = format!(
        "{{type: PollHTTP, properties: {{url: '{}/?k=#{{key}}', pages: link}}}}",
        mock.url()
    );
    let scratch =
        Scratch::with_flow(&(PARAMETERS.to_owned() + &saving(&source, Some("${http.url}"))));
    for key in ["key=m4rker", "key=m4rker/2"] {
        scratch.run(["run", "--once", "flow.yaml", "-p", key]).exits(0);
    }
    let asked = ["/?k=m4rker", "/?k=m4rker&page=2", "/?k=m4rker%2F2", "/?k=m4rker%2F2&page=2"];
    assert_eq!(mock.targets(), asked);
    assert_eq!(scratch.lines("all").len(), 2);
    assert_nowhere(&scratch, MARKER);
}
