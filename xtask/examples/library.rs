//! The worker behind the library rows of `cargo xtask bench`, which builds it optimised.
//!
//! Each line of input is a backend. It runs `/bin/true` on that in the current
//! directory, and answers with the seconds that it took. A line
//! `resolve FILE` only reads and resolves that policy. With an argument it first fills 2 GiB.

use std::error::Error;
use std::io;
use std::time::Instant;

use provebox::{Policy, Sandbox};

fn main() -> Result<(), Box<dyn Error>> {
    let ballast = vec![1u8; if std::env::args().len() > 1 { 2 << 30 } else { 0 }];
    std::hint::black_box(&ballast);
    for line in io::stdin().lines() {
        let line = line?;
        if let Some(file) = line.strip_prefix("resolve ") {
            let start = Instant::now();
            let plan = Sandbox::new(Policy::from_file(file)?).plan()?;
            let elapsed = start.elapsed();
            if let Some(skipped) = plan.notes().first() {
                return Err(skipped.clone().into());
            }
            println!("{}", elapsed.as_secs_f64());
            continue;
        }
        let policy = Policy::default().backend(line);
        let start = Instant::now();
        let outcome = Sandbox::new(policy).command("/bin/true").blocking().output();
        let elapsed = start.elapsed();
        if !outcome.success() {
            return Err(outcome.to_string().into());
        }
        println!("{}", elapsed.as_secs_f64());
    }
    Ok(())
}
