//! The log: `tracing` events as lines of text or JSON, with repeats folded.

mod entry;
mod repeats;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use indicatif::ProgressBar;
use parking_lot::{Condvar, Mutex};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, SubscriberExt};

use self::entry::LogEntry;
use self::repeats::Repeats;
use crate::cli::takes_color;

const HEADING: &str = "Monitoring";

/// Every event of these modules is logged, because each is a separate action and order matters.
const NEVER_FOLDED: [&str; 2] = ["flowfile::control", "flowfile::steps::utility::log_attribute"];

/// This library logs each of its connections. The processors log its errors, with their own names.
const IGNORED: &str = "async_nats";

#[derive(clap::Args)]
pub(super) struct LogArgs {
    /// The format of the log, which goes to standard error
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = Format::Text, ignore_case = true,
          env = "FLOWFILE_LOG_FORMAT", help_heading = HEADING)]
    log_format: Format,
    /// Log the events of this level and above
    #[arg(long, value_enum, value_name = "LEVEL", default_value_t = Level::Info, ignore_case = true,
          env = "FLOWFILE_LOG_LEVEL", help_heading = HEADING)]
    log_level: Level,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Level {
    Off,
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}

pub(super) struct Log {
    format: Format,
    has_color: bool,
    progress: ProgressBar,
    repeats: Mutex<Repeats<LogEntry>>,
    repeated: Condvar,
}

struct Events(Arc<Log>);

impl LogArgs {
    pub fn is_json(&self) -> bool {
        self.log_format == Format::Json
    }
}

impl Log {
    pub fn start(args: &LogArgs, progress: ProgressBar) -> Arc<Self> {
        let filter = match args.log_level {
            Level::Off => LevelFilter::OFF,
            Level::Error => LevelFilter::ERROR,
            Level::Warn => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
        };
        let format = args.log_format;
        let has_color = takes_color(&io::stderr());
        let repeats = Mutex::default();
        let log = Arc::new(Self { format, has_color, progress, repeats, repeated: Condvar::new() });
        let subscriber = tracing_subscriber::registry().with(filter).with(Events(log.clone()));
        // A program that embeds the command line may have a subscriber of its own.
        if tracing::subscriber::set_global_default(subscriber).is_ok() {
            let log = log.clone();
            std::thread::spawn(move || log.report_repeats());
        }
        log
    }

    /// Logs every count of repeats now.
    pub fn flush(&self) {
        let counts = self.repeats.lock().take_all();
        counts.iter().for_each(|(entry, count)| self.write(entry, *count));
    }

    /// Logs each count when its window ends. While no count is pending, the thread does not wake.
    fn report_repeats(&self) {
        let mut repeats = self.repeats.lock();
        loop {
            match repeats.next_due() {
                Some(due) => drop(self.repeated.wait_until(&mut repeats, due)),
                None => self.repeated.wait(&mut repeats),
            }
            let counts = repeats.take_due(Instant::now());
            counts.iter().for_each(|(entry, count)| self.write(entry, *count));
        }
    }

    fn write(&self, entry: &LogEntry, repeats: u64) {
        let now = jiff::Timestamp::now();
        let text = match self.format {
            Format::Text => entry.text(now, repeats, self.has_color),
            Format::Json => entry.json(now, repeats),
        };
        // A failed write is ignored, so that a closed log does not stop the flows.
        drop(self.progress.suspend(|| io::stderr().write_all(text.as_bytes())));
    }
}

impl<S: Subscriber> Layer<S> for Events {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let target = event.metadata().target();
        if target.starts_with(IGNORED) {
            return;
        }
        let log = &self.0;
        let entry = LogEntry::of(event);
        let folds = !NEVER_FOLDED.iter().any(|module| target.starts_with(module));
        let repeat = if folds { log.repeats.lock().count(&entry, Instant::now()) } else { 0 };
        match repeat {
            0 => log.write(&entry, 0),
            1 => drop(log.repeated.notify_one()),
            _ => {}
        }
    }
}
