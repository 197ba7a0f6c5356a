//! The integration tests, in one binary because each binary links the whole crate.
//!
//! A test that needs a server, a tool, root, public data or a Cargo feature is marked `ignore`, with
//! what it needs as the reason. Run without that, it fails: no test passes by returning early.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic, as the test does")]

mod attempts;
mod bins;
mod brokers;
mod cases;
mod check;
mod command;
mod compress;
mod content;
mod counters;
mod crashes;
mod custom_processor;
mod database;
mod duplicates;
mod edits;
mod eval;
mod fetch_file;
mod flow_tests;
mod flow_tests_of_parts;
mod get_file;
mod groups;
mod http;
mod import;
mod join;
mod json;
mod layout;
mod lineage;
mod logs;
mod lookup;
mod manual;
mod merge;
mod nats;
mod on_failure;
mod page;
mod pipe;
mod power;
mod put_file;
mod python;
mod queue;
mod record;
mod released;
mod reload;
mod replay;
mod routed;
mod run;
mod running;
mod s3;
mod scheduling;
mod servers;
mod sftp;
mod signals;
mod store;
mod sub_flows;
mod support;
mod syslog;
mod tail;
mod text;
mod traffic;
mod transform_json;
mod unpack;
mod validate_json;
mod web;
mod windows;
