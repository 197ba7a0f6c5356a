//! Standard error while the engine runs: the log, and on a terminal a line of progress below it.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::log::{Log, LogArgs};
use crate::cli::print::{count, number};
use crate::engine::{Handle, Summary};

const REDRAW: Duration = Duration::from_millis(250);

pub(super) struct Console {
    line: ProgressBar,
    log: Arc<Log>,
}

impl Console {
    pub fn start(args: &LogArgs) -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("a valid template");
        let line = if args.is_json() { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        let line = line.with_style(style);
        Self { log: Log::start(args, line.clone()), line }
    }

    /// Removes the progress line, and logs the repeats that are still being counted.
    pub fn finish(&self) {
        self.line.finish_and_clear();
        self.log.flush();
    }

    pub fn show_progress(&self, engine: Handle) {
        let line = self.line.clone();
        if line.is_hidden() {
            return;
        }
        std::thread::spawn(move || {
            let mut shown = String::new();
            while let Some(summary) = engine.summary().filter(|_| !line.is_finished()) {
                let text = progress(&summary);
                if text != shown {
                    line.set_message(text.clone());
                    shown = text;
                }
                std::thread::sleep(REDRAW);
            }
        });
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.finish();
    }
}

fn progress(summary: &Summary) -> String {
    let received = number(summary.received());
    let delivered = number(summary.delivered());
    let dead = count(summary.dead_letters(), "dead letter");
    format!("{received} in, {} queued, {delivered} out, {dead}", number(summary.queued()))
}
