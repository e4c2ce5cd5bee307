//! What only the Docker backend does, on this machine's engine. The `docker` command looks on.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::process::{Child, Command, Stdio};

use provebox::Policy;
use provebox_tests::{Backend, Lab, backends, eventually, skip};

use crate::{End, binary, in_lab, provebox, run};

fn backend() -> Option<&'static Backend> {
    let backend = backends().find(|backend| backend.name == "docker")?;
    if Command::new("docker").arg("--version").output().is_err() {
        skip("a test of Docker: the `docker` command is not installed");
        return None;
    }
    Some(backend)
}

#[track_caller]
fn docker(args: &[&str]) -> String {
    let ended = Command::new("docker").args(args).end();
    assert_eq!(ended.status, 0, "{ended:?}");
    ended.stdout.trim().to_owned()
}

/// The id of the container that shows the lab's workspace, or nothing.
fn container_of(lab: &Lab) -> String {
    docker(&["ps", "-aq", "--filter", &format!("volume={}", lab.ws.display())])
}

/// Starts a run, and waits until its script has made `up`.
fn start(lab: &Lab, command: &mut Command) -> Child {
    let child = command.stdin(Stdio::piped()).spawn().unwrap();
    eventually("it is ready", || lab.ws.join("up").exists());
    child
}

/// Something of ours on the engine, and the words that remove it.
struct Made(&'static str, String);

impl Drop for Made {
    fn drop(&mut self) {
        let _ = Command::new("docker").args([self.0, "rm", "-f", &self.1]).output();
    }
}

/// An image of BusyBox, whose own entry point and user must be overridden.
fn busybox(lab: &Lab) -> Option<Made> {
    let Ok(program) = fs::read("/bin/busybox") else {
        skip("a test of Docker images: busybox-static is not installed");
        return None;
    };
    let copy = lab.file("image/tools/busybox", program);
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o755)).unwrap();
    for name in ["sh", "cat", "ls", "id"] {
        symlink("busybox", copy.with_file_name(name)).unwrap();
    }
    lab.file("image/data/own", "image\n");
    let import = r#"chmod 777 image/data && tar -C image -c . | docker import -c 'ENV PATH=/tools' \
        -c 'ENV A=image' -c 'ENV B=image' -c 'ENTRYPOINT ["/absent"]' -c 'USER 7' -c 'VOLUME /data' -"#;
    let ended = Command::new("sh").args(["-c", import]).current_dir(&lab.root).end();
    assert_eq!(ended.status, 0, "{ended:?}");
    // Podman's answer holds the id twice.
    Some(Made("image", ended.stdout.split_whitespace().last().unwrap().to_owned()))
}

#[test]
fn a_named_image_brings_its_own_programs_and_stays_read_only() {
    let lab = Lab::default();
    let Some(image) = backend().and_then(|_| busybox(&lab)) else { return };
    let script = "cat /data/own; echo $A $B; id -u; ls /usr || echo no host; echo new >new
                  (: >/data/new) || (: >/new) || echo denied";
    let args = ["run", "--json", "--image", &image.1, "-e", "B=user", "--", "sh", "-c", script];
    let json = provebox(&lab, &args).end().json();
    let uid = lab.ws.metadata().unwrap().uid();
    assert_eq!(json["stdout"], format!("image\nimage user\n{uid}\nno host\ndenied\n"), "{json}");
    assert_eq!((&json["backend"], lab.text("ws/new").unwrap()), (&"docker".into(), "new\n".into()));
}

#[test]
fn a_profile_that_reads_only_what_is_declared_reads_the_image_and_not_the_host() {
    let lab = Lab::default();
    let Some(image) = backend().and_then(|_| busybox(&lab)) else { return };
    lab.file("ws/given", "given\n");
    lab.file("ws/kept", "kept\n");
    let script = "cat /data/own given; cat kept || ls /usr || (: >new) || echo denied";
    let policy = Policy::hermetic().with_workspace(&lab.ws).read(lab.ws.join("given"));
    let sandbox = backend().unwrap().sandbox(policy.image(&image.1));
    let outcome = sandbox.command("sh").args(["-c", script]).blocking().output();
    assert_eq!(outcome.stdout, b"image\ngiven\ndenied\n", "{outcome:?}");
}

