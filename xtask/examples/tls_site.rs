//! For `cargo xtask bench`: an HTTPS server on loopback that answers `GET /SIZE` with so many bytes.
//!
//! It writes its certificate to the file that its argument names, prints its port, and ends when its
//! input does.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::Engine;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

fn main() -> Result<()> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let text = base64::engine::general_purpose::STANDARD.encode(made.cert.der());
    let pem = format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n");
    std::fs::write(std::env::args_os().nth(1).context("name a file")?, pem)?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(provebox_egress::cryptography());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![made.cert.into()], key.into())?);
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|client| drop(serve(client, &config)));
    });
    Ok(io::copy(&mut io::stdin(), &mut io::sink()).map(drop)?)
}

fn serve(client: TcpStream, config: &Arc<ServerConfig>) -> Result<()> {
    client.set_nodelay(true)?;
    let tls = StreamOwned::new(ServerConnection::new(Arc::clone(config))?, client);
    let (mut tls, chunk) = (BufReader::new(tls), [b'x'; 64 << 10]);
    loop {
        let lines = (&mut tls).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let size = head.first().and_then(|line| line.split(['/', '?', ' ']).nth(2));
        let size: usize = size.context("the client has left")?.parse()?;
        let answer = format!("HTTP/1.1 200 OK\r\nContent-Length: {size}\r\n\r\n");
        let (start, rest) = (&chunk[..size % chunk.len()], size / chunk.len());
        tls.get_mut().write_all(&[answer.as_bytes(), start].concat())?;
        (0..rest).try_for_each(|_| tls.get_mut().write_all(&chunk))?;
        tls.get_mut().flush()?;
    }
}
