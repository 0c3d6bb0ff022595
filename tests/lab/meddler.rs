//! Stands between gameday and the lab's API server: logs each request, and can spoil it.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use parking_lot::Mutex;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::harness::{Lab, Running, wait_until};

#[derive(Debug, Clone)]
pub struct Request {
    /// `PATCH /api/v1/nodes/n1`.
    pub line: String,
    pub headers: String,
    pub body: String,
}

pub enum Fate {
    Pass,
    Answer(u16, &'static str),
    /// The server acts on it, and the answer is lost.
    PassUnanswered,
    HangUp,
}

type Script = Box<dyn FnMut(&Request) -> Fate + Send>;

struct State {
    script: Script,
    log: Vec<Request>,
    /// Connections that are older than these counts have been cut, or made silent.
    cuts: usize,
    silences: usize,
}

pub struct Meddler {
    pub url: String,
    pub kubeconfig: String,
    state: Arc<Mutex<State>>,
    _upstream: Running,
}

impl Meddler {
    pub fn start(lab: &Lab) -> Self {
        let socket = lab.dir.path().join("api.sock");
        let upstream = Running::spawn(lab.exec("kubectl").arg("proxy").arg("--unix-socket").arg(&socket));
        wait_until("kubectl proxy", 30, || socket.exists());

        let state = State { script: Box::new(|_| Fate::Pass), log: Vec::new(), cuts: 0, silences: 0 };
        let state = Arc::new(Mutex::new(state));
        let (bound, address) = std::sync::mpsc::channel();
        let (network, shared) = (fs::File::open(format!("/run/netns/{}-cp", lab.name)).unwrap(), state.clone());
        thread::spawn(move || {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            bound.send(listener.local_addr().unwrap()).unwrap();
            for client in listener.incoming().flatten() {
                let (socket, state): (PathBuf, _) = (socket.clone(), shared.clone());
                thread::spawn(move || serve(client, &socket, &state));
            }
        });
        let url = format!("http://{}", address.recv().unwrap());
        let kubeconfig = lab.write("meddled.yaml", &kubeconfig(&url, "{}"));
        Self { url, kubeconfig, state, _upstream: upstream }
    }

    pub fn script(&self, script: impl FnMut(&Request) -> Fate + Send + 'static) {
        self.state.lock().script = Box::new(script);
    }

    pub fn cut_connections(&self) {
        self.state.lock().cuts += 1;
    }

    pub fn silence_connections(&self) {
        self.state.lock().silences += 1;
    }

    pub fn await_request(&self, ending: &str) {
        wait_until(ending, 60, || self.state.lock().log.iter().any(|request| request.line.ends_with(ending)));
    }

    /// The requests since the last call.
    pub fn take_log(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().log)
    }

    /// Those of them that could change anything. The server stores no access review.
    pub fn take_writes(&self) -> Vec<String> {
        let lines = self.take_log().into_iter().map(|request| request.line);
        lines.filter(|line| !line.starts_with("GET ") && !line.ends_with("/selfsubjectaccessreviews")).collect()
    }

    pub fn start_drill(&self, lab: &Lab, playbook: &str, out: &str) -> Running {
        let playbook = lab.write(&format!("{out}.yaml"), playbook);
        lab.start(&["run", &playbook, "--yes", "--out", out, "--kubeconfig", &self.kubeconfig])
    }
}

pub fn kubeconfig(server: &str, user: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Config, current-context: meddled, clusters: [{{name: it, cluster: {{server: '{server}'}}}}],
         users: [{{name: it, user: {user}}}], contexts: [{{name: meddled, context: {{cluster: it, user: it}}}}]}}"
    )
}

/// One request to a connection, so that nothing needs to know where an answer ends.
fn serve(mut client: TcpStream, socket: &Path, state: &Mutex<State>) -> io::Result<()> {
    let request = read_request(&client)?;
    let (fate, born) = {
        let mut state = state.lock();
        state.log.push(request.clone());
        ((state.script)(&request), (state.cuts, state.silences))
    };
    if let Some(address) = request.line.strip_prefix("CONNECT ") {
        return tunnel(client, address);
    }
    match fate {
        Fate::HangUp => return Ok(()),
        Fate::Answer(code, body) => {
            return write!(client, "HTTP/1.1 {code} Meddled\r\nConnection: close\r\n\r\n{body}");
        }
        Fate::Pass | Fate::PassUnanswered => {}
    }
    let mut server = UnixStream::connect(socket)?;
    // kubectl adds the lab's own credentials only where there are none.
    let headers = request.headers.replace("authorization:", "x-meddled:");
    write!(server, "{} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n{}", request.line, request.body)?;
    if matches!(fate, Fate::PassUnanswered) {
        return server.read_to_end(&mut Vec::new()).map(drop);
    }
    server.set_read_timeout(Some(Duration::from_millis(50)))?;
    let mut chunk = [0; 16384];
    loop {
        let read = server.read(&mut chunk);
        let (cuts, silences) = {
            let state = state.lock();
            (state.cuts, state.silences)
        };
        match read {
            _ if cuts > born.0 => return Ok(()),
            _ if silences > born.1 => return client.read(&mut chunk).map(drop),
            Ok(0) => return Ok(()),
            Ok(length) => client.write_all(&chunk[..length])?,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
}

fn read_request(client: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(client);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> = head.collect();
    let (line, headers) = head.split_first().ok_or(ErrorKind::UnexpectedEof)?;
    let length = headers.iter().find_map(|header| header.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;
    let headers = headers.iter().map(|header| format!("{header}\r\n")).collect();
    Ok(Request { line: line.trim_end_matches(" HTTP/1.1").to_owned(), headers, body })
}

fn tunnel(mut client: TcpStream, address: &str) -> io::Result<()> {
    let mut server = TcpStream::connect(address)?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let (mut from_client, mut to_server) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut from_client, &mut to_server);
        to_server.shutdown(Shutdown::Both)
    });
    io::copy(&mut server, &mut client).map(drop)
}
