//! `cargo xtask escape-tests --matrix`: the hosts that people have, made on this one.

mod container;
mod expected;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::diagnosis::Diagnosis;
use crate::process::Run;
use crate::vm::{Guest, Host, Series};
use crate::workspace;

/// It leaves `doctor.json` in `$RESULTS`, and then runs real programs.
const SCRIPT: &[u8] = include_bytes!("../../guest/commands.sh");
/// The last Landlock ABI that changes what provebox does.
const LAST_ABI: u32 = 9;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Kind {
    /// This kernel, held to each Landlock ABI
    Abi,
    /// provebox inside provebox
    Nested,
    /// A default Docker container
    Container,
    /// Debian's 6.1 under QEMU
    #[value(name = "6.1")]
    V6_1,
    /// Debian's 6.12 under QEMU
    #[value(name = "6.12")]
    V6_12,
}

/// What one host reported, and whether real programs worked there, if they were tried.
struct Seen {
    host: String,
    report: Vec<u8>,
    works: bool,
}

/// Where the hosts depart from the table.
pub(crate) fn run(kinds: &[Kind], hosts: &[Host]) -> Result<Vec<String>> {
    let cli = workspace::build_cli()?;
    let mut problems = Vec::new();
    for kind in if kinds.is_empty() { Kind::value_variants() } else { kinds } {
        let seen = match kind {
            Kind::Abi => (1..=LAST_ABI).map(|abi| capped(&cli, abi)).collect(),
            Kind::Nested => {
                ["unshare", "landlock"].iter().map(|outer| nested(&cli, outer)).collect()
            }
            Kind::Container => container::examine(&cli),
            Kind::V6_1 => guest(Series::V6_1, hosts),
            Kind::V6_12 => guest(Series::V6_12, hosts),
        };
        for Seen { host, report, works } in seen? {
            let diagnosis = Diagnosis::parse(&report).with_context(|| host.clone())?;
            print!("\n{host}\n{diagnosis}");
            let mut found = expected::differences(&host, &diagnosis)?;
            found.extend((!works).then(|| "real programs failed; see above".to_owned()));
            problems.extend(found.iter().map(|problem| format!("{host}: {problem}")));
        }
    }
    Ok(problems)
}

/// What `doctor` prints when `start` makes the rest of its command line, with no Docker in reach.
fn doctor(cli: &Path, host: String, start: impl FnOnce(&mut Command)) -> Result<Seen> {
    let dir = tempfile::tempdir_in("/var/tmp")?;
    let workspace = dir.path().join("workspace");
    fs::create_dir(&workspace)?;
    let mut command = Command::new(cli);
    command.current_dir(workspace).env("PROVEBOX_STATE_DIR", dir.path().join("state"));
    start(command.env("DOCKER_HOST", "unix:///absent"));
    // Its status says only whether the default policy can run.
    let output =
        command.args(["doctor", "--json"]).stdout(Stdio::piped()).start()?.wait_with_output()?;
    Ok(Seen { host, report: output.stdout, works: true })
}

fn capped(cli: &Path, abi: u32) -> Result<Seen> {
    doctor(cli, format!("abi/{abi}"), |command| {
        command.env("PROVEBOX_TEST_ABI", abi.to_string());
    })
}

fn nested(cli: &Path, outer: &str) -> Result<Seen> {
    doctor(cli, format!("nested/{outer}"), |command| {
        command.args(["run", "--backend", outer, "-e", "PROVEBOX_STATE_DIR=state", "--"]).arg(cli);
    })
}

fn guest(series: Series, hosts: &[Host]) -> Result<Vec<Seen>> {
    let hosts = if hosts.is_empty() { Host::value_variants() } else { hosts };
    let guest = Guest::boot(series, hosts, SCRIPT)?;
    let read = |&host: &Host| {
        let results = guest.results(host);
        let report = fs::read(results.join("doctor.json"));
        Ok(Seen {
            host: format!("{series}/{host}"),
            report: report.with_context(|| format!("the guest left no report for {host}"))?,
            works: fs::read_to_string(results.join("status"))?.trim() == "0",
        })
    };
    hosts.iter().map(read).collect()
}
