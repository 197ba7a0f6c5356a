//! Each state that a rotation can leave behind, step by step.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use super::{APP, added, append, numbered, tailing, taken};
use crate::running::numbers;
use crate::support::{Output, Scratch};

/// Runs a shell command in the folder of the logs.
pub fn sh(scratch: &Scratch, command: &str) {
    let folder = scratch.path().join("logs");
    Output::of(Command::new("sh").args(["-ec", command]).current_dir(folder)).exits(0);
}

/// A log whose lines `a` and `b` were taken, and whose `c` was not.
pub fn half_read(properties: &str) -> Scratch {
    let scratch = tailing(properties);
    append(&scratch, "app.log", "a\nb\n");
    assert_eq!(added(&scratch), ["a", "b"]);
    append(&scratch, "app.log", "c\n");
    scratch
}

#[test]
fn the_old_file_is_finished_before_the_new_one_whatever_it_is_now_called() {
    for (properties, rotation) in [
        (APP, "mv app.log app.log.1"),
        (APP, "mv app.log saved"),
        (APP, "mv app.log app.log-20260302; gzip app.log-20260302"),
        (APP, "cp app.log app.log.1"),
        (APP, "gzip -c app.log >app.log.1.gz"),
        ("glob: 'app.log*'", "mv app.log app.log.1; gzip app.log.1"),
        ("glob: '*'", "cp app.log app.log.2026-03-02T10:00"),
        ("glob: '*.log', rotated: '*.[0-9].log'", "mv app.log app.1.log"),
        ("glob: '*.log', rotated: 'app-*.log'", "cp app.log app-monday.log"),
        ("glob: app.log, rotated: 'old/*', recurse: true", "mkdir old; cp app.log old/app.log.1"),
    ] {
        let scratch = half_read(properties);
        sh(&scratch, &format!(r"{rotation}; printf 'd\ne\nf\ng\n' >app.log"));
        assert_eq!(added(&scratch), ["c", "d", "e", "f", "g"], "{rotation}");
        assert_eq!(added(&scratch), [""; 0], "{rotation}");
    }
}

#[test]
fn a_rotated_file_that_is_padded_with_zeros_is_read_to_its_end() {
    let scratch = half_read(APP);
    sh(&scratch, "printf d >>app.log; mv app.log app.log.1; gzip app.log.1");
    sh(&scratch, "head -c 512 /dev/zero >>app.log.1.gz; echo e >app.log");
    assert_eq!(scratch.once().exits(0).stderr, "");
    assert_eq!(taken(&scratch), ["a", "b", "c", "d", "e"]);
}

#[test]
fn files_that_came_and_were_rotated_while_stopped_are_read_in_order() {
    let scratch = half_read(APP);
    sh(&scratch, "mv app.log app.log.3; echo d >app.log.2; echo e >app.log.1; echo f >app.log");
    sh(&scratch, "gzip app.log.3 app.log.2; echo 7 >app.log.lock; echo x >app.log.4.xz");
    assert_eq!(added(&scratch), ["c", "d", "e", "f"]);
    sh(&scratch, "rm app.log.3.gz; mv app.log.2.gz app.log.3.gz; mv app.log.1 app.log.2");
    let packed = zstd::encode_all(&b"e\n"[..], 0).unwrap();
    scratch.write("logs/app.log.2.zst", packed);
    sh(&scratch, "rm app.log.2; mv app.log app.log.1; echo g >app.log");
    assert_eq!(added(&scratch), ["g"]);
}

#[test]
fn files_rotated_before_the_first_run_are_read_only_if_the_glob_asks() {
    for (properties, first) in [(APP, &["c"][..]), ("glob: 'app.log*'", &["a", "b", "c"])] {
        let scratch = tailing(properties);
        sh(&scratch, "echo a | gzip >app.log.2.gz; echo b >app.log.1; echo c >app.log");
        assert_eq!(added(&scratch), first);
        sh(&scratch, "mv app.log.2.gz app.log.3.gz; mv app.log.1 app.log.2; gzip app.log.2");
        sh(&scratch, "mv app.log app.log.1; echo d >app.log");
        assert_eq!(added(&scratch), ["d"]);
    }
}

#[test]
fn a_quiet_log_is_not_taken_for_history_because_another_has_newer() {
    let scratch = tailing("glob: '*.log'");
    sh(&scratch, "echo old >busy.log.1; echo a >quiet.log");
    assert_eq!(added(&scratch), ["a"]);
    sh(&scratch, "echo b >>quiet.log; touch -d yesterday quiet.log; gzip quiet.log");
    assert_eq!(added(&scratch), ["b"]);
}

#[test]
fn a_look_at_any_step_of_copying_and_compressing_repeats_nothing() {
    let scratch = half_read(APP);
    for step in [
        ": >app.log.1",
        "head -c 3 app.log >>app.log.1",
        "tail -c +4 app.log >>app.log.1",
        ": >app.log",
        "echo d >>app.log; gzip -c app.log.1 | head -c 15 >app.log.1.gz",
        "gzip -c app.log.1 >app.log.1.gz",
        "rm app.log.1",
    ] {
        sh(&scratch, step);
        scratch.once().exits(0);
    }
    assert_eq!(taken(&scratch), ["a", "b", "c", "d"]);
}

