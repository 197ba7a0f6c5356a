//! Groups, ports, parameters, schedules and queues, and what is marked.

use serde_json::{Value, json};

use super::{Group, Import, around};

#[test]
fn groups_ports_and_funnels_become_direct_connections() {
    let inner = |name: &str, mark: &str| {
        let input = format!("{name} in");
        let output = format!("{name} out");
        Group::new(name)
            .junction("inputPorts", &input)
            .junction("outputPorts", &output)
            .add("Mark It", "UpdateAttribute", json!({"filename": format!("${{filename}}{mark}")}))
            .with("processors", json!({"comments": "Adds a #{mark}."}))
            .connect(&input, "", "Mark It")
            .connect("Mark It", "success", &output)
    };
    let group = Group::reading("fan")
        .junction("funnels", "fan")
        .junction("funnels", "dead end")
        .add("save", "PutFile", json!({"Directory": "out"}))
        .push("processGroups", inner("Left", "-l").0)
        .push("processGroups", inner("Right", "-r").0)
        .connect("fan", "", "Left in")
        .connect("fan", "", "Right in")
        .connect("Left out", "", "save")
        .connect("Right out", "", "save")
        .connect("save", "failure", "dead end");
    let import = group.import().whole();
    let steps = import.yaml()["processors"].clone();
    let names: Vec<_> = steps.as_object().unwrap().keys().collect();
    assert_eq!(names, ["read", "left_mark_it", "right_mark_it", "save", "parked"]);
    assert_eq!(steps["parked"]["type"], "Hold");
    assert_eq!(steps["left_mark_it"]["description"], "Adds a ##{mark}.");
    import.run(&[("a", "x")]).are(&[("a-l", "x"), ("a-r", "x")]);
}

#[test]
fn two_ways_to_one_step_still_bring_two_copies() {
    let group = around("UpdateAttribute", json!({})).junction("funnels", "f");
    let group = group.connect("read", "success", "f").connect("f", "", "step");
    assert_eq!(group.saving_as("step", "success", "${uuid}").run(&[("a", "x")]).0.len(), 2);
}

#[test]
fn parameters_and_variables_become_parameters() {
    let text = "#{Greeting Word} #{who} ${colour:toUpper()} ${shade} ##{who} #{dated} ${hostname():isEmpty()}";
    let mut group = around("UpdateAttribute", json!({"shade": "light"}))
        .add(
            "write",
            "ReplaceText",
            json!({"Replacement Value": text, "Evaluation Mode": "Entire text"}),
        )
        .connect("step", "success", "write")
        .saving("write", "success");
    group.0["parameterContextName"] = "own".into();
    group.0["variables"] = json!({"colour": "red", "shade": "dark"});
    group.0["processors"][2]["properties"]["Replacement Strategy"] = "Always Replace".into();
    let mut definition = group.definition();
    definition["parameterContexts"] = json!({
        "own": {"name": "own", "inheritedParameterContexts": ["base"], "parameters": [
            {"name": "who", "value": "you"}, {"name": "dated", "value": "${filename}"}, {"name": "idle", "value": "1"},
        ]},
        "base": {"name": "base", "parameters": [
            {"name": "who", "value": "nobody"}, {"name": "Greeting Word", "value": "hi", "description": "Said first"},
        ]},
    });
    let import = Import::of(definition.to_string()).whole();
    let parameters = &import.yaml()["parameters"];
    assert_eq!(parameters["greeting_word"], json!({"default": "hi", "description": "Said first"}));
    assert_eq!(parameters["colour"], json!({"default": "red"}));
    assert_eq!(parameters["idle"], Value::Null);
    import.run(&[("a", "x")]).are(&[("success/a", "hi you RED light #{who} a false")]);
}

#[test]
fn schedules_and_queues_carry_over() {
    let cron = |text: &str, version: &str| {
        let keys = json!({"schedulingStrategy": "CRON_DRIVEN", "schedulingPeriod": text, "bundle": {"version": version}});
        let group =
            Group::new("Test").add("make", "GenerateFlowFile", json!({})).with("processors", keys);
        group.import().whole().yaml()["processors"]["make"]["schedule"]["cron"].clone()
    };
    assert_eq!(cron("0 0/5 6 ? * 2-6", "1.9.0"), "*/5 6 * * MON-FRI");
    assert_eq!(cron("30 10/20 6 ? * 1,7", "2.0.0"), "30 10-59/20 6 * * MON,SUN");
    let queue = json!({
        "name": "waiting", "backPressureObjectThreshold": 50, "backPressureDataSizeThreshold": "10 MB",
        "flowFileExpiration": "2 hours", "prioritizers": ["org.apache.nifi.prioritizer.NewestFlowFileFirstPrioritizer"],
    });
    let running = json!({
        "schedulingPeriod": "5 secs", "concurrentlySchedulableTaskCount": 2, "autoTerminatedRelationships": ["failure"],
        "retriedRelationships": ["failure"], "retryCount": 3, "maxBackoffPeriod": "10 mins",
    });
    let group = Group::reading("save").with("connections", queue);
    let yaml = group
        .add("save", "PutFile", json!({"Directory": "out"}))
        .with("processors", running)
        .import()
        .whole()
        .yaml();
    let connection = json!({
        "from": "read", "to": "save_pace", "name": "waiting", "back_pressure": {"count": 50, "size": "10 MiB"},
        "order": "newest", "expire_after": "2h",
    });
    assert_eq!(yaml["connections"][0], connection);
    assert_eq!(
        yaml["processors"]["save_pace"]["properties"],
        json!({"max_count": 2, "period": "5s"})
    );
    let save = json!({
        "type": "PutFile", "properties": {"directory": "out"}, "concurrency": 2,
        "retry": {"attempts": 4, "backoff": "30s", "max_backoff": "10m"}, "drop": ["failure"],
    });
    assert_eq!(yaml["processors"]["save"], save);
}

