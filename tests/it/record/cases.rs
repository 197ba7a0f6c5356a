//! The record flows in `tests/cases`, on samples and on public data.

use std::fmt::Write;
use std::path::Path;

use serde_json::Value;

use crate::support::{Output, Scratch, case, json_lines, public_data};

fn run(flow: &str, input: &Path) -> Scratch {
    let flow = case(&format!("flows/{flow}.yaml"));
    let scratch = Scratch::new();
    let input = format!("input={}", input.display());
    let arguments = ["--once", "-p", &input, "-p", "output=out"];
    Output::of(scratch.command().arg("run").arg(flow).args(arguments)).exits(0);
    scratch
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn all_of_csv_spectrum_is_read_rightly() {
    let data = public_data("csv-spectrum");
    let scratch = run("csv-convert", &data);
    let files = std::fs::read_dir(&data).unwrap().map(|entry| entry.unwrap().path());
    let answers: Vec<_> = files.filter(|file| file.extension().unwrap() == "json").collect();
    assert!(answers.len() > 10);
    for answer in answers {
        let ours = scratch.read(&format!("out/{}l", answer.file_name().unwrap().display()));
        let theirs: Value = std::fs::read_to_string(&answer).unwrap().parse().unwrap();
        assert_eq!(Value::from(json_lines(&ours)), theirs, "{answer:?}");
    }
}

#[test]
#[ignore = "needs the public data in ../shared/data"]
fn real_files_keep_every_cell() {
    let data = public_data("");
    let scratch = run("csv-convert", &data);
    for name in ["airports", "seattle-weather"] {
        let original = std::fs::read_to_string(data.join(format!("{name}.csv"))).unwrap();
        let records = json_lines(&scratch.read(&format!("out/{name}.jsonl")));
        assert_eq!(records.len(), original.lines().count() - 1);
        for (record, row) in records.iter().zip(original.lines().skip(1)) {
            let cells = record.as_object().unwrap().values().map(|it| it.as_str().unwrap());
            let spell = |cell: &str| match cell.contains([',', '"']) {
                true => format!("\"{}\"", cell.replace('"', "\"\"")),
                false => cell.to_owned(),
            };
            assert_eq!(cells.map(spell).collect::<Vec<_>>().join(","), row);
        }
    }
}

#[test]
fn the_filter_keeps_one_country() {
    let input = Scratch::new();
    input.write("a.csv", "id,country\n1,US\n2,DE\n3,US\n");
    let scratch = run("csv-filter", input.path());
    let kept = "{\"id\":\"1\",\"country\":\"US\"}\n{\"id\":\"3\",\"country\":\"US\"}\n";
    assert_eq!(scratch.read("out/us.jsonl"), kept);
}

#[test]
fn a_log_gives_the_same_as_records_and_as_lines() {
    let (input, mut log) = (Scratch::new(), String::new());
    for n in 0..300 {
        let (status, agent) = ([200, 304, 404, 500][n % 4], ["curl/8", "Zoë (X11; \\)"][n % 2]);
        let request = format!("[01/Jan/2026:00:00:00 +0000] \"GET /a?n={n} HTTP/1.1\"");
        writeln!(log, "192.0.2.1 - - {request} {status} {n} \"\" \"{agent}\"").unwrap();
    }
    input.write("access.log", log);
    let records = run("logs-records", input.path());
    let by_line = run("logs-lines", input.path());
    for file in ["out/ok.jsonl", "out/err.jsonl"] {
        assert_eq!(records.read(file).lines().count(), 150);
        assert_eq!(records.read(file), by_line.read(file));
    }
}
