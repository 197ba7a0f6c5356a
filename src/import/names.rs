//! Short, unique names in snake case.

use foldhash::HashMap;

/// The longest name, in characters. A longer one is cut between two words.
const MAX_CHARS: usize = 40;

/// The words of `text` in lower case: `Get JSONFile (new)` has `get`, `json`, `file` and `new`.
fn words(text: &str) -> Vec<String> {
    let text =
        text.replace("FlowFile", "Flowfile").replace("NiFi", "Nifi").replace("MySQL", "Mysql");
    let chars: Vec<_> = text.replace("PostgreSQL", "Postgresql").chars().collect();
    let mut spaced = String::new();
    for (at, c) in chars.iter().enumerate() {
        let follows_lower = at > 0 && chars[at - 1].is_lowercase();
        let leads_lower =
            chars.iter().skip(at + 1).take(2).filter(|it| it.is_lowercase()).count() == 2;
        if c.is_uppercase() && (follows_lower || leads_lower) {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { *c } else { ' ' });
    }
    let cut = |word: &str| word.chars().take(MAX_CHARS).collect::<String>().to_lowercase();
    spaced.split_whitespace().map(cut).collect()
}

/// `text` in snake case and cut to a readable length, or `fallback` if it has no word.
pub(super) fn short(text: &str, fallback: &str) -> String {
    let mut length = 0;
    let fits = |word: &String| {
        length += word.chars().count() + 1;
        length <= MAX_CHARS + 1
    };
    let name = words(text).into_iter().take_while(fits).collect::<Vec<_>>().join("_");
    if name.is_empty() { words(fallback).join("_") } else { name }
}

/// Whether [`short`] loses a word of `text`.
pub(super) fn is_cut(text: &str) -> bool {
    short(text, "") != words(text).join("_")
}

/// The names that are taken, each with the last number that was put after it.
#[derive(Default)]
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    /// Takes `wanted`, or else that with the first number that is free.
    pub fn take(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.0.contains_key(&name) {
            let number = self.0.entry(wanted.into()).or_insert(1);
            *number += 1;
            name = format!("{wanted}_{number}");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}
