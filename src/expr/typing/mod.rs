//! Works out what a template reads, gives and proves, without running it.
//!
//! Invariants:
//! - Sound: when attributes have the types given and there are no errors, a strict template that is
//!   bound to those types gives an error or text that the result type admits. It misses no attribute
//!   but a required one, or one that the data given to `evaluateELString` names.
//! - Monotone, but for the digits of decimals: wider types for attributes never give a narrower
//!   result. An attribute that is never there has the empty type, which fits all others; that also
//!   keeps one missing attribute from causing more findings.

mod numbers;

use std::ops::Range;

use super::function::{Function, Gives, Kind, Values};
use super::functions::method_gives;
use super::proof::{Name, Present, Proof};
use super::tree::{Call, Chain, Form, Many, Node, Operands, Subject, starts_with_guard};
use super::value::Value;
use super::{Mode, TypeError};
use crate::model::AttrType;

/// What a template reads, gives and proves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Typing {
    /// The type of its text. A bare read of an attribute that is never there gives the empty list
    /// of words, which fits every type.
    pub result: AttrType,
    /// Every read of an attribute, in the order of the source.
    pub reads: Vec<Read>,
    /// Functions that are given a result of the wrong type. An attribute of the wrong type is not
    /// among these: it shows in [`Read::needs`].
    pub errors: Vec<TypeError>,
    /// The attributes that are present whenever it gives `true`.
    pub present_if_true: Vec<String>,
    /// The attributes that are present whenever it gives `false`.
    pub present_if_false: Vec<String>,
    /// Every read of a record's field.
    pub(crate) fields: Vec<Read>,
    /// The fields that are present whenever it gives `false`, and whenever it gives `true`.
    pub(crate) fields_present: [Vec<String>; 2],
}

/// One place where a template reads an attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Read {
    /// The attribute.
    pub name: String,
    /// The bytes of its name in the source.
    pub range: Range<usize>,
    /// Whether it must be there. False when the read is guarded, or a guard around it proves it.
    pub required: bool,
    /// The type that it must fit when it is there.
    pub needs: AttrType,
}

const EMPTY: AttrType = AttrType::OneOf(Vec::new());

/// The type of each attribute or field, unless it is never there.
type TypeOf<'k> = &'k dyn Fn(&str) -> Option<AttrType>;

pub(super) fn type_of(
    root: &Node,
    attributes: TypeOf,
    fields: TypeOf,
    mode: Mode,
    is_condition: bool,
) -> Typing {
    let mut typer = Typer::new(attributes, fields, mode);
    let typed = typer.node(root, &Present::NOTHING);
    if is_condition {
        typer.expect(&typed, Kind::Bool, "a condition");
    }
    let names = |outcome| typed.proof.case(outcome).attributes().map(str::to_owned).collect();
    let proven = |outcome| typed.proof.case(outcome).fields().map(str::to_owned).collect();
    let mut reads = Vec::new();
    let mut fields = Vec::new();
    for (read, is_field) in typer.reads {
        if is_field { fields.push(read) } else { reads.push(read) }
    }
    Typing {
        fields,
        fields_present: [false, true].map(proven),
        present_if_true: names(true),
        present_if_false: names(false),
        result: if matches!(root.form, Form::Chain(_)) { typed.ty } else { AttrType::String },
        reads,
        errors: typer.errors,
    }
}

/// Tells each call of a strict template the types that it works with.
pub(super) fn bind(root: &Node, attributes: TypeOf, fields: TypeOf) {
    let mut typer = Typer { binds: true, ..Typer::new(attributes, fields, Mode::Strict) };
    typer.node(root, &Present::NOTHING);
}

/// What is known of one value.
struct Typed<'t> {
    /// The type of its text.
    ty: AttrType,
    /// Whether it is a date or an instant, which functions take as milliseconds.
    is_time: bool,
    range: Range<usize>,
    /// The reads, by index, whose value this is, unchanged.
    reads: Range<usize>,
    /// What a guard on it would prove.
    name: Option<Name<'t>>,
    proof: Proof<'t>,
}

