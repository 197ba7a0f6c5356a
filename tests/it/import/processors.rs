//! Imported processors give what NiFi's documentation says that they give.

use serde_json::{Value, json};

use super::{Group, around};

/// Puts `text`, evaluated for what leaves `step` by `relationship`, in the name of its file.
#[track_caller]
fn named(
    kind: &str,
    properties: Value,
    relationship: &str,
    text: &str,
    content: &str,
) -> Vec<String> {
    let files =
        around(kind, properties).saving_as("step", relationship, text).run(&[("f", content)]);
    files.0.into_keys().map(|name| name[relationship.len() + 1..].into()).collect()
}

#[track_caller]
fn changed(kind: &str, properties: Value, relationship: &str, content: &str) -> String {
    let mut files = around(kind, properties).saving("step", relationship).run(&[("f", content)]);
    files.0.pop_first().unwrap().1
}

#[test]
fn get_file_filters_recurses_and_deletes() {
    let get = json!({"Input Directory": "in", "File Filter": r"(?i)[^\.].*\.(csv|tsv)", "Batch Size": "10"});
    let group = Group::new("Test").add("read", "GetFile", get);
    let import = group
        .saving_as("read", "success", "${filename}-${file.lastModifiedTime:length()}")
        .import()
        .whole();
    let files = import.run(&[("a.CSV", "1"), ("b.txt", "2"), ("deep/c.tsv", "3"), (".d.csv", "4")]);
    files.are(&[("success/a.CSV-24", "1"), ("success/c.tsv-24", "3")]);
    let is_left = |name| import.scratch.path().join("in").join(name).exists();
    assert!(!is_left("a.CSV") && is_left("b.txt"));
}

#[test]
fn put_file_settles_conflicts_and_follows_an_absolute_path() {
    let beside = "${absolute.path:substringBeforeLast('/in')}/out";
    for (directory, strategy, expected) in [(beside, "replace", "new"), ("out", "ignore", "old")] {
        let put = json!({"Directory": directory, "Conflict Resolution Strategy": strategy});
        let import = around("PutFile", put).import().whole();
        import.scratch.write("out/f", "old");
        import.run(&[("f", "new")]).are(&[("f", expected)]);
    }
}

