//! Getting a request carried out on a store, whether or not an engine is running on it.

use std::path::Path;

use super::{Replies, Request, Target, socket};
use crate::engine::erasure;
use crate::processor::Registry;
use crate::store::disk::Volume;
use crate::store::{self, Browser, Store, StoreSettings};

pub(crate) fn ask(data_dir: &Path, request: &Request, replies: Replies) -> anyhow::Result<()> {
    ask_with(None, data_dir, request, replies)
}

/// For a request that may need to know the types of a flow's processors.
pub(crate) fn ask_with(
    registry: Option<&Registry>,
    data_dir: &Path,
    request: &Request,
    replies: Replies,
) -> anyhow::Result<()> {
    if let Some(stream) = socket::connect(data_dir)? {
        return socket::ask(stream, request, replies);
    }
    // Reading takes no lock, so it never keeps an engine from starting.
    let mut files = Browser::of_files(data_dir)?;
    if request.reads_history() && files.is_erasure_due()? {
        // Purged data is not to be shown. A store that cannot be changed is read as it is.
        let _ = open(data_dir).and_then(|store| store.close());
        files = Browser::of_files(data_dir)?;
    }
    if !request.changes_store() {
        return Target { store: files, engine: None, registry }.carry_out(request, replies);
    }
    drop(files);
    let store = match open(data_dir) {
        Err(store::Error::Locked(folder)) => {
            anyhow::bail!(
                "{} is in use, but no engine answers there; it may be starting or stopping",
                folder.display()
            )
        }
        other => other?,
    };
    let done =
        Target { store: Browser::Open(&store), engine: None, registry }.carry_out(request, replies);
    done.and(store.close().map_err(Into::into))
}

fn open(data_dir: &Path) -> store::Result<Store> {
    let settings = StoreSettings { history_as_found: true, ..StoreSettings::default() };
    Store::open(Volume::real(), data_dir, settings).inspect(erasure::finish_if_due)
}
