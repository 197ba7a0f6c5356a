//! The workers of one step. Each has a thread, which takes the next job when the worker is free.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::ExecutePython;
use super::stream::Job;
use super::worker::{Team, Worker};
use crate::connectors::common::child::{Secrets, system_error};
use crate::processor::Result;

pub(super) struct Pool {
    pub team: Arc<Team>,
    /// Whether `transform` has the parameter `attributes`.
    pub takes_attributes: bool,
    /// All workers but the first start only once a job has to wait.
    pub most_workers: usize,
    queue: Arc<(Mutex<Queue>, Condvar)>,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// How many threads have a job.
    busy: usize,
    threads: Vec<JoinHandle<()>>,
}

impl Pool {
    /// Starts the first worker, which shows whether the script can be imported.
    pub fn start(config: Arc<ExecutePython>, actor: &str) -> Result<Self> {
        let secrets = Secrets::new(config.secret_env.values());
        let team = Team {
            config,
            actor: actor.into(),
            secrets,
            hash_seed: uuid::Uuid::new_v4().as_fields().0,
            pace: 1.into(),
            is_stopped: false.into(),
        };
        let team = Arc::new(team);
        let mut first = Worker::new(team.clone());
        let takes_attributes = first.start()?;
        let pool = Self { team, takes_attributes, most_workers: 1, queue: Arc::default() };
        pool.employ(first, &mut pool.queue.0.lock())?;
        Ok(pool)
    }

    pub fn submit(&self, job: Job) -> Result<()> {
        let mut queue = self.queue.0.lock();
        queue.jobs.push_back(job);
        self.queue.1.notify_one();
        let workers = queue.threads.len();
        if queue.busy + queue.jobs.len() > workers && workers < self.most_workers {
            self.employ(Worker::new(self.team.clone()), &mut queue)?;
        }
        Ok(())
    }

    fn employ(&self, mut worker: Worker, queue: &mut Queue) -> Result<()> {
        let (shared, team) = (self.queue.clone(), self.team.clone());
        let serve = move || {
            let mut queue = shared.0.lock();
            while !team.is_stopped.load(Relaxed) {
                let Some(job) = queue.jobs.pop_front() else {
                    shared.1.wait(&mut queue);
                    continue;
                };
                queue.busy += 1;
                MutexGuard::unlocked(&mut queue, || worker.work(&job));
                queue.busy -= 1;
            }
        };
        let thread = std::thread::Builder::new().name("python".into()).spawn(serve);
        queue.threads.push(thread.map_err(system_error)?);
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.team.is_stopped.store(true, Relaxed);
        let threads = std::mem::take(&mut self.queue.0.lock().threads);
        self.queue.1.notify_all();
        for thread in threads {
            drop(thread.join());
        }
    }
}
