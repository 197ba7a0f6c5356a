//! What the checker says of databases, and the examples.

use super::servers::sqlite;
use super::{fed, polled};
use crate::support::{Scratch, repo};

const POSTGRES: &str = "url: 'postgres://app@localhost/shop'";

#[track_caller]
fn refuses(flow: &str, words: &str) -> String {
    let said = Scratch::with_flow(flow).run(["validate", "flow.yaml"]).exits(1).stdout;
    assert!(said.contains(words) && said.matches("error[").count() == 1, "{said}");
    said
}

#[test]
fn an_attribute_inside_sql_is_refused_wherever_sql_is_written() {
    let execute = |sql| fed(POSTGRES, "ExecuteSQL", sql);
    for flow in [
        execute(r#"sql: "SELECT * FROM t WHERE a = '${filename}'""#),
        execute(r#"sql: [SELECT 1, "DROP TABLE ${filename}"]"#),
        polled(POSTGRES, r#"table: t, where: "a = ${now()}""#),
        polled(&format!("{POSTGRES}, on_connect: 'SET a = ${{b}}'"), "table: t"),
    ] {
        refuses(&flow, "cannot hold `${...}`");
    }
}

#[test]
fn mistakes_in_sql_and_its_values_are_found_with_no_server() {
    for (properties, words) in [
        ("sql: 'SELECT :nmae', values: {name: x}", "did you mean `name`?"),
        (r#"sql: "SELECT ':name'", values: {name: x}"#, "with no quotes around it"),
        ("sql: 'SELECT :a', values: {a: '${absent}'}", "missing-attribute"),
        ("sql: 'SELECT $1'", "a value without a name"),
        ("sql: 'SELECT 1; SELECT 2'", "make it a list"),
        ("sql: [BEGIN, SELECT 1]", "cannot start or end a transaction"),
        (r#"sql: "SELECT 'a""#, "a quote that is not closed"),
        ("sql: COPY t TO STDOUT", "cannot copy to or from the client"),
        ("sql: '-- nothing'", "is empty"),
    ] {
        refuses(&fed(POSTGRES, "ExecuteSQL", properties), words);
    }
    let put = |properties| fed(POSTGRES, "PutDatabaseRecord", properties);
    refuses(&put("reader: {format: csv}, table: '${.kind}'"), "cannot read a field");
    refuses(&put("reader: {format: csv}, table: t, key: [id]"), "add `mode: upsert`");
    refuses(&polled(POSTGRES, "table: '${filename}'"), "`table` cannot hold");
    let route = "{type: RouteRecord, drop: [big, unmatched], properties: {reader: {format: jsonl}, \
        writer: {format: jsonl}, routes: {big: '${.totl:equals(1)}'}}} #";
    let flow = polled(POSTGRES, "table: t, columns: [total]").replace("{type: PutFile", route);
    refuses(&flow, "missing-field");
}

#[test]
fn a_bad_url_is_refused_and_never_quoted() {
    for (url, words) in [
        ("oracle://app:Marker@localhost/x", "must start with"),
        ("postgres://app:Marker/x", "has a bad port"),
        ("postgres://app:Marker@/x", "names no host"),
        ("postgres://app@localhost/x?pasword=Marker", "an option that is unknown"),
        ("mysql://app:Marker@localhost/x?sslmode=maybe", "unknown `sslmode`"),
        ("sqlite::memory:", "names no file"),
    ] {
        assert!(!refuses(&polled(&format!("url: '{url}'"), "table: t"), words).contains("Marker"));
    }
}

#[test]
fn a_url_that_is_not_at_hand_lets_the_sql_of_any_database_pass() {
    for sql in [r"SELECT ''\'':a'' # :b", "SELECT $$:a$$, doc ? ''k''", "SELECT [:a] FROM t"] {
        let flow = fed("url: '#{url}'", "ExecuteSQL", &format!("sql: '{sql}'"));
        let scratch = Scratch::with_flow(&format!("parameters: {{url: {{type: secret}}}}\n{flow}"));
        scratch.run(["validate", "flow.yaml"]).exits(0);
    }
}

#[test]
fn a_sqlite_file_that_is_not_there_is_named_and_not_made() {
    let scratch = Scratch::with_flow(&polled("url: 'sqlite:shpo.db'", "table: t"));
    scratch.start(&[]).until_logged("shpo.db`: No such file");
    assert!(!scratch.has("shpo.db"));
}

#[test]
fn the_examples_load_a_drop_and_copy_new_rows() {
    let scratch = Scratch::copy_of("flows");
    let once = |flow| scratch.run(["run", "--once", flow, "-p", "output=made"]).exits(0);
    let sql = |file: &str, sql| sqlite(&scratch.path().join("made").join(file), sql);
    once("flows/load-drop.yaml");
    let stock = ["00417|35|4.10", "00522|0|12.00", "01180|64|0.85"];
    assert_eq!(sql("shop.db", "SELECT sku, on_hand, price FROM stock ORDER BY sku"), stock);
    let [rejects] = scratch.files("made/rejects").try_into().unwrap();
    assert!(rejects.starts_with("stock-2026-03-02."), "{rejects}");
    assert_eq!(scratch.lines(&format!("made/rejects/{rejects}")).len(), 2);

    once("flows/copy-rows.yaml");
    sql(
        "live.db",
        "UPDATE orders SET status = 'shipped', updated_at = '2026-03-03T08:00:00Z' WHERE id = 1",
    );
    once("flows/copy-rows.yaml");
    let all = "SELECT id, status, total, updated_at FROM orders ORDER BY id";
    assert_eq!(sql("copy.db", all), sql("live.db", all));
    assert_eq!(
        sql("copy.db", "SELECT status FROM orders WHERE copied_at IS NOT NULL ORDER BY id"),
        ["shipped", "open", "paid"]
    );
}

#[test]
fn the_flow_in_the_manual_is_valid() {
    let (page, scratch) =
        (std::fs::read_to_string(repo("docs/databases.md")).unwrap(), Scratch::new());
    scratch.write("report.yaml", page.split("```").find_map(|it| it.strip_prefix("yaml")).unwrap());
    scratch.run(["validate", "--deny-warnings", "report.yaml"]).exits(0);
}
