//! A jq program: where it was written, what is wrong with it, and how it is run.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use jaq_core::compile::Undefined;
use jaq_core::data::HasLut;
use jaq_core::load::parse::Def;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, DataT, Filter, Lut, Vars};
use serde::{Deserialize, Deserializer};

use super::budget::{self, Pending};
use super::functions::{WITHHELD, definitions, natives};
use super::syntax;
use super::value::Value;
use crate::flow::read::{Here, Text};
use crate::flow::words::{closest, counted, quoted};
use crate::flow::{Code, Diagnostic, Name, Source, Span};
use crate::processor::{Error, Result};

const MAX_PROGRAM_BYTES: usize = 16 << 10;
/// jaq's parser and compiler recurse as deep as a program nests, so they get this much stack for each
/// of its bytes.
const STACK_PER_BYTE: usize = 16 << 10;
/// The name under which the program is compiled.
const MAIN: &str = "main_";

#[derive(schemars::JsonSchema)]
#[schemars(inline, with = "String", extend("format" = "jq-program"))]
pub(super) struct Program {
    /// `None` if it is wrong or waits for a parameter, which has been reported.
    text: Option<String>,
    source: Arc<Source>,
    span: Span,
    /// Whether offsets in `text` say anything about the file.
    is_as_written: bool,
    compiled: OnceLock<Result<Compiled, Vec<Diagnostic>>>,
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Program {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let text = here.text("text", Text::Open).map(String::from);
        let source = here.cx.source.clone();
        let span = here.node.span;
        let is_as_written = here.node.text() == text.as_deref();
        Ok(Self { text, source, span, is_as_written, compiled: OnceLock::new() })
    }
}

