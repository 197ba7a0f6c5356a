//! Turns source text into a tree.
//!
//! ```text
//! template = (text | parameter | chain)*
//! chain    = "${" subject (":" call)* "}"
//! subject  = name | string | field | parameter | chain | call
//! field    = ("." (name | string))+
//! call     = name "(" (argument ("," argument)*)? ")"
//! argument = string | number | "true" | "false" | "null" | parameter | chain
//! string   = a template in quotes
//! ```
//!
//! A parameter's text goes into the tree as a value, and is never scanned.

use std::ops::Range;
use std::sync::Arc;

use super::args::Compiled;
use super::function::{Kind, Run, Times};
use super::scan::Scanner;
use super::time::DatePattern;
use super::tree::{Call, Chain, Form, Many, Node, Subject};
use super::value::Value;
use super::{
    FieldPath, MAX_CALLS, MAX_DEPTH, MAX_SOURCE_BYTES, Mode, Parameter, ParseError, ParseErrorKind,
    functions,
};
use crate::model::{AttrType, mix};

type Parsed<T> = Result<T, ParseError>;

pub(super) fn parse(
    source: &str,
    site: u64,
    parameters: &dyn Fn(&str) -> Parameter,
    mode: Mode,
) -> Parsed<Node> {
    if let Some(at) = source.find("${").filter(|_| source.len() > MAX_SOURCE_BYTES) {
        let limit = MAX_SOURCE_BYTES >> 20;
        let message = format!("text with an expression in it may be at most {limit} MiB long");
        return Err(ParseError::new(at..at + 2, message));
    }
    Parser { parameters, mode, site, depth: 0, calls: 0 }.template(&mut Scanner::new(source), mode)
}

struct Parser<'p> {
    parameters: &'p dyn Fn(&str) -> Parameter,
    mode: Mode,
    site: u64,
    depth: usize,
    calls: usize,
}

