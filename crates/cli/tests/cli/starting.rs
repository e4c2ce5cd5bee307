//! The work of a start is spread over processes and cores, which no command may notice.

use provebox_tests::{Lab, backends, skip};

use crate::{End, binary, in_lab, on_host, run};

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

#[test]
fn descriptors_that_wait_in_a_socket_delay_no_start() {
    // It fills the user's quota under a low limit, shows that, and runs the rest of its arguments.
    let script = "import resource, socket as s, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
ours, theirs = s.socketpair()
try:
    for _ in range(3): s.send_fds(ours, [b'x'], [0] * 150)
except OSError: sys.exit(subprocess.call(sys.argv[1:]))
sys.exit('the quota was not reached')";
    let lab = Lab::default();
    // Root is exempt, but not in a user namespace.
    let mut python = vec!["python3", "-c", script];
    if rustix::process::geteuid().is_root() {
        python.splice(..0, ["unshare", "-Ur"]);
    }
    let crowded = || {
        let mut command = in_lab(&lab, "env");
        command.args(&python).env("PROVEBOX_STATE_DIR", lab.out.join("state"));
        command
    };
    if crowded().arg("true").end().status != 0 {
        return skip("a test of waiting descriptors: their quota cannot be reached here");
    }
    for backend in backends().filter(|it| ["unshare", "landlock"].contains(&&*it.name)) {
        let mut command = crowded();
        command.arg(binary()).arg("run").args(backend.flags());
        let ended = command.args(["-c", "echo out; echo err >&2; : 2>&- >../out/x"]).end();
        assert_eq!((&*ended.stdout, &*ended.stderr), ("out\n", "err\n"), "{ended:?}");
        assert_eq!(lab.text("out/x"), None);
    }
}

#[test]
fn a_run_starts_while_the_host_keeps_replacing_a_guarded_file() {
    for backend in backends().filter(|it| !it.is_container()) {
        let lab = Lab::default();
        on_host(&lab, "git init -q");
        let mut host = in_lab(&lab, "/bin/sh");
        host.args(["-c", "until [ -e ../over ]; do git config a.b 1; sleep 0.01; done"]);
        let mut host = host.spawn().unwrap();
        let ends = [(); 30].map(|()| run(&lab, backend, &["-c", "echo ran"]).end());
        lab.file("over", "");
        host.wait().unwrap();
        assert!(ends.iter().all(|it| it.stdout == "ran\n"), "{ends:?}");
    }
}
