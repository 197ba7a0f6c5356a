//! Flows around one broker, and the scenarios that every kind of broker must pass.

use std::collections::HashSet;

use serde_json::Value;

use crate::power::Mount;
use crate::running::{Running, numbers};
use crate::support::{Output, Scratch};

pub const PASSWORD: &str = "s3cret #'\"\\ é";
/// The queue of [`Broker::holding`].
pub const HELD: &str = "t/take.success:keep";

const SAVE: &str = r#"{type: PutFile, properties: {directory: ., filename: all, if_exists: append, terminator: "\n"}}"#;

/// How flows reach a broker.
#[derive(Clone)]
pub struct Broker {
    /// The type of the service, and what the processors' types end with.
    pub types: [&'static str; 2],
    /// The service's properties. They may use `#{password}`.
    pub settings: String,
}

impl Broker {
    pub fn with(&self, more: &str) -> Self {
        Self { settings: format!("{}, {more}", self.settings), ..*self }
    }

    /// Publishes what `GenerateFlowFile` makes with the keys `make`.
    pub fn publishing(&self, make: &str, properties: &str) -> String {
        self.flow(&format!(
            "  make: {{type: GenerateFlowFile, {make}}}
  send: {{type: Publish{}, properties: {{service: s, {properties}}}}}
connections: [{{from: make, to: send}}]",
            self.types[1]
        ))
    }

    /// Publishes the first `count` numbers.
    pub fn counting(&self, count: usize, properties: &str) -> String {
        let make = format!("properties: {{count: {count}, text: '${{generate.index}}'}}");
        self.publishing(&make, properties)
    }

    /// Publishes numbers without end.
    pub fn streaming(&self, properties: &str) -> String {
        let make = "schedule: {every: 1ms}, properties: {text: '${generate.index}'}";
        self.publishing(make, properties)
    }

    /// An MQTT broker keeps messages only for a subscription that it knows.
    fn subscribe(&self, scratch: &Scratch, args: &[&str]) {
        if self.types[0] == "Mqtt" {
            scratch.run([&["run", "--once", "flow.yaml"], args].concat()).exits(0);
        }
    }

    /// Appends each message to the file `all`.
    pub fn saving(&self, properties: &str) -> String {
        self.consuming(properties, SAVE, 10_000)
    }

    /// Keeps up to `room` messages in [`HELD`].
    pub fn holding(&self, properties: &str, room: usize) -> String {
        self.consuming(properties, "{type: Hold}", room)
    }

    fn consuming(&self, properties: &str, keep: &str, room: usize) -> String {
        self.flow(&format!(
            "  take: {{type: Consume{}, properties: {{service: s, {properties}}}}}
  keep: {keep}
connections: [{{from: take, to: keep, back_pressure: {{count: {room}}}}}]",
            self.types[1]
        ))
    }

