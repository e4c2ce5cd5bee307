//! A line that says which backend is being probed, for a user at a terminal.

use std::io::{self, IsTerminal, Write};

use provebox::{Diagnosis, Doctor, Error};

/// Every line is padded to this, so that it covers the one before with no escape sequence.
const WIDTH: usize = 32;

/// Runs `doctor`. If stderr is a terminal, it shows the line there meanwhile and then clears it.
pub(super) fn run(doctor: Doctor) -> Result<Diagnosis, Error> {
    if !io::stderr().is_terminal() {
        return doctor.run_blocking();
    }
    let announce =
        |name: &str, number, count| show(&format!("probing {name} ({number} of {count})"));
    let diagnosis = doctor.announcing(announce).run_blocking();
    show("");
    diagnosis
}

/// The cursor goes back to the start, so that whatever is printed next replaces the line.
fn show(line: &str) {
    let _ = io::stderr().write_all(format!("{line:WIDTH$.WIDTH$}\r").as_bytes());
}
