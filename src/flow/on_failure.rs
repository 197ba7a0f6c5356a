//! A flow's `on_failure`.

/// The settings of `on_failure`, with their defaults filled in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoticeRules {
    pub stuck_after: std::time::Duration,
    pub limit: u32,
    pub per: std::time::Duration,
}
