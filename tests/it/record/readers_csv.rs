//! CSV whose delimiter, header and habits the reader finds by itself, and the keys for the rest.

use serde_json::{Value, json};

use super::{Step, convert, read};
use crate::support::{Scratch, json_lines};

const CLEAN: &str = "id,name,note\n1,Zoë,\n2,Lee,late\n3,Kim,\n";
const WORDS: &str = "Name,City\nAnn,Rome\nBob,Oslo\n";

/// Reads each of `texts` as a file that is named after its place.
#[track_caller]
fn read_each(reader: &str, texts: &[impl AsRef<str>]) -> Step {
    let names: Vec<_> = (0..texts.len()).map(|at| at.to_string()).collect();
    let files = names.iter().zip(texts).map(|(name, text)| (&**name, text.as_ref().as_bytes()));
    read(&format!("format: csv, {reader}"), &Vec::from_iter(files))
}

/// The records of `text`, in which commas divide the cells and nothing is quoted.
fn plainly(text: &str) -> Vec<Value> {
    let mut rows = text.lines().map(|line| line.split(','));
    let names = rows.next().unwrap();
    rows.map(|cells| names.clone().zip(cells).collect()).collect()
}

#[track_caller]
fn all_give(reader: &str, clean: &str, texts: &[String]) {
    let step = read_each(reader, texts);
    for (at, text) in texts.iter().enumerate() {
        assert_eq!(step.file(&format!("failure/{at}")), None, "{text}");
        assert_eq!(step.file(&format!("invalid/{at}")), None, "{text}");
        assert_eq!(json_lines(&step.whole(&at.to_string())), plainly(clean), "{text}");
    }
}

#[test]
fn every_saved_form_gives_the_clean_result_with_every_delimiter() {
    let forms = [
        CLEAN.into(),
        format!("Orders\n{CLEAN}"),
        format!("Orders of March 2026\n\n\n{CLEAN}"),
        format!("Orders,,\n,,\n{CLEAN}"),
        format!("Orders\nExported,2026-03-01\n\n{CLEAN}"),
        format!("# Exported: today\n# Source: shop\n{CLEAN}"),
        ",id,name,note\n0,1,Zoë,\n1,2,Lee,late\n2,3,Kim,\n".into(),
        "\"\",\"id\",\"name\",\"note\"\n\"1\",1,\"Zoë\",\"\"\n\"2\",2,\"Lee\",\"late\"\n\"3\",3,\"Kim\",\"\"\n".into(),
        "\"id\",\"name\",\"note\"\n\"1\",1,\"Zoë\",\"\"\n\"2\",2,\"Lee\",\"late\"\n\"3\",3,\"Kim\",\"\"\n".into(),
        CLEAN.replace('\n', ",\n"),
        "id,name,note\n1,Zoë,,\n2,Lee,late,\n3,Kim,,\n".into(),
        CLEAN.replace(",\n", "\n"),
        format!("Orders\r\n\r\n{}", CLEAN.replace(",\n", "\n").replace('\n', "\r\n")),
        format!("{CLEAN}\x1a"),
        format!("{CLEAN}\x1a\r\n"),
        format!("{}\x1a", CLEAN.trim_end()),
        CLEAN.replace(',', ", "),
        format!("{CLEAN}\"\",\"\",\"\"\n"),
    ];
    let texts = [",", ";", "\t", "|"].map(|sign| forms.each_ref().map(|it| it.replace(',', sign)));
    all_give("", CLEAN, texts.as_flattened());
    let commas = [format!("Orders, by day\n\n{}", CLEAN.replace(',', ";"))];
    all_give("", CLEAN, &commas);
}

