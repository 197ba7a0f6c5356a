//! Text with expressions, compiled as the flow is loaded.

use std::ops::{Deref, Range};

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text_schema;
use crate::expr::{self, Mode, ParseErrorKind, TypeError, Typing};
use crate::flow::parameters::{Parameter, ParameterType, references, unevaluated};
use crate::flow::read::{Here, Text};
use crate::flow::yaml::Kind;
use crate::flow::{Code, Diagnostic, Severity, Source, Span};
use crate::model::{AttrType, Fields};

/// Text with any number of `${...}`. It dereferences to the compiled form, which evaluates it.
#[derive(Clone, Debug)]
pub struct Template {
    compiled: expr::Template,
    span: Span,
    gives: Gives,
    /// The type that its result must fit, and how to put a mismatch right.
    wanted: Option<Box<(AttrType, String)>>,
}

#[derive(Clone, Debug, PartialEq)]
enum Gives {
    /// Whatever its expression does.
    Result,
    /// It is a bare number or boolean, or one parameter, of this type.
    Literal(AttrType),
    Condition,
    /// It is a stand-in.
    Unknown,
}

impl Template {
    /// A property's default.
    ///
    /// # Panics
    /// If `source` does not compile.
    pub fn fixed(source: &'static str) -> Self {
        let compiled = expr::Template::plain(source).expect("a built-in template compiles");
        Self { compiled, span: Span::default(), gives: Gives::Result, wanted: None }
    }

    /// Where it `takes` secrets, each is compiled as its [mark](super::secret_template::mark).
    pub(super) fn read(here: &Here, takes: Text) -> Self {
        let span = here.node.span;
        match compile(here, takes) {
            Some(compiled) => {
                let gives = literal_type(here).map_or(Gives::Result, Gives::Literal);
                Self { compiled, span, gives, wanted: None }
            }
            None => Self { span, gives: Gives::Unknown, ..Self::fixed("") },
        }
    }

    /// Taken as a path: all of it if it is constant, or else up to the last slash before any expression.
    pub(crate) fn fixed_folder(&self) -> &str {
        let prefix = self.prefix();
        self.constant().unwrap_or_else(|| &prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)])
    }

    /// A copy for a spec, of which the checker demands a result that fits `ty`.
    pub(crate) fn must_give(&self, ty: AttrType, help: String) -> Self {
        Self { wanted: Some(Box::new((ty, help))), ..self.clone() }
    }

    /// Where it was written.
    pub(crate) fn span(&self) -> Span {
        self.span
    }

    /// Whether it is what the user wrote, not a stand-in.
    pub(crate) fn is_sure(&self) -> bool {
        self.gives != Gives::Unknown
    }

    pub(crate) fn is_condition(&self) -> bool {
        self.gives == Gives::Condition
    }

    /// What it reads, gives and proves in its place in the flow.
    pub(crate) fn typed(&self, attributes: &dyn Fn(&str) -> Option<AttrType>) -> Typing {
        self.typed_in(attributes, &Fields::default())
    }

    /// The same, for a record that has `fields`.
    pub(crate) fn typed_in(
        &self,
        attributes: &dyn Fn(&str) -> Option<AttrType>,
        fields: &Fields,
    ) -> Typing {
        let typing = || self.typing_in(attributes, &|it| fields.type_of(it), self.is_condition());
        let giving = |result| Typing { result, ..typing() };
        let mut typing = match &self.gives {
            Gives::Result | Gives::Condition => typing(),
            Gives::Literal(ty) => giving(ty.clone()),
            // The empty list of words fits every type, so a stand-in causes no further finding.
            Gives::Unknown => giving(AttrType::OneOf(Vec::new())),
        };
        if let Some((wanted, help)) = self.wanted.as_deref()
            && !typing.result.fits(wanted)
            && !self.constant().is_some_and(|text| wanted.admits(text))
        {
            typing.errors.push(TypeError {
                range: 0..self.source().len(),
                message: format!("this gives `{}`, but `{wanted}` is needed", typing.result),
                help: Some(help.clone()),
            });
        }
        typing
    }

    /// Where the bytes `part` of it were written.
    pub(crate) fn within(&self, source: &Source, part: Range<usize>) -> Span {
        source.within(self.span, self.source(), part)
    }
}