impl Typed<'_> {
    fn new(ty: AttrType, range: &Range<usize>) -> Self {
        let range = range.clone();
        Self { ty, is_time: false, range, reads: 0..0, name: None, proof: Proof::NONE }
    }
}

struct Typer<'k> {
    attributes: TypeOf<'k>,
    fields: TypeOf<'k>,
    mode: Mode,
    /// Whether to store its results in the calls.
    binds: bool,
    /// Each with whether it reads a field.
    reads: Vec<(Read, bool)>,
    errors: Vec<TypeError>,
}

impl<'k> Typer<'k> {
    fn new(attributes: TypeOf<'k>, fields: TypeOf<'k>, mode: Mode) -> Self {
        Self { attributes, fields, mode, binds: false, reads: Vec::new(), errors: Vec::new() }
    }

    /// Types `node`, at a place that is only reached when `known` is present.
    fn node<'t>(&mut self, node: &'t Node, known: &Present<'t>) -> Typed<'t> {
        let ty = match &node.form {
            Form::Chain(chain) => return self.chain(chain, known),
            Form::Literal(Value::Bool(truth)) => {
                let typed = Typed::new(AttrType::Bool, &node.range);
                return Typed { proof: Proof::constant(*truth), ..typed };
            }
            Form::Literal(Value::Int(_)) => AttrType::Int,
            Form::Literal(decimal @ Value::Decimal(_)) => numbers::of_literal(decimal),
            Form::Literal(Value::Float(..)) => AttrType::Float,
            Form::Literal(text) => AttrType::OneOf(vec![text.to_string()]),
            Form::Parameter(_, ty) | Form::Unset(_, ty) => ty.clone(),
            Form::Concat(parts) => {
                for part in parts {
                    self.node(part, known);
                }
                AttrType::String
            }
        };
        Typed::new(ty, &node.range)
    }

    fn chain<'t>(&mut self, chain: &'t Chain, known: &Present<'t>) -> Typed<'t> {
        let guarded = starts_with_guard(&chain.calls);
        let subject = match &chain.subject {
            Subject::Attribute(name) => self.read(name, guarded, known),
            Subject::Field { path, range } => {
                self.named(Name::Field(&path.name), &path.name, range, guarded, known)
            }
            Subject::Value(node) => self.node(node, known),
            Subject::Call(call) => self.call(Typed::new(EMPTY, &call.range), call, known),
            Subject::Many(many) => self.many(many, known),
        };
        chain.calls.iter().fold(subject, |subject, call| self.call(subject, call, known))
    }

    fn read<'t>(&mut self, name: &'t Node, guarded: bool, known: &Present<'t>) -> Typed<'t> {
        let Some(text) = name.constant_text() else {
            self.node(name, known);
            if !name.has_expression() {
                // A parameter without a value: there is nothing to check until it has one.
                return Typed::new(EMPTY, &name.range);
            }
            if !guarded {
                self.errors.push(TypeError {
                    range: name.range.clone(),
                    message: "an attribute whose name is computed may be absent".to_owned(),
                    help: Some("guard the read, as with `:replaceNull('')`".to_owned()),
                });
            }
            return Typed::new(AttrType::String, &name.range);
        };
        self.named(Name::Attribute(text), text, &name.range, guarded, known)
    }

