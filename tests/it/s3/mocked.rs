//! Against a mock, whose clock and faults a test chooses.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{putting, service};
use crate::running::Running;
use crate::support::Scratch;
use crate::web::mock::{Mock, reply};
use crate::web::saving;

/// Keys, each with its age in seconds. A listing is always dated at the same time.
type Objects = Arc<Mutex<BTreeMap<String, i64>>>;

fn listing(objects: &Objects) -> Mock {
    let objects = objects.clone();
    Mock::new(move |request, _| {
        let query = request.target().split_once('?').unwrap().1.as_bytes();
        let query: BTreeMap<_, _> = url::form_urlencoded::parse(query).collect();
        let after =
            query.get("continuation-token").or(query.get("start-after")).map_or("", |it| it);
        let objects = objects.lock().unwrap();
        let mut rest = objects.iter().filter(|(key, _)| key.as_str() > after);
        let page = Vec::from_iter(rest.by_ref().take(query["max-keys"].parse().unwrap()));
        let mut body = format!(
            "<EncodingType>url</EncodingType><IsTruncated>{}</IsTruncated>",
            rest.next().is_some()
        );
        body.extend(
            page.last()
                .map(|(key, _)| format!("<NextContinuationToken>{key}</NextContinuationToken>")),
        );
        for (key, age) in page {
            let key = String::from_iter(url::form_urlencoded::byte_serialize(key.as_bytes()));
            let time = jiff::Timestamp::from_second(784_111_777 - age).unwrap();
            body += &format!(
                "<Contents><Key>{key}</Key><LastModified>{time}</LastModified><Size>0</Size></Contents>"
            );
        }
        reply(
            200,
            &["Date: Sun, 06 Nov 1994 08:49:37 GMT"],
            format!("<ListBucketResult>{body}</ListBucketResult>"),
        )
    })
}

fn lister(mock: &Mock, more: &str) -> Scratch {
    let source =
        format!("{{type: ListS3, schedule: {{every: 20ms}}, properties: {{service: b, {more}}}}}");
    Scratch::with_flow(&(service(mock.port) + &saving(&source, Some("${filename}"))))
}

/// Adds objects, and waits until the last of them, which is the last by key too, is listed.
fn add(engine: &mut Running, scratch: &Scratch, objects: &Objects, new: &[(&str, i64)]) {
    objects.lock().unwrap().extend(new.iter().map(|(key, age)| (key.to_string(), *age)));
    engine.until(|| scratch.lines("all").last().map(String::as_str) == new.last().map(|it| it.0));
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn each_version_is_listed_once_also_if_it_appears_late_or_has_an_odd_key() {
    let objects = Objects::default();
    let scratch = lister(&listing(&objects), "");
    let mut engine = scratch.start(&[]);
    add(
        &mut engine,
        &scratch,
        &objects,
        &[("a//../b +", 50), ("folder/", 50), ("fresh", 0), ("m", 50)],
    );
    add(&mut engine, &scratch, &objects, &[("b-same-second", 50), ("c-slow-upload", 9000)]);
    engine.stop().exits(0);
    add(&mut scratch.start(&[]), &scratch, &objects, &[("fresh", 5), ("m", 10)]);
    assert_eq!(
        scratch.lines("all"),
        ["a//../b +", "m", "b-same-second", "c-slow-upload", "fresh", "m"]
    );
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn each_entry_of_the_state_stays_small_however_many_objects_there_are() {
    let ages = (0..5500).map(|number| (format!("k{number:04}"), 100 + number * 7919 % 2000));
    let objects = Objects::new(BTreeMap::from_iter(ages).into());
    let scratch = lister(&listing(&objects), "");
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.lines("all").len() >= 5500);
    add(&mut engine, &scratch, &objects, &[("a-late", 101)]);
    add(&mut engine, &scratch, &objects, &[("z", 10)]);
    engine.stop().exits(0);
    assert_eq!(scratch.lines("all").len(), 5502);
    let state = scratch.run(["state", "show", "--json", "t/take"]).exits(0).stdout;
    assert_eq!(state.lines().count(), 1 + 5502);
    assert!(state.lines().all(|entry| entry.len() < 400));
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn tracking_by_key_asks_only_for_later_keys() {
    let objects = Objects::default();
    let mock = listing(&objects);
    let scratch = lister(&mock, "track: key, glob: '*.csv'");
    let mut engine = scratch.start(&[]);
    add(&mut engine, &scratch, &objects, &[("d/1.txt", 0), ("d/2.csv", 0)]);
    add(&mut engine, &scratch, &objects, &[("d/0.csv", 0), ("d/3.csv", 0)]);
    assert_eq!(scratch.lines("all"), ["d/2.csv", "d/3.csv"]);
    assert!(mock.targets().iter().any(|it| it.ends_with("start-after=d%2F2%2Ecsv")));
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn an_upload_whose_part_is_refused_is_aborted_and_begun_again_under_the_same_key() {
    let mock = Mock::new(|request, before| match request.target() {
        target if target.contains("uploads") => {
            reply(200, &[], format!("<Result><UploadId>u{before}</UploadId></Result>"))
        }
        target if target.contains("partNumber=2") && target.contains("=u0") => {
            reply(400, &[], "<Error><Code>RequestTimeout</Code></Error>")
        }
        _ => reply(200, &["ETag: \"e\""], "<Result><ETag>e</ETag></Result>"),
    });
    let make = "{type: GenerateFlowFile, properties: {count: 1, size: 6 MiB}}";
    let scratch = Scratch::with_flow(&putting(
        mock.port,
        make,
        "key: '${now():toNumber()}', part_size: 5 MiB",
    ));
    assert!(scratch.once().exits(0).stderr.contains("400 Bad Request: RequestTimeout"));
    let seen = mock.seen();
    let path = seen[0].target().split('?').next().unwrap();
    assert!(seen.iter().all(|it| it.target().starts_with(&format!("{path}?"))));
    assert!(seen.iter().any(|it| it.line.starts_with(&format!("DELETE {path}?uploadId=u0"))));
    assert_eq!(seen.last().unwrap().text().matches("<PartNumber>").count(), 2);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "needs the feature `s3`")]
fn an_object_that_breaks_off_is_fetched_again_and_never_passed_on_short() {
    let mock = Mock::new(|_, before| {
        let whole = reply(
            200,
            &["Last-Modified: Sun, 06 Nov 1994 08:49:37 GMT", "Connection: close"],
            "whole",
        );
        whole[..whole.len() - if before == 0 { 2 } else { 0 }].into()
    });
    let flow = saving("{type: GenerateFlowFile, properties: {count: 1}}", None).replace(
        "UpdateAttribute, properties: {set: {seen: yes}}",
        "FetchS3Object, properties: {service: b}",
    );
    let scratch = Scratch::with_flow(&(service(mock.port) + &flow));
    scratch.once().exits(0);
    assert_eq!((scratch.lines("all"), mock.seen().len()), (vec!["whole".into()], 2));
}
