//! A great deal of data through provebox, whose memory must stay flat.

use std::io::{self, Read, Write};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::{Trial, end, memory};

/// How much the peak may grow after the first sixteenth, in KiB.
const FLAT: u64 = 2048;

pub(super) fn run(trial: &Trial) -> Result<String> {
    let mebibytes = trial.amount([1024, 128], [1024, 32]) as u64;
    let bytes = mebibytes << 20;
    let script = format!("head -c {bytes} /dev/zero; read end; exit 7");
    let mut peaks = Vec::new();
    // With a cap, every byte passes through provebox itself.
    for options in [&[][..], &["--max-output", "2G"]] {
        let mut command = trial.cli(&[], options, &script);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (id, mut output) = (child.id().to_string(), child.stdout.take().context("no pipe")?);
        let mut peak_after = |count: u64| {
            let copied = io::copy(&mut output.by_ref().take(count), &mut io::sink())?;
            ensure!(copied == count, "the output ended {} bytes early", count - copied);
            memory(&id, "VmHWM")
        };
        let (early, late) = (peak_after(bytes / 16)?, peak_after(bytes - bytes / 16)?);
        child.stdin.take().context("no pipe")?.write_all(b"\n")?;
        let (rest, status) = (io::copy(&mut output, &mut io::sink())?, child.wait()?);
        ensure!(rest == 0 && status.code() == Some(7), "{rest} bytes too many, and {status}");
        ensure!(late <= early + FLAT, "the peak grew from {early} to {late} KiB");
        peaks.push((late, late - early));
    }

    // Captured output stops at its cap, however much more comes.
    let mut flood =
        trial.cli(&["sh", "-c", r#""$@" | wc -c"#, "sh"], &["--json"], "trap '' TERM; yes");
    let printed: u64 = end(&mut flood)?.stdout.trim().parse()?;
    ensure!((8 << 20..16 << 20).contains(&printed), "--json printed {printed} bytes");

    let (peak, growth) =
        peaks.into_iter().reduce(|a, b| (a.0.max(b.0), a.1.max(b.1))).unwrap_or_default();
    Ok(format!(
        "{mebibytes} MiB, twice; peak {:.1} MiB, which grew by {growth} KiB",
        peak as f64 / 1024.
    ))
}
