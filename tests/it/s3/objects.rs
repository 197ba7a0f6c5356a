//! Which objects are new, and what one odd object or refusal does to the others. Against a mock.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{putting, service};
use crate::get_file::many::assert_another_run_writes_nothing;
use crate::running::numbers;
use crate::support::{Output, Scratch};
use crate::web::mock::{Mock, reply};
use crate::web::saving;
use crate::web::wire::Message;

/// Keys, each with its time in seconds since 1970 and its tag.
type Objects = Arc<Mutex<BTreeMap<String, (i64, String)>>>;

const DENIED: &str = "<Error><Code>AccessDenied</Code></Error>";

fn bucket(objects: &[(&str, i64, &str)]) -> Objects {
    let all = Objects::default();
    objects.iter().for_each(|(key, time, tag)| put(&all, key, *time, tag));
    all
}

fn put(objects: &Objects, key: &str, time: i64, tag: &str) {
    objects.lock().unwrap().insert(key.into(), (time, tag.into()));
}

/// Lists `objects`, and has `get` answer for each key.
fn serve(objects: &Objects, get: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Mock {
    let objects = objects.clone();
    Mock::new(move |request, _| {
        let Some((_, query)) = request.target().split_once('?') else {
            return get(request.target().strip_prefix("/archive/").unwrap());
        };
        let query: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let after = query.get("continuation-token").or(query.get("start-after"));
        let objects = objects.lock().unwrap();
        let mut rest = objects.iter().filter(|(key, _)| {
            key.starts_with(&*query["prefix"]) && after.is_none_or(|after| ***key > **after)
        });
        let (mut body, mut last) = (String::new(), "");
        for (key, (time, tag)) in rest.by_ref().take(query["max-keys"].parse().unwrap()) {
            let time = jiff::Timestamp::from_second(*time).unwrap();
            let facts =
                format!("<LastModified>{time}</LastModified><ETag>{tag}</ETag><Size>1</Size>");
            body += &format!("<Contents><Key>{key}</Key>{facts}</Contents>");
            last = key;
        }
        body += &format!("<IsTruncated>{}</IsTruncated>", rest.next().is_some());
        body += &format!("<NextContinuationToken>{last}</NextContinuationToken>");
        reply(200, &[], format!("<ListBucketResult>{body}</ListBucketResult>"))
    })
}

fn listing(objects: &Objects) -> Mock {
    serve(objects, |_| reply(404, &[], ""))
}

fn lister(mock: &Mock, more: &str) -> String {
    let source = format!("{{type: ListS3, properties: {{service: b, {more}}}}}");
    service(mock.port) + &saving(&source, Some("${filename}"))
}

/// Runs ListS3 once, and gives the keys that were new.
fn list(scratch: &Scratch, mock: &Mock, more: &str) -> Vec<String> {
    let before = scratch.lines("all").len();
    scratch.flow(&lister(mock, more));
    scratch.once().exits(0);
    scratch.lines("all").split_off(before)
}

fn briefly(scratch: &Scratch) -> Output {
    scratch.run(["run", "--once", "flow.yaml", "--give-up-after", "500ms"])
}

/// Fetches the keys `0` to `3`.
fn fetcher(mock: &Mock) -> Scratch {
    let flow = saving("{type: GenerateFlowFile, properties: {count: 4}}", None).replace(
        "UpdateAttribute, properties: {set: {seen: yes}}",
        "FetchS3Object, retry: {attempts: 2, backoff: 1ms}, properties: {service: b, key: '${generate.index}'}",
    );
    Scratch::with_flow(&(service(mock.port) + &flow))
}

fn four() -> Objects {
    bucket(&["0", "1", "2", "3"].map(|key| (key, 1, "e")))
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn an_object_comes_again_for_new_bytes_or_after_it_was_gone_and_not_for_a_new_date() {
    let objects = bucket(&[("changed", 10, "a"), ("gone", 10, "a"), ("touched", 10, "a")]);
    let (mock, scratch) = (listing(&objects), Scratch::new());
    assert_eq!(list(&scratch, &mock, ""), ["changed", "gone", "touched"]);
    objects.lock().unwrap().remove("gone");
    put(&objects, "changed", 10, "b");
    put(&objects, "touched", 20, "a");
    assert_eq!(list(&scratch, &mock, ""), ["changed"]);
    put(&objects, "gone", 30, "a");
    assert_eq!(list(&scratch, &mock, ""), ["gone"]);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn an_object_that_appears_with_an_older_time_than_all_others_is_listed() {
    let (objects, scratch) = (Objects::default(), Scratch::new());
    (0..2500).for_each(|at| put(&objects, &format!("k{at}"), 100 + at, "a"));
    let mock = listing(&objects);
    assert_eq!(list(&scratch, &mock, "").len(), 2500);
    put(&objects, "slow-upload", 5, "a");
    put(&objects, "k7", 9000, "a");
    assert_eq!(list(&scratch, &mock, ""), ["slow-upload"]);
    assert_another_run_writes_nothing(&scratch);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn a_reset_of_the_cursor_alone_lists_every_object_again() {
    let (mock, scratch) = (listing(&four()), Scratch::new());
    assert_eq!(list(&scratch, &mock, ""), numbers(4));
    scratch.run(["state", "reset", "t/take", "cursor", "--yes"]).exits(0);
    assert_eq!(list(&scratch, &mock, ""), numbers(4));
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn another_server_is_read_from_its_start_and_another_address_is_not() {
    for track in ["track: time", "track: key"] {
        let (ours, theirs) = (bucket(&[("m", 50, "a")]), bucket(&[("a", 9, "a"), ("m", 9, "a")]));
        let ([first, alias, other], scratch) =
            ([&ours, &ours, &theirs].map(listing), Scratch::new());
        assert_eq!(list(&scratch, &first, track), ["m"]);
        assert_eq!(list(&scratch, &other, track), ["a", "m"]);
        put(&ours, "n", 60, "a");
        assert_eq!(list(&scratch, &alias, track), ["n"]);
        assert_eq!(list(&scratch, &first, track), [""; 0]);
    }
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn a_prefix_that_is_changed_and_changed_back_repeats_nothing() {
    let mock = listing(&bucket(&[("a/1", 50, "a"), ("b/1", 9, "a"), ("c/1", 5, "a")]));
    let scratch = Scratch::new();
    for (prefix, new) in [("a/", &["a/1"][..]), ("b/", &["b/1"]), ("a/", &[]), ("''", &["c/1"])] {
        assert_eq!(list(&scratch, &mock, &format!("prefix: {prefix}")), new);
    }
    scratch.run(["state", "reset", "t/take", "--yes"]).exits(0);
    assert_eq!(list(&scratch, &mock, "").len(), 3);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn a_glob_ignores_case() {
    let mock = listing(&bucket(&[("a.csv", 1, "a"), ("b.txt", 1, "a"), ("partner.CSV", 1, "a")]));
    assert_eq!(list(&Scratch::new(), &mock, "glob: '*.csv', track: key"), ["a.csv", "partner.CSV"]);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn a_cursor_that_has_only_times_goes_on_and_learns_the_objects() {
    let objects = bucket(&[("below", 5, "a"), ("known", 20, "a"), ("new", 15, "a")]);
    let (mock, scratch) = (listing(&objects), Scratch::new());
    list(&scratch, &mock, "prefix: none, track: key");
    scratch.run(["state", "reset", "t/take", "--yes"]).exits(0);
    let cursor = r#"{"of":"s3://archive/ by time","after":null,"listed":{"floor":10000,"newest":[[20000,3592956971103]]},"until":null,"taken":{"floor":null,"newest":[]}}"#;
    scratch.run(["state", "set", "t/take", "cursor", cursor]).exits(0);
    assert_eq!(list(&scratch, &mock, ""), ["new"]);
    put(&objects, "below", 30, "a");
    put(&objects, "late", 1, "a");
    assert_eq!(list(&scratch, &mock, ""), ["late"]);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn headers_that_are_not_ascii_and_a_body_with_no_length_are_fetched() {
    let mock = serve(&four(), |key| match key {
        "0" => reply(200, &["Content-Disposition: attachment; filename=\"résumé.pdf\""], key),
        "1" => reply(200, &["x-amz-meta-who: José", "Content-Type: text/é"], key),
        "2" => b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n2\r\n0\r\n\r\n".into(),
        _ => reply(200, &["Last-Modified: yesterday"], key),
    });
    let scratch = fetcher(&mock);
    briefly(&scratch).exits(0);
    assert_eq!(scratch.lines("all"), numbers(4));
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn an_object_that_is_refused_while_others_can_be_read_fails_alone() {
    let mock = serve(&four(), |key| match key {
        "0" => reply(403, &[], DENIED),
        "2" => reply(400, &[], "<Error><Code>InvalidRequest</Code></Error>"),
        _ => reply(200, &[], key),
    });
    let scratch = fetcher(&mock);
    assert!(!briefly(&scratch).exits(3).stderr.contains("trying again"));
    assert_eq!(
        (scratch.lines("all"), scratch.count("t/text.failure")),
        (vec!["1".into(), "3".into()], 2)
    );
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn keys_that_are_refused_leave_the_queue_waiting() {
    let expired = "<Error><Code>ExpiredToken</Code></Error>";
    for (status, body) in [(403, DENIED), (401, ""), (400, expired)] {
        let mock = serve(&four(), move |_| reply(status, &[], body));
        let make = "{type: GenerateFlowFile, properties: {count: 4}}";
        let flow =
            putting(mock.port, make, "").replace("max_backoff: 500ms", "attempts: 2, backoff: 1ms");
        let all = [
            (fetcher(&mock), "t/take.success:text"),
            (Scratch::with_flow(&flow), "t/make.success:put"),
        ];
        for (scratch, queue) in all {
            assert!(briefly(&scratch).exits(1).stderr.contains(&format!("answered {status}")));
            assert_eq!(scratch.count(queue), 4);
        }
    }
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn uploads_suit_a_store_that_demands_a_checksum_and_one_that_refuses_it() {
    let has_checksum =
        |it: &Message| it.headers.iter().any(|it| it.0.starts_with("x-amz-checksum-"));
    let words = [
        "Content-MD5 OR x-amz-checksum- HTTP header is required with Object Lock parameters",
        "Unsupported header 'x-amz-checksum-sha256' received for this API call.",
    ];
    for (demands, words) in [true, false].into_iter().zip(words) {
        for size in ["1 KiB", "6 MiB"] {
            let mock = Mock::new(move |request, _| {
                if request.line.starts_with("PUT") && has_checksum(request) != demands {
                    return reply(400, &[], format!("<Error><Message>{words}</Message></Error>"));
                }
                reply(200, &["ETag: e"], "<Result><UploadId>u</UploadId><ETag>e</ETag></Result>")
            });
            let make =
                format!("{{type: GenerateFlowFile, properties: {{count: 2, size: {size}}}}}");
            let scratch = Scratch::with_flow(&putting(mock.port, &make, "part_size: 5 MiB"));
            assert!(!briefly(&scratch).exits(0).stderr.contains("trying again"));
        }
    }
}
