//! Corners of the syntax and of the functions. Regexes and dates give what Java gives.

use std::borrow::Cow;

use super::{Attributes, Context, Mode, NOW, Template, gives, parameter, run_on};
use crate::expr::{ParseErrorKind, functions};

#[test]
fn signs_comments_and_quotes_are_read_as_in_nifi() {
    gives(&[
        ("$$${s} $$$${s} $$ ##{limit} #1", "x", "$x $${s} $$ #{limit} #1"),
        ("${s # the subject }\r\n :toUpper()\n}", "x", "X"),
        (r#"${s:append("}'\"\t\d")}"#, "x", "x}'\"\t\\d"),
        ("${${s}:isNull()}", "other", "true"),
    ]);
}

#[test]
fn the_text_of_parameters_and_attributes_stays_text() {
    gives(&[
        ("#{tricky}", "x", "${s}')#{limit}"),
        ("${s:append('#{tricky}')}", "x", "x${s}')#{limit}"),
        ("${s:append(${s})}", "${s}", "${s}${s}"),
        ("${s:gt(#{limit})} ${#{limit}:plus(1)}", "9", "false 11"),
    ]);
    let error =
        Template::parse_as("${s:append(#{password})}", 0, &parameter, Mode::Strict).unwrap_err();
    assert_eq!(error.kind, ParseErrorKind::SecretParameter("password".to_owned()));
}

#[test]
fn a_mistake_names_its_cause_and_place() {
    for (source, place, cause) in [
        ("é ${s", "${", "never closed"),
        ("${s:append('x)}", "'x)}", "never closed"),
        ("${s:append(other)}", "other", "not a value"),
        ("${s:substring(1, 2, 3)}", "substring(1, 2, 3)", "too many"),
        (r"${s:append('\t${s:nope()}')}", "nope", "no function"),
        ("${toUpper()}", "toUpper", "needs a subject"),
        ("${s:find('(')}", "'('", "not a regex"),
        ("${s:format('yyyy-MM-ddTHH')}", "'yyyy-MM-ddTHH'", "single quotes"),
        ("${s:format('HHpp')}", "'HHpp'", "pads the next field"),
        ("${s:format('HH', 'Mars/Base')}", "'Mars/Base'", "not a time zone"),
        ("${s:jsonPath('$[')}", "'$['", "not a JSON path"),
        ("${allAttributes('s'):toUpper()}", "allAttributes('s')", "several values"),
    ] {
        let error = Template::plain(source).unwrap_err();
        assert_eq!(&source[error.range.clone()], place, "{source}");
        assert!(error.message.contains(cause), "{source}: {error}");
    }
}

#[test]
fn what_is_left_out_says_why() {
    for (name, reason, _) in functions::LEFT_OUT {
        assert!(run_on(&format!("${{{name}()}}"), "").unwrap_err().ends_with(reason));
    }
}

#[test]
fn indexes_count_utf16_units() {
    gives(&[
        ("${s:length()} ${s:indexOf('b')} ${s:substring(3)}", "a😀b", "4 3 b"),
        ("${s:padLeft(5, '한')}", "😀", "한한한😀"),
    ]);
}

#[test]
fn regexes_match_as_in_java() {
    gives(&[
        (r"${s:replaceAll('\w+', '<$0>')}", "brûlée", "<br>û<l>é<e>"),
        (r"${s:replaceAll('(?U)\p{Alpha}+', '<$0>')}", "brûlée 1", "<brûlée> 1"),
        (r"${s:replaceAll('(?U)\P{Alnum}', '-')}", "é 1", "é-1"),
        ("${s:replaceAll('a*', '-')}", "baac", "-b--c-"),
        ("${s:replaceAll('(a)|(b)', '[$2$10]')}", "ab", "[a0][b0]"),
        ("${s:replaceAll('x$', 'y')}", "x\r\n", "y\r\n"),
        (r"${s:replaceAll('(?<c>.)\k<c>', '$${c}\$')}", "aab", "a$b"),
        (r"${s:replaceAll('[\w-.&&[^b]]', '')}", "a-b.c", "b"),
        ("${allDelineatedValues(${s}, ','):join('|')}", ",a,,b,,", "|a||b"),
    ]);
}

#[test]
fn dates_are_read_and_written_as_in_java() {
    gives(&[
        ("${s:toInstant('yyyyMMddHHmmssSSS')}", "20240229123456789", "2024-02-29T12:34:56.789Z"),
        ("${s:toInstant('d MMM yy h:mm a z')}", "4 jul 24 1:05 pm PDT", "2024-07-04T20:05:00Z"),
        ("${s:toInstant('yyyy-MM-dd[ HH:mm]')}", "9999-12-30", "9999-12-30T00:00:00Z"),
        ("${s:toDate('yyyy-MM-dd'):format('YYYY-ww')}", "2024-12-31", "2025-01"),
        ("${s:toDate('yyyy-MM-dd'):format('yyyy-DDD')}", "9999-12-31", "9999-365"),
        ("${s:format('HH:mm z O', 'America/New_York')}", "1720000000000", "05:46 EDT GMT-4"),
        ("${s:format('yyyy HH:mm:ss.SSS')}", "-1", "1969 23:59:59.999"),
    ]);
}

#[test]
fn json_paths_take_nifis_additions() {
    let json = r#"{"a-b": [{"n": 1, "k": "x"}, {"n": 2.50, "k": "Y"}]}"#;
    gives(&[
        ("${s:jsonPath('a-b[*].n')}", json, "[1,2.50]"),
        ("${s:jsonPath('$..n.sum()')} ${s:jsonPath('$.a-b.length()')}", json, "3.50 2"),
        ("${s:jsonPath('$.a-b[?(@.k =~ /y/i)].n')}", json, "2.50"),
        ("${s:jsonPath('$.a-b[?(@.n in [1, 3])].k')}", json, "x"),
        ("${s:jsonPath('$.a-b[?(@.n > 9)]')}|${s:jsonPath('$.none[*]')}", json, "[]|"),
        ("${s:jsonPathDelete('$[0,2]')}", "[1,2,3]", "[2]"),
    ]);
}

#[test]
fn draws_repeat_for_one_seed_and_differ_between_calls_sites_and_seeds() {
    let draw = |site, seed| {
        let template =
            Template::parse_as("${UUID()} ${UUID()}", site, &parameter, Mode::Strict).unwrap();
        let none = Attributes::default();
        template.eval(&Context::of_attributes(&none, seed, NOW, Mode::Strict)).unwrap().into_owned()
    };
    assert_eq!(draw(0, 0), draw(0, 0));
    let all = [draw(0, 0), draw(0, 1), draw(1, 0)].join(" ");
    assert_eq!(all.split(' ').collect::<std::collections::HashSet<_>>().len(), 6);
}

#[test]
fn reads_cuts_and_tests_copy_no_text() {
    let attributes = Attributes::from_iter([("s", " 12.csv")]);
    let context = Context::of_attributes(&attributes, 0, NOW, Mode::Strict);
    for source in [
        "fixed",
        "${s}",
        "${s:trim():substringBefore('.'):substring(1)}",
        "${s:length():plus(1):gt(2):ifElse('long', ${s})}",
    ] {
        let template = Template::plain(source).unwrap();
        assert!(matches!(template.eval(&context), Ok(Cow::Borrowed(_))), "{source}");
    }
}
