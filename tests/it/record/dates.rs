//! Dates and times in records: `date_patterns`, `time_zone`, and expressions on their types.

use super::checks::finds;
use super::{Step, convert, flow};

/// Reads `rows` with these further keys of a CSV reader, and writes them as CSV.
#[track_caller]
fn read(keys: &str, rows: &str) -> Step {
    convert(&format!("format: csv, {keys}"), "format: csv", &[("a", rows.as_bytes())])
}

#[test]
fn patterns_serve_each_type_and_only_a_timestamp_is_shifted() {
    let keys = "fields: {d: date, l: datetime, c: time, t: timestamp}, time_zone: Europe/Berlin, \
                date_patterns: ['dd.MM.yyyy[ HH:mm]', 'h:mm a']";
    let no_date = "03.04.2024,03.04.2024,1:05 PM,1:05 PM";
    let no_time = "03.04.2024,03.04.2024,03.04.2024,03.04.2024";
    let skipped = "2024-04-03,2024-04-03T09:30:00,09:30,2024-03-31T02:30:00";
    let rows = format!(
        "d,l,c,t\n03.04.2024,31.03.2024 02:30,1:05 PM,03.04.2024\n\
         2024-04-03,2024-04-03T09:30:00,09:30,2024-04-03 09:30\n{no_date}\n{no_time}\n{skipped}\n"
    );
    let step = read(keys, &rows);
    let good = "d,l,c,t\n2024-04-03,2024-03-31T02:30:00,13:05:00,2024-04-02T22:00:00Z\n\
                2024-04-03,2024-04-03T09:30:00,09:30,2024-04-03T07:30:00Z\n";
    assert_eq!(step.good("a"), good);
    step.rejects("a", &[(4, no_date, "`t` is"), (5, no_time, "`c` is"), (6, skipped, "`t` is")]);
}

#[test]
fn a_pattern_comes_before_the_standard_text_of_a_date() {
    let step = read("fields: {d: date}, date_patterns: [yyyy-dd-MM]", "d\n2024-03-04\n");
    assert_eq!(step.whole("a"), "d\n2024-04-03\n");
}

#[test]
fn a_timestamp_with_no_offset_needs_a_zone() {
    let text = "2024-04-03T09:30:00";
    read("fields: {t: timestamp}", &format!("t\n{text}\n"))
        .rejects("a", &[(2, text, "`time_zone`")]);
}

#[test]
fn two_digits_are_a_year_only_for_yy() {
    let rows = "d\n03/04/2024\n03/04/24\n03/04/69\n";
    let step = read("fields: {d: date}, date_patterns: [dd/MM/yyyy]", rows);
    assert_eq!(step.good("a"), "d\n2024-04-03\n");
    step.rejects("a", &[(3, "03/04/24", "`yy`"), (4, "03/04/69", "`yy`")]);
    let step = read("fields: {d: date}, date_patterns: [dd/MM/yyyy, dd/MM/yy]", rows);
    assert_eq!(step.whole("a"), "d\n2024-04-03\n2024-04-03\n1969-04-03\n");
}

#[test]
fn a_date_with_no_year_is_the_latest_such_date() {
    let today = jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date();
    let days = [-300, -1, 20].map(|days| today + jiff::Span::new().days(days));
    let rows = days.map(|day| format!("{} 02:00:15\n", day.strftime("%b %-d"))).concat();
    let keys = "fields: {t: timestamp}, date_patterns: ['MMM d HH:mm:ss']";
    let written = read(keys, &format!("t\n{rows}Feb 29 06:46:02\n")).whole("a");
    let dated = days.map(|day| format!("{day}T02:00:15Z\n")).concat();
    assert!(written.starts_with(&format!("t\n{dated}")), "{written}");
    assert!(written.ends_with("-02-29T06:46:02Z\n"), "{written}");
}

#[test]
fn a_weekday_tells_the_year_of_an_old_log() {
    let today = jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date();
    let day = today - jiff::Span::new().days(800);
    let keys = "fields: {d: date}, date_patterns: ['EEE MMM dd']";
    let step = read(keys, &format!("d\n{}\n", day.strftime("%a %b %d")));
    assert_eq!(step.whole("a"), format!("d\n{day}\n"));
}

#[test]
fn the_last_day_of_9999_is_a_timestamp_in_any_zone() {
    let keys = "fields: {t: timestamp}, date_patterns: ['dd.MM.yyyy HH:mm'], time_zone: '-05:00'";
    let step = read(keys, "t\n9999-12-31T23:59:59Z\n31.12.9999 00:00\n31.12.9999 23:59\n");
    let good = "t\n9999-12-31T23:59:59Z\n9999-12-31T05:00:00Z\n9999-12-31T23:59:00-05:00\n";
    assert_eq!(step.whole("a"), good);
}

#[test]
fn an_abbreviation_means_what_it_does_in_the_readers_zone() {
    let keys =
        "fields: {t: timestamp}, date_patterns: ['yyyy-MM-dd HH:mm z'], time_zone: Asia/Shanghai";
    let unknown = "2023-07-10 12:00 ACST";
    let rows =
        format!("t\n2023-11-05 01:30 EDT\n2023-11-05 01:30 EST\n2023-07-10 12:00 CST\n{unknown}\n");
    let step = read(keys, &rows);
    assert_eq!(
        step.good("a"),
        "t\n2023-11-05T05:30:00Z\n2023-11-05T06:30:00Z\n2023-07-10T04:00:00Z\n"
    );
    step.rejects("a", &[(5, unknown, "abbreviation")]);
}

#[test]
fn each_type_of_time_can_be_compared_and_formatted() {
    let properties = r#"reader: {format: csv, fields: {d: date, l: datetime, c: time, t: 'timestamp(9)'}},
        writer: {format: csv}, set: {d: "${.d:format('dd.MM.yy', '-05:00')} ${.d:lt('2024-04-04')}",
        l: "${.l:gt(${.d})} ${.l:toNumber()}", c: "${.c:ge('12:00')}",
        t: "${.t:gt('2024-04-03T02:00:00+02:00')}"}"#;
    let rows = b"d,l,c,t\n2024-04-03,2024-04-03 00:01,09:30:00,2024-04-03T00:00:00.000000001Z\n";
    let step = Step::run(&[("UpdateRecord", &properties.replace('\n', " "))], &[("a", rows)]);
    assert_eq!(step.whole("a"), "d,l,c,t\n03.04.24 true,true 1712102460000,false,true\n");
}

#[test]
fn validate_corrects_a_likely_mistake_in_a_pattern() {
    let flow = |pattern: &str, format: &str| {
        let reader = format!(
            "reader: {{format: csv, fields: {{d: timestamp}}, date_patterns: [{pattern}]}}"
        );
        let set = format!("set: {{d: \"${{.d:format({format})}}\"}}");
        let properties = format!("{reader}, writer: {{format: csv}}, {set}");
        flow(&[("UpdateRecord", &properties)], &["success"], "${filename}")
    };
    let shown = finds(&flow("yyyy-mm-dd", "'HH'"), Some(("bad-value", "yyyy-mm-dd")));
    assert!(shown.contains("write `yyyy-MM-dd`"), "{shown}");
    let twelve_hours = flow("yyyy-MM-dd", "'hh:mm'");
    let shown = finds(&twelve_hours, Some(("bad-expression", "'hh:mm'")));
    assert!(shown.contains("write `HH:mm`"), "{shown}");
    finds(&(twelve_hours + "check: lenient\n"), None);
}
