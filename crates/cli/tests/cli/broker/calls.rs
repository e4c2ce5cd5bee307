//! What the broker performs is what the kernel would have done.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use provebox_tests::Lab;

use super::{brokered, compile, has};
use crate::{End, in_lab};

const GUARD: [&str; 2] = ["--protect", "absent"];

#[test]
fn each_call_has_the_result_that_it_has_unconfined() {
    const SCRIPT: &str = include_str!("calls.py");
    if !has("python3") {
        return;
    }
    let bare = in_lab(&Lab::default(), "python3").args(["-c", SCRIPT]).end();
    assert!(bare.status == 0 && bare.stdout.contains("mkdir again EEXIST"), "{bare:?}");
    for on in brokered() {
        // With no guard the kernel does the writing, and with a hidden path the broker reads too.
        let hidden = ["--protect", "absent", "--hide", "secret"];
        for options in [&[][..], &GUARD, &hidden] {
            let ended = on.python(&Lab::default(), options, SCRIPT).end();
            let pairs = ended.stdout.lines().zip(bare.stdout.lines());
            let wrong: Vec<_> = pairs.filter(|(seen, wanted)| seen != wanted).collect();
            assert!(
                ended.status == 0 && wrong.is_empty(),
                "{on:?} {options:?}: {wrong:#?} {}",
                ended.stderr
            );
        }
    }
}

/// Executing a file fails with ETXTBSY while anybody has it open for writing.
#[test]
fn a_program_can_be_executed_as_soon_as_it_is_written() {
    let script = "import errno, os
errors = set()
for _ in range(1000):
    os.close(os.open('made', os.O_WRONLY | os.O_CREAT, 0o700))
    try: os.execv('made', ['made'])
    except OSError as error: errors.add(errno.errorcode[error.errno])
print(*errors)";
    if !has("python3") {
        return;
    }
    for on in brokered() {
        assert_eq!(
            on.python(&Lab::default(), &GUARD, script).end().printed(),
            "ENOEXEC\n",
            "{on:?}"
        );
    }
}

/// The broker may keep a thread on one core while it hands over a file.
#[test]
fn no_thread_sees_other_cores_than_those_that_were_chosen() {
    let script = "import os, threading
cores = os.sched_getaffinity(0)
for wanted in cores, {min(cores)}, {max(cores)}, cores:
    os.sched_setaffinity(0, wanted)
    for _ in range(200):
        os.close(os.open('made', os.O_WRONLY | os.O_CREAT))
        assert os.sched_getaffinity(0) == wanted
seen, is_over = {len(cores)}, False
def look():
    while not is_over: seen.add(len(os.sched_getaffinity(os.getpid())))
threading.Thread(target=look).start()
for _ in range(200): os.close(os.open('made', os.O_WRONLY))
is_over = True
print(seen)";
    if !has("python3") {
        return;
    }
    let bare = in_lab(&Lab::default(), "python3").args(["-c", script]).end();
    for on in brokered() {
        let ended = on.python(&Lab::default(), &GUARD, script).end();
        assert_eq!(ended.printed(), bare.printed(), "{on:?}");
    }
}

#[test]
fn a_guard_holds_by_every_name_and_only_by_its_own() {
    let script = "exec 3<keep 4<.; ln -s keep link; ln -s . here
        for path in keep link here/keep ../ws/keep /proc/self/cwd/keep /dev/fd/3 /dev/fd/4/keep \
            /proc/$$/root$PWD/keep; do
            echo x >>$path; truncate -s 0 $path; chmod 777 $path; touch -d @1 $path
        done; ln keep other; echo x >>other; echo tried >KEEP; cat KEEP";
    let attempt = |lab: &Lab, mut command: std::process::Command| {
        let keep = lab.file("ws/keep", "kept");
        let state =
            || fs::metadata(&keep).map(|it| (it.len(), it.permissions(), it.modified().ok()));
        let before = state().unwrap();
        assert_eq!(command.args(["-c", script]).end().stdout, "tried\n");
        state().unwrap() != before
    };
    let lab = Lab::default();
    assert!(attempt(&lab, in_lab(&lab, "sh")));
    for on in brokered() {
        let lab = Lab::default();
        assert!(
            !attempt(&lab, on.run(&lab, &["--protect", "keep", "--protect", "absent"])),
            "{on:?}"
        );
    }
}

