//! What `status` says of work that is not moving.

use crate::servers::free_port;
use crate::support::Scratch;

fn holding(name: &str) -> String {
    format!(
        "
version: 1
name: {name}
processors: {{make: {{type: GenerateFlowFile, properties: {{count: 7}}}}, park: {{type: Hold}}}}
connections: [{{from: make, to: park}}]"
    )
}

#[test]
fn the_queues_of_a_removed_flow_are_parked_until_it_returns() {
    let scratch = Scratch::new();
    let role = |flow: &str| scratch.queue(&format!("{flow}/make.success:park"))["role"].take();
    let [a, b] = ["a", "b"].map(|name| scratch.write(&format!("flows/{name}.yaml"), holding(name)));
    let mut engine = scratch.spawn(scratch.command().args(["run", "flows"]));
    engine.until(|| {
        scratch.count("a/make.success:park") + scratch.count("b/make.success:park") == 14
    });
    std::fs::remove_file(b).unwrap();
    engine.until(|| role("b") == "parked");
    assert!(scratch.run(["status"]).stdout.contains("parked: nothing in a running flow"));
    drop(engine);
    assert_eq!([role("a"), role("b")], ["connection", "parked"]);

    std::fs::remove_file(a).unwrap();
    scratch.write("flows/b.yaml", holding("b"));
    scratch.run(["run", "--once", "flows"]).exits(0);
    assert_eq!([role("a"), role("b")], ["parked", "connection"]);
}

#[test]
fn it_says_why_a_processor_waits() {
    let server = format!("127.0.0.1:{}", free_port());
    let scratch = Scratch::with_flow(&format!(
        "
processors:
  make: {{type: GenerateFlowFile, properties: {{count: 1}}}}
  call: {{type: InvokeHTTP, drop: [success], properties: {{url: 'http://{server}/'}}}}
connections: [{{from: make, to: call}}]"
    ));
    let mut engine = scratch.start(&[]);
    engine.until_logged("running t");
    engine.until(|| scratch.status()["waiting"][0]["processor"] == "t/call");
    engine.until(|| {
        let text = scratch.run(["status"]).stdout;
        text.lines().any(|line| line.starts_with("t/call is waiting: ") && line.contains(&server))
    });
}
