//! Processors that start, end or park a flow, with nothing outside it.

mod discard;
mod generate_flow_file;
mod hold;
mod log_attribute;
mod log_message;

pub(super) use discard::Discard;
pub(super) use generate_flow_file::GenerateFlowFile;
pub(super) use hold::Hold;
pub(super) use log_attribute::LogAttribute;
pub(super) use log_message::LogMessage;