#[test]
fn row_numbers_and_titles_are_found_whatever_the_names() {
    let tables = [
        "Wer,Menge\nAnn,7\nBob,8\n",
        "Land,2024,2025\nChad,5,7\nPeru,6,8\n",
        "2024,Land,Menge\n5,Chad,7\n6,Peru,8\n",
        "Wer,Post\nAnn,a@b.org\nBob,b@b.org\n",
        "Wer,Punkte\nAnn,7\nBob,\nCy,\n",
        WORDS,
    ];
    for clean in tables {
        let mut numbered = format!(",{}\n", clean.lines().next().unwrap());
        numbered.extend((0..).zip(clean.lines().skip(1)).map(|(at, row)| format!("{at},{row}\n")));
        let padding = ",".repeat(clean.lines().next().unwrap().matches(',').count());
        let forms = [
            format!("orders\n{clean}"),
            format!("Orders of 2026{padding}\n{clean}"),
            format!("Orders\n\n{numbered}"),
            numbered,
        ];
        let texts = [",", ";", "\t", "|"].map(|by| forms.each_ref().map(|it| it.replace(',', by)));
        all_give("", clean, texts.as_flattened());
    }
    // A number is never the first half of a cell with a line break.
    all_give("", "a,b,c\nx,1,\ny,2,\nz,3,4\n", &["a,b,c\nx,1\ny,2\nz,3,4\n".into()]);
}

#[test]
fn a_reader_takes_no_header_that_the_flow_wrote_for_a_title() {
    let records = "{\"Who\":\"Nr\",\"What\":\"kg\"}\n{\"Who\":\"1\",\"What\":\"5\"}\n";
    let flow = |format: &str, between: &str| {
        let scratch = Scratch::with_flow(&format!(
            "processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  write: {{type: ConvertRecord, properties: {{reader: {{format: jsonl}}, writer: {{format: {format}}}}}}}
  between: {between}
  step: {{type: ConvertRecord, properties: {{reader: {{format: {format}}}, writer: {{format: jsonl}}}}}}
  save: {{type: PutFile, properties: {{directory: out}}}}
  fail: {{type: PutFile, properties: {{directory: failed}}}}
connections: [{{from: read, to: write}}, {{from: write, to: between}}, {{from: between, to: step}},
  {{from: step, to: save}}, {{from: step.failure, to: fail}}]"
        ));
        scratch.write("in/a", records);
        scratch.once().exits(0);
        scratch
    };
    for format in ["csv", "xlsx"] {
        let kept = flow(format, "{type: UpdateAttribute, properties: {set: {a: b}}}");
        assert_eq!(kept.read("out/a"), records, "{format}");
    }
    let titled = "Sales,North\nNr,kg\n1,5\n2,6\n";
    let edited = flow("csv", &format!("{{type: ReplaceText, properties: {{text: {titled:?}}}}}"));
    assert_eq!(edited.read("failed/a"), titled);
}

#[test]
fn a_title_above_words_is_passed_over_if_it_is_set_apart() {
    let titled =
        ["# Our customers\n", "Customers\n\n", "Customers,\n"].map(|it| format!("{it}{WORDS}"));
    all_give("", WORDS, &titled);
    let small = WORDS.replace("Name,City", "name,city");
    all_give(
        "",
        &small,
        &[format!("Staff\n{small}"), format!("Staff\n{}", small.replace(',', ";"))],
    );
    all_give("", WORDS, &[1, 2].map(|at| titled[at].replace(',', ";")));
}

