//! The proxy as a client sees it. Servers are the tests' own, and names come from a table.

mod bounds;
mod requests;
mod rules;
#[cfg(feature = "tls")]
mod secrets;
mod tunnels;
mod upstream;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use provebox_core::{DenialLog, Host, Policy, Routes};

use crate::context::{Bounds, Context};
use crate::serve::Purpose;
use crate::service::listen_on_host;
use crate::{Egress, Proxy};

const PATIENCE: Duration = Duration::from_secs(30);

fn routes(policy: Policy, env: &[(&str, &str)]) -> Routes {
    let env = env.iter().map(|(name, value)| (name.into(), value.into())).collect();
    routes_on(policy, &Host { env, ..Host::default() })
}

fn routes_on(policy: Policy, host: &Host) -> Routes {
    let policy = policy.with_workspace(std::env::temp_dir());
    provebox_core::resolve(&policy, host).unwrap().routes().clone()
}

fn allowing(rules: &str) -> Policy {
    rules.split(' ').fold(Policy::default(), Policy::allow_host)
}

/// A running proxy.
struct Rig {
    proxy: Proxy,
    denials: DenialLog,
    lookups: Arc<Mutex<Vec<String>>>,
    _egress: Egress,
}

impl Rig {
    fn new(policy: Policy) -> Self {
        Rig::with(&routes(policy, &[]), |_| {})
    }

    /// It asks for no secret unless `adjust` puts one in.
    fn with(routes: &Routes, adjust: impl FnOnce(&mut Context)) -> Self {
        let (listener, proxy) = listen_on_host().unwrap();
        let (proxy, denials) = (Proxy { secret: None, ..proxy }, DenialLog::default());
        let lookups = Arc::new(Mutex::new(Vec::new()));
        let asked = Arc::clone(&lookups);
        let egress = Egress::start(vec![(Purpose::Proxy, Box::new(listener))], |closing| {
            let mut context = Context::new(routes, denials.clone(), proxy.clone(), closing)?;
            context.resolver = Arc::new(move |name| {
                let found = match name.split('.').next() {
                    Some("local") => Ok(vec![Ipv4Addr::LOCALHOST.into()]),
                    _ => Err(std::io::Error::other("no such name")),
                };
                asked.lock().unwrap().push(name);
                Box::pin(async { found })
            });
            adjust(&mut context);
            Ok(context)
        });
        Rig { proxy, denials, lookups, _egress: egress.unwrap() }
    }

    fn bounded(policy: Policy, adjust: impl FnOnce(&mut Bounds)) -> Self {
        Rig::with(&routes(policy, &[]), |context| adjust(&mut context.bounds))
    }

    fn connect(&self) -> TcpStream {
        let client = TcpStream::connect((Ipv4Addr::LOCALHOST, self.proxy.port)).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        client.set_nodelay(true).unwrap();
        client
    }

    /// Sends `request` on a connection of its own, and returns all that comes back.
    fn ask(&self, request: impl AsRef<[u8]>) -> String {
        finish(self.connect(), request)
    }

    fn get(&self, target: &str) -> String {
        self.ask(format!("GET http://{target}/ HTTP/1.1\r\nHost: {target}\r\n\r\n"))
    }

    fn tunnel(&self, target: &str) -> TcpStream {
        let mut client = self.connect();
        write!(client, "CONNECT {target} HTTP/1.1\r\n\r\n").unwrap();
        let head = head(&mut client);
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        client
    }

    /// Each as `TARGET HINT`.
    fn denials(&self) -> Vec<String> {
        self.denials.to_vec().iter().map(|it| format!("{} {}", it.target, it.hint)).collect()
    }
}

fn finish(mut client: TcpStream, request: impl AsRef<[u8]>) -> String {
    // A refusal may come before all is sent, and a reset after it.
    let _ = client.write_all(request.as_ref()).and_then(|()| client.shutdown(Shutdown::Write));
    let mut answer = Vec::new();
    let ended = client.read_to_end(&mut answer).map_err(|error| error.kind());
    assert!(matches!(ended, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{ended:?}");
    String::from_utf8_lossy(&answer).into_owned()
}

/// Reads up to an empty line, or the end.
fn head(stream: &mut impl Read) -> String {
    let (mut reader, mut head) = (BufReader::with_capacity(1, stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).unwrap_or(0) > 0 {}
    head
}

/// A server on loopback.
struct Server {
    port: u16,
    /// `127.0.0.1:PORT`.
    target: String,
    /// What it has read, an entry for each connection.
    heard: Arc<Mutex<Vec<Vec<u8>>>>,
}

/// A server's end of one connection, which keeps what is read.
struct Peer {
    stream: TcpStream,
    heard: Arc<Mutex<Vec<Vec<u8>>>>,
    index: usize,
}

impl Read for Peer {
    fn read(&mut self, into: &mut [u8]) -> std::io::Result<usize> {
        let count = self.stream.read(into)?;
        self.heard.lock().unwrap()[self.index].extend(&into[..count]);
        Ok(count)
    }
}

impl Server {
    fn new(serve: fn(&mut Peer) -> std::io::Result<()>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let heard: Arc<Mutex<Vec<Vec<u8>>>> = Arc::default();
        let server =
            Server { port: address.port(), target: address.to_string(), heard: Arc::clone(&heard) };
        std::thread::spawn(move || {
            for (index, stream) in listener.incoming().flatten().enumerate() {
                heard.lock().unwrap().push(Vec::new());
                let mut peer = Peer { stream, heard: Arc::clone(&heard), index };
                std::thread::spawn(move || serve(&mut peer));
            }
        });
        server
    }

    fn echo() -> Self {
        Server::new(echo)
    }

    /// Answers `served` to each request.
    fn web() -> Self {
        Server::new(|peer| {
            while !head(peer).is_empty() {
                peer.stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved")?;
            }
            Ok(())
        })
    }

    fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().iter().map(|it| String::from_utf8_lossy(it).into()).collect()
    }
}

fn echo(peer: &mut Peer) -> std::io::Result<()> {
    let mut back = peer.stream.try_clone()?;
    std::io::copy(peer, &mut back).map(drop)
}

/// An anonymous SOCKS client's greeting and request.
fn socks(name: &str, port: u16) -> Vec<u8> {
    [&[5, 1, 0, 5, 1, 0, 3, name.len() as u8], name.as_bytes(), &port.to_be_bytes()].concat()
}
