//! Reloading flows when their files change, or on request.
//!
//! Files are reloaded independently. If a file has errors, its old version keeps running, and the
//! other files are still applied. `watch` decides when to read the files.

mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};

use self::watch::{Event, Watch};
use super::LiveEngine;
use crate::check::{self, CheckedFlow};
use crate::engine::{self, Flows};
use crate::flow::{Options, Source, is_stream, real_path};
use crate::processor::Registry;

/// What is needed to load an engine's flows.
pub(crate) struct Sources {
    /// Files and folders.
    pub arguments: Vec<PathBuf>,
    pub options: Options,
    pub registry: Registry,
}

impl Sources {
    fn read_params_again(&mut self) {
        let before = self.options.params_file.clone();
        let Some(before) = before.filter(|file| !is_stream(file.path())) else { return };
        self.options.read_params(before.path());
        // A program that was to fill the file may have failed, and the defaults may be for a test.
        if !before.is_blank() && self.options.params_file.as_ref().is_some_and(|it| it.is_blank()) {
            let file = before.path().display();
            tracing::warn!(
                "{file} is empty, so its earlier values stay; for no values, write `{{}}`"
            );
            self.options.params_file = Some(before);
        }
    }
}

/// The results of the reloads so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reloads {
    pub applied: u64,
    pub rejected: u64,
    /// For each file whose latest version is not running, the reason.
    pub findings: BTreeMap<String, String>,
}

/// A handle to the reload thread, which ends with the engine.
pub(crate) struct Reloader(Sender<Event>);

impl Reloader {
    /// Without `watches`, only [`Self::reload`] starts a reload.
    pub fn start(
        live: Arc<LiveEngine>,
        mut sources: Sources,
        watches: bool,
    ) -> std::io::Result<Self> {
        let (mut watch, sender) = Watch::new(sources.arguments.clone(), watches);
        std::thread::Builder::new().name("reload".into()).spawn(move || {
            let mut declared = Vec::new();
            while let Some(is_asked) = watch.next_change()
                && let Some(flows) = live.engine.flows()
            {
                sources.read_params_again();
                let mut pass = ReloadPass {
                    declared: &mut declared,
                    live: &live,
                    flows: &flows,
                    referred: Vec::new(),
                    must_retry: false,
                };
                if !pass.run(&sources) && is_asked {
                    tracing::info!("nothing to reload");
                }
                watch.after_reload(pass.referred, pass.must_retry);
            }
        })?;
        Ok(Self(sender))
    }

    pub fn reload(&self) {
        drop(self.0.send(Event::Asked));
    }
}

/// One pass over all the files.
struct ReloadPass<'a> {
    live: &'a LiveEngine,
    flows: &'a Flows,
    /// The parameters that any flow has had in this run. `--params` may still have values for them.
    declared: &'a mut Vec<String>,
    /// The files that the flows refer to.
    referred: Vec<PathBuf>,
    /// Whether a change failed with a transient error.
    must_retry: bool,
}

