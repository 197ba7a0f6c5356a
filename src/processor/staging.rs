//! Writes the outputs of a large step to swap files, while the step goes on making more.
//!
//! Each portion is offered to the pool. If no thread has taken it when the next is ready, the step's own
//! thread writes it. So the files are the same with any number of threads, and two portions are all that
//! is ever in memory.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Error, Result};
use crate::store::{Put, Store, Written};

pub(super) struct Staging(Arc<Mutex<Pending>>);

struct Pending {
    store: Arc<Store>,
    /// The portion that is to be written, and the runs of those before it.
    puts: Vec<Put>,
    staged: u64,
    written: Written,
}

impl Staging {
    /// For a transaction that has `staged` so many outputs before.
    pub fn new(store: Arc<Store>, staged: u64) -> Self {
        let (puts, written) = Default::default();
        Self(Arc::new(Pending { store, puts, staged, written }.into()))
    }

    /// Takes what `puts` have in memory. They must stand in the same order at each call.
    pub fn add(&self, puts: &mut [Put]) -> Result<()> {
        self.0.lock().exchange(puts)?;
        if rayon::current_thread_index().is_some() && rayon::current_num_threads() > 1 {
            let pending = Arc::downgrade(&self.0);
            rayon::spawn(move || {
                // A portion that fails here stays, and fails the step when that tries it.
                let _ =
                    Error::catching(|| pending.upgrade().map_or(Ok(()), |it| it.lock().write()));
            });
        }
        Ok(())
    }

    /// Writes the rest, and hands the runs to `puts`. Gives the number of staged outputs.
    pub fn finish(self, puts: &mut [Put], written: &mut Written) -> Result<u64> {
        let mut pending = self.0.lock();
        pending.exchange(puts)?;
        pending.write()?;
        puts.iter_mut().zip(&mut pending.puts).for_each(|(put, ours)| put.append(ours));
        written.absorb(&mut pending.written);
        Ok(pending.staged)
    }
}

impl Pending {
    fn exchange(&mut self, puts: &mut [Put]) -> Result<()> {
        self.write()?;
        let new = puts[self.puts.len()..].iter().map(|put| Put::new(put.queue.clone(), 0));
        self.puts.extend(new);
        self.puts.iter_mut().zip(puts).for_each(|(ours, put)| ours.swap_entries(put));
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        Ok(self.store.stage(&mut self.puts, &mut self.staged, &mut self.written)?)
    }
}
