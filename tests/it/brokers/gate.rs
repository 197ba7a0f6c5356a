//! What librdkafka's mock broker lacks, put in front of it: TLS, a login, and a limit of size.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::Scratch;

const PRODUCE: i16 = 0;
const SASL_HANDSHAKE: i16 = 17;
const API_VERSIONS: i16 = 18;
const SASL_AUTHENTICATE: i16 = 36;
const MESSAGE_TOO_LARGE: i16 = 10;
const SASL_AUTHENTICATION_FAILED: i16 = 58;

#[derive(Default)]
pub struct Gate {
    pub tls: Option<Arc<ServerConfig>>,
    /// Of the user `me`, by PLAIN. Any other login is refused, in words that name its mechanism.
    pub password: Option<&'static str>,
    /// Of a request to produce, which must be of version 7 and for partition 0 of the topic `n`.
    pub max_bytes: Option<usize>,
}

/// From the files of [`certificates`](crate::servers::certificates).
pub fn server_tls(home: &Scratch) -> Arc<ServerConfig> {
    let chain = vec![CertificateDer::from_pem_file(home.path().join("server.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(home.path().join("server.key")).unwrap();
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    builder.with_no_client_auth().with_single_cert(chain, key).unwrap().into()
}

impl Gate {
    /// Stands in front of the broker at the loopback port `inner`, and gives its own port.
    pub fn open(self, inner: u16) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (outer, gate) = (listener.local_addr().unwrap().port(), Arc::new(self));
        std::thread::spawn(move || {
            for (client, gate) in listener.incoming().flatten().map(|it| (it, gate.clone())) {
                std::thread::spawn(move || match gate.tls.clone().map(ServerConnection::new) {
                    Some(tls) => gate.serve(StreamOwned::new(tls.unwrap(), client), inner, outer),
                    None => gate.serve(client, inner, outer),
                });
            }
        });
        outer
    }

    fn serve(&self, mut client: impl Read + Write, inner: u16, outer: u16) -> io::Result<()> {
        let mut broker = TcpStream::connect(("127.0.0.1", inner))?;
        let (mut is_admitted, mut mechanism) = (self.password.is_none(), Vec::new());
        loop {
            let request = read(&mut client)?;
            let short = |at: usize| i16::from_be_bytes([request[at], request[at + 1]]);
            let (key, version, body) = (short(0), short(2), &request[10 + short(8) as usize..]);
            let mut reply = request[4..8].to_vec();
            match key {
                SASL_HANDSHAKE => {
                    mechanism = body[2..].to_vec();
                    reply.extend([&[0, 0, 0, 0, 0, 1], body].concat());
                }
                SASL_AUTHENTICATE => {
                    is_admitted =
                        body[4..] == *format!("\0me\0{}", self.password.unwrap()).as_bytes();
                    let code = if is_admitted { 0 } else { SASL_AUTHENTICATION_FAILED };
                    let words = [b"invalid credentials with ", &mechanism[..]].concat();
                    reply.extend([code, words.len() as i16].map(i16::to_be_bytes).concat());
                    reply.extend([&words[..], &[0; 4]].concat());
                }
                PRODUCE if self.max_bytes.is_some_and(|limit| request.len() > limit) => {
                    reply.extend([0, 0, 0, 1, 0, 1, b'n', 0, 0, 0, 1, 0, 0, 0, 0]);
                    reply.extend(
                        [&MESSAGE_TOO_LARGE.to_be_bytes()[..], &[0xff; 24], &[0; 4]].concat(),
                    );
                }
                _ if is_admitted || key == API_VERSIONS => {
                    write(&mut broker, &request)?;
                    reply = read(&mut broker)?;
                }
                _ => return Ok(()),
            }
            if key == API_VERSIONS && version < 3 {
                let added = [SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0].map(i16::to_be_bytes);
                reply[9] += 2;
                reply.splice(10..10, added.concat());
            }
            // The broker tells clients where it is.
            let address = |port: u16| [&b"127.0.0.1\0\0"[..], &port.to_be_bytes()].concat();
            while let Some(at) = memchr::memmem::find(&reply, &address(inner)) {
                reply[at..][..13].copy_from_slice(&address(outer));
            }
            write(&mut client, &reply)?;
        }
    }
}

fn read(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    stream.read_exact(&mut len)?;
    let mut frame = vec![0; u32::from_be_bytes(len) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

fn write(stream: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())?;
    stream.flush()
}