impl ReloadPass<'_> {
    /// Returns whether anything was applied or rejected.
    fn run(&mut self, sources: &Sources) -> bool {
        let before = self.live.reloads.lock().applied;
        let mut findings = BTreeMap::new();
        let (passed, broken) = self.check_all(sources, &mut findings);
        let mut running = self.flows.written();
        // A running flow keeps its name while its file is broken, or still uses that name.
        let mut owners = BTreeMap::new();
        for old in &running {
            let is_kept = |new: &CheckedFlow| new.name() == old.name() && new.file() == old.file();
            let is_broken = broken.iter().any(|path| old.file().starts_with(path));
            if is_broken || passed.iter().any(|(new, _)| is_kept(new)) {
                owners.insert(old.name().to_owned(), old.file().to_owned());
            }
        }
        for (flow, warnings) in &passed {
            let owner = owners.entry(flow.name().into()).or_insert_with(|| flow.file().into());
            let old = running.iter().find(|old| old.name() == flow.name());
            let file = flow.file().display().to_string();
            if owner != flow.file() {
                let why = format!("{} has a flow named `{}` already", owner.display(), flow.name());
                findings.insert(file, why);
            } else if !old.is_some_and(|old| is_same(old, flow))
                && let Err(error) = self.apply(flow, old.is_some(), warnings)
            {
                findings.insert(file, self.explain(error));
            }
        }
        running.retain(|old| !owners.contains_key(old.name()));
        running.retain(|old| !findings.contains_key(&old.file().display().to_string()));
        for old in running {
            let name = old.name();
            if let Err(error) = self.flows.remove(name) {
                findings.insert(old.file().display().to_string(), self.explain(error));
            } else {
                self.applied(&format!("stopped {name}: no file defines it; its queues are kept"));
            }
        }
        let mut reloads = self.live.reloads.lock();
        for (file, why) in &findings {
            if reloads.findings.get(file) != Some(why) {
                reloads.rejected += 1;
                let why = why.trim_end();
                tracing::error!("rejected {file}; running flows are unchanged:\n{why}");
            }
        }
        reloads.findings = findings;
        reloads.applied > before || !reloads.findings.is_empty()
    }

    /// The flows that pass, with their warnings; and the files and folders that do not.
    fn check_all(
        &mut self,
        Sources { arguments, options, registry }: &Sources,
        findings: &mut BTreeMap<String, String>,
    ) -> (Vec<(Arc<CheckedFlow>, String)>, Vec<PathBuf>) {
        let mut passed = Vec::new();
        let mut broken = Vec::new();
        let mut reports = Vec::new();
        let mut seen = BTreeSet::new();
        let mut refuse = |path: &Path, why| {
            findings.insert(path.display().to_string(), why);
            broken.push(path.into());
        };
        for argument in arguments {
            let files =
                check::flow_files(argument).map_err(|error| refuse(argument, error.to_string()));
            for file in files.into_iter().flatten().filter(|it| !options.is_params_file(it)) {
                if is_stream(&file) {
                    // A pipe can be read only once, so its flow stays as it is.
                    let kept = self.flows.all().into_iter().filter(|old| old.file() == file);
                    passed.extend(kept.map(|old| (old, String::new())));
                } else if seen.insert(real_path(&file)) {
                    reports.push(check::check(Source::read(&file), options, registry));
                }
            }
        }
        let running = self.flows.written();
        reports.retain(|it| {
            !it.is_sub_flow() || running.iter().any(|old| old.file() == it.source().path())
        });
        check::refuse_running_twice(&mut reports);
        self.declared.extend(reports.iter().flat_map(|it| it.parameters.clone()).flatten());
        self.declared.sort();
        self.declared.dedup();
        // A file that was not read may be the one that declares a parameter.
        let are_all_read = passed.is_empty() && reports.iter().all(|it| it.parameters.is_some());
        for mut report in reports {
            if report.is_sub_flow() {
                report.refuse_to_run();
            } else if are_all_read {
                check::refuse_unknown_values(&mut report, self.declared);
            }
            let file = report.source().path().to_owned();
            self.referred.append(&mut report.source().referred.lock());
            match (report.render(false), report.into_flow()) {
                (warnings, Some(flow)) => passed.push((flow.into(), warnings)),
                (errors, None) => refuse(&file, errors),
            }
        }
        self.referred.sort();
        self.referred.dedup();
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
        let is_transient = matches!(error, engine::Error::Busy(_) | engine::Error::Store(_));
        self.must_retry |= is_transient;
        format!("{error}{}", if is_transient { "; the reload will be retried" } else { "" })
    }
}

/// The hash does not cover secrets, so the fingerprints are compared too.
fn is_same(old: &CheckedFlow, new: &CheckedFlow) -> bool {
    let fingerprints = |flow: &CheckedFlow| {
        let brokers = flow.brokers().iter().map(|it| it.fingerprint);
        Vec::from_iter(flow.processors().iter().map(|it| it.fingerprint).chain(brokers))
    };
    (old.hash(), old.file()) == (new.hash(), new.file()) && fingerprints(old) == fingerprints(new)
}
