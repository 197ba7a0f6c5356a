//! The types of processor and of service that flows may use.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::{Schema, SchemaGenerator};

use super::broker::Broker;
use super::{AnyConfig, Config, ServiceConfig};
use crate::flow::read::Here;
use crate::flow::services::AnyService;

/// Types of processor and of service, by name, in the order in which they were added.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    types: IndexMap<&'static str, ProcessorType>,
    services: IndexMap<&'static str, ServiceType>,
}

/// One entry of a [`Registry`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProcessorType {
    /// See [`Config::TYPE`].
    pub name: &'static str,
    /// See [`Config::EXAMPLE`].
    pub example: &'static str,
    #[cfg(test)]
    pub rust_name: &'static str,
    pub(crate) schema: fn(&mut SchemaGenerator) -> Schema,
    pub(crate) read: fn(&Here) -> Option<Arc<dyn AnyConfig>>,
}

/// The same for a service.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ServiceType {
    pub name: &'static str,
    pub example: &'static str,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    /// Also reports its mistakes.
    pub read: fn(&Here) -> Option<AnyService>,
    /// For a type that `via` and `lease` can name.
    pub broker: Option<AsBroker>,
}

/// Gives `None` for a service of another type.
type AsBroker = fn(AnyService) -> Option<Arc<dyn Broker>>;

impl Registry {
    /// Adds a type, in place of any that has its name.
    pub fn with<C: Config>(mut self) -> Self {
        let read = |here: &Here| Some(Arc::new(here.read::<C>()?) as Arc<dyn AnyConfig>);
        let entry = ProcessorType {
            name: C::TYPE,
            example: C::EXAMPLE,
            #[cfg(test)]
            rust_name: std::any::type_name::<C>(),
            schema: C::json_schema,
            read,
        };
        self.types.insert(C::TYPE, entry);
        self
    }

    /// Adds a type of service, in place of any that has its name.
    pub fn with_service<S: ServiceConfig>(mut self) -> Self {
        let read = |here: &Here| {
            let (config, sure) = here.watching(Here::read::<S>);
            let mistakes = config.iter().filter(|_| sure).flat_map(S::mistakes);
            mistakes.for_each(|finding| here.cx.report(finding.or_at(here.heading())));
            Some(Arc::new(config?) as AnyService)
        };
        let entry = ServiceType {
            name: S::TYPE,
            example: S::EXAMPLE,
            schema: S::json_schema,
            read,
            broker: None,
        };
        self.services.insert(S::TYPE, entry);
        self
    }

    /// Adds the type of service that `via` and `lease` name.
    pub(crate) fn with_broker<S: ServiceConfig + Broker>(self) -> Self {
        let mut registry = self.with_service::<S>();
        registry.services[S::TYPE].broker =
            Some(|config| Some(config.downcast::<S>().ok()? as Arc<dyn Broker>));
        registry
    }

    pub(crate) fn service(&self, name: &str) -> Option<&ServiceType> {
        self.services.get(name)
    }

    pub(crate) fn services(&self) -> impl Iterator<Item = &ServiceType> {
        self.services.values()
    }

    /// The type with this name.
    pub(crate) fn get(&self, name: &str) -> Option<&ProcessorType> {
        self.types.get(name)
    }

    /// Every type.
    pub(crate) fn types(&self) -> impl Iterator<Item = &ProcessorType> {
        self.types.values()
    }
}
