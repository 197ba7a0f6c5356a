//! `flowfile init`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::Exit;
use super::print::shown;
use crate::flow::words::listed;
use crate::processor::Registry;
use crate::reference::{flow_schema, test_schema};

/// Create a starter flow, with a test, sample data and schemas for your editor
///
/// If any of these files already exists, the command writes nothing.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to write to, which is created if it does not exist
    #[arg(default_value = ".")]
    folder: PathBuf,
}

pub(super) fn run(args: Args, registry: &Registry) -> anyhow::Result<Exit> {
    let files = [
        ("flow.yaml", include_str!("flow.yaml").into()),
        ("flow.test.yaml", include_str!("flow.test.yaml").into()),
        ("inbox/readings.jsonl", include_str!("readings.jsonl").into()),
        ("schemas/flow.schema.json", format!("{:#}\n", flow_schema(registry))),
        ("schemas/test.schema.json", format!("{:#}\n", test_schema())),
    ];
    let folder = args.folder.strip_prefix(".").unwrap_or(&args.folder);
    let files = files.map(|(name, text): (_, String)| (folder.join(name), text));
    let paths = files.iter().map(|(path, _)| path);
    let taken: Vec<_> = paths.filter(|path| path.symlink_metadata().is_ok()).collect();
    if !taken.is_empty() {
        let taken = listed(taken.iter().map(|path| shown(path)), "and");
        bail!("`init` would overwrite {taken}, so it wrote nothing; name another folder");
    }
    let mut out = std::io::stdout().lock();
    for (path, text) in &files {
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create_new(path)?.write_all(text.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", shown(path)))?;
    }
    files.iter().try_for_each(|(path, _)| writeln!(out, "wrote {}", shown(path)))?;
    let there =
        if folder == Path::new("") { String::new() } else { format!(", in {}", shown(folder)) };
    writeln!(out, "\nNext{there}:\n  flowfile test flow.yaml\n  flowfile run --once flow.yaml")?;
    Ok(Exit::Done)
}
