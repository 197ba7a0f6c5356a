//! A database, broker or bucket that several processors name.
//!
//! A service is only settings. Each processor makes its own connections from them, so that one that
//! fails or is reloaded takes no other with it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, DeserializeOwned, Deserializer};

use crate::flow::services::ServiceName;
use crate::flow::{Diagnostic, Name};

/// The properties of one type of service. Its doc comments are the user's documentation, as a
/// [`Config`](super::Config)'s are.
pub trait ServiceConfig: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// What a flow writes after `type:`.
    const TYPE: &'static str;

    /// A typical `properties` block, in YAML.
    const EXAMPLE: &'static str;

    /// What is wrong with properties that are each well formed.
    fn mistakes(&self) -> Vec<Diagnostic> {
        Vec::new()
    }
}

/// A property that names one of the flow's services, which must be of type `S`. A change to that
/// service is a change to the processor.
pub struct Service<S> {
    name: Name,
    config: Option<Arc<S>>,
}

impl<S: ServiceConfig> Service<S> {
    /// What the flow calls it. Messages use this, since its address may hold a secret.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its settings, for `describe` and `mistakes`. `None` in a flow that has errors.
    pub fn known(&self) -> Option<&S> {
        self.config.as_deref()
    }

    /// Its settings, for `build` and the running part.
    ///
    /// # Panics
    /// In a flow that has errors, which is never built.
    pub fn config(&self) -> &Arc<S> {
        self.config.as_ref().expect("a checked flow has its services")
    }
}

impl<S> Clone for Service<S> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), config: self.config.clone() }
    }
}

impl<S> fmt::Debug for Service<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Service({})", self.name)
    }
}

impl<'de, S: ServiceConfig> Deserialize<'de> for Service<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let named = ServiceName::deserialize(deserializer)?;
        let config = named.find(S::TYPE).and_then(|config| config.downcast().ok());
        Ok(Self { name: named.name, config })
    }
}

impl<S: ServiceConfig> JsonSchema for Service<S> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Service", S::TYPE).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "title": format!("{} service", S::TYPE)})
    }
}
