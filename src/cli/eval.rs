//! `flowfile eval`.

use std::io::{BufRead, Write};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::Context as _;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;

use super::{Exit, takes_color};
use crate::expr::{Context, EvalError, Mode, Parameter, ParseError, Template, function_tables};
use crate::model::{AttrType, Attributes};

/// Evaluate an expression with the attributes that you give
///
/// For example: flowfile eval '${name:toUpper()}' --attr name=ada
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(super) struct Args {
    /// Text that contains ${...} expressions. In a shell, put it in single quotes
    #[arg(group = "what", value_name = "EXPR")]
    expression: Option<String>,
    /// Set an attribute. Repeat the option to set more
    #[arg(long = "attr", short, value_name = "K=V", value_parser = attribute)]
    #[arg(conflicts_with_all = ["jsonl", "functions"])]
    attributes: Vec<(String, String)>,
    /// Use NiFi's lenient rules, like a flow with `check: lenient`
    #[arg(long)]
    lenient: bool,
    /// Read JSON lines with "expr" and "attrs", and print "value" or "error" for each (lenient rules)
    #[arg(long, group = "what")]
    jsonl: bool,
    /// List the functions
    #[arg(long, group = "what")]
    functions: bool,
}

fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[derive(Deserialize)]
struct InputLine {
    expr: String,
    /// An attribute that is `null` is absent.
    #[serde(default)]
    attrs: IndexMap<String, Option<String>>,
}

pub(super) fn run(args: Args) -> anyhow::Result<Exit> {
    let mut stdout = std::io::stdout().lock();
    if let Some(source) = &args.expression {
        let mode = if args.lenient { Mode::Lenient } else { Mode::Strict };
        let Ok(template) = parse(source, mode).inspect_err(|error| report(source, error)) else {
            return Ok(Exit::Failed);
        };
        writeln!(stdout, "{}", eval(&template, &args.attributes.into_iter().collect(), mode)?)?;
    } else if args.functions {
        stdout.write_all(function_tables().as_bytes())?;
    } else {
        for (number, line) in (1..).zip(std::io::stdin().lock().split(b'\n')) {
            let line = line.context("cannot read standard input")?;
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if !line.trim_ascii().is_empty() {
                let answer = match answer(line, number) {
                    Ok(value) => json!({"value": value}),
                    Err(error) => json!({"error": format!("{error:#}")}),
                };
                writeln!(stdout, "{answer}")?;
            }
        }
    }
    Ok(Exit::Done)
}

fn answer(line: &[u8], number: u64) -> anyhow::Result<String> {
    let InputLine { expr, attrs } = serde_json::from_slice(line)
        .with_context(|| format!(r#"input line {number} is not {{"expr", "attrs"}}"#))?;
    let attributes = attrs.into_iter().filter_map(|(name, text)| Some((name, text?))).collect();
    Ok(eval(&parse(&expr, Mode::Lenient)?, &attributes, Mode::Lenient)?)
}

fn parse(source: &str, mode: Mode) -> Result<Template, ParseError> {
    let template = Template::parse_as(source, 0, &|_| Parameter::Unknown, mode)?;
    template.bind(&|_| Some(AttrType::String), &|_| None);
    Ok(template)
}

fn eval(template: &Template, attributes: &Attributes, mode: Mode) -> Result<String, EvalError> {
    let (seed, _) = uuid::Uuid::new_v4().as_u64_pair();
    let now = jiff::Timestamp::now().as_millisecond();
    Ok(template.eval(&Context::of_attributes(attributes, seed, now, mode))?.into_owned())
}

fn report(source: &str, error: &ParseError) {
    let place =
        Snippet::source(source).annotation(AnnotationKind::Primary.span(error.range.clone()));
    let group = Level::ERROR
        .primary_title(&error.message)
        .element(place)
        .elements(error.help.as_ref().map(|help| Level::HELP.message(help)));
    let color = takes_color(&std::io::stderr());
    eprintln!("{}", if color { Renderer::styled() } else { Renderer::plain() }.render(&[group]));
}