fn compile(here: &Here, takes: Text) -> Option<expr::Template> {
    let mode = if here.cx.lenient.get() { Mode::Lenient } else { Mode::Strict };
    if here.is_data() {
        return compile_data(here, takes, mode);
    }
    let written = here.written("text")?;
    let parameters = here.cx.parameters.get()?;
    let mut places = HashMap::default();
    for (range, name) in references(written) {
        places.entry(name).or_insert(range);
    }
    let place = |name: &str| places.get(name).cloned().unwrap_or_default();
    let lookup = |name: &str| match parameters.get(name) {
        None => expr::Parameter::Unknown,
        Some(parameter) if parameter.kind == ParameterType::Secret && takes == Text::Secret => {
            here.parameter(name, place(name), takes);
            expr::Parameter::Value(super::secret_template::mark(name), AttrType::String)
        }
        Some(parameter) if parameter.kind == ParameterType::Secret => expr::Parameter::Secret,
        Some(parameter) => {
            let ty = parameter.kind.attr_type();
            let located = stand_in(here, name, parameter, takes);
            match here.parameter(name, place(name), Text::Open).and_then(Parameter::text) {
                Some(text) => expr::Parameter::Value(located.unwrap_or(text.into()), ty),
                None => expr::Parameter::Unset(ty),
            }
        }
    };
    let site = here.cx.templates.replace(here.cx.templates.get() + 1);
    let error = match expr::Template::parse_as(written, site, &lookup, mode) {
        Ok(compiled) => return Some(compiled),
        Err(error) => error,
    };
    match &error.kind {
        ParseErrorKind::UnknownParameter(name) | ParseErrorKind::SecretParameter(name) => {
            here.parameter(name, error.range, Text::Open);
        }
        ParseErrorKind::Expression => {
            let finding = Diagnostic::error(Code::BadExpression, error.message);
            here.report(Diagnostic { help: error.help, ..finding.at(here.within(error.range)) });
        }
    }
    None
}

/// Compiles a part of a list or map parameter, which is plain text.
fn compile_data(here: &Here, takes: Text, mode: Mode) -> Option<expr::Template> {
    let text = here.text_with("text", takes, &|name, it| stand_in(here, name, it, takes))?;
    if here.node.text().is_some_and(|written| written.contains("${")) {
        here.report(unevaluated());
    }
    let lookup = |_: &str| expr::Parameter::Value(text.to_string(), AttrType::String);
    expr::Template::parse_as("#{value}", 0, &lookup, mode).ok()
}

/// What is compiled in the place of a parameter, if that is not its text.
fn stand_in(here: &Here, name: &str, parameter: &Parameter, takes: Text) -> Option<String> {
    match parameter.kind {
        ParameterType::Secret => Some(super::secret_template::mark(name)),
        // After a slash, it goes on from another path.
        ParameterType::Path
            if takes == Text::Argument && !here.node.text()?.contains(&format!("/#{{{name}}}")) =>
        {
            let folder = parameter.folder().unwrap_or(here.cx.folder.clone());
            let path = folder.join(parameter.text()?);
            (folder != here.user().folder).then(|| path.to_string_lossy().into())
        }
        _ => None,
    }
}

fn literal_type(here: &Here) -> Option<AttrType> {
    if let Some((parameter, true)) = here.leading_parameter() {
        return Some(parameter.kind.attr_type());
    }
    let Kind::Scalar { text, plain: true } = &here.node.kind else { return None };
    [AttrType::Int, AttrType::Decimal, AttrType::Bool].into_iter().find(|ty| ty.admits(text))
}

impl Deref for Template {
    type Target = expr::Template;

    fn deref(&self) -> &expr::Template {
        &self.compiled
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::read(&Here::deserialize(deserializer)?, Text::Open))
    }
}

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.source())
    }
}

text_schema!(Template, "template");

/// A template whose result goes to a program. A `path` parameter that starts at another folder than
/// the program's is given as an absolute path.
#[derive(Debug)]
pub(crate) struct Argument(pub Template);

impl Deref for Argument {
    type Target = Template;

    fn deref(&self) -> &Template {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Argument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Template::read(&Here::deserialize(deserializer)?, Text::Argument)))
    }
}

/// A template that must give `true` or `false`. Evaluate it with `eval_bool`.
#[derive(Clone, Debug)]
pub struct Condition(Template);

impl Condition {
    /// The attributes that are there whenever it gives `outcome`.
    pub(crate) fn proves(&self, outcome: bool) -> Vec<String> {
        let typing = self.0.typed(&|_| None);
        if outcome { typing.present_if_true } else { typing.present_if_false }
    }

    /// The same for the fields of a record.
    pub(crate) fn proves_fields(&self, outcome: bool) -> Vec<String> {
        let [if_false, if_true] = self.0.typed(&|_| None).fields_present;
        if outcome { if_true } else { if_false }
    }
}

impl Deref for Condition {
    type Target = Template;

    fn deref(&self) -> &Template {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut here = Here::deserialize(deserializer)?;
        if here.is_data() && here.node.text().is_some_and(|written| written.contains("${")) {
            here.report(Diagnostic { severity: Severity::Error, ..unevaluated() });
            here = here.holding(Kind::Broken);
        }
        let mut template = Template::read(&here, Text::Open);
        match template.gives {
            // There is no telling what it was meant to prove.
            Gives::Unknown => here.cx.guess(),
            // `#{flag}` outside an expression is typed as text, but here it is the boolean itself.
            Gives::Literal(AttrType::Bool) => {}
            _ => template.gives = Gives::Condition,
        }
        Ok(Self(template))
    }
}

text_schema!(Condition, "condition");
