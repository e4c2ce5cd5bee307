//! Programs that keep state beside their files: in System V objects, sockets, or settings of the user's.

use provebox::Control;
use provebox_tests::{Lab, backends, backends_and_sessions, backends_with, more_tools, skip};

use crate::{PATH, Work, have, policy, prints, works};

#[test]
fn postgresql() {
    const NAMED: &str = r#"#include <pwd.h>
        static struct passwd user = {"user", "", 0, 0, "", "/", ""};
        struct passwd *getpwuid(uid_t id) { return &user; }"#;
    let Some(bin) = more_tools("initdb").filter(|_| have(&["cc"])) else { return };
    if works("sh", &["-c", "test $(id -u) = 0"]) {
        return skip("PostgreSQL, which will not run as root");
    }
    // It needs a user with a name, outside the sandbox too.
    let script = r#"set -e; cc -shared -fPIC -o named.so named.c; export LD_PRELOAD=$PWD/named.so
        initdb -N -A trust -U me data >&2; pg_ctl -D data -o "-F -h '' -k $TMPDIR" -l log -w start >&2
        psql -h "$TMPDIR" -U me -Atc 'select 6 * 7' postgres; pg_ctl -D data -m immediate stop >&2"#;
    for backend in backends_with(&[Control::Metadata]) {
        let lab = Lab::default();
        lab.file("ws/named.c", NAMED);
        let policy = policy(&lab).env("PATH", format!("{PATH}:{}", bin.display()));
        prints(&backend.sh(policy, &format!("PATH={}:$PATH; {script}", bin.display())), "42");
    }
}

#[test]
fn tmux() {
    let Some(bin) = more_tools("tmux") else { return };
    let script = "set -e; tmux new-session -d 'tty > name; tmux wait-for -S done; sleep 60'
        tmux wait-for done; cut -c-9 name; tmux kill-server";
    for backend in backends_and_sessions().filter(|it| it.proves(Control::Metadata)) {
        let lab = Lab::default();
        let policy = policy(&lab).env("PATH", format!("{}:{PATH}", bin.display()));
        prints(&backend.sh(policy.env("SHELL", "/bin/sh"), script), "/dev/pts/");
    }
}

/// Landlock alone can only deny the file, and yarn must then stop with its name.
#[test]
fn yarn_beside_a_hidden_npmrc() {
    let Some(bin) = more_tools("yarn") else { return };
    let script = "yarn --offline --silent add file:./lib >&2 && ls node_modules && cat ~/.npmrc";
    for backend in backends() {
        let lab = Lab::default();
        lab.file("ws/lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#);
        let policy = policy(&lab).read(&lab.home).hide(lab.file("home/.npmrc", "token=secret"));
        let command = backend.sh(policy.env("PATH", format!("{}:{PATH}", bin.display())), script);
        if backend.proves(Control::HideInWrite) {
            prints(&command, "lib");
        } else {
            let outcome = command.blocking().output();
            assert!(outcome.denials.iter().any(|it| it.target.ends_with(".npmrc")), "{outcome}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn system_v_objects_have_keys_of_the_runs_own_and_go_with_it() {
    const USE: &str = r#"my ($memory, $set, $queue) = (shmget(77, 54321, 01600), semget(77, 2, 01600), msgget(77, 01600));
        if (!fork) { shmwrite(shmget(77, 0, 0), "a", 0, 1); msgsnd(msgget(77, 0), pack("l!a", 1, "b"), 0); semop(semget(77, 0, 0), pack("s!3", 1, 1, 0)); exit }
        semop($set, pack("s!3", 1, -1, 0)) and shmread($memory, my $a, 0, 1) and msgrcv($queue, my $b, 9, 0, 0) or die $!;
        print $a, chop $b, map { defined $_ ? "+" : "-" } shmget(77, 1, 03600), shmget(78, 1, 0), msgctl($queue, 0, 0), msgget(77, 0)"#;
    for backend in backends_with(&[Control::Metadata]) {
        let lab = Lab::default();
        let mut perl = backend.sandbox(policy(&lab)).command("perl");
        prints(perl.args(["-e", USE]), "ab--+-");
        let on_host = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
        assert!(!on_host.contains(" 54321 "), "{on_host}");
    }
}

#[test]
fn java_lists_network_interfaces() {
    let source = "class A { public static void main(String[] a) throws Exception {
        System.out.println(java.net.NetworkInterface.networkInterfaces().anyMatch(it -> it.getName().startsWith(\"lo\"))); } }";
    if !have(&["javac"]) {
        return;
    }
    for backend in backends_with(&[Control::Metadata]) {
        let lab = Lab::default();
        lab.file("ws/A.java", source);
        prints(&backend.sh(policy(&lab), "java A.java"), "true");
    }
}

/// Ssh refuses to include a file that is neither root's nor the user's.
#[test]
fn the_systems_ssh_settings_have_an_owner_that_ssh_accepts() {
    Work {
        tools: &["ssh"],
        script: r#"find -L /etc/ssh/ssh_config* -type f ! -user 0 ! -user "$(id -u)"; grep -c '^Host \*' /etc/ssh/ssh_config"#,
        prints: "1",
        ..Work::default()
    }
    .check();
}
