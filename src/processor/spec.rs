//! What a processor declares: all that the checker knows of it.
//!
//! The checker's proof is only as good as these declarations, so each must hold for every
//! FlowFile. Where in doubt, declare less: *maybe* for *always*, `string` for a narrower type,
//! unknown content for known.

use std::time::Duration;

use super::FieldEffect;
use super::Lines;
use super::NamedInput;
use super::Requirement;
use super::formulas::Formulas;
use super::key::Key;
use super::requests::TOKEN;
use crate::flow::{Name, Template};
use crate::model::{AttrType, ContentType};
use crate::record::{Reading, Writer};

/// What one processor takes, reads and gives.
#[derive(Clone, Debug)]
pub struct Spec {
    /// Its place in a flow.
    pub(crate) role: Role,
    /// The content that it can work on. `None` is any.
    pub(crate) takes: Option<ContentType>,
    /// What it reads of each FlowFile, the templates of [`Effect::Compute`] included.
    pub(crate) inputs: Vec<Input>,
    /// Empty if it has one input, which needs no name.
    pub(crate) named_inputs: Vec<NamedInput>,
    /// Attributes that it sets before it evaluates any template.
    pub(crate) own: Vec<(Name, AttrType)>,
    /// Its relationships in the order declared, and then `failure` if it takes FlowFiles.
    pub(crate) relationships: Vec<Relationship>,
    /// How it reads records, if it does. Only then may its templates read fields.
    pub(crate) reading: Option<Reading>,
    /// See [`Self::gathers_by`].
    pub(crate) keys: Vec<Key>,
    /// See [`Self::calls_out`].
    pub(crate) is_caller: bool,
    /// Whether it is a caller whose reply is read as text in the flow. The checker sets this.
    pub(crate) is_filter: bool,
    /// See [`Self::positioned_source`].
    pub(crate) checks_position: bool,
    /// See [`Self::cuts`].
    pub(crate) cutting: Option<Cutting>,
    /// Whether it changes text only within its lines, and so cannot give a piece a header.
    pub(crate) adds_no_lines: bool,
    /// Its part in answering requests.
    pub(crate) replies: Replies,
    /// If it opens requests, how long each waits for its answer.
    pub(crate) reply_timeout: Duration,
    /// See [`Self::copies`].
    pub(crate) copies: Copies,
    /// Whether it is on a path from a request to its answer, and not on a branch beside that path.
    /// The checker sets this.
    pub(crate) owes_answer: bool,
    /// Whether it acts when its input goes quiet, and so must know if input is only held up.
    pub(crate) measures_quiet: bool,
}

/// A processor's part in answering [requests](super::requests).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replies {
    /// It has none.
    No,
    /// It is a source, and holds a request open for each of its FlowFiles.
    Opens,
    /// It answers the request of each FlowFile that it sends to `success`.
    Answers,
}

/// How many of a processor's routes get an output from one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Copies {
    /// It makes no copies: each input, or each record, takes one route.
    No,
    /// Each route that matches gets a copy.
    ToMatches,
    /// Each route gets its own result from the whole input.
    ToAll,
}

/// Whether the FlowFiles of a relationship are sure to answer their requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answering {
    No,
    /// Each can become the answer by itself.
    Directly,
    /// They are merged first.
    AfterMerge,
}

/// How a processor cuts text into pieces of whole lines. The checker completes it from the steps
/// that get the pieces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cutting {
    /// How many lines at the start are a header, which every piece repeats.
    pub header_lines: Option<u64>,
    /// How a CSV reader finds that header, if the flow leaves the number of lines to the reader.
    pub dialect: Option<crate::record::Dialect>,
    /// Whether only record readers use the content of the pieces.
    pub feeds_only_readers: bool,
}

/// A processor's place in a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It makes FlowFiles, and has no input.
    Source,
    /// It takes FlowFiles and passes them on.
    Transform,
    /// It takes FlowFiles, and nothing need follow it.
    Sink,
    /// It has input, but never takes any.
    Hold,
}

/// Something that a processor reads of a FlowFile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// Whatever a template reads.
    Template {
        /// The template.
        template: Template,
        /// Attributes that are known to be there whenever it is evaluated, and fields, each after a dot.
        given: Vec<String>,
    },
    /// An attribute that must be there, in this type.
    Required(Name, AttrType),
    /// An attribute that may be absent. It is still a mistake if nothing ever sets it.
    Optional(Name),
}