impl Parser<'_> {
    fn template(&mut self, scan: &mut Scanner, mode: Mode) -> Parsed<Node> {
        let last_close = scan.rest().rfind('}');
        let mut parts = Vec::new();
        loop {
            let start = scan.at;
            let text = scan.take_while(|c| c != '$' && c != '#');
            push_part(&mut parts, text_node(scan.since(start), text));
            let Some(sign) = scan.rest().chars().next() else { break };
            // Before a brace, each pair of signs stands for one, and a sign left over opens.
            let start = scan.at;
            let signs = scan.take_while(|c| c == sign);
            let braced = scan.rest().starts_with('{');
            let closed = last_close > Some(scan.at);
            let opens = braced && signs.len() % 2 == 1;
            if opens && !closed && mode == Mode::Strict {
                scan.at += 1;
                let message = format!("this `{sign}{{` is never closed");
                return Err(ParseError::new(scan.since(scan.at - 2), message)
                    .help(format!("add a `}}`, or write `{sign}{sign}{{` for the text itself")));
            }
            let escapes = braced && (closed || mode == Mode::Strict);
            let kept = if escapes { &signs[..signs.len() / 2] } else { signs };
            push_part(&mut parts, text_node(scan.since(start), kept));
            if opens && closed {
                scan.at -= 1;
                let part = match sign {
                    '$' => self.chain(scan)?,
                    _ => self.parameter(scan, false)?,
                };
                push_part(&mut parts, part);
            }
        }
        let form = match parts.len() {
            0 => Form::Literal("".into()),
            1 => parts.remove(0).form,
            _ => Form::Concat(parts),
        };
        Ok(Node { range: scan.since(0), form })
    }

    /// `#{name}`: a value of its declared type if it is `typed`, and otherwise text.
    fn parameter(&self, scan: &mut Scanner, typed: bool) -> Parsed<Node> {
        let start = scan.at;
        scan.at += "#{".len();
        let name = scan.take_while(|c| c != '}').trim().trim_matches(['\'', '"']);
        if !scan.eat('}') {
            return Err(scan.expected("`}`"));
        }
        let range = scan.since(start);
        let error = |kind, message| ParseError { kind, ..ParseError::new(range.clone(), message) };
        let form = match (self.parameters)(name) {
            Parameter::Value(text, ty) if typed => Form::Parameter(typed_value(text, &ty), ty),
            Parameter::Value(text, _) => Form::Parameter(text.into(), AttrType::String),
            Parameter::Unset(ty) if typed => Form::Unset(name.to_owned(), ty),
            Parameter::Unset(_) => Form::Unset(name.to_owned(), AttrType::String),
            Parameter::Unknown => {
                let kind = ParseErrorKind::UnknownParameter(name.to_owned());
                return Err(error(kind, format!("there is no parameter `{name}`")));
            }
            Parameter::Secret => {
                let kind = ParseErrorKind::SecretParameter(name.to_owned());
                return Err(error(kind, format!("the secret `{name}` cannot be used here"))
                    .help("use a secret only in a property that takes secrets"));
            }
        };
        Ok(Node { range, form })
    }

    fn chain(&mut self, scan: &mut Scanner) -> Parsed<Node> {
        let start = scan.at;
        scan.at += "${".len();
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let message = format!("expressions may be nested at most {MAX_DEPTH} deep");
            return Err(ParseError::new(scan.since(start), message));
        }
        let subject = self.subject(scan)?;
        let mut calls: Vec<Call> = Vec::new();
        while scan.eat(':') {
            calls.push(self.call(scan, true)?);
        }
        if !scan.eat('}') {
            let error = scan.expected("`:` or `}`");
            let dot = match (&subject, &calls[..]) {
                (Subject::Attribute(_), []) => "",
                (Subject::Field { .. }, []) => ".",
                _ => return Err(error),
            };
            let help = "put a name with spaces or special characters in quotes";
            return Err(error.help(format!("{help}, as in `${{{dot}'my name'}}`")));
        }
        self.depth -= 1;
        let chain = link(subject, calls, self.mode)?;
        Ok(Node { range: scan.since(start), form: Form::Chain(Box::new(chain)) })
    }

    fn subject(&mut self, scan: &mut Scanner) -> Parsed<Subject> {
        let rest = scan.skip_blanks();
        let start = scan.at;
        if rest.starts_with("#{") {
            let mut node = self.parameter(scan, true)?;
            // Like an attribute it is text, so that `toDate` reads `20240229` by its pattern.
            if let Form::Parameter(value, _) = &mut node.form {
                *value = value.to_string().into();
            }
            return Ok(Subject::Value(node));
        }
        if rest.starts_with('.') {
            let path = FieldPath::parse(scan)?.into();
            return Ok(Subject::Field { path, range: scan.since(start) });
        }
        if rest.starts_with("${") || rest.starts_with(['\'', '"']) {
            return Ok(Subject::Attribute(self.argument(scan)?));
        }
        let word = scan.word();
        let name = text_node(scan.since(start), word);
        if word.is_empty() {
            return Err(scan.expected("an attribute or a function"));
        }
        if scan.skip_blanks().starts_with('(') {
            scan.at = start;
            return Ok(Subject::Call(self.call(scan, false)?));
        }
        Ok(Subject::Attribute(name))
    }

    fn call(&mut self, scan: &mut Scanner, has_subject: bool) -> Parsed<Call> {
        scan.skip_blanks();
        let start = scan.at;
        let name = scan.word();
        if name.is_empty() {
            return Err(scan.expected("a function"));
        }
        let function = functions::find(name, has_subject, scan.since(start))?;
        self.calls += 1;
        if self.calls > MAX_CALLS {
            let message = format!("one value may call at most {MAX_CALLS} functions");
            return Err(ParseError::new(scan.since(start), message));
        }
        let site = mix(mix(self.site) ^ self.calls as u64);
        let usage = |error: ParseError| match error.help {
            None if error.kind == ParseErrorKind::Expression => {
                let signature = function.signature();
                let example = function.example.0;
                error.help(format!("it is written `{signature}`, as in `{example}`"))
            }
            _ => error,
        };
        let args = self.arguments(scan).map_err(usage)?;
        let range = scan.since(start);
        let least = function.params.iter().filter(|param| param.times != Times::Optional).count();
        if args.len() < least || (!args.is_empty() && function.param(args.len() - 1).is_none()) {
            let amount = if args.len() < least { "few" } else { "many" };
            let message = format!("too {amount} arguments to `{name}`");
            return Err(usage(ParseError::new(range, message)));
        }
        let compiled = (args.iter().enumerate())
            .map(|(index, node)| self.compile(node, function.param(index).map(|param| param.kind)))
            .collect::<Parsed<_>>()?;
        Ok(Call { function, range, args, compiled, guarded: false, site, types: Arc::default() })
    }

    /// Makes what can be made ahead of time of an argument that must be of `kind`.
    fn compile(&self, node: &Node, kind: Option<Kind>) -> Parsed<Option<Compiled>> {
        let error = |message| ParseError::new(node.range.clone(), message);
        match (kind, node.constant()) {
            (Some(Kind::TextOrNull), _) => Ok(None),
            (_, Some(Value::Null)) if self.mode == Mode::Strict => {
                Err(error("only `getUri` takes `null`".to_owned()).help("write `''` for no text"))
            }
            (Some(Kind::Compiled(compile)), Some(value)) if !value.is_null() => {
                let compiled = value.with_text(compile).map_err(error)?;
                match compiled.downcast_ref().and_then(DatePattern::mistake) {
                    Some(mistake) if self.mode == Mode::Strict => {
                        let help = mistake.help();
                        Err(error(mistake.cause).help(help))
                    }
                    _ => Ok(Some(compiled)),
                }
            }
            _ => Ok(None),
        }
    }

    fn arguments(&mut self, scan: &mut Scanner) -> Parsed<Vec<Node>> {
        if !scan.eat('(') {
            return Err(scan.expected("`(`"));
        }
        let mut args = Vec::new();
        if scan.skip_blanks().starts_with('}') {
            return Err(scan.expected("`)`"));
        }
        while !scan.eat(')') {
            if !args.is_empty() && !scan.eat(',') {
                return Err(scan.expected("`,` or `)`"));
            }
            args.push(self.argument(scan)?);
        }
        Ok(args)
    }

    fn argument(&mut self, scan: &mut Scanner) -> Parsed<Node> {
        let rest = scan.skip_blanks();
        let start = scan.at;
        let form = if rest.starts_with("${") {
            return self.chain(scan);
        } else if rest.starts_with("#{") {
            return self.parameter(scan, true);
        } else if rest.starts_with(['\'', '"']) {
            let mut form = self.template(&mut scan.quoted()?.scanner(), Mode::Lenient)?.form;
            if let Form::Chain(chain) = &mut form {
                chain.quoted = true;
            }
            form
        } else {
            Form::Literal(scan.bare_literal(self.mode)?)
        };
        Ok(Node { range: scan.since(start), form })
    }
}

