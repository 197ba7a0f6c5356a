//! The typing is as exact as the manual says. To be sound, it could say nothing at all.

use super::generate::{is_well_typed, type_of};
use super::{Template, parameter};
use crate::expr::{Mode, Typing};

fn typing(source: &str) -> Typing {
    Template::parse_as(source, 0, &parameter, Mode::Strict).unwrap().typing(&type_of)
}

#[test]
fn a_result_has_the_narrowest_type() {
    for (source, ty) in [
        ("${i:plus(#{unset})}", "int"),
        ("${i:plus(${d})}", "decimal"),
        ("${m:multiply(${i})}", "decimal(38,2)"),
        ("${m:multiply(1.19):plus(${m})}", "decimal(38,4)"),
        ("${m:multiply(0.0000000000000000001)}", "decimal"),
        ("${m:divide(4)}", "decimal"),
        ("${f:round(2)}", "decimal(38,2)"),
        ("${d:round(${i})}", "decimal"),
        ("${m:toDecimal():math('abs')}", "decimal(38,2)"),
        ("${m:plus(${f})}", "float"),
        ("${i:math('sqrt')}", "float"),
        ("${y:lt('2024-01-01'):or(${l:ge(${now()})}):or(${c:gt('09:00')})}", "bool"),
        ("${d:math('round')}", "int"),
        ("${i:replaceNull(0)}", "int"),
        ("${i:replaceNull('none')}", "string"),
        ("${b:ifElse('up', 'down')}", "[up, down]"),
        ("${s:toInstant('yyyy')}", "timestamp"),
        ("${now():minus(1000)}", "int"),
        ("${i}${i}", "string"),
    ] {
        let typing = typing(source);
        assert!(is_well_typed(&typing, &type_of), "{source}");
        assert_eq!(typing.result.to_string(), ty, "{source}");
    }
}

#[test]
fn a_wrong_type_is_found() {
    for source in [
        "${s:gt(1)}",
        "${i:plus('one')}",
        "${i:toString():plus(1)}",
        "${i:and(true)}",
        "${y:plus(1)}",
        "${y:gt('tomorrow')}",
        "${c:gt(${y})}",
        "${s:format('yyyy')}",
        "${allAttributes('i', 's'):gt(1)}",
        "${${s}}",
    ] {
        assert!(!is_well_typed(&typing(source), &type_of), "{source}");
    }
}

#[test]
fn guards_prove_attributes_and_spare_their_reads() {
    // Each name is one letter.
    for (source, required, if_true, if_false) in [
        ("${s:trim():isEmpty()}", "s", "", ""),
        ("${s:isEmpty():not()}", "", "s", ""),
        ("${s:isNull():equals(false)}", "", "s", ""),
        ("${i:notNull():and(${i:gt(${d})})}", "d", "i", ""),
        ("${i:notNull():or(${i:gt(1)})}", "i", "", ""),
        ("${i:isNull():or(${d:isNull()}):or(${i:gt(${d})})}", "", "", "di"),
        ("${s:isNull():ifElse(${i}, ${s})}", "i", "", ""),
        ("${allAttributes('i', 's'):notNull()}", "", "is", ""),
        ("${anyAttribute('i', 's'):notNull()}", "", "", ""),
    ] {
        let Typing { reads, present_if_true, present_if_false, .. } = typing(source);
        let found: String = reads.iter().filter(|r| r.required).map(|r| &*r.name).collect();
        let found = [found, present_if_true.concat(), present_if_false.concat()];
        assert_eq!(found, [required, if_true, if_false], "{source}");
    }
}
