//! Processors that start, end or park a flow, with nothing outside it.

mod discard;
mod generate_flow_file;
mod hold;
mod log_attribute;
mod log_message;

pub(crate) use discard::Discard;
pub(crate) use generate_flow_file::GenerateFlowFile;
pub(crate) use hold::Hold;
pub(crate) use log_attribute::LogAttribute;
pub(crate) use log_message::LogMessage;
