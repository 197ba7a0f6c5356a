//! Carries out a request on a store, whether or not an engine is running on that store.

use std::path::Path;

use anyhow::{Result, bail};

use super::{Executor, Reply, Request, socket};
use crate::engine::erasure;
use crate::processor::Registry;
use crate::store::disk::Volume;
use crate::store::{self, Browser, Store, StoreSettings};

#[derive(Clone, Copy)]
pub(crate) struct Client<'a> {
    pub data_dir: &'a Path,
    pub registry: &'a Registry,
}

impl Client<'_> {
    pub fn ask(
        self,
        request: &Request,
        mut replies: impl FnMut(Reply) -> Result<()>,
    ) -> Result<()> {
        let Self { data_dir, registry } = self;
        if let Some(stream) = socket::connect(data_dir)? {
            return socket::ask(stream, request, &mut replies);
        }
        // Reading takes no lock, so it never keeps an engine from starting.
        let mut files = Browser::of_files(data_dir)?;
        if request.reads_history() && files.is_erasure_due()? {
            // Opening the store erases the purged data. A read-only store is read as it is.
            let _ = open(data_dir).and_then(|store| store.close());
            files = Browser::of_files(data_dir)?;
        }
        if !request.changes_store() {
            return Executor::stopped(files, registry).carry_out(request, &mut replies);
        }
        drop(files);
        let store = match open(data_dir) {
            Err(store::Error::Locked(folder)) => bail!(
                "{} is in use, but no engine answers; an engine may be starting or stopping",
                folder.display()
            ),
            other => other?,
        };
        let done =
            Executor::stopped(Browser::Open(&store), registry).carry_out(request, &mut replies);
        done.and(store.close().map_err(Into::into))
    }
}

fn open(data_dir: &Path) -> store::Result<Store> {
    let settings = StoreSettings { history_as_found: true, ..StoreSettings::default() };
    Store::open(Volume::real(), data_dir, settings).inspect(erasure::finish_if_due)
}
