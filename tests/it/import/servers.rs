//! Imported processors that read logs, reach a server or are one, each against a real counterpart.

use std::net::UdpSocket;

use serde_json::{Value, json};

use super::records::with_formats;
use super::{Group, around};
use crate::servers::free_port;
use crate::web::mock::{Mock, reply};
use crate::web::wire::ask;

pub fn source(kind: &str, properties: Value) -> Group {
    Group::new("Test").add("step", kind, properties)
}

#[test]
fn listed_files_are_fetched_and_moved() {
    let fetch =
        json!({"Completion Strategy": "Move File", "Move Destination Directory": "out/done"});
    let group = source("ListFile", json!({"Input Directory": "in", "File Filter": r".*\.txt"}));
    let group = group.add("fetch", "FetchFile", fetch).connect("step", "success", "fetch");
    let files =
        group.saving_as("fetch", "success", "${file.size}").run(&[("a.txt", "abc"), ("b.csv", "")]);
    files.are(&[("success/3", "abc"), ("done/a.txt", "abc")]);
    let missing = around("FetchFile", json!({"File to Fetch": "in/${filename}.gone"}));
    missing.saving("step", "not.found").run(&[("a", "x")]).are(&[("not.found/a", "x")]);
}

#[test]
fn tail_file_keeps_line_ends_and_names_its_pieces() {
    let group =
        source("TailFile", json!({"tail-mode": "Single file", "File to Tail": "in/app.log"}));
    group
        .saving("step", "success")
        .run(&[("app.log", "a\nb\n")])
        .are(&[("success/app.0-4.log", "a\nb\n")]);
}

#[test]
fn listen_syslog_takes_datagrams() {
    let port = free_port();
    let group = source("ListenSyslog", json!({"Protocol": "UDP", "Port": port.to_string()}));
    let import = group
        .saving_as("step", "success", "${syslog.hostname}-${syslog.severity}-${syslog.protocol}")
        .import()
        .whole();
    let mut engine = import.scratch.start(&[]);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    engine.until(|| {
        socket.send_to(b"<34>Oct 11 22:14:15 host su: failed", ("127.0.0.1", port)).unwrap();
        import.scratch.has("out/success/host-2-UDP")
    });
}

#[test]
fn invoke_http_routes_by_status() {
    let mock =
        Mock::new(|request, _| reply(request.text().parse().unwrap(), &["X-Said: yes"], "answer"));
    let properties = json!({
        "HTTP Method": "POST", "Remote URL": format!("{}/${{filename}}", mock.url()), "Content-Type": "text/plain",
        "X-Name": "${filename}", "Attributes to Send": "path|absolute\\.path", "Read Timeout": "15 secs", "Follow Redirects": "True",
    });
    let files = [("a", "200"), ("b", "404"), ("c", "503")];
    let group = around("InvokeHTTP", properties.clone()).saving_as(
        "step",
        "Response",
        "${X-Said}-${invokehttp.status.code}",
    );
    let group = ["Original", "Retry", "No Retry"]
        .iter()
        .fold(group, |group, name| group.saving("step", name));
    group.run(&files).are(&[
        ("Response/yes-200", "answer"),
        ("Original/a", "200"),
        ("No Retry/b", "404"),
        ("Retry/c", "503"),
    ]);
    let first = mock.seen().into_iter().find(|it| it.target() == "/a").unwrap();
    assert_eq!(
        ["content-type", "x-name"].map(|it| first.header(it)),
        [Some("text/plain"), Some("a")]
    );
    assert!(first.header("absolute.path").is_some() && first.header("path").is_none());
    let mut always = properties.clone();
    always["Always Output Response"] = "true".into();
    let group = around("InvokeHTTP", always).with(
        "processors",
        json!({"autoTerminatedRelationships": ["Retry", "No Retry", "Failure"]}),
    );
    group
        .saving("step", "Response")
        .run(&files[..2])
        .are(&[("Response/a", "answer"), ("Response/b", "answer")]);
    let mut aside = properties;
    aside["Put Response Body In Attribute"] = "said".into();
    around("InvokeHTTP", aside)
        .saving_as("step", "Original", "${said}")
        .run(&files[..1])
        .are(&[("Original/answer", "200")]);
    let closed =
        around("InvokeHTTP", json!({"HTTP URL": format!("http://127.0.0.1:{}", free_port())}));
    closed.saving("step", "Failure").run(&files[..1]).are(&[("Failure/a", "200")]);
}

