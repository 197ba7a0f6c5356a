//! What the connectors of several systems share.

pub(super) mod access;
pub(super) mod child;
pub(super) mod confine;
pub(super) mod dry_run;
pub(super) mod folder;
pub(super) mod http;
pub(super) mod message;
pub(super) mod rounds;
pub(super) mod sockets;
pub(super) mod tls;
