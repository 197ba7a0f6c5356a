//! A server on loopback that answers as a test tells it, and remembers what it was asked.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::wire::{Message, bytes};
use crate::servers::free_port;

type Seen = Mutex<Vec<(Instant, Message)>>;

pub struct Mock {
    pub port: u16,
    seen: Arc<Seen>,
}

pub fn reply(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    bytes(&format!("HTTP/1.1 {status} Said"), headers, body)
}

/// For a request that is never to be answered.
pub fn hang() -> Vec<u8> {
    loop {
        std::thread::park();
    }
}

impl Mock {
    /// `answer` gets each request, and how many came before it. After a reply that says
    /// `Connection: close`, the server hangs up.
    pub fn new(answer: impl Fn(&Message, usize) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::on(free_port(), answer)
    }

    pub fn on(
        port: u16,
        answer: impl Fn(&Message, usize) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let mock = Self { port, seen: Arc::default() };
        let seen = mock.seen.clone();
        let serve = Arc::new(move |stream: TcpStream| {
            let mut stream = BufReader::new(stream);
            while let Ok(request) = Message::read(&mut stream) {
                let before = {
                    let mut seen = seen.lock().unwrap();
                    seen.push((Instant::now(), request.clone()));
                    seen.len() - 1
                };
                let reply = answer(&request, before);
                let is_last = memchr::memmem::find(&reply, b"Connection: close").is_some();
                if stream.get_mut().write_all(&reply).is_err() || is_last {
                    return;
                }
            }
        });
        std::thread::spawn(move || {
            for (stream, serve) in listener.incoming().flatten().zip(std::iter::repeat(serve)) {
                std::thread::spawn(move || serve(stream));
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn seen(&self) -> Vec<Message> {
        self.seen.lock().unwrap().iter().map(|(_, request)| request.clone()).collect()
    }

    pub fn targets(&self) -> Vec<String> {
        self.seen().iter().map(|request| request.target().into()).collect()
    }

    pub fn times(&self) -> Vec<Instant> {
        self.seen.lock().unwrap().iter().map(|(time, _)| *time).collect()
    }
}
