//! The steps that stand for the ports of a sub-flow that is checked or tested alone.

use std::sync::Arc;

use super::graph::Known;
use super::scopes::Port;
use crate::flow::definition::Flow;
use crate::flow::types::ContractRef;
use crate::processor::{
    Effect, Item, Made, Next, Processor, Relationship, Result, Route, Session, Setup, Spec,
    Transform,
};

/// The type of the source that stands for an input.
pub(crate) const INPUT: &str = "Input";
/// The type of the sink that stands for an output.
pub(crate) const OUTPUT: &str = "Output";
pub(super) const PORT_TYPES: [&str; 2] = [INPUT, OUTPUT];

/// An input gives exactly the attributes of its type.
pub(super) fn known(port: &Port, flow: &Flow) -> Known {
    let mut success = Relationship::success();
    if !port.is_input {
        let spec = Spec::sink(success);
        let config = Made(spec.clone(), |_: &Setup| Arc::new(End).into_processor());
        return Known { type_name: OUTPUT, config: Arc::new(config), spec };
    }
    let contract = match &port.ty.0 {
        ContractRef::Inline(contract) => Some(contract),
        ContractRef::Named(name) => flow.types.get(name).map(|contract| &**contract),
    };
    for (name, typed) in contract.iter().flat_map(|it| &it.attributes) {
        let effect = if typed.optional { Effect::MaySet } else { Effect::Set };
        success.effects.push(effect(name.clone(), typed.ty.clone()));
    }
    let spec = Spec::source([success]);
    let config = Made(spec.clone(), |_: &Setup| Box::new(Nothing) as Box<dyn Processor>);
    Known { type_name: INPUT, config: Arc::new(config), spec }
}

struct Nothing;

impl Processor for Nothing {
    fn run(&mut self, _: &mut Session) -> Result<Next> {
        Ok(Next::Idle)
    }
}

struct End;

impl Transform for End {
    fn apply(&self, _: &mut Item) -> Result<Route> {
        Ok(Route::SUCCESS)
    }
}