    /// A read of the attribute or field `name`, which is called `text`.
    fn named<'t>(
        &mut self,
        name: Name<'t>,
        text: &str,
        range: &Range<usize>,
        guarded: bool,
        known: &Present<'t>,
    ) -> Typed<'t> {
        let is_field = matches!(name, Name::Field(_));
        let types = if is_field { self.fields } else { self.attributes };
        let required = !guarded && !known.has(name);
        let read =
            Read { name: text.into(), range: range.clone(), required, needs: AttrType::String };
        self.reads.push((read, is_field));
        Typed {
            reads: self.reads.len() - 1..self.reads.len(),
            name: Some(name),
            ..Typed::new(types(text).unwrap_or(EMPTY), range)
        }
    }

    fn many<'t>(&mut self, many: &'t Many, known: &Present<'t>) -> Typed<'t> {
        let mut value = Typed::new(AttrType::String, &many.source.range);
        let mut names = Vec::new();
        if many.each.of == Values::Named {
            let first = self.reads.len();
            value.ty = EMPTY;
            for name in &many.source.args {
                let read = self.read(name, starts_with_guard(&many.calls), known);
                value.ty = value.ty.join(&read.ty);
                names.extend(read.name);
            }
            value.name = Some(Name::Current);
            if names.len() == many.source.args.len() {
                value.reads = first..self.reads.len();
            }
        } else {
            for arg in &many.source.args {
                self.node(arg, known);
            }
        }
        let result = many.calls.iter().fold(value, |value, call| self.call(value, call, known));
        if let Some(reducer) = &many.reducer {
            return self.call(result, reducer, known);
        }
        // Only the outcome that every value must share says anything about each of them.
        let shared = result.proof.case(many.each.all);
        names.retain(|_| shared.has(Name::Current));
        if many.each.of == Values::Named {
            names.extend(shared.attributes().map(Name::Attribute));
        }
        let proof = Proof::when(many.each.all, Present::of(names));
        Typed { proof, ..Typed::new(AttrType::Bool, &result.range) }
    }

    fn call<'t>(&mut self, subject: Typed<'t>, call: &'t Call, known: &Present<'t>) -> Typed<'t> {
        let function = call.function;
        let mut args = Vec::new();
        for (index, node) in call.args.iter().enumerate() {
            let arg = match (function.gives, index) {
                (Gives::And, _) | (Gives::Branch, 0) => {
                    self.node(node, &known.and(&subject.proof.when_true))
                }
                (Gives::Or | Gives::Branch, _) => {
                    self.node(node, &known.and(&subject.proof.when_false))
                }
                _ => self.node(node, known),
            };
            args.push(arg);
        }
        let operands: Vec<_> = [&subject].into_iter().chain(&args).collect();
        let reads_as = match self.mode {
            Mode::Strict => numbers::operands_of(call, &operands),
            Mode::Lenient => Operands::AsWritten,
        };
        self.expect_operands(function, &operands, reads_as);
        let result = result_of(call, subject, args, self.mode);
        if self.binds {
            call.types.get_or_init(|| (reads_as, result.ty.clone()));
        }
        result
    }

    /// Requires the subject and the arguments to be what `function` declares.
    fn expect_operands(&mut self, function: &Function, operands: &[&Typed], reads_as: Operands) {
        let user = format!("`{}`", function.name);
        let params = (0..).map(|index| function.param(index).map(|param| param.kind));
        for (operand, kind) in operands.iter().zip([function.subject()].into_iter().chain(params)) {
            let kind = match kind {
                Some(Kind::Ordered) if reads_as == Operands::Times => Kind::Time,
                kind => kind.unwrap_or(Kind::Text),
            };
            self.expect(operand, kind, &user);
        }
        if let (Some(Kind::Ordered), [ours, theirs]) = (function.subject(), operands)
            && reads_as == Operands::Times
        {
            let is_clock = |it: &Typed| it.time_type() == Some(AttrType::Time);
            let has_none = |it: &Typed| !it.ty.fits(&AttrType::Time);
            if is_clock(ours) && has_none(theirs) || is_clock(theirs) && has_none(ours) {
                self.errors.push(TypeError {
                    range: theirs.range.clone(),
                    message: format!("{user} can compare a time of day only with a time of day"),
                    help: Some("write one as in `'09:30'`".to_owned()),
                });
            }
        }
    }

    /// Requires `typed` to be of `kind`. For an attribute, this is left to the checker, as a need.
    fn expect(&mut self, typed: &Typed, kind: Kind, user: &str) {
        let (needs, what, help) = match kind {
            Kind::Text | Kind::TextOrNull | Kind::Compiled(_) => return,
            Kind::Bool => (AttrType::Bool, "a bool", "test it, as with `:equals('true')`"),
            _ if typed.is_time => return,
            _ if typed.is_float() => (AttrType::Float, "", ""),
            Kind::Time if !typed.ty.fits(&AttrType::Decimal) => {
                // NiFi takes no text for a time unless it has an offset.
                let needs = typed.time_type().filter(|_| self.mode == Mode::Strict);
                let needs = needs.unwrap_or(AttrType::Timestamp);
                (needs, "a time", "put `:toDate(pattern)` or `:toNumber()` after it")
            }
            Kind::Number | Kind::Ordered | Kind::Time => {
                (AttrType::Decimal, "a number", "put `:toNumber()` or `:toDecimal()` after it")
            }
        };
        if !typed.reads.is_empty() {
            for (read, _) in &mut self.reads[typed.reads.clone()] {
                read.needs = needs.clone();
            }
        } else if !typed.ty.fits(&needs) {
            let found = match &typed.ty {
                AttrType::OneOf(words) => format!("the text `{}`", words.join("` or `")),
                ty => format!("of type `{ty}`"),
            };
            self.errors.push(TypeError {
                range: typed.range.clone(),
                message: format!("{user} needs {what}, but this is {found}"),
                help: Some(help.to_owned()),
            });
        }
    }
}

