//! Finds a parameter's value: in `-p`, then `--params` or `with`, then `env`, `file` and `default`.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::tree::Tree;
use super::{Declaration, Givens, Origin, ParameterType, Value};
use crate::flow::read::{Context, Here, Text};
use crate::flow::words::quoted;
use crate::flow::{Code, Diagnostic, MAX_FILE_BYTES, Mode, Name, Span, read_bounded};

/// One parameter, while its value is looked for. Each `None` comes after a finding.
struct Search<'a> {
    declared: &'a Declaration,
    name: &'a Name,
    cx: &'a Rc<Context>,
}

impl Declaration {
    pub(super) fn value(&self, name: &Name, cx: &Rc<Context>, givens: &Givens) -> Option<Value> {
        Search { declared: self, name, cx }.value(givens)
    }
}

impl Search<'_> {
    fn value(&self, givens: &Givens) -> Option<Value> {
        let Self { declared, name, cx } = *self;
        // A wrong default is a mistake in the file, whatever overrides it today.
        let default = match &declared.default {
            Some(value) => {
                let folder = givens.folders.get(name.as_str());
                let value = value.apart(folder.map(PathBuf::as_path));
                let origin = folder.map_or(Origin::Declaration, |_| Origin::Written(value.clone()));
                Some(self.written(&value, "its default", origin)?)
            }
            None => None,
        };
        let is_test = givens.mode == Mode::Test;
        let is_secret = declared.kind == ParameterType::Secret;
        let may_be_read = !(is_test && is_secret);
        if let Some(text) = givens.test_values.get(name.as_str()) {
            return self.text(text, "the test's value", name.span(), Origin::Declaration);
        }
        if let Some(text) = givens.texts.get(name.as_str()) {
            return self.text(text, "the value from `-p`", name.span(), Origin::Outside);
        }
        if let Some(value) =
            givens.written.get(name).filter(|_| may_be_read || givens.used_at.is_some())
        {
            return self.written(value, "its value", Origin::Written(value.clone()));
        }
        if let Some(variable) = declared.env.as_ref().filter(|_| !is_test)
            && let Some(text) = self.reported(from_environment(variable))?
        {
            return self.text(&text, &format!("`${variable}`"), variable.span(), Origin::Outside);
        }
        if let Some(file) = declared.file.as_ref().filter(|_| may_be_read)
            && let Some(text) = self.reported(from_file(file, &cx.folder, givens.mode))?
        {
            let what = format!("the text of `{file}`");
            return self.text(&text, &what, file.span(), Origin::Declaration);
        }
        default.or_else(|| self.lacking(givens))
    }

    /// What stands for a value that nothing gives.
    fn lacking(&self, givens: &Givens) -> Option<Value> {
        let Self { declared, name, .. } = *self;
        let is_secret = declared.kind == ParameterType::Secret;
        let has_other_source = declared.env.is_some() || declared.file.is_some();
        let is_due = givens.used_at.is_some() || givens.is_complete && !is_secret;
        let can_wait = has_other_source || !is_due;
        match givens.mode {
            _ if givens.is_broken => None,
            Mode::Validate if can_wait => Some(Value::Unset),
            Mode::Test if can_wait && (is_secret || declared.kind == ParameterType::Path) => {
                Some(Value::Given { text: name.to_string(), origin: Origin::Declaration })
            }
            _ => {
                self.cx.report(self.missing(givens));
                None
            }
        }
    }

    fn missing(&self, givens: &Givens) -> Diagnostic {
        let Self { declared, name, .. } = *self;
        let mut help = match givens.mode {
            _ if givens.used_at.is_some() => format!("add `{name}: VALUE` to the `with`"),
            Mode::Test => "set it under `parameters` in the test".into(),
            _ if givens.is_complete => format!("add `{name}: VALUE` to the file of `--params`"),
            _ => format!("pass `-p {name}=VALUE`"),
        };
        if givens.mode != Mode::Test {
            help.extend(declared.env.iter().map(|variable| format!(", or set `{variable}`")));
            help.extend(declared.file.iter().map(|file| format!(", or write it to `{file}`")));
        }
        let finding = match &givens.used_at {
            Some(instance) => {
                let message = format!("`{instance}` needs a value for the parameter `{name}`");
                let finding = Diagnostic::error(Code::MissingParameter, message);
                finding.at(instance.span()).related(name.span(), "it is declared here")
            }
            None => {
                let message = format!("parameter `{name}` has no value");
                Diagnostic::error(Code::MissingParameter, message).at(name.span())
            }
        };
        declared.description.iter().fold(finding.help(help), Diagnostic::note)
    }

    /// A value that is written in a YAML file.
    fn written(&self, value: &Here, what: &str, origin: Origin) -> Option<Value> {
        let kind = self.declared.kind;
        if kind.is_tree() {
            return Tree::of(value, kind, self.name).map(Value::Tree);
        }
        let takes = if kind == ParameterType::Secret { Text::Secret } else { Text::Open };
        self.text(&value.text("text", takes)?, what, value.node.span, origin)
    }

    /// A value that comes as text. A finding calls it `what`, and points `at` that place.
    fn text(&self, text: &str, what: &str, at: Span, origin: Origin) -> Option<Value> {
        let Self { declared, name, cx } = *self;
        let kind = declared.kind;
        if kind.is_tree() {
            let is_outside = matches!(origin, Origin::Outside);
            let value =
                Tree::parse(text, kind, name, cx.apart(is_outside.then_some(Path::new("."))));
            return value.map(Value::Tree).or_else(|| {
                let example = if kind == ParameterType::List { "[a, b]" } else { "{a: 1, b: 2}" };
                let message = format!("parameter `{name}` is a {kind}, but {what} is not");
                let help = format!("write it as YAML or JSON, such as `{example}`");
                cx.report(Diagnostic::error(Code::BadValue, message).at(at).help(help));
                None
            });
        }
        if !kind.attr_type().admits(text) {
            let message =
                format!("parameter `{name}` is of type {kind}, but {what} is {}", quoted(text));
            let mut finding = Diagnostic::error(Code::BadValue, message).at(at);
            if at.file != name.span().file {
                finding = finding.related(name.span(), "it is declared here");
            }
            cx.report(finding);
            return None;
        }
        Some(Value::Given { text: text.into(), origin })
    }

    fn reported<T>(&self, result: OrFinding<T>) -> Option<T> {
        result.map_err(|finding| self.cx.report(*finding)).ok()
    }
}

