//! What the connectors of several systems share.

pub(super) mod dry_run;
pub(super) mod lacking;
pub(super) mod message;
pub(super) mod rounds;
pub(super) mod sockets;
pub(super) mod tls;
