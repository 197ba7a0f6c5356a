//! The binary against a ledger kept outside it: killed, with its power cut, and on a full disk.
//!
//! All but the kills need root, to mount file systems in a scratch folder.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::running::Running;
use crate::support::{Output, Scratch, case};

const COUNT: usize = 20_000;
/// `EXT4_IOC_SHUTDOWN` with `NOLOGFLUSH`: nothing more reaches the device. A sync that it interrupts
/// can report success for data that is dropped, so the engine ends with it, as in a real power cut.
const SHUT_DOWN: &str = "import fcntl, os, signal, struct, sys
disk = os.open(sys.argv[1], os.O_RDONLY)
os.kill(int(sys.argv[2]), signal.SIGKILL)
fcntl.ioctl(disk, 0x8004587D, struct.pack('I', 2))";

/// A file system of the test's own, which is unmounted when this is dropped.
pub struct Mount {
    pub path: PathBuf,
    arguments: Vec<String>,
}

impl Mount {
    fn new(scratch: &Scratch, prepare: &[&str], arguments: &[&str]) -> Self {
        let path = scratch.path().join("disk");
        fs::create_dir(&path).unwrap();
        let arguments = arguments.iter().map(|it| (*it).into()).collect();
        let mount = Self { path, arguments };
        let prepared = prepare.split_first().map_or(Ok(()), |(program, arguments)| {
            succeeds(Command::new(program).args(arguments).current_dir(scratch.path()))
        });
        if let Err(reason) = prepared.and_then(|()| mount.mount()) {
            panic!("this test needs root, to mount a file system: {reason}");
        }
        mount
    }

    pub fn ext4(scratch: &Scratch) -> Self {
        Self::new(scratch, &["mkfs.ext4", "-q", "-F", "image", "256M"], &["-o", "loop", "image"])
    }

    fn tmpfs(scratch: &Scratch) -> Self {
        Self::new(scratch, &[], &["-t", "tmpfs", "-o", "size=32m", "tmpfs"])
    }

    fn mount(&self) -> Result<(), String> {
        let scratch = self.path.parent().unwrap();
        succeeds(Command::new("mount").args(&self.arguments).arg(&self.path).current_dir(scratch))
    }

    fn unmount(&self) -> Result<(), String> {
        succeeds(Command::new("umount").arg(&self.path))
    }

    /// Ends `engine` in the middle of its work, and drops all that was not synced.
    pub fn cut_power(&self, engine: Running) {
        let (mut python, id) = (Command::new("python3"), engine.id().to_string());
        succeeds(python.args(["-c", SHUT_DOWN]).arg(&self.path).arg(id)).unwrap();
        drop(engine);
        self.unmount().and_then(|()| self.mount()).unwrap();
    }

    /// Takes all the room, until the file is deleted.
    fn fill(&self) -> PathBuf {
        let path = self.path.join("ballast");
        let mut file = fs::OpenOptions::new().create(true).append(true).open(&path).unwrap();
        while file.write_all(&[1; 1 << 16]).is_ok() {}
        path
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = self.unmount();
    }
}

fn succeeds(command: &mut Command) -> Result<(), String> {
    match command.output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(format!("{command:?}: {error}")),
    }
}

/// The same ledger, from numbers of which every second one repeats a much earlier one.
const KEYED: &str = r##"
parameters: {count: {type: int}, output: {type: path}}
processors:
  make: {type: GenerateFlowFile, properties: {count: "#{count}"}}
  number:
    type: UpdateAttribute
    properties: {set: {n: "${generate.index:divide(${generate.index:mod(2):multiply(2):plus(2)})}"}}
  first: {type: DetectDuplicate, properties: {key: "${n}"}, drop: [duplicate]}
  write: {type: ReplaceText, properties: {text: "${n}"}}
  save:
    type: PutFile
    properties: {directory: "#{output}", filename: ledger.txt, if_exists: append, terminator: "\n"}
connections:
  - {from: make, to: number}
  - {from: number, to: first}
  - {from: first.non-duplicate, to: write}
  - {from: write, to: save}"##;

struct Ledger<'a> {
    scratch: &'a Scratch,
    flow: PathBuf,
    store: PathBuf,
    output: PathBuf,
}

impl<'a> Ledger<'a> {
    fn new(scratch: &'a Scratch, store_in: &Path, output_in: &Path) -> Self {
        let flow = case("flows/ledger.yaml");
        Self { scratch, flow, store: store_in.join("store"), output: output_in.join("out") }
    }

    /// A ledger that is exact only if the state is, which has so little memory that it uses files.
    fn keyed(self) -> Self {
        self.scratch.flow(KEYED);
        Self { flow: self.scratch.path().join("flow.yaml"), ..self }
    }

    fn command(&self, count: usize) -> Command {
        let mut command = self.scratch.command();
        command.arg("run").arg(&self.flow).arg("--data-dir").arg(&self.store);
        command.args(["-p", &format!("count={count}"), "--checkpoint-size", "1 MiB"]);
        command.args(["--state-memory", "1 MiB"]);
        command.args(["-p", &format!("output={}", self.output.display())]);
        command
    }

