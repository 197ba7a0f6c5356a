//! The checker's proof that a flow answers each request once, and whole.

use flowfile::check::check;
use flowfile::flow::{Code, Options, Source};
use flowfile::processors::registry;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::checks::{has_one_error, validate};
use super::replying;

/// The steps that a case can name in its connections.
const STEPS: &str = "answer: {type: RespondHTTP}
    refuse: {type: RespondHTTP, properties: {status: 400}}
    work: {type: TransformJson, properties: {program: .}}
    careless: {type: TransformJson, properties: {program: .}, drop: [failure]}
    route: {type: RouteOnAttribute, properties: {routes: {big: '${fileSize:gt(9)}'}}}
    filter: {type: RouteOnAttribute, properties: {routes: {big: '${fileSize:gt(9)}'}}, drop: [unmatched]}
    convert: {type: ConvertRecord, properties: {reader: {format: jsonl}, writer: {format: jsonl}}}
    save: {type: PutFile, properties: {directory: out}}
    end: {type: Discard}
    park: {type: Hold}
    split: {type: SplitText}
    again: {type: SplitText}
    join: {type: MergeContent, properties: {defragment: true}}
    batch: {type: MergeContent, properties: {max_count: 9, max_age: 1s}}
    fill: {type: MergeContent, properties: {max_count: 9}}
    age: {type: MergeContent, properties: {max_age: 5m}}
    prompt: {type: MergeContent, properties: {min_count: 1}}
    hourly: {type: ReplaceText, properties: {text: a}, schedule: {every: 1h}}
    often: {type: ReplaceText, properties: {text: a}, schedule: {every: 1s}}
    both: {type: RouteOnContent, properties: {match: all, routes: {a: a, b: b}}}
    one: {type: RouteOnContent, properties: {match: all, routes: {a: a}}}
    gather: {type: MergeContent, properties: {by: [reply.token], max_count: 2}}
    forget: {type: UpdateAttribute, properties: {delete: [reply.token]}}
    forge: {type: UpdateAttribute, properties: {set: {reply.token: x}}}
    make: {type: GenerateFlowFile}";

fn flow(links: &str) -> String {
    let ends = links.split([' ', '>']).filter_map(|end| end.split('.').next());
    let is_used = |step: &&str| ends.clone().any(|end| step.trim().starts_with(&format!("{end}:")));
    replying(80, "", &Vec::from_iter(STEPS.lines().filter(is_used)).join("\n"), links)
}

#[test]
fn a_flow_that_answers_on_every_path_has_no_finding() {
    let cases = [
        "take>answer",
        "take>save save>answer save.failure>refuse",
        "take>answer answer>save",
        "take>answer take>careless careless>park",
        "take>answer take>forget forget>save",
        "take>route route.big>refuse route.unmatched>answer",
        "take>convert convert>answer convert.invalid>refuse",
        "take>split split>save split.original>answer",
        "take>split split>work work>join join>answer work.failure>refuse",
        "take>batch batch>save batch.original>answer",
        "take>work take>save work>gather save>gather gather>answer",
        "take>answer answer.failure>refuse",
        "take>prompt prompt>save prompt.original>answer",
        "take>answer answer>fill fill>hourly hourly>save",
        "take>often often>answer",
        "take>one one.a>answer one.unmatched>refuse",
        "take>answer take>save make>save",
    ];
    for links in cases {
        assert_eq!(validate(&flow(links)).exits(0).stdout, "flow.yaml: ok\n", "{links}");
    }
    let retry = validate(&flow("take>save save.failure>save save>answer")).exits(0).stdout;
    assert!(retry.contains("unbounded-loop") && !retry.contains("request"), "{retry}");
}

