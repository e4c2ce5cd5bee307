//! `provebox doctor`.

use provebox::Control;
use provebox_tests::{Lab, Screen, backends, state_dir};

use crate::{End, provebox};

#[test]
fn the_default_is_the_backend_that_a_run_gets() {
    let lab = Lab::default();
    let ended = provebox(&lab, &["doctor", "--json"]).end();
    let json = ended.json();
    assert_eq!(ended.status, i32::from(json["default"].is_null()));
    assert_eq!(json["state_dir"].as_str(), state_dir().to_str());
    assert_eq!(
        provebox(&lab, &["run", "--json", "--", "true"]).end().json()["backend"],
        json["default"]
    );
    for backend in json["backends"].as_array().unwrap() {
        assert_eq!(backend["available"], backend["reason"].is_null());
    }
}

#[test]
fn the_table_and_the_json_tell_the_same() {
    for backend in backends() {
        let lab = Lab::default();
        let args = ["doctor", "--backend", &backend.name];
        let json = provebox(&lab, &args).args(["--json", "--fresh"]).end().json();
        let table = provebox(&lab, &args).env("TERM", "xterm").end();
        let runs_default = Control::BASELINE.iter().all(|&control| backend.proves(control));
        assert_eq!((table.status, &*table.stderr), (i32::from(!runs_default), ""));
        assert!(!table.stdout.contains('\x1b'), "colour in a pipe");

        assert_eq!(json["backends"].as_array().unwrap().len(), 1);
        let mut rows = table.stdout.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        assert_eq!(rows.next().unwrap(), ["control", &backend.name]);
        let unwrapped = table.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        for &control in Control::ALL {
            let verdict = &json["backends"][0]["controls"][control.name()];
            let [state, detail] = ["state", "detail"].map(|key| verdict[key].as_str().unwrap());
            assert_eq!(["proved", "partial"].contains(&state), backend.proves(control));
            assert_eq!(rows.next().unwrap(), [control.name(), &state.replace("unsupported", "-")]);
            let mentions = unwrapped.matches(&format!("({state}): {detail}")).count();
            assert_eq!(mentions, usize::from(state != "proved"), "{control} in {}", table.stdout);
        }
    }
}

#[test]
fn a_terminal_is_shown_progress_which_is_cleared_before_the_table() {
    for backend in backends().take(1) {
        let (lab, mut screen) = (Lab::default(), Screen::default());
        let mut child = screen.start(&mut provebox(&lab, &["doctor", "--backend", &backend.name]));
        let before = screen.until("control");
        let lines: Vec<_> = before.split('\r').map(str::trim_end).take(2).collect();
        assert_eq!(lines, [&format!("probing {} (1 of 1)", backend.name), ""]);
        screen.until("trace");
        child.wait().unwrap();
    }
}

#[test]
fn an_unknown_backend_is_bad_usage() {
    let ended = provebox(&Lab::default(), &["doctor", "--backend", "no-such"]).end();
    assert!(
        ended.status == 125 && ended.stdout.is_empty() && ended.stderr.contains("no-such"),
        "{ended:?}"
    );
}
