//! The values that tests give to their flow's parameters.

use std::path::Path;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::suite::bad_value;
use crate::check::{self, Report};
use crate::flow::read::{Context, Here};
use crate::flow::words::{closest, listed, quoted};
use crate::flow::yaml::Kind;
use crate::flow::{Code, Diagnostic, Name, Options, Source, Spanned};
use crate::processor::Registry;

/// Text, or else the YAML of a list or a map.
#[derive(JsonSchema)]
#[schemars(inline, with = "serde_json::Value", description = "")]
pub(super) struct ParameterValue {
    text: String,
    is_tree: bool,
}

impl<'de> Deserialize<'de> for ParameterValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let is_tree = matches!(here.node.kind, Kind::List(_) | Kind::Map(_));
        Ok(Self { text: if is_tree { here.node.to_yaml() } else { here.nested()? }, is_tree })
    }
}

/// Checks the flow at `path` with a test's `values`, and reports those that the flow cannot take.
pub(super) fn check_with(
    path: &Path,
    values: &IndexMap<&Name, &Spanned<ParameterValue>>,
    options: &Options,
    cx: &Context,
    registry: &Registry,
) -> Report {
    let texts = values.iter().map(|(name, value)| (name.to_string(), value.text.clone()));
    let options = Options { test_values: texts.collect(), ..options.clone() };
    let report = check::check(Source::read(path), &options, registry);
    let Some(declared) = &report.parameters else { return report };
    for (name, value) in values {
        if !declared.contains(name) {
            let message = format!("the flow has no parameter {}", quoted(name));
            let finding = Diagnostic::error(Code::UnknownParameter, message).at(name.span());
            let finding = finding.help(format!("the flow has {}", listed(declared, "and")));
            cx.report(finding.suggest(closest(name, declared.iter().map(String::as_str))));
        } else if value.is_tree && !report.tree_parameters.contains(name) {
            let message = format!("the parameter `{name}` takes no list or map");
            let help = "text that starts with a bracket needs quotes";
            cx.report(bad_value(message, value).help(help));
        }
    }
    report
}

/// Refuses each name in the file of `--params` that is probably a typo for a parameter of this
/// report's flow. Other names pass, since the file may also serve flows that have no tests.
pub(super) fn refuse_near_misses(report: &mut Report, declared_by_any: &[String]) {
    let given = std::mem::take(&mut report.given);
    let own = report.parameters.iter().flatten().map(String::as_str);
    let unset = own.filter(|name| given.iter().all(|it| it.as_str() != *name));
    let near = given.iter().filter(|name| closest(name, unset.clone()).is_some());
    report.given = near.cloned().collect();
    check::refuse_unknown_values(report, declared_by_any);
}
