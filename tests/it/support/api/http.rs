//! Just enough HTTP/1.1: keep-alive, chunked bodies, and control of every byte sent.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

pub struct Incoming {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self(BufReader::new(socket)))
    }

    pub fn receive(&mut self) -> io::Result<Incoming> {
        let start = self.line()?;
        let mut words = start.split(' ').map(str::to_owned);
        let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = self.line()?.split_once(':') {
            headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
        }
        let mut body = Vec::new();
        if let Some(length) = headers.get("content-length") {
            self.append(&mut body, length.parse().map_err(io::Error::other)?)?;
        } else if headers.contains_key("transfer-encoding") {
            loop {
                let length = usize::from_str_radix(&self.line()?, 16).map_err(io::Error::other)?;
                self.append(&mut body, length)?;
                self.line()?;
                if length == 0 {
                    break;
                }
            }
        }
        Ok(Incoming { method, path, headers, body })
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line.trim_end().to_owned()),
        }
    }

    fn append(&mut self, body: &mut Vec<u8>, length: usize) -> io::Result<()> {
        let start = body.len();
        body.resize(start + length, 0);
        self.0.read_exact(&mut body[start..])
    }

    /// Opens a response whose body follows in chunks.
    pub fn head(&mut self, status: u16, headers: &BTreeMap<String, String>) -> io::Result<()> {
        let lines: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} Scripted\r\ntransfer-encoding: chunked\r\n{lines}\r\n");
        self.0.get_mut().write_all(head.as_bytes())
    }

    pub fn chunk(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() { Ok(()) } else { self.0.get_mut().write_all(&framed(bytes)) }
    }

    /// Ends the body, in the same packet as its last bytes.
    pub fn finish(&mut self, bytes: &[u8]) -> io::Result<()> {
        let last = if bytes.is_empty() { Vec::new() } else { framed(bytes) };
        self.0.get_mut().write_all(&[last, framed(b"")].concat())
    }

    /// Says nothing until the client gives up.
    pub fn stall(&mut self) -> io::Result<()> {
        io::copy(&mut self.0, &mut io::sink())?;
        hang_up()
    }
}

/// The error that makes the server drop the connection.
pub fn hang_up() -> io::Result<()> {
    Err(io::ErrorKind::ConnectionAborted.into())
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}
