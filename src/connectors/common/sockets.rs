//! Bound sockets, and handing them from a listener to the one that replaces it in a reload.
//!
//! A listener takes its socket in `open`, while the old flow still serves, and keeps the [`HeldPort`].
//! With the socket goes its *server*: whatever must outlive one version of the listener, such as
//! the open connections and what they have brought in. A successor of the same type gets the same
//! server, so the socket is never closed and nothing in flight is dropped.
//!
//! A reload can still be refused after `open`. So a listener gives the server its settings, and
//! has it start reading, only in `load`. The server is dropped, and the port freed, with the last
//! `HeldPort`.

use std::any::Any;
use std::io;
use std::net::{Shutdown, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};

use crate::flow::Address;
use crate::processor::{Change, Error, Opening, Result};

/// How many connections the system may keep waiting to be accepted.
const BACKLOG: i32 = 4096;

static HOLDERS: Mutex<Vec<Weak<Holder>>> = Mutex::new(Vec::new());

/// A listener's hold on its socket.
pub(crate) struct HeldPort<S> {
    pub server: Arc<S>,
    _holder: Arc<Holder>,
}

struct Holder {
    actor: String,
    change: Arc<Change>,
    /// Dropped before the socket is closed.
    server: Arc<dyn Any + Send + Sync>,
    bound: Arc<Bound>,
}

struct Bound {
    kind: Type,
    /// As it was asked for, so its port may be 0.
    address: SocketAddr,
    socket: Socket,
}

/// Takes a port: TCP for [`Type::STREAM`], or UDP for [`Type::DGRAM`]. Unless a server is handed
/// over, `serve` makes one from the socket, which does not block.
pub(crate) fn hold<T: From<Socket>, S: Any + Send + Sync>(
    kind: Type,
    address: &Address,
    opening: &Opening,
    serve: impl FnOnce(T) -> io::Result<S>,
) -> Result<HeldPort<S>> {
    let refusal = |error| Error::TryAgain(format!("cannot listen on {address}: {error}"));
    let (bound, previous) = find_or_bind(kind, address, opening).map_err(refusal)?;
    let server = match previous.and_then(|it| it.server.clone().downcast().ok()) {
        Some(server) => server,
        None => Arc::new(bound.socket.try_clone().map(T::from).and_then(serve).map_err(refusal)?),
    };
    let actor = opening.actor.into();
    let change = opening.change.clone();
    let holder = Arc::new(Holder { actor, change, server: server.clone(), bound });
    let mut holders = HOLDERS.lock();
    holders.retain(|it| it.strong_count() > 0);
    holders.push(Arc::downgrade(&holder));
    Ok(HeldPort { server, _holder: holder })
}

/// The socket for `address`, and the listener that has it now.
fn find_or_bind(
    kind: Type,
    address: &Address,
    opening: &Opening,
) -> io::Result<(Arc<Bound>, Option<Arc<Holder>>)> {
    let found = (address.host.as_str(), address.port).to_socket_addrs()?;
    // For `localhost`, that is the address which most clients try.
    let address = found.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?;
    let mut holders: Vec<_> = HOLDERS.lock().iter().filter_map(Weak::upgrade).collect();
    holders.retain(|it| it.bound.kind == kind && it.bound.address.port() == address.port());
    let (mut leaving, staying): (Vec<_>, Vec<_>) = holders.into_iter().partition(|it| {
        opening.change.leaving.contains(&it.actor) && !Arc::ptr_eq(&it.change, opening.change)
    });
    leaving.retain(|it| staying.iter().all(|other| !Arc::ptr_eq(&other.bound, &it.bound)));
    if let Some(same) = leaving.iter().find(|it| it.bound.address == address) {
        return Ok((same.bound.clone(), Some(same.clone())));
    }
    let socket = bind(kind, address, &leaving).map_err(|error| match staying.first() {
        Some(other) if error.kind() == io::ErrorKind::AddrInUse => {
            io::Error::other(format!("{} listens there", other.actor))
        }
        _ => error,
    })?;
    Ok((Arc::new(Bound { kind, address, socket }), None))
}

/// The listeners in `leaving` have the port on other addresses, which may overlap this one. The port
/// is shared with them only during this call, so that no other program can join in.
fn bind(kind: Type, address: SocketAddr, leaving: &[Arc<Holder>]) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    let is_tcp = kind == Type::STREAM;
    socket.set_nonblocking(true)?;
    // Connections of an earlier run may linger on the port. On UDP this would let a second program in.
    socket.set_reuse_address(is_tcp)?;
    let share = |on| {
        let mut all = leaving.iter().flat_map(|it| [&it.bound.socket, &socket]);
        all.try_for_each(|socket| socket.set_reuse_port(on))
    };
    let bound = share(true)
        .and_then(|()| socket.bind(&address.into()))
        .and_then(|()| if is_tcp { socket.listen(BACKLOG) } else { Ok(()) });
    share(false).and(bound)?;
    Ok(socket)
}

impl Drop for Bound {
    /// Frees a TCP port at once, though a task that is ending may still have a copy of the socket.
    fn drop(&mut self) {
        drop(self.socket.shutdown(Shutdown::Both));
    }
}
