//! What the engine and the commands know of a merger's bins.

/// How the name of a queue starts that holds one bin, and of one that many bins share.
pub(crate) const OWN_QUEUE: &str = "bin ";
pub(crate) const SHARED_QUEUE: &str = "bins ";
/// The name that stands for all those queues of one processor.
pub(crate) const ALL_QUEUES: &str = "bins";
/// The key in a merger's state that has the number of its open bins, in decimal, unless that is 0.
pub(crate) const OPEN_BINS: &str = "open bins";
/// The attribute that says why a bin closed.
pub(crate) const REASON: &str = "merge.reason";

/// Whether a processor's own queue with this name holds bins.
pub(crate) fn holds_bins(name: &str) -> bool {
    name.starts_with(OWN_QUEUE) || name.starts_with(SHARED_QUEUE)
}
