//! What the API answers and does.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{DEAD, FLOW, PARKED, listen, run, settled};
use crate::running::numbers;
use crate::support::Scratch;

fn indexes(page: &Value) -> Vec<&str> {
    let all = page["flowfiles"].as_array().unwrap().iter();
    all.map(|it| it["attributes"]["generate.index"].as_str().unwrap()).collect()
}

#[test]
fn a_selection_stands_for_only_the_flowfiles_that_it_counted() {
    let scratch = Scratch::new();
    let (_engine, client) = settled(&scratch);
    let select = |filter: &str| {
        client.post("/api/queue/select", json!({"queue": DEAD, "where": filter})).json()
    };
    assert_eq!(select("${generate.index:gt(9)}"), json!({"count": 0, "selection": null}));
    let counted = select("${generate.index:mod(2):equals(0)}");
    assert_eq!(counted["count"], 2);
    // These match too, and some are older than those that were counted.
    client.post("/api/queue/move", json!({"queue": PARKED, "to": DEAD})).json();
    let purge = |queue: &str, selection: &serde_json::Value| {
        client.post(
            "/api/queue/purge",
            json!({"queue": queue, "selection": selection, "confirm": true}),
        )
    };
    purge(DEAD, &json!(null)).fails(400, "selection");
    purge(PARKED, &counted["selection"]).fails(400, "count again");
    assert_eq!(purge(DEAD, &counted["selection"]).json()["count"], 2);
    assert_eq!(scratch.count(DEAD), 31);
}

#[test]
fn status_and_flows_describe_what_runs_and_follow_reloads() {
    let scratch = Scratch::new();
    let (mut engine, client) = settled(&scratch);
    let status = client.get("/api/status").json();
    assert_eq!(status["queues"], scratch.status()["queues"]);
    assert_eq!(
        (&status["processors"][3]["taken"], &status["dead_letters"]),
        (&3.into(), &3.into())
    );

    let flow = || client.get("/api/flows").json()["flows"][0].take();
    let before = flow();
    assert_eq!(before["connections"][0]["back_pressure"]["count"], 30);
    let attributes = before["connections"][2]["attributes"].as_array().unwrap();
    assert!(attributes.iter().any(|it| it["name"] == "total" && it["set_by"] == json!(["parse"])));
    assert_eq!(before["layout"]["nodes"].as_array().unwrap().len(), 5);

    scratch.flow(&FLOW.replace("default: hunter2", "defualt: x, default: hunter2"));
    let findings = || client.get("/api/status").json()["reloads"]["findings"].to_string();
    engine.until(|| findings().contains("defualt"));
    assert_eq!(flow(), before);
    for path in ["/api/status", "/api/flows", "/api/state", "/metrics"] {
        assert!(!client.get(path).text().contains("hunter2"), "{path} shows a secret");
    }
    scratch.flow(&FLOW.replace("Discard", "Hold"));
    engine.until(|| flow()["processors"][4]["type"] == "Hold" && findings() == "{}");
    assert_ne!(flow()["version"], before["version"]);
}

#[test]
fn a_queue_is_listed_in_pages_and_by_filter() {
    let scratch = Scratch::new();
    let (_engine, client) = settled(&scratch);
    let list = |query: &str| client.get(&format!("/api/queue?queue={PARKED}&{query}"));
    let (first, last) = (list("limit=20").json(), list("limit=10&offset=20").json());
    assert_eq!([indexes(&first), indexes(&last)].concat(), numbers(30));
    assert_eq!((&first["next"], &last["next"]), (&20.into(), &Value::Null));
    let condition = utf8_percent_encode("${generate.index:endsWith('7')}", NON_ALPHANUMERIC);
    assert_eq!(indexes(&list(&format!("where={condition}")).json()), ["7", "17", "27"]);
    assert_eq!(indexes(&list(&format!("id={}", last["flowfiles"][1]["id"])).json()), ["21"]);

    list("limit=1001").fails(400, "`limit`");
    list("offset=-1").fails(400, "offset");
    list("wehre=x").fails(400, "wehre");
    list("where=x").fails(400, "expression");
    client.get("/api/queue?queue=t/make.success:prak").fails(400, "did you mean");
    client.get("/api/queeu").fails(404, "nothing");
}

#[test]
fn content_is_streamed_as_it_is_and_damage_is_never_served() {
    let scratch = Scratch::with_flow(
        "processors:
  read: {type: GetFile, properties: {directory: in, min_age: 0s}}
  park: {type: Hold}
connections: [{from: read, to: park}]",
    );
    let bytes: Vec<u8> = (0..3_000_000_u32).map(|at| (at % 251) as u8).collect();
    scratch.write("in/page.html", &bytes);
    let (mut engine, client) = listen(&scratch, &mut run(&scratch));
    let queue = "t/read.success:park";
    engine.until(|| scratch.count(queue) == 1);
    let id = client.get(&format!("/api/queue?queue={queue}")).json()["flowfiles"][0]["id"].take();
    let path = format!("/api/queue/content?queue={queue}&id={id}");
    let whole = client.get(&path);
    assert!(whole.body == bytes);
    assert!(whole.head.contains("application/octet-stream") && whole.head.contains("attachment"));
    assert_eq!(client.get(&format!("{path}&limit=5")).body, [0, 1, 2, 3, 4]);
    client.get(&format!("{path}999")).fails(404, "holds no FlowFile");

    let file = format!(".flowfile/content/{}", scratch.files(".flowfile/content")[0]);
    let mut stored = std::fs::read(scratch.path().join(&file)).unwrap();
    stored[2_500_000] ^= 1;
    scratch.write(&file, &stored);
    let cut = client.get(&path);
    assert!(cut.head.contains("content-length: 3000000") && cut.body.len() <= 2_500_000);
    assert!(bytes.starts_with(&cut.body));
    stored[1000] ^= 1;
    scratch.write(&file, &stored);
    client.get(&path).fails(500, ".data");
}

