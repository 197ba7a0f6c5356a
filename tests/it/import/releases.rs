//! Keys and values as each release of NiFi writes them, and settings that NiFi ignores.

use std::net::UdpSocket;

use serde_json::{Value, json};

use super::records::with_formats;
use super::servers::source;
use super::{Group, around};
use crate::servers::free_port;
use crate::web::mock::{Mock, reply};

fn joined(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// The properties of the step called `step`.
#[track_caller]
fn properties(group: &Group) -> Value {
    group.import().whole().yaml()["processors"]["step"]["properties"].clone()
}

/// The same for the first service.
#[track_caller]
fn service(group: &Group) -> Value {
    let yaml = group.import().whole().yaml();
    yaml["services"].as_object().unwrap().values().next().unwrap()["properties"].clone()
}

#[test]
fn a_default_under_any_of_its_keys_changes_nothing() {
    let same = |group: fn(&str, Value) -> Group, kind, base: Value, defaults: Value| {
        let import = |properties| group(kind, properties).import().whole().text();
        assert_eq!(import(joined(base.clone(), defaults)), import(base), "{kind}");
    };
    same(around, "ExtractText", json!({"a": "(.)"}), json!({"Enable Named Groups": "false"}));
    let zip = json!({"Packaging Format": "zip"});
    same(around, "UnpackContent", zip, json!({"allow-stored-entries-wdd": "false"}));
    let tar = json!({"Packaging Format": "tar"});
    same(around, "UnpackContent", tar, json!({"Filename Character Set": "windows-1252"}));
    let rate = json!({"Rate Control Criteria": "flowfile count", "Maximum Rate": "5"});
    same(around, "ControlRate", rate, json!({"Maximum FlowFile Rate": "9"}));
    let tail = json!({
        "Reread on NUL Encountered": "false", "Preallocated Buffer Size": "65536 B", "tailfile-rolling-strategy": "Fixed name",
    });
    same(source, "TailFile", json!({"Files to Tail": "in/log"}), tail);
    let list = json!({"listing-strategy": "timestamps", "et-initial-listing-target": "window"});
    same(source, "ListFile", json!({"Input Directory": "in"}), list);
    let sftp = json!({"Hostname": "127.0.0.1", "Username": "u"});
    same(source, "GetSFTP", sftp, json!({"Follow Symbolic Links": "false"}));
    let syslog = json!({"Protocol": "UDP", "UDP Port": "5514"});
    same(source, "ListenSyslog", syslog, json!({"TCP Port": "601"}));
    let kafka = json!({"Topics": "t", "Group ID": "g", "Processing Strategy": "FLOW_FILE"});
    let unused = json!({
        "Group Type": "CONSUMER", "Acknowledgement Mode": "EXPLICIT", "Header Format": "hex",
        "Output Strategy": "USE_WRAPPER", "session.timeout.ms": "30000",
    });
    same(source, "ConsumeKafka", kafka, unused);
    same(
        around,
        "PublishKafka_2_6",
        json!({"topic": "t"}),
        json!({"partition": "3", "linger.ms": "5"}),
    );
}

#[test]
fn what_kafka_would_do_otherwise_is_marked() {
    let class =
        "org.apache.nifi.processors.kafka.pubsub.Partitioners$ExpressionLanguagePartitioner";
    let publish = json!({"topic": "t", "partitioner.class": class, "partition": "${filename}"});
    around("PublishKafka_2_6", publish).import().marks("step", "`Partitioner Class`");
    let consume = |more| {
        let base = json!({"Topics": "t", "Group ID": "g", "Header Name Pattern": "trace"});
        source("ConsumeKafka", joined(base, more)).import()
    };
    consume(json!({"Header Format": "hex"})).marks("step", "`Header Format`");
    consume(json!({"Group Type": "SHARE"})).marks("step", "`Group Type`");
    consume(json!({"interceptor.classes": "a.B"})).marks("step", "`interceptor.classes`");
}

#[test]
fn the_mime_type_of_a_process_is_no_variable() {
    for key in ["MIME Type", "Output MIME type"] {
        let process = json!({"Command": "echo", "Command Arguments": "x", key: "text/csv"});
        let group = source("ExecuteProcess", process).saving_as("step", "success", "${mime.type}");
        assert_eq!(properties(&group)["env"], Value::Null);
        group.run(&[]).are(&[("success/text/csv", "x\n")]);
    }
}

#[test]
fn a_named_csv_format_passes_over_the_custom_settings() {
    let reader = json!({"CSV Format": "rfc-4180", "Null String": "NA"});
    let writer =
        json!({"CSV Format": "excel", "Quote Mode": "ALL", "Include Trailing Delimiter": "true"});
    around("ConvertRecord", json!({"Record Reader": "r", "Record Writer": "w"}))
        .service("r", "CSVReader", reader)
        .service("w", "CSVRecordSetWriter", writer)
        .saving("step", "success")
        .run(&[("f", "a,b\nNA,1\n")])
        .are(&[("success/f", "a,b\r\nNA,1\r\n")]);
}

#[test]
fn json_has_the_settings_of_the_newest_release() {
    let import = |representation: &str| {
        around("ConvertRecord", json!({"Record Reader": "r", "Record Writer": "w"}))
            .service("r", "JsonTreeReader", json!({"Parsing Strategy": "LENIENT"}))
            .service(
                "w",
                "JsonRecordSetWriter",
                json!({"Timestamp Representation": representation}),
            )
            .import()
    };
    assert!(import("AUTO").whole().text().contains("only standard JSON"));
    import("EPOCH_SECONDS").marks("step", "`Timestamp Representation`");
}

#[test]
fn list_file_keeps_to_its_sizes() {
    let list =
        json!({"Input Directory": "in", "Minimum File Size": "2 B", "Maximum File Size": "3 B"});
    let files = [("a", "1"), ("b", "12"), ("c", "123"), ("d", "1234")];
    let group = source("ListFile", list).saving("step", "success");
    group.run(&files).are(&[("success/b", ""), ("success/c", "")]);
}

#[test]
fn syslog_that_is_not_parsed_is_never_invalid() {
    let port = free_port();
    let listen =
        json!({"UDP Port": port.to_string(), "Parse Messages": "false", "Max Batch Size": "10"});
    let group = source("ListenSyslog", listen).saving_as("step", "success", "${syslog.protocol}");
    let import = group.import().whole();
    let mut engine = import.scratch.start(&[]);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    engine.until(|| {
        socket.send_to(b"no priority", ("127.0.0.1", port)).unwrap();
        import.scratch.has("out/success/UDP")
    });
}

#[test]
fn a_bucket_has_its_own_region_and_any_storage_class() {
    let put = |more| around("PutS3Object", joined(json!({"Bucket": "archive"}), more));
    let custom = put(json!({"Region": "use-custom-region", "Custom Region": "attic-1"}));
    assert_eq!(service(&custom)["region"], "attic-1");
    let unused = put(json!({"Region": "eu-west-1", "Custom Region": "${s3.region}"}));
    assert_eq!(service(&unused)["region"], "eu-west-1");
    for class in ["GlacierInstantRetrieval", "GLACIER_IR"] {
        assert_eq!(
            properties(&put(json!({"Storage Class": class})))["storage_class"],
            "GLACIER_IR"
        );
    }
}

#[test]
fn mqtt_gets_a_message_for_each_line_or_record() {
    let kinds = |more| {
        let base =
            json!({"Broker URI": "tcp://127.0.0.1:1883", "Topic": "t", "Keep Alive": "60 sec"});
        with_formats(around("PublishMQTT", joined(base, more))).import().whole().text()
    };
    assert!(kinds(json!({"message-demarcator": "\n"})).contains("SplitText"));
    assert!(
        kinds(json!({"Record Reader": "csv", "Record Writer": "to json"})).contains("SplitJson")
    );
}

#[test]
fn a_proxy_comes_from_the_processor_or_its_service() {
    let invoke =
        |more| around("InvokeHTTP", joined(json!({"HTTP URL": "http://127.0.0.1:1"}), more));
    let own = json!({"Proxy Host": "127.0.0.1", "Proxy Port": "3128", "Proxy Type": "http"});
    let expected = json!({"url": "http://127.0.0.1:1", "proxy": "http://127.0.0.1:3128"});
    assert_eq!(properties(&invoke(own.clone())), expected);
    let with_user = joined(own, json!({"invokehttp-proxy-user": "u"}));
    invoke(with_user).import().marks("step", "`Proxy Username`");
    let by_service = |kind: &str| {
        let settings = json!({"proxy-type": kind, "proxy-server-host": "127.0.0.1", "proxy-server-port": "3128"});
        let group = invoke(json!({"proxy-configuration-service": "p"}));
        group.service("p", "StandardProxyConfigurationService", settings)
    };
    assert_eq!(properties(&by_service("HTTP")), expected);
    assert_eq!(properties(&by_service("DIRECT"))["proxy"], Value::Null);
    by_service("SOCKS").import().marks("step", "`Proxy Type`");
}

#[test]
fn a_request_or_its_response_may_go_without_a_body() {
    let mock = Mock::new(|request, _| reply(200, &["Age: 7"], format!("[{}]", request.text())));
    let invoke = |more| {
        around("InvokeHTTP", joined(json!({"HTTP Method": "POST", "HTTP URL": mock.url()}), more))
    };
    let bare = invoke(json!({"Request Body Enabled": "false"})).saving("step", "Response");
    bare.run(&[("f", "x")]).are(&[("Response/f", "[]")]);
    bare.saving("step", "Original").import().marks("step", "`Request Body Enabled`");
    let deaf = invoke(json!({"Response Body Ignored": "true"})).saving("step", "Response");
    deaf.run(&[("f", "x")]).are(&[("Response/f", "")]);
    let prefixed = invoke(json!({
        "Response Header Request Attributes Enabled": "true", "Response Header Request Attributes Prefix": "said.",
    }));
    prefixed
        .saving_as("step", "Original", "${said.Age}")
        .run(&[("f", "x")])
        .are(&[("Original/7", "x")]);
}
