//! A file of tests as it was written. The doc comments on these types are what an editor shows.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::json::Json;
use super::parameters::ParameterValue;
use crate::flow::{Name, Spanned};

/// Tests of one flow or sub-flow.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tests {
    /// The path of the flow file, relative to this test file.
    pub(super) flow: Name,
    /// Values of the flow's parameters, for all the tests.
    #[serde(default)]
    pub(super) parameters: IndexMap<Name, Spanned<ParameterValue>>,
    /// The tests. Each runs on a new, empty store.
    pub(super) tests: Spanned<Vec<Spanned<Test>>>,
}

/// One run of the flow.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Test {
    /// The name of the test, which is unique in this file.
    pub name: Name,
    /// The fixed time of the test's clock, in RFC 3339. The default is 2026-01-01T00:00:00Z.
    pub now: Option<Name>,
    /// Values of the flow's parameters for this test. They override the values for all the tests.
    #[serde(default)]
    pub parameters: IndexMap<Name, Spanned<ParameterValue>>,
    /// The FlowFiles that the test starts with. Each key is a `PROCESSOR` or a
    /// `PROCESSOR.RELATIONSHIP`, and the FlowFiles enter the flow as its output. A key can also
    /// be a `PROCESSOR.INPUT`, an input of the sub-flow under test, or an `INSTANCE.PORT`.
    #[serde(default)]
    pub given: IndexMap<Name, Vec<Spanned<Given>>>,
    /// Replies for each processor that calls a server or a program: one for each call, in order.
    #[serde(default)]
    pub mock: IndexMap<Name, Vec<Spanned<Reply>>>,
    /// All the FlowFiles that a `PROCESSOR` receives, or that a `PROCESSOR.RELATIONSHIP` emits. A
    /// key can also be a `PROCESSOR.INPUT`, an output of the sub-flow under test, or an
    /// `INSTANCE.PORT`. A dead letter that is not named here fails the test.
    pub expect: IndexMap<Name, Vec<Spanned<Expected>>>,
}

/// A FlowFile that the test starts with. Set at most one of `content`, `json` and `file`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Given {
    /// The attributes. You may leave out those that processors set automatically.
    #[serde(default)]
    pub attributes: IndexMap<Name, Name>,
    /// The content, as text.
    pub content: Option<String>,
    /// The content, as a value to be written as JSON.
    pub json: Option<Json>,
    /// A file that holds the content, relative to this test file. Its name becomes the `filename`.
    pub file: Option<Name>,
}

/// The reply to one call. Set at most one of `content`, `json`, `file` and `error`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reply {
    /// Attributes that the processor sets, such as a status. Those left out get a placeholder.
    #[serde(default)]
    pub attributes: IndexMap<Name, Name>,
    /// The new content, as text.
    pub content: Option<String>,
    /// The new content, as a value to be written as JSON.
    pub json: Option<Json>,
    /// A file that holds the new content, relative to this test file.
    pub file: Option<Name>,
    /// Makes the call fail, with this text as the `error.message`.
    pub error: Option<String>,
}

/// One expected FlowFile. Set at most one of `content`, `json` and `file`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Expected {
    /// Attributes that the FlowFile must have, with their exact text. It may have others.
    #[serde(default)]
    pub attributes: IndexMap<Name, String>,
    /// Attributes that the FlowFile must not have.
    #[serde(default)]
    pub absent: Vec<Name>,
    /// Text that the attribute `error.message` must contain.
    pub error: Option<String>,
    /// The exact content.
    pub content: Option<String>,
    /// The JSON value of the content. White space and the order of keys make no difference.
    pub json: Option<Json>,
    /// A file that holds the exact content, relative to this test file.
    pub file: Option<Name>,
}