#[test]
fn dead_letters_are_requeued_and_moved() {
    let scratch = Scratch::new();
    let (mut engine, client) = settled(&scratch);
    let letters = client.get(&format!("/api/queue?queue={DEAD}")).json()["flowfiles"].take();
    assert_eq!(letters[0]["attributes"]["error.processor"], "parse");
    let one = json!({"queue": DEAD, "ids": [letters[0]["uuid"]], "to": PARKED});
    assert_eq!(client.post("/api/queue/move", one).json(), json!({"count": 1, "to": PARKED}));

    let parse = "EvaluateJsonPath, properties: {attributes: {total: $.total}}";
    scratch.flow(&FLOW.replace(parse, "UpdateAttribute, properties: {set: {total: '0'}}"));
    engine.until_logged("reloaded t");
    assert_eq!(client.post("/api/queue/requeue", json!({"queue": DEAD})).json()["count"], 2);
    engine.until(|| client.get("/api/status").json()["processors"][4]["taken"] == 2);
    assert_eq!((scratch.count(DEAD), scratch.count(PARKED)), (0, 31));
}

#[test]
fn nothing_is_destroyed_without_a_confirmation_or_by_a_slip() {
    let scratch = Scratch::new();
    let (_engine, client) = settled(&scratch);
    let purge = |body| client.post("/api/queue/purge", body);
    purge(json!({"queue": DEAD})).fails(409, "3 FlowFiles");
    purge(json!({"queue": DEAD, "confirm": "false"})).fails(400, "confirm");
    purge(json!({"queue": DEAD, "id": 1, "confirm": true})).fails(400, "unknown field `id`");
    purge(json!({"queue": DEAD, "ids": [], "confirm": true})).fails(400, "`ids` is empty");
    purge(json!({"queue": DEAD, "ids": null, "confirm": true})).fails(400, "ids");
    purge(json!({"queue": DEAD, "where": null, "confirm": true})).fails(400, "where");
    purge(json!({"queue": DEAD, "where": "", "confirm": true})).fails(400, "expression");
    purge(json!({"queue": DEAD, "to": PARKED, "confirm": true})).fails(400, "`to`");
    client.get("/api/queue/purge").fails(405, "method");
    assert_eq!(scratch.count(DEAD), 3);
    let first = json!({"queue": DEAD, "where": "${generate.index:equals(0)}", "confirm": true});
    assert_eq!(purge(first).json()["count"], 1);
    assert_eq!(scratch.count(DEAD), 2);

    let state = || client.get("/api/state?processor=t/bad").json()["state"].take();
    let before = state();
    let mut set = json!({"processor": "t/bad", "key": before[0]["key"], "value": 77});
    client.post("/api/state/set", set.clone()).fails(409, "confirm");
    client.post("/api/state/reset", json!({"processor": "t/bad"})).fails(409, "confirm");
    assert_eq!(state(), before);
    set["confirm"] = true.into();
    assert_eq!(client.post("/api/state/set", set).json()["count"], 1);
    assert_eq!(state()[0]["value"], 77);
    let reset = json!({"processor": "t/make", "confirm": true});
    assert_eq!(client.post("/api/state/reset", reset).json()["count"], 1);
}

#[test]
fn a_flowfile_is_found_traced_and_replayed() {
    let scratch = Scratch::new();
    let (mut engine, client) = settled(&scratch);
    let found = client.get("/api/history?attribute=generate.index=17").json();
    assert_eq!((indexes(&found), &found["more"]), (vec!["17"], &false.into()));
    assert_eq!(client.get("/api/history?attribute=generate.index=1&limit=1").json()["more"], true);
    client.get("/api/history?attribute=generate.index").fails(400, "NAME=VALUE");

    let id = client.get(&format!("/api/queue?queue={DEAD}")).json()["flowfiles"][0]["id"].take();
    let lineage = client.get(&format!("/api/lineage?id={id}")).json();
    assert_eq!(lineage, scratch.run(["lineage", "--json", &id.to_string()]).exits(0).json());
    assert_eq!(lineage["flowfiles"][0]["waiting_in"], DEAD);

    client.post("/api/replay", json!({"id": id, "at": "prase"})).fails(400, "did you mean");
    let copy = client.post("/api/replay", json!({"id": id, "at": "parse"})).json();
    assert_eq!(copy["to"], "t/bad.success:parse");
    engine.until(|| scratch.count(DEAD) == 4);
}
