//! The flows in `tests/cases` get their verdicts.

use flowfile::check::flow_files;

use crate::support::{Output, case, flowfile};

#[test]
fn each_whole_flow_validates() {
    let flows = case("flows");
    let files = flow_files(&flows).unwrap();
    assert!(files.contains(&flows.join("webhook.yaml")));
    for file in files {
        Output::of(flowfile().arg("validate").arg(file)).exits(0);
    }
}

#[test]
fn each_validation_case_gets_its_verdict() {
    let cases = case("validate");
    let files = flow_files(&cases).unwrap();
    assert!(!files.is_empty());
    for file in files {
        let text = std::fs::read_to_string(&file).unwrap();
        let marks: Vec<_> = (1..)
            .zip(text.lines())
            .filter_map(|(number, line)| Some((line.split_once("# expect: ")?.1.trim(), number)))
            .collect();
        let output = Output::of(flowfile().args(["validate", "--format", "json"]).arg(&file));
        let report = output.exits(i32::from(!marks.is_empty())).json();
        let findings = report["diagnostics"].as_array().unwrap().iter();
        let errors: Vec<_> = findings
            .filter(|it| it["severity"] == "error")
            .map(|it| (it["code"].as_str().unwrap(), it["line"].as_u64().unwrap()))
            .collect();
        assert!(errors.iter().all(|error| marks.contains(error)), "{report:#}");
        for (code, _) in marks {
            assert_eq!(errors.iter().filter(|it| it.0 == code).count(), 1, "{file:?}: {report:#}");
        }
    }
}
