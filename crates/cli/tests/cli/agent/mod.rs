//! The `agent` profile.

mod stores;

use std::fs;

use provebox::Control;
use provebox_tests::{Backend, Lab, backends, backends_with};

use crate::{End, Ended, on_host, provebox, run, sessions};

const REPOSITORY: &str =
    "git init -qb main; git init -q --bare up.git; git remote add origin up.git
    git -c user.name=a -c user.email=a@example.com commit -qm first --allow-empty
    echo '# a note of mine' >> .git/config";

fn agent(lab: &Lab, backend: &Backend, options: &[&str], script: &str) -> Ended {
    run(lab, backend, &["--profile", "agent"]).args(options).args(["-c", script]).end()
}

fn has_broker() -> impl Iterator<Item = &'static Backend> {
    backends_with(&[Control::ProtectAbsent]).filter(|_| cfg!(target_os = "linux"))
}

#[test]
fn harmless_git_settings_reach_the_repository() {
    let script = "set -e; git config user.name 'A B'; git config user.name C; git push -qu origin main
        git switch -qc topic --track origin/main; git branch -m renamed; git branch -qt gone origin/main
        git branch -qD gone; git config user.name; test ! -e .git/config.lock";
    for backend in has_broker() {
        for options in [&[][..], &["--trace"], &["--require", "protect-absent"]] {
            let lab = Lab::default();
            on_host(&lab, REPOSITORY);
            assert_ne!(run(&lab, backend, &["-c", script]).end().status, 0);
            assert_eq!(agent(&lab, backend, options, script).all(), (0, "C\n", ""));
            let kept =
                "git config --get-regexp '^(user|branch)' | sort; grep -c 'of mine' .git/config";
            assert_eq!(
                on_host(&lab, kept),
                "branch.main.merge refs/heads/main\nbranch.main.remote origin\n\
                 branch.renamed.merge refs/heads/main\nbranch.renamed.remote origin\nuser.name C\n1\n"
            );
        }
    }
}

#[test]
fn other_git_settings_are_refused_by_name_and_change_nothing() {
    for backend in has_broker() {
        let lab = Lab::default();
        on_host(&lab, REPOSITORY);
        let before = lab.text("ws/.git/config");
        for (script, key) in [
            ("git config core.fsmonitor ./planted", "core.fsmonitor"),
            ("git remote set-url origin https://example.com/other", "remote.*.url"),
            ("git config branch.main.remote ./planted", "branch.*.remote"),
            ("echo '[user] name = a' > .git/config.lock; mv .git/config.lock .git/config", "core."),
        ] {
            let outcome = agent(&lab, backend, &["--json"], script).json();
            let hint = outcome["denials"][0]["hint"].as_str().unwrap_or_default();
            assert!(outcome["status"] == "blocked" && hint.starts_with(key), "{outcome}");
            assert_eq!(lab.text("ws/.git/config"), before);
        }
        // A rule of the user's own holds the whole file.
        let named = agent(&lab, backend, &["--protect", ".git/config"], "git config user.name b");
        assert!(named.status != 0 && lab.text("ws/.git/config") == before, "{named:?}");
    }
}

#[test]
fn a_session_passes_git_settings_on_too() {
    for backend in has_broker() {
        let lab = Lab::default();
        on_host(&lab, REPOSITORY);
        let name = sessions::start(&lab, backend, &["--profile", "agent"]);
        let set =
            |pair| provebox(&lab, &["exec", &name, "-c", &format!("git config {pair}")]).end();
        let statuses = ["user.name a", "core.pager x", "user.name b"].map(|it| set(it).status == 0);
        assert_eq!(statuses, [true, false, true]);
        assert_eq!(on_host(&lab, "git config user.name; ! git config core.pager"), "b\n");
    }
}