#[test]
fn a_missing_image_is_named_and_never_pulled() {
    let Some(backend) = backend() else { return };
    let lab = Lab::default();
    for (image, words) in [("provebox-test-absent", "has no image"), ("../info?", "not the name")] {
        let ended = run(&lab, backend, &["--image", image, "-c", ": >ran"]).end();
        assert!(ended.status == 125 && ended.stderr.contains(words), "{ended:?}");
        assert!(ended.stderr.contains(image) && lab.text("ws/ran").is_none());
    }
}

#[test]
fn an_engine_that_is_absent_forbidden_or_remote_is_told_apart() {
    let lab = Lab::default();
    let forbidden = lab.out.join("forbidden");
    let _listener = UnixListener::bind(&forbidden).unwrap();
    fs::set_permissions(&forbidden, fs::Permissions::from_mode(0o0)).unwrap();
    let mut cases = vec![
        (format!("unix://{}/absent", lab.out.display()), "no engine listens"),
        ("tcp://example.com:2375".to_owned(), "remote engine"),
    ];
    match rustix::process::geteuid().is_root() {
        true => skip("an engine that this user may not use: root may use any"),
        false => cases.push((format!("unix://{}", forbidden.display()), "no permission")),
    }
    for (address, words) in cases {
        let mut command = provebox(&lab, &["run", "--backend", "docker", "-c", ": >ran"]);
        let ended = command.env("DOCKER_HOST", address).end();
        assert!(ended.status == 125 && ended.stderr.contains(words), "{ended:?}");
        assert_eq!(lab.text("ws/ran"), None);
    }
}

#[test]
fn a_run_on_another_backend_does_not_call_the_engine() {
    let Some(native) = backends().find(|backend| !backend.is_container()) else { return };
    let lab = Lab::default();
    let listener = UnixListener::bind(lab.out.join("engine")).unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut command = run(&lab, native, &["--backend", "auto", "-c", "echo ran"]);
    command.env("DOCKER_HOST", format!("unix://{}/engine", lab.out.display()));
    assert_eq!(command.end().all(), (0, "ran\n", ""));
    assert!(listener.accept().is_err());
}

#[test]
fn the_engine_is_told_no_secret_and_the_container_goes_with_the_run() {
    let Some(backend) = backend() else { return };
    let lab = Lab::default();
    let script = r#"echo "$TOKEN" >token; : >up; read canary"#;
    let mut child = start(&lab, &mut run(&lab, backend, &["-e", "TOKEN=canary", "-c", script]));
    assert_eq!(lab.text("ws/token").unwrap(), "canary\n");
    let told = docker(&["inspect", &container_of(&lab)]);
    assert!(told.contains("provebox.stage") && !told.contains("canary"), "{told}");
    child.wait().unwrap();
    assert_eq!(container_of(&lab), "");
}

#[test]
fn the_container_of_a_killed_caller_ends_even_with_its_streams_full() {
    let Some(backend) = backend() else { return };
    let lab = Lab::default();
    let mut command = run(&lab, backend, &["-c", "yes & : >up; sleep 90"]);
    let mut child = start(&lab, command.stdout(Stdio::piped()));
    child.stdin.as_mut().unwrap().write_all(&[0; 60_000]).unwrap();
    assert_ne!(container_of(&lab), "");
    child.kill().unwrap();
    eventually("the container is gone", || container_of(&lab).is_empty());
    child.wait().unwrap();
}

#[test]
fn the_next_run_removes_a_container_that_never_started_unless_its_caller_lives() {
    let lab = Lab::default();
    let Some((backend, image)) = backend().and_then(|it| Some((it, busybox(&lab)?))) else {
        return;
    };
    let held = File::open(&lab.out).unwrap();
    held.lock().unwrap();
    let user = format!("provebox.user={}", rustix::process::geteuid().as_raw());
    let [live, stale] = [&lab.out, &lab.home].map(|stage| {
        let stage = format!("provebox.stage={}", stage.display());
        Made("container", docker(&["create", "-l", &user, "-l", &stage, &image.1]))
    });
    let exists = |made: &Made| !docker(&["ps", "-aq", "-f", &format!("id={}", made.1)]).is_empty();
    assert_eq!(run(&lab, backend, &["-c", "true"]).end().all(), (0, "", ""));
    assert_eq!((exists(&live), exists(&stale)), (true, false));
    held.unlock().unwrap();
    run(&lab, backend, &["-c", "true"]).end();
    assert!(!exists(&live));
}

