//! Running flows in a scratch folder: once, or in the background.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Output, PATIENCE, Scratch};

/// An engine in the background, which is killed when this is dropped.
pub struct Running<'a> {
    child: Child,
    scratch: &'a Scratch,
}

impl Scratch {
    /// A folder with `flow.yaml`: the flow called `t`, whose other keys are `body`.
    pub fn with_flow(body: &str) -> Self {
        let scratch = Self::new();
        scratch.flow(body);
        scratch
    }

    /// Saves `flow.yaml` as editors do, by a rename.
    pub fn flow(&self, body: &str) {
        let new = self.write(".flow.new", format!("version: 1\nname: t\n{body}"));
        std::fs::rename(new, self.path().join("flow.yaml")).unwrap();
    }

    pub fn once(&self) -> Output {
        self.run(["run", "--once", "flow.yaml"])
    }

    pub fn start(&self, args: &[&str]) -> Running<'_> {
        self.spawn(self.command().args(["run", "flow.yaml"]).args(args))
    }

    pub fn spawn(&self, command: &mut Command) -> Running<'_> {
        let file = |name| File::create(self.path().join(name)).unwrap();
        let child = command.stdout(file(".stdout")).stderr(file(".stderr")).spawn().unwrap();
        Running { child, scratch: self }
    }

    pub fn status(&self) -> Value {
        self.run(["status", "--json"]).exits(0).json()
    }

    /// What `status` says of one queue; null if it says nothing, or there is no store yet.
    pub fn queue(&self, name: &str) -> Value {
        let status = serde_json::from_str(&self.run(["status", "--json"]).stdout);
        let status: Value = status.unwrap_or_default();
        let mut queues = status["queues"].as_array().into_iter().flatten();
        queues.find(|queue| queue["name"] == name).cloned().unwrap_or_default()
    }

    pub fn count(&self, queue: &str) -> u64 {
        self.queue(queue)["count"].as_u64().unwrap_or(0)
    }

    /// The lines of a file; none if it is not there.
    pub fn lines(&self, relative: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.path().join(relative)).unwrap_or_default();
        text.lines().map(Into::into).collect()
    }

    /// The files below a folder, hidden ones too, in order.
    pub fn files(&self, relative: &str) -> Vec<String> {
        let root = self.path().join(relative);
        let (mut folders, mut files) = (vec![root.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            for path in std::fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path())
            {
                if path.is_dir() {
                    folders.push(path);
                } else {
                    files.push(path.strip_prefix(&root).unwrap().to_string_lossy().into_owned());
                }
            }
        }
        files.sort();
        files
    }

    pub fn has(&self, relative: impl AsRef<Path>) -> bool {
        self.path().join(relative).exists()
    }
}

impl Running<'_> {
    pub fn log(&self) -> String {
        self.scratch.read(".stderr")
    }

    /// Waits for something that the engine is to bring about.
    #[track_caller]
    pub fn until(&mut self, mut is_so: impl FnMut() -> bool) {
        let start = Instant::now();
        loop {
            let ended = self.child.try_wait().unwrap();
            if is_so() {
                return;
            }
            assert!(ended.is_none(), "the engine ended with {ended:?}:\n{}", self.log());
            assert!(start.elapsed() < PATIENCE, "waited in vain:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[track_caller]
    pub fn until_logged(&mut self, text: &str) {
        let scratch = self.scratch;
        self.until(|| scratch.read(".stderr").contains(text));
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(mut self) -> Output {
        self.signal(Signal::TERM);
        let start = Instant::now();
        while !self.has_ended() {
            assert!(start.elapsed() < PATIENCE, "it did not stop:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(5));
        }
        let code = self.child.wait().unwrap().code();
        Output { code, stdout: self.scratch.read(".stdout"), stderr: self.log() }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// `"0"`, `"1"` and so on.
pub fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

/// Numbers in the order of their values.
pub fn sorted_numbers(mut lines: Vec<String>) -> Vec<String> {
    lines.sort_by_key(|line| line.parse::<u64>().unwrap());
    lines
}