#[test]
fn ordinary_files_are_read_as_they_stand() {
    let texts = [
        WORDS,
        "Name,Age\nAnn,unknown\nBob,3\nCy,4\n",
        "Name,Age\nAnn,forty\nBob,3\nCy,4\n",
        "name,age\nAnn,Forty\nBob,3\nCy,4\n",
        "Order,Qty\nA-1,many\nA-2,3\nA-3,4\n",
        "Country,2024,2025\nItaly,1,2\nChad,3,4\n",
        "id,tags\n1,a;b\n2,c;d\n3,e;f\n",
        "Name,Path\nAnn,a|b|c\nBob,d|e|f\nCy,g|h|i\n",
        "id,a|b,c\n1,x|y,z\n",
        "id,size; cm\n1,5\n2,6\n",
        "Note\nfirst; second\nthird; fourth\n",
        "tags\na;b\nc\nd;e;f\n",
        "pair\n1;2\n3;4\n",
        "Amount\n1\n2\n",
        "First Name,Age\nAnn,Forty\nBob,3\nCy,4\n",
        "Owner,Pets\nAnn,many\nBob,3\nCy,4\n",
        "Invoice No,Town\nC536,Rome\n537,Oslo\n538,Lima\n",
        "Owner,Salary\nAnn,2000\nBob,3500\nCy,4100\n",
        "Setting,Value\nHost,Localhost\nPort,80\nTimeout,5\n",
        "Lap,Speed\n[s],[m/s]\n1,2\n2,3\n",
        "first,second,third\n1,-2,--3\n,-,-\n",
        "Key,English\nname,Name\nhello,Hello\n",
        "Source Field,Target Field\nname,user_name\ncity,address\n",
        "Runner,Laps\nAnn,3\nBob,Retired\nCy,4\nDi,5\n",
        "tags\nf;g\na;b\nf;g\n",
    ];
    let step = read_each("", &texts);
    for (at, text) in texts.iter().enumerate() {
        assert_eq!(json_lines(&step.whole(&at.to_string())), plainly(text), "{text}");
    }
    let commas =
        read_each("", &["Name;Tags\nAnn;a,b,c\nBob;d,e,f\nCy;g,h,i\n", "id;price\n1;2,5\n2;3,5\n"]);
    assert_eq!(json_lines(&commas.whole("0"))[0], json!({"Name": "Ann", "Tags": "a,b,c"}));
    assert_eq!(json_lines(&commas.whole("1"))[1], json!({"id": "2", "price": "3,5"}));
}

#[test]
fn a_file_with_two_readings_names_the_key_that_decides() {
    let cases = [
        (
            "Order;Amount,EUR\nA;12,50\n",
            "delimiter: \";\"",
            json!({"Order": "A", "Amount,EUR": "12,50"}),
        ),
        (
            "Order;Amount,EUR\nA;12,50\n",
            "delimiter: \",\"",
            json!({"Order;Amount": "A;12", "EUR": "50"}),
        ),
        ("Sales,March 2026\nid,qty\n1,5\n", "skip_rows: 1", json!({"id": "1", "qty": "5"})),
        ("Sales;North\nId;Qty\n1;5\n2;6\n", "skip_rows: 1", json!({"Id": "1", "Qty": "5"})),
        (
            "Owner,Pets\nAnn,Forty\nBob,3\nCy,4\n",
            "skip_rows: 0",
            json!({"Owner": "Ann", "Pets": "Forty"}),
        ),
        ("Sales of 2026\n\nqty\n5\n", "skip_rows: 2", json!({"qty": "5"})),
        ("Team\nWer;Ort\nAnn;Rom\n", "skip_rows: 1", json!({"Wer": "Ann", "Ort": "Rom"})),
        (
            "Staff,Draft\nName,City\nAnn,Rome\n",
            "skip_rows: 1",
            json!({"Name": "Ann", "City": "Rome"}),
        ),
        (
            "Our team,Draft\n\nWer,Ort\nAnn,Rom\n",
            "skip_rows: 2",
            json!({"Wer": "Ann", "Ort": "Rom"}),
        ),
        (
            "Sales report;North;Draft\nLand;2024;2025\nChad;6;7\n",
            "skip_rows: 1",
            json!({"Land": "Chad", "2024": "6", "2025": "7"}),
        ),
        ("Sales,North,Draft\nNr,kg\n1,5\n", "skip_rows: 1", json!({"Nr": "1", "kg": "5"})),
        ("Sales,North\nNr,kg\n1,5\n", "skip_rows: 1", json!({"Nr": "1", "kg": "5"})),
        (
            "Report,Sales\nDay,2026-03-01\nNr,kg\n1,5\n",
            "skip_rows: 2",
            json!({"Nr": "1", "kg": "5"}),
        ),
        ("Sales\nDay;2026-03-01\nNr;kg\n1;5\n", "skip_rows: 2", json!({"Nr": "1", "kg": "5"})),
        (";pop\n0;5\n3;6\n", "[row, pop]", json!({"row": "0", "pop": "5"})),
        (
            "Staff,2026\nname,city\nAnn,Rome\n",
            "skip_rows: 1",
            json!({"name": "Ann", "city": "Rome"}),
        ),
        ("tags\na;b\nc;d\n", "skip_rows: 0", json!({"tags": "a;b"})),
        ("a, b\nx,y\n", "trim: true", json!({"a": "x", "b": "y"})),
        (",pop\n2020,5\n2021,6\n", "[row, pop]", json!({"row": "2020", "pop": "5"})),
    ];
    let without = read_each("", &cases.each_ref().map(|it| it.0));
    for (at, (text, key, first)) in cases.iter().enumerate() {
        without.fails(&at.to_string(), &format!("`{key}`"));
        let key = if key.starts_with('[') { format!("columns: {key}") } else { (*key).into() };
        assert_eq!(json_lines(&read_each(&key, &[text]).whole("0"))[0], *first, "{text}");
    }
    // A name that the flow knows tells the header from a title.
    let typed = read_each("fields: {Pets: int}", &[cases[4].0]);
    typed.rejects("0", &[(2, "Ann,Forty", "`int`")]);
    all_give("columns: ['', a]", "a\nx\ny\n", &[",a\n7,x\n3,y\n".into()]);
    read_each("header: false, columns: [a, b]", &["1;2,5\n"]).fails("0", "`delimiter: \";\"`");
    // A decimal comma is not R's row number.
    read_each("", &["id,price\n1,12,5\n2,3,7\n"]).fails("0", "most rows have more cells");
}