    fn flow(&self, rest: &str) -> String {
        let Self { types: [service, _], settings } = self;
        let is_secret = settings.contains("#{password}");
        let parameters = if is_secret { "password: {type: secret, env: PASSWORD}" } else { "" };
        format!(
            "parameters: {{{parameters}}}
services: {{s: {{type: {service}, properties: {{{settings}}}}}}}
processors:\n{rest}\n"
        )
    }
}

/// Runs the flow once, and gives up at the first transient error.
pub fn try_once(scratch: &Scratch, password: &str) -> Output {
    let args = ["run", "--once", "flow.yaml", "--give-up-after", "1ms"];
    Output::of(scratch.command().args(args).env("PASSWORD", password))
}

/// The attributes of the FlowFiles in a queue.
pub fn listed(scratch: &Scratch, queue: &str) -> Vec<Value> {
    let listing = scratch.run(["queue", "list", queue, "--json"]).exits(0).stdout;
    let attributes = |line: &str| line.parse::<Value>().unwrap()["attributes"].take();
    listing.lines().map(attributes).collect()
}

/// Why each dead letter of a processor is one.
pub fn reasons(scratch: &Scratch, processor: &str) -> Vec<String> {
    let letters = listed(scratch, &format!("t/{processor}.failure"));
    letters.iter().map(|it| it["error.message"].as_str().unwrap().into()).collect()
}

/// The lines of `all`, without repeats.
pub fn distinct(scratch: &Scratch) -> Vec<String> {
    let mut seen = HashSet::new();
    scratch.lines("all").into_iter().filter(|line| seen.insert(line.clone())).collect()
}

/// Both processors fail with these words, lose nothing, and show and store nothing of the password.
pub fn assert_refused(broker: &Broker, [publish, consume]: [&str; 2], password: &str, words: &str) {
    for (flow, queued) in [(broker.counting(3, publish), 3), (broker.saving(consume), 0)] {
        let scratch = Scratch::with_flow(&flow);
        let Output { stdout, stderr, .. } = try_once(&scratch, password).exits(1);
        let said = stdout + &stderr;
        assert!(said.contains(words) && !said.contains(password), "{said}");
        assert_eq!(scratch.count("t/make.success:send"), queued);
        for file in scratch.files(".flowfile") {
            let bytes = std::fs::read(scratch.path().join(".flowfile").join(&file)).unwrap();
            assert!(memchr::memmem::find(&bytes, password.as_bytes()).is_none(), "{file}");
        }
    }
}

/// A publisher that allows each FlowFile one attempt is refused, and all stay in its queue.
pub fn assert_waits(broker: &Broker, publish: &str, password: &str) {
    let flow = broker.counting(3, publish).replace("send: {", "send: {retry: {attempts: 1}, ");
    let scratch = Scratch::with_flow(&flow);
    try_once(&scratch, password).exits(1);
    assert_eq!([scratch.count("t/make.success:send"), scratch.count("t/send.failure")], [3, 0]);
}

/// One engine publishes numbers without end and another consumes them, while each is killed in
/// turn and the broker goes down. `set_up` brings the broker down or up.
pub fn assert_stream_survives(
    broker: &Broker,
    [publish, consume]: [&str; 2],
    mut set_up: impl FnMut(bool),
) {
    let from = Scratch::with_flow(&broker.streaming(publish));
    let to = Scratch::with_flow(&broker.saving(consume));
    broker.subscribe(&to, &[]);
    let (mut sender, mut receiver) = (from.start(&[]), to.start(&[]));
    for _ in 0..3 {
        goes_on(&mut receiver, &to);
        drop(sender);
        sender = from.start(&[]);
    }
    drop(receiver);
    receiver = to.start(&[]);
    goes_on(&mut receiver, &to);

    set_up(false);
    sender.until_logged("trying again");
    receiver.until_logged("trying again");
    set_up(true);
    sender.until_logged("going on after");
    sender.stop().exits(0);
    let made = from.run(["state", "show", "t/make"]).exits(0).stdout;
    let made = made.rsplit(|c: char| !c.is_ascii_digit()).find(|it| !it.is_empty()).unwrap();
    let made: usize = made.parse().unwrap();
    from.flow(&broker.counting(made + 1, publish));
    from.once().exits(0);
    receiver.until(|| to.lines("all").contains(&made.to_string()));
    receiver.stop().exits(0);
    assert_eq!(distinct(&to), numbers(made + 1));
    eprintln!("{} messages, {} repeats", made + 1, to.lines("all").len() - made - 1);
}

/// A consumer is stopped in the middle of a stream, which repeats nothing. Then its store loses
/// all that was not synced, which loses nothing.
pub fn assert_stops_and_power_cuts_lose_nothing(broker: &Broker, [publish, consume]: [&str; 2]) {
    let from = Scratch::with_flow(&broker.streaming(publish));
    let to = Scratch::with_flow(&broker.saving(consume));
    let disk = Mount::ext4(&to);
    let store = disk.path.join("store");
    let args = ["--data-dir", store.to_str().unwrap()];
    broker.subscribe(&to, &args);
    let (_sender, mut receiver) = (from.start(&[]), to.start(&args));
    goes_on(&mut receiver, &to);
    receiver.stop().exits(0);
    receiver = to.start(&args);
    goes_on(&mut receiver, &to);
    let lines = to.lines("all");
    assert_eq!(lines[..lines.len() - 1], numbers(lines.len() - 1));
    disk.cut_power(receiver);
    receiver = to.start(&args);
    goes_on(&mut receiver, &to);
    receiver.stop().exits(0);
    let lines = distinct(&to);
    assert_eq!(lines, numbers(lines.len()));
}

/// Waits for many messages that are new.
pub fn goes_on(receiver: &mut Running, scratch: &Scratch) {
    let before = distinct(scratch).len();
    receiver.until(|| distinct(scratch).len() > before + 200);
}
