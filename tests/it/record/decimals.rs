//! Arithmetic goes by the types that the flow declares, not by how a number is spelt.

use super::checks::finds;
use super::{Step, flow};
use crate::support::Scratch;

fn updating(fields: &str, set: &str) -> String {
    format!(
        "reader: {{format: csv, fields: {{{fields}}}}}, writer: {{format: csv}}, set: {{{set}}}"
    )
}

#[track_caller]
fn update(fields: &str, set: &str, rows: &str) -> Step {
    Step::run(&[("UpdateRecord", &updating(fields, set))], &[("a", rows.as_bytes())])
}

#[test]
fn the_declared_type_decides_how_a_number_divides() {
    let set = "d: '${.d:divide(3)}', i: '${.i:divide(3)}', f: '${.f:divide(3)}', \
               g: '${.g:replaceNull(1):divide(4)}'";
    let step =
        update("d: decimal, i: int, f: float, g: 'decimal(5,2)?'", set, "d,i,f,g\n10,10,10,\n");
    assert_eq!(step.whole("a"), "d,i,f,g\n3.33333333333333333333,3,3.3333333333333335,0.25\n");
}

#[test]
fn money_is_exact_and_a_result_past_its_type_is_invalid() {
    let big = "999999999999999999.99,9000000000000000000";
    let rows = format!("price,qty\n1.10,3\n19.99,100\n4000000.5,3\n{big}\n1,0\n");
    let set = "total: '${.price:multiply(${.qty})}', each: '${.price:divide(${.qty}):round(2)}'";
    let step = update("price: 'decimal(20,2)', qty: int", set, &rows);
    let good = "price,qty,total,each\n1.10,3,3.30,0.37\n19.99,100,1999.00,0.20\n\
                4000000.5,3,12000001.5,1333333.50\n";
    assert_eq!(step.good("a"), good);
    step.rejects(
        "a",
        &[(5, big, "too large for a `decimal(38,2)`"), (6, "1,0", "division by zero")],
    );
}

#[test]
fn a_number_with_too_many_places_is_not_blamed_on_its_notation() {
    let step = update("price: 'decimal(10,2)'", "a: b", "price\n19.999\n\"1,5\"\n");
    step.rejects(
        "a",
        &[
            (2, "19.999", "8 digits before the point and 2 after it"),
            (3, "\"1,5\"", "`decimal_comma`"),
        ],
    );
}

#[test]
fn decimals_and_floats_compare_by_value() {
    let set = "d: '${.d:equals(10)}', s: '${.s:equals(10)}', f: '${.f:gt(0.1)}', \
               id: '${.id:gt(12345678901234567890)}'";
    let rows = "d,s,f,id\n10.00,10.00,0.1,12345678901234567891\n9,10,1e308,12345678901234567890\n1,,NaN,1\n";
    let step = update("d: decimal, f: float, id: decimal", set, rows);
    let results =
        "d,s,f,id\ntrue,false,false,true\nfalse,true,true,false\nfalse,false,false,false\n";
    assert_eq!(step.whole("a"), results);
}

#[test]
fn a_lenient_flow_keeps_nifis_results() {
    let set = "x: '${.x:multiply(3)}', n: '${.n:divide(4)}'";
    let step = updating("x: 'decimal(20,2)', n: decimal", set);
    let flow = flow(&[("UpdateRecord", &step)], &["success"], "${filename}") + "check: lenient\n";
    let step = Step::of(&flow, &[("a", b"x,n\n1.10,10\n")]);
    assert_eq!(step.whole("a"), "x,n\n3.3000000000000003,2\n");
}

#[test]
fn a_result_has_a_type_for_its_column() {
    let set = r#"total: '${.price:multiply(${.qty})}', gross: '${.price:multiply(1.19)}',
        share: '${.price:divide(3)}', root: '${.qty:math("sqrt")}', paid: '${.price:divide(3):round(1)}'"#;
    let step = updating("price: 'decimal(20,2)', qty: int", &set.replace('\n', " "));
    let flow = flow(&[("UpdateRecord", &step)], &["success"], "${filename}");
    finds(&flow, None);
    let scratch = Scratch::new();
    scratch.write("flow.yaml", flow);
    let shown = scratch.run(["explain", "flow.yaml"]).exits(0).stdout;
    for field in [
        "total: decimal(38,2)",
        "gross: decimal(38,4)",
        "share: decimal,",
        "root: float",
        "paid: decimal(38,1)",
    ] {
        assert!(shown.contains(field), "{field}: {shown}");
    }
}

#[test]
fn an_attribute_keeps_its_type_from_step_to_step() {
    let scratch = Scratch::new();
    scratch.write("in/a", "");
    scratch.write(
        "flow.yaml",
        r#"version: 1
name: rates
processors:
  read: {type: GetFile, properties: {directory: in}}
  set: {type: UpdateAttribute, properties: {set: {whole: "${fileSize:plus(5.0):divide(1.0)}"}}}
  say: {type: ReplaceText, properties: {text: "${whole} ${whole:divide(2)}"}}
  save: {type: PutFile, properties: {directory: out}}
connections:
  - {from: read, to: set}
  - {from: set, to: say}
  - {from: say, to: save}
"#,
    );
    scratch.run(["run", "flow.yaml", "--once"]).exits(0);
    assert_eq!(scratch.read("out/a"), "5 2.5");
}

#[test]
#[cfg_attr(not(feature = "sql"), ignore = "needs the feature `sql`")]
fn the_sums_of_many_prices_are_exact() {
    let mut orders = String::from("country,qty,price\n");
    let mut sums = std::collections::BTreeMap::new();
    for row in 1..=5_000_u64 {
        let random = row.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let country = ["DE", "JP", "US"][(random >> 20) as usize % 3];
        let (qty, cents) = (random >> 59, random >> (row % 50 + 4));
        orders += &format!("{country},{qty},{}.{:02}\n", cents / 100, cents % 100);
        *sums.entry(country).or_insert(0) += u128::from(qty) * u128::from(cents);
    }
    let line = |(country, cents): (&str, u128)| {
        let sum = format!("{}.{:02}", cents / 100, cents % 100);
        format!("{{\"country\":\"{country}\",\"total\":{sum},\"again\":{sum}}}\n")
    };
    let scratch = crate::support::Scratch::new();
    scratch.write("in/orders.csv", orders);
    scratch.write("flow.yaml", std::fs::read(crate::support::case("flows/money.yaml")).unwrap());
    scratch.run(["run", "--once", "flow.yaml", "-p", "input=in", "-p", "output=out"]).exits(0);
    assert_eq!(scratch.read("out/totals.jsonl"), String::from_iter(sums.into_iter().map(line)));
}