/// Joins a subject to its calls: marks what is guarded, and gathers the calls on several values.
fn link(subject: Subject, mut calls: Vec<Call>, mode: Mode) -> Parsed<Chain> {
    for at in 1..calls.len() {
        calls[at - 1].guarded = calls[at].function.is_guard();
    }
    let reduces = |call: &Call| matches!(call.function.run, Run::Join | Run::Count);
    let subject = match subject {
        Subject::Call(source) if let Run::Many(each) = source.function.run => {
            let end = calls.iter().position(reduces).unwrap_or(calls.len());
            let inner: Vec<_> = calls.drain(..end).collect();
            let reducer = (!calls.is_empty()).then(|| calls.remove(0));
            if reducer.is_none() && !inner.last().is_some_and(|call| call.function.is_test()) {
                let message = format!("`{}` gives several values", source.function.name);
                return Err(ParseError::new(source.range, message)
                    .help("end with `join`, `count`, or a test such as `equals`"));
            }
            Subject::Many(Box::new(Many { source, each, calls: inner, reducer }))
        }
        other => other,
    };
    // NiFi counts a single value too, so `${list:count()}` is 1 whatever the list holds.
    if let Some(call) = calls.iter().find(|call| reduces(call) && mode == Mode::Strict) {
        let message = format!("`{}` needs several values", call.function.name);
        return Err(ParseError::new(call.range.clone(), message)
            .help("start with `allAttributes`, `allMatchingAttributes` or `allDelineatedValues`"));
    }
    Ok(Chain { subject, calls, quoted: false })
}

fn text_node(range: Range<usize>, text: &str) -> Node {
    Node { range, form: Form::Literal(text.to_owned().into()) }
}

/// Adds a part to a template, so that fixed text next to fixed text is one part.
fn push_part(parts: &mut Vec<Node>, part: Node) {
    if let Some(text) = part.constant_text()
        && let Some(last) = parts.last_mut()
        && let Form::Literal(Value::Text(before)) | Form::Parameter(Value::Text(before), _) =
            &mut last.form
    {
        let joined = (std::mem::take(before).into_owned() + text).into();
        last.form = match (&last.form, &part.form) {
            (Form::Literal(_), Form::Literal(_)) => Form::Literal(joined),
            _ => Form::Parameter(joined, AttrType::String),
        };
        last.range.end = part.range.end;
    } else if !matches!(&part.form, Form::Literal(Value::Text(text)) if text.is_empty()) {
        parts.push(part);
    }
}

fn typed_value(text: String, ty: &AttrType) -> Value<'static> {
    match (ty, text.parse()) {
        (AttrType::Int, Ok(n)) => Value::Int(n),
        (AttrType::Bool, _) => Value::Bool(text == "true"),
        _ => text.into(),
    }
}
