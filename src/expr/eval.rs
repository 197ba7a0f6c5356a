//! Walks a tree. Reads, comparisons and arithmetic allocate nothing.

use std::borrow::Cow;
use std::cell::Cell;

use super::args::{Args, truth};
use super::function::{Absent, EvalResult, Run};
use super::functions::values_of;
use super::parse::parse;
use super::tree::{Call, Chain, Form, Many, Node, Subject, starts_with_guard};
use super::value::Value;
use super::{Context, EvalError, FieldPath, MAX_VALUES, MAX_WORK_BYTES, Mode, Parameter};
use crate::model::AttrType;

pub(super) struct Evaluator<'a> {
    pub context: Context<'a>,
    /// How many values the multi-value functions have visited.
    pub visited: Cell<u32>,
    /// How many bytes of text have been read and built.
    handled: Cell<usize>,
    /// Whether the template came from data, by way of `evaluateELString`.
    runs_data: bool,
}

impl<'a> Evaluator<'a> {
    #[inline]
    pub fn new(context: &Context<'a>) -> Self {
        Self { context: *context, visited: Cell::new(0), handled: Cell::new(0), runs_data: false }
    }

    #[inline]
    pub fn node(&self, node: &'a Node) -> EvalResult<'a> {
        match &node.form {
            Form::Literal(value) | Form::Parameter(value, _) => Ok(value.borrowed()),
            Form::Chain(chain) => match self.stored(chain) {
                Some(text) => self.handle(text.len()).map(|()| text.into()),
                None => self.chain(chain),
            },
            Form::Concat(_) => self.concat(node),
            Form::Unset(name, _) => {
                Err(EvalError::new(format!("the parameter `{name}` has no value")))
            }
        }
    }

    /// Appends the text of `node`.
    #[inline]
    pub fn push(&self, node: &'a Node, out: &mut String) -> Result<(), EvalError> {
        let Form::Concat(parts) = &node.form else { return self.push_part(node, out) };
        let start = out.len();
        for part in parts {
            self.push_part(part, out)?;
            EvalError::check_size(out.len() - start)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn push_part(&self, node: &'a Node, out: &mut String) -> Result<(), EvalError> {
        match &node.form {
            Form::Literal(Value::Text(text)) => out.push_str(text),
            Form::Chain(chain) if let Some(text) = self.stored(chain) => {
                self.handle(text.len())?;
                out.push_str(text);
            }
            _ => self.node(node)?.push_to(out),
        }
        Ok(())
    }

    /// The value of the commonest chain: `${name}`, for an attribute that was set.
    #[inline]
    fn stored(&self, chain: &Chain) -> Option<&'a str> {
        let (Subject::Attribute(name), []) = (&chain.subject, &chain.calls[..]) else {
            return None;
        };
        self.context.attributes().get(name.constant_text()?)
    }

    fn concat(&self, node: &'a Node) -> EvalResult<'a> {
        /// Room for a UUID or a file name beyond the source's length, so one allocation mostly does.
        const SPARE_BYTES: usize = 48;
        let mut text = String::with_capacity(node.range.len() + SPARE_BYTES);
        self.push(node, &mut text)?;
        Ok(text.into())
    }

    /// Runs `source`, which is data, as a template. It sees no parameters.
    pub fn data(&self, source: &str, site: u64) -> Result<String, EvalError> {
        if self.runs_data {
            return Err(EvalError::new(
                "this function cannot be called from the text that it evaluates",
            ));
        }
        let parameters = |_: &str| match self.context.mode {
            Mode::Strict => Parameter::Unknown,
            Mode::Lenient => Parameter::Value(String::new(), AttrType::String),
        };
        let root = parse(source, site, &parameters, self.context.mode)
            .map_err(|error| EvalError::not(source, &format!("a template: {error}")))?;
        let inner = Evaluator { runs_data: true, ..self.under(self.context.mode) };
        let mut text = String::new();
        inner.push(&root, &mut text)?;
        self.take_counts(&inner);
        Ok(text)
    }

    /// A copy with other rules. The caller takes back its counts.
    fn under(&self, mode: Mode) -> Self {
        let mut context = self.context;
        context.mode = mode;
        let visited = self.visited.clone();
        let handled = self.handled.clone();
        Self { context, visited, handled, runs_data: self.runs_data }
    }

    fn take_counts(&self, copy: &Evaluator) {
        self.visited.set(copy.visited.get());
        self.handled.set(copy.handled.get());
    }

    /// Counts `bytes` of text as work. Without this, the other limits would multiply.
    #[inline]
    pub fn handle(&self, bytes: usize) -> Result<(), EvalError> {
        self.handled.set(self.handled.get() + bytes);
        if self.handled.get() <= MAX_WORK_BYTES { Ok(()) } else { Err(too_much_work()) }
    }

    fn chain(&self, chain: &'a Chain) -> EvalResult<'a> {
        let subject = match &chain.subject {
            Subject::Attribute(name) => self.read(name, starts_with_guard(&chain.calls))?,
            Subject::Field { path, .. } => self.field(path, starts_with_guard(&chain.calls))?,
            Subject::Value(node) => self.node(node)?,
            Subject::Call(call) => self.call(Value::Null, call)?,
            Subject::Many(many) => {
                self.many(many).map_err(|error| error.within(many.source.function.name))?
            }
        };
        self.calls(subject, &chain.calls)
    }

    /// The attribute that `name` names.
    #[inline]
    pub fn read(&self, name: &'a Node, guarded: bool) -> EvalResult<'a> {
        let get = |name: &str| match self.context.get(name) {
            Value::Null if !guarded && self.context.mode == Mode::Strict => Err(absent(name)),
            Value::Text(text) => self.handle(text.len()).map(|()| Value::Text(text)),
            value => Ok(value),
        };
        match name.constant_text() {
            Some(name) => get(name),
            None => self.node(name)?.with_text(get),
        }
    }

    #[inline]
    fn field(&self, path: &FieldPath, guarded: bool) -> EvalResult<'a> {
        let Some(record) = self.context.record else {
            return Err(EvalError::new(
                "a name with a leading dot is a record's field, and there is no record",
            ));
        };
        match record.text_of(path) {
            Some(text) => self.handle(text.len()).map(|()| Value::Text(text)),
            None if guarded || self.context.mode == Mode::Lenient => Ok(Value::Null),
            None => Err(EvalError::new(format!("the field `{}` is absent", path.name))),
        }
    }

    #[inline]
    fn calls(&self, subject: Value<'a>, calls: &'a [Call]) -> EvalResult<'a> {
        calls.iter().try_fold(subject, |value, call| self.call(value, call))
    }

    #[inline]
    fn call(&self, subject: Value<'a>, call: &'a Call) -> EvalResult<'a> {
        let args = Args { call, evaluator: self };
        let outcome = match call.function.run {
            Run::Value(_, run) => run(subject, &args),
            Run::Text(absent, _) if subject.is_null() => match absent {
                Absent::Null => Ok(Value::Null),
                Absent::Empty => Ok("".into()),
                Absent::False => Ok(false.into()),
                Absent::Int(n) => Ok(Value::Int(n)),
                Absent::Error => Err(EvalError::new("the subject is absent")),
            },
            Run::Text(_, run) => run(subject.into_text(), &args),
            Run::Alone(run) => run(&args),
            Run::Join => Ok(subject.into_text().into()),
            Run::Count => Ok(Value::Int(counts(&subject))),
            Run::Many(_) => unreachable!("the parser puts this in a `Many`"),
        };
        let blame = |error: EvalError| error.within(call.function.name);
        if let Ok(Value::Text(text)) = &outcome {
            if let Cow::Owned(text) = text {
                EvalError::check_size(text.len()).map_err(blame)?;
            }
            self.handle(text.len()).map_err(blame)?;
        }
        outcome.map_err(blame)
    }

    fn many(&self, many: &'a Many) -> EvalResult<'a> {
        let source = Args { call: &many.source, evaluator: self };
        let values = values_of(many.each.of, &source, starts_with_guard(&many.calls))?;
        let is_strict = self.context.mode == Mode::Strict;
        if !values.is_empty() || (is_strict && many.reducer.is_some()) {
            return self.reduce(many, values);
        }
        // NiFi tests one absent value when there is none. That is not bad data, so strict
        // rules give the same answer, and take a test that cannot be made as false.
        let lenient = self.under(Mode::Lenient);
        let outcome = lenient.reduce(many, vec![Value::Null]);
        self.take_counts(&lenient);
        outcome.or_else(|error| if is_strict { Ok(false.into()) } else { Err(error) })
    }

    /// Puts each of `values` through the calls, and makes one result of them.
    fn reduce(&self, many: &'a Many, values: Vec<Value<'a>>) -> EvalResult<'a> {
        let results = values.into_iter().map(|value| {
            self.visited.set(self.visited.get() + 1);
            if self.visited.get() > MAX_VALUES {
                return Err(EvalError::new(format!("there are more than {MAX_VALUES} values")));
            }
            self.calls(value, &many.calls)
        });
        match &many.reducer {
            Some(call) if matches!(call.function.run, Run::Join) => {
                join(results, &Args { call, evaluator: self }.value(0)?)
            }
            Some(_) => {
                results.map(|result| Ok(counts(&result?))).sum::<Result<_, _>>().map(Value::Int)
            }
            None => {
                for result in results {
                    if truth(&result?, self.context.mode)? != many.each.all {
                        return Ok((!many.each.all).into());
                    }
                }
                Ok(many.each.all.into())
            }
        }
    }
}

fn counts(value: &Value) -> i64 {
    i64::from(!matches!(value, Value::Null | Value::Bool(false)))
}

fn join<'a>(results: impl Iterator<Item = EvalResult<'a>>, separator: &Value) -> EvalResult<'a> {
    let mut text = String::new();
    for (index, result) in results.enumerate() {
        if index > 0 {
            separator.push_to(&mut text);
        }
        result?.push_to(&mut text);
        EvalError::check_size(text.len())?;
    }
    Ok(text.into())
}

#[cold]
fn too_much_work() -> EvalError {
    EvalError::new(format!(
        "the expression reads and builds more than {} MiB of text",
        MAX_WORK_BYTES >> 20
    ))
}

#[cold]
fn absent(name: &str) -> EvalError {
    EvalError::new(format!("there is no attribute {}", super::error::quote(name)))
}
