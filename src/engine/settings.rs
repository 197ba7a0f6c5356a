//! How an engine runs.

use std::path::PathBuf;
use std::time::Duration;

use crate::store::StoreSettings;

/// The settings of an [`Engine`](super::Engine). The defaults need no tuning.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The store's folder.
    pub data_dir: PathBuf,
    /// Take the input that is there, drain, flush open bins, and end.
    pub once: bool,
    /// The size of the pool. 0 is one thread for each core.
    pub threads: usize,
    /// How long open requests and transactions get to finish once the engine is told to stop.
    pub stop_timeout: Duration,
    /// With `once`, how long a transient error is retried before the work is left queued.
    pub give_up_after: Duration,
    /// The store's limits.
    pub store: StoreSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data_dir: ".flowfile".into(),
            once: false,
            threads: 0,
            stop_timeout: Duration::from_secs(5),
            give_up_after: Duration::from_secs(60),
            store: StoreSettings::default(),
        }
    }
}
