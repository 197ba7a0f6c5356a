//! Values keep their text and precision on the way out of a table, and on the way back in.

use super::polled;
use super::servers::{Db, Kind};
use crate::support::Scratch;

/// A column's type, a value as SQL, and that value in a JSON record.
type Case = (&'static str, &'static str, &'static str);

const SQLITE: &[Case] = &[
    ("integer", "-9223372036854775808", "-9223372036854775808"),
    ("real", "0.1 + 0.2", "0.30000000000000004"),
    ("real", "1e300", "1e300"),
    ("numeric", "9007199254740993", "9007199254740993"),
    ("text", "'1.10'", r#""1.10""#),
    ("text", "''", r#""""#),
    ("text", "'é' || char(9, 10) || '\\N'", r#""é\t\n\\N""#),
    ("boolean", "1", "true"),
    ("datetime", "'2026-03-01 10:00:00.000001+02:00'", r#""2026-03-01 10:00:00.000001+02:00""#),
    ("json", r#"'{"a": 1.10}'"#, r#"{"a": 1.10}"#),
    ("blob", "x'00ff5c'", r#""AP9c""#),
    ("blob", "x''", r#""""#),
    ("", "7", "7"),
    ("", "'7'", r#""7""#),
];

const POSTGRES: &[Case] = &[
    ("bigint", "9007199254740993", "9007199254740993"),
    ("numeric", "12345678901234567890.12345678900", "12345678901234567890.12345678900"),
    ("numeric", "'NaN'", r#""NaN""#),
    ("float8", "0.1::float8 + 0.2", "0.30000000000000004"),
    ("float4", "'-Infinity'", r#""-Infinity""#),
    ("text", r"E'é\t\r\n\\N\\.'", r#""é\t\r\n\\N\\.""#),
    ("text", "''", r#""""#),
    ("char(3)", "'a'", r#""a  ""#),
    ("boolean", "false", "false"),
    ("timestamptz", "'2026-03-01 10:00:00.000001+02'", r#""2026-03-01T08:00:00.000001Z""#),
    ("timestamptz", "'infinity'", r#""infinity""#),
    ("timestamptz", "'0044-03-15 12:00+00 BC'", r#""0044-03-15 12:00:00+00 BC""#),
    ("timestamp", "'2026-03-01 10:00:00.123456'", r#""2026-03-01T10:00:00.123456""#),
    ("date", "'2026-03-01'", r#""2026-03-01""#),
    ("timetz", "'10:00:00.5+02'", r#""10:00:00.5+02""#),
    ("interval", "'1 mon 2 days 0.000001 s'", r#""1 mon 2 days 00:00:00.000001""#),
    ("bytea", r"'\x00ff5c'", r#""AP9c""#),
    ("bytea", "''", r#""""#),
    ("json", r#"'{"a": 1.10, "a": 2}'"#, r#"{"a": 1.10, "a": 2}"#),
    ("jsonb", r#"'"text"'"#, r#""text""#),
    ("uuid", "'6BA7B8109DAD11D180B400C04FD430C8'", r#""6ba7b810-9dad-11d1-80b4-00c04fd430c8""#),
    ("int[]", "'{{1,2},{NULL,4}}'", "[[1,2],[null,4]]"),
    ("int[]", "'[0:1]={1,2}'", r#""[0:1]={1,2}""#),
    ("text[]", r#"ARRAY['a,"b\', '', 'NULL', NULL, '{']"#, r#"["a,\"b\\","","NULL",null,"{"]"#),
    ("text[]", "'{}'", "[]"),
    ("jsonb[]", "ARRAY['[1]', '{}']::jsonb[]", "[[1],{}]"),
    ("bytea[]", r"ARRAY['\x00'::bytea]", r#"["AA=="]"#),
    ("timestamptz[]", "'{2026-03-01T10:00+02}'", r#"["2026-03-01T08:00:00Z"]"#),
    ("mood", "'glad'", r#""glad""#),
    ("mood[]", "'{sad,glad}'", r#"["sad","glad"]"#),
    ("pair", "'(,)'", r#""(,)""#),
    ("inet", "'192.0.2.1'", r#""192.0.2.1""#),
    ("int4range", "'[1,5]'", r#""[1,6)""#),
    ("bit(3)", "'101'", r#""101""#),
    ("money", "12.5", r#""$12.50""#),
    ("point", "'(1,2)'", r#""(1,2)""#),
];

const MARIADB: &[Case] = &[
    ("bigint unsigned", "18446744073709551615", "18446744073709551615"),
    ("decimal(40, 12)", "12345678901234567890.1", "12345678901234567890.100000000000"),
    ("decimal(6, 2) zerofill", "1.5", "1.50"),
    ("double", "0.1e0 + 0.2e0", "0.30000000000000004"),
    ("float", "0.1", "0.1"),
    ("text", r"'😀\t\n\\N\0'", r#""😀\t\n\\N\u0000""#),
    ("varchar(9) COLLATE utf8mb4_bin", "''", r#""""#),
    ("boolean", "true", "1"),
    ("timestamp(6) NULL", "'2026-03-01 10:00:00.000001'", r#""2026-03-01T04:30:00.000001Z""#),
    ("datetime(6)", "'2026-03-01 10:00:00.12'", r#""2026-03-01T10:00:00.12""#),
    ("datetime", "'0000-00-00 00:00:00'", r#""0000-00-00T00:00:00""#),
    ("date", "'2026-03-01'", r#""2026-03-01""#),
    ("time(6)", "'-100:00:00.000001'", r#""-100:00:00.000001""#),
    ("year", "2026", "2026"),
    ("blob", "x'00ff5c'", r#""AP9c""#),
    ("binary(2)", "x'ff00'", r#""/wA=""#),
    ("bit(9)", "257", "257"),
    ("json", r#"'{"a": 1.5}'"#, r#"{"a": 1.5}"#),
    ("uuid", "'6ba7b810-9dad-11d1-80b4-00c04fd430c8'", r#""6ba7b810-9dad-11d1-80b4-00c04fd430c8""#),
    ("enum('sad', 'glad')", "'glad'", r#""glad""#),
    ("set('a', 'b')", "'a,b'", r#""a,b""#),
    ("point", "point(0, 0)", r#""AAAAAAEBAAAAAAAAAAAAAAAAAAAAAAAAAA==""#),
];

test_on!(all: every_type_comes_out_exactly_and_goes_back_the_same);
test_on!(servers: an_offset_is_not_dropped_where_a_column_has_no_zone);

fn every_type_comes_out_exactly_and_goes_back_the_same(db: &Db) {
    let mut cases = db.pick([SQLITE, POSTGRES, MARIADB]).to_vec();
    cases.retain(|case| (db.kind, case.0) != (Kind::Mysql, "uuid"));
    if db.kind == Kind::Postgres {
        db.sql("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a int, b int)");
    }
    let each = |spell: &dyn Fn(usize, &Case) -> String| -> String {
        cases.iter().enumerate().map(|(at, case)| format!(",{}", spell(at, case))).collect()
    };
    db.create(&format!("id int PRIMARY KEY{}", each(&|at, case| format!("c{at} {}", case.0))));
    let values = each(&|_, case| case.1.into());
    db.sql(&format!(
        "INSERT INTO t VALUES (1{values}), (2{}), (3{values})",
        each(&|_, _| "NULL".into())
    ));
    let full = each(&|at, case| format!("\"c{at}\":{}", case.2));
    let empty = each(&|at, _| format!("\"c{at}\":null"));
    let line = |id: usize| format!("{{\"id\":{id}{}}}\n", if id == 2 { &empty } else { &full });
    // A first page has no values to bind and a later one has, which PostgreSQL is asked differently.
    let read = |page_size: usize| {
        let flow = polled(&db.service(), &format!("table: t, page_size: {page_size}"));
        let scratch = Scratch::with_flow(&flow);
        scratch.once().exits(0);
        scratch.read("out/rows")
    };
    assert_eq!(read(1), (1..=3).map(line).collect::<String>());
    // So many rows go by `COPY` at first, and the second time they are all there.
    let lines: String = (1..=210).map(line).collect();
    db.sql("DELETE FROM t");
    for _ in 0..2 {
        db.put("table: t, reader: {format: jsonl}, mode: upsert", &lines).took_all();
        read(500).lines().zip(lines.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
        assert_eq!(db.sql("SELECT count(*) FROM t"), ["210"]);
    }
}

fn an_offset_is_not_dropped_where_a_column_has_no_zone(db: &Db) {
    db.create(db.pick(["", "a timestamp", "a datetime(6)"]));
    let text = "a\n2026-03-01T10:00:00.000001+02:00\n2026-03-01 08:00:00.000001\n2026-02-30\n";
    assert_eq!(db.put("table: t, reader: {format: csv}", text).invalid_lines(), [4]);
    assert_eq!(db.sql("SELECT count(*) FROM t WHERE a = '2026-03-01 08:00:00.000001'"), ["2"]);
}