fn result_of<'t>(
    call: &Call,
    subject: Typed<'t>,
    mut args: Vec<Typed<'t>>,
    mode: Mode,
) -> Typed<'t> {
    let of = |ty| Typed::new(ty, &(subject.range.start..call.range.end));
    let test = |proof| Typed { proof, ..of(AttrType::Bool) };
    let gives = match (call.function.gives, call.args.first().map(|node| &node.form)) {
        (Gives::ByMethod, Some(Form::Literal(name))) => {
            args.remove(0);
            name.with_text(method_gives)
        }
        (gives, _) => gives,
    };
    match gives {
        Gives::Text => of(AttrType::String),
        Gives::Int => of(AttrType::Int),
        Gives::Float | Gives::ByMethod => of(AttrType::Float),
        Gives::Decimal | Gives::DecimalOrFloat if mode == Mode::Lenient => of(AttrType::Float),
        Gives::DecimalOrFloat if subject.is_float() => of(AttrType::Float),
        Gives::Decimal if *subject.ty.base() == AttrType::Decimal => of(subject.ty.clone()),
        Gives::Decimal | Gives::DecimalOrFloat => of(AttrType::Decimal),
        Gives::Rounded => of(numbers::of_rounding(call)),
        Gives::Bool => of(AttrType::Bool),
        Gives::Uuid => of(AttrType::Uuid),
        Gives::Json => of(AttrType::Json),
        Gives::Date => Typed { is_time: true, ..of(AttrType::String) },
        Gives::Instant => Typed { is_time: true, ..of(AttrType::Timestamp) },
        Gives::Arithmetic(scale) => {
            let operands: Vec<_> = [&subject].into_iter().chain(&args).collect();
            of(numbers::of_arithmetic(scale, &operands, mode))
        }
        Gives::Argument => args.swap_remove(0),
        Gives::PresentIf(outcome) => test(Proof::when(outcome, Present::of(subject.name))),
        Gives::Fallback => of(subject.ty.join(&args[0].ty)),
        Gives::Equality => test(match &call.args[0].form {
            Form::Literal(value) if subject.ty == AttrType::Bool && args.len() == 1 => {
                match value.with_text(str::parse) {
                    Ok(true) => subject.proof.clone(),
                    Ok(false) => subject.proof.clone().negated(),
                    Err(_) => Proof::NONE,
                }
            }
            _ => Proof::NONE,
        }),
        Gives::Not => test(subject.proof.clone().negated()),
        Gives::And => test(subject.proof.branch(&args[0].proof, &Proof::constant(false))),
        Gives::Or => test(subject.proof.branch(&Proof::constant(true), &args[0].proof)),
        Gives::Branch => Typed {
            proof: subject.proof.branch(&args[0].proof, &args[1].proof),
            ..of(args[0].ty.join(&args[1].ty))
        },
    }
}
