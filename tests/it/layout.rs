//! The modules use each other only as docs/architecture.md says.

use std::collections::BTreeSet;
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

/// The text of `file` without its comments and its tests.
fn code_of(file: &Path) -> String {
    let text = std::fs::read_to_string(file).unwrap().replace("\r\n", "\n");
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = product.lines().filter(|line| !line.trim_start().starts_with("//"));
    Vec::from_iter(lines).join("\n")
}

/// The names of the modules from the crate's root down to `file`.
fn module_of(file: &Path) -> Vec<String> {
    let below = file.strip_prefix(repo("src")).unwrap().with_extension("");
    below.iter().map(|name| name.to_string_lossy().into()).filter(|name| name != "mod").collect()
}

/// The modules that `code` in `module` names through `crate::` or `super::`, to a depth of two.
fn modules_used(code: &str, module: &[String]) -> BTreeSet<Vec<String>> {
    let token = Regex::new(r"\w+|::|\S").unwrap();
    let tokens = Vec::from_iter(token.find_iter(code).map(|it| it.as_str()));
    let mut used = BTreeSet::new();
    for (at, pair) in tokens.windows(3).enumerate() {
        if pair[0] != "::" && ["crate", "super"].contains(&pair[1]) && pair[2] == "::" {
            follow(&mut tokens[at + 1..].iter().copied().peekable(), module.to_vec(), &mut used);
        }
    }
    used
}

type Tokens<'a> = std::iter::Peekable<std::iter::Copied<std::slice::Iter<'a, &'a str>>>;

/// Reads one path, or a tree of paths in braces, that starts from `path`.
fn follow(tokens: &mut Tokens, mut path: Vec<String>, used: &mut BTreeSet<Vec<String>>) {
    match tokens.next().unwrap() {
        "{" => {
            while tokens.next_if_eq(&"}").is_none() {
                follow(tokens, path.clone(), used);
                while tokens.next_if(|it| ![",", "}"].contains(it)).is_some() {}
                tokens.next_if_eq(&",");
            }
            return;
        }
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        name => path.push(name.into()),
    }
    if tokens.next_if_eq(&"::").is_some() {
        return follow(tokens, path, used);
    }
    path.truncate(2);
    used.insert(path);
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let code = "use crate::{\n    flow::{self, Name as N},\n    store,\n};
        use super::super::super::engine::Engine;
        pub(crate) fn f() { super::own::g(); crate::cli::main() }";
    let used = modules_used(code, &["steps", "text", "split"].map(String::from));
    let used = Vec::from_iter(used.iter().map(|path| path.join("::")));
    assert_eq!(
        used,
        ["cli::main", "engine::Engine", "flow::Name", "flow::self", "steps::text", "store"]
    );
}

#[test]
fn each_module_uses_only_those_that_the_table_allows() {
    let page = std::fs::read_to_string(repo("docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `((\w+)(?:/|\.rs))` \|.*\|([^|]*)\|\r?$").unwrap();
    let mut listed = vec!["lib.rs", "main.rs"];
    for (_, [entry, module, allowed]) in row.captures_iter(&page).map(|it| it.extract()) {
        listed.push(entry.trim_end_matches('/'));
        for file in sources(&repo("src").join(entry)) {
            for used in modules_used(&code_of(&file), &module_of(&file)) {
                let used = used[0].as_str();
                let is_allowed = allowed.split(',').any(|it| [used, "all"].contains(&it.trim()));
                assert!(used == module || is_allowed, "{} uses `{used}`", file.display());
            }
        }
    }
    for entry in repo("src").read_dir().unwrap().map(|entry| entry.unwrap().file_name()) {
        assert!(listed.contains(&entry.to_str().unwrap()), "the table lacks {entry:?}");
    }
}

#[test]
fn a_connector_uses_no_other_and_none_of_the_insides_of_a_session() {
    let insides = r"session\s*\.\s*(wiring|changes|limits|store|take|consume\w*|own_queues?)\b";
    let insides = Regex::new(insides).unwrap();
    for file in sources(&repo("src/connectors")) {
        let code = code_of(&file);
        let module = module_of(&file);
        assert_eq!(insides.find(&code), None, "{}", file.display());
        for used in modules_used(&code, &module).iter().filter(|it| it[0] == "connectors") {
            let is_allowed = used[1] == "common" || module.get(1) == Some(&used[1]);
            assert!(is_allowed, "{} uses `{}`", file.display(), used[1]);
        }
    }
}
