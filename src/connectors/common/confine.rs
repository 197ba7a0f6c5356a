//! Making a path from attribute text. The path must not lead outside a fixed folder.

use std::path::{Path, PathBuf};

use crate::expr::Context;
use crate::flow::words::quoted;
use crate::flow::{PathTemplate, Template};
use crate::processor::{Error, Result};

/// How the name of a temporary file starts. No FlowFile may take such a name.
pub(crate) const TEMPORARY: &str = ".flowfile-";

pub(crate) fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(TEMPORARY.as_bytes()))
}

/// The absolute path for one FlowFile, which lies below the fixed start of `directory`.
pub(crate) fn local_file(
    directory: &PathTemplate,
    filename: &Template,
    context: &Context,
) -> Result<PathBuf> {
    let folder = directory.below_root(context)?;
    let name = filename.eval(context)?;
    file_below(directory.root(), directory.template(), &folder, &name)
}

/// The path of the file `name` in `folder`, which is what `directory` gave after its fixed `root`.
pub(crate) fn file_below(
    root: &Path,
    directory: &Template,
    folder: &str,
    name: &str,
) -> Result<PathBuf> {
    let mut path = root.to_owned();
    let refused = |what: &str, text: &str, why: &str| {
        Error::BadData(format!("the {what} {} {why}", quoted(text)))
    };
    // After a fixed start such as `out/`, a slash is only a doubled one.
    let folder_is_absolute = folder.starts_with('/') && directory.prefix().is_empty();
    for (what, text, is_absolute) in
        [("folder", folder, folder_is_absolute), ("file name", name, name.starts_with('/'))]
    {
        if is_absolute || text.split('/').any(|part| part == "..") {
            return Err(refused(what, text, &format!("would lead outside {}", root.display())));
        } else if text.contains('\0') {
            return Err(refused(what, text, "has a NUL character in it"));
        }
        path.extend(text.split('/').filter(|part| !matches!(*part, "" | ".")));
    }
    match name.rsplit('/').next().unwrap_or_default() {
        _ if name.is_empty() => Err(Error::bad_data("the file name is empty")),
        "" | "." => Err(refused("file name", name, "names a folder")),
        last if last.starts_with(TEMPORARY) => Err(refused(
            "file name",
            name,
            &format!("starts with `{TEMPORARY}`, which the engine reserves"),
        )),
        _ => Ok(path),
    }
}
