//! Processors that work on attributes alone.

mod route_on_attribute;
mod selection;
mod update_attribute;

pub(super) use route_on_attribute::{Match, RouteOnAttribute};
pub(super) use selection::selected;
pub(super) use update_attribute::UpdateAttribute;
