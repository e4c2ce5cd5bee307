//! `cargo xtask escape-tests`

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::as_user::Stage;
use crate::diagnosis::Diagnosis;
use crate::process::{Run, conclude};
use crate::vm::{Guest, Host, Series, expected};
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    local: Local,
    /// Boot this Debian kernel, and compare with xtask/guest/expected.txt
    #[arg(long, conflicts_with_all = ["expect", "uid"])]
    kernel: Option<Series>,
}

/// The options for a run on this machine.
#[derive(clap::Args)]
pub(crate) struct Local {
    /// Fail unless these backends are available and tested in full
    #[arg(long, value_name = "BACKENDS", value_delimiter = ',')]
    pub(crate) expect: Vec<String>,
    /// As root, run as this ordinary user, who needs no account
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..i64::from(u32::MAX)))]
    pub(crate) uid: Option<u32>,
}

pub(crate) fn run(Args { local, kernel }: &Args) -> Result<()> {
    let problems = match kernel {
        Some(series) => in_guest(*series)?,
        None => here(local)?,
    };
    conclude("the escape tests", &problems)
}

fn here(local: &Local) -> Result<Vec<String>> {
    let cli = workspace::build_cli("dev")?;
    let stage = local.uid.map(|uid| Stage::new(uid, &cli)).transpose()?;
    let diagnosis = examine(&cli, stage.as_ref())?;
    print!("{diagnosis}");
    diagnosis.skips().iter().for_each(|skip| println!("SKIP: {skip}"));
    Ok(diagnosis.problems(&local.expect))
}

/// Runs the probes afresh, and leaves the caller's own certificates alone.
pub(crate) fn examine(cli: &Path, stage: Option<&Stage>) -> Result<Diagnosis> {
    let state = tempfile::tempdir()?;
    let mut doctor = stage.map(Stage::cli).unwrap_or_else(|| {
        let mut own = Command::new(cli);
        own.env("PROVEBOX_STATE_DIR", state.path().join("state"));
        own
    });
    doctor.args(["doctor", "--fresh", "--json"]).stdout(Stdio::piped());
    // Its status says only whether the default policy can run.
    Diagnosis::parse(&doctor.start()?.wait_with_output()?.stdout)
}

fn in_guest(series: Series) -> Result<Vec<String>> {
    let hosts = Host::value_variants();
    let guest = Guest::boot(series, hosts, include_bytes!("../guest/doctor.sh"))?;
    let mut problems = Vec::new();
    for &host in hosts {
        let report = fs::read(guest.results(host).join("doctor.json"))
            .with_context(|| format!("the guest left no report for {host}"))?;
        let diagnosis = Diagnosis::parse(&report)?;
        print!("\nLinux {series}, {host}\n{diagnosis}");
        diagnosis.skips().iter().for_each(|skip| println!("{skip}"));
        let differences = expected::differences(series, host, &diagnosis)?;
        problems.extend(differences.iter().map(|difference| format!("{host}: {difference}")));
    }
    Ok(problems)
}