#[test]
fn semaphores_and_terminals_work_and_the_hosts_stay_closed() {
    let script = "import multiprocessing as m, multiprocessing.shared_memory as s, os, sys
with m.Semaphore(): memory = s.SharedMemory(create=True, size=8)
other = s.SharedMemory(memory.name); other.buf[0] = 7
print(memory.buf[0], os.ttyname(os.openpty()[1])[:9]); memory.unlink()
try: os.open(os.environ['THEIRS'], os.O_WRONLY | os.O_NOCTTY); print('opened')
except OSError: print('closed')";
    if !has("python3") {
        return;
    }
    use rustix::pty;
    let master =
        pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC)
            .unwrap();
    pty::unlockpt(&master).unwrap();
    let theirs = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let lab = Lab::default();
    let bare = in_lab(&lab, "python3").args(["-c", script]).env("THEIRS", &theirs).end();
    assert_eq!(bare.stdout, "7 /dev/pts/\nopened\n");
    // The others have terminals of their own, whose numbers may be the same.
    for on in brokered().filter(|on| on.backend == "landlock") {
        let ended = on.python(&lab, &["-e", &format!("THEIRS={theirs}")], script).end();
        assert_eq!(ended.stdout, "7 /dev/pts/\nclosed\n", "{on:?} {ended:?}");
    }
}

#[test]
fn a_signal_to_its_whole_group_spares_the_init() {
    for on in brokered() {
        let ended = on.run(&Lab::default(), &["--json", "-c", "sleep 20 & kill -KILL 0"]).end();
        assert_eq!(ended.json()["signal"], 9, "{on:?} {ended:?}");
    }
}

#[test]
fn a_build_under_a_signal_timer_gives_the_right_result() {
    const SOURCE: &str = r#"
        #include <fcntl.h>
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/stat.h>
        #include <sys/time.h>
        #include <unistd.h>
        static volatile int ticks;
        static void tick(int signal) { ticks++; }
        int main(void) {
            sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESTART}, 0);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, 0);
            /* A call that is performed twice fails the second time. */
            for (int round = 0; round < 1000 || ticks < 30; round++) {
                int failed = mkdir("d", 0700) || close(open("d/f", O_WRONLY | O_CREAT | O_EXCL, 0600))
                    || link("d/f", "g") || rename("g", "h") || unlink("h") || unlink("d/f") || rmdir("d");
                if (failed) return perror("a call failed"), 1;
            }
            return !!system("cc -o built ../out/hello.c && ./built");
        }"#;
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    if !has("cc") || (13..19).any(|minor| release.starts_with(&format!("5.{minor}."))) {
        return provebox_tests::skip("the signal timer, which needs cc and Linux 5.19");
    }
    let lab = Lab::default();
    let program = compile(&lab, SOURCE);
    lab.file("out/hello.c", "int puts(const char *); int main(void) { puts(\"built\"); }");
    for on in brokered().filter(|on| on.abi == 99) {
        let ended = on.run(&lab, &GUARD).arg("--").arg(&program).end();
        assert_eq!(ended.all(), (0, "built\n", ""), "{on:?}");
    }
}

#[test]
fn killing_the_broker_ends_in_denial() {
    // The subshell is no child of the init, so it outlives that.
    let script = "exec 3<&0; (echo x >before; echo $PPID; read go <&3
        echo x >>keep; chmod 777 keep; echo x >after; echo tried) & wait";
    for on in brokered().filter(|on| on.backend == "landlock") {
        let lab = Lab::default();
        let keep = lab.file("ws/keep", "kept");
        let before = fs::metadata(&keep).unwrap().permissions();
        let mut run = on.run(&lab, &["--protect", "keep", "-c", script]);
        let mut run =
            run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut input, mut output) =
            (run.stdin.take().unwrap(), BufReader::new(run.stdout.take().unwrap()));
        let mut line = String::new();
        output.read_line(&mut line).unwrap();
        let init = rustix::process::Pid::from_raw(line.trim().parse().unwrap()).unwrap();
        rustix::process::kill_process(init, rustix::process::Signal::KILL).unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(125), "{on:?}");
        input.write_all(b"go\n").unwrap();
        output.read_to_string(&mut line).unwrap();
        assert!(line.ends_with("tried\n") && lab.ws.join("before").exists(), "{on:?} {line}");
        assert_eq!((lab.text("ws/keep").unwrap(), lab.text("ws/after")), ("kept".into(), None));
        assert_eq!(fs::metadata(&keep).unwrap().permissions(), before, "{on:?}");
    }
}

