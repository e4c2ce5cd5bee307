//! Users, homes, temp directories and mounts that are not the usual ones.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use provebox::{Control, Policy};
use provebox_tests::{Backend, Lab, backends_and_sessions, skip};

use crate::{PATH, have, policy, prints, test_name};

/// Runs this test again in a process of its own, which `prepare` gives other surroundings, after
/// `wrapper` if there is one. Returns the lab's root only there.
fn elsewhere(wrapper: &[&str], prepare: impl FnOnce(&Lab, &mut Command)) -> Option<PathBuf> {
    if let Some(root) = std::env::var_os("PROVEBOX_TEST_LAB") {
        return Some(root.into());
    }
    let (lab, mut again) = (Lab::default(), Command::new("env"));
    again.args(wrapper).arg(std::env::current_exe().unwrap());
    again.args(["--exact", &test_name(), "--nocapture"]).env("PROVEBOX_TEST_LAB", &lab.root);
    prepare(&lab, &mut again);
    let output = again.stderr(std::process::Stdio::inherit()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
    None
}

/// The same, in a mount namespace of its own that `script` has changed from the lab's root.
fn with_mounts(script: &str) -> Option<PathBuf> {
    if !cfg!(target_os = "linux") {
        skip(&format!("{}: only Linux has mount namespaces", test_name()));
        return None;
    }
    if !have(&["unshare", "mount"]) {
        return None;
    }
    if !Command::new("unshare").args(["-Urm", "true"]).output().unwrap().status.success() {
        skip(&format!("{}: user namespaces are blocked", test_name()));
        return None;
    }
    let script = format!("cd \"$PROVEBOX_TEST_LAB\"\n{script}\nexec \"$@\"");
    elsewhere(&["unshare", "-Urm", "sh", "-ec", &script, "sh"], |lab, again| {
        // An engine would not see these mounts.
        again.env("DOCKER_HOST", format!("unix://{}/absent", lab.root.display()));
        again.env("PROVEBOX_TEST_WITHOUT", "docker").env_remove("PROVEBOX_EXPECT");
    })
}

/// The lab stands for a part of the host, and a session does not see the host's `/var/tmp` unasked.
fn seeing_the_lab(backend: &Backend, policy: Policy) -> Policy {
    if backend.in_session { policy.read("/var/tmp") } else { policy }
}

/// Under `--uid`, this user has no entry on the host.
#[test]
fn the_user_and_the_group_have_names() {
    const LOOKUP: &str = "import grp, os, pwd
user = pwd.getpwuid(os.getuid())
print(pwd.getpwnam(user.pw_name) == user, bool(grp.getgrgid(os.getgid())), pwd.getpwuid(0).pw_name)";
    let is_listed = Command::new("whoami").output().unwrap().status.success();
    for backend in backends_and_sessions().filter(|_| have(&["python3"])) {
        let lab = Lab::default();
        prints(
            &backend
                .sh(policy(&lab), "python3 -c 'import getpass; print(bool(getpass.getuser()))'"),
            "True",
        );
        // It takes a mount to show another file, as it does to hide one inside a write grant.
        if !is_listed && !backend.proves(Control::HideInWrite) {
            skip(&format!(
                "an entry for an unlisted user on {}, which has no mounts",
                backend.name
            ));
            continue;
        }
        for policy in [
            policy(&lab),
            policy(&lab).extends("untrusted").unwrap().timeout(provebox_tests::PATIENCE),
        ] {
            prints(backend.sh(policy, r#"python3 -c "$1""#).arg(LOOKUP), "True True root");
        }
        let hidden = policy(&lab).hide("/etc/passwd");
        prints(&backend.sh(hidden, "grep -s root /etc/passwd || echo hidden"), "hidden");
    }
}

#[test]
fn a_workspace_under_tmp() {
    for backend in backends_and_sessions() {
        let lab = Lab::under("/tmp");
        let script = r#"set -e; echo a >"$(mktemp)"; echo b >"$PWD/kept"; mkdir dir; mv kept dir; cat dir/*"#;
        prints(&backend.sh(policy(&lab), script), "b");
        assert_eq!(lab.text("ws/dir/kept").unwrap(), "b\n");
    }
}

#[test]
fn a_missing_tmpdir() {
    let missing = |lab: &Lab, again: &mut Command| {
        again.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, lab.out.join("missing"))));
    };
    let Some(root) = elsewhere(&[], missing) else { return };
    for backend in backends_and_sessions() {
        let script = r#"file=$(mktemp) && echo works >"$file" && cat "$file""#;
        prints(&backend.sh(Policy::workspace(root.join("ws")), script), "works");
        assert!(!root.join("out/missing").exists());
    }
}