#[test]
fn a_name_in_another_letter_case_is_spelt_as_in_the_flow() {
    let step = read_each("fields: {id: int, Größe: 'int?'}", &["ID,größe,Note\n1,2,x\n"]);
    assert_eq!(step.whole("0"), "{\"id\":1,\"Größe\":2,\"Note\":\"x\"}\n");
}

#[test]
fn damage_is_not_taken_for_a_habit() {
    let texts = [
        "a,b,c\n1,x,y\n2,x\n3,x,y\n",
        "a,b,c\n1,x,\n2,x\n3,x\n",
        "a,b,c\n1,x,y\n2,line\nbreak,y\n",
        "a,b,c\n1,5,y\n2,y\n3,6,y\n4,y\n",
        "a,b,c\n1,x\n2,x,y\n3,x\nEnd\n4,x",
        "a,b,c\n1,x,\n2,Lee,A,\n3,x,\n",
        ",a\n0,x\n1,y\nTotal\n",
        "a,b,c,\n1,x,y\n2,x,y\n3,x\n",
        "a,b,c\n1,x\n2,x\n",
    ];
    let step = read_each("", &texts);
    let pad = "`short_rows: pad`";
    step.rejects("0", &[(3, "2,x", pad)]);
    step.rejects("1", &[(3, "2,x", pad), (4, "3,x", pad)]);
    step.rejects("2", &[(3, "2,line", pad), (4, "break,y", pad)]);
    step.rejects("3", &[(3, "2,y", pad), (5, "4,y", pad)]);
    step.rejects("4", &[(5, "End", pad), (6, "4,x", pad)]);
    step.rejects("5", &[(3, "2,Lee,A,", "it has 4 cells, and the header has 3")]);
    step.rejects("6", &[(4, "Total", "it has 1 cell")]);
    step.rejects("7", &[(4, "3,x", pad)]);
    step.rejects("8", &[(2, "1,x", pad), (3, "2,x", pad)]);
    all_give("short_rows: pad", "a,b,c\n1,x,y\n2,x,\n3,x,y\n", &[texts[0].into()]);
    all_give("", "a,b,c\n1,x,y\n2,x,\n3,x,\n4,,\n", &["a,b,c\n1,x,y\n2,x\n3,x\n4\n".into()]);
    let strict = read_each("short_rows: invalid", &[CLEAN.replace(",\n", "\n")]);
    strict.rejects("0", &[(2, "1,Zoë", "2 cells"), (4, "3,Kim", "2 cells")]);
}

#[test]
fn delimiters_may_be_long_and_lines_may_be_comments_or_a_footer() {
    for sign in ["||", "¦", "~|~"] {
        all_give(&format!("delimiter: '{sign}'"), CLEAN, &[CLEAN.replace(',', sign)]);
    }
    let long = read_each("delimiter: '||'", &["a||b\nx|y||\"1||\n2\"\n"]);
    assert_eq!(json_lines(&long.whole("0")), [json!({"a": "x|y", "b": "1||\n2"})]);
    let commented = format!("#a,\"b\n{}#1,2,3\n", CLEAN.replace("2,", "# \"\n2,"));
    all_give("comment: '#'", CLEAN, &[commented]);
    let footed =
        ["Total,3,x\n\nEnd\n", "\n\"Total\n3 rows;;\r\n,,\n\x1a"].map(|it| format!("{CLEAN}{it}"));
    all_give("skip_last: 2", CLEAN, &footed);
}

