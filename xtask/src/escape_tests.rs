//! `cargo xtask escape-tests`

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::as_user::Copies;
use crate::diagnosis::Diagnosis;
use crate::process::{Run, conclude};
use crate::{matrix, vm, workspace};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    local: Local,
    /// Test other hosts against the table in docs/hosts.md: all, or only those named
    #[arg(long, value_name = "HOSTS", num_args = 0.., value_delimiter = ',')]
    #[arg(conflicts_with_all = ["expect", "uid"])]
    matrix: Option<Vec<matrix::Kind>>,
    /// Who is tested on the matrix's older kernels [default: all]
    #[arg(long, value_delimiter = ',', requires = "matrix")]
    host: Vec<vm::Host>,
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

pub(crate) fn run(Args { local, matrix, host }: &Args) -> Result<()> {
    let problems = match matrix {
        Some(kinds) => matrix::run(kinds, host)?,
        None => here(local)?,
    };
    conclude("the escape tests", &problems)
}

fn here(local: &Local) -> Result<Vec<String>> {
    let cli = workspace::build_cli()?;
    let copies = local.uid.map(|uid| Copies::new(uid, &cli)).transpose()?;
    let diagnosis = examine(&cli, copies.as_ref())?;
    print!("{diagnosis}");
    diagnosis.skips().iter().for_each(|skip| println!("SKIP: {skip}"));
    Ok(diagnosis.problems(&local.expect))
}

/// Runs the probes afresh, and leaves the caller's own certificates alone.
pub(crate) fn examine(cli: &Path, copies: Option<&Copies>) -> Result<Diagnosis> {
    let state = tempfile::tempdir()?;
    let mut doctor = copies.map(Copies::cli).unwrap_or_else(|| {
        let mut own = Command::new(cli);
        own.env("PROVEBOX_STATE_DIR", state.path().join("state"));
        own
    });
    doctor.args(["doctor", "--fresh", "--json"]).stdout(Stdio::piped());
    // Its status says only whether the default policy can run.
    Diagnosis::parse(&doctor.start()?.wait_with_output()?.stdout)
}