#[test]
fn a_home_behind_a_link() {
    let linked = |lab: &Lab, again: &mut Command| {
        lab.file("home/.ssh/key", "secret");
        lab.file("home/project/file", "seen ");
        symlink(&lab.home, lab.out.join("link")).unwrap();
        again.env("HOME", lab.out.join("link"));
    };
    let Some(root) = elsewhere(&[], linked) else { return };
    for backend in backends_and_sessions() {
        let script = r#"cd && cd ~/project && echo made >new && cat file new
            cat ~/.ssh/key ../.ssh/key; echo >../new; [ ! -e ../new ]"#;
        prints(
            &backend.sh(seeing_the_lab(backend, Policy::workspace("~/project")), script),
            "seen made",
        );
        std::fs::remove_file(root.join("home/project/new")).unwrap();
        prints(
            &backend
                .sh(seeing_the_lab(backend, Policy::workspace(root.join("ws"))), "cd && echo home"),
            "home",
        );
    }
}

#[test]
fn resolver_files_behind_links() {
    let script = "mkdir -p out/etc out/run/resolve; cp /etc/passwd /etc/group out/etc
        cp /etc/ld.so.cache out/etc || true
        echo 'nameserver 127.0.0.53' >out/run/resolve/stub.conf; ln -s resolve out/run/current
        echo '127.0.0.9 linked.example' >out/run/resolve/hosts; echo 'hosts: files' >out/run/nss
        ln -s \"$PWD/out/run/current/stub.conf\" out/etc/resolv.conf
        ln -s \"$PWD/out/run/current/hosts\" out/etc/hosts
        ln -s \"..$PWD/out/run/nss\" out/etc/nsswitch.conf
        mount --bind out/etc /etc";
    let Some(root) = with_mounts(script) else { return };
    for backend in backends_and_sessions() {
        for profile in ["workspace", "hermetic"] {
            let policy =
                Policy::workspace(root.join("ws")).extends(profile).unwrap().env("PATH", PATH);
            let script = "cat /etc/resolv.conf; echo $(getent hosts linked.example)";
            prints(
                &backend.sh(seeing_the_lab(backend, policy), script),
                "nameserver 127.0.0.53\n127.0.0.9 linked.example",
            );
        }
    }
}

#[test]
fn odd_mounts_beneath_a_read_only_tree() {
    let script = r#"cd out
        fresh() { mkdir -p "$1"; mount -t tmpfs -o "$2" odd "$1"; echo text >"$1/file"; }
        fresh flags nosuid,nodev,noexec,noatime
        fresh "$(printf 'a b\tc\\d\ne\377')" strictatime
        fresh stacked size=1m; fresh stacked size=2m; fresh stacked/inner mode=700
        fresh covered/beneath size=1m; fresh covered size=1m
        fresh shared size=1m; mount --make-shared shared
        fresh closed/inside size=1m; chmod 0 closed
        mkdir bound; echo text >source; : >bound/file; mount --bind source bound/file
        fresh ../ws/mounted nosuid,noexec"#;
    let Some(root) = with_mounts(script) else { return };
    // The lab must be removable afterwards.
    let reopen = || Command::new("chmod").arg("700").arg(root.join("out/closed")).status();
    let script = r#"for file in "$1"/*/file "$1"/stacked/inner/file; do
            cat "$file"; echo changed >>"$file"
        done | wc -l; echo changed >mounted/file; cat mounted/file"#;
    let outcome = std::panic::catch_unwind(|| {
        for backend in backends_and_sessions() {
            let policy = Policy::workspace(root.join("ws")).env("PATH", PATH);
            prints(
                backend.sh(seeing_the_lab(backend, policy), script).arg(root.join("out")),
                "7\nchanged",
            );
            let changed =
                Command::new("grep").args(["-rl", "changed"]).arg(root.join("out")).output();
            assert_eq!(changed.unwrap().stdout.escape_ascii().to_string(), "");
        }
    });
    assert!(reopen().unwrap().success() && outcome.is_ok());
}
