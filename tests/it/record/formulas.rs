//! CSV keeps its values inside a flow, and is guarded against formulas where it leaves.

use serde_json::{Value, json};

use crate::support::{Scratch, json_lines};

const VALUES: [&str; 10] = [
    "+49 30 123456",
    "=SUM(A1,B1)",
    "@a \"b\"",
    "-x",
    "-5",
    "'tis",
    "'+49 30 123456",
    "''=1",
    "plain",
    "'=SUM(A1,B1)",
];
/// All but the last of those, as they leave.
const GUARDED: &str = "n,\"'=v\"\n0,\"'+49 30 123456\"\n1,\"'=SUM(A1,B1)\"\n2,\"'@a \"\"b\"\"\"\n\
                       3,\"'-x\"\n4,-5\n5,'tis\n6,'+49 30 123456\n7,''=1\n8,plain\n";

const SAVE: &str =
    "{type: PutFile, properties: {directory: out, filename: all, if_exists: append}}";

fn records() -> Vec<Value> {
    Vec::from_iter(VALUES.iter().enumerate().map(|(n, it)| json!({"n": n.to_string(), "=v": it})))
}

/// `write` makes CSV of [`records`]. `parse` reads CSV, and saves it as JSON in `parsed`.
fn flow(processors: &str, connections: &str) -> String {
    let connections = connections.split(", ").flat_map(|chain| {
        let names: Vec<_> = chain.split(' ').collect();
        let link = |pair: &[&str]| {
            format!("  - {{from: {}, to: {}}}\n", pair[0], pair[1].split('.').next().unwrap())
        };
        names.windows(2).map(link).collect::<Vec<_>>()
    });
    format!(
        "processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  write: {{type: ConvertRecord, properties: {{reader: {{format: jsonl}}, writer: {{format: csv}}}}}}
  parse: {{type: ConvertRecord, properties: {{reader: {{format: csv}}, writer: {{format: jsonl}}}}}}
  parsed: {{type: PutFile, properties: {{directory: parsed, filename: all, if_exists: append}}}}
{processors}
connections:
  - {{from: read, to: write}}
  - {{from: parse, to: parsed}}
{}",
        connections.collect::<String>()
    )
}

fn fed(flow: &str) -> Scratch {
    let scratch = Scratch::with_flow(flow);
    scratch.write("in/a", records().iter().map(|it| format!("{it}\n")).collect::<String>());
    scratch
}

#[track_caller]
fn run(processors: &str, connections: &str) -> Scratch {
    let scratch = fed(&flow(processors, connections));
    scratch.once().exits(0);
    scratch
}

#[track_caller]
fn assert_whole(scratch: &Scratch, case: &str) {
    let mut parsed = json_lines(&scratch.read("parsed/all"));
    parsed.sort_by_key(|it| it["n"].to_string());
    assert_eq!(parsed, records(), "{case}");
}

#[track_caller]
fn assert_guarded(scratch: &Scratch, case: &str) {
    let saved = scratch.read("out/all");
    assert!(saved.starts_with(GUARDED), "{case}: {saved}");
}

/// Steps to stand between the writer and the reader, from `a` to `b`.
const BETWEEN: [[&str; 2]; 8] = [
    ["{type: UpdateAttribute, properties: {set: {a: b}}}", "{type: HashContent}"],
    ["{type: CompressContent}", "{type: DecompressContent}"],
    ["{type: ExecuteCommand, properties: {command: [cat]}}", "{type: LogAttribute}"],
    [
        "{type: ReplaceText, properties: {pattern: ',', replacement: '|'}}",
        r"{type: ReplaceText, properties: {pattern: '\|', replacement: ','}}",
    ],
    [
        "{type: SplitText, properties: {lines: 50, header_lines: 1}}",
        "{type: MergeContent, properties: {max_count: 1}}",
    ],
    [
        "{type: SplitRecord, properties: {reader: {format: csv}, writer: {format: csv}}}",
        "{type: MergeRecord, properties: {reader: {format: csv}, writer: {format: csv}, defragment: true}}",
    ],
    [
        "{type: QueryRecord, properties: {reader: {format: csv}, writer: {format: csv}, queries: {success: 'SELECT * FROM records'}}}",
        "{type: PartitionRecord, properties: {reader: {format: csv}, writer: {format: csv}, by: {all: one}}}",
    ],
    [
        "{type: PutFile, properties: {directory: first}}",
        "{type: UpdateAttribute, properties: {set: {a: b}}}",
    ],
];

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn values_stay_whole_whatever_stands_before_the_next_reader() {
    assert_whole(&run("", "write parse"), "nothing");
    for [a, b] in BETWEEN {
        assert_whole(&run(&format!("  a: {a}\n  b: {b}"), "write a b parse"), a);
    }
}

