//! Findings about a flow: what is wrong, where the user wrote it, and how to mend it.

use std::fmt;

use super::Span;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// The flow cannot run.
    Error,
    /// The flow runs, but probably not as it was meant to.
    Warning,
    /// Something that could not be checked yet.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

macro_rules! codes {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// The kind of a finding. Its name is stable, for scripts to rely on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $meaning] $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that is printed.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What it means, in a sentence.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

codes! {
    Unreadable "unreadable" "A file or folder cannot be read, or contains no flow.",
    TooLarge "too-large" "The flow exceeds a limit on size, nesting, aliases or sub-flows.",
    YamlSyntax "yaml-syntax" "The file is not valid YAML, or is not UTF-8.",
    DuplicateKey "duplicate-key" "A key, a connection or a flow's name appears twice.",
    UnknownKey "unknown-key" "A key is misspelt, or is not allowed at this place.",
    MissingKey "missing-key" "A required key is missing.",
    BadValue "bad-value" "A value is not valid for its key.",
    UnquotedParameter "unquoted-parameter" "A `#{name}` has no quotes, so YAML reads it as a comment.",
    UnknownParameter "unknown-parameter" "A `#{name}`, or a name in `with` or `--params`, is not declared under `parameters`.",
    MissingParameter "missing-parameter" "A parameter has no value, so the flow cannot run.",
    BadUse "bad-use" "A sub-flow uses itself, or is used or run in a way that cannot work.",
    UnknownProcessorType "unknown-processor-type" "There is no such type of processor.",
    NotImported "not-imported" "A step is still a NiFi processor, which `import` could not convert.",
    UnknownServiceType "unknown-service-type" "There is no such type of service.",
    UnknownProcessor "unknown-processor" "A connection names a processor that is not declared.",
    UnknownService "unknown-service" "A `service`, a `via` or a `lease` names a service that is not declared.",
    UnknownRelationship "unknown-relationship" "The processor has no such relationship, or the sub-flow no such output.",
    UnknownPort "unknown-port" "A connection does not name one input of the processor or the sub-flow.",
    UnknownType "unknown-type" "A type is neither built in nor declared under `types`.",
    UnconnectedRelationship "unconnected-relationship"
        "A relationship is neither connected nor dropped.",
    NoInput "no-input" "Nothing is connected to a processor that needs input, or to one of its named inputs.",
    SourceHasInput "source-has-input" "A connection leads into a source.",
    BadExpression "bad-expression" "An expression does not compile.",
    MissingAttribute "missing-attribute" "A required attribute is never set before it is needed.",
    MaybeMissingAttribute "maybe-missing-attribute"
        "A required attribute is not set on every path.",
    TypeMismatch "type-mismatch" "An attribute, field or expression has the wrong type.",
    ContentMismatch "content-mismatch" "A processor or connection receives content in the wrong format.",
    MissingField "missing-field" "The flow reads a field that is missing from some or all records.",
    UnansweredRequest "unanswered-request" "A request can take a path that ends without an answer.",
    NoRequest "no-request" "A FlowFile without an open request can reach a step that answers.",
    PartialAnswer "partial-answer" "A request would be answered with one piece of a split.",
    ScatteredKey "scattered-key" "A step gathers by key, but `via` can send equal keys to different engines.",
    UnboundedLoop "unbounded-loop" "A FlowFile may go round a loop for ever.",
    Unreachable "unreachable" "No FlowFile can reach a branch.",
    NeverSet "never-set" "The flow reads an optional attribute that no processor sets.",
    BrokenPromise "broken-promise" "No FlowFile can keep a promise in `provides`.",
    SeveralAnswers "several-answers" "Two copies of a request can each answer it.",
    LateAnswer "late-answer" "A step can hold a request until the request times out.",
    CurlyQuotes "curly-quotes" "A value is in curly quotes, which YAML reads as part of the value.",
    Unused "unused" "A parameter, a service or a type is declared but never used.",
    Unchecked "unchecked" "A value depends on a parameter that has no value yet.",
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One finding about one [`Source`](super::Source).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// Its kind.
    pub code: Code,
    /// What is wrong, in one line that can stand alone.
    pub message: String,
    /// The text that is wrong. `None` is the file as a whole.
    pub span: Option<Span>,
    /// A few words to print under that text.
    pub label: Option<String>,
    /// Other places that bear on it.
    pub related: Vec<(Span, String)>,
    /// Further facts.
    pub notes: Vec<String>,
    /// How to mend it.
    pub help: Option<String>,
}

impl Diagnostic {
    pub(crate) fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        let related = Vec::new();
        let notes = Vec::new();
        let message = message.into();
        Self { severity, code, message, span: None, label: None, related, notes, help: None }
    }

    /// An error. One that is given no place is shown at the value or processor that it is about.
    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, message)
    }

    /// A warning.
    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    /// Places it.
    pub fn at(self, span: Span) -> Self {
        Self { span: Some(span), ..self }
    }

    /// Says how to mend it.
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn or_at(self, span: Span) -> Self {
        Self { span: self.span.or(Some(span)), ..self }
    }

    /// The same finding, with each of its places in the file that has this number.
    pub(crate) fn in_file(mut self, file: usize) -> Self {
        self.span = Some(self.span.unwrap_or_default().in_file(file));
        self.related.iter_mut().for_each(|(span, _)| span.file = file);
        self
    }

    pub(crate) fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    pub(crate) fn related(mut self, span: Span, label: impl Into<String>) -> Self {
        self.related.push((span, label.into()));
        self
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Suggests `likely`, if there is one, in place of any other help.
    pub(crate) fn suggest(self, likely: Option<&str>) -> Self {
        match likely {
            Some(name) => self.help(format!("did you mean `{name}`?")),
            None => self,
        }
    }
}
