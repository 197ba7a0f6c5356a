//! Puts what a worker prints into the log, at a bounded rate.

use std::time::{Duration, Instant};

use crate::connectors::common::child::{Secrets, StderrTail};

/// The most lines that are logged in one [`WINDOW`].
const MOST_LINES: usize = 100;
const WINDOW: Duration = Duration::from_secs(10);

pub(super) struct Prints {
    /// `FLOW/PROCESSOR`.
    actor: String,
    /// The line that has not ended yet.
    line: StderrTail,
    window_start: Instant,
    lines: usize,
}

impl Prints {
    pub fn new(actor: String, secrets: Secrets) -> Self {
        Self { actor, line: StderrTail::new(secrets), window_start: Instant::now(), lines: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() && self.window_start.elapsed() >= WINDOW {
            (self.window_start, self.lines) = (Instant::now(), 0);
        }
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.push(part);
            if part.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    pub fn end_line(&mut self) {
        if self.lines > MOST_LINES {
            return self.line.clear();
        }
        let (actor, line) = (&self.actor, self.line.take());
        if line.is_empty() {
            return;
        }
        self.lines += 1;
        if self.lines <= MOST_LINES {
            tracing::info!("{actor} printed: {line}");
        } else {
            let seconds = WINDOW.as_secs();
            tracing::info!(
                "{actor} prints more than {MOST_LINES} lines in {seconds} s; the rest is not logged"
            );
        }
    }
}