#[test]
fn each_path_without_an_answer_is_one_finding_that_names_the_path() {
    let cases = [
        ("take>save", "ends at `save`", "take -> save"),
        ("take>end take>save take>park", "ends at `end`", "take -> end"),
        ("take>park", "stays in the queue of `park`", "take -> park"),
        ("take>careless careless>answer", "ends at `careless.failure`", "take -> careless"),
        ("take>save take>filter filter.big>answer", "ends at `filter.unmatched`", "take -> filter"),
        (
            "take>work work>answer work.failure>save",
            "ends at `save`",
            "take -> work.failure -> save",
        ),
        ("take>work work>end work.failure>refuse", "ends at `end`", "take -> work -> end"),
        ("take>convert convert>answer convert.invalid>save", "`save`", "convert.invalid -> save"),
        (
            "take>route route.big>end route.unmatched>work work>answer work.failure>end",
            "`end`",
            "end",
        ),
        ("take>work work>work", "stays in the loop through `work`", "take -> work"),
        ("take>batch batch>answer", "is merged with others in `batch`", "take -> batch"),
        ("take>forget forget>answer", "loses its `reply.token` in `forget`", "take -> forget"),
        ("take>forge forge>answer", "loses its `reply.token` in `forge`", "take -> forge"),
        ("take>split split>save split.original>filter filter.big>answer", "`filter.un", "original"),
    ];
    for (links, fate, path) in cases {
        let said = validate(&flow(links)).exits(1).stdout;
        let is_named = ["error[unanswered-request]", fate, path].iter().all(|it| said.contains(it));
        assert!(is_named && said.matches("error[").count() == 1, "{links}:\n{said}");
    }
}

#[test]
fn a_mistake_in_the_wiring_or_in_a_step_causes_no_second_finding() {
    has_one_error(&flow("take>route route.big>answer"), "unconnected-relationship");
    has_one_error(&flow("take>answer").replace("RespondHTTP", "RespondHttp"), "did you mean");
    has_one_error(&flow("take>answer").replace("reply: true", "reply: maybe"), "bad-value");
}

#[test]
fn the_proof_needs_no_parameter_values() {
    let parameters = "parameters: {key: {type: secret}, port: {type: int}}\n";
    let signed = "address: '#{port}', signature: {scheme: stripe, secret: '#{key}'}";
    let flow = parameters.to_owned() + &flow("take>filter filter.big>answer");
    has_one_error(&flow.replace("address: 80", signed), "unanswered-request");
}

#[test]
fn via_is_refused_only_between_the_request_and_its_answer() {
    let shared = |links, to: &str| {
        flow(links).replace(&format!("to: {to}}}"), &format!("to: {to}, via: bus}}"))
            + "services: {bus: {type: Nats, properties: {url: 'nats://localhost'}}}\n"
    };
    has_one_error(&shared("take>work work>answer", "work"), "cannot cross `via`");
    validate(&shared("take>answer take>save", "save")).exits(0);
    validate(&shared("take>answer answer>save", "save")).exits(0);
}

#[test]
fn an_answer_needs_an_open_request() {
    let plain = flow("take>work work>answer work.failure>refuse").replace("reply: true", "");
    has_one_error(&plain.replace(", , ", ""), "give it `reply: true`");
    has_one_error(
        &flow("take>answer make>answer"),
        "no request to answer for a FlowFile from `make`",
    );
    has_one_error(&flow("take>answer answer>refuse"), "has already answered");
    has_one_error(&flow("take>answer take>forge forge>refuse"), "error[no-request]");
}

#[test]
fn a_piece_cannot_answer_and_two_copies_that_can_are_a_warning() {
    has_one_error(&flow("take>split split>work work>answer"), "error[partial-answer]");
    has_one_error(&flow("take>split split>gather gather>answer"), "first piece from `split`");
    has_one_error(&flow("take>split split>again again>join join>answer"), "piece from `split`");
    for links in [
        "take>answer take>work work>refuse",
        "take>convert convert>answer convert.original>answer",
        "take>both both.a>answer both.b>refuse both.unmatched>refuse",
    ] {
        let said = validate(&flow(links)).exits(0).stdout;
        assert_eq!(said.matches("warning[several-answers]").count(), 1, "{said}");
    }
}

#[test]
fn a_step_that_can_wait_past_the_timeout_is_a_warning() {
    let cases = [
        ("take>fill fill>save fill.original>answer", "`fill` waits for its bin"),
        ("take>age age>save age.original>answer", "`age` waits for its bin"),
        ("take>hourly hourly>answer", "`hourly` waits for its `schedule`"),
    ];
    for (links, cause) in cases {
        let said = validate(&flow(links)).exits(0).stdout;
        assert!(said.contains("warning[late-answer]") && said.contains(cause), "{said}");
        let patient = flow(links).replace("reply: true", "reply: true, reply_timeout: 2h");
        assert_eq!(validate(&patient).stdout.contains("late-answer"), links.contains("fill"));
    }
}

