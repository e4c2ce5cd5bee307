//! `cargo xtask stress`. The work is done by `examples/stress`.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::as_user::Copies;
use crate::process::Run;
use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Do less of each part, as CI does
    #[arg(long)]
    short: bool,
    /// What the random choices follow
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Only these backends; one that is unavailable is then an error
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    backend: Vec<String>,
    /// Only these parts
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    #[arg(value_parser = ["crowd", "killed", "faults", "stream", "series", "sessions", "checkpoints", "verdicts"])]
    only: Vec<String>,
    /// Run as this user; needs root
    #[arg(long)]
    uid: Option<u32>,
}

pub(crate) fn run(Args { short, seed, backend, only, uid }: &Args) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "leaks are found through /proc, so this needs Linux");
    let (cli, worker) = (workspace::build_cli()?, workspace::build_as_tested("--example=stress")?);
    let copies = uid.map(|uid| Copies::new(uid, &cli)).transpose()?;
    let (cli, mut worker) = match &copies {
        Some(copies) => (copies.cli_path(), copies.copy_of(&worker)?),
        None => (cli, Command::new(worker)),
    };
    worker.arg(cli).args([short.to_string(), seed.to_string(), only.join(",")]);
    worker.env("PROVEBOX_EXPECT", backend.join(",")).run()
}
