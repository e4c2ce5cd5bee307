//! The worker behind `cargo xtask stress`. See `docs/stress.md`.
//!
//! Its arguments are the `provebox` binary, whether to be short, the seed, and the parts to run.

#[cfg(target_os = "linux")]
mod parts;

fn main() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    return parts::run();
    #[cfg(not(target_os = "linux"))]
    anyhow::bail!("this needs Linux")
}