/// One way out of a processor, and what is true of the FlowFiles that take it.
#[derive(Clone, Debug)]
pub struct Relationship {
    /// What a connection writes after the dot.
    pub(crate) name: Name,
    /// The attributes that its FlowFiles start from.
    pub(crate) start: Start,
    /// See [`Self::from_input`].
    pub(crate) input: Option<usize>,
    /// `Some` if a script may set, change or remove any attribute. The checker lists here those that
    /// later steps rely on, and the processor must refuse a FlowFile that breaks one.
    pub(crate) held: Option<Vec<Requirement>>,
    /// The changes to those, in order.
    pub(crate) effects: Vec<Effect>,
    /// The content.
    pub(crate) gives: Gives,
    /// If the content is records that the processor wrote, how they differ from those it read.
    pub(crate) fields: Option<Vec<FieldEffect>>,
    /// What writes the content, if it is records.
    pub(crate) writer: Option<Writer>,
    /// What becomes of the lines of the content.
    pub(crate) lines: Lines,
    /// What the content has to do with the guard against formulas. The checker completes this.
    pub(crate) formulas: Formulas,
    /// See [`Self::dead_letter_by_default`].
    pub(crate) is_dead_letter_by_default: bool,
    /// Whether a flow test takes its dead letters to compare them. They still get their notices.
    pub(crate) has_tapped_dead_letters: bool,
    /// If it merges, how long an input may wait for unrelated inputs.
    pub(crate) longest_wait: Duration,
    /// For a processor that [owes an answer](Spec::owes_answer). The checker sets this.
    pub(crate) answering: Answering,
}

/// Where the attributes of an outgoing FlowFile come from.
#[derive(Clone, Debug)]
pub(crate) enum Start {
    /// From one input: it is that FlowFile, or a child of it. A source's have only the core ones.
    Input,
    /// From several inputs, of which only the equal attributes are kept. These are equal for sure.
    Merged(Vec<Name>),
    /// From no input: it is a new FlowFile, with only the core ones.
    New,
}

/// One change to the attributes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Effect {
    /// The attribute is set, in this type.
    Set(Name, AttrType),
    /// The attribute is set in this type, or else it is removed or left as it was.
    MaySet(Name, AttrType),
    /// The attribute is set to what the template gives for the *incoming* attributes.
    Compute(Name, Template),
    /// The attribute is removed.
    Remove(Name),
    /// Only FlowFiles that have the attribute go this way.
    Prove(String),
}

impl Effect {
    /// The attribute that it is about.
    pub fn attribute(&self) -> &str {
        match self {
            Self::Set(name, _) | Self::MaySet(name, _) | Self::Compute(name, _) => name,
            Self::Remove(name) => name,
            Self::Prove(name) => name,
        }
    }
}

/// The content of an outgoing FlowFile.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Gives {
    /// What came in. A source's is unknown.
    Same,
    /// Content of this type.
    Content(ContentType),
    /// It could be anything.
    Unknown,
    /// It follows from what came in, if that is known. `None` is unknown.
    Derived(fn(ContentType) -> Option<ContentType>),
}

/// What becomes of a FlowFile on a relationship that is neither connected nor named in `drop`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unconnected {
    /// It is kept in the processor's dead-letter queue.
    DeadLetter,
    /// It is dropped.
    Dropped,
    /// The flow does not validate.
    Refused,
}

impl Spec {
    /// A processor that makes FlowFiles.
    pub fn source(relationships: impl IntoIterator<Item = Relationship>) -> Self {
        Self::new(Role::Source, relationships.into_iter().collect())
    }

    /// A source that keeps its position together with what it read from, and so starts anew when
    /// it is pointed at other data.
    pub(crate) fn positioned_source(relationships: impl IntoIterator<Item = Relationship>) -> Self {
        Self { checks_position: true, ..Self::source(relationships) }
    }

    /// A processor that takes FlowFiles and passes them on. `failure` is added.
    pub fn transform(relationships: impl IntoIterator<Item = Relationship>) -> Self {
        Self::new(Role::Transform, relationships.into_iter().chain([failure()]).collect())
    }

