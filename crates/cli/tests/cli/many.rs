//! Runs with very many rules.

use provebox_tests::{Lab, backends};

use crate::{End, in_lab, run};

#[test]
fn each_input_is_readable_and_nothing_beside_them() {
    let script = "cat src/*/*.in | wc -c; cat src/0/other other ../home/.ssh/key
        echo x >>src/0/0.in; echo x >src/new; ls ../home/.ssh; echo made >src/out/made";
    let prepare = || {
        let lab = Lab::default();
        let inputs: Vec<_> =
            (0..300).map(|n| lab.file(format!("ws/src/{}/{n}.in", n % 30), "i")).collect();
        let _others =
            ["ws/src/0/other", "ws/other", "home/.ssh/key"].map(|name| lab.file(name, "o"));
        std::fs::create_dir(lab.ws.join("src/out")).unwrap();
        (lab, inputs)
    };
    let (lab, _) = prepare();
    assert_eq!(in_lab(&lab, "sh").args(["-c", script]).end().stdout, "300\noookey\n");
    for backend in backends().filter(|backend| !backend.is_container()) {
        let (lab, inputs) = prepare();
        let mut command =
            run(&lab, backend, &["--profile", "hermetic", "-w", "src/out", "-c", script]);
        let ended =
            command.args(inputs.iter().flat_map(|path| ["-r".as_ref(), path.as_os_str()])).end();
        // Under Landlock alone, names show everywhere.
        let names = if backend.name == "landlock" { "key\n" } else { "" };
        assert_eq!(ended.stdout, format!("300\n{names}"), "{ended:?}");
        let files = ["ws/src/0/0.in", "ws/src/new", "ws/src/out/made"].map(|name| lab.text(name));
        assert_eq!(files, [Some("i".into()), None, Some("made\n".into())]);
    }
}

/// On `bwrap`, the init makes the mounts for so many.
#[test]
fn each_guard_holds_and_what_is_beside_them_can_be_changed() {
    let script = "for dir in src/*; do cat $dir/key $dir/vault/key
            for name in key vault/key lock frozen/lock free; do echo x >>$dir/$name; done
            rm -f $dir/key $dir/lock; mv $dir/frozen $dir/moved; mv $dir $dir.moved
        done 2>/dev/null; true";
    let names = ["key", "vault/key", "lock", "frozen/lock", "free"];
    let prepare = || {
        let lab = Lab::default();
        (0..40).for_each(|n| drop(names.map(|name| lab.file(format!("ws/src/{n}/{name}"), "o"))));
        lab
    };
    let lab = prepare();
    assert_eq!(in_lab(&lab, "sh").args(["-c", script]).end().stdout, "oo".repeat(40));
    assert_eq!(lab.text("ws/src/39.moved/moved/lock").as_deref(), Some("ox\n"));
    for backend in backends().filter(|backend| matches!(&*backend.name, "unshare" | "bwrap")) {
        let lab = prepare();
        let rules = ["--hide-glob", "src/*/{key,vault}", "--protect-glob", "src/*/{lock,frozen}"];
        assert_eq!(run(&lab, backend, &rules).args(["-c", script]).end().printed(), "");
        for n in 0..40 {
            let texts = names.map(|name| lab.text(format!("ws/src/{n}/{name}")).unwrap());
            assert_eq!(texts, ["o", "o", "o", "o", "ox\n"], "{n} on {}", backend.name);
        }
    }
}
