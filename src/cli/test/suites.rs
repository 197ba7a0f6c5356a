//! From the arguments of `flowfile test` to the files of tests that they stand for.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indexmap::{IndexMap, IndexSet};

use crate::check::{check, flow_files};
use crate::cli::Usage;
use crate::flow::words::closest;
use crate::flow::{Mode, Options, Source, real_path};
use crate::processor::Registry;
use crate::testing::Suite;

/// Reads each file of tests once. `options` holds the values of `-p` and `--params`.
pub(super) fn load(
    paths: &[PathBuf],
    options: &Options,
    registry: &Registry,
) -> anyhow::Result<Vec<Suite>> {
    let finder = Finder { options, registry };
    let mut suites = IndexMap::new();
    for path in paths {
        for suite in finder.suites_of(path)? {
            suites.entry(real_path(&suite.path)).or_insert(suite);
        }
    }
    let mut suites: Vec<_> = suites.into_values().collect();
    if options.parameters.is_empty() && options.params_file.is_none() {
        return Ok(suites);
    }
    // As for `validate`, values are meant for the flows, whose `with` gives their sub-flows others.
    let has_flows = suites.iter().any(|suite| !suite.is_of_sub_flow());
    let mut declared = Vec::new();
    for suite in &mut suites {
        if has_flows && suite.is_of_sub_flow() {
            *suite = Suite::load(&suite.path, &Options::new(Mode::Test), registry);
        } else {
            declared.extend_from_slice(suite.parameters().unwrap_or_default());
        }
    }
    // A file that could not be read may be the one that declares the parameter.
    if suites.iter().all(|suite| suite.parameters().is_some())
        && let Some(name) = options.parameters.keys().find(|name| !declared.contains(name))
    {
        let likely = closest(name, declared.iter().map(String::as_str));
        let likely = likely.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
        bail!(Usage(format!("no tested flow has a parameter `{name}`{likely}")));
    }
    suites.iter_mut().for_each(|suite| suite.refuse_near_misses(&declared));
    Ok(suites)
}

struct Finder<'a> {
    options: &'a Options,
    registry: &'a Registry,
}

impl Finder<'_> {
    /// The test files that one argument refers to. It is an error if there are none.
    fn suites_of(&self, path: &Path) -> anyhow::Result<Vec<Suite>> {
        if path.metadata().with_context(|| unreadable(path))?.is_dir() {
            let mut suites = self.in_folder(path)?;
            suites.extend(self.of_sub_flows(path)?);
            if suites.is_empty() {
                bail!("{} holds no `*.test.yaml` file", path.display());
            }
            return Ok(suites);
        }
        if is_test(path) {
            return Ok(vec![Suite::load(path, self.options, self.registry)]);
        }
        let suites =
            self.of_flows(path.parent().unwrap_or(path), &IndexSet::from([real_path(path)]))?;
        if suites.is_empty() {
            bail!("no `*.test.yaml` file in the same folder has {} as its `flow`", path.display());
        }
        Ok(suites)
    }

    fn in_folder(&self, folder: &Path) -> anyhow::Result<Vec<Suite>> {
        let mut files = Vec::new();
        for entry in Path::new(".").join(folder).read_dir().with_context(|| unreadable(folder))? {
            files.push(folder.join(entry.with_context(|| unreadable(folder))?.file_name()));
        }
        files.retain(|file| is_test(file) && !file.is_dir());
        files.sort();
        Ok(files.iter().map(|file| Suite::load(file, self.options, self.registry)).collect())
    }

    /// The test files in `folder` whose `flow` is one of these real paths.
    fn of_flows(&self, folder: &Path, flows: &IndexSet<PathBuf>) -> anyhow::Result<Vec<Suite>> {
        let mut suites = self.in_folder(folder)?;
        // A test file whose `flow` is unreadable may be meant for one of them, so it is kept and reported.
        let is_other = |flow: &PathBuf| flow.is_file() && !flows.contains(&real_path(flow));
        suites.retain(|suite| !suite.flow.as_ref().is_some_and(is_other));
        Ok(suites)
    }

    /// The test files beside the sub-flows that the flows in `folder` use, at any depth.
    fn of_sub_flows(&self, folder: &Path) -> anyhow::Result<Vec<Suite>> {
        let mut used: IndexMap<PathBuf, IndexSet<PathBuf>> = IndexMap::new();
        for flow in flow_files(folder).with_context(|| unreadable(folder))? {
            let report = check(Source::read(&flow), self.options, self.registry);
            for (_, file) in report.source().sub_flows() {
                if let Some(parent) = file.path().parent().filter(|_| file.path().is_file()) {
                    used.entry(parent.into()).or_default().insert(real_path(file.path()));
                }
            }
        }
        let mut suites = Vec::new();
        for (parent, sub_flows) in used.iter().filter(|(parent, _)| *parent != folder) {
            suites.extend(self.of_flows(parent, sub_flows)?);
        }
        Ok(suites)
    }
}

fn is_test(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('.') && (name.ends_with(".test.yaml") || name.ends_with(".test.yml"))
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