#[test]
fn a_sub_flow_that_answers_is_proved_alone() {
    let alone = |links| {
        let flow = flow(links);
        let steps = flow.lines().filter(|line| !line.contains("ListenHTTP"));
        let outputs = if links.contains(">out") { "outputs: {out: {}}\n" } else { "" };
        format!("inputs: {{take: {{}}}}\n{outputs}{}\n", Vec::from_iter(steps).join("\n"))
    };
    for links in
        ["take>answer", "take>work work>out work.failure>refuse", "take>careless careless>out"]
    {
        assert_eq!(validate(&alone(links)).exits(0).stdout, "flow.yaml: ok\n", "{links}");
    }
    has_one_error(&alone("take>careless careless>answer"), "ends at `careless.failure`");
    has_one_error(&alone("take>split split>answer"), "partial-answer");
    has_one_error(&alone("take>answer answer>refuse"), "has already answered");
}

#[test]
fn a_mistake_in_the_properties_of_a_reply_is_found_before_it_runs() {
    let cases = [
        ("status: 101", "from 200 to 599"),
        ("status: created", "from 200 to 599"),
        ("status: '${code}'", "`code`"),
        ("headers: {Content-Length: 1}", "the server sets"),
        ("headers: {connection: close}", "the server sets"),
        ("headers: {'X Y': a}", "name of a header"),
        (r#"headers: {X-A: "a\nb"}"#, "line end"),
    ];
    for (properties, cause) in cases {
        has_one_error(&flow("take>refuse").replace("status: 400", properties), cause);
    }
    let cases = [("query: {reply.token: t}", "no client may set"), ("reply_timeout: 0s", "than 0")];
    for (more, cause) in cases {
        has_one_error(&replying(80, more, "answer: {type: RespondHTTP}", "take>answer"), cause);
    }
    has_one_error(&flow("take>save").replace("reply: true", "reply_timeout: 1s"), "needs `reply");
}

/// A router with two routes and `failure`. Each lists the later steps that it feeds, by how far
/// ahead they are. Past the last router come a RespondHTTP and a Discard.
type Router = [Vec<usize>; 3];

fn target(routers: &[Router], from: usize, ahead: usize) -> usize {
    (from + ahead).min(routers.len() + ahead % 2)
}

/// Tries every choice that the routers can make.
fn always_answers(routers: &[Router], at: usize) -> bool {
    let Some([yes, no, failure]) = routers.get(at) else { return at == routers.len() };
    let answers =
        |next: &[usize]| next.iter().any(|it| always_answers(routers, target(routers, at, *it)));
    answers(yes) && answers(no) && (failure.is_empty() || answers(failure))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_proof_agrees_with_trying_every_path(
        routers in prop::collection::vec(prop::array::uniform3(prop::collection::vec(1..9_usize, 0..4)), 1..6),
    ) {
        let count = routers.len();
        let mut steps = format!("s{count}: {{type: RespondHTTP}}\ns{}: {{type: Discard}}\n", count + 1);
        steps += "make: {type: GenerateFlowFile}\n";
        let mut links = std::collections::BTreeSet::from(["take>s0".to_owned()]);
        // Every step needs an input. This other source's own finding is of another kind.
        links.extend((1..count + 2).map(|at| format!("make>s{at}")));
        for (at, router) in routers.iter().enumerate() {
            let named = || ["yes", "unmatched", "failure"].into_iter().zip(router);
            let dropped = named().take(2).filter(|it| it.1.is_empty()).map(|it| it.0);
            let dropped = Vec::from_iter(dropped).join(", ");
            let routes = "{routes: {yes: '${fileSize:gt(9)}'}}";
            steps += &format!("s{at}: {{type: RouteOnAttribute, properties: {routes}, drop: [{dropped}]}}\n");
            for (name, next) in named() {
                links.extend(next.iter().map(|it| format!("s{at}.{name}>s{}", target(&routers, at, *it))));
            }
        }
        let text = replying(80, "", &steps, &Vec::from_iter(links).join(" "));
        let source = Source::new("t.yaml", &format!("version: 1\nname: t\n{text}"));
        let report = check(source, &Options::default(), &registry());
        let is_refused = report.diagnostics().iter().any(|it| it.code == Code::UnansweredRequest);
        prop_assert_eq!(is_refused, !always_answers(&routers, 0), "{}", text);
    }
}
