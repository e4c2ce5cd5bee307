//! The command's place among processes.

use provebox_tests::{Lab, backends};

use crate::printed;

#[test]
fn the_command_can_start_a_session_or_a_group() {
    for backend in backends() {
        let lab = Lab::default();
        for call in ["setsid()", "setpgrp(0, 0)"] {
            let script = format!("use POSIX; {call}; print getpgrp() == $$ ? 'leads' : $!");
            let mut perl = backend.sandbox(lab.policy()).command("perl");
            assert_eq!(printed(perl.args(["-e", &script]).blocking().output()), "leads", "{call}");
        }
    }
}
