//! Whole flows on the simulated disk, with every fault at every I/O call: what `PutFile` leaves
//! holds each FlowFile once, and in order.
//!
//! Threads make the order of calls differ from run to run, so a sweep goes on until a run ends
//! before its fault.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Engine, Settings};
use crate::flow::{Options, Source};
use crate::processor::wiring::Clock;
use crate::store::disk::SyncPoint;
use crate::store::disk::sim::{Fault, Loss, SimDisk};
use crate::store::tests::rounds;

/// The processors between `make` and `save`, in order, and what `/out` holds in the end.
struct Case {
    count: usize,
    text: &'static str,
    steps: &'static [&'static str],
    /// Whether the first step fails every FlowFile, and the steps after it get the notices.
    fails: bool,
    save: &'static str,
    files: &'static [(&'static str, &'static str)],
}

const APPEND: Case = Case {
    count: 7,
    text: "line ${generate.index}",
    steps: &[],
    fails: false,
    save: r#"filename: "${generate.index:mod(2)}", if_exists: append, terminator: ";""#,
    files: &[("0", "line 0;line 2;line 4;line 6;"), ("1", "line 1;line 3;line 5;")],
};

/// One that was written twice would find its file there, and become a dead letter.
const WHOLE: Case = Case {
    count: 4,
    text: "file ${generate.index}",
    steps: &[],
    fails: false,
    save: r#"filename: "${generate.index:divide(3)}/${generate.index}""#,
    files: &[("0/0", "file 0"), ("0/1", "file 1"), ("0/2", "file 2"), ("1/3", "file 3")],
};

const SPLIT_AND_MERGE: Case = Case {
    count: 2,
    text: r"${generate.index}\na\nb\nc\nd",
    steps: &[
        "type: SplitText",
        r#"type: MergeContent, properties: {defragment: true, separator: "-"}"#,
    ],
    fails: false,
    save: r#"filename: all, if_exists: append, terminator: ";""#,
    files: &[("all", "0-a-b-c-d;1-a-b-c-d;")],
};

/// A step that gives up on a fault of the disk has a notice too, which adds no text.
const NOTICES: Case = Case {
    count: 4,
    text: "not JSON",
    steps: &[
        "type: EvaluateJsonPath, properties: {attributes: {n: $.n}}, drop: [success]",
        r#"type: ReplaceText, properties: {text: "${notice.queue:replaceNull('')}"}"#,
    ],
    fails: true,
    save: "filename: all, if_exists: append",
    files: &[("all", "sweep/p1.failuresweep/p1.failuresweep/p1.failuresweep/p1.failure")],
};