#[test]
fn generate_flow_file_makes_a_batch_with_only_nifis_attributes() {
    let make =
        json!({"Batch Size": "3", "Custom Text": "hi", "Mime Type": "text/plain", "kind": "a"});
    let to_json = json!({"Destination": "flowfile-content", "Include Core Attributes": "false"});
    let group = Group::new("Test").add("make", "GenerateFlowFile", make).add(
        "json",
        "AttributesToJSON",
        to_json,
    );
    let files = group.connect("make", "success", "json").saving("json", "success").run(&[]);
    assert_eq!(files.0.into_values().collect::<Vec<_>>(), [r#"{"kind":"a"}"#; 3]);
}

#[test]
fn update_attribute_sets_deletes_and_follows_its_rules() {
    let update = json!({"a": "${filename:toUpper()}", "Delete Attributes Expression": "absolute.path|b", "b": "1"});
    assert_eq!(
        named("UpdateAttribute", update, "success", "${a}-${b}-${absolute.path}", ""),
        ["F--"]
    );
    let rule = |name: &str, least: u32| {
        format!(
            "<rules><name>{name}</name><conditions><expression>${{fileSize:ge({least})}}</expression></conditions>
             <conditions><expression>${{filename:equals('c'):not()}}</expression></conditions>
             <actions><attribute>size</attribute><value>{name}</value></actions></rules>"
        )
    };
    let rules = format!(
        "<criteria><flowFilePolicy>USE_CLONE</flowFilePolicy>{}{}</criteria>",
        rule("some", 1),
        rule("many", 3)
    );
    let group = around("UpdateAttribute", json!({"size": "none"}))
        .with("processors", json!({"annotationData": rules}));
    let files = group.saving_as("step", "success", "${filename}-${size}").run(&[
        ("a", "x"),
        ("b", "xxx"),
        ("c", "xxx"),
    ]);
    files.are(&[
        ("success/a-some", "x"),
        ("success/b-some", "xxx"),
        ("success/b-many", "xxx"),
        ("success/c-none", "xxx"),
    ]);
}

#[test]
fn route_on_attribute_has_three_strategies() {
    let files = [("a", "1"), ("b", "22"), ("c", "")];
    let routes = json!({"failure": "${fileSize:gt(0)}", "is a": "${filename:equals('a')}"});
    let group = around("RouteOnAttribute", routes.clone()).saving_as(
        "step",
        "is a",
        "${RouteOnAttribute.Route}",
    );
    let written = group.saving("step", "failure").saving("step", "unmatched").run(&files);
    written.are(&[
        ("is a/is a", "1"),
        ("failure/a", "1"),
        ("failure/b", "22"),
        ("unmatched/c", ""),
    ]);
    for (strategy, count) in
        [("Route to 'match' if all match", 1), ("Route to 'match' if any matches", 2)]
    {
        let mut routes = routes.clone();
        routes["Routing Strategy"] = strategy.into();
        assert_eq!(
            around("RouteOnAttribute", routes).saving("step", "matched").run(&files).0.len(),
            count
        );
    }
}

#[test]
fn retry_flow_file_counts_and_gives_up() {
    let group = around(
        "RetryFlowFile",
        json!({"maximum-retries": "2", "why": "after ${flowfile.retries}"}),
    );
    let group = group.add("mark", "UpdateAttribute", json!({"tries": "${tries}x"}));
    let group = group.connect("step", "retry", "mark").connect("mark", "success", "step");
    let files = group
        .saving_as("step", "retries_exceeded", "${tries} ${why}${flowfile.retries}")
        .run(&[("f", "")]);
    files.are(&[("retries_exceeded/xx after 2", "")]);
}

#[test]
fn split_text_counts_from_one_and_repeats_the_header() {
    let group = around("SplitText", json!({"Line Split Count": "2", "Header Line Count": "1"}));
    let name = "${segment.original.filename}-${fragment.index}of${fragment.count}";
    let files = group
        .saving_as("step", "splits", name)
        .saving("step", "original")
        .run(&[("f", "h\n1\n2\n3\n")]);
    files.are(&[
        ("splits/f-1of2", "h\n1\n2"),
        ("splits/f-2of2", "h\n3"),
        ("original/f", "h\n1\n2\n3\n"),
    ]);
}

#[test]
fn extract_text_numbers_its_groups() {
    let patterns =
        json!({"id": r"(\w+)-(\d+)", "none": "(z)", "rest": "X(.*)", "Enable DOTALL Mode": "true"});
    let text = "${id} ${id.0} ${id.1} ${id.2} ${none:isNull()} ${rest:length()}";
    assert_eq!(
        named("ExtractText", patterns, "matched", text, "éab-12 Xa\nb"),
        ["ab ab-12 ab 12 true 3"]
    );
    assert_eq!(named("ExtractText", json!({"a": "(z)"}), "unmatched", "none", "abc"), ["none"]);
}

#[test]
fn replace_text_has_its_strategies_and_modes() {
    let whole = "Entire text";
    let lines = "Line-by-Line";
    for (strategy, mode, search, value, expected) in [
        ("Always Replace", whole, "", "${filename} $1", "f $1"),
        ("Always Replace", lines, "", "x", "x\r\nx\n"),
        ("Prepend", whole, "", ">", ">a.1\r\nb.2\n"),
        ("Append", lines, "", ";", "a.1;\r\nb.2;\n"),
        ("Literal Replace", whole, ".", "$1", "a$11\r\nb$12\n"),
        ("Regex Replace", whole, "(?s)(^.*$)", "[$1]", "[a.1\r\nb.2\n]"),
        ("Regex Replace", whole, "(?s)(^.*$)", r#"{\"n\": \$5}"#, r#"{"n": $5}"#),
        ("Regex Replace", lines, r"^(\w)\.(\d)$", "$2$1$7", "1a$7\r\n2b$7\n"),
        ("Regex Replace", whole, r"^a|\d$", "_", "_.1\r\nb._\n"),
        ("Regex Replace", whole, r"\Q.\E", "$x", "a$x1\r\nb$x2\n"),
    ] {
        let properties = json!({
            "Replacement Strategy": strategy, "Evaluation Mode": mode, "Regular Expression": search, "Replacement Value": value,
        });
        assert_eq!(
            changed("ReplaceText", properties, "success", "a.1\r\nb.2\n"),
            expected,
            "{strategy} {search}"
        );
    }
    let surround = json!({
        "Replacement Strategy": "Surround", "Text to Prepend": "<", "Text to Append": ">",
        "Line-by-Line Evaluation Mode": "Except-First-Line",
    });
    assert_eq!(changed("ReplaceText", surround, "success", "h\na\nb"), "h\n<a>\n<b>");
}

#[test]
fn route_on_content_matches_all_or_a_part() {
    let files = [("a", "error"), ("b", "an error")];
    let exact = around("RouteOnContent", json!({"bad": "error|fault"}));
    exact.saving("step", "bad").run(&files).are(&[("bad/a", "error")]);
    let part = around(
        "RouteOnContent",
        json!({"bad": "error", "Match Requirement": "content must contain match"}),
    );
    assert_eq!(part.saving("step", "bad").run(&files).0.len(), 2);
}

#[test]
fn split_json_splits_the_array_at_its_path() {
    for path in ["$.the-list", "$.the-list[*]", "$.['the-list'].*", "the-list"] {
        let group = around("SplitJson", json!({"JsonPath Expression": path})).saving_as(
            "step",
            "split",
            "${fragment.index}",
        );
        let files = group.run(&[("f", r#"{"the-list": [{"a":1}, "b\"c", 3]}"#)]);
        files.are(&[("split/0", r#"{"a":1}"#), ("split/1", "b\"c"), ("split/2", "3")]);
    }
}

#[test]
fn evaluate_json_path_fills_attributes_or_the_content() {
    let content = r#"{"a": {"b": "x"}, "n": null, "list": [1,2]}"#;
    let paths = |more: Value| {
        let mut all = json!({"Destination": "flowfile-attribute", "b": "$.a.b", "n": "$.n", "gone": "$.gone"});
        all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        all
    };
    let text = "${b},${n},${gone:isNull()},${list}";
    assert_eq!(
        named("EvaluateJsonPath", paths(json!({})), "matched", text, content),
        ["x,,false,"]
    );
    let other = json!({
        "Path Not Found Behavior": "skip", "Null Value Representation": "the string 'null'", "Return Type": "json", "list": "$.list",
    });
    assert_eq!(
        named("EvaluateJsonPath", paths(other), "matched", text, content),
        ["x,null,true,[1,2]"]
    );
    assert_eq!(
        named("EvaluateJsonPath", paths(json!({"list": "$.list"})), "failure", "f", content),
        ["f"]
    );
    assert_eq!(changed("EvaluateJsonPath", json!({"any": "$.a.b"}), "matched", content), "x");
    assert_eq!(
        changed("EvaluateJsonPath", json!({"any": "$.gone"}), "unmatched", content),
        content
    );
}

#[test]
fn attributes_become_json_of_strings_or_csv() {
    let with = |kind: &str, properties: Value| {
        let group =
            Group::reading("set").add("set", "UpdateAttribute", json!({"n": "7", "x.a": "1,2"}));
        group.add("step", kind, properties).connect("set", "success", "step")
    };
    let listed = json!({"Attributes List": "n, gone", "attributes-to-json-regex": r"x\..*", "Destination": "flowfile-content"});
    let files = with("AttributesToJSON", listed)
        .saving_as("step", "success", "${mime.type:substringAfter('/')}")
        .run(&[("f", "")]);
    assert_eq!(files.json("success/json"), json!({"n": "7", "gone": "", "x.a": "1,2"}));
    let aside = with("AttributesToJSON", json!({"Attributes List": "gone", "Null Value": "true"}));
    aside
        .saving_as("step", "success", "${JSONAttributes}")
        .run(&[("f", "kept")])
        .are(&[(r#"success/{"gone":null}"#, "kept")]);
    let csv = json!({"attribute-list": "n,x.a", "destination": "flowfile-content", "include-core-attributes": "false", "include-schema": "true"});
    with("AttributesToCSV", csv)
        .saving("step", "success")
        .run(&[("f", "")])
        .are(&[("success/f", "n,x.a\n7,\"1,2\"")]);
}

#[test]
fn validate_json_takes_its_schema_along() {
    let schema =
        r#"{"required": ["1"], "properties": {"1": {"enum": ["2", 3.5, null]}, "any": {}}}"#;
    let group = around("ValidateJson", json!({"JSON Schema": schema}))
        .saving("step", "valid")
        .saving("step", "invalid");
    group
        .run(&[("a", r#"{"1":"2"}"#), ("b", r#"{"1":2}"#)])
        .are(&[("valid/a", r#"{"1":"2"}"#), ("invalid/b", r#"{"1":2}"#)]);
}

#[test]
fn merge_content_packs_bins_and_defragments() {
    let merged = |properties: Value| {
        let group = around("SplitText", json!({"Line Split Count": "1"})).add(
            "merge",
            "MergeContent",
            properties,
        );
        let group =
            group.connect("step", "splits", "merge").saving_as("merge", "merged", "${merge.count}");
        group.run(&[("f", "1\n2\n3")])
    };
    let text = json!({"Delimiter Strategy": "Text", "Header File": "[", "Footer File": "]", "Demarcator File": ",", "Maximum Number of Entries": "2"});
    merged(text).are(&[("merged/2", "[1,2]"), ("merged/1", "[3]")]);
    merged(json!({"Merge Strategy": "Defragment", "Demarcator File": ","}))
        .are(&[("merged/3", "123")]);
}

#[test]
fn compress_content_goes_both_ways_and_renames() {
    let settings =
        |mode| json!({"Mode": mode, "Compression Format": "gzip", "Update Filename": "true"});
    let group = around("CompressContent", settings("compress"))
        .add(
            "note",
            "UpdateAttribute",
            json!({"packed": "${filename} ${mime.type:substringAfter('/')}"}),
        )
        .add("back", "CompressContent", settings("decompress"))
        .connect("step", "success", "note")
        .connect("note", "success", "back");
    group
        .saving_as("back", "success", "${packed} ${filename}")
        .run(&[("f", "text")])
        .are(&[("success/f.gz gzip f", "text")]);
}

#[test]
fn unpack_content_counts_from_one() {
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_ustar();
    header.set_size(2);
    archive.append_data(&mut header, "a.txt", &b"hi"[..]).unwrap();
    let group = around("UnpackContent", json!({"Packaging Format": "tar", "File Filter": ".*"}));
    let import = group
        .saving_as("step", "success", "${segment.original.filename}-${fragment.index}-${filename}")
        .import()
        .whole();
    import.scratch.write("in/all.tar", archive.into_inner().unwrap());
    import.run(&[]).are(&[("success/all-1-a.txt", "hi")]);
}

#[test]
fn hashes_find_duplicates() {
    let sha = named(
        "CryptographicHashContent",
        json!({}),
        "success",
        "${'content_SHA-256':substring(0, 8)}",
        "abc",
    );
    assert_eq!(sha, ["ba7816bf"]);
    let group = around("HashContent", json!({})).add(
        "seen",
        "DetectDuplicate",
        json!({"Distributed Cache Service": "cache"}),
    );
    let group = group.connect("step", "success", "seen").saving_as(
        "seen",
        "duplicate",
        "${hash.value:substring(0, 8)}",
    );
    group.run(&[("a", "abc"), ("b", "abc"), ("c", "other")]).are(&[("duplicate/90015098", "abc")]);
}

#[test]
fn stored_state_and_counters_go_on_from_one_flowfile_to_the_next() {
    let update = json!({
        "Store State": "Store state locally", "Stateful Variables Initial Value": "0",
        "sum": "${getStateValue(\"sum\"):plus(${fileSize})}", "before": "${ getStateValue('sum') }",
    });
    let count = json!({"counter-name": "size ${fileSize}", "delta": "${fileSize}"});
    let group = around("UpdateAttribute", update).add("count", "UpdateCounter", count);
    let group = group.connect("step", "success", "count");
    let import = group.saving_as("count", "success", "${before}-${sum}").import().whole();
    let files = import.run(&[("a", "xx"), ("b", "xx")]);
    files.are(&[("success/0-2", "xx"), ("success/2-4", "xx")]);
    let state = import.scratch.run(["state", "show", "--json", "test/count"]).exits(0).json();
    assert_eq!(
        (&state["key"], &state["value"]["counter.value"]),
        (&json!("key/size 2"), &json!(4))
    );
}

#[test]
fn some_processors_only_pass_on_or_empty() {
    let rate = json!({"Rate Control Criteria": "flowfile count", "Maximum Rate": "5", "Time Duration": "2 sec"});
    let yaml = around("ControlRate", rate.clone()).import().whole().yaml();
    assert_eq!(yaml["processors"]["step"]["properties"], json!({"max_count": 5, "period": "2s"}));
    assert_eq!(changed("ControlRate", rate, "success", "x"), "x");
    assert_eq!(
        changed("UpdateCounter", json!({"counter-name": "seen", "delta": "1"}), "success", "x"),
        "x"
    );
    assert_eq!(changed("ModifyBytes", json!({"Remove All Content": "true"}), "success", "x"), "");
}

#[test]
fn logs_have_their_level_text_and_choice_of_attributes() {
    let attributes = json!({"Attributes to Ignore": "absolute.path", "Log Payload": "true", "Log prefix": "seen"});
    let group = around(
        "LogMessage",
        json!({"log-level": "warn", "log-prefix": "got ", "log-message": "${filename}"}),
    );
    let import = group
        .add("all", "LogAttribute", attributes)
        .connect("step", "success", "all")
        .import()
        .whole();
    import.scratch.write("in/f", "payload");
    let log = import.scratch.run(["run", "--once", "flow.yaml"]).exits(0).stderr;
    assert!(
        log.lines()
            .any(|it| it.to_lowercase().contains("warn") && it.ends_with("test/step: got f")),
        "{log}"
    );
    let line = log.lines().find(|line| line.contains("test/all: seen 7 bytes")).unwrap();
    assert!(
        line.contains(r#"filename="f""#)
            && line.contains("payload")
            && !line.contains("absolute.path")
    );
}

#[test]
fn commands_get_their_arguments_and_input() {
    let upper = around(
        "ExecuteStreamCommand",
        json!({"Command Path": "tr", "Command Arguments": "\"a;\";A_"}),
    );
    let files = upper
        .saving("step", "output stream")
        .saving_as("step", "original", "${execution.status}")
        .run(&[("f", "a;b")]);
    files.are(&[("output stream/f", "A_b"), ("original/0", "a;b")]);
    let aside = json!({
        "Command Path": "printf", "argumentsStrategy": "Dynamic Property Arguments", "Output Destination Attribute": "said",
        "command.argument.10": "${filename}", "command.argument.2": "<%s>",
    });
    assert_eq!(named("ExecuteStreamCommand", aside, "original", "${said}", "x"), ["<f>"]);
    assert_eq!(
        changed(
            "ExecuteStreamCommand",
            json!({"Command Path": "cat", "Ignore STDIN": "true"}),
            "output stream",
            "x"
        ),
        ""
    );
    assert_eq!(
        named(
            "ExecuteStreamCommand",
            json!({"Command Path": "false"}),
            "nonzero status",
            "${execution.status}",
            ""
        ),
        ["1"]
    );
    let noisy = json!({"Command": "sh", "Command Arguments": "-c \"echo oh >&2\"", "Redirect Error Stream": "true"});
    let process = Group::new("Test").add("run", "ExecuteProcess", noisy);
    process.saving_as("run", "success", "f").run(&[]).are(&[("success/f", "oh\n")]);
    for (program, expected) in [("echo", &[("success/echo", "a b c\n")][..]), ("true", &[])] {
        let process = Group::new("Test").add(
            "run",
            "ExecuteProcess",
            json!({"Command": program, "Command Arguments": "a \"b c\""}),
        );
        process.saving_as("run", "success", "${command}").run(&[]).are(expected);
    }
}

#[test]
fn a_bin_that_has_its_minimum_closes_when_the_input_pauses() {
    let make = json!({"Custom Text": "x", "Batch Size": "3"});
    let group = Group::new("Test")
        .add("make", "GenerateFlowFile", make)
        .with("processors", json!({"schedulingPeriod": "1 day"}));
    let group = group
        .add("merge", "MergeContent", json!({"Minimum Number of Entries": "3"}))
        .connect("make", "success", "merge");
    let import = group.saving_as("merge", "merged", "all").import().whole();
    import.scratch.start(&[]).until(|| import.scratch.has("out/merged/all"));
    import.written().are(&[("merged/all", "xxx")]);
}

#[test]
fn a_mocked_command_passes_on_its_original_too() {
    let group = around("ExecuteStreamCommand", json!({"Command Path": "cat"}))
        .saving("step", "output stream");
    let import = group.saving("step", "original").import().whole();
    let test = "
flow: flow.yaml
tests:
  - name: both
    given: {read: [{content: asked}]}
    mock: {step: [{content: answered, attributes: {execution.status: 0, execution.error: ''}}]}
    expect: {save_output_stream: [{content: answered}], save_original: [{content: asked}]}
";
    import.scratch.write("flow.test.yaml", test);
    import.scratch.run(["test", "flow.test.yaml"]).exits(0);
}