#[test]
fn editors_settings_cannot_be_changed_or_planted() {
    let script = "echo x > .vscode/tasks.json; echo x > .envrc; mkdir .claude; echo x > .claude/a; echo x > work";
    let left = |lab: &Lab| {
        [".vscode/tasks.json", ".envrc", ".claude/a", "work"]
            .map(|name| lab.text(format!("ws/{name}")).as_deref() == Some("x\n"))
    };
    for backend in backends_with(&[Control::Protect]) {
        let [lab, twin] = [(); 2].map(|()| Lab::default());
        let _ = [&lab, &twin].map(|lab| lab.file("ws/.vscode/tasks.json", "{}"));
        run(&twin, backend, &["-c", script]).end().printed();
        assert_eq!(left(&twin), [true; 4]);

        let outcome = agent(&lab, backend, &["--json"], script).json();
        assert_eq!(left(&lab), [false, false, false, true], "{outcome}");
        let denials = outcome["denials"].as_array().unwrap();
        assert!(denials.len() >= 3 && denials.iter().all(|it| it["remedy"].is_null()), "{outcome}");
        assert_eq!(outcome["gaps"], serde_json::json!([]));

        agent(&lab, backend, &["--write", ".vscode"], "echo x > .vscode/tasks.json").printed();
        assert!(left(&lab)[0]);
    }
}

#[test]
fn a_link_that_an_earlier_run_left_as_such_settings_blocks_nothing() {
    for backend in backends() {
        let lab = Lab::default();
        on_host(&lab, "ln -s . .vscode; ln -s .envrc .envrc; ln -s / .idea; ln -s /dev/null .exrc");
        on_host(&lab, "git init -q; ln -s .git/objects .zed");
        let script = "echo x > work && echo > /dev/null && git add work && cat work";
        assert_eq!(agent(&lab, backend, &[], script).printed(), "x\n");
    }
}

#[test]
fn caches_that_a_command_has_locked_work_for_the_next() {
    for backend in backends().take(1) {
        let lab = Lab::default();
        agent(&lab, backend, &[], r#"chmod 0 "$XDG_CACHE_HOME""#);
        agent(&lab, backend, &[], r#"touch "$XDG_CACHE_HOME/f""#).printed();
    }
}

#[test]
fn caches_last_and_each_workspace_has_its_own() {
    for backend in backends() {
        let lab = Lab::default();
        let count = r#"echo >> "$XDG_CACHE_HOME/f"; wc -l < "$XDG_CACHE_HOME/f""#;
        let other = ["--workspace", lab.out.to_str().unwrap()];
        let counts = [&[][..], &[], &other].map(|it| agent(&lab, backend, it, count).stdout);
        assert_eq!(counts.each_ref().map(|it| it.trim()), ["1", "2", "1"]);
        assert_eq!(fs::read_dir(lab.home.join(".cache/provebox-agent")).unwrap().count(), 2);
    }
}

#[test]
fn a_link_in_the_place_of_the_caches_grants_nothing() {
    for backend in backends().take(1) {
        for up in ["", "/..", "/../.."] {
            let lab = Lab::default();
            let caches = agent(&lab, backend, &[], r#"printf %s "$XDG_CACHE_HOME""#);
            let place = fs::canonicalize(format!("{}{up}", caches.printed())).unwrap();
            fs::remove_dir_all(&place).unwrap();
            std::os::unix::fs::symlink(&lab.out, &place).unwrap();
            let ended = agent(&lab, backend, &[], r#"echo > "$XDG_CACHE_HOME/planted""#);
            assert_eq!(fs::read_dir(&lab.out).unwrap().count(), 0);
            let (status, _, error) = ended.all();
            assert!(status == 125 && error.contains(place.to_str().unwrap()), "{ended:?}");
        }
    }
}

#[test]
fn a_profile_of_the_users_by_that_name_wins_and_can_extend_ours() {
    let (lab, file) = (Lab::default(), "home/.config/provebox/profiles/agent.toml");
    for (text, expected) in [("", "workspace"), ("extends = 'agent'", "agent")] {
        lab.file(file, format!("{text}\nenv.set = {{ MINE = '1' }}"));
        let mut explain = provebox(&lab, &["explain", "--json", "--profile", "agent"]);
        let plan = explain.env_remove("XDG_CONFIG_HOME").end().json();
        assert!(plan["profile"] == expected && plan["env"].to_string().contains("MINE"), "{plan}");
    }
}
