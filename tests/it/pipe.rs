//! Runs files through a straight chain of processors, and tells what came of each file.

use std::process::Command;

use crate::support::{Output, Scratch, flowfile};

/// Follows each FlowFile in the files that the chain writes.
const END: &str = "<end of FlowFile>";

pub struct Pipe(Scratch);

/// The flow for `steps`, each of which is a processor in YAML's flow style.
pub fn flow(steps: &[&str]) -> String {
    let put = |directory| {
        format!(
            "{{type: PutFile, properties: \
             {{directory: {directory}, if_exists: append, terminator: '{END}'}}}}"
        )
    };
    let (mut processors, mut connections) = (String::new(), String::new());
    for (at, step) in steps.iter().copied().chain([put("out").as_str()]).enumerate() {
        let next = at + 1;
        processors += &format!("  p{next}: {step}\n");
        connections += &format!("  - {{from: p{at}, to: p{next}}}\n");
        connections += &format!("  - {{from: p{next}.failure, to: why}}\n");
    }
    format!(
        "version: 1
name: pipe
processors:
  p0: {{type: GetFile, properties: {{directory: in}}}}
{processors}  why: {{type: ReplaceText, properties: {{text: '${{error.message}}'}}}}
  failed: {}
connections:
{connections}  - {{from: why, to: failed}}
",
        put("failed")
    )
}

impl Pipe {
    /// `files` are names with their content.
    #[track_caller]
    pub fn run(steps: &[&str], files: &[(&str, &[u8])]) -> Self {
        Self::run_by(&mut flowfile(), steps, files)
    }

    /// The same on one thread, in a process that aborts if it asks for more than 3 GB.
    #[track_caller]
    pub fn confined(steps: &[&str], files: &[(&str, &[u8])]) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"ulimit -v 3000000; exec "$0" "$@" --threads 1"#]);
        Self::run_by(shell.arg(flowfile().get_program()), steps, files)
    }

    #[track_caller]
    fn run_by(command: &mut Command, steps: &[&str], files: &[(&str, &[u8])]) -> Self {
        let scratch = Scratch::new();
        scratch.write("flow.yaml", flow(steps));
        for (name, content) in files {
            scratch.write(&format!("in/{name}"), content);
        }
        Output::of(command.current_dir(scratch.path()).args(["run", "flow.yaml", "--once"]))
            .exits(0);
        Self(scratch)
    }

    /// The content of each FlowFile that reached the end and came from the file `name`.
    pub fn bytes(&self, name: &str) -> Vec<Vec<u8>> {
        self.flowfiles("out", name)
    }

    /// The same as text, when nothing from that file failed.
    #[track_caller]
    pub fn texts(&self, name: &str) -> Vec<String> {
        assert_eq!(self.reasons(name), [""; 0], "{name}");
        self.bytes(name).into_iter().map(|bytes| String::from_utf8(bytes).unwrap()).collect()
    }

    /// The reason of each FlowFile from that file that failed.
    pub fn reasons(&self, name: &str) -> Vec<String> {
        let reasons = self.flowfiles("failed", name);
        reasons.into_iter().map(|bytes| String::from_utf8(bytes).unwrap()).collect()
    }

    /// Asserts that the file failed once, with `words` in the reason, and gave nothing else.
    #[track_caller]
    pub fn fails(&self, name: &str, words: &str) {
        let reasons = self.reasons(name);
        assert!(matches!(&reasons[..], [one] if one.contains(words)), "{name}: {reasons:?}");
        assert_eq!(self.bytes(name).len(), 0, "{name}");
    }

    fn flowfiles(&self, folder: &str, name: &str) -> Vec<Vec<u8>> {
        let all = std::fs::read(self.0.path().join(folder).join(name)).unwrap_or_default();
        let mut start = 0;
        let cut = |end| all[std::mem::replace(&mut start, end + END.len())..end].to_vec();
        memchr::memmem::find_iter(&all, END).map(cut).collect()
    }
}

/// `text` as Windows saves "Unicode".
pub fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
