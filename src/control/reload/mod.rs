//! Reloading flows when their files change, or on request.
//!
//! Each file stands alone: one with errors keeps the version of it that is running, and the others
//! are still applied. `watch` decides when to look.

mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};

use self::watch::{Event, Watch};
use super::Live;
use crate::check::{self, CheckedFlow};
use crate::engine::{self, Flows};
use crate::flow::{Options, Source};
use crate::processor::Registry;

/// What an engine's flows are made from.
pub(crate) struct Sources {
    /// Files and folders.
    pub arguments: Vec<PathBuf>,
    pub options: Options,
    pub registry: Registry,
}

/// How reloads have gone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reloads {
    pub applied: u64,
    pub rejected: u64,
    /// For each file whose latest version is not running, why not.
    pub findings: BTreeMap<String, String>,
}

/// Asks for a reload. The thread behind it ends with the engine.
#[derive(Clone)]
pub(crate) struct Reloader(Sender<Event>);

impl Reloader {
    /// Without `watches`, only [`Self::reload`] makes it look at the files.
    pub fn start(live: Arc<Live>, sources: Sources, watches: bool) -> std::io::Result<Self> {
        let (mut watch, sender) = Watch::new(sources.arguments.clone(), watches);
        std::thread::Builder::new().name("reload".into()).spawn(move || {
            while let Some(is_asked) = watch.next_change()
                && let Some(flows) = live.engine.flows()
            {
                let mut round = Round {
                    live: &live,
                    flows: &flows,
                    sources: &sources,
                    referred: Vec::new(),
                    is_busy: false,
                };
                if !round.run() && is_asked {
                    tracing::info!("nothing to reload");
                }
                watch.also(round.referred, round.is_busy);
            }
        })?;
        Ok(Self(sender))
    }

    pub fn reload(&self) {
        drop(self.0.send(Event::Asked));
    }
}

/// One look at all the files.
struct Round<'a> {
    live: &'a Live,
    flows: &'a Flows,
    sources: &'a Sources,
    /// The files that the flows refer to.
    referred: Vec<PathBuf>,
    /// Whether a change has to be tried again.
    is_busy: bool,
}

impl Round<'_> {
    /// Says whether anything was applied or rejected.
    fn run(&mut self) -> bool {
        let before = self.live.reloads.lock().applied;
        let mut findings = BTreeMap::new();
        let (passed, broken) = self.check_all(&mut findings);
        let mut running = self.flows.written();
        // A name stays with the file that has it, for as long as that file claims it.
        let keeps_name = |old: &Arc<CheckedFlow>| {
            broken.iter().any(|path| old.file().starts_with(path))
                || passed
                    .iter()
                    .any(|(new, _)| (new.name(), new.file()) == (old.name(), old.file()))
        };
        let mut owners: BTreeMap<_, _> = running
            .iter()
            .filter(|old| keeps_name(old))
            .map(|old| (old.name().to_owned(), old.file().to_owned()))
            .collect();
        for (flow, warnings) in &passed {
            let owner = owners.entry(flow.name().into()).or_insert_with(|| flow.file().into());
            let old = running.iter().find(|old| old.name() == flow.name());
            let refusal = if owner != flow.file() {
                Some(format!("{} has a flow named `{}` already", owner.display(), flow.name()))
            } else if old.is_some_and(|old| is_same(old, flow)) {
                None
            } else {
                self.apply(flow, old.is_some(), warnings).err().map(|error| self.explain(error))
            };
            findings.extend(refusal.map(|why| (flow.file().display().to_string(), why)));
        }
        running.retain(|old| {
            !owners.contains_key(old.name())
                && !findings.contains_key(&old.file().display().to_string())
        });
        for old in running {
            match self.flows.remove(old.name()) {
                Ok(()) => self.applied(&format!(
                    "stopped {}: no file has it now; its queues are kept",
                    old.name()
                )),
                Err(error) => {
                    drop(findings.insert(old.file().display().to_string(), self.explain(error)))
                }
            }
        }
        let mut reloads = self.live.reloads.lock();
        for (file, why) in &findings {
            if reloads.findings.get(file) != Some(why) {
                reloads.rejected += 1;
                tracing::error!("rejected {file}; what was running goes on:\n{}", why.trim_end());
            }
        }
        reloads.findings = findings;
        reloads.applied > before || !reloads.findings.is_empty()
    }

    /// The flows that pass, with their warnings; and the files and folders that do not.
    fn check_all(
        &mut self,
        findings: &mut BTreeMap<String, String>,
    ) -> (Vec<(Arc<CheckedFlow>, String)>, Vec<PathBuf>) {
        let Sources { arguments, options, registry } = self.sources;
        let mut passed = Vec::new();
        let mut broken = Vec::new();
        let mut seen = BTreeSet::new();
        let mut refuse = |path: &Path, why| {
            findings.insert(path.display().to_string(), why);
            broken.push(path.into());
        };
        for argument in arguments {
            let files =
                check::flow_files(argument).map_err(|error| refuse(argument, error.to_string()));
            for file in files.unwrap_or_default() {
                if watch::is_stream(&file) {
                    // It can be read only once, so its flow stays as it is.
                    let kept = self.flows.all().into_iter().filter(|old| old.file() == file);
                    passed.extend(kept.map(|old| (old, String::new())));
                } else if seen.insert(file.canonicalize().unwrap_or(file.clone())) {
                    let report = check::check(Source::read(&file), options, registry);
                    self.referred.append(&mut report.source().referred.lock());
                    match (report.render(false), report.into_flow()) {
                        (warnings, Some(flow)) => passed.push((flow.into(), warnings)),
                        (errors, None) => refuse(&file, errors),
                    }
                }
            }
        }
        (passed, broken)
    }

    fn apply(
        &self,
        flow: &Arc<CheckedFlow>,
        is_reload: bool,
        warnings: &str,
    ) -> Result<(), engine::Error> {
        let steps = self.flows.apply(flow)?;
        if !warnings.is_empty() {
            tracing::warn!("{}", warnings.trim_end());
        }
        let steps: Vec<_> = steps.iter().map(|(name, what)| format!("{name} {what}")).collect();
        self.applied(&match (is_reload, steps.is_empty()) {
            (false, _) => format!("started {}", flow.name()),
            (true, true) => format!("reloaded {}", flow.name()),
            (true, false) => format!("reloaded {}: {}", flow.name(), steps.join("; ")),
        });
        Ok(())
    }

    fn applied(&self, message: &str) {
        self.live.reloads.lock().applied += 1;
        tracing::info!("{message}");
    }

    fn explain(&mut self, error: engine::Error) -> String {
        let passes = matches!(error, engine::Error::Busy(_) | engine::Error::Store(_));
        self.is_busy |= passes;
        format!("{error}{}", if passes { "; this is tried again" } else { "" })
    }
}

/// The hash leaves secrets out, and the fingerprints do not.
fn is_same(old: &CheckedFlow, new: &CheckedFlow) -> bool {
    let fingerprints = |flow: &CheckedFlow| {
        let brokers = flow.brokers().iter().map(|it| it.fingerprint);
        Vec::from_iter(flow.processors().iter().map(|it| it.fingerprint).chain(brokers))
    };
    (old.hash(), old.file()) == (new.hash(), new.file()) && fingerprints(old) == fingerprints(new)
}
