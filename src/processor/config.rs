//! A processor's properties, and what follows from them.

use std::any::Any;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Processor, Result, Setup, Spec};
use crate::flow::Diagnostic;

/// Gives the content of the next reply that a flow test lists under `mock`, or that reply's error.
pub(crate) type NextReply = Arc<dyn Fn() -> Result<Vec<u8>> + Send + Sync>;

/// The properties of one type of processor.
///
/// Doc comments on the type and its fields are the user's documentation: the schema, `flowfile
/// processors` and the reference page are made from them. Mark it `#[serde(deny_unknown_fields)]`,
/// so that editors refuse a misspelt property too. The fields are plain Rust types, or those of
/// [`crate::flow`].
pub trait Config: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// What a flow writes after `type:`.
    const TYPE: &'static str;

    /// A typical `properties` block, in YAML. It may read only what every FlowFile has.
    const EXAMPLE: &'static str;

    /// What the processor takes, reads and gives. This must be pure: the checker calls it with no
    /// store and no network, and with harmless stand-ins for values that are wrong or not yet known.
    fn describe(&self) -> Spec;

    /// Makes the running part. This does no I/O: see [`Processor::open`].
    fn build(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor>;

    /// Makes the part that runs in a flow test, which must not reach outside the engine. Without
    /// one, a source makes nothing, a sink only evaluates its templates, and any other is built as usual.
    fn build_for_test(self: Arc<Self>, _setup: &Setup) -> Option<Box<dyn Processor>> {
        None
    }

    /// The same for a processor that [calls out](Spec::calls_out) several times for one FlowFile, and
    /// so takes the replies of `mock` itself.
    fn build_with_mock(
        self: Arc<Self>,
        _setup: &Setup,
        _next: NextReply,
    ) -> Option<Box<dyn Processor>> {
        None
    }

    /// What is wrong with properties that are each well formed, such as two that exclude each other.
    fn mistakes(&self) -> Vec<Diagnostic> {
        Vec::new()
    }
}

/// Any [`Config`], as a checked flow holds it.
pub(crate) trait AnyConfig: Any + Send + Sync {
    /// See [`Config::describe`].
    fn spec(&self) -> Spec;

    /// See [`Config::mistakes`].
    fn findings(&self) -> Vec<Diagnostic>;

    /// See [`Config::build`].
    fn processor(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor>;

    /// See [`Config::build_for_test`].
    fn test_processor(self: Arc<Self>, setup: &Setup) -> Option<Box<dyn Processor>>;

    /// See [`Config::build_with_mock`].
    fn mocked_processor(self: Arc<Self>, _: &Setup, _: NextReply) -> Option<Box<dyn Processor>> {
        None
    }
}

impl<C: Config> AnyConfig for C {
    fn spec(&self) -> Spec {
        self.describe()
    }

    fn findings(&self) -> Vec<Diagnostic> {
        self.mistakes()
    }

    fn processor(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        self.build(setup)
    }

    fn test_processor(self: Arc<Self>, setup: &Setup) -> Option<Box<dyn Processor>> {
        self.build_for_test(setup)
    }

    fn mocked_processor(
        self: Arc<Self>,
        setup: &Setup,
        next: NextReply,
    ) -> Option<Box<dyn Processor>> {
        self.build_with_mock(setup, next)
    }
}

/// A config that is only a spec and a way to build.
pub(crate) struct Made<F>(pub Spec, pub F);

impl<F: Fn(&Setup) -> Box<dyn Processor> + Send + Sync + 'static> AnyConfig for Made<F> {
    fn spec(&self) -> Spec {
        self.0.clone()
    }

    fn findings(&self) -> Vec<Diagnostic> {
        Vec::new()
    }

    fn processor(self: Arc<Self>, setup: &Setup) -> Box<dyn Processor> {
        self.1(setup)
    }

    fn test_processor(self: Arc<Self>, setup: &Setup) -> Option<Box<dyn Processor>> {
        Some(self.processor(setup))
    }
}
