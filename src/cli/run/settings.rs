//! The engine's settings as flags, each with a `FLOWFILE_*` variable.

use crate::cli::DataDir;
use crate::engine::Settings;
use crate::flow::{Duration, Size};

const HEADING: &str = "Engine settings";

#[derive(clap::Args)]
pub(super) struct EngineArgs {
    /// Process the input that is available now, close the open bins, windows and joins, and exit
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    data_dir: DataDir,
    /// The number of threads that run processors [default: one for each core]
    #[arg(long, value_name = "N", env = "FLOWFILE_THREADS", help_heading = HEADING,
          value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Memory for the FlowFiles of all queues. The rest go to swap files [default: 32 MiB]
    #[arg(long, value_name = "SIZE", env = "FLOWFILE_QUEUE_MEMORY", help_heading = HEADING)]
    queue_memory: Option<Size>,
    /// Memory for the state of all processors. The rest is on disk. At least 1 MiB is used [default: 128 MiB]
    #[arg(long, value_name = "SIZE", env = "FLOWFILE_STATE_MEMORY", help_heading = HEADING)]
    state_memory: Option<Size>,
    /// Start a checkpoint when the transaction log reaches this size [default: 16 MiB]
    #[arg(long, value_name = "SIZE", env = "FLOWFILE_CHECKPOINT_SIZE", help_heading = HEADING)]
    checkpoint_size: Option<Size>,
    /// Start a checkpoint at most this long after a change [default: 10s]
    #[arg(long, value_name = "TIME", env = "FLOWFILE_CHECKPOINT_INTERVAL", help_heading = HEADING)]
    checkpoint_interval: Option<Duration>,
    /// Disk space reserved so that the queues can drain when the disk is full [default: 64 MiB]
    #[arg(long, value_name = "SIZE", env = "FLOWFILE_DISK_RESERVE", help_heading = HEADING)]
    disk_reserve: Option<Size>,
    /// Disk space for the history that `lineage` and `replay` read. 0 turns it off [default: 256 MiB]
    #[arg(long, value_name = "SIZE", env = "FLOWFILE_HISTORY_SIZE", help_heading = HEADING)]
    history_size: Option<Size>,
    /// How long history is kept [default: 7d]
    #[arg(long, value_name = "TIME", env = "FLOWFILE_HISTORY_AGE", help_heading = HEADING)]
    history_age: Option<Duration>,
    /// How long open transactions may take to finish when the engine stops [default: 5s]
    #[arg(long, value_name = "TIME", env = "FLOWFILE_STOP_TIMEOUT", help_heading = HEADING)]
    stop_timeout: Option<Duration>,
    /// With --once, how long a transient error is retried [default: 1m]
    #[arg(long, value_name = "TIME", env = "FLOWFILE_GIVE_UP_AFTER", help_heading = HEADING)]
    give_up_after: Option<Duration>,
}

impl EngineArgs {
    pub fn settings(&self) -> Settings {
        let mut settings = Settings {
            data_dir: self.data_dir.path.clone(),
            once: self.once,
            threads: self.threads.unwrap_or(0).into(),
            ..Settings::default()
        };
        let store = &mut settings.store;
        for (setting, given) in [
            (&mut store.queue_memory, self.queue_memory),
            (&mut store.state_memory, self.state_memory),
            (&mut store.checkpoint_size, self.checkpoint_size),
            (&mut store.disk_reserve, self.disk_reserve),
            (&mut store.history_size, self.history_size),
        ] {
            *setting = given.map_or(*setting, Size::bytes);
        }
        store.state_memory = store.state_memory.max(1 << 20);
        for (setting, given) in [
            (&mut store.checkpoint_interval, self.checkpoint_interval),
            (&mut store.history_age, self.history_age),
            (&mut settings.stop_timeout, self.stop_timeout),
            (&mut settings.give_up_after, self.give_up_after),
        ] {
            *setting = given.map_or(*setting, |time| time.0);
        }
        settings
    }
}
