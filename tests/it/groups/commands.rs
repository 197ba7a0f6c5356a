//! The commands that take the name of a step, a queue or an instance.

use super::{assert_has, partners, printed, refuses};

#[test]
fn the_dead_letters_of_an_instance_are_listed_moved_requeued_and_purged_together() {
    let scratch = partners(&["bolt", "bolt2"]);
    scratch.once().exits(3);
    let moved = printed(
        &scratch,
        "queue move t/bolt/check/parse.failure t/bolt/tag.failure --where ${generate.index:equals(0)}",
    );
    assert_eq!(moved, "Moved 1 FlowFile to t/bolt/tag.failure.\n");
    assert_eq!(printed(&scratch, "queue list t/bolt.failure --json").lines().count(), 2);
    assert_eq!(printed(&scratch, "queue list t/bolt/check.failure --json").lines().count(), 1);
    assert_eq!(printed(&scratch, "queue show t/bolt.failure --content"), "oops");
    assert_has(&printed(&scratch, "queue export t/bolt.failure saved"), &["Exported 2"]);

    refuses(&scratch, "queue requeue bolt", 1, "did you mean `t/bolt`?");
    refuses(
        &scratch,
        "queue purge t/bolt --yes",
        1,
        "t/bolt is an instance of a sub-flow, not a queue",
    );
    assert_eq!(printed(&scratch, "queue requeue t/bolt"), "Requeued 2 FlowFiles.\n");
    assert_eq!(scratch.count("t/read0.success:bolt/tag"), 1);
    assert_eq!(scratch.count("t/bolt/tag.success:bolt/check/parse"), 1);
    assert_eq!(scratch.count("t/bolt2/check/parse.failure"), 2);
    assert_eq!(printed(&scratch, "queue requeue t/bolt.failure"), "Requeued 0 FlowFiles.\n");

    scratch.once().exits(3);
    assert_has(&printed(&scratch, "queue move t/bolt2.failure t/bolt/tag.failure"), &["Moved 2"]);
    refuses(&scratch, "queue purge t/bolt.failure", 2, "deletes 4 FlowFiles");
    assert_eq!(printed(&scratch, "queue purge t/bolt.failure --yes"), "Purged 4 FlowFiles.\n");
    assert_eq!(scratch.status()["dead_letters"], 0);
    assert_eq!(scratch.count("t/read0.success:bolt/audit"), 2);
}

#[test]
fn a_running_engine_takes_the_same_names() {
    let scratch = partners(&["acme", "bolt"]);
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("t/bolt/check/parse.failure") == 2);
    engine.until(|| scratch.count("t/acme/note.success:save") == 1);
    engine.until(|| printed(&scratch, "lineage --attr partner=acme").contains("at duplicate"));
    assert_eq!(printed(&scratch, "queue requeue t/bolt/check"), "Requeued 2 FlowFiles.\n");
    assert_eq!(printed(&scratch, "state reset t/acme --yes"), "Deleted 3 keys.\n");
    let found = scratch.run(["lineage", "--attr", "seen=yes", "--json"]).json();
    printed(&scratch, &format!("replay {} --at acme", found["id"]));
    engine.until(|| scratch.count("t/acme/note.success:save") == 2);
}

#[test]
fn the_state_of_an_instance_is_that_of_its_steps() {
    let scratch = partners(&["acme", "acme2"]);
    scratch.once().exits(0);
    let shown = printed(&scratch, "state show t/acme");
    assert_eq!(shown, printed(&scratch, "state show t/acme/once"));
    assert_eq!(shown.lines().count(), 1 + 3);
    refuses(&scratch, "state show once", 1, "did you mean `t/acme/once`?");
    refuses(&scratch, "state set t/acme key 1", 1, "name one of its steps");
    printed(&scratch, "state set t/acme/check/mark key 1");
    refuses(&scratch, "state reset t/acme", 2, "deletes 4 keys");
    assert_eq!(printed(&scratch, "state reset t/acme --yes"), "Deleted 4 keys.\n");
    assert_eq!(printed(&scratch, "state show t/acme --json"), "");
    assert_has(&printed(&scratch, "state show"), &["t/acme2/once"]);
}

#[test]
fn replay_tells_a_step_from_its_namesake_in_an_instance() {
    let scratch = partners(&["acme"]);
    let tag = "processors:\n  tag: {type: UpdateAttribute, properties: {set: {a: b}}}";
    let flow = scratch.read("flow.yaml").replace("processors:", tag);
    scratch
        .write("flow.yaml", flow.replace("from: read0,", "from: read0, to: tag}\n  - {from: tag,"));
    scratch.once().exits(0);
    let id = scratch.run(["lineage", "--attr", "seen=yes", "--json"]).json()["id"].take();
    for (at, queue) in [
        ("tag", "t/read0.success:tag"),
        ("acme/tag", "t/tag.success:acme/tag"),
        ("acme", "t/tag.success:acme/tag"),
        ("t/acme/check", "t/acme/tag.success:acme/check/parse"),
        ("t/acme/check/mark", "t/acme/check/parse.success:acme/check/mark"),
    ] {
        assert_has(
            &printed(&scratch, &format!("replay {id} --at {at}")),
            &[&format!("in {queue}.")],
        );
    }
    refuses(&scratch, &format!("replay {id} --at mark"), 1, "did you mean `acme/check/mark`?");
    refuses(&scratch, "replay --verify --params p.yaml", 2, "`--params` can be used only with");
    assert_has(&printed(&scratch, "replay --verify"), &["t/acme/check/mark"]);
    assert_has(&printed(&scratch, "store usage"), &["t/tag.success:acme/audit"]);
}

#[test]
fn explain_shows_an_instance_a_step_in_it_and_a_sub_flow_alone() {
    let scratch = partners(&["acme", "bolt"]);
    let text = printed(&scratch, "explain flow.yaml acme");
    let headings = text.lines().filter(|line| !line.is_empty() && !line.starts_with(' '));
    let expected = [
        "acme: an instance of the sub-flow intake",
        "input acme.raw: read0.success -> acme/tag",
        "input acme.raw: read0.success -> acme/audit",
        "acme/tag.success -> acme/check/parse",
        "acme/once.non-duplicate -> acme/note",
        "acme/check/mark.success -> acme/once",
        "output acme.rows: acme/note.success -> save",
    ];
    assert_eq!(Vec::from_iter(headings), expected);
    assert_has(&text, &["intake.yaml", "acme/tag, acme/check, acme/once", "Tags and checks"]);
    assert_has(
        &printed(&scratch, "explain flow.yaml acme/check"),
        &["acme/check/parse.success ->"],
    );
    assert_has(&printed(&scratch, "explain flow.yaml acme/tag"), &["acme/tag: UpdateAttribute"]);
    refuses(&scratch, "explain flow.yaml tag", 2, "did you mean `acme/tag`?");
    refuses(&scratch, "explain flow.yaml acme/nothing", 2, "`acme` has `acme/tag`, `acme/check`");

    assert_has(
        &printed(&scratch, "explain intake.yaml"),
        &["raw.success -> tag", "note.success -> rows"],
    );
    let output = printed(&scratch, "explain intake.yaml rows");
    assert!(output.starts_with("rows: Output") && !output.contains("dropped"), "{output}");
}
