//! `provebox doctor`.

#[cfg(target_os = "linux")]
mod apparmor;
mod progress;
mod table;

use std::io::{self, IsTerminal};

use provebox::{BackendReport, Doctor, Registry};

use crate::print;
use crate::report::Audience;

const AFTER_HELP: &str = "\
Exit status: 0 if a listed backend can run the default policy, else 1.

Examples:
  provebox doctor
  provebox doctor --backend landlock --fresh --json";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// Look at this backend alone
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Examine Docker with this image
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    /// Run the probes again, even where a certificate is kept
    #[arg(long)]
    fresh: bool,
    /// Print the findings as JSON, with the evidence for each control
    #[arg(long)]
    json: bool,
}

pub(crate) fn main(Args { backend, image, fresh, json }: Args) -> u8 {
    let doctor = image.into_iter().fold(Registry::builtin().doctor().fresh(fresh), Doctor::image);
    let diagnosis = match progress::run(doctor.backend(backend.as_deref().unwrap_or("auto"))) {
        Ok(diagnosis) => diagnosis,
        Err(error) => return Audience { json, file: None }.tell(&error.into()),
    };
    let printed = match json {
        true => print::json(&diagnosis),
        false => {
            let text = table::render(&diagnosis, wants_colour());
            #[cfg(target_os = "linux")]
            let text = text + &apparmor::advice(&diagnosis);
            print::text(&text)
        }
    };
    print::status_after(
        printed,
        (!diagnosis.backends.iter().any(BackendReport::runs_default_policy)).into(),
    )
}

fn wants_colour() -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    // A Windows console shows escapes literally unless it is set up, and then sets no TERM.
    let understood = !variable("TERM").is_empty() && variable("TERM") != "dumb";
    io::stdout().is_terminal() && understood && variable("NO_COLOR").is_empty()
}
