//! The small languages inside NiFi's properties, each translated to our equivalent.

pub(super) mod expression;
pub(super) mod json_path;
pub(super) mod record_path;
pub(super) mod regex;
pub(super) mod sql;
pub(super) mod units;
