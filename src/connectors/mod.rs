//! The processors that reach outside the engine: a folder for each system, with its service.

pub(crate) mod command;
mod common;
pub(crate) mod database;
#[cfg(test)]
mod durability;
pub(crate) mod files;
pub(crate) mod http;
pub(crate) mod kafka;
pub(crate) mod mqtt;
pub(crate) mod nats;
pub(crate) mod python;
pub(crate) mod s3;
pub(crate) mod sftp;
pub(crate) mod syslog;
