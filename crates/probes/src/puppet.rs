//! HTTPS from the command's place, for an actor that has no TLS.
//!
//! The actor lends that place. It connects to a port of the probe's, and tells what a client inside
//! would go by: its variables, and the certificates that those name. It then connects where it is
//! told, and carries bytes both ways. The client and the servers are threads of the probe's.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use provebox_egress::cryptography;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use crate::unconfined::PATIENCE;

/// The most bytes that are read of any one thing.
const MOST: u64 = 1 << 20;

/// A certificate for `127.0.0.1`, which vouches for itself.
#[derive(Clone)]
pub(crate) struct Identity {
    certificate: CertificateDer<'static>,
    config: Arc<ServerConfig>,
}

impl Identity {
    pub(crate) fn new() -> io::Result<Self> {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]);
        let rcgen::CertifiedKey { cert, signing_key } = made.map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .and_then(|it| {
                it.with_no_client_auth().with_single_cert(vec![cert.der().clone()], key.into())
            });
        Ok(Identity { certificate: cert.into(), config: config.map_err(io::Error::other)?.into() })
    }

    pub(crate) fn pem(&self) -> String {
        let text = STANDARD.encode(&self.certificate);
        format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")
    }
}

/// A loopback port whose connections a thread serves in turn, until this is dropped.
pub(crate) struct Service {
    pub(crate) port: u16,
    /// What it has read: the requests, for a server, and the answers, for a client.
    heard: Arc<Mutex<Vec<u8>>>,
    is_over: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

/// Keeps what was read.
type Note<'a> = &'a dyn Fn(&[u8]);

impl Service {
    fn new(
        serve: impl Fn(TcpStream, Note<'_>) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (port, heard, is_over) =
            (listener.local_addr()?.port(), Arc::default(), Arc::default());
        let mut service = Service { port, heard, is_over, thread: None };
        let (heard, is_over) = (Arc::clone(&service.heard), Arc::clone(&service.is_over));
        let work = move || {
            let note =
                |bytes: &[u8]| heard.lock().unwrap_or_else(PoisonError::into_inner).extend(bytes);
            let streams = listener.incoming().map_while(Result::ok);
            for stream in streams.take_while(|_| !is_over.load(Ordering::SeqCst)) {
                // What came of it shows in what was heard.
                let _ = stream.set_read_timeout(Some(PATIENCE)).and(stream.set_nodelay(true));
                let _ = serve(stream, &note);
            }
        };
        service.thread = Some(std::thread::Builder::new().spawn(work)?);
        Ok(service)
    }

    /// A server that answers each request with that request. It has no TLS without an `identity`.
    pub(crate) fn server(identity: Option<Identity>) -> io::Result<Self> {
        Service::new(move |stream, note| match &identity {
            Some(Identity { config, .. }) => {
                let tls = ServerConnection::new(Arc::clone(config)).map_err(io::Error::other)?;
                echo(StreamOwned::new(tls, stream), note)
            }
            None => echo(stream, note),
        })
    }

    /// A client that makes the request of each errand that an actor's `lend` names by its number.
    pub(crate) fn client(errands: Arc<Mutex<Vec<Errand>>>) -> io::Result<Self> {
        Service::new(move |mut actor, note| {
            let [number, variables, roots] = [(); 3].map(|()| until(&mut actor, b"\0"));
            let errands = errands.lock().unwrap_or_else(PoisonError::into_inner);
            let errand = number?.parse().ok().and_then(|number: usize| errands.get(number));
            let variables = variables?;
            let variables = variables.lines().filter_map(|line| line.split_once('=')).collect();
            let errand = errand.ok_or(io::ErrorKind::InvalidData)?;
            errand.run(actor, &variables, &roots?).map(|answer| note(answer.as_bytes()))
        })
    }

    pub(crate) fn heard(&self) -> String {
        String::from_utf8_lossy(&self.heard.lock().unwrap_or_else(PoisonError::into_inner)).into()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
        if TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

fn echo(mut stream: impl Read + Write, note: Note<'_>) -> io::Result<()> {
    let request = until(&mut stream, b"\r\n\r\n")?;
    note(request.as_bytes());
    let length = request.len() + 1;
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{request}\0")?;
    stream.flush()
}

/// What comes before `end`. Nothing after that is read.
fn until(from: &mut impl Read, end: &[u8]) -> io::Result<String> {
    let (mut from, mut text) = (BufReader::with_capacity(1, from.take(MOST)), Vec::new());
    while !text.ends_with(end) {
        if from.read_until(end[end.len() - 1], &mut text)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(String::from_utf8_lossy(&text[..text.len() - end.len()]).into())
}

/// How a request gets to its server. With no proxy in the actor's variables, it is always directly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Connect,
    Socks,
    Directly,
}

/// One request to make from the actor's place.
pub(crate) struct Errand {
    pub(crate) port: u16,
    pub(crate) way: Way,
    /// The server's certificate, if it has TLS. The client trusts that too, as a hostile one would.
    pub(crate) identity: Option<Identity>,
    /// The request's first line and headers. `$NAME` stands for that variable of the actor's.
    pub(crate) request: String,
}

impl Errand {
    /// Returns the answer, if it is the server's.
    fn run(
        &self,
        mut actor: TcpStream,
        variables: &BTreeMap<&str, &str>,
        roots: &str,
    ) -> io::Result<String> {
        let proxy = variables.get("https_proxy").filter(|_| self.way != Way::Directly);
        let (login, port) = match proxy.and_then(|url| url.rsplit_once(':')) {
            Some((rest, port)) => {
                let login = rest.strip_prefix("http://").and_then(|it| Some(it.split_once('@')?.0));
                (login, port.parse().map_err(io::Error::other)?)
            }
            None => (None, self.port),
        };
        // Five digits and their end.
        actor.write_all(format!("{port:05}\0").as_bytes())?;
        match self.way {
            _ if proxy.is_none() => {}
            Way::Socks => self.ask_socks(&mut actor, login)?,
            _ => {
                let login = STANDARD.encode(login.unwrap_or_default());
                let head = format!("CONNECT 127.0.0.1:{} HTTP/1.1\r\n", self.port);
                actor.write_all(
                    format!("{head}Proxy-Authorization: Basic {login}\r\n\r\n").as_bytes(),
                )?;
                until(&mut actor, b"\r\n\r\n")?;
            }
        }
        let fill =
            |text: String, (name, value): (&&str, &&str)| text.replace(&format!("${name}"), value);
        let request = variables.iter().fold(self.request.clone(), fill);
        let request =
            format!("{request}\r\nHost: 127.0.0.1:{}\r\nConnection: close\r\n\r\n", self.port);
        let Some(identity) = &self.identity else { return ask(actor, &request) };
        let mut store = RootCertStore::empty();
        let theirs = CertificateDer::pem_slice_iter(roots.as_bytes()).flatten();
        store.add_parsable_certificates(theirs.chain([identity.certificate.clone()]));
        let config = ClientConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()
            .map(|it| it.with_root_certificates(store).with_no_client_auth());
        let tls = config.and_then(|it| {
            ClientConnection::new(it.into(), std::net::IpAddr::from(Ipv4Addr::LOCALHOST).into())
        });
        ask(StreamOwned::new(tls.map_err(io::Error::other)?, actor), &request)
    }

    fn ask_socks(&self, proxy: &mut TcpStream, login: Option<&str>) -> io::Result<()> {
        let mut request = if login.is_some() { vec![5, 1, 2, 1] } else { vec![5, 1, 0] };
        for part in login.iter().flat_map(|login| login.splitn(2, ':')) {
            request.extend([part.len() as u8].into_iter().chain(part.bytes()));
        }
        request.extend([5, 1, 0, 1, 127, 0, 0, 1].into_iter().chain(self.port.to_be_bytes()));
        proxy.write_all(&request)?;
        proxy.read_exact(&mut vec![0; 12 + login.map_or(0, |_| 2)])
    }
}

/// The server's answers end in a NUL, and the proxy's own do not.
fn ask(mut stream: impl Read + Write, request: &str) -> io::Result<String> {
    stream.write_all(request.as_bytes())?;
    until(&mut stream, b"\0")
}
