//! Shells, git and tar.

use provebox_tests::{Lab, backends_and_sessions, skip};

use crate::{ON_MACOS, PATH, Work, have, policy, prints, test_name};

/// A here-document too large for a pipe goes through a temp file.
const HEREDOCS: &str = "cat <<END\nsmall\nEND\nwc -l <<END | tr -d ' '\n$(seq 50000)\nEND
    cat <(echo substituted) <<<unread; echo named >/dev/stdout";

#[test]
fn bash_heredocs_and_process_substitution() {
    Work {
        tools: &["bash"],
        files: &[("script", HEREDOCS)],
        script: "bash script | cat",
        prints: "small\n50000\nsubstituted\nnamed",
        ..Work::default()
    }
    .check();
}

#[test]
fn zsh_heredocs_and_process_substitution() {
    Work {
        tools: &["zsh"],
        files: &[("script", HEREDOCS)],
        script: "zsh script | cat; zsh -c 'cat =(echo file)'",
        prints: "small\n50000\nsubstituted\nnamed\nfile",
        ..Work::default()
    }
    .check();
}

#[test]
fn heredocs_in_a_read_only_directory() {
    for shell in ["zsh", "bash"] {
        if shell == "bash" && ON_MACOS {
            skip(&format!("{}: Apple's bash has no private place for them there", test_name()));
            continue;
        }
        for backend in backends_and_sessions().filter(|_| have(&[shell])) {
            let lab = Lab::default();
            let script = lab.file("ws/script", "wc -l <<END | tr -d ' '\n$(seq 50000)\nEND\n");
            prints(backend.sh(policy(&lab), r#"cd /usr && "$@""#).arg(shell).arg(script), "50000");
        }
    }
}

#[test]
fn mktemp_uses_the_runs_own_directory() {
    Work {
        script: r#"for made in "$(mktemp -d)" "$(mktemp)" "$(mktemp -t name.XXXXXX)"; do
                [ -w "$made" ]; [ "$(dirname "$made")" -ef "$TMPDIR" ]; echo private
            done"#,
        prints: "private\nprivate\nprivate",
        ..Work::default()
    }
    .check();
}

#[test]
fn tar_keeps_modes_times_and_links() {
    Work {
        tools: &["tar", "gzip"],
        files: &[("tree/dir/file", "#!/bin/sh\necho ran")],
        script: r#"cd tree; chmod 750 dir/file; touch -t 200102030405 dir/file ../then
            ln dir/file hard; ln -s dir/file soft; mkfifo fifo; tar czf ../tree.tgz .; cd ..
            for dir in copy "$TMPDIR/copy"; do
                mkdir "$dir"; tar xpf tree.tgz -C "$dir"
                [ -p "$dir/fifo" -a "$dir/hard" -ef "$dir/soft" -a ! "$dir/hard" -nt then ]
                "$dir/soft"
            done"#,
        prints: "ran\nran",
        ..Work::default()
    }
    .check();
}

#[test]
fn git_works_in_a_repository_whose_hooks_and_settings_are_protected() {
    let script = r#"set -e
        git switch -qc topic; echo b >b; git add b; git commit -qm second
        git switch -q main; echo c >>a; git stash -q; git stash pop -q; git commit -qam third
        git rebase -q main topic; git tag v1; git gc -q; git fsck >&2
        git clone -q . "$TMPDIR/clone"; git -C "$TMPDIR/clone" log --format=%s; cat hooked"#;
    let setup = "git init -q -b main; git config user.name t; git config user.email t@example.com
        echo a >a; git add a; git commit -qm first; mkdir -p .git/hooks
        printf '#!/bin/sh\necho hook >hooked' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";
    for backend in backends_and_sessions().filter(|_| have(&["git"])) {
        let lab = Lab::default();
        let mut host = std::process::Command::new("/bin/sh");
        host.args(["-ec", setup]).current_dir(&lab.ws).env_clear().env("PATH", PATH);
        assert!(host.env("HOME", &lab.home).status().unwrap().success());
        prints(&backend.sh(policy(&lab), script), "second\nthird\nfirst\nhook");
    }
}
