//! A date or a number is loaded as the file meant it, or else it is refused.

use super::servers::{Db, Kind};

const CSV: &str = "table: t, reader: {format: csv}";
const BERLIN: &str = "date_patterns: ['dd.MM.yyyy[ HH:mm]'], time_zone: Europe/Berlin";

test_on!(
    all:
    a_date_column_gets_the_day_in_the_file,
    a_date_is_never_left_to_the_database_to_guess,
    a_typed_field_goes_into_a_json_column,
);
test_on!(
    servers:
    a_column_without_a_zone_gets_the_time_in_the_readers_zone,
    a_value_is_rounded_only_on_request,
);
test_on!([postgres]: postgres_reads_other_clear_forms_but_guesses_nowhere);
test_on!([postgres, mysql]: a_bound_date_is_not_guessed);

fn a_date_column_gets_the_day_in_the_file(db: &Db) {
    db.create("id int, due date");
    let text = "id,due\n1,03.04.2024\n2,03.04.2024 00:30\n3,2024-04-02T22:00:00Z\n\
                4,2024-04-03T23:30:00-05:00\n";
    let reader = format!("table: t, reader: {{format: csv, fields: {{due: timestamp}}, {BERLIN}}}");
    db.put(&reader, text).took_all();
    db.put(CSV, "id,due\n5,2024-04-03T00:30:00+02:00\n6,2024-04-03T23:59:59.9Z\n").took_all();
    let zone_alone = "table: t, reader: {format: csv, time_zone: Asia/Tokyo}";
    db.put(zone_alone, "id,due\n7,2024-04-02T15:00:00Z\n").took_all();
    let offset = "fields: {due: timestamp}, date_patterns: ['dd/MMM/yyyy:HH:mm:ss Z']";
    let offset = format!("table: t, reader: {{format: csv, {offset}}}");
    db.put(&offset, "id,due\n8,03/Apr/2024:00:30:00 +0200\n").took_all();
    assert_eq!(db.sql("SELECT due FROM t"), ["2024-04-03"; 8].map(|day| shown(db, day)));
}

/// The test's client prints PostgreSQL's dates in the server's own style.
fn shown(db: &Db, day: &str) -> String {
    match db.kind {
        Kind::Postgres => Vec::from_iter(day.rsplit('-')).join("."),
        _ => day.into(),
    }
}

fn a_column_without_a_zone_gets_the_time_in_the_readers_zone(db: &Db) {
    db.create(db.pick([
        "",
        "wall timestamp, clock time, point timestamptz",
        "wall datetime, clock time, point timestamp NULL",
    ]));
    let fields = "fields: {wall: timestamp, clock: timestamp, point: timestamp}";
    let text = "wall,clock,point\n20.03.2024 09:30,20.03.2024 09:30,20.03.2024 09:30\n";
    db.put(&format!("table: t, reader: {{format: csv, {fields}, {BERLIN}}}"), text).took_all();
    let read = db.run("ExecuteSQL", "sql: SELECT * FROM t, writer: {format: csv}", &[("a", "")]);
    assert_eq!(read.lines("out/a")[1], "2024-03-20T09:30:00,09:30:00,2024-03-20T08:30:00Z");
}

fn a_date_is_never_left_to_the_database_to_guess(db: &Db) {
    for ty in ["date", db.pick(["datetime", "timestamptz", "datetime"])] {
        db.create(&format!("due {ty}"));
        let text = "due\n03.04.2024\n03/04/2024 09:30\n03-04-24\n3 Apr 24\n\
                    2024-04-03 09:30 CST\n2024-04-03 09:30\n2024/04/03\n2024-4-3\n";
        let run = db.put(CSV, text);
        assert_eq!(run.invalid_lines(), [2, 3, 4, 5, 6], "{ty}");
        let reason = run.records("invalid/a")[0]["reason"].to_string();
        assert!(reason.contains("`fields`") && reason.contains("`date_patterns`"), "{reason}");
        assert_eq!(db.sql("SELECT count(*) FROM t"), ["3"]);
    }
    // MySQL would read the first as `YYMMDDhhmm`, and the second as minutes and seconds.
    if db.kind != Kind::Sqlite {
        db.create("due date, clock time");
        assert_eq!(db.put(CSV, "due,clock\n1712130600,\n,0930\n,9:30\n").invalid_lines(), [2, 3]);
    }
}

fn postgres_reads_other_clear_forms_but_guesses_nowhere(db: &Db) {
    db.create("point timestamptz");
    let text = "point\n\"Wed, 03 Apr 2024 09:30:00 GMT\"\n\"April 3, 2024 9:30 AM\"\n\
                2024/04/03 11:30+02\n2024-04-03 11:30 Europe/Berlin\ninfinity\n";
    db.put(CSV, text).took_all();
    assert_eq!(db.sql("SELECT count(*) FROM t WHERE point = '2024-04-03 09:30Z'"), ["4"]);

    db.create("wall timestamp, days date[], span daterange, prices numeric(4, 1)[]");
    let lines = r#"{"wall": "2024/04/03 11:30+02"}
{"days": ["03.04.2024"]}
{"days": "{03.04.2024}"}
{"span": "[03.04.2024,05.04.2024)"}
{"prices": [1.25]}
{"prices": "{1.25}"}
{"days": ["2024-04-03T00:30:00+02:00", null], "span": "[2024-04-03,)", "prices": "{1.50,NULL}"}
"#;
    assert_eq!(
        db.put("table: t, reader: {format: jsonl}", lines).invalid_lines(),
        [1, 2, 3, 4, 5, 6]
    );
    assert_eq!(
        db.sql("SELECT days, span, prices FROM t"),
        ["{03.04.2024,NULL}|[03.04.2024,)|{1.5,NULL}"]
    );
}

fn a_bound_date_is_not_guessed(db: &Db) {
    db.create("due date");
    let properties = "sql: 'INSERT INTO t VALUES (:due)', values: {due: '${filename}'}";
    let run = db.run("ExecuteSQL", properties, &[("03.04.24", ""), ("2024-04-03", "")]);
    run.failed("03.04.24", "`due` is `03.04.24`, which is not a date");
    assert_eq!(db.sql("SELECT due FROM t"), [shown(db, "2024-04-03")]);
}

fn a_value_is_rounded_only_on_request(db: &Db) {
    db.create(&format!("n decimal(6, 2), wall {}(3)", db.pick(["", "timestamp", "datetime"])));
    let text =
        "n,wall\n1.006,\n1e-3,\n,2024-04-03 09:30:00.1234\n1.500,2024-04-03 09:30:00.123000\n";
    let run = db.put(CSV, text);
    assert_eq!(run.invalid_lines(), [2, 3, 4]);
    assert!(run.read("invalid/a").contains("set `extra_digits: round`"));
    db.put(&format!("{CSV}, extra_digits: round"), text).took_all();
    assert_eq!(db.sql("SELECT count(*), sum(n) FROM t"), ["5|4.01"]);
    if db.kind == Kind::Postgres {
        db.create("n numeric(3, -2), m money");
        assert_eq!(db.put(CSV, "n,m\n150,\n,1.005\n200,1.5\n0,$2\n").invalid_lines(), [2, 3]);
    }
}

fn a_typed_field_goes_into_a_json_column(db: &Db) {
    db.create("doc json");
    let reader = "table: t, reader: {format: csv, fields: {doc: timestamp}}";
    db.put(reader, "doc\n2024-04-03T09:30:00Z\n").took_all();
    let stored = db.sql("SELECT doc FROM t").concat().replace('\\', "");
    assert_eq!(stored, "\"2024-04-03T09:30:00Z\"");
}
