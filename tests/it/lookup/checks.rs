//! What the checker and flow tests make of a lookup.

use super::{JSONL, flow};
use crate::support::Scratch;

const SERVICE: &str = "db: {type: Database, properties: {url: 'sqlite:none.db'}}";
const FILE: &str = "file: t.csv, file_reader: {format: csv}";
const BY: &str = "key: '${.k}', column: id";
const URL: &str = "url: 'https://api.example.com/${.k}'";

#[test]
fn the_reference_offers_no_property_that_is_always_refused() {
    let reference = Scratch::new().run(["processors", "LookupRecord"]).exits(0).stdout;
    assert!(reference.contains("max_requests") && !reference.contains("response_headers"));
}

#[test]
fn properties_that_do_not_make_one_table_are_refused() {
    let cases = [
        (BY.to_owned(), "needs a table"),
        (format!("{BY}, {FILE}, {URL}"), "takes one table"),
        (format!("{BY}, file: t.csv"), "needs `file_reader`"),
        (format!("{BY}, table: t"), "needs `service`"),
        (format!("{BY}, service: db"), "needs `table`"),
        (format!("{BY}, service: db, table: 't_${{.k}}'"), "a step reads one table"),
        ("service: db, table: t, column: id".into(), "needs `key`"),
        (format!("{FILE}, key: '${{.k}}'"), "needs `column`"),
        (format!("{BY}, {FILE}, cache: {{max_age: 1m}}"), "`cache` does nothing"),
        (format!("{BY}, {FILE}, row: $.data"), "`row` does nothing"),
        (format!("{URL}, key: '${{.k}}'"), "the expressions in `url` are the key"),
        (format!("{URL}, cache: {{max_size: 1 MB}}"), "needs `max_age`"),
        (format!("{URL}, response_headers: {{a: ETag}}"), "takes no `response_headers`"),
        (format!("{URL}, max_requests: 0"), "at least 1"),
        ("url: 'https://api.example.com/'".into(), "the same for every record"),
        ("url: 'https://${.k}/', username: me".into(), "credentials to any server"),
    ];
    for (properties, words) in cases {
        let scratch =
            Scratch::with_flow(&flow(SERVICE, &format!("{JSONL}, add: [v], {properties}")));
        let output = scratch.run(["validate", "flow.yaml"]).exits(1);
        let printed = output.stdout + &output.stderr;
        assert!(printed.contains(words), "{properties}: {printed}");
    }
}

#[test]
fn a_misspelt_field_in_the_url_is_found() {
    let reader = "reader: {format: jsonl, fields: {id: int}, other_fields: reject}";
    let properties = format!("{reader}, writer: {{format: jsonl}}, add: [v], {URL}");
    let output = Scratch::with_flow(&flow("", &properties)).run(["validate", "flow.yaml"]).exits(1);
    assert!((output.stdout + &output.stderr).contains("`k`"));
}

#[test]
fn a_flow_test_takes_one_reply_for_each_distinct_key() {
    let tests = r#"
flow: flow.yaml
tests:
  - name: rows, a miss and a bad reply
    given:
      read: [{content: "{\"k\":1}\n{\"k\":2}\n{\"k\":1}\n"}, {json: {k: 1}}, {json: {k: 3}}]
    mock:
      look: [{json: {v: one}}, {}, {content: oops}]
    expect:
      success:
        - content: "{\"k\":1,\"v\":\"one\"}\n{\"k\":1,\"v\":\"one\"}\n"
        - json: {k: 1, v: one}
      unmatched: [{json: {k: 2}}]
      invalid: [{error: not JSON}]
  - name: an error, and no reply left
    given:
      read: [{json: {k: 1}}, {json: {k: 2}}, {json: {k: 3}}]
    mock:
      look: [{json: {v: one}}, {error: down}]
    expect:
      success: [{json: {k: 1, v: one}}]
      why: [{error: down}, {error: no reply left for call 3}]
"#;
    for (services, table) in [("", URL.into()), (SERVICE, format!("service: db, table: t, {BY}"))] {
        let scratch = Scratch::with_flow(&flow(services, &format!("{JSONL}, add: [v], {table}")));
        scratch.write("flow.test.yaml", tests);
        scratch.run(["test", "flow.test.yaml"]).exits(0);
    }
}

#[test]
fn only_a_build_without_mysql_refuses_to_start() {
    let service = "db: {type: Database, properties: {url: 'mysql://me@127.0.0.1:PORT/main'}}";
    let service = service.replace("PORT", &crate::servers::free_port().to_string());
    let scratch = Scratch::with_flow(&flow(
        &service,
        &format!("{JSONL}, add: [v], service: db, table: t, {BY}"),
    ));
    std::fs::create_dir(scratch.path().join("in")).unwrap();
    let output = scratch.once();
    assert_eq!(
        output.stderr.contains("--features"),
        cfg!(not(feature = "mysql")),
        "{}",
        output.stderr
    );
    assert_eq!(output.code == Some(0), cfg!(feature = "mysql"));
}
