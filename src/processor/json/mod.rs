//! Reading content that is JSON, for steps and connectors alike.

pub(crate) mod query;
pub(crate) mod scanner;
pub(crate) mod wanted;
