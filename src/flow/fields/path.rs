//! Paths. A relative one starts at the file in which it is written. One from the command line or
//! the environment starts at the working directory.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};

use super::{Template, text_schema};
use crate::expr::{Context, EvalError};
use crate::flow::read::{Here, Text};
use crate::flow::{Code, Diagnostic};

const EMPTY_HELP: &str = "write `.` for the folder of the flow's file";

/// The absolute path of a file or folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowPath {
    path: PathBuf,
    /// The folder that it starts at, if it moves with that folder.
    base: Option<PathBuf>,
}

impl FlowPath {
    /// Whether this may have been `earlier` before the flow's folder was moved or copied.
    pub(crate) fn may_have_been(&self, earlier: &Path) -> bool {
        self.base.as_ref().is_some_and(|base| {
            let below = self.path.strip_prefix(base);
            below.is_ok_and(|below| earlier.ends_with(below)) && !earlier.starts_with(base)
        })
    }
}

impl Deref for FlowPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for FlowPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl<'de> Deserialize<'de> for FlowPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let path = here.parse("a path", |text| match text {
            "" => Err(Some(EMPTY_HELP.into())),
            _ if text.contains("${") => {
                Err(Some("this path can contain `#{parameters}`, but no `${...}`".into()))
            }
            _ => Ok((resolve(&here, text), Path::new(text).is_relative())),
        });
        let (path, is_relative) = path.unwrap_or_default();
        let base = if is_relative { resolve(&here, "") } else { here.cx.flow.folder.clone() };
        Ok(Self { base: path.starts_with(&base).then_some(base), path })
    }
}

text_schema!(FlowPath, "path");

/// A path that may hold expressions: a fixed folder, and a part below it that depends on the FlowFile.
#[derive(Clone, Debug)]
pub struct PathTemplate {
    template: Template,
    root: PathBuf,
    /// How many bytes of each result `root` stands for.
    fixed: usize,
}

impl PathTemplate {
    /// The absolute path of its fixed start: all of it, or the last folder before any expression.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The rest of it for one FlowFile, which is empty if there is no expression. This is data: it
    /// may hold `..`, or start with `/`.
    pub fn below_root(&self, context: &Context) -> Result<String, EvalError> {
        Ok(self.template.eval(context)?[self.fixed..].to_owned())
    }

    /// The template as it was written.
    pub fn template(&self) -> &Template {
        &self.template
    }
}

impl<'de> Deserialize<'de> for PathTemplate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let template = Template::read(&here, Text::Open);
        if template.is_sure() && template.constant() == Some("") {
            let message = format!("{} must be a path, not empty text", here.subject());
            here.report(Diagnostic::error(Code::BadValue, message).help(EMPTY_HELP));
        }
        let fixed = template.fixed_folder();
        Ok(Self { root: resolve(&here, fixed), fixed: fixed.len(), template })
    }
}

text_schema!(PathTemplate, "path-template");

fn resolve(here: &Here, text: &str) -> PathBuf {
    let path = here.folder().join(text);
    // Gathering the components drops a final slash, so that one folder has one spelling.
    std::path::absolute(&path).unwrap_or(path).components().collect()
}
