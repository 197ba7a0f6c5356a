//! The modules use each other only as docs/architecture.md says.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::repo;

/// The Rust files at `path` that are part of the product.
fn sources(path: &Path) -> Vec<PathBuf> {
    let name = path.file_stem().unwrap().to_string_lossy();
    let parent = std::fs::read_to_string(path.with_file_name("mod.rs")).unwrap_or_default();
    match path.read_dir() {
        _ if parent.contains(&format!("#[cfg(test)]\nmod {name};")) || name == "tests" => vec![],
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().filter(|it| *it == "rs").map(|_| path.into())),
    }
}

#[test]
fn each_module_uses_only_those_that_the_table_allows() {
    let page = std::fs::read_to_string(repo("docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `((\w+)(?:/|\.rs))` \|.*\|([^|]*)\|\r?$").unwrap();
    let path = Regex::new(r"crate::(?:\{([^}]*)\}|(\w+))").unwrap();
    let mut listed = vec!["lib.rs", "main.rs"];
    for (_, [entry, module, allowed]) in row.captures_iter(&page).map(|it| it.extract()) {
        listed.push(entry.trim_end_matches('/'));
        for file in sources(&repo("src").join(entry)) {
            let text = std::fs::read_to_string(&file).unwrap();
            let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let code = product.lines().filter(|line| !line.trim_start().starts_with("//"));
            let found = code.flat_map(|line| path.captures_iter(line));
            for used in found.flat_map(|it| it.extract::<1>().1[0].split(", ")) {
                let is_allowed = allowed.split(',').any(|it| [used, "all"].contains(&it.trim()));
                assert!(used == module || is_allowed, "{} uses `{used}`", file.display());
            }
        }
    }
    for entry in repo("src").read_dir().unwrap().map(|entry| entry.unwrap().file_name()) {
        assert!(listed.contains(&entry.to_str().unwrap()), "the table lacks {entry:?}");
    }
}
