//! Numbered lines, written all the while, through the real logrotate, stops and kills.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{tailing, taken};
use crate::running::numbers;
use crate::servers::installed;
use crate::support::{Output, Scratch};

/// A line that a writer is slow to end must not be flushed.
const PATIENT: &str = "glob: app.log, flush_after: 1h";
const ROUNDS: usize = 12;

/// A program that appends numbered lines, and opens its log again when the file `reopen` appears.
struct Writer {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<usize>,
}

impl Writer {
    fn start(scratch: &Scratch) -> Self {
        let (log, signal) = (scratch.path().join("logs/app.log"), scratch.path().join("reopen"));
        let open = |log: &PathBuf| File::options().create(true).append(true).open(log).unwrap();
        let (mut file, stop) = (open(&log), Arc::new(AtomicBool::new(false)));
        let stopped = Arc::downgrade(&stop);
        let thread = std::thread::spawn(move || {
            let mut count = 0;
            while stopped.upgrade().is_some_and(|it| !it.load(Ordering::SeqCst)) {
                // A length that divides a page keeps a copy from ending inside a line.
                file.write_all(format!("{count:015}\n").as_bytes()).unwrap();
                count += 1;
                if signal.exists() {
                    file = open(&log);
                    std::fs::remove_file(&signal).unwrap();
                }
                std::thread::sleep(Duration::from_micros(300));
            }
            count
        });
        Self { stop, thread }
    }

    /// How many lines it wrote.
    fn stop(self) -> usize {
        self.stop.store(true, Ordering::SeqCst);
        self.thread.join().unwrap()
    }
}

fn parsed(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<usize> {
    lines.into_iter().map(|line| line.as_ref().parse().unwrap()).collect()
}

/// Rotates while the engine runs, is stopped and is killed. Gives the numbers that were taken, those
/// that are in the files, and how many were written.
fn rotating(directives: &str) -> (Vec<usize>, Vec<usize>, usize) {
    let (logrotate, scratch) = (installed("logrotate"), tailing(PATIENT));
    let root = scratch.path().display();
    let reopen = format!("touch {root}/reopen; while [ -e {root}/reopen ]; do sleep 0.01; done");
    let directives = directives.replace("REOPEN", &format!("postrotate\n{reopen}\nendscript"));
    scratch.write("rotate.conf", format!("{root}/logs/app.log {{\nrotate 60\n{directives}\n}}\n"));
    let rotate = || {
        let mut command = Command::new(&logrotate);
        command.args(["--force", "--state", "rotate.state", "rotate.conf"]);
        Output::of(command.current_dir(scratch.path())).exits(0);
    };
    let writer = Writer::start(&scratch);
    for round in 0..ROUNDS {
        let mut engine = scratch.start(&[]);
        for _ in 0..2 {
            let before = taken(&scratch).len();
            engine.until(|| taken(&scratch).len() > before);
            rotate();
        }
        let log = if round % 2 == 0 { engine.log() } else { engine.stop().exits(0).stderr };
        assert!(!log.contains("no copy"), "{log}");
        (0..round % 3).for_each(|_| rotate());
    }
    let written = writer.stop();
    scratch.once().exits(0);
    let all =
        Output::of(Command::new("sh").args(["-c", "gzip -dcf logs/*"]).current_dir(scratch.path()));
    (parsed(taken(&scratch)), parsed(all.exits(0).stdout.lines()), written)
}

#[test]
#[ignore = "needs logrotate"]
fn rotation_by_rename_leaves_no_gap_and_no_repeat() {
    for directives in ["create\nREOPEN", "nocreate\ncompress\nREOPEN"] {
        let (taken, _, written) = rotating(directives);
        let wrong = taken.iter().enumerate().find(|(at, number)| at != *number);
        assert_eq!((wrong, taken.len()), (None, written), "{directives}");
    }
}

#[test]
#[ignore = "needs logrotate"]
fn copytruncate_loses_only_what_logrotate_loses_and_repeats_nothing() {
    for directives in ["copytruncate", "copytruncate\ncompress"] {
        let (taken, kept, _) = rotating(directives);
        let backwards = taken.windows(2).find(|pair| pair[0] >= pair[1]);
        assert_eq!(backwards, None, "{directives}");
        let taken = BTreeSet::from_iter(taken);
        assert_eq!(kept.iter().find(|it| !taken.contains(it)), None, "{directives}");
    }
}

#[test]
fn a_hundred_clean_stops_leave_no_gap_and_no_repeat() {
    let scratch = tailing(PATIENT);
    let writer = Writer::start(&scratch);
    for _ in 0..100 {
        let mut engine = scratch.start(&[]);
        engine.until_logged("running");
        engine.stop().exits(0);
    }
    let written = writer.stop();
    assert!(!taken(&scratch).is_empty());
    scratch.once().exits(0);
    assert!(parsed(taken(&scratch)) == parsed(numbers(written)));
}
