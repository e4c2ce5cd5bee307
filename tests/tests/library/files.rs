//! Temp space, guards, and what a denial tells the caller.

use provebox::{Control, DenialKind, Outcome, Status};
use provebox_tests::{Lab, backends, backends_with};

use crate::printed;

fn denials(outcome: &Outcome) -> Vec<(DenialKind, &str, &str)> {
    outcome.denials.iter().map(|denial| (denial.kind, &*denial.target, &*denial.hint)).collect()
}

#[test]
fn a_workspace_under_tmp_works_and_shows_nothing_beside_it() {
    for backend in backends() {
        let lab = Lab::under("/tmp");
        lab.file("ws/own", "own\n");
        lab.file("out/other", "other\n");
        let script = "cat own ../out/other; echo new >../out/new; echo new >new";
        assert_eq!(printed(lab.sh(backend, script).blocking().output()), "own\n");
        assert_eq!((lab.text("ws/new").is_some(), lab.text("out/new")), (true, None));
        let granted = backend.sh(lab.policy().write(&lab.out), script).blocking().output();
        assert_eq!(printed(granted), "own\nother\n");
        assert!(lab.text("out/new").is_some());
    }
}

#[test]
fn temp_space_is_discarded() {
    for backend in backends() {
        let lab = Lab::default();
        let script = r#"set -C; echo once >"$TMPDIR/$1" && echo "$TMPDIR/$1""#;
        let mut command = lab.sh(backend, script);
        command.arg(lab.root.file_name().unwrap());
        for _ in 0..2 {
            assert_eq!(lab.text(printed(command.blocking().output()).trim_end()), None);
        }
    }
}

#[test]
fn a_denied_write_comes_with_the_flag_that_allows_it() {
    for backend in backends() {
        let lab = Lab::default();
        let target = lab.out.join("new");
        let touch =
            |policy| backend.sandbox(policy).command("touch").arg(&target).blocking().output();
        let outcome = touch(lab.policy().read(&lab.out));
        assert_eq!((outcome.status, target.exists()), (Status::Blocked, false), "{outcome}");
        let hint = format!("--write {}", lab.out.display());
        assert_eq!(denials(&outcome), [(DenialKind::Write, target.to_str().unwrap(), &*hint)]);
        assert!(touch(lab.policy().write(&lab.out)).success() && target.exists());
    }
}

#[test]
fn a_file_in_a_hidden_directory_is_a_denied_read() {
    for backend in backends() {
        let lab = Lab::default();
        let (secret, dir) = (lab.file("out/keys/secret", "canary"), lab.out.join("keys"));
        let cat = |policy| backend.sandbox(policy).command("cat").arg(&secret).blocking().output();
        assert_eq!(cat(lab.policy().read(&lab.out).hide(&secret)).stdout, b"");
        let outcome = cat(lab.policy().read(&lab.out).hide(&dir));
        assert_eq!((outcome.status, &outcome.stdout[..]), (Status::Blocked, &b""[..]), "{outcome}");
        let hint = format!("remove the rule that guards {}", dir.display());
        assert_eq!(denials(&outcome), [(DenialKind::Read, secret.to_str().unwrap(), &*hint)]);
        assert_eq!(printed(cat(lab.policy().read(&lab.out))), "canary");
    }
}

#[test]
fn a_swallowed_denial_is_listed_and_a_made_up_one_is_not() {
    for backend in backends() {
        let lab = Lab::default();
        let run = |script| backend.sh(lab.policy().read(&lab.out), script).blocking().output();
        let swallowed = run("touch ../out/new; true");
        assert!(swallowed.success() && swallowed.denied(), "{swallowed:?}");
        let made_up = run(r#"echo "touch: cannot touch 'own': Permission denied" >&2; false"#);
        assert_eq!((made_up.status, made_up.denied()), (Status::Nonzero, false));
    }
}

#[test]
fn a_protected_path_cannot_be_moved_from_under_its_rule() {
    let script =
        "exec 2>/dev/null; echo beside >real/beside; mv real moved; rm link; mkdir -p real link
                  echo changed >real/kept; echo changed >link/kept; true";
    for backend in backends_with(&[Control::Protect, Control::ProtectLink]) {
        for (protect, expected) in [(true, "kept"), (false, "changed\n")] {
            let lab = Lab::default();
            lab.file("ws/real/kept", "kept");
            std::os::unix::fs::symlink("real", lab.ws.join("link")).unwrap();
            let policy = match protect {
                true => lab.policy().protect(lab.ws.join("link/kept")),
                false => lab.policy(),
            };
            printed(backend.sh(policy, script).blocking().output());
            for name in ["ws/real/kept", "ws/link/kept"] {
                assert_eq!(lab.text(name).unwrap(), expected, "{name}");
            }
            assert_eq!(lab.text("ws/real/beside").is_some(), protect);
        }
    }
}

#[test]
fn a_hole_in_a_read_grant_under_tmp_holds() {
    for backend in backends() {
        let lab = Lab::under("/tmp");
        lab.file("out/open", "open\n");
        let secret = lab.file("out/secret", "secret\n");
        let script = r#"cat ../out/open ../out/secret; echo temp >"$TMPDIR/t"; cat "$TMPDIR/t""#;
        let run = |policy| printed(backend.sh(policy, script).blocking().output());
        assert_eq!(run(lab.policy().read(&lab.out).hide(secret)), "open\ntemp\n");
        assert_eq!(run(lab.policy().read(&lab.out)), "open\nsecret\ntemp\n");
    }
}

#[test]
fn a_link_left_in_temp_space_does_not_lead_its_removal_out() {
    for backend in backends() {
        let lab = Lab::default();
        lab.file("out/kept", "kept");
        let script = r#"mkdir "$TMPDIR/d" && ln -s "$1" "$TMPDIR/d/link" && chmod 0 "$TMPDIR/d""#;
        printed(lab.sh(backend, script).arg(&lab.out).blocking().output());
        assert_eq!(lab.text("out/kept").unwrap(), "kept");
    }
}
