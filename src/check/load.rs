//! From the FLOW arguments of a command to a report for each flow.

use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashMapExt, HashSet};

use super::{Report, check};
use crate::flow::words::closest;
use crate::flow::{Code, Diagnostic, Options, Source};
use crate::processor::Registry;

/// A value was given for a parameter that none of the flows has.
#[derive(Debug, thiserror::Error)]
#[error("no flow has a parameter `{name}`{}", likely.as_ref().map(|it| format!("; did you mean `{it}`?")).unwrap_or_default())]
pub struct UndeclaredParameter {
    name: String,
    likely: Option<String>,
}

/// Reads and checks files, and the flows in folders. What cannot be read gets a report that says so.
/// The flows are to run together, so their names must differ.
pub fn load(
    arguments: &[PathBuf],
    options: &Options,
    registry: &Registry,
) -> Result<Vec<Report>, UndeclaredParameter> {
    let mut seen = HashSet::default();
    let mut sources = Vec::new();
    for argument in arguments {
        match flow_files(argument) {
            Ok(files) if files.is_empty() => {
                sources.push(Source::unreadable(argument, "holds no `*.yaml` flow".into()));
            }
            Ok(mut files) => {
                // A file that is named twice, as by itself and by its folder, is one flow.
                files.retain(|file| seen.insert(file.canonicalize().unwrap_or(file.clone())));
                sources.extend(files.iter().map(|file| Source::read(file)));
            }
            Err(error) => {
                sources.push(Source::unreadable(argument, format!("cannot be read: {error}")));
            }
        }
    }
    let mut reports: Vec<_> = sources.into_iter().map(|it| check(it, options, registry)).collect();
    let mut named: HashMap<String, PathBuf> = HashMap::new();
    for report in &mut reports {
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
    // A file that could not be read may be the one that declares the parameter.
    if reports.iter().all(|report| report.parameters.is_some()) {
        let declared = || reports.iter().flat_map(|it| it.parameters.iter().flatten());
        if let Some(name) = options.parameters.keys().find(|it| !declared().any(|ours| ours == *it))
        {
            let likely = closest(name, declared().map(String::as_str)).map(Into::into);
            return Err(UndeclaredParameter { name: name.clone(), likely });
        }
    }
    Ok(reports)
}

/// The files that one FLOW argument stands for: itself, or else the `*.yaml` and `*.yml` files in
/// that folder, by name. Tests, hidden files and the folders below are left out.
pub fn flow_files(argument: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !argument.is_dir() {
        return Ok(vec![argument.into()]);
    }
    let mut files = Vec::new();
    for entry in argument.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.strip_suffix(".yaml").or(name.strip_suffix(".yml"));
        let is_flow = stem.is_some_and(|stem| !stem.starts_with('.') && !stem.ends_with(".test"));
        if is_flow && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