#[test]
fn http_with_no_input_is_a_source_and_its_password_a_secret() {
    let mock =
        Mock::new(|request, _| reply(200, &[], request.header("authorization").unwrap_or("none")));
    let url = format!("{}/data.txt?x=1", mock.url());
    let properties = json!({"HTTP URL": url, "Request Username": "u", "Request Password": "enc{abc}", "Response FlowFile Naming Strategy": "URL_PATH"});
    let import = source("InvokeHTTP", properties).saving("step", "Response").import().whole();
    assert_eq!(
        import.yaml()["parameters"],
        json!({"step_password": {"type": "secret", "env": "STEP_PASSWORD"}})
    );
    import.scratch.run(["run", "--once", "flow.yaml", "-p", "step_password=p"]).exits(0);
    import.written().are(&[("Response/data.txt", "Basic dTpw")]);
    source("GetHTTP", json!({"URL": url, "Filename": "page"}))
        .saving("step", "success")
        .run(&[])
        .are(&[("success/page", "none")]);
}

#[test]
fn listeners_have_nifis_paths_and_attributes() {
    let ports = [free_port(), free_port()];
    let listen = json!({"Listening Port": ports[0].to_string(), "HTTP Headers to receive as Attributes (Regex)": "X-.*"});
    let group = source("ListenHTTP", listen)
        .saving_as("step", "success", "${filename}-${X-Kind}")
        .add(
            "request",
            "HandleHttpRequest",
            json!({"Listening Port": ports[1].to_string(), "Allowed Paths": "/in"}),
        )
        .add("answer", "HandleHttpResponse", json!({"HTTP Status Code": "200"}))
        .connect("request", "success", "answer")
        .add(
            "name",
            "UpdateAttribute",
            json!({"filename": "${http.method}-${http.query.param.q}-${http.headers.X-Kind}"}),
        )
        .connect("answer", "success", "name")
        .connect("name", "success", "save success");
    let import = group.import().whole();
    let mut engine = import.scratch.start(&[]);
    engine.until(|| {
        ports.iter().all(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_ok())
    });
    assert_eq!(
        ask(ports[0], "POST /contentListener", &["X-Kind: k", "filename: f"], "one").status(),
        200
    );
    assert_eq!(ask(ports[1], "PUT /in?q=7", &["X-Kind: k"], "two").status(), 200);
    engine.until(|| {
        import.scratch.has("out/success/f-k") && import.scratch.has("out/success/PUT-7-k")
    });
    let replying = around("HandleHttpResponse", json!({"HTTP Status Code": "404"}));
    replying.import().marks("step", "cannot choose the answer");
}

fn with_database(group: Group) -> Group {
    let pool = json!({"Database Connection URL": "jdbc:sqlite:shop.db", "Database Driver Class Name": "org.sqlite.JDBC", "Max Wait Time": "500 millis"});
    with_formats(group).service("Shop", "DBCPConnectionPool", pool)
}

/// Runs `group` on a table with two rows. Gives what it wrote, and the names that the table then has.
fn on_table(group: Group, files: &[(&str, &str)]) -> (super::Files, String) {
    let import = with_database(group).import().whole();
    let database = rusqlite::Connection::open(import.scratch.path().join("shop.db")).unwrap();
    database.execute_batch("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')").unwrap();
    let written = import.run(files);
    (written, database.query_row("SELECT group_concat(name) FROM t", [], |row| row.get(0)).unwrap())
}

#[test]
fn sql_is_run_with_attributes_as_values() {
    let select = json!({
        "Database Connection Pooling Service": "Shop", "esqlrecord-record-writer": "to csv",
        "SQL select query": "select id from t where name <> '${filename}' limit ${fileSize};",
    });
    let group =
        around("ExecuteSQLRecord", select).saving_as("step", "success", "${executesql.row.count}");
    on_table(group, &[("a", "xx")]).0.are(&[("success/1", "id\n2\n")]);
    let all = json!({"Database Connection Pooling Service": "Shop", "SQL Query": "select name from t", "esql-max-rows": "1"});
    let group = source("ExecuteSQL", all)
        .add("text", "ConvertAvroToJSON", json!({}))
        .connect("step", "success", "text");
    let files = on_table(group.saving_as("text", "success", "${fragment.index}"), &[]).0;
    assert_eq!(
        [files.json("success/0"), files.json("success/1")],
        [json!({"name": "a"}), json!({"name": "b"})]
    );
    let insert = json!({"JDBC Connection Pool": "Shop", "putsql-sql-statement": "delete from t where id = 1; insert into t values (${fileSize}, '${filename}')"});
    assert_eq!(on_table(around("PutSQL", insert), &[("it's", "xxx")]).1, "b,it's");
}

