//! The services that a flow declares, for its processors and connections to name.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::read::Context;
use super::words::quoted;
use super::yaml::Node;
use super::{Code, Diagnostic, Name, Span};

/// The config of any type of service.
pub(crate) type AnyService = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
pub(crate) struct Services {
    pub declared: IndexMap<Name, Declared>,
    /// For each place that names a service, all that is written in that service.
    pub uses: HashMap<Span, Rc<Node>>,
}

pub(crate) struct Declared {
    pub node: Rc<Node>,
    /// `None` if there is no such type.
    pub type_name: Option<&'static str>,
    pub config: Option<AnyService>,
    pub is_used: bool,
}

impl Context {
    /// The service called `name`. `None`, after a finding, unless there is one of the `wanted` type.
    pub fn service(&self, name: &Name, wanted: &str) -> Option<AnyService> {
        name.sure()?;
        let services = &mut *self.services.borrow_mut();
        let Some((_, heading, found)) = services.declared.get_full_mut(name) else {
            let message = format!("there is no service {}", quoted(name));
            let help = format!("declare it under `services`, with `type: {wanted}`");
            let names = services.declared.keys().map(|it| it.as_str());
            let finding = Diagnostic::error(Code::UnknownService, message).at(name.span());
            self.report(finding.help(help).suggest(self.likely(name, names)));
            return None;
        };
        found.is_used = true;
        let type_name = found.type_name?;
        if type_name != wanted {
            let message = format!(
                "this needs a service of type {wanted}, and `{name}` is of type {type_name}"
            );
            let finding = Diagnostic::error(Code::BadValue, message).at(name.span());
            self.report(finding.related(heading.span(), "it is declared here"));
            return None;
        }
        services.uses.insert(name.span(), Rc::clone(&found.node));
        found.config.clone()
    }
}