impl Program {
    /// `variables` must be the same in every call.
    pub fn compiled<'a>(
        &self,
        variables: impl Iterator<Item = &'a Name>,
    ) -> Result<&Compiled, &[Diagnostic]> {
        let compiled = self.compiled.get_or_init(|| {
            let text = self.text.as_deref().ok_or(Vec::new())?;
            let variables: Vec<_> = variables.map(|name| format!("${name}")).collect();
            let refused = |message: String| vec![self.finding(0..text.len(), message)];
            if text.len() > MAX_PROGRAM_BYTES {
                return Err(refused(format!("it is longer than {} KiB", MAX_PROGRAM_BYTES >> 10)));
            } else if let Some(at) = text.find("${") {
                let help = r#"set `variables: {name: "${...}"}`, and read `$name`"#;
                let finding = self.finding(at..at + 2, "it takes no `${...}`".into());
                return Err(vec![finding.help(help)]);
            }
            let thread =
                std::thread::Builder::new().stack_size((text.len() + 256) * STACK_PER_BYTE);
            std::thread::scope(|scope| {
                let started = thread.spawn_scoped(scope, || self.compile(text, &variables));
                let ended = started.map_err(|error| refused(error.to_string()))?.join();
                ended.unwrap_or_else(|_| Err(refused("jaq cannot compile it".into())))
            })
        });
        compiled.as_ref().map_err(Vec::as_slice)
    }

    fn compile(&self, text: &str, variables: &[String]) -> Result<Compiled, Vec<Diagnostic>> {
        let arena = Arena::default();
        let Some(mut body) = load::parse(text, |parser| parser.term()) else {
            return Err(vec![self.syntax_mistake(text)]);
        };
        let mut findings = Vec::new();
        syntax::visit(&mut body, &mut |term| {
            syntax::forgo_tail_calls(term);
            if let Some((part, why)) = syntax::wrong_regex(term, text) {
                let why = format!("this is not a regular expression: {why}");
                findings.push(self.finding(place(text, part).unwrap_or(0..text.len()), why));
            }
        });
        // Gathered, so that their names may live as briefly as the program's.
        let mut prelude = Vec::from_iter(definitions());
        let natives = Vec::from_iter(natives());
        prelude.push(Def { name: MAIN, args: Vec::new(), body });
        let modules = Loader::new(prelude).load(&arena, File { code: MAIN, path: () });
        let compiler = Compiler::default().with_funs(natives);
        let compiler = compiler.with_global_vars(variables.iter().map(String::as_str));
        let compiled = compiler.compile(modules.expect("a name is a program"));
        let unknown = compiled.as_ref().err().into_iter().flatten().flat_map(|(_, all)| all);
        findings.extend(unknown.map(|(name, what)| self.unknown(text, name, what, variables)));
        compiled.ok().filter(|_| findings.is_empty()).map(Compiled).ok_or(findings)
    }

    fn syntax_mistake(&self, text: &str) -> Diagnostic {
        let arena = Arena::default();
        let errors = Loader::new([]).load(&arena, File { code: text, path: () }).err();
        let expected = match errors.iter().flatten().next() {
            Some((_, load::Error::Lex(all))) => all.first().map(|it| (it.0.as_str(), it.1)),
            Some((_, load::Error::Parse(all))) => all.first().map(|it| (it.0.as_str(), it.1)),
            _ => None,
        };
        let Some((expected, rest)) = expected else {
            return self.finding(0..text.len(), "it may not use modules".into());
        };
        let expected = match expected {
            "nothing" => "an operator or the end".into(),
            "term" => "a value or a filter".into(),
            "token" => "something else".into(),
            word if word.len() <= 2 || ["then", "end"].contains(&word) => quoted(word),
            words => words.into(),
        };
        let found = rest.split_whitespace().next();
        let place = found.and_then(|found| place(text, found));
        let found = found.map_or("the end".into(), quoted);
        let end = text.trim_end().char_indices().last().map_or(0, |(at, _)| at)..text.len();
        self.finding(place.unwrap_or(end), format!("expected {expected}, found {found}"))
    }

    fn unknown(
        &self,
        text: &str,
        name: &str,
        what: &Undefined,
        variables: &[String],
    ) -> Diagnostic {
        let finding = |why| self.finding(place(text, name).unwrap_or(0..text.len()), why);
        match what {
            _ if WITHHELD.contains(&name) => finding(format!("`{name}` is not available"))
                .help("a program sees only its input, and what `variables` gives it"),
            Undefined::Filter(count) => {
                let known = definitions().map(|def| def.name).chain(natives().map(|fun| fun.0));
                finding(format!("no function `{name}` takes {}", counted(*count, "argument")))
                    .suggest(closest(name, known).filter(|likely| *likely != name))
            }
            Undefined::Var => finding(format!("there is no variable `{name}`"))
                .help("add it to `variables`")
                .suggest(closest(name, variables.iter().map(String::as_str))),
            other => finding(format!("there is no {} `{name}`", other.as_str())),
        }
    }

    fn finding(&self, part: Range<usize>, why: String) -> Diagnostic {
        let written = self.text.as_deref().filter(|_| self.is_as_written);
        let span = written.map_or(self.span, |text| self.source.within(self.span, text, part));
        Diagnostic::error(Code::BadValue, format!("the jq program is wrong: {why}")).at(span)
    }
}

/// Where `part` is in `text`, if it is a slice of it.
fn place(text: &str, part: &str) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
    Some(start..start + part.len()).filter(|range| range.end <= text.len())
}

pub(super) struct Compiled(Filter<Data>);

impl Compiled {
    /// Hands each result to `take`. Call it [within](budget::within) a budget.
    pub fn run(
        &self,
        input: Value,
        variables: &[Value],
        mut take: impl FnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let metered = Metered { terms: &self.0.lut, _pending: Pending::new() };
        let context = Ctx::<Data>::new(metered, Vars::new(variables.iter().cloned()));
        self.0.id.run((context, input)).try_for_each(|result| {
            take(result.map_err(|stopped| {
                Error::BadData(match stopped.get_err().map(jaq_core::Error::into_val) {
                    Ok(Value::String(why)) => format!("the program failed: {}", *why),
                    Ok(other) => format!("the program failed: {other}"),
                    Err(_) => "the program stopped".into(),
                })
            })?)
        })
    }
}

pub(super) struct Data;

impl DataT for Data {
    type V<'a> = Value;
    type Data<'a> = Metered<'a>;
}

/// jaq looks up each term that it runs through this, and keeps a clone with each branch to come.
#[derive(Clone)]
pub(super) struct Metered<'a> {
    terms: &'a Lut<Data>,
    _pending: Pending,
}

impl<'a> HasLut<'a, Data> for Metered<'a> {
    #[inline]
    fn lut(&self) -> &'a Lut<Data> {
        budget::step();
        self.terms
    }
}
