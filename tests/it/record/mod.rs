//! Records, through YAML and the binary.

mod binary;
mod binary_copies;
mod cases;
mod checks;
mod csv;
mod dates;
mod decimals;
mod formats;
mod formulas;
mod places;
mod processors;
mod query;
mod readers_csv;
mod readers_text;
mod requeue;
mod sets;
mod tables;
mod workbooks;
mod xml_writer;

use crate::support::{Scratch, json_lines};

/// What one record processor made of some files.
struct Step(Scratch);

/// A flow in which `GetFile` feeds `steps`, each a type and its properties without their braces.
/// The `routes` of the last, and the `invalid` and `failure` of all, are saved in folders.
fn flow(steps: &[(&str, &str)], routes: &[&str], filename: &str) -> String {
    let (mut processors, mut connections) = (String::new(), String::new());
    for (at, (kind, properties)) in steps.iter().enumerate() {
        let next = at + 1;
        processors += &format!("  p{next}: {{type: {kind}, properties: {{{properties}}}}}\n");
        connections += &format!("  - {{from: p{at}, to: p{next}}}\n");
        connections += &format!("  - {{from: p{next}.invalid, to: invalid}}\n");
        connections += &format!("  - {{from: p{next}.failure, to: why}}\n");
    }
    let named = routes.iter().map(|route| (*route, filename));
    for (folder, filename) in named.chain(["invalid", "failure"].map(|it| (it, "${filename}"))) {
        let properties = format!("directory: {folder}, filename: \"{filename}\"");
        processors += &format!("  {folder}: {{type: PutFile, properties: {{{properties}}}}}\n");
    }
    for route in routes {
        connections += &format!("  - {{from: p{}.{route}, to: {route}}}\n", steps.len());
    }
    format!(
        "version: 1
name: records
processors:
  p0: {{type: GetFile, properties: {{directory: in}}}}
  why: {{type: ReplaceText, properties: {{text: '${{error.message}}'}}}}
{processors}connections:
{connections}  - {{from: why, to: failure}}
"
    )
}

/// Converts `files` with these keys of a reader and a writer.
#[track_caller]
fn convert(reader: &str, writer: &str, files: &[(&str, &[u8])]) -> Step {
    let properties = format!("reader: {{{reader}}}, writer: {{{writer}}}");
    Step::run(&[("ConvertRecord", &properties)], files)
}

/// The same to JSON lines.
#[track_caller]
fn read(reader: &str, files: &[(&str, &[u8])]) -> Step {
    convert(reader, "format: jsonl", files)
}

impl Step {
    #[track_caller]
    fn run(steps: &[(&str, &str)], files: &[(&str, &[u8])]) -> Self {
        Self::of(&flow(steps, &["success"], "${filename}"), files)
    }

    #[track_caller]
    fn of(flow: &str, files: &[(&str, &[u8])]) -> Self {
        let step = Self(Scratch::new());
        step.0.write("flow.yaml", flow);
        step.feed(files);
        step
    }

    #[track_caller]
    fn feed(&self, files: &[(&str, &[u8])]) {
        for (name, content) in files {
            self.0.write(&format!("in/{name}"), content);
        }
        self.0.run(["run", "flow.yaml", "--once", "--threads", "4"]).exits(0);
    }

    fn file(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.0.path().join(path)).ok()
    }

    /// What the file gave, of which nothing was invalid.
    #[track_caller]
    fn whole(&self, name: &str) -> String {
        assert_eq!(self.file(&format!("invalid/{name}")), None);
        self.good(name)
    }

    #[track_caller]
    fn good(&self, name: &str) -> String {
        assert_eq!(self.file(&format!("failure/{name}")), None);
        self.0.read(&format!("success/{name}"))
    }

    /// Asserts the line, the raw text and some words of the reason of each invalid record.
    #[track_caller]
    fn rejects(&self, name: &str, expected: &[(u64, &str, &str)]) {
        assert_eq!(self.file(&format!("failure/{name}")), None);
        let found = json_lines(&self.0.read(&format!("invalid/{name}")));
        assert_eq!(found.len(), expected.len(), "{found:#?}");
        for (found, (line, raw, words)) in found.iter().zip(expected) {
            assert_eq!((found["line"].as_u64(), found["raw"].as_str()), (Some(*line), Some(*raw)));
            assert!(found["reason"].as_str().unwrap().contains(words), "{found}");
        }
    }

    /// Asserts that the file failed as a whole, with `words` in the reason.
    #[track_caller]
    fn fails(&self, name: &str, words: &str) {
        assert_eq!(self.file(&format!("success/{name}")), None, "{name}");
        assert_eq!(self.file(&format!("invalid/{name}")), None, "{name}");
        let reason = self.0.read(&format!("failure/{name}"));
        assert!(reason.contains(words), "{name}: {reason}");
    }
}
