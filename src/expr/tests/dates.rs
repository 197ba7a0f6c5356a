//! Where strict rules read and write dates with more care than NiFi.

use super::{Attributes, Mode, Template, gives, refuses, run, run_on};

#[test]
fn a_year_needs_its_digits_and_two_digits_have_a_pivot() {
    gives(&[
        ("${s:toInstant('dd/MM/yy')}", "03/04/68", "2068-04-03T00:00:00Z"),
        ("${s:toInstant('dd/MM/yy')}", "03/04/69", "1969-04-03T00:00:00Z"),
        ("${s:toInstant('[dd/MM/yyyy][dd/MM/yy]')}", "03/04/24", "2024-04-03T00:00:00Z"),
        ("${s:toInstant('dd/MM/yyyy')}", "03/04/0024", "0024-04-03T00:00:00Z"),
        ("${s:isValidDate('dd/MM/yyyy')}", "03/04/24", "false"),
    ]);
    for (pattern, text) in [
        ("dd/MM/yyyy", "03/04/24"),
        ("yyyyMMdd", "240403"),
        ("d/M/y", "3/4/24"),
        ("d/M/yy", "3/4/202"),
    ] {
        refuses(&format!("${{s:toDate('{pattern}')}}"), text, "too few digits");
    }
}

#[test]
fn a_date_with_no_year_is_the_latest_such_date() {
    gives(&[
        ("${s:toInstant('MMM d HH:mm')}", "Dec 31 23:59", "2025-12-31T23:59:00Z"),
        ("${s:toInstant('MMM d')}", "Jan 20", "2026-01-20T00:00:00Z"),
        ("${s:toInstant('MMM d')}", "Feb 29", "2024-02-29T00:00:00Z"),
        ("${s:toDate('HH:mm'):toNumber()}", "00:01", "60000"),
    ]);
    refuses("${s:toDate('MMM d')}", "Feb 30", "a date that exists");
}

#[test]
fn an_abbreviation_is_one_offset() {
    for (text, zone, utc) in [
        ("2023-11-05 01:30 EDT", "UTC", "05:30"),
        ("2023-11-05 01:30 EST", "UTC", "06:30"),
        ("2023-11-05 01:30 EST", "America/New_York", "06:30"),
        ("2023-07-10 12:00 MST", "America/Denver", "19:00"),
        ("2023-07-10 12:00 cet", "UTC", "11:00"),
        ("2023-01-10 12:00 BST", "UTC", "11:00"),
        ("2023-07-10 12:00 GMT", "Europe/London", "12:00"),
        ("2023-07-10 12:00 CST", "UTC", "18:00"),
        ("2023-07-10 12:00 CST", "Asia/Shanghai", "04:00"),
        ("2023-07-10 12:00 Central Standard Time", "Asia/Shanghai", "18:00"),
        ("2023-07-10 12:00 IST", "Europe/Dublin", "11:00"),
        ("2023-07-10 12:00 SAST", "Africa/Johannesburg", "10:00"),
        ("2012-07-10 12:00 MSK", "UTC", "08:00"),
        ("2023-07-10 12:00 GMT+2", "UTC", "10:00"),
        ("2023-07-10 12:00 Asia/Tokyo", "UTC", "03:00"),
    ] {
        gives(&[(
            &format!("${{s:toDate('yyyy-MM-dd HH:mm z', '{zone}'):format('HH:mm')}}"),
            text,
            utc,
        )]);
    }
    refuses("${s:toDate('HH:mm z')}", "12:00 SAST", "abbreviation");
}

#[test]
fn the_last_day_of_9999_is_a_time() {
    gives(&[
        (
            "${s:toInstant()} ${s:isValidInstant()}",
            "9999-12-31T23:59:59Z",
            "9999-12-31T23:59:59Z true",
        ),
        ("${s:toInstant('dd.MM.yyyy', 'America/New_York')}", "31.12.9999", "9999-12-31T05:00:00Z"),
        (
            "${s:format('dd.MM.yyyy HH:mm', 'America/New_York')}",
            "9999-12-31T23:59:00-05:00",
            "31.12.9999 23:59",
        ),
        ("${s:gt('9999-12-31T23:59:59Z')}", "9999-12-31T23:59:00-05:00", "true"),
        ("${s:toNumber()}", "Fri, 31 Dec 9999 23:59:59 GMT", "253402300799000"),
    ]);
}

#[test]
fn a_value_with_no_zone_is_written_as_it_is() {
    gives(&[
        (
            "${s:format('dd.MM. HH:mm XXX', 'America/New_York')}",
            "2024-04-03",
            "03.04. 00:00 -04:00",
        ),
        ("${s:format('HH:mm', 'Europe/Paris')}", "2024-03-31T02:30:00", "02:30"),
        ("${s:format('h:mm a', 'Asia/Tokyo')}", "13:05", "1:05 PM"),
    ]);
}

#[test]
fn a_likely_mistake_in_a_pattern_comes_with_its_correction() {
    for (wrong, right) in [
        ("yyyy-mm-dd", "yyyy-MM-dd"),
        ("mm/dd/yy HH:mm", "MM/dd/yy HH:mm"),
        ("yyyy-MM-dd hh:mm", "yyyy-MM-dd HH:mm"),
        ("YYYY-MM-DD", "yyyy-MM-dd"),
        ("HH:MM", "HH:mm"),
        ("yyyy-mm-dd'T'HH:MM:SS", "yyyy-MM-dd'T'HH:mm:ss"),
        ("YYYYMMDDhhmmss", "yyyyMMddHHmmss"),
        ("yyyy-ww", "YYYY-ww"),
        ("dd-mmm-yyyy", "dd-MMM-yyyy"),
        ("HH:mm:ss.sss", "HH:mm:ss.SSS"),
        ("%Y-%m-%dT%H:%M:%SZ", "yyyy-MM-dd'T'HH:mm:ss'Z'"),
        ("%d %b %y, %I %p", "dd MMM yy, hh a"),
    ] {
        let error = Template::plain(&format!("${{s:format(\"{wrong}\")}}")).unwrap_err();
        assert!(format!("{error:?}").contains(&format!("write `{right}`")), "{error:?}");
        run_on(&format!("${{s:format(\"{right}\")}}"), "0").unwrap();
    }
    for sound in [
        "mm",
        "mm:ss",
        "HH:mm dd.MM",
        "HH MM/dd",
        "yyyy-DDD",
        "YYYY",
        "h a",
        "'mm'dd",
        "ss.SS",
        "dd%MM",
    ] {
        run_on(&format!("${{s:format(\"{sound}\")}}"), "0").unwrap();
    }
    refuses("${now():format(${s})}", "yyyy-mm", "write `yyyy-MM`");
}

#[test]
fn lenient_rules_keep_nifis_readings() {
    for (pattern, text, result) in [
        ("dd/MM/yyyy", "03/04/24", "0024-04-03T00:00:00Z"),
        ("dd/MM/yy", "03/04/99", "2099-04-03T00:00:00Z"),
        ("MMM d", "Mar 6", "1970-03-06T00:00:00Z"),
        ("yyyy-mm-dd", "2024-04-03", "2024-01-03T00:04:00Z"),
        ("yyyy-MM-dd HH z", "2023-07-10 12 MST", "2023-07-10T18:00:00Z"),
    ] {
        let source = format!("${{s:toInstant('{pattern}')}}");
        assert_eq!(
            run(&source, &Attributes::from_iter([("s", text)]), Mode::Lenient).unwrap(),
            result
        );
    }
}
