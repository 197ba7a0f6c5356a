//! Processors that work on attributes alone.

mod route_on_attribute;
mod selection;
mod update_attribute;

pub(crate) use route_on_attribute::{Match, RouteOnAttribute};
pub(crate) use selection::selected;
pub(crate) use update_attribute::UpdateAttribute;