impl Case {
    fn flow(&self) -> String {
        let Self { count, text, steps, save, .. } = self;
        let make =
            format!(r#"type: GenerateFlowFile, properties: {{count: {count}, text: "{text}"}}"#);
        let save = format!("type: PutFile, properties: {{directory: /out, {save}}}");
        let all = [make.as_str()].into_iter().chain(steps.iter().copied()).chain([save.as_str()]);
        let mut flow = "version: 1\nname: sweep\nprocessors:\n".to_owned();
        for (at, step) in all.enumerate() {
            flow += &format!("  p{at}: {{{step}, batch: 3, retry: {{backoff: 1ms}}}}\n");
        }
        flow += if self.fails { "on_failure: p2\nconnections:\n" } else { "connections:\n" };
        for at in (0..=steps.len()).filter(|at| !self.fails || *at != 1) {
            flow += &format!("  - {{from: p{at}, to: p{}, swap_threshold: 4}}\n", at + 1);
        }
        flow
    }

    /// Runs the flow once, and says whether it got everything done.
    fn run(&self, disk: &SimDisk, patience: Duration) -> bool {
        let source = Source::new("sweep.yaml", &self.flow());
        let registry = crate::builtin::registry();
        let flow = crate::check::check(source, &Options::default(), &registry).into_flow().unwrap();
        let data_dir = "/store".into();
        let give_up_after = patience;
        let mut settings =
            Settings { data_dir, once: true, threads: 1, give_up_after, ..Settings::default() };
        settings.store.disk_reserve = 4096;
        settings.store.inline_bytes = 4;
        let summary =
            Engine::open_on([flow], &settings, disk.volume(), Clock::System).and_then(Engine::run);
        assert!(summary.is_ok() || disk.has_failed(), "{summary:?}");
        let dead_letters = if self.fails { self.count as u64 } else { 0 };
        summary.is_ok_and(|it| {
            it.finished
                && it.dead_letters() == dead_letters
                && it.queues.len() == usize::from(self.fails)
        })
    }

    fn expected(&self) -> Vec<(PathBuf, String)> {
        self.files
            .iter()
            .map(|(name, text)| (Path::new("/out").join(name), (*text).into()))
            .collect()
    }

    /// Runs the flow to its end. What it has written by then must need no further sync.
    fn assert_finishes(&self, disk: &SimDisk) {
        assert!(self.run(disk, Duration::ZERO), "work is left");
        assert_eq!(output(&disk.after_power_cut(Loss::All)), self.expected());
    }

    /// Strikes each call in turn, and gives the number of faults.
    fn sweep(&self, new_disk: impl Fn() -> SimDisk, fault: Fault) -> u64 {
        let mut struck = 0;
        for call in 0.. {
            let disk = new_disk();
            disk.fail(call, fault);
            let patience =
                if fault == Fault::Crash { Duration::ZERO } else { Duration::from_secs(60) };
            self.run(&disk, patience);
            if disk.calls() <= call {
                break;
            } else if !disk.has_failed() {
                continue;
            }
            struck += 1;
            let checked =
                catch_unwind(AssertUnwindSafe(|| self.assert_recovers(&disk, fault, call)));
            assert!(checked.is_ok(), "after {fault:?} in call {call}");
        }
        struck
    }

    fn assert_recovers(&self, disk: &SimDisk, fault: Fault, call: u64) {
        for seed in (0..rounds()).map(|round| round << 32 | call << 8) {
            let torn = disk.after_power_cut(Loss::Some(seed));
            self.assert_nothing_partial(&torn);
            self.assert_finishes(&torn);
            if fault == Fault::Crash {
                // The next engine starts on what is only cached, and the power goes under it.
                let again = disk.after_kill();
                again.fail(crate::model::mix(seed) % 150, Fault::Crash);
                self.run(&again, Duration::ZERO);
                let loss = if seed >> 32 == 0 { Loss::All } else { Loss::Some(seed + 1) };
                self.assert_finishes(&again.after_power_cut(loss));
            }
        }
    }

    /// A whole file is never seen in part.
    fn assert_nothing_partial(&self, disk: &SimDisk) {
        let is_temporary = |path: &Path| path.extension().is_some_and(|it| it == "tmp");
        for file in output(disk).iter().filter(|(path, _)| !is_temporary(path)) {
            assert!(self.save.contains("append") || self.expected().contains(file), "{file:?}");
        }
    }

    fn sweep_fully(&self) {
        let counts = Fault::ALL.map(|fault| (fault, self.sweep(SimDisk::new, fault)));
        assert!(counts.iter().all(|(_, count)| *count > 0));
        eprintln!("{counts:?}");
    }
}

fn output(disk: &SimDisk) -> Vec<(PathBuf, String)> {
    let text = |(path, bytes)| (path, String::from_utf8(bytes).unwrap());
    disk.files(Path::new("/out")).into_iter().map(text).collect()
}

#[test]
fn appends_are_exactly_once_through_every_fault() {
    APPEND.sweep_fully();
}

#[test]
fn whole_files_are_exactly_once_through_every_fault() {
    WHOLE.sweep_fully();
}

#[test]
fn pieces_are_merged_exactly_once_through_every_fault() {
    SPLIT_AND_MERGE.sweep_fully();
}

#[test]
fn each_dead_letter_has_exactly_one_notice_through_every_fault() {
    NOTICES.sweep_fully();
}

#[test]
fn leaving_out_any_sync_of_a_sink_fails_the_sweep() {
    use SyncPoint::{Output, OutputFolder, Temporary, TemporaryFolder};
    let points = [
        (Output, APPEND),
        (OutputFolder, APPEND),
        (OutputFolder, WHOLE),
        (Temporary, WHOLE),
        (TemporaryFolder, WHOLE),
    ];
    for (point, case) in points {
        let new_disk = || SimDisk::new().leave_out(point);
        let swept = catch_unwind(AssertUnwindSafe(|| case.sweep(new_disk, Fault::Crash)));
        assert!(swept.is_err(), "nothing needs {point:?}");
    }
}