    /// A processor that delivers FlowFiles, and has `success` and `failure`.
    pub fn sink(success: Relationship) -> Self {
        Self::new(Role::Sink, vec![success, failure()])
    }

    /// A source that holds a request open for each FlowFile, until the flow answers it.
    pub(crate) fn opens_requests(success: Relationship, reply_timeout: Duration) -> Self {
        let source = Self::source([success.sets(TOKEN, AttrType::Uuid)]);
        Self { replies: Replies::Opens, reply_timeout, ..source }
    }

    /// A sink that answers the request of each FlowFile.
    pub(crate) fn answers_requests(success: Relationship) -> Self {
        Self {
            replies: Replies::Answers,
            ..Self::sink(success.with([Effect::Remove(TOKEN.into())]))
        }
    }

    /// A processor that never takes anything.
    pub(crate) fn hold() -> Self {
        Self::new(Role::Hold, Vec::new())
    }

    fn new(role: Role, relationships: Vec<Relationship>) -> Self {
        let effects = relationships.iter().flat_map(|relationship| &relationship.effects);
        let computed = effects.filter_map(|effect| match effect {
            Effect::Compute(_, template) => {
                Some(Input::Template { template: template.clone(), given: Vec::new() })
            }
            _ => None,
        });
        let inputs = computed.collect();
        Self {
            role,
            takes: None,
            inputs,
            named_inputs: Vec::new(),
            own: Vec::new(),
            relationships,
            reading: None,
            keys: Vec::new(),
            is_caller: false,
            checks_position: false,
            cutting: None,
            adds_no_lines: false,
            is_filter: false,
            replies: Replies::No,
            reply_timeout: Duration::ZERO,
            copies: Copies::No,
            owes_answer: false,
            measures_quiet: false,
        }
    }

    /// It may send one input down several of its routes.
    pub(crate) fn copies(self, copies: Copies) -> Self {
        Self { copies, ..self }
    }

    /// It can only work on such content.
    pub fn takes(self, content: ContentType) -> Self {
        Self { takes: Some(content), ..self }
    }

    /// Its output is the reply of something outside the engine. A flow test does not run it, but
    /// takes the replies from `mock`.
    pub fn calls_out(self) -> Self {
        Self { is_caller: true, ..self }
    }

    /// Its first relationship gives pieces of a text, cut at line ends, with `header_lines` if the
    /// flow names them.
    pub(crate) fn cuts(self, header_lines: Option<u64>) -> Self {
        Self { cutting: Some(Cutting { header_lines, ..Cutting::default() }), ..self }
    }

    /// It evaluates these templates. An `Option` or an array will do.
    pub fn evaluates<'a>(self, templates: impl IntoIterator<Item = &'a Template>) -> Self {
        let input =
            |template: &Template| Input::Template { template: template.clone(), given: vec![] };
        self.reads(templates.into_iter().map(input))
    }

    /// It reads these.
    pub fn reads(mut self, inputs: impl IntoIterator<Item = Input>) -> Self {
        self.inputs.extend(inputs);
        self
    }

    /// It sets this attribute first, so that its own templates can read it. Each relationship
    /// still says whether the attribute goes along.
    pub fn owns(mut self, name: &str, ty: AttrType) -> Self {
        self.own.push((name.into(), ty));
        self
    }

    /// Whether it has a writer that keeps the types of its columns as state.
    pub(crate) fn remembers_columns(&self) -> bool {
        self.relationships.iter().flat_map(|it| &it.writer).any(Writer::needs_types)
    }

    /// The number of the relationship with this name.
    pub(crate) fn relationship(&self, name: &str) -> Option<usize> {
        self.relationships.iter().position(|relationship| relationship.name.as_str() == name)
    }

    /// What happens on relationship number `index` when a flow says nothing about it.
    pub(crate) fn unconnected(&self, index: usize) -> Unconnected {
        match (self.relationships[index].name.as_str(), self.role) {
            (Relationship::FAILURE | Relationship::INVALID, _) => Unconnected::DeadLetter,
            _ if self.relationships[index].is_dead_letter_by_default => Unconnected::DeadLetter,
            (Relationship::ORIGINAL, _) | (Relationship::SUCCESS, Role::Sink) => {
                Unconnected::Dropped
            }
            _ => Unconnected::Refused,
        }
    }
}