#[test]
fn a_container_that_is_killed_from_outside_is_an_error_and_not_an_exit() {
    let Some(backend) = backend() else { return };
    let lab = Lab::default();
    let mut command = run(&lab, backend, &["-c", ": >up; sleep 90"]);
    let child = start(&lab, command.stderr(Stdio::piped()));
    docker(&["kill", &container_of(&lab)]);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(125), "{output:?}");
    assert_eq!(container_of(&lab), "");
}

#[test]
fn the_command_cannot_reach_the_relay_or_the_init() {
    let Some(backend) = backend() else { return };
    let script = r#"exec 2>/dev/null
        (echo own >/proc/$$/fd/1)
        for file in /proc/1/fd/1 /proc/1/mem /proc/$PPID/mem /.provebox/init; do
            (: >>$file) && echo opened $file
        done
        ls /proc/$$/fd
        kill -STOP 1; kill -KILL 1; exit 7"#;
    let lab = Lab::default();
    let ended = run(&lab, backend, &["--timeout", "30s", "-c", script]).end();
    assert_eq!(ended.all(), (7, "own\n0\n1\n2\n", ""));
}

#[test]
fn input_that_the_command_leaves_stays_in_the_callers_pipe() {
    let Some(backend) = backend() else { return };
    let lab = Lab::default();
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"first\nsecond\n").unwrap();
    let mut command = run(&lab, backend, &["-c", "read line; echo $line"]);
    assert_eq!(command.stdin(reader.try_clone().unwrap()).end().all(), (0, "first\n", ""));
    drop(writer);
    let mut rest = String::new();
    reader.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "second\n");
}

#[test]
fn a_timeout_gets_past_streams_that_nobody_reads() {
    let Some(backend) = backend() else { return };
    let lab = Lab::default();
    let mut command = run(&lab, backend, &["--timeout", "500ms", "--", "yes"]);
    let mut child =
        command.stdin(File::open("/dev/zero").unwrap()).stdout(Stdio::piped()).spawn().unwrap();
    eventually("it has ended", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(124));
}

#[test]
fn the_command_gets_the_callers_umask_and_a_real_null_device() {
    let Some(backend) = backend() else { return };
    let lab = Lab::default();
    let mut command = in_lab(&lab, "sh");
    command.args(["-c", r#"umask 027; exec "$@""#, "sh"]).arg(binary()).arg("run");
    command.args(backend.flags()).args(["-c", "umask; test -c /dev/stdin"]);
    assert_eq!(command.end().all(), (0, "0027\n", ""));
}

#[test]
fn a_path_that_is_not_text_is_refused_by_name() {
    let Some(backend) = backend() else { return };
    let lab = Lab::default();
    let file = lab.file(std::ffi::OsStr::from_bytes(b"out/odd\xff"), "");
    let ended = run(&lab, backend, &["-w"]).arg(file).args(["-c", ": >ran"]).end();
    assert!(ended.stderr.contains("out/odd") && ended.stderr.contains("UTF-8"), "{ended:?}");
    assert_eq!((ended.status, lab.text("ws/ran")), (125, None));
}

#[test]
fn a_tool_that_is_linked_onto_the_path_is_there_with_its_interpreter() {
    let (Some(backend), lab) = (backend(), Lab::default()) else { return };
    let install = "mkdir -p ~/.local/bin ~/tools/a/bin ~/shells/b/bin; echo private > ~/notes
        cp /bin/sh ~/shells/b/bin; ln -s ~/shells/b/bin/sh ~/tools/a/bin/sh
        printf '#!%s/tools/a/bin/sh\\necho ran' ~ > ~/tools/a/bin/a; chmod +x ~/tools/a/bin/a
        ln -s ../../tools/a/bin/a ~/.local/bin/a";
    crate::on_host(&lab, install);
    let mut command = run(&lab, backend, &["-c", "a && test ! -e ~/notes"]);
    command.env("PATH", format!("{}:{}/.local/bin", Lab::PATH, lab.home.display()));
    assert_eq!(command.end().printed(), "ran\n");
}
