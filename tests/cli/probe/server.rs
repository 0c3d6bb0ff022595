//! A loopback server that does whatever a test says with each request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

#[derive(Debug, Clone)]
pub struct Seen {
    /// Counts the requests before it.
    pub number: usize,
    pub source_port: u16,
    /// The head and the body.
    pub text: String,
}

/// Writes the answer, and says whether to keep the connection.
type Script = dyn Fn(&Seen, &mut dyn Write) -> std::io::Result<bool> + Send + Sync;

pub struct Server {
    pub port: u16,
    seen: Arc<Mutex<Vec<Seen>>>,
}

pub fn answer(out: &mut dyn Write, status: u16, headers: &str, body: &str) -> std::io::Result<bool> {
    let length = body.len();
    out.write_all(format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {length}\r\n\r\n{body}").as_bytes())?;
    Ok(true)
}

pub fn ok(_: &Seen, out: &mut dyn Write) -> std::io::Result<bool> {
    answer(out, 200, "", "ok")
}

/// Leaves the connection open until the client gives up.
pub fn silent(_: &Seen, _: &mut dyn Write) -> std::io::Result<bool> {
    Ok(true)
}

impl Server {
    pub fn new(script: impl Fn(&Seen, &mut dyn Write) -> std::io::Result<bool> + Send + Sync + 'static) -> Self {
        Self::start(Arc::new(script), None)
    }

    /// Is `shop.test`, and wants a client certificate. Writes `ca.pem`, `cert.pem` and `key.pem`.
    pub fn secure(folder: &Path) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["shop.test".into()]).unwrap().signed_by(&key, &authority).unwrap();
        for (name, pem) in [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())] {
            std::fs::write(folder.join(name).with_extension("pem"), pem).unwrap();
        }

        #[allow(deprecated, reason = "ring is the one provider that is built")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
        let config = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients)
            .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
        Self::start(Arc::new(ok), Some(Arc::new(config.unwrap())))
    }

    /// Presents this certificate, whatever is wrong with it, and never sends `close_notify`.
    pub fn presenting(
        certificate: &[u8],
        key: &KeyPair,
        script: impl Fn(&Seen, &mut dyn Write) -> std::io::Result<bool> + Send + Sync + 'static,
    ) -> Self {
        Self::start(Arc::new(script), Some(Arc::new(tls_config(certificate, key))))
    }

    fn start(script: Arc<Script>, tls: Option<Arc<ServerConfig>>) -> Self {
        let log = Arc::new(Mutex::default());
        let seen = log.clone();
        let converse = move |mut stream: TcpStream| {
            let port = stream.peer_addr()?.port();
            let Some(config) = &tls else { return serve(&stream, port, &*script, &seen) };
            let session = ServerConnection::new(config.clone()).unwrap();
            // Closing over unread bytes would send a reset in place of the alert.
            serve(StreamOwned::new(session, &stream), port, &*script, &seen)
                .or_else(|_| stream.read_to_end(&mut Vec::new()).map(drop))
        };
        Self { port: listen(converse).port(), seen: log }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn wait_for(&self, requests: usize) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.seen().len() < requests {
            assert!(Instant::now() < deadline, "{requests} requests never came");
            thread::sleep(Duration::from_millis(5));
        }
    }
}

pub fn tls_config(certificate: &[u8], key: &KeyPair) -> ServerConfig {
    #[allow(deprecated, reason = "ring is the one provider that is built")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = provider.key_provider.load_private_key(key.serialize_der().try_into().unwrap()).unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.to_vec().into()], key));
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    builder.with_no_client_auth().with_cert_resolver(Arc::new(identity))
}

/// Gives each connection to `converse`, on a thread of its own, and returns the address.
pub fn listen(converse: impl Fn(TcpStream) -> std::io::Result<()> + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, converse) = (listener.local_addr().unwrap(), Arc::new(converse));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let converse = converse.clone();
            thread::spawn(move || stream.set_nodelay(true).and_then(|()| converse(stream)));
        }
    });
    address
}

fn serve(stream: impl Read + Write, source_port: u16, script: &Script, log: &Mutex<Vec<Seen>>) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut text = String::new();
        while !text.ends_with("\r\n\r\n") {
            if stream.read_line(&mut text)? == 0 {
                return Ok(());
            }
        }
        let length = text.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = Vec::new();
        (&mut stream).take(length.unwrap_or(0)).read_to_end(&mut body)?;
        text += &String::from_utf8_lossy(&body);
        let seen = {
            let mut log = log.lock().unwrap();
            let seen = Seen { number: log.len(), source_port, text };
            log.push(seen.clone());
            seen
        };
        if !script(&seen, stream.get_mut())? {
            return Ok(());
        }
    }
}