#[test]
fn lines_that_missed_the_copy_but_were_read_in_time_are_not_repeated() {
    let scratch = half_read(APP);
    sh(&scratch, "cp app.log app.log.1; echo d >>app.log");
    assert_eq!(added(&scratch), ["c", "d"]);
    sh(&scratch, "echo e >app.log");
    assert_eq!(added(&scratch), ["e"]);
}

#[test]
fn a_file_that_regrew_with_no_copy_is_read_from_its_start_with_a_warning() {
    let scratch = half_read(APP);
    sh(&scratch, r"printf 'a\nx\ny\nz\n' >app.log");
    assert!(scratch.once().exits(0).stderr.contains("it is read from its start"));
    assert_eq!(taken(&scratch), ["a", "b", "a", "x", "y", "z"]);
}

#[test]
fn a_file_that_was_deleted_and_made_again_is_read_again_with_a_warning() {
    let scratch = half_read(APP);
    sh(&scratch, r"rm app.log; printf 'a\nb\nz\n' >app.log");
    assert!(scratch.once().exits(0).stderr.contains("it is read from its start"));
    assert_eq!(taken(&scratch), ["a", "b", "a", "b", "z"]);
}

#[test]
fn files_with_the_same_long_header_are_kept_apart() {
    let (scratch, header) = (tailing("glob: '*.csv'"), "h".repeat(3000));
    for name in ["a.csv", "b.csv"] {
        append(&scratch, name, format!("{header}\n"));
    }
    assert_eq!(added(&scratch).len(), 2);
    append(&scratch, "a.csv", "a1\na2\n");
    append(&scratch, "b.csv", "b1\n");
    assert_eq!(added(&scratch), ["a1", "a2", "b1"]);
    sh(&scratch, "echo a3 >>a.csv; cp a.csv a.csv.2");
    scratch.write("logs/a.csv.1", format!("{header}\na4\n"));
    scratch.write("logs/a.csv", format!("{header}\na5\na6\na7\n"));
    assert!(added(&scratch) == ["a3", &header, "a4", &header, "a5", "a6", "a7"]);
}

#[test]
fn the_unended_last_line_of_a_rotated_file_is_flushed_before_the_next_file() {
    let scratch = half_read(APP);
    append(&scratch, "app.log", "abc");
    assert_eq!(added(&scratch), ["c"]);
    sh(&scratch, "mv app.log app.log.1; echo next >app.log");
    assert_eq!(added(&scratch), ["abc", "next"]);
}

#[test]
fn text_that_is_known_to_be_lost_is_reported() {
    let scratch = half_read(APP);
    append(&scratch, "app.log", "abc");
    scratch.once().exits(0);
    sh(&scratch, "rm app.log; touch other");
    assert!(scratch.once().exits(1).stderr.contains("its text from byte 6 on is lost"));
    scratch.once().exits(0);
}

#[test]
fn a_damaged_archive_is_reported_and_holds_up_nothing() {
    let scratch = half_read(APP);
    sh(&scratch, "mv app.log app.log.2; echo junk >app.log.1.gz; echo d >app.log");
    assert!(scratch.once().exits(1).stderr.contains("app.log.1.gz"));
    assert_eq!(taken(&scratch), ["a", "b", "c", "d"]);
}

#[test]
fn a_writer_that_keeps_its_old_file_is_followed_even_once_that_is_deleted() {
    let scratch = tailing(APP);
    let mut writer = File::create(scratch.path().join("logs/app.log")).unwrap();
    let mut engine = scratch.start(&[]);
    for (number, step) in ["true", "mv app.log app.log.1", "rm app.log.1"].into_iter().enumerate() {
        sh(&scratch, step);
        writeln!(writer, "{number}").unwrap();
        engine.until(|| taken(&scratch).len() > number);
    }
    assert_eq!(taken(&scratch), numbers(3));
}

#[test]
fn the_hole_that_a_writer_leaves_in_a_truncated_file_is_passed_over() {
    let scratch = tailing(APP);
    let mut writer = File::create(scratch.path().join("logs/app.log")).unwrap();
    for round in 0..3 {
        writer.write_all(numbered(round * 500..round * 500 + 500).as_bytes()).unwrap();
        scratch.once().exits(0);
        sh(&scratch, &format!("cp app.log app.log-{round}; : >app.log"));
    }
    assert!(taken(&scratch) == numbers(1500));
}

#[test]
fn a_folder_that_is_empty_for_a_while_keeps_its_cursors() {
    let scratch = half_read(APP);
    let rename = |from, to| fs::rename(scratch.path().join(from), scratch.path().join(to)).unwrap();
    rename("logs/app.log", "away");
    assert_eq!(added(&scratch), [""; 0]);
    rename("away", "logs/app.log");
    assert_eq!(added(&scratch), ["c"]);
}