#[test]
fn records_are_written_whole_or_not_at_all() {
    let put = |mode| {
        let properties = json!({
            "put-db-record-dcbp-service": "Shop", "put-db-record-record-reader": "csv",
            "put-db-record-table-name": "t", "put-db-record-statement-type": mode,
        });
        on_table(
            around("PutDatabaseRecord", properties).saving("step", "failure"),
            &[("f", "id,name,extra\n3,c,x\n2,B,x\n")],
        )
    };
    assert_eq!(put("UPSERT").1, "a,B,c");
    let (failed, names) = put("INSERT");
    assert!(failed.0.contains_key("failure/f") && names == "a,b");
    let pair = around(
        "ConvertJSONToSQL",
        json!({"JDBC Connection Pool": "Shop", "Statement Type": "INSERT", "Table Name": "t"}),
    );
    let pair = pair
        .add("put", "PutSQL", json!({"JDBC Connection Pool": "Shop"}))
        .connect("step", "sql", "put");
    assert_eq!(on_table(pair, &[("f", r#"{"id": 3, "name": "c"}"#)]).1, "a,b,c");
}

#[test]
fn a_table_is_read_with_a_cursor_or_whole() {
    for cursor in [json!("id"), Value::Null] {
        let properties = json!({
            "Database Connection Pooling Service": "Shop", "Table Name": "t", "Maximum-value Columns": cursor,
            "qdbtr-record-writer": "to csv", "db-fetch-where-clause": "id > 1",
        });
        let group = source("QueryDatabaseTableRecord", properties).saving_as(
            "step",
            "success",
            "${tablename}",
        );
        on_table(group, &[]).0.are(&[("success/t", "id;name\n2;b\n")]);
    }
}

#[test]
fn a_jdbc_url_loses_its_password() {
    let import = |url: &str| {
        let group = source(
            "ExecuteSQL",
            json!({"Database Connection Pooling Service": "Shop", "SQL Query": "select 1"}),
        );
        let import = group
            .service("Shop", "DBCPConnectionPool", json!({"Database Connection URL": url}))
            .import();
        assert!(!(import.text() + &import.output.stderr).contains("hunter2"));
        import
    };
    let yaml =
        import("jdbc:postgresql://db.example:5433/shop?user=Ann&password=hunter2&sslmode=disable")
            .whole()
            .yaml();
    let properties = json!({"url": "postgres://Ann@db.example:5433/shop?sslmode=disable", "password": "#{shop_password}"});
    assert_eq!(yaml["services"]["shop"]["properties"], properties);
    import("jdbc:sqlserver://db.example;password=hunter2")
        .marks("step", "`Database Connection URL`");
}

#[cfg(not(feature = "kafka"))]
#[test]
#[ignore = "needs the feature `kafka`"]
fn kafka_gets_a_message_for_each_record_in_either_release() {
    panic!("this test needs `--features kafka`");
}

#[cfg(feature = "kafka")]
#[test]
fn kafka_gets_a_message_for_each_record_in_either_release() {
    let cluster = rdkafka::mocking::MockCluster::new(1).unwrap();
    cluster.create_topic("t", 1, 1).unwrap();
    let publish = json!({
        "bootstrap.servers": cluster.bootstrap_servers(), "topic": "t", "record-reader": "csv", "record-writer": "to json",
        "message-key-field": "id", "attribute-name-regex": "filename", "acks": "0", "sasl.mechanism": "GSSAPI",
    });
    with_formats(around("PublishKafkaRecord_2_6", publish)).run(&[("f", "id\n1\n2\n")]);
    let consume = json!({
        "Kafka Connection Service": "cluster", "Topics": "t", "Group ID": "g", "auto.offset.reset": "earliest",
        "Header Name Pattern": "filename", "Processing Strategy": "FLOW_FILE",
    });
    let group =
        source("ConsumeKafka", consume).saving_as("step", "success", "${filename}-${kafka.key}");
    let group = group.service(
        "cluster",
        "Kafka3ConnectionService",
        json!({"bootstrap.servers": cluster.bootstrap_servers()}),
    );
    group.run(&[]).are(&[("success/f-1", r#"{"id":1}"#), ("success/f-2", r#"{"id":2}"#)]);
}

#[test]
#[ignore = "needs Mosquitto and the feature `mqtt`"]
fn mqtt_messages_are_published_and_consumed() {
    use crate::servers::{Server, installed};
    let home = crate::support::Scratch::new();
    let port = free_port();
    let mut command = std::process::Command::new(installed("mosquitto"));
    command
        .arg("-c")
        .arg(home.write("conf", format!("listener {port} 127.0.0.1\nallow_anonymous true\n")));
    let _server = Server::start(command, port, &home);
    let uri = format!("tcp://127.0.0.1:{port}");
    let publish = json!({"Broker URI": uri, "Topic": "t/${filename}", "Retain Message": "true", "Quality of Service(QoS)": "1"});
    around("PublishMQTT", publish).run(&[("f", "hello")]);
    let group = source(
        "ConsumeMQTT",
        json!({"Broker URI": uri, "Topic Filter": "t/#", "Max Queue Size": "10"}),
    );
    let import = group.saving_as("step", "Message", "${mqtt.topic}").import().whole();
    import.scratch.start(&[]).until(|| import.scratch.has("out/Message/t/f"));
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn files_go_to_an_sftp_server_and_come_back() {
    use crate::sftp::sshd::{self, PASSWORD};
    let home = crate::support::Scratch::new();
    let server = sshd::start(&home);
    let hosts = home
        .write("hosts", format!("[127.0.0.1]:{} {}", server.port, home.read("host_ed25519.pub")));
    let properties = json!({"Hostname": "127.0.0.1", "Port": server.port.to_string(), "Username": "partner", "Remote Path": "drop", "Host Key File": hosts});
    let run = |import: super::Import| {
        import
            .scratch
            .run(["run", "--once", "flow.yaml", "-p", &format!("step_password={PASSWORD}")])
            .exits(0);
        import.written()
    };
    let put = around("PutSFTP", properties.clone()).saving("step", "reject").import().whole();
    _ = [("f", "text"), ("empty", "")]
        .map(|(name, text)| put.scratch.write(&format!("in/{name}"), text));
    run(put).are(&[("reject/empty", "")]);
    let name = "${getsftp.remote.source}/${path}${filename}";
    run(source("GetSFTP", properties).saving_as("step", "success", name).import().whole())
        .are(&[("success/127.0.0.1/drop/f", "text")]);
    assert!(!home.has("remote/drop/f"));
}

#[test]
#[ignore = "needs SeaweedFS and the feature `s3`"]
fn objects_are_put_listed_and_fetched() {
    use crate::s3::{ACCESS_KEY, SECRET_KEY, seaweed::Seaweed};
    let seaweed = Seaweed::running();
    let with = |key: &str, value: &str| {
        let endpoint = format!("http://127.0.0.1:{}", seaweed.server.port);
        let mut all = json!({"Bucket": "archive", "Region": "us-east-1", "Endpoint Override URL": endpoint, "AWS Credentials Provider service": "keys"});
        all[key] = value.into();
        all
    };
    let run = |group: Group| {
        let import = group
            .service("keys", "AWSCredentialsProviderControllerService", json!({}))
            .import()
            .whole();
        import.scratch.write("in/f", "text");
        let mut command = import.scratch.command();
        command.env("KEYS_ACCESS_KEY", ACCESS_KEY).env("KEYS_SECRET_KEY", SECRET_KEY);
        crate::support::Output::of(command.args(["run", "--once", "flow.yaml"])).exits(0);
        import.written()
    };
    run(around("PutS3Object", with("Object Key", "imported/${filename}")));
    let group = source("ListS3", with("prefix", "imported/")).add(
        "fetch",
        "FetchS3Object",
        with("Bucket", "${s3.bucket}"),
    );
    run(group.connect("step", "success", "fetch").saving("fetch", "success"))
        .are(&[("success/imported/f", "text")]);
}
