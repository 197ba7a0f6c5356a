//! What the tests share: the built binary, a scratch folder, and test data.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The `flowfile` binary. `TEST_BINARY` names another to test, such as a release build.
pub fn flowfile() -> Command {
    Command::new(std::env::var_os("TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_flowfile").into()))
}

/// A path in the repository.
pub fn repo(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A path in `tests/cases`.
pub fn case(relative: &str) -> PathBuf {
    repo("tests/cases").join(relative)
}

/// A path in `../shared/data`, which holds public data that is not part of the repository.
#[track_caller]
pub fn public_data(relative: &str) -> PathBuf {
    let path = repo("../shared/data").join(relative);
    assert!(path.exists(), "this test needs the public data at {}", path.display());
    path
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

pub fn json_lines(text: &str) -> Vec<serde_json::Value> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Self {
        let output =
            command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Standard output, as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// A folder that is removed when this is dropped.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// A folder with a copy of a path in the repository. `FOLDER/.` copies what is in a folder.
    pub fn copy_of(relative: &str) -> Self {
        let scratch = Self::new();
        Output::of(Command::new("cp").arg("-R").arg(repo(relative)).arg(scratch.path())).exits(0);
        scratch
    }

    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        let text = std::fs::read_to_string(self.path().join(relative));
        text.unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    /// The binary, with this folder as its working directory.
    pub fn command(&self) -> Command {
        let mut command = flowfile();
        command.current_dir(self.path());
        command
    }

    /// Runs the binary in this folder.
    pub fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Output {
        Output::of(self.command().args(args))
    }
}