#[test]
fn what_fails_does_not_go_round_at_full_speed() {
    let group = around("PutFile", json!({"Directory": "out"}));
    let import = group.clone().connect("step", "failure", "step").import().whole();
    assert_eq!(import.yaml()["connections"], json!([{"from": "read", "to": "step"}]));
    assert!(import.output.stderr.contains("the loop on `failure` is left out"));
    let logged = group.add("log", "LogAttribute", json!({})).connect("step", "failure", "log");
    let yaml = logged.connect("log", "success", "step").import().whole().yaml();
    assert_eq!(yaml["processors"]["step_penalty"]["schedule"], json!({"every": "30s"}));
}

#[test]
fn what_never_runs_in_nifi_does_not_here() {
    let group = around("PutFile", json!({"Directory": "out"}))
        .with("processors", json!({"scheduledState": "DISABLED"}))
        .saving("step", "success")
        .add("loose", "UpdateAttribute", json!({"a": "b"}));
    let import = group.import().whole();
    assert!(import.text().contains("  # step:\n  #   type: PutFile\n"));
    assert_eq!(import.yaml()["processors"]["step"]["type"], "Hold");
    assert!(import.output.stderr.contains("`success` leads nowhere in NiFi"));
    import.run(&[("a", "x")]).are(&[]);
    let waiting = Group::new("Test").junction("funnels", "idle").add(
        "get",
        "InvokeHTTP",
        json!({"HTTP URL": "http://127.0.0.1:1"}),
    );
    let yaml = waiting.connect("idle", "", "get").import().whole().yaml();
    assert!(
        yaml["connections"].as_array().unwrap().contains(&json!({"from": "nothing", "to": "get"}))
    );
}

#[test]
fn a_marked_step_keeps_its_place_and_settings_but_no_secret() {
    let properties = json!({"Script Body": "a()\nb()", "Key": "hunter2", "Other": "enc{hunter2}", "Db Password": "hunter2", "Pool": "pool"});
    let descriptors = json!({"propertyDescriptors": {"Key": {"sensitive": true}}});
    let group = around("ExecuteScript", properties)
        .with("processors", descriptors)
        .saving("step", "success");
    let group = group.service("pool", "Custom", json!({"Size": "8", "Password": "enc{hunter2}"}));
    let import =
        group.import().marks("step", "the importer does not support this type of processor");
    assert!(import.text().contains("      Script Body: |-\n        a()\n        b()\n"));
    assert!(!import.text().contains("hunter2") && !import.output.stderr.contains("hunter2"));
    assert_eq!(import.yaml()["processors"]["step"]["properties"]["Pool"]["properties"]["Size"], 8);
    assert!(
        import.text().contains("{from: read, to: step}")
            && import.text().contains("{from: step, to: name_success}")
    );
    let found = import.scratch.run(["validate", "flow.yaml"]).exits(1).stdout;
    assert!(found.contains("error[not-imported]: `step` is NiFi's ExecuteScript"), "{found}");
    import.scratch.run(["run", "--once", "flow.yaml"]).exits(1);
}

#[test]
fn a_setting_with_no_counterpart_marks_its_step() {
    for (kind, properties, why) in [
        (
            "PutFile",
            json!({"Directory": "out", "Permissions": "600"}),
            "`Permissions` has no counterpart",
        ),
        (
            "PutFile",
            json!({"Directory": "out", "Added Later": "x"}),
            "`Added Later` has no counterpart",
        ),
        ("PutFile", json!({}), "`Directory` is not set"),
        ("UpdateAttribute", json!({"n": "${nextInt()}"}), "nextInt"),
        (
            "UpdateAttribute",
            json!({"Store State": "Store state locally", "a": "${getStateValue('b')}"}),
            "reads `b`, which this processor does not set",
        ),
        ("Wait", json!({}), "replace it with a `Wait` step"),
        ("ExtractText", json!({"a": "(?<=x)(y)"}), "look-around"),
        ("ExtractText", json!({"a": "(y*+)y"}), "regular expression"),
        ("ReplaceText", json!({"Character Set": "UTF-16"}), "`Character Set` is `UTF-16`"),
        ("ReplaceText", json!({"Replacement Value": "${'$1':toUpper()}"}), "reads a group"),
        ("SplitJson", json!({"JsonPath Expression": "#{path}"}), "parameter `path`"),
        ("MergeContent", json!({"Merge Format": "ZIP"}), "`Merge Format` is `ZIP`"),
        ("ConvertRecord", json!({"Record Reader": "elsewhere"}), "not in the file"),
    ] {
        around(kind, properties).import().marks("step", why);
    }
    around("UpdateAttribute", json!({"a": "${file.owner}"}))
        .import()
        .marks("read", "reads `file.owner`");
    let entered =
        Group::new("Part").junction("inputPorts", "orders").add("log", "LogAttribute", json!({}));
    let entered = entered.connect("orders", "", "log");
    assert!(
        entered
            .import()
            .whole()
            .output
            .stderr
            .contains("orders: nothing in the file feeds this port")
    );
    Import::of(json!({"rootGroup": entered.0}).to_string()).marks("orders", "site-to-site ports");
}