/// The input as it came in, with the reason.
fn failure() -> Relationship {
    Relationship::new(Relationship::FAILURE).blamed()
}

impl Relationship {
    /// The usual way out, and the one that a connection means when it names none.
    pub const SUCCESS: &str = "success";
    /// Where a FlowFile goes that cannot be processed.
    pub const FAILURE: &str = "failure";
    /// Where records go that cannot be read.
    pub const INVALID: &str = "invalid";
    /// Where an input goes once others have been made from it.
    pub const ORIGINAL: &str = "original";
    /// Where a FlowFile goes that nothing matched.
    pub const UNMATCHED: &str = "unmatched";

    /// A relationship that passes its input on unchanged.
    pub fn new(name: impl Into<Name>) -> Self {
        let name = name.into();
        let effects = Vec::new();
        Self {
            name,
            start: Start::Input,
            input: None,
            held: None,
            effects,
            gives: Gives::Same,
            fields: None,
            writer: None,
            lines: Lines::Kept,
            formulas: Formulas::Carried,
            is_dead_letter_by_default: false,
            has_tapped_dead_letters: false,
            longest_wait: Duration::ZERO,
            answering: Answering::No,
        }
    }

    /// `success`.
    pub fn success() -> Self {
        Self::new(Self::SUCCESS)
    }

    /// `original`.
    pub fn original() -> Self {
        Self::new(Self::ORIGINAL)
    }

    /// `unmatched`.
    pub fn unmatched() -> Self {
        Self::new(Self::UNMATCHED)
    }

    /// Its FlowFiles always have this attribute.
    pub fn sets(self, name: &str, ty: AttrType) -> Self {
        self.with([Effect::Set(name.into(), ty)])
    }

    /// It makes these changes.
    pub fn with(mut self, effects: impl IntoIterator<Item = Effect>) -> Self {
        self.effects.extend(effects);
        self
    }

    /// Its FlowFiles say who refused them, and why.
    pub(crate) fn blamed(self) -> Self {
        self.sets("error.message", AttrType::String).sets("error.processor", AttrType::String)
    }

    /// Its FlowFiles are pieces of one input, and say which.
    pub(crate) fn fragments(self) -> Self {
        self.sets(super::fragments::LAYOUT, AttrType::String)
            .sets("fragment.identifier", AttrType::String)
            .sets("fragment.index", AttrType::Int)
            .sets("fragment.count", AttrType::Int)
    }

    /// Its FlowFiles are each made of several inputs, which agree in the attributes `by`.
    pub(crate) fn merges(self, by: impl IntoIterator<Item = Name>) -> Self {
        Self { start: Start::Merged(by.into_iter().collect()), ..self }
    }

    /// Its FlowFiles are new, and have none of the attributes of any input.
    pub fn starts_anew(self) -> Self {
        Self { start: Start::New, ..self }
    }

    /// As with `failure`, its FlowFiles are dead letters unless a flow connects or drops it.
    pub fn dead_letter_by_default(self) -> Self {
        Self { is_dead_letter_by_default: true, ..self }
    }

    /// A script may change any attribute of its FlowFiles.
    pub(crate) fn scripted(self) -> Self {
        Self { held: Some(Vec::new()), ..self }
    }

    /// Its FlowFiles have this content.
    pub fn gives(self, gives: Gives) -> Self {
        let lines = if matches!(gives, Gives::Same) { Lines::Kept } else { Lines::Edited };
        Self { gives, lines, ..self }
    }

    /// Says more of the content than [`Self::gives`] has, which must come first.
    pub(crate) fn with_lines(self, lines: Lines) -> Self {
        Self { lines, ..self }
    }

    /// Whether it is `failure` or `invalid`.
    pub(crate) fn is_for_errors(&self) -> bool {
        [Self::FAILURE, Self::INVALID].contains(&self.name.as_str())
    }

    /// Whether a processor's `provides` holds here.
    pub(crate) fn keeps_promises(&self) -> bool {
        ![Self::FAILURE, Self::UNMATCHED, Self::ORIGINAL].contains(&self.name.as_str())
    }
}