#[test]
fn the_broker_does_not_act_for_a_process_that_confined_itself() {
    // Landlock is either missing or holds: it is never applied and then got around.
    let script = "import ctypes, struct
libc = ctypes.CDLL(None)
ruleset = libc.syscall(444, struct.pack('Q', 0b1_0000_0010), 8, 0)
if ruleset < 0: print('missing'); exit()
assert libc.syscall(446, ruleset, 0) == 0
for path in 'file', '/dev/shm/provebox-nested':
    try: open(path, 'w'); print('wrote')
    except PermissionError: print('denied')";
    for on in brokered().filter(|_| has("python3")) {
        for (options, wanted) in [(&[][..], "denied\ndenied\n"), (&GUARD, "missing\n")] {
            let ended = on.python(&Lab::default(), options, script).end();
            assert_eq!(ended.all(), (0, wanted, ""), "{on:?}");
        }
    }
}

#[test]
fn a_call_that_waits_can_be_interrupted_and_leaves_no_worker() {
    let script = "import os, signal, time
os.mkfifo('p')
def alarm(*_): raise TimeoutError
signal.signal(signal.SIGALRM, alarm); signal.setitimer(signal.ITIMER_REAL, 0.2)
try: open('p', 'w')
except TimeoutError: print('interrupted')
child = os.fork()
if child == 0: open('p', 'w')
time.sleep(0.2); os.kill(child, 9); os.wait()
while len(open(f'/proc/{os.getppid()}/task/{os.getppid()}/children').read().split()) > 1: time.sleep(0.01)";
    for on in brokered().filter(|on| on.abi == 99 && has("python3")) {
        let ended =
            on.python(&Lab::default(), &["--protect", "absent", "--timeout", "30s"], script).end();
        assert_eq!(ended.all(), (0, "interrupted\n", ""), "{on:?}");
    }
}

#[test]
fn a_script_with_no_first_line_starts_while_every_open_is_brokered() {
    for on in brokered().filter(|on| on.backend != "landlock") {
        let lab = Lab::default();
        let made =
            in_lab(&lab, "sh").args(["-c", "echo 'echo ran' >script; chmod +x script"]).end();
        let ended = on.run(&lab, &["--hide", "absent", "--", "./script"]).end();
        assert_eq!((made.status, ended.all()), (0, (0, "ran\n", "")), "{on:?}");
    }
}

#[test]
fn the_init_and_the_hosts_terminals_are_out_of_reach() {
    let script = "import fcntl, os, resource, sys
def works(act):
    try: act(); print('works')
    except OSError: print('denied')
works(lambda: os.open('/dev/ptmx', 3))
works(lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETFL, os.O_ASYNC))
limit = resource.getrlimit(resource.RLIMIT_CORE)
works(lambda: resource.prlimit(os.getpid(), resource.RLIMIT_CORE, limit))
if sys.argv[1] != 'bare': works(lambda: resource.prlimit(os.getppid(), resource.RLIMIT_CORE, limit))";

    if !has("python3") {
        return;
    }
    let lab = Lab::default();
    let bare = in_lab(&lab, "python3").args(["-c", script, "bare"]).end();
    assert_eq!(bare.stdout, "works\nworks\nworks\n");
    for on in brokered() {
        let seen = on.python(&lab, &[], script).arg("confined").end().stdout;
        let shared = if on.backend == "landlock" { "denied" } else { "works" };
        let asynchronous = if on.abi < 6 { shared } else { "works" };
        assert_eq!(seen, format!("{shared}\n{asynchronous}\nworks\ndenied\n"), "{on:?}");
    }
}

#[test]
fn a_run_that_needs_the_broker_and_hides_proc_is_told_so() {
    for on in brokered().filter(|on| on.backend == "unshare") {
        let lab = Lab::default();
        let hiding = |path| on.run(&lab, &["--trace", "--hide", path, "-c", ": >ran"]).end();
        hiding("/proc").refused(&["broker", "needs /proc"]);
        assert_eq!(lab.text("ws/ran"), None);
        hiding("../out").printed();
        assert!(lab.text("ws/ran").is_some());
    }
}