#[test]
fn csv_that_is_both_read_and_saved_is_whole_for_one_and_guarded_for_the_other() {
    for ways in ["write parse, write save", "write save parse", "write parse.original save"] {
        let scratch = run(&format!("  save: {SAVE}"), ways);
        assert_whole(&scratch, ways);
        assert_guarded(&scratch, ways);
    }
    for [a, b] in BETWEEN {
        let steps = format!("  a: {a}\n  b: {b}\n  save: {SAVE}");
        let scratch = run(&steps, "write a b parse, b save");
        assert_whole(&scratch, a);
        assert_guarded(&scratch, a);
    }
}

#[test]
fn a_merge_of_records_reads_whole_values_from_csv_that_is_also_saved() {
    let join = "{type: MergeRecord, properties: {reader: {format: csv}, writer: {format: csv}, max_count: 1}}";
    let scratch = run(&format!("  join: {join}\n  save: {SAVE}"), "write join parse, write save");
    assert_whole(&scratch, "merge");
    assert_guarded(&scratch, "merge");
}

#[test]
fn csv_that_is_only_saved_changes_no_value_that_starts_with_an_apostrophe() {
    let idle = "{type: GenerateFlowFile, properties: {count: 0}}";
    let scratch = run(&format!("  save: {SAVE}\n  idle: {idle}"), "write save, idle parse");
    assert_eq!(scratch.read("out/all"), format!("{GUARDED}9,\"'=SUM(A1,B1)\"\n"));
}

#[test]
fn steps_that_read_text_see_the_values_and_pass_the_guard_on() {
    let steps = format!(
        r#"  pick: {{type: RouteOnContent, properties: {{routes: {{phone: '(?m)^0,\+49'}}}}}}
  find: {{type: ExtractText, properties: {{pattern: '(?m)^0,(?P<phone>.*)$'}}, drop: [unmatched]}}
  note: {{type: PutFile, properties: {{directory: named, filename: '${{phone}}'}}}}
  edit: {{type: ReplaceText, properties: {{pattern: ',\+49 ', replacement: ',0'}}}}
  save: {SAVE}"#
    );
    let ways = "write pick.phone find note, find edit save, edit parse, pick.unmatched parse";
    let scratch = run(&steps, ways);
    assert!(scratch.read("named/+49 30 123456").starts_with(GUARDED));
    assert!(
        scratch.read("out/all").starts_with(&GUARDED.replace("\"'+49 30 123456\"", "030 123456"))
    );
    assert_eq!(json_lines(&scratch.read("parsed/all"))[0]["=v"], "030 123456");
}

#[test]
fn a_command_whose_output_is_read_gets_the_values() {
    let steps = format!(
        "  cut: {{type: ExecuteCommand, properties: {{command: [grep, -e, '^n', -e, '^0,+']}}}}\n  save: {SAVE}"
    );
    let scratch = run(&steps, "write cut parse, cut save");
    assert_eq!(json_lines(&scratch.read("parsed/all")), records()[..1]);
    assert_eq!(scratch.read("out/all"), "n,\"'=v\"\n0,\"'+49 30 123456\"\n");
}

