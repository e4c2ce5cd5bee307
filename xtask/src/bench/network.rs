//! Measuring the proxy, against servers of our own on loopback.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::fixture::{Choice, Fixture};

const DOWNLOAD: usize = 1 << 30;
const CONNECTIONS: usize = 1000;

/// Opens every connection, and only then has each echo bytes of its own. Prints the milliseconds.
const CROWD: &str = r#"
import asyncio, os, resource, sys, time
port, count = map(int, sys.argv[1:])
resource.setrlimit(resource.RLIMIT_NOFILE, (4 * count,) * 2)
proxy = os.environ.get("https_proxy", "").rpartition(":")[2]
async def connect():
    reader, writer = await asyncio.open_connection("127.0.0.1", int(proxy or port))
    if proxy:
        writer.write(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % port)
        assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
    return reader, writer
async def echo(reader, writer):
    sent = b"\0" + os.urandom(64 << 10)
    writer.write(sent)
    writer.write_eof()
    assert await reader.read() == sent, "bytes were lost"
async def main():
    start = time.monotonic()
    ends = await asyncio.gather(*(connect() for _ in range(count)))
    await asyncio.gather(*(echo(*pair) for pair in ends))
    print((time.monotonic() - start) * 1000)
asyncio.run(asyncio.wait_for(main(), 120))
"#;

/// Serves `count` connections, each on a thread.
fn server(count: usize, serve: fn(TcpStream) -> io::Result<()>) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    #[cfg(unix)]
    rustix::net::listen(&listener, CONNECTIONS as i32)?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten().take(count) {
            std::thread::spawn(move || serve(client));
        }
    });
    Ok(port)
}

/// `program`, with no sandbox or else with `port` behind the proxy.
fn client(
    fixture: &mut Fixture,
    choice: Option<Choice>,
    port: u16,
    program: &str,
) -> Result<Command> {
    match choice {
        Some(choice) => {
            fixture.cli_with(choice, &["--allow-host", &format!("127.0.0.1:{port}"), "--", program])
        }
        None => Ok(fixture.command(program)),
    }
}

fn printed(mut command: Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// The milliseconds that curl takes over a gibibyte.
pub(super) fn download(
    fixture: &mut Fixture,
    choice: Option<Choice>,
    flags: &[&str],
) -> Result<f64> {
    let port = server(1, |mut client| {
        BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
        write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {DOWNLOAD}\r\n\r\n")?;
        let chunk = vec![b'x'; 1 << 20];
        (0..DOWNLOAD / chunk.len()).try_for_each(|_| client.write_all(&chunk))
    })?;
    let mut curl = client(fixture, choice, port, "/usr/bin/curl")?;
    curl.args(["-fsS", "-o", "/dev/null", "-w", "%{size_download} %{time_total}"]).args(flags);
    curl.arg(format!("http://127.0.0.1:{port}/"));
    let printed = printed(curl)?;
    let seconds = printed.strip_prefix(&format!("{DOWNLOAD} ")).context("bytes were lost")?;
    Ok(seconds.parse::<f64>()? * 1e3)
}

/// The milliseconds that a thousand connections take. It fails if one byte is lost or changed.
pub(super) fn crowd(fixture: &mut Fixture, choice: Option<Choice>) -> Result<f64> {
    #[cfg(unix)]
    {
        use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Nofile);
        setrlimit(Nofile, Rlimit { current: limit.current.max(Some(4096)), ..limit })?;
    }
    let port = server(CONNECTIONS, |client| io::copy(&mut &client, &mut &client).map(drop))?;
    let mut python = client(fixture, choice, port, "/usr/bin/python3")?;
    python.args(["-c", CROWD, &port.to_string(), &CONNECTIONS.to_string()]);
    Ok(printed(python)?.parse()?)
}
