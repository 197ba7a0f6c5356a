//! The services that a flow declares, for its processors and connections to name.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use super::read::{Context, Here};
use super::words::quoted;
use super::{Code, Diagnostic, Fingerprint, Name, Severity};

/// The config of any type of service.
pub(crate) type AnyService = Arc<dyn Any + Send + Sync>;

pub(crate) struct Declared {
    pub fingerprint: Fingerprint,
    /// `None` if there is no such type.
    pub type_name: Option<&'static str>,
    pub config: Option<AnyService>,
    pub is_used: bool,
}

/// The name of a service. A name that is handed down through `with` can be that of a service in
/// the flow that hands it down.
pub(crate) struct ServiceName {
    pub name: Name,
    /// The flows that may declare it. The first that does is meant.
    givers: Vec<Rc<Context>>,
    /// Whether it is a parameter of a sub-flow that is checked alone.
    is_lent: bool,
}

impl<'de> Deserialize<'de> for ServiceName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let is_parameter = here.leading_parameter().is_some_and(|(_, is_alone)| is_alone);
        let is_lent = is_parameter && here.cx.flow.is_sub_flow.get();
        let name: Name = here.nested()?;
        here.cx.flow.names_any_service.update(|before| before || name.sure().is_none());
        Ok(Self { name, givers: here.givers(), is_lent })
    }
}

impl ServiceName {
    /// The name after that of the instance that declares the service.
    pub fn full_name(&self) -> String {
        format!("{}{}", self.declarer().map_or("", |cx| &cx.prefix), self.name)
    }

    fn declarer(&self) -> Option<&Context> {
        self.givers.iter().map(|cx| &**cx).find(|cx| cx.services.borrow().contains_key(&self.name))
    }

    /// The service. `None`, after a finding, unless there is one of the `wanted` type.
    pub fn find(&self, wanted: &str) -> Option<AnyService> {
        let name = &self.name;
        name.sure()?;
        let Some(cx) = self.declarer() else {
            self.report_unknown(wanted);
            return None;
        };
        let mut services = cx.services.borrow_mut();
        let (_, heading, found) = services.get_full_mut(name)?;
        found.is_used = true;
        let type_name = found.type_name?;
        if type_name != wanted {
            let message = format!(
                "this needs a service of type {wanted}, and `{name}` is of type {type_name}"
            );
            let finding = Diagnostic::error(Code::BadValue, message).at(name.span());
            cx.report(finding.related(heading.span(), "it is declared here"));
            return None;
        }
        cx.flow.service_uses.borrow_mut().insert(name.span(), found.fingerprint);
        found.config.clone()
    }

    fn report_unknown(&self, wanted: &str) {
        let name = &self.name;
        let Some(cx) = self.givers.last() else { return };
        if self.is_lent {
            let message =
                format!("the service {} belongs to a flow that uses this one", quoted(name));
            return cx
                .report(Diagnostic::new(Severity::Note, Code::Unchecked, message).at(name.span()));
        }
        let declared = |cx: &Rc<Context>| Vec::from_iter(cx.services.borrow().keys().cloned());
        let names: Vec<_> = self.givers.iter().flat_map(declared).collect();
        let message = format!("there is no service {}", quoted(name));
        let help = match cx.prefix.is_empty() || self.givers.len() > 1 {
            true => format!("declare it under `services`, with `type: {wanted}`"),
            false => format!(
                "declare it under the sub-flow's `services`, with `type: {wanted}`, or take its \
                 name from a parameter"
            ),
        };
        let finding = Diagnostic::error(Code::UnknownService, message).at(name.span());
        cx.report(finding.help(help).suggest(cx.likely(name, names.iter().map(|it| it.as_str()))));
    }
}