#[test]
fn text_that_is_edited_into_json_gets_no_guard() {
    let edit = r#"{type: ReplaceText, properties: {pattern: '(?s).*\n0,([^\n]*).*', replacement: '[0,"$1",-1]'}}"#;
    let scratch = run(&format!("  edit: {edit}\n  save: {SAVE}"), "write edit save, write parse");
    assert_eq!(scratch.read("out/all"), r#"[0,"+49 30 123456",-1]"#);
}

#[test]
fn a_merge_with_other_content_keeps_the_values() {
    let steps = format!(
        "  more: {{type: GenerateFlowFile, properties: {{count: 1, text: \"\\n\"}}}}
  join: {{type: MergeContent, properties: {{max_count: 2}}}}
  save: {SAVE}"
    );
    assert_whole(&run(&steps, "write join parse, more join, write save"), "merge");
    // Here the other content comes after the CSV, since it waits for the delivery.
    let steps =
        steps.replace("GenerateFlowFile, properties: {count: 1,", "ReplaceText, properties: {");
    assert_whole(&run(&steps, "write join parse, write save more join"), "CSV first");
}

#[test]
fn a_requeue_keeps_both_the_values_and_the_guard() {
    let mended = flow(&format!("  save: {SAVE}"), "write parse.original save");
    let scratch =
        fed(&mended.replace("{format: csv}, writer", "{format: csv, fields: {'=v': int}}, writer"));
    scratch.once();
    std::fs::remove_file(scratch.path().join("out/all")).unwrap();
    scratch.flow(&mended);
    scratch.run(["queue", "requeue", "t/parse.failure"]).exits(0);
    scratch.once().exits(0);
    let mut parsed = json_lines(&scratch.read("parsed/all"));
    assert_eq!(parsed.remove(0), json!({"n": "4", "=v": -5}));
    assert_eq!(parsed, Vec::from_iter(records().into_iter().filter(|it| it["n"] != "4")));
    assert!(scratch.read("out/all").starts_with(&GUARDED.replace("4,-5\n", "")));
}

#[test]
fn csv_from_outside_keeps_its_apostrophes() {
    let fetch = "{type: FetchFile, properties: {directory: out, filename: all}}";
    let scratch = run(&format!("  save: {SAVE}\n  fetch: {fetch}"), "write save fetch parse");
    assert_eq!(json_lines(&scratch.read("parsed/all"))[0]["'=v"], "'+49 30 123456");
}

#[test]
fn any_text_comes_through_a_guard_that_is_taken_off() {
    let scratch = Scratch::with_flow(&flow(&format!("  save: {SAVE}"), "write save parse"));
    let signs = ["'", "=", "+", "\"", ",", " ", "\n", "1"];
    let text = |n: usize| (0..n % 6).map(|at| signs[(n / 6) >> (3 * at) & 7]).collect::<String>();
    let records = Vec::from_iter((0..60_000).map(|n| json!({"a": text(n), "b": text(n * 7 + 1)})));
    scratch.write("in/a", records.iter().map(|it| format!("{it}\n")).collect::<String>());
    scratch.once().exits(0);
    assert!(json_lines(&scratch.read("parsed/all")) == records);
}

#[test]
fn rows_of_a_database_reach_another_table_whole_and_a_file_guarded() {
    let scratch = Scratch::with_flow(&format!(
        "services:
  db: {{type: Database, properties: {{url: 'sqlite:rows.db'}}}}
processors:
  poll: {{type: QueryDatabaseTable, properties: {{service: db, table: a, writer: {{format: csv}}}}}}
  load: {{type: PutDatabaseRecord, properties: {{service: db, table: b, reader: {{format: csv}}}}}}
  ask: {{type: ExecuteSQL, properties: {{service: db, sql: 'SELECT * FROM b', writer: {{format: csv}}}}}}
  again: {{type: PutDatabaseRecord, properties: {{service: db, table: c, reader: {{format: csv}}}}}}
  save: {SAVE}
connections: [{{from: poll, to: load}}, {{from: poll, to: save}}, {{from: load, to: ask}}, {{from: ask, to: again}}]"
    ));
    let db = rusqlite::Connection::open(scratch.path().join("rows.db")).unwrap();
    for table in ["a", "b", "c"] {
        db.execute(&format!("CREATE TABLE {table} (n INTEGER PRIMARY KEY, \"=v\" TEXT)"), [])
            .unwrap();
    }
    for row in (0..).zip(VALUES) {
        db.execute("INSERT INTO a VALUES (?, ?)", row).unwrap();
    }
    scratch.once().exits(0);
    let mut rows = db.prepare("SELECT \"=v\" FROM c ORDER BY n").unwrap();
    let rows = rows.query_map([], |row| row.get::<_, String>(0)).unwrap();
    assert_eq!(Vec::from_iter(rows.map(Result::unwrap)), VALUES);
    assert_guarded(&scratch, "database");
}
