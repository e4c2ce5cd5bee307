//! The work of a start is spread over processes and cores, which no command may notice.

use provebox_tests::{Lab, backends, skip};

use crate::{End, binary, in_lab, on_host};

const CORES: &str = "grep Cpus_allowed_list /proc/self/status";

#[test]
fn the_command_may_use_the_cores_that_its_caller_may() {
    let lab = Lab::default();
    let all = on_host(&lab, &format!("{CORES} | cut -f2"));
    let last = all.trim().rsplit([',', '-']).next().unwrap();
    for backend in backends().filter(|backend| !backend.is_container()) {
        for cores in [all.trim(), last].repeat(10) {
            let mut pinned = in_lab(&lab, "taskset");
            pinned.args(["-c", cores]).arg(binary()).arg("run").args(backend.flags());
            let ended = pinned.args(["-c", CORES]).end();
            assert_eq!(ended.printed(), format!("Cpus_allowed_list:\t{cores}\n"));
        }
    }
}

#[test]
fn nothing_runs_if_a_namespace_that_is_made_on_the_side_cannot_be() {
    let lab = Lab::default();
    // The limit is that of a user namespace of the test's own.
    let limited = |kind: &str, most: &str| {
        let script = r#"echo "$2" >/proc/sys/user/max_"$1"_namespaces && shift 2 && exec "$@""#;
        let mut command = in_lab(&lab, "unshare");
        command.args(["-Ur", "sh", "-c", script, "sh", kind, most]);
        command.env("PROVEBOX_STATE_DIR", lab.out.join("state"));
        command
    };
    if backends().all(|it| it.name != "unshare")
        || limited("net", "9").arg("true").end().status != 0
    {
        return skip("a test of limits on namespaces: none can be set here");
    }
    let run = |kind, most| {
        let words = ["run", "--backend", "unshare", "--", "touch", "ran"];
        limited(kind, most).arg(binary()).args(words).end()
    };
    for kind in ["net", "ipc", "uts"] {
        run(kind, "0").refused(&["cannot make namespaces", "/proc/sys/user"]);
        assert_eq!(lab.text("ws/ran"), None, "{kind}");
    }
    run("net", "1000").printed();
    assert!(lab.text("ws/ran").is_some());
}
