//! From the FLOW arguments of a command to a report for each flow.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashMapExt, HashSet};

use super::{Report, check};
use crate::flow::read::MAX_FINDINGS;
use crate::flow::words::{closest, quoted};
use crate::flow::{Code, Diagnostic, Mode, Options, Source, real_path};
use crate::processor::Registry;

/// A value was given for a parameter that none of the flows has.
#[derive(Debug, thiserror::Error)]
#[error("no flow has a parameter `{name}`{}", likely.as_ref().map(|it| format!("; did you mean `{it}`?")).unwrap_or_default())]
pub struct UndeclaredParameter {
    name: String,
    likely: Option<String>,
}

/// Reads and checks files, and the flows in folders. What cannot be read gets a report that says so.
/// The flows are to run together, so their names must differ. In [`Mode::Run`], the sub-flows in a
/// folder get no report.
pub fn load(
    arguments: &[PathBuf],
    options: &Options,
    registry: &Registry,
) -> Result<Vec<Report>, UndeclaredParameter> {
    let mut seen = HashSet::default();
    let mut reports = Vec::new();
    for argument in arguments {
        let unreadable = |why: String| check(Source::unreadable(argument, why), options, registry);
        let mut files = match flow_files(argument) {
            Ok(files) => files,
            Err(error) => {
                reports.push(unreadable(format!("cannot be read: {error}")));
                continue;
            }
        };
        files.retain(|file| !options.is_params_file(file));
        let mut flows = files.len();
        // A file that is named twice, as by itself and by its folder, is one flow.
        files.retain(|file| seen.insert(real_path(file)));
        for file in files {
            let mut report = check(Source::read(&file), options, registry);
            if report.is_sub_flow() && options.mode == Mode::Run {
                if file != *argument {
                    flows -= 1;
                    continue;
                }
                report.refuse_to_run();
            }
            reports.push(report);
        }
        if flows == 0 {
            reports.push(unreadable("holds no `*.yaml` flow".into()));
        }
    }
    // Values are meant for the flows, whose `with` gives their sub-flows others.
    let has_flows = reports.iter().any(|report| !report.is_sub_flow());
    let is_given_values = !options.parameters.is_empty() || options.params_file.is_some();
    if has_flows && is_given_values && options.mode != Mode::Run {
        for report in reports.iter_mut().filter(|report| report.is_sub_flow()) {
            let source = Source::new(report.source().path(), report.source().text());
            *report = check(source, &Options::new(options.mode), registry);
            report.parameters = Some(Vec::new());
        }
    }
    refuse_equal_names(&mut reports);
    refuse_running_twice(&mut reports);
    // A file that could not be read may be the one that declares the parameter.
    let declared: Option<Vec<_>> = reports.iter().map(|it| it.parameters.clone()).collect();
    if let Some(declared) = declared.map(|all| all.concat()) {
        if let Some(name) = options.parameters.keys().find(|name| !declared.contains(name)) {
            let likely = closest(name, declared.iter().map(String::as_str)).map(Into::into);
            return Err(UndeclaredParameter { name: name.clone(), likely });
        }
        if let Some(report) = reports.iter_mut().find(|report| !report.given.is_empty()) {
            refuse_unknown_values(report, &declared);
        }
    }
    Ok(reports)
}

/// Refuses the names in the file of `--params` that are not `declared`, since each may be a typo
/// that leaves a default in force.
pub(crate) fn refuse_unknown_values(report: &mut Report, declared: &[String]) {
    let known: HashSet<_> = declared.iter().map(String::as_str).collect();
    let unknown = report.given.iter().filter(|name| !known.contains(name.as_str()));
    let findings = unknown.take(MAX_FINDINGS).map(|name| {
        let message = format!("no flow has a parameter {}", quoted(name));
        Diagnostic::error(Code::UnknownParameter, message)
            .at(name.span())
            .help("remove it, or name all the flows that share this file")
            .suggest(closest(name, declared.iter().map(String::as_str)))
    });
    for finding in findings.collect::<Vec<_>>() {
        report.refuse(finding);
    }
}

/// Refuses each use of a file that has no ports and is also among the flows.
pub(crate) fn refuse_running_twice(reports: &mut [Report]) {
    let flows = reports.iter().filter(|it| !it.is_sub_flow() && it.parameters.is_some());
    let flows: HashSet<_> = flows.filter_map(|it| it.source().path().canonicalize().ok()).collect();
    for report in reports.iter_mut().filter(|report| !report.has_errors()) {
        let mut used = report.source().sub_flows().into_iter();
        let twice =
            used.find(|(_, file)| file.path().canonicalize().is_ok_and(|it| flows.contains(&it)));
        if let Some((instance, file)) = twice {
            let message = format!("`{}` would run here, and also by itself", file.path().display());
            let help =
                "give it `inputs: {}` to mark it as a sub-flow, or move it to another folder";
            report.refuse(Diagnostic::error(Code::BadUse, message).at(instance.used_at).help(help));
        }
    }
}

fn refuse_equal_names(reports: &mut [Report]) {
    let mut named: HashMap<String, PathBuf> = HashMap::new();
    for report in reports.iter_mut().filter(|report| !report.is_sub_flow()) {
        let Some(name) = report.name.clone() else { continue };
        if let Some(first) = named.get(name.as_str()) {
            let message = format!("`{}` also has a flow named `{name}`", first.display());
            let help = "rename one flow: queues and state are stored under the flow's name";
            let finding = Diagnostic::error(Code::DuplicateKey, message).at(name.span());
            report.refuse(finding.help(help));
        } else {
            named.insert(name.into_inner(), report.source().path().into());
        }
    }
}

/// The files that one FLOW argument stands for: itself, or else the `*.yaml` and `*.yml` files in
/// that folder, by name. `*.test.yaml`, `*.params.yaml`, hidden files and the folders below are left out.
pub fn flow_files(argument: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !argument.is_dir() {
        return Ok(vec![argument.into()]);
    }
    let mut files = Vec::new();
    for entry in argument.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.strip_suffix(".yaml").or(name.strip_suffix(".yml"));
        let is_other = |stem: &str| {
            stem.starts_with('.') || stem.ends_with(".test") || stem.ends_with(".params")
        };
        if stem.is_some_and(|stem| !is_other(stem)) && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
