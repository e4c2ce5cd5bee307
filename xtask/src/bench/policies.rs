//! Starts under policies with many rules.

use anyhow::Result;

use super::checkpoints;
use super::fixture::{Fixture, LARGE, file_name, processor_time, time};
use crate::process::Run;
use crate::workspace;

pub(super) fn hermetic(fixture: &mut Fixture) -> Result<f64> {
    let mut cli = fixture.cli_with("auto", &["--profile", "hermetic"])?;
    cli.args((0..1000).flat_map(|index| ["-r".to_owned(), file_name(index * 5)]));
    cli.args(["--", "/bin/true"]).current_dir(fixture.repository_with(5000)?);
    time(cli)
}

pub(super) fn hidden(fixture: &mut Fixture, count: usize) -> Result<f64> {
    let mut cli = fixture.cli_with("bwrap", &[])?;
    cli.args((0..count).flat_map(|index| ["--hide".to_owned(), file_name(index)]));
    cli.args(["--", "/bin/true"]).current_dir(fixture.repository_with(5000)?);
    processor_time(cli)
}

/// It guards some names at any depth, so each start walks the whole tree.
pub(super) fn srt(fixture: &mut Fixture) -> Result<f64> {
    let (dir, policy) = (checkpoints::repository(fixture, LARGE)?, fixture.aside("srt.toml"));
    if !policy.exists() {
        let settings = policy.with_extension("json");
        let text = r#"{"filesystem": {"allowWrite": ["."]}, "network": {"allowedDomains": []}}"#;
        workspace::write(&settings, text)?;
        let text = fixture.provebox(&["import", "srt"])?.arg(settings).current_dir(&dir).read()?;
        workspace::write(&policy, text)?;
    }
    let mut cli = fixture.cli_with("auto", &["--policy"])?;
    cli.arg(policy).args(["--", "/bin/true"]).current_dir(dir);
    time(cli)
}
