//! `status`, the metrics and lineage.

use serde_json::json;

use super::{assert_has, partners, printed, refuses};
use crate::http::{listen, run};
use crate::servers::free_port;
use crate::support::Scratch;

/// The name and the count on each line of the table.
fn rows(status: &str) -> Vec<String> {
    let lines = status.lines().skip(1).take_while(|line| !line.is_empty());
    lines.map(|line| Vec::from_iter(line.split_whitespace().take(2)).join(" ")).collect()
}

#[test]
fn twelve_instances_are_twelve_lines() {
    let names: Vec<_> = (10..22).map(|number| format!("p{number}")).collect();
    let scratch = partners(&Vec::from_iter(names.iter().map(String::as_str)));
    scratch.write("flow.yaml", scratch.read("flow.yaml").replace("Hold", "Discard"));
    scratch.once().exits(0);
    let status = printed(&scratch, "status");
    assert_eq!(rows(&status), Vec::from_iter(names.iter().map(|name| format!("t/{name} 2"))));
    assert_has(&status, &["24 FlowFiles queued", "add --open p10 or --open-all"]);
    let all = printed(&scratch, "status --open-all");
    assert_eq!(rows(&all).len(), 12 * 7);
    assert!(!all.contains("instance"), "{all}");
}

#[test]
fn an_instance_opens_level_by_level_and_shows_its_trouble_while_closed() {
    let scratch = partners(&["acme", "bolt"]);
    scratch.once().exits(3);
    let closed = printed(&scratch, "status");
    assert_eq!(rows(&closed), ["t/acme 2", "t/acme/note.success:save 1", "t/bolt 4"]);
    let trouble = "2 queued, 2 dead letters; the first in t/bolt/check/parse.failure: broken JSON";
    assert_has(&closed, &[trouble, "--open bolt "]);

    let opened = printed(&scratch, "status --open bolt");
    assert_eq!(opened, printed(&scratch, "queue list --open t/bolt"));
    let inside = ["t/bolt/check 2", "t/bolt/note.success:save 0"];
    assert_eq!(rows(&opened)[2..4], inside);
    assert_has(&opened, &["--open bolt/check "]);
    let deeper = rows(&printed(&scratch, "status --open bolt/check"));
    assert!(deeper.contains(&"t/bolt/check/parse.failure 2".into()), "{deeper:?}");
    assert_eq!(deeper[0], "t/acme 2");
    refuses(&scratch, "status --open check", 2, "did you mean `acme/check`?");

    let status = scratch.status();
    assert_eq!(status["queues"].as_array().unwrap().len(), 2 * 7 + 1);
    assert_eq!(
        status["instances"][3],
        json!({
            "name": "t/bolt/check",
            "steps": ["t/bolt/check/mark", "t/bolt/check/parse"],
            "queues": [
                "t/bolt/check/parse.failure",
                "t/bolt/check/parse.success:bolt/check/mark",
                "t/bolt/tag.success:bolt/check/parse",
            ],
            "queued": 0, "dead_letters": 2, "parked": 0,
            "bytes": 8, "swapped": 0, "set_aside": 0, "waiting": 0,
        })
    );
}

#[test]
fn a_removed_instance_shows_what_it_left_behind() {
    let scratch = partners(&["acme", "bolt"]);
    scratch.once().exits(3);
    scratch.write("flow.yaml", partners(&["acme"]).read("flow.yaml"));
    scratch.once().exits(0);
    let status = printed(&scratch, "status");
    assert_has(&status, &["2 queued, 2 of them parked, 2 dead letters"]);
    refuses(
        &scratch,
        "queue requeue t/bolt",
        1,
        "no connection of the flow leads to `bolt/check/parse`",
    );
    assert_eq!(scratch.status()["dead_letters"], 2);
}

#[test]
fn an_instance_may_have_the_name_of_a_via_end() {
    let scratch = partners(&["acme"]);
    let intake = scratch.read("intake.yaml").replace("  check:", "  send:");
    scratch.write(
        "intake.yaml",
        intake.replace("to: check", "to: send").replace("check.good", "send.good"),
    );
    scratch.write("inner.yaml", scratch.read("check.yaml"));
    let around = "
version: 1
name: around
inputs: {in: {}}
outputs: {good: {attributes: {total: string}}}
processors: {x: {use: inner.yaml}}
connections: [{from: in, to: x}, {from: x.good, to: good}]";
    scratch.write("check.yaml", around);
    scratch.once().exits(0);
    let steps = json!(["t/acme/send/x/mark", "t/acme/send/x/parse"]);
    assert_eq!(scratch.status()["instances"][2]["steps"], steps);
}

