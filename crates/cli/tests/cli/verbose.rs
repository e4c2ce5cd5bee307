//! `-v`.

use provebox_tests::Lab;

use crate::{End, provebox};

#[test]
fn a_refusal_is_told_step_by_step_with_no_secret_and_no_escape() {
    let lab = Lab::default();
    std::fs::write(lab.ws.join("a\x1b[2J\nb"), "").unwrap();
    let options = ["--backend", "none", "--hide", "a\x1b[2J\nb", "-e", "TOKEN=hunter2"];
    for start in [["-v", "run"], ["run", "--verbose"]] {
        let args = [&start[..], &options, &["--", "echo", "hunter2"]].concat();
        let ended = provebox(&lab, &args).end();
        ended.refused(&["debug: planned", r"a\u{1b}[2J\nb", "TOKEN", "ended status=Refused"]);
        assert!(!ended.stderr.contains("hunter2") && !ended.stderr.contains('\x1b'), "{ended:?}");
    }
}

#[test]
fn a_run_names_its_backend_only_when_asked() {
    let lab = Lab::default();
    if provebox(&lab, &["explain"]).end().status != 0 {
        return eprintln!("SKIP: no backend runs the default policy here");
    }
    assert_eq!(provebox(&lab, &["run", "-c", "echo hi"]).end().all(), (0, "hi\n", ""));
    let ended = provebox(&lab, &["run", "-v", "--json", "-c", "echo hi"]).end();
    let json = ended.json();
    assert!(json["stdout"] == "hi\n" && json["stderr"] == "", "{json}");
    for step in [&format!("selected backend={}", json["backend"]), "ended status=Ok exit_code=0"] {
        assert!(ended.stderr.contains(step), "{ended:?}");
    }
}