#[test]
fn escapes_comments_and_a_footer_hold_across_chunks() {
    let row = |n| format!("{n}¦a\\¦b\\\nc¦\"say \\\"{n}\\\"\n#\\\\\"¦C:\\temp\r\n# \"{n}\n");
    let rows: String = (0..20_000).map(row).collect();
    let reader = "delimiter: ¦, escape: '\\', comment: '#', skip_last: 1";
    let step = read_each(reader, &[format!("n¦a¦b¦c\n{rows}bad\nTotal\n")]);
    let record = |n| json!({"n": format!("{n}"), "a": "a¦b\nc", "b": format!("say \"{n}\"\n#\\"), "c": "C:\\temp"});
    assert!(json_lines(&step.good("0")).into_iter().eq((0..20_000).map(record)));
    step.rejects("0", &[(80_002, "bad", "1 cell")]);
}

#[test]
fn quotes_make_text_of_a_null_and_infer_makes_null_of_nothing() {
    let text = "a,b,n\nNULL,\"NULL\",\"NULL\"\n\\N,\\\\N,1\n\"\",,2\n";
    let reader = "nulls: ['NULL', '\\N', ''], escape: '\\', fields: {n: 'int?'}";
    let expected = [
        json!({"a": null, "b": "NULL", "n": null}),
        json!({"a": null, "b": "\\N", "n": 1}),
        json!({"a": null, "b": null, "n": 2}),
    ];
    assert_eq!(json_lines(&read_each(reader, &[text]).whole("0")), expected);
    let inferred = read_each("infer: true", &["a,b,c,d\n,\"\",\"7\",007\n"]);
    assert_eq!(
        json_lines(&inferred.whole("0")),
        [json!({"a": null, "b": null, "c": 7, "d": "007"})]
    );
}

#[test]
fn what_the_writer_wrote_is_never_read_as_another_table() {
    let cells = [
        "", "a", "b c", "7", "1,5", "x;y", "1;2", "p|q", "t\tu", " s", "\"", "l\nm", "# r", "\x1a",
    ];
    let names = ["id", "Name", "a;b", "c|d", "Amount,EUR", "t\tu", "2024", "# n"];
    let mut seed = 1_usize;
    let mut below = |limit: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % limit
    };
    let mut tables = Vec::new();
    for at in 0..150 {
        let names = names.iter().cycle().skip(below(names.len())).take(1 + below(3));
        let rows = 1 + below(4);
        let row = |_| names.clone().map(|name| (*name, cells[below(cells.len())])).collect();
        tables.push((at.to_string(), Value::Array((0..rows).map(row).collect())));
    }
    let texts: Vec<_> = tables.iter().map(|(name, rows)| (name, rows.to_string())).collect();
    let files: Vec<_> = texts.iter().map(|(name, text)| (name.as_str(), text.as_bytes())).collect();
    for delimiter in ["','", "';'"] {
        let written =
            convert("format: json", &format!("format: csv, delimiter: {delimiter}"), &files);
        let texts: Vec<_> = tables.iter().map(|(name, _)| written.whole(name)).collect();
        let step = read_each("", &texts);
        for ((name, rows), text) in tables.iter().zip(&texts) {
            // A first record of words above records of numbers is just like a header below a title.
            let mut step = &step;
            let stated;
            if let Some(why) = step.file(&format!("failure/{name}")) {
                assert!(why.contains("`skip_rows: 0`"), "{text}: {why}");
                assert!(rows[0].as_object().unwrap().values().all(|it| it != "7"), "{text}");
                stated = read("format: csv, skip_rows: 0", &[(name, text.as_bytes())]);
                step = &stated;
            }
            assert_eq!(step.file(&format!("invalid/{name}")), None, "{text}");
            assert_eq!(Value::from(json_lines(&step.whole(name))), *rows, "{text}");
        }
    }
}