#[test]
fn the_ends_of_a_via_are_in_the_instance_that_holds_its_connection() {
    let services = format!(
        "services: {{bus: {{type: Nats, properties: {{url: 'nats://127.0.0.1:{}'}}}}}}\nprocessors:",
        free_port()
    );
    let scratch = partners(&["acme"]);
    // A step that gathers by key would need `by`.
    let stateless = scratch.read("intake.yaml").replace("once.non-duplicate", "once").replace(
        "DetectDuplicate, drop: [duplicate], properties: {key: '${total}'}",
        "UpdateAttribute, properties: {set: {once: 'yes'}}",
    );
    scratch.write("intake.yaml", stateless);
    for (file, from) in [("flow.yaml", "from: 'acme.rows'"), ("intake.yaml", "from: tag")] {
        let text = scratch.read(file).replace("processors:", &services);
        scratch.write(file, text.replace(from, &format!("via: bus, {from}")));
    }
    let (mut engine, client) = listen(&scratch, &mut run(&scratch));
    engine.until(|| printed(&scratch, "status").contains("waiting after an error"));
    let status = scratch.status();
    let instances = status["instances"].as_array().unwrap();
    assert_eq!(Vec::from_iter(instances.iter().map(|it| &it["name"])), ["t/acme", "t/acme/check"]);
    assert_eq!(instances[0]["steps"].as_array().unwrap().len(), 6 + 2);

    assert_eq!(printed(&scratch, "state reset t/acme --yes"), "Deleted 0 keys.\n");

    let layout = client.get("/api/flows").json()["flows"][0]["layout"].take();
    assert_eq!(layout["boxes"].as_array().unwrap().len(), 3 + 2);
    let labels = layout["edges"].as_array().unwrap().iter().map(|it| &it["label"]);
    assert_eq!(Vec::from_iter(labels.filter(|it| *it != "")), ["raw", "rows"]);
}

#[test]
fn the_metrics_keep_every_step_and_name_its_instance() {
    let scratch = partners(&["bolt"]);
    let (mut engine, client) = listen(&scratch, &mut run(&scratch));
    engine.until(|| scratch.count("t/bolt/check/parse.failure") == 2);
    assert_has(
        &client.get("/metrics").text(),
        &[
            r#"dead_letters{flow="t",processor="bolt/check/parse",sub_flow_instance="bolt/check"} 2"#,
            r#"queue="t/read0.success:bolt/audit",role="connection",sub_flow_instance="bolt"} 2"#,
            r#"dead_letters{flow="t",processor="save"} 0"#,
        ],
    );
    let flow = client.get("/api/flows?open=t/bolt/check").json()["flows"][0].take();
    assert_eq!(flow["instances"][1]["sub_flow"], "check");
    assert_eq!(flow["layout"]["frames"].as_array().unwrap().len(), 2);
    let dead = client.get("/api/queue?queue=t/bolt.failure").json();
    assert_eq!(dead["flowfiles"].as_array().unwrap().len(), 2);
}

#[test]
fn lineage_folds_the_steps_in_an_instance_but_not_one_that_failed() {
    let scratch = partners(&["acme", "bolt"]);
    scratch.once().exits(3);
    let closed = printed(&scratch, "lineage --attr seen=yes");
    assert_eq!(closed.matches("t/acme (instance)").count(), 1, "{closed}");
    assert_has(&closed, &["partner = acme", "checked = yes", "seen = yes", "add --open acme "]);
    assert!(!closed.contains("t/acme/tag"), "{closed}");
    let opened = printed(&scratch, "lineage --attr seen=yes --open acme");
    assert_has(&opened, &["t/acme/tag @", "t/acme/check (instance)", "add --open acme/check "]);
    let all = printed(&scratch, "lineage --attr seen=yes --open-all");
    assert!(all.contains("t/acme/check/mark @") && !all.contains("instance"), "{all}");

    let failed = printed(&scratch, "lineage --attr partner=bolt --limit 1");
    assert_has(&failed, &["t/bolt (instance)", "t/bolt/check/parse @", "failed -> failure"]);
    let json = scratch.run(["lineage", "--attr", "partner=bolt", "--limit", "1", "--json"]).json();
    let steps = json["flowfiles"][0]["steps"].as_array().unwrap();
    let instances = Vec::from_iter(steps.iter().map(|step| step["instance"].as_str()));
    assert_eq!(instances, [None, Some("t/bolt"), Some("t/bolt/check")]);
}

#[test]
fn a_flow_without_sub_flows_says_nothing_of_instances() {
    let scratch = Scratch::with_flow(
        "processors: {make: {type: GenerateFlowFile}, park: {type: Hold}}\nconnections: [{from: make, to: park}]",
    );
    scratch.once().exits(0);
    for command in ["status", "status --json", "status --open-all", "lineage 1", "lineage 1 --json"]
    {
        assert!(!printed(&scratch, command).contains("instance"), "{command}");
    }
    refuses(&scratch, "status --open make", 2, "no sub-flow is in use");
}
