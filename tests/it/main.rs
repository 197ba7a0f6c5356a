//! The integration tests, in one binary because each binary links the whole crate.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic, as the test does")]

mod attempts;
mod brokers;
mod cases;
mod check;
mod command;
mod compress;
mod content;
mod crashes;
mod custom_processor;
mod database;
mod edits;
mod eval;
mod fetch_file;
mod flow_tests;
mod get_file;
mod http;
mod import;
mod json;
mod layout;
mod lineage;
mod logs;
mod manual;
mod merge;
mod nats;
mod page;
mod pipe;
mod power;
mod put_file;
mod queue;
mod record;
mod released;
mod reload;
mod replay;
mod routed;
mod run;
mod running;
#[cfg(feature = "s3")]
mod s3;
mod scheduling;
mod servers;
#[cfg(feature = "sftp")]
mod sftp;
mod store;
mod support;
mod syslog;
mod tail;
mod text;
mod traffic;
mod transform_json;
mod unpack;
mod validate_json;
mod web;
