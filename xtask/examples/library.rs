//! The worker behind the library rows of `cargo xtask bench`, which builds it optimised.
//!
//! Each line of input is a backend and the controls to waive. It runs `/bin/true` in the current
//! directory under that policy, and answers with the seconds that it took. A line
//! `resolve FILE` only reads and resolves that policy.

use std::error::Error;
use std::io;
use std::time::Instant;

use provebox::{Policy, Sandbox};

fn main() -> Result<(), Box<dyn Error>> {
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
        let mut words = line.split_whitespace();
        let mut policy = Policy::default().backend(words.next().ok_or("no backend is named")?);
        for control in words {
            policy = policy.waive(control.parse()?);
        }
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
