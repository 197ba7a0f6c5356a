//! The small languages inside NiFi's properties, each rewritten as the one that we have for its job.

pub(super) mod expression;
pub(super) mod json_path;
pub(super) mod record_path;
pub(super) mod regex;
pub(super) mod sql;
pub(super) mod units;
