//! The script, which is read and checked with the flow. Workers run this very text.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::installed;
use super::process::{self, CHECKER, Frame, Process};
use crate::connectors::common::child::{Program, Secrets};
use crate::flow::read::{Here, Text};
use crate::flow::{Code, Diagnostic, FlowPath, MAX_FILE_BYTES, Mode, Severity, read_bounded};
use crate::processor::{Error, Result};

const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(from = "Written")]
#[schemars(with = "Written")]
pub(super) struct Script {
    /// What messages call it.
    pub name: String,
    /// `None` for `code`.
    path: Option<PathBuf>,
    source: Vec<u8>,
    pub python: Program,
    /// Whether its text shows that no call can affect another.
    pub is_pure: bool,
    /// How many of `file` and `code` the flow has.
    sources: usize,
    /// See [`Worker`](super::worker::Worker). The count outlasts the step's instances.
    pub deaths: AtomicU32,
}

#[derive(Deserialize, JsonSchema)]
struct Written {
    /// The script's file. Saving it, or a module beside it that it imports, reloads the flow.
    #[schemars(with = "Option<FlowPath>")]
    file: Option<Here>,
    /// In place of `file`: the script's text. It is taken as written, with no `${...}` or `#{...}`
    /// filled in.
    #[schemars(with = "Option<String>")]
    code: Option<Here>,
    /// The interpreter: a path such as `.venv/bin/python`, or a name to look for in `PATH`. By
    /// default `python3`.
    #[schemars(with = "Option<String>")]
    python: Option<Here>,
}

/// What `flowfile_check.py` finds.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Examination {
    mistake: Option<SyntaxError>,
    lacks_transform: bool,
    neighbours: Vec<PathBuf>,
    is_pure: bool,
}

#[derive(Deserialize)]
struct SyntaxError {
    message: String,
    line: Option<usize>,
}

impl From<Written> for Script {
    fn from(Written { file, code, python }: Written) -> Self {
        let sources = file.iter().chain(&code).count();
        let script = match (&file, &code) {
            // The script of a stored version is never run, and may have changed or gone since.
            (Some(here), _) | (_, Some(here)) if here.cx.flow.is_stored.get() => None,
            (Some(file), None) => Self::of_file(file),
            (None, Some(code)) => Self::of_code(code),
            _ => None,
        };
        let mut is_known = script.is_some();
        let mut script = Self { sources, ..script.unwrap_or_default() };
        let Some(here) = file.or(code) else { return script };
        script.python = Program::new("python3".into(), &here);
        if let Some(python) = python {
            let name = python.text("a program", Text::Open);
            is_known &= name.is_some();
            script.python = Program::new(name.unwrap_or_default().into(), &python);
        }
        if is_known {
            script.check(&here);
        }
        script
    }
}

impl Script {
    fn of_file(here: &Here) -> Option<Self> {
        let path = here.read::<FlowPath>().filter(|path| !path.as_os_str().is_empty())?;
        let read = read_bounded(&path);
        here.depends_on(path.to_path_buf(), read.as_deref().unwrap_or_default());
        let (code, why) = match read {
            Ok(source) if source.len() as u64 <= MAX_FILE_BYTES => {
                let name = path.file_name().unwrap_or_default().to_string_lossy().into();
                return Some(Self {
                    name,
                    path: Some(path.to_path_buf()),
                    source,
                    ..Self::default()
                });
            }
            Ok(_) => (Code::TooLarge, format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)),
            Err(error) => (Code::Unreadable, error.to_string()),
        };
        here.report(Diagnostic::error(code, format!("`{}` cannot be read: {why}", path.display())));
        None
    }

    fn of_code(here: &Here) -> Option<Self> {
        let text = here.written("Python code")?;
        for name in here.cx.parameters.get().into_iter().flat_map(|all| all.keys()) {
            let reference = format!("#{{{name}}}");
            if let Some(at) = text.find(&reference) {
                let message = format!(
                    "`{reference}` is not filled in here, since `code` is taken as written"
                );
                let help = format!(
                    "give the step `env: {{NAME: \"{reference}\"}}`, and read `os.environ[\"NAME\"]`"
                );
                let at = here.within(at..at + reference.len());
                here.report(Diagnostic::warning(Code::BadValue, message).at(at).help(help));
            }
        }
        Some(Self { name: "`code`".into(), source: text.into(), ..Self::default() })
    }

    /// The finding about a step that has not exactly one of `file` and `code`.
    pub fn mistake(&self) -> Option<Diagnostic> {
        let code = if self.sources == 0 { Code::MissingKey } else { Code::BadValue };
        let message = "ExecutePython takes either `file` or `code`";
        (self.sources != 1).then(|| Diagnostic::error(code, message))
    }

    /// The first frame for a process.
    pub fn introduction(&self, has_records: bool) -> Frame {
        let folder = self.path.as_deref().and_then(Path::parent).unwrap_or(&self.python.folder);
        let settings = json!({
            "name": self.name,
            "path": self.path.as_deref().map(Path::to_string_lossy),
            "folder": folder.to_string_lossy(),
            "has_records": has_records,
        });
        Frame { text: settings.to_string().into(), data: self.source.clone() }
    }

    fn check(&mut self, here: &Here) {
        let found = match self.examine(here.cx.flow.mode.get()) {
            Ok(found) => found,
            // This note keeps no flow from running. The step itself says why it cannot start.
            Err(why) => {
                let message = format!("the syntax of {}, because {why}", self.name);
                return here.report(Diagnostic::new(Severity::Note, Code::Unreadable, message));
            }
        };
        self.is_pure = found.is_pure;
        for file in found.neighbours {
            let content = read_bounded(&file).unwrap_or_default();
            here.depends_on(file, &content);
        }
        if let Some(mistake) = found.mistake {
            here.report(self.syntax_finding(mistake, here));
        } else if found.lacks_transform {
            let message = format!("{} defines no function `transform`", self.name);
            let help = "write `def transform(record):`, or `def transform(flowfile):` if the step has no `reader`";
            here.report(Diagnostic::error(Code::BadValue, message).help(help));
        }
    }

    fn examine(&self, mode: Mode) -> Result<Examination> {
        let python = match mode {
            Mode::Validate => installed::locate(&self.python)?,
            Mode::Run | Mode::Test => self.python.locate()?,
        };
        // With these options, Python imports nothing but its own library.
        let command = process::command(&python, &self.python.folder, &["-I", "-S"], CHECKER);
        let mut process = Process::start(command, Secrets::default())?;
        let frame = self.introduction(false);
        let reply = process.exchange(&frame, CHECK_TIMEOUT, &|| false, &mut |_| {})?;
        let reply =
            reply.map_err(|end| Error::TryAgain(format!("`{}` {end}", self.python.name)))?;
        serde_json::from_slice(&reply.text).map_err(Error::try_again)
    }

    fn syntax_finding(
        &self,
        SyntaxError { message, line }: SyntaxError,
        here: &Here,
    ) -> Diagnostic {
        let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
        let message = format!("{} has a syntax error{place}: {message}", self.name);
        let finding = Diagnostic::error(Code::BadValue, message);
        let mut lines = self.source.split_inclusive(|byte| *byte == b'\n');
        let Some(line) = line else { return finding };
        let start: usize = lines.by_ref().take(line - 1).map(<[u8]>::len).sum();
        match lines.next() {
            Some(text) if self.path.is_none() => finding.at(here.within(start..start + text.len())),
            Some(text) => {
                let text: String = String::from_utf8_lossy(text).trim().chars().take(100).collect();
                finding.note(format!("line {line} is: {text}"))
            }
            None => finding,
        }
    }
}
