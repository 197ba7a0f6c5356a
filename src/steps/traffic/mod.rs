//! Processors that decide whether and when a FlowFile goes on, by what has gone before it.

mod control_rate;
mod detect_duplicate;
pub(super) mod key;
mod wait;

pub(crate) use control_rate::ControlRate;
pub(crate) use detect_duplicate::DetectDuplicate;
pub(crate) use wait::Wait;
