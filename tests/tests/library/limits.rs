//! Limits on resources, and what a run is said to have used.

use std::time::Duration;

use provebox::{Control, Limit, Outcome, Policy, Status};
use provebox_tests::{Backend, Lab, backends, backends_with};

use crate::printed;

const MIB: u64 = 1 << 20;
/// Prints how many children it could have at one time, of 40.
const MULTIPLY: &str = "my $made = 0; pipe(my $leash, my $release);
    while ($made < 40) { my $pid = fork // last; if (!$pid) { close $release; <$leash>; exit } $made++ }
    print $made";

fn perl(backend: &Backend, policy: Policy, script: &str) -> Outcome {
    backend.sandbox(policy).command("perl").args(["-e", script]).blocking().output()
}

#[track_caller]
fn assert_limit(outcome: &Outcome, name: &str, control: Control) {
    assert_eq!(outcome.status, Status::Limit, "{outcome:?}");
    assert!(outcome.reason.as_ref().unwrap().starts_with(name), "{outcome}");
    assert!(outcome.enforced.contains(&control) && outcome.exit_status() > 128, "{outcome:?}");
}

#[test]
fn a_file_stops_at_its_limit_and_a_shell_does_not_hide_why() {
    for backend in backends() {
        let lab = Lab::default();
        let run = |script| backend.sh(lab.policy().file_size(5000), script).blocking().output();
        assert_eq!(printed(run("head -c 5000 /dev/zero >fits")), "");
        let outcome = run("ulimit -f unlimited; head -c 9000 /dev/zero >big; exit");
        assert_limit(&outcome, "file size", Control::LimitFileSize);
        assert_eq!(["ws/fits", "ws/big"].map(|name| lab.text(name).unwrap().len()), [5000; 2]);
    }
}

#[test]
fn cpu_time_is_rounded_up_aloud_and_cannot_be_ignored() {
    // Every Linux backend leaves this to the same init, and the probes try each.
    for backend in backends().take(1) {
        let lab = Lab::default();
        let policy = || lab.policy().cpu_time(Duration::from_millis(300));
        let deaf = if cfg!(target_os = "linux") { "$SIG{XCPU} = 'IGNORE';" } else { "" };
        let outcome = perl(backend, policy(), &format!("{deaf} 1 while (times)[0] < 5"));
        assert_limit(&outcome, "cpu", Control::LimitCpu);
        assert!(outcome.gaps.iter().any(|gap| gap.detail.ends_with("is 1s")), "{outcome:?}");
        assert_eq!(perl(backend, policy(), "kill 9, $$").status, Status::Nonzero);
    }
}

/// Perl that waits for a child which uses `seconds` of CPU time.
fn busy_child(seconds: &str) -> String {
    format!("if (!fork) {{ 1 while (times)[0] + (times)[1] < {seconds}; exit }} wait")
}

#[test]
fn total_cpu_time_counts_children_whether_or_not_anyone_waits_for_them() {
    let children = |count| format!("for (1..{count}) {{ {} }} open F, '>done'", busy_child("0.1"));
    for backend in backends().filter(|_| cfg!(target_os = "linux")) {
        for (prelude, count, limit) in [
            ("", 1, None),
            ("", 50, Some(Limit::TotalCpuTime)),
            ("$SIG{CHLD} = 'IGNORE';", 50, Some(Limit::TotalCpuTime)),
        ] {
            let lab = Lab::default();
            let policy = lab.policy().total_cpu_time(Duration::from_millis(350));
            let outcome = perl(backend, policy, &format!("{prelude} {}", children(count)));
            assert_eq!((outcome.limit(), lab.text("ws/done").is_none()), (limit, limit.is_some()));
            assert_eq!(outcome.usage.cpu >= Some(Duration::from_millis(350)), limit.is_some());
        }
    }
}

#[test]
fn total_cpu_time_is_each_commands_in_a_session() {
    for backend in backends().filter(|_| cfg!(target_os = "linux")) {
        let lab = Lab::default();
        let session = backend.session(lab.policy().total_cpu_time(Duration::from_millis(250)));
        let limits = ["9", "0.1", "0.1", "0.1"].map(|seconds| {
            let script = busy_child(seconds);
            session.command("perl").args(["-e", &script]).blocking().output().limit()
        });
        assert_eq!(limits, [Some(Limit::TotalCpuTime), None, None, None]);
    }
}

/// Only an ordinary user on a host with cgroup v1, or in a container, gets the sampled limit.
#[test]
fn a_waived_limit_on_memory_still_gives_its_verdict() {
    let hold = |mib, then| {
        format!(
            "my $size = {mib} << 20; my $held; $held .= 'x' x 65536 while length $held < $size; {then}"
        )
    };
    for backend in backends().filter(|_| cfg!(target_os = "linux")) {
        let (lab, control) = (Lab::default(), Control::LimitMemory);
        for (script, limit) in [
            (hold(100, "sleep 60"), Some(Limit::Memory)),
            (hold(100, ""), Some(Limit::Memory)),
            (format!("fork; fork; {}", hold(30, "sleep 60")), Some(Limit::Memory)),
            // What they share counts once.
            (hold(30, "fork; fork; select undef, undef, undef, 0.2; 1 while wait > 0"), None),
        ] {
            let outcome = perl(backend, lab.policy().memory(64 * MIB).waive(control), &script);
            assert_eq!((outcome.limit(), outcome.success()), (limit, limit.is_none()), "{script}");
            let gap = outcome.gaps.iter().find(|gap| gap.control == control);
            assert_eq!(
                gap.is_some_and(|it| it.detail.contains("sampled")),
                !backend.proves(control)
            );
        }
    }
}

#[test]
fn a_mapped_file_on_stdin_is_not_the_commands_memory() {
    let script = "import mmap, time
whole = mmap.mmap(0, 0, prot=mmap.PROT_READ); print(whole.find(b'x')); time.sleep(0.3)";
    for backend in backends().filter(|it| cfg!(target_os = "linux") && !it.is_container()) {
        let (lab, control) = (Lab::default(), Control::LimitMemory);
        let input = lab.file("out/input", "");
        std::fs::File::create(&input).unwrap().set_len(96 * MIB).unwrap();
        let mut python =
            backend.sh(lab.policy().memory(64 * MIB).waive(control), "python3 -c \"$1\"");
        python.arg(script).stdin(std::fs::File::open(input).unwrap());
        assert_eq!(printed(python.blocking().output()), "-1\n");
    }
}

#[test]
fn a_waived_limit_on_processes_ends_the_run_where_no_fork_can_be_failed() {
    let control = Control::LimitProcesses;
    for backend in backends().filter(|it| cfg!(target_os = "linux") && !it.proves(control)) {
        let lab = Lab::default();
        let run = |most, then| {
            let policy = lab.policy().processes(most).waive(control);
            perl(backend, policy, &format!("{MULTIPLY}; sleep {then}")).limit()
        };
        assert_eq!([run(41, 1), run(40, 60)], [None, Some(Limit::Processes)]);
        let refusal = perl(backend, lab.policy().processes(5), "").reason.unwrap();
        assert!(refusal.contains("sampled") && refusal.contains("--waive limit-processes"));
    }
}

#[test]
fn a_mapping_past_the_address_space_fails() {
    for backend in backends_with(&[Control::LimitAddressSpace]) {
        let lab = Lab::default();
        let script = "dd if=/dev/zero of=/dev/null count=1 bs=$1";
        let run = |policy, size| backend.sh(policy, script).arg(size).blocking().output().status;
        assert_eq!(run(lab.policy(), "80M"), Status::Ok);
        assert_eq!(run(lab.policy().address_space(64 * MIB), "8M"), Status::Ok);
        assert_eq!(run(lab.policy().address_space(64 * MIB), "80M"), Status::Nonzero);
    }
}

#[test]
fn the_largest_limits_do_not_wrap_around() {
    for backend in backends_with(&[Control::LimitMemory, Control::LimitProcesses]).take(1) {
        let lab = Lab::default();
        let policy = lab.policy().cpu_time(Duration::MAX).file_size(u64::MAX).memory(u64::MAX);
        let policy = policy.address_space(u64::MAX).processes(u64::MAX);
        assert_eq!(printed(backend.sh(policy, "echo a >f; cat f").blocking().output()), "a\n");
    }
}

#[test]
fn processes_are_counted_exactly_and_for_this_run_alone() {
    for backend in backends_with(&[Control::LimitProcesses]) {
        let lab = Lab::default();
        assert_eq!(printed(perl(backend, lab.policy(), MULTIPLY)), "40");
        for (limit, children) in [(10, "9"), (1, "0")] {
            assert_eq!(printed(perl(backend, lab.policy().processes(limit), MULTIPLY)), children);
        }
    }
}

#[test]
fn running_out_of_memory_ends_the_whole_run_and_is_told_from_other_kills() {
    for backend in backends_with(&[Control::LimitMemory]) {
        let lab = Lab::default();
        let policy = || lab.policy().memory(48 * MIB).timeout(Duration::from_secs(40));
        let run = |script: &str| backend.sh(policy(), script).blocking().output();
        let hog = |size| format!("dd if=/dev/zero of=/dev/null count=1 bs={size}");
        assert_eq!(run(&hog("16M")).status, Status::Ok);
        for ending in ["", "; true", "; sleep 60"] {
            assert_limit(&run(&(hog("96M") + ending)), "memory", Control::LimitMemory);
        }
        let killed = run("kill -9 $$");
        assert_eq!((killed.status, killed.signal), (Status::Nonzero, Some(9)));
    }
}

#[test]
fn files_in_memory_count_as_memory() {
    for backend in backends_with(&[Control::LimitMemory, Control::HideInWrite]) {
        let lab = Lab::default();
        let fill = backend.sh(lab.policy().memory(24 * MIB), "head -c 96M /dev/zero >/tmp/f");
        assert_limit(&fill.blocking().output(), "memory", Control::LimitMemory);
    }
}

#[test]
fn a_limit_that_a_backend_lacks_is_refused_by_name_unless_it_is_the_profiles() {
    for backend in backends() {
        let (lab, control) = (Lab::default(), Control::LimitProcesses);
        let asked = backend.sh(lab.policy().processes(5), "true").blocking().output();
        let by_profile = perl(backend, Policy::untrusted().with_workspace(&lab.ws), "print 1");
        let has_gap = by_profile.gaps.iter().any(|gap| gap.control == control);
        assert_eq!(printed(by_profile), "1");
        if backend.proves(control) {
            assert!(asked.success() && !has_gap, "{asked}");
        } else {
            assert!(asked.status == Status::Refused && has_gap, "{asked}");
            assert!(asked.reason.unwrap().contains("limit-processes is unsupported"));
        }
    }
}

#[test]
fn usage_covers_a_child_of_the_command() {
    for backend in backends() {
        let lab = Lab::default();
        let script = "if (!fork) { my $size = 32 << 20; my $held = 'x' x $size; 1 while (times)[0] < 0.1; exit } wait";
        let usage = perl(backend, lab.policy(), script).usage;
        assert!(usage.cpu.unwrap() >= Duration::from_millis(100), "{usage:?}");
        assert!(usage.wall >= Duration::from_millis(90), "{usage:?}");
        assert!((32 * MIB..200 * MIB).contains(&usage.peak_memory.unwrap()), "{usage:?}");
    }
}
