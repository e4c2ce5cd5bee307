//! Measuring TLS that the proxy opens for a secret, against a server of our own on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::fixture::{Choice, Fixture};
use crate::process::Run;
use crate::workspace;

pub(super) const GIBIBYTE: u64 = 1 << 30;
const TOKEN: &str = "tok_0123456789abcdefghijklmnopqrstuv";

/// `/bin/true` with a secret, from a caller that trusts the system's roots.
pub(super) fn start(fixture: &mut Fixture, choice: Choice) -> Result<Command> {
    let mut cli =
        fixture.cli_with(choice, &["--secret", "TOKEN@example.com", "--", "/bin/true"])?;
    cli.env("TOKEN", TOKEN);
    Ok(cli)
}

/// What came of some requests on one connection.
pub(super) struct Fetched {
    pub(super) milliseconds: f64,
    /// The peak of the outermost process, which in a sandbox holds the proxy.
    pub(super) mebibytes: f64,
}

/// Has curl fetch `size` bytes `count` times, with no sandbox or else with the token as a secret.
pub(super) fn fetch(
    fixture: &mut Fixture,
    choice: Option<Choice>,
    size: u64,
    count: usize,
) -> Result<Fetched> {
    let program = workspace::build("release", &["--package=xtask", "--example=tls_site"])?;
    let certificate = tempfile::NamedTempFile::new_in("/var/tmp")?;
    let mut server = fixture.command(program);
    let mut server =
        server.arg(certificate.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).start()?;
    let port = BufReader::new(server.stdout.take().context("it is piped")?).lines().next();
    let host = format!("localhost:{}", port.context("the server did not start")??);

    let script = format!(
        "curl -fsS --cacert $SSL_CERT_FILE -H \"Authorization: Bearer $TOKEN\" -o /dev/null \
         -w '%{{size_download}} %{{time_total}}\\n' 'https://{host}/{size}?[1-{count}]' && read end"
    );
    let mut client = match choice {
        Some(choice) => fixture.cli_with(choice, &["--secret", &format!("TOKEN@{host}")])?,
        None => fixture.command("/bin/sh"),
    };
    client.args(["-c", &script]).env("TOKEN", TOKEN).env("SSL_CERT_FILE", certificate.path());
    let mut client = client.stdin(Stdio::piped()).stdout(Stdio::piped()).start()?;
    let lines = BufReader::new(client.stdout.take().context("it is piped")?).lines().take(count);
    let seconds = |line: std::io::Result<String>| {
        Ok(line?.strip_prefix(&format!("{size} ")).context("bytes were lost")?.parse::<f64>()?)
    };
    let times = lines.map(seconds).collect::<Result<Vec<_>>>()?;
    ensure!(times.len() == count, "curl failed");
    let status = std::fs::read_to_string(format!("/proc/{}/status", client.id()))?;
    let peak = status.lines().find_map(|it| it.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let mebibytes = peak.context("it has ended")?.trim().parse::<f64>()? / 1024.;
    // Waiting closes their inputs, which ends them.
    client.wait().and(server.wait())?;
    Ok(Fetched { milliseconds: times.iter().sum::<f64>() * 1e3, mebibytes })
}
