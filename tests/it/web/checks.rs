//! What `validate` says of the processors for HTTP and S3, in any build.

use super::saving;
use crate::support::{Output, Scratch};

pub fn validate(flow: &str) -> Output {
    let scratch = Scratch::with_flow(flow);
    Output::of(scratch.command().env_clear().args(["validate", "flow.yaml"]))
}

/// A flow in which a file goes to `step`, with the secret `key` if that uses it.
fn through(step: &str) -> String {
    let parameters = if step.contains("#{key}") { "key: {type: secret, env: KEY}" } else { "" };
    format!(
        "parameters: {{{parameters}}}
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  step: {step}
connections: [{{from: read, to: step}}]
"
    )
}

fn post(properties: &str) -> String {
    through(&format!("{{type: InvokeHTTP, properties: {{method: POST, {properties}}}}}"))
}

#[track_caller]
pub fn has_one_error(flow: &str, cause: &str) {
    let said = validate(flow).exits(1).stdout;
    assert!(said.contains(cause) && said.matches("error[").count() == 1, "{cause}:\n{said}");
}

#[test]
fn with_no_environment_the_real_error_is_reported_and_the_secret_url_is_listed_as_unchecked() {
    let flow = post("url: '#{key}', headers: {X-Name: '${filename:toUper()}'}");
    has_one_error(&flow, "toUpper");
    assert!(validate(&flow).stdout.contains("`url` needs parameter `key`"));
    let mended = Scratch::with_flow(&flow.replace("toUper", "toUpper"));
    mended.run(["validate", "--deny-warnings", "flow.yaml"]).exits(0);
    let unset = Output::of(mended.command().env_clear().args(["run", "--once", "flow.yaml"]));
    assert!(unset.exits(1).stderr.contains("`key`"));
}

#[test]
fn a_mistake_in_a_request_is_found_before_it_runs() {
    let any_server = "credentials to any server";
    let cases = [
        ("url: example.com/a", "must start with `http://`"),
        ("url: 'http://example.com:port/'", "invalid port"),
        ("url: 'https://example.com/${missing}'", "`missing`"),
        ("url: 'https://example.com/${filename:append(#{key})}'", "cannot stand inside"),
        ("url: '${path}', token: '#{key}'", any_server),
        ("url: 'https://example.com${path}', headers: {X-Key: '#{key}'}", any_server),
        ("url: 'https://${path}.com/?k=#{key}'", any_server),
        ("url: 'https://example.com', headers: {'X Y': a}", "name of a header"),
        ("url: 'https://example.com', headers: {Content-Length: 1}", "follows from the content"),
        ("url: 'https://example.com', token: a, username: b", "only one of"),
        ("url: 'https://example.com', retry_statuses: [200]", "not the status of an error"),
    ];
    for (properties, cause) in cases {
        has_one_error(&post(properties), cause);
    }
    for url in ["https://${filename}.example.com/${path}", "http://localhost:1/?a=${path}"] {
        validate(&post(&format!("url: '{url}', token: '#{{key}}'"))).exits(0);
    }
}

#[test]
fn a_mistake_in_a_listener_is_found_before_it_runs() {
    let listen = |properties: &str, line| {
        saving(&format!("{{type: ListenHTTP, properties: {{{properties}}}}}"), line)
    };
    let cases = [
        ("address: 'http://localhost:80'", "HOST:PORT"),
        ("address: 80, path: events", "must start with `/`"),
        ("address: 80, origins: [example.com]", "a scheme and a host"),
        ("address: 80, tls: {cert: a.pem}", "`cert` and `key`"),
        ("address: 80, token: a, headers: {who: authorization}", "holds the token"),
    ];
    for (properties, cause) in cases {
        has_one_error(&listen(properties, None), cause);
    }
    has_one_error(
        &listen("address: 80, headers: {n: X-N}", Some("${n}")),
        "maybe-missing-attribute",
    );
}

#[test]
fn a_mistake_in_a_bucket_is_found_before_it_runs() {
    let put = |service: &str, more: &str| {
        let step = through(&format!("{{type: PutS3Object, properties: {{service: b, {more}}}}}"));
        format!("{step}services: {{b: {{type: S3, properties: {{{service}}}}}}}\n")
    };
    let whole = "bucket: b, access_key: a, secret_key: s";
    has_one_error(&put("bucket: b", ""), "needs `access_key` and `secret_key`");
    has_one_error(&put(&whole.replace("bucket: b", "bucket: s3://b/c"), ""), "name of a bucket");
    has_one_error(&put(&format!("{whole}, endpoint: 'localhost:9000'"), ""), "`endpoint` must be");
    has_one_error(&put(whole, "key: '/${filename}'"), "`key` cannot be used");
    has_one_error(&put(whole, "part_size: 1 MB"), "`5 MiB`");
    validate(&put(whole, "key: 'a/${filename}'")).exits(0);
}
