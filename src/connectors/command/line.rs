//! A command as a flow writes it: a fixed program, and arguments that may depend on the FlowFile.

use std::path::Path;

use serde::{Deserialize, Deserializer};

use crate::connectors::common::child::Program;
use crate::flow::read::Here;
use crate::flow::words::quoted;
use crate::flow::{Argument, Code, Diagnostic, Template};

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];

#[derive(Debug)]
pub(super) struct CommandLine {
    pub program: Program,
    pub arguments: Vec<Template>,
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let refuse = |at: &Here, message: &str, help: &str| {
            at.report(Diagnostic::error(Code::BadValue, message).help(help));
        };
        let items = here.items();
        let list = "write the program and each argument by itself: `[sort, -n]`";
        let read = |item: &Here| item.nested().map(|Argument(template)| template);
        let all: Vec<Template> = items.iter().map(read).collect::<Result<_, _>>()?;
        let is_open = |it: &Template| it.constant().is_none() && it.source().contains("${");
        let name = all.first().and_then(|it| it.constant()).unwrap_or_default().to_owned();
        match all.first() {
            None => refuse(&here, "`command` must be a list that starts with a program", list),
            Some(program) if is_open(program) => {
                let help = "only arguments may hold `${...}`; a `#{parameter}` may stand here";
                refuse(&items[0], "a FlowFile may not choose the program", help);
            }
            Some(_) if !name.contains('/') && name.contains(char::is_whitespace) => {
                refuse(&items[0], &format!("{} is not one program", quoted(&name)), list);
            }
            Some(_) => {}
        }
        if let Some(script) = shell_script(&all).filter(|at| is_open(&all[*at])) {
            let help =
                r#"pass it after the script, as in `[sh, -c, 'echo "$1"', sh, "${filename}"]`"#;
            refuse(&items[script], "the shell would run this attribute's text as code", help);
        }
        let program = Program::new(name, items.first().unwrap_or(&here));
        let arguments = all.into_iter().skip(1).collect();
        Ok(Self { program, arguments })
    }
}

/// Which word is the script of a `sh -c`, if one is.
fn shell_script(words: &[Template]) -> Option<usize> {
    let is_shell = |word: &str| SHELLS.iter().any(|shell| Path::new(word).ends_with(shell));
    let is_flag =
        |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let shell = words.iter().position(|word| word.constant().is_some_and(is_shell))?;
    let flag = (shell..words.len()).find(|at| words[*at].constant().is_some_and(is_flag))?;
    (flag + 1..words.len()).find(|at| words[*at].constant().is_none_or(|it| !it.starts_with('-')))
}