type OrFinding<T> = Result<T, Box<Diagnostic>>;

fn from_environment(variable: &Name) -> OrFinding<Option<String>> {
    let value = std::env::var_os(variable.as_str()).map(|value| value.into_string());
    value.transpose().map_err(|_| {
        let message = format!("`${variable}` is not UTF-8 text");
        Diagnostic::error(Code::BadValue, message).at(variable.span()).into()
    })
}

fn from_file(file: &Name, folder: &Path, mode: Mode) -> OrFinding<Option<String>> {
    let why = match read_bounded(&folder.join(file.as_str())) {
        Ok(bytes) if bytes.len() as u64 > MAX_FILE_BYTES => {
            format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)
        }
        Ok(bytes) => match str::from_utf8(&bytes) {
            Ok(text) => {
                let text = text.trim_start_matches('\u{feff}');
                let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
                return Ok(Some(line.unwrap_or(text).into()));
            }
            Err(_) => "it is not UTF-8 text".into(),
        },
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        // Whoever validates a flow need not be allowed to read its secrets.
        Err(_) if mode == Mode::Validate => return Ok(None),
        Err(error) => error.to_string(),
    };
    let message = format!("cannot read `{file}`: {why}");
    Err(Diagnostic::error(Code::Unreadable, message).at(file.span()).into())
}
