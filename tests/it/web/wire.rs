//! HTTP/1.1 by hand, for both ends, so that the tests share no library with the engine.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

/// A request or a response.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub line: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = from.by_ref().lines();
        let mut next = || lines.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
        let mut message = Self { line: next()?, ..Self::default() };
        while let Some((name, value)) = next()?.split_once(':') {
            message.headers.push((name.to_lowercase(), value.trim().into()));
        }
        message.body =
            vec![0; message.header("content-length").map_or(0, |it| it.parse().unwrap())];
        from.read_exact(&mut message.body)?;
        Ok(message)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Of a request: its path and query.
    pub fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap()
    }

    pub fn status(&self) -> u16 {
        self.target().parse().unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }
}

/// A message with its `Content-Length`.
pub fn bytes(line: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let (headers, body) = (headers.iter().map(|it| format!("{it}\r\n")), body.as_ref());
    let head =
        format!("{line}\r\n{}Content-Length: {}\r\n\r\n", String::from_iter(headers), body.len());
    [head.as_bytes(), body].concat()
}

/// A client's connection to loopback.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn to(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(std::time::Duration::from_secs(120)))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    pub fn read(&mut self) -> io::Result<Message> {
        Message::read(&mut self.0)
    }

    /// `line` is a method and a target.
    pub fn ask(
        &mut self,
        line: &str,
        headers: &[&str],
        body: impl AsRef<[u8]>,
    ) -> io::Result<Message> {
        let headers = [&["Host: localhost"], headers].concat();
        self.write(bytes(&format!("{line} HTTP/1.1"), &headers, body))?;
        self.read()
    }

    /// All that comes until the server hangs up.
    pub fn rest(mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).unwrap();
        rest
    }
}

/// One request on a connection of its own.
#[track_caller]
pub fn ask(port: u16, line: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Message {
    Connection::to(port).unwrap().ask(line, headers, body).unwrap()
}