/// A flow in which `source` feeds a converter with this `reader`, which appends to `out/all`.
pub(super) fn converting(source: &str, reader: &str) -> String {
    let (cut, wires) = match source {
        "SplitText" => {
            ("  cut: {type: SplitText}\n", "{from: read, to: cut}, {from: cut, to: step}")
        }
        _ => ("", "{from: read, to: step}"),
    };
    let read = match source {
        "TailFile" => "TailFile, properties: {directory: in, glob: a}",
        _ => "GetFile, properties: {directory: in, min_age: 0s}",
    };
    format!(
        "processors:
  read: {{type: {read}}}
{cut}  step: {{type: ConvertRecord, properties: {{reader: {{{reader}}}, writer: {{format: jsonl}}}}}}
  save: {{type: PutFile, properties: {{directory: out, filename: all, if_exists: append}}}}
connections: [{wires}, {{from: step, to: save}}]"
    )
}

/// Reads `input` with a field `n` that must be an `int`, and gives what a requeue without that adds.
#[track_caller]
pub(super) fn requeued(input: impl AsRef<[u8]>, reader: &str) -> Vec<Value> {
    let scratch =
        Scratch::with_flow(&converting("GetFile", &format!("{reader}, fields: {{n: int}}")));
    scratch.write("in/a", input);
    scratch.once();
    let before = scratch.lines("out/all").len();
    scratch.flow(&converting("GetFile", reader));
    scratch.run(["queue", "requeue", "t/step.failure"]).exits(0);
    scratch.once();
    json_lines(&scratch.read("out/all")).split_off(before)
}

#[test]
fn requeued_rows_are_read_as_their_file_was() {
    let late = plainly("n,s,t\n1.5,b,\n");
    for (reader, text) in [
        ("", "n;s;t\n1;a;c\n1.5;b;\n"),
        ("", "Stock\nn;s;t\n1;a;c\n2;a;c\n1.5;b;\n"),
        ("", ",n,s,t\n0,1,a,c\n1,2,a,c\n2,1.5,b,\n"),
        ("", "\"n\",\"s\",\"t\"\n\"1\",1,a,c\n\"2\",2,a,c\n\"3\",1.5,b,\n"),
        ("", "n,s,t\n1,a,c,\n1.5,b,,\n"),
        ("", "n,s,t\n1,a\n2,a,c\n1.5,b\n\x1a"),
        ("skip_last: 1", "n,s,t\n1,a,c\n1.5,b,\nTotal\n"),
        ("comment: '#', delimiter: '||'", "# top\nn||s||t\n1||a||c\n# more\n1.5||b||\n"),
    ] {
        assert_eq!(
            requeued(text, format!("format: csv, {reader}").trim_end_matches([',', ' '])),
            late,
            "{text}"
        );
    }
    // By themselves, the short rows would pass for a habit, and the first row for a header.
    assert_eq!(requeued("n,s,t\n1,a,\n2,b\n3,c\n", "format: csv"), Vec::<serde_json::Value>::new());
    let late = "n,Unit price\nx,y\n1.5,2\n2.5,3\n";
    assert_eq!(requeued(format!("{late}1,1\n"), "format: csv"), plainly(late));
}

#[test]
fn pieces_repeat_the_title_and_the_header() {
    for source in ["SplitText", "TailFile"] {
        for (reader, top, sign) in
            [("", "Orders\n\n", ","), ("", "Orders\n", ";"), (", comment: '#'", "#a,b,c\n", ",")]
        {
            let scratch = Scratch::with_flow(&converting(source, &format!("format: csv{reader}")));
            scratch.write("in/a", format!("{top}{}", CLEAN.replace(',', sign)));
            scratch.once().exits(0);
            assert_eq!(json_lines(&scratch.read("out/all")), plainly(CLEAN), "{source} {top}");
        }
        let scratch = Scratch::with_flow(&converting(source, "format: csv, skip_last: 1"));
        let said = scratch.run(["validate", "flow.yaml"]).exits(1);
        assert!((said.stdout + &said.stderr).contains("skips the last lines of each FlowFile"));
    }
}
