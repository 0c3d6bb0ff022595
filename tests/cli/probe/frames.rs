//! A loopback HTTP/2 server that writes whatever frames a test says. It does not decode a request's headers.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::server::listen;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;

pub const INTERNAL_ERROR: u32 = 2;
pub const REFUSED_STREAM: u32 = 7;

/// One whole request, and the means to answer it.
#[derive(Clone)]
pub struct Stream {
    /// Count the connections and the requests before it.
    pub connection: usize,
    pub number: usize,
    pub id: u32,
    pub body: Vec<u8>,
    wire: Arc<Wire>,
}

struct Wire {
    socket: Mutex<TcpStream>,
    is_mute: AtomicBool,
}

pub struct Http2Server {
    pub address: SocketAddr,
    pub connections: Arc<AtomicUsize>,
    pub requests: Arc<AtomicUsize>,
}

impl Http2Server {
    pub fn new(script: impl Fn(Stream) + Send + Sync + 'static) -> Self {
        Self::limited(1000, script)
    }

    /// Allows this many streams at once.
    pub fn limited(streams: u32, script: impl Fn(Stream) + Send + Sync + 'static) -> Self {
        let (connections, requests) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let counters = (connections.clone(), requests.clone());
        let address = listen(move |mut socket| {
            let connection = counters.0.fetch_add(1, SeqCst);
            let wire = Arc::new(Wire { socket: Mutex::new(socket.try_clone()?), is_mute: false.into() });
            wire.write(SETTINGS, 0, 0, &[&[0, 3], &streams.to_be_bytes()[..]].concat());
            wire.write(WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes());
            socket.read_exact(&mut [0; 24])?;
            let mut bodies: HashMap<u32, Vec<u8>> = HashMap::new();
            loop {
                let (kind, flags, id, payload) = read_frame(&mut socket)?;
                match kind {
                    SETTINGS if flags & ACK == 0 => wire.write(SETTINGS, ACK, 0, &[]),
                    PING => wire.write(PING, ACK, 0, &payload),
                    DATA => bodies.entry(id).or_default().extend(payload),
                    _ => {}
                }
                if matches!(kind, DATA | HEADERS) && flags & END_STREAM != 0 {
                    let (number, body) = (counters.1.fetch_add(1, SeqCst), bodies.remove(&id).unwrap_or_default());
                    script(Stream { connection, number, id, body, wire: wire.clone() });
                }
            }
        });
        Self { address, connections, requests }
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.address)
    }
}

fn read_frame(socket: &mut TcpStream) -> io::Result<(u8, u8, u32, Vec<u8>)> {
    let mut head = [0; 9];
    socket.read_exact(&mut head)?;
    let [a, b, c, kind, flags, id @ ..] = head;
    let mut payload = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
    socket.read_exact(&mut payload)?;
    Ok((kind, flags, u32::from_be_bytes(id), payload))
}

impl Wire {
    fn write(&self, kind: u8, flags: u8, id: u32, payload: &[u8]) {
        let length = (payload.len() as u32).to_be_bytes();
        let frame = [&length[1..], &[kind, flags], &id.to_be_bytes(), payload].concat();
        if !self.is_mute.load(SeqCst) {
            let _ = self.socket.lock().unwrap().write_all(&frame);
        }
    }
}

impl Stream {
    pub fn headers(&self, fields: &[(&str, &str)], is_last: bool) {
        let literal = |(name, value): &(&str, &str)| {
            [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
        };
        let block: Vec<_> = fields.iter().flat_map(literal).collect();
        self.wire.write(HEADERS, END_HEADERS | u8::from(is_last), self.id, &block);
    }

    pub fn data(&self, bytes: &[u8], is_last: bool) {
        self.wire.write(DATA, u8::from(is_last), self.id, bytes);
    }

    /// A gRPC answer with this message and status.
    pub fn reply(&self, message: &[u8], status: &str) {
        self.headers(&[(":status", "200"), ("content-type", "application/grpc"), ("x-pod", "a")], false);
        self.data(&[&[0], &(message.len() as u32).to_be_bytes()[..], message].concat(), false);
        self.headers(&[("grpc-status", status)], true);
    }

    /// An answer that satisfies an HTTP/2 target and a gRPC health check alike.
    pub fn ok(&self) {
        self.reply(&[8, 1], "0");
    }

    pub fn reset(&self, code: u32) {
        self.wire.write(RST_STREAM, 0, self.id, &code.to_be_bytes());
    }

    /// Says that no stream after `last` will be processed.
    pub fn go_away(&self, last: u32) {
        self.wire.write(GOAWAY, 0, 0, &[last.to_be_bytes(), [0; 4]].concat());
    }

    pub fn ping(&self) {
        self.wire.write(PING, 0, 0, &[0; 8]);
    }

    pub fn hang_up(&self) {
        let _ = self.wire.socket.lock().unwrap().shutdown(Shutdown::Both);
    }

    /// Nothing more is written on its connection, as if the machine had died.
    pub fn fall_silent(&self) {
        self.wire.is_mute.store(true, SeqCst);
    }
}