    /// Starts an engine that has no end of work.
    fn start(&self) -> Running<'a> {
        self.scratch.spawn(&mut self.command(1 << 40))
    }

    fn len(&self) -> u64 {
        fs::metadata(self.output.join("ledger.txt")).map_or(0, |found| found.len())
    }

    #[track_caller]
    fn wait_for_more(&self, engine: &mut Running) {
        let before = self.len();
        engine.until(|| self.len() > before);
    }

    fn queued(&self) -> u64 {
        let mut command = self.scratch.command();
        let status = Output::of(command.args(["status", "--json", "--data-dir"]).arg(&self.store));
        let status = status.exits(0).json();
        status["queues"].as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap()).sum()
    }

    /// Drains what was made, makes at least `COUNT` in all, and reads the ledger.
    fn assert_exact(&self) {
        Output::of(self.command(2 * COUNT).arg("--once")).exits(0);
        assert_eq!(self.queued(), 0);
        let text = fs::read_to_string(self.output.join("ledger.txt")).unwrap();
        let wrong = text.lines().enumerate().find(|(at, line)| at.to_string() != *line);
        assert_eq!(wrong, None);
        assert!(text.ends_with('\n') && text.lines().count() >= COUNT);
    }
}

#[test]
fn the_ledger_is_exact_through_kills() {
    let scratch = Scratch::new();
    let ledger = Ledger::new(&scratch, scratch.path(), scratch.path());
    for round in 0..8 {
        let mut engine = ledger.start();
        ledger.wait_for_more(&mut engine);
        std::thread::sleep(Duration::from_millis(round * 13));
    }
    ledger.assert_exact();
}

#[test]
fn a_state_in_files_is_exact_through_kills() {
    let scratch = Scratch::new();
    let ledger = Ledger::new(&scratch, scratch.path(), scratch.path()).keyed();
    for round in 0..8 {
        let mut engine = ledger.start();
        ledger.wait_for_more(&mut engine);
        std::thread::sleep(Duration::from_millis(round * 13));
    }
    ledger.assert_exact();
    assert!(!scratch.files("store/state").is_empty());
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_state_in_files_is_exact_through_power_cuts_and_a_full_disk() {
    let scratch = Scratch::new();
    let disk = Mount::ext4(&scratch);
    let ledger = Ledger::new(&scratch, &disk.path, scratch.path()).keyed();
    for round in 0..5 {
        let mut engine = ledger.start();
        ledger.wait_for_more(&mut engine);
        if round == 3 {
            let ballast = disk.fill();
            engine.until_logged("no room on the disk");
            fs::remove_file(ballast).unwrap();
            ledger.wait_for_more(&mut engine);
        }
        std::thread::sleep(Duration::from_millis(round * 29));
        disk.cut_power(engine);
    }
    ledger.assert_exact();
    assert!(!scratch.files("disk/store/state").is_empty());
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn the_ledger_is_exact_through_power_cuts() {
    // A ledger on another disk keeps what the store's disk forgets.
    for output_is_cut in [true, false] {
        let scratch = Scratch::new();
        let disk = Mount::ext4(&scratch);
        let output = if output_is_cut { &disk.path } else { scratch.path() };
        let ledger = Ledger::new(&scratch, &disk.path, output);
        for round in 0..4 {
            let mut engine = ledger.start();
            ledger.wait_for_more(&mut engine);
            std::thread::sleep(Duration::from_millis(round * 29));
            disk.cut_power(engine);
        }
        ledger.assert_exact();
    }
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn the_ledger_is_exact_through_a_disk_that_fills_up() {
    let scratch = Scratch::new();
    let disk = Mount::tmpfs(&scratch);
    let ledger = Ledger::new(&scratch, &disk.path, &disk.path);
    let mut engine = ledger.start();
    ledger.wait_for_more(&mut engine);
    let ballast = disk.fill();
    engine.until_logged("no room on the disk");
    fs::remove_file(ballast).unwrap();
    engine.until_logged("make: going on");
    ledger.wait_for_more(&mut engine);
    assert!(!engine.has_ended());

    // Starting takes no room.
    drop(engine);
    let ballast = disk.fill();
    engine = ledger.start();
    engine.until_logged("no room on the disk");
    fs::remove_file(ballast).unwrap();
    engine.until_logged("make: going on");
    drop(engine);
    ledger.assert_exact();
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn on_a_disk_that_is_nearly_full_sources_stop_and_the_rest_drains() {
    let scratch = Scratch::new();
    let disk = Mount::tmpfs(&scratch);
    let ledger = Ledger::new(&scratch, &disk.path, scratch.path());
    let mut engine = ledger.start();
    ledger.wait_for_more(&mut engine);
    disk.fill();
    engine.until_logged("is nearly full");
    engine.until(|| ledger.queued() == 0);
    drop(engine);
    fs::remove_file(disk.path.join("ballast")).unwrap();
    ledger.assert_exact();
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_command_sees_only_flowfiles_that_a_power_cut_cannot_undo() {
    let scratch = Scratch::with_flow(
        r#"
processors:
  make: {type: GenerateFlowFile, properties: {count: 1}}
  run:
    type: ExecuteCommand
    properties: {command: [sh, note.sh, "${uuid} ${entryDate}"]}
    drop: [success]
connections: [{from: make, to: run}]"#,
    );
    // The first time, it halts the engine before any sync that was not waited for.
    scratch.write("note.sh", r#"[ -e seen ] || kill -STOP $PPID; echo "$1" >> seen"#);
    let disk = Mount::ext4(&scratch);
    let mut engine = scratch.start(&["--data-dir", "disk/store"]);
    engine.until(|| scratch.lines("seen").len() == 1);
    disk.cut_power(engine);
    scratch.run(["run", "--once", "flow.yaml", "--data-dir", "disk/store"]).exits(0);
    let seen = scratch.lines("seen");
    assert_eq!(seen, [&*seen[0]; 2]);
}
