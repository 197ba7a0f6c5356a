//! TLS to MySQL.
//!
//! The client library always trusts its own list of public authorities, and takes no verifier. So it
//! talks to a private socket, and this carries its packets over TLS that is set up as for any other
//! client. The request for TLS is one packet more than the library knows of, so until the login ends
//! the packets' numbers differ by one between the two sides.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use mysql::consts::CapabilityFlags;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::KEEPALIVE;
use crate::net;

/// The bit for TLS, in the second byte of either side's capabilities.
const TLS: u8 = CapabilityFlags::CLIENT_SSL.bits().to_le_bytes()[1];
/// A request for TLS is this much of the start of a login.
const REQUEST_BYTES: usize = 32;
/// In a greeting, what lies between the server's version and its capabilities.
const BEFORE_CAPABILITIES: usize = 14;
/// The first bytes of the two answers that end a login.
const OK: u8 = 0x00;
const ERROR: u8 = 0xff;

/// Carries one connection.
pub(super) struct Tunnel {
    folder: TempDir,
    failure: oneshot::Receiver<io::Error>,
    task: AbortHandle,
    is_in_use: bool,
}

struct Packet {
    number: u8,
    body: Vec<u8>,
}

impl Tunnel {
    pub fn open(host: &str, port: u16, tls: ClientConfig, timeout: Duration) -> io::Result<Self> {
        let runtime = net::runtime()?;
        let _inside = runtime.enter();
        let folder =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let listener = UnixListener::bind(folder.path().join("socket"))?;
        let host = host.to_owned();
        let (tell, failure) = oneshot::channel();
        let task = runtime.spawn(async move {
            let Ok((mut client, _)) = listener.accept().await else { return };
            let securing = tokio::time::timeout(timeout, secure(&mut client, &host, port, tls));
            let carried = match securing.await.unwrap_or_else(|late| Err(late.into())) {
                Ok(Some(server)) => carry(&mut client, server).await,
                other => other.map(drop),
            };
            // The reason is sent before the library sees its socket close.
            if let Err(why) = carried {
                _ = tell.send(why);
            }
        });
        Ok(Self { folder, failure, task: task.abort_handle(), is_in_use: false })
    }

    pub fn socket(&self) -> String {
        self.folder.path().join("socket").to_string_lossy().into()
    }

    /// Why it closed, if it did so by itself.
    pub fn failure(mut self) -> Option<io::Error> {
        self.failure.try_recv().ok()
    }

    /// Removes the socket's name, and lets the connection run until either side ends it.
    pub fn detach(mut self) {
        self.is_in_use = true;
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        if !self.is_in_use {
            self.task.abort();
        }
    }
}

/// Connects, and sends the client's login once TLS is up. `None` if the server turns it away first.
async fn secure(
    client: &mut UnixStream,
    host: &str,
    port: u16,
    tls: ClientConfig,
) -> io::Result<Option<TlsStream<TcpStream>>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let mut server = TcpStream::connect((host, port)).await?;
    server.set_nodelay(true)?;
    SockRef::from(&server).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    let greeting = Packet::read(&mut server).await?;
    if greeting.body.first() == Some(&ERROR) {
        return greeting.write(client).await.map(|()| None);
    }
    let version_end = memchr::memchr(0, &greeting.body);
    let offers = version_end.and_then(|end| greeting.body.get(end + BEFORE_CAPABILITIES + 1));
    if offers.is_none_or(|it| it & TLS == 0) {
        return Err(io::Error::other("the server does not support TLS"));
    }
    greeting.write(client).await?;
    let Packet { number, mut body } = Packet::read(client).await?;
    if body.len() < REQUEST_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    body[1] |= TLS;
    Packet { number, body: body[..REQUEST_BYTES].into() }.write(&mut server).await?;
    let mut server = TlsConnector::from(Arc::new(tls)).connect(name, server).await?;
    Packet { number: number.wrapping_add(1), body }.write(&mut server).await?;
    Ok(Some(server))
}

async fn carry(client: &mut UnixStream, server: TlsStream<TcpStream>) -> io::Result<()> {
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = tokio::io::split(server);
    let up = async {
        let mut packet = Packet::read(&mut from_client).await?;
        // The first command after the login has the number 0.
        while packet.number != 0 {
            packet.number = packet.number.wrapping_add(1);
            packet.write(&mut to_server).await?;
            packet = Packet::read(&mut from_client).await?;
        }
        packet.write(&mut to_server).await?;
        tokio::io::copy(&mut from_client, &mut to_server).await
    };
    let down = async {
        loop {
            let mut packet = Packet::read(&mut from_server).await?;
            packet.number = packet.number.wrapping_sub(1);
            packet.write(&mut to_client).await?;
            if let Some(&(OK | ERROR)) = packet.body.first() {
                return tokio::io::copy(&mut from_server, &mut to_client).await;
            }
        }
    };
    tokio::select! {
        ended = up => ended.map(drop),
        ended = down => ended.map(drop),
    }
}

impl Packet {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let [low, middle, high, number] = from.read_u32().await?.to_be_bytes();
        let mut body = vec![0; u32::from_le_bytes([low, middle, high, 0]) as usize];
        from.read_exact(&mut body).await?;
        Ok(Self { number, body })
    }

    async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let [low, middle, high, _] = (self.body.len() as u32).to_le_bytes();
        to.write_all(&[&[low, middle, high, self.number], &self.body[..]].concat()).await?;
        to.flush().await
    }
}
