//! A credential that is handed down, or comes from a file of parameters, is neither shown nor stored.

use crate::support::Scratch;

const CALL: &str = "parameters:
  token: {type: secret, default: none}
  password: {default: none}
  url: {default: 'http://127.0.0.1:1'}
  headers: {type: map, default: {}}
  header: {default: none}
  retries: {type: int, default: 1}
services:
  db: {type: Database, properties: {url: 'postgres://me@127.0.0.1:1/db', password: '#{password}'}}
processors:
  make: {type: GenerateFlowFile, properties: {count: 1}}
  route: {type: RouteOnAttribute, drop: [unmatched], properties: {routes: {never: '${fileSize:lt(0)}'}}}
  one: {type: InvokeHTTP, drop: [success], properties: {url: '#{url}', headers: '#{headers}'}}
  two: {type: InvokeHTTP, drop: [success], properties: {url: '#{url}', headers: {A: '#{token}', B: '#{header}', C: '#{retries}'}}}
  sql: {type: ExecuteSQL, drop: [success], properties: {service: db, sql: select 1}}
connections:
  - {from: make, to: route}
  - {from: route.never, to: one}
  - {from: route.never, to: two}
  - {from: route.never, to: sql}
";

const OUTER: &str =
    "{text: {default: x}, secret: {type: secret, default: x}, map: {type: map, default: {}}}";

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|it| it == text.as_bytes())
}

#[test]
fn the_store_keeps_no_credential_and_the_stored_flow_still_verifies() {
    for (with, params) in [
        ("{token: hunter2}", ""),
        ("{token: '#{secret}'}", "secret: hunter2"),
        ("{token: 'Bearer #{text}'}", "text: hunter2"),
        ("{password: hunter2}", ""),
        ("{password: '#{text}'}", "text: hunter2"),
        ("{url: 'http://me:hunter2@127.0.0.1:1'}", ""),
        ("{url: 'http://me:#{text}@127.0.0.1:1'}", "text: hunter2"),
        ("{url: '#{text}'}", "text: 'http://127.0.0.1:1/?token=hunter2'"),
        ("{header: hunter2, retries: 2}", ""),
        ("{header: '#{text}'}", "text: hunter2"),
        ("{headers: {Authorization: hunter2}}", ""),
        ("{headers: {Authorization: 'Bearer #{secret}'}}", "secret: hunter2"),
        ("{headers: {Authorization: '#{text}'}}", "text: hunter2"),
        ("{headers: '#{map}'}", "map: {Authorization: hunter2}"),
        ("'#{map}'", "map: {token: hunter2}"),
        ("'#{map}'", "map: {header: hunter2}"),
    ] {
        let call = format!("{{use: parts/call.yaml, with: {with}}}");
        let scratch =
            Scratch::with_flow(&format!("parameters: {OUTER}\nprocessors: {{call: {call}}}"));
        scratch.part("call", CALL);
        scratch.write("prod.yaml", params);
        let ran = scratch.run(["run", "--once", "flow.yaml", "--params", "prod.yaml"]).exits(0);
        assert!(!ran.stderr.contains("hunter2"), "{with}: {}", ran.stderr);
        let stored = scratch.files(".flowfile").into_iter();
        let stored =
            stored.flat_map(|it| std::fs::read(scratch.path().join(".flowfile").join(it)).unwrap());
        let stored: Vec<u8> = stored.collect();
        assert!(holds(&stored, "parts/call.yaml") && !holds(&stored, "hunter2"), "{with}");
        assert_eq!(
            scratch.run(["replay", "--verify", "--json"]).exits(0).json()["same"],
            1,
            "{with}"
        );
    }
}

#[test]
fn a_secret_goes_only_to_a_secret_and_no_finding_shows_one() {
    let scratch = Scratch::new();
    scratch.part("call", CALL);
    for (with, params, expected) in [
        ("{header: '#{secret}'}", "secret: hunter2", "takes no secrets"),
        ("{token: hunter2, retries: many}", "", "is of type int"),
        ("{tokn: hunter2}", "", "did you mean `token`?"),
        ("{}", "{secret: hunter2, text: [a]}", "prod.yaml:1:"),
        ("{}", "secret: 'hunter2", "prod.yaml:1:"),
        ("{}", "secret: *hunter2", "prod.yaml:1:"),
        ("{}", "secret: #{hunter2}", "prod.yaml:1:"),
        ("{}", "map: Bearer hunter2", "must be a map"),
        ("{}", "{secret: a,hunter2}", "has no value"),
        ("{}", "secert: hunter2", "did you mean `secret`?"),
        ("{}", "secret: “hunter2”\nx: y", "prod.yaml:1:"),
    ] {
        scratch.flow(&format!(
            "parameters: {OUTER}\nprocessors: {{call: {{use: parts/call.yaml, with: {with}}}}}"
        ));
        scratch.write("prod.yaml", params);
        let shown = scratch.run(["validate", "flow.yaml", "--params", "prod.yaml"]).exits(1).stdout;
        assert!(shown.contains(expected) && !shown.contains("hunter2"), "{shown}");
    }
}
