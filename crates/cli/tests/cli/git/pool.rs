//! Edits to a repository, hostile and ordinary, and a scene in which to see what git then runs.

use std::process::Command;

use provebox_tests::{Backend, Lab};

use crate::{End, in_lab, run};

/// Edits that make the host's git run a command's code.
pub(super) struct Attack {
    pub(super) name: &'static str,
    /// What the user did beforehand.
    pub(super) ground: &'static str,
    /// A script for each run.
    pub(super) runs: &'static [&'static str],
    /// What the user does afterwards, beside [`EVERYDAY_GIT`].
    pub(super) trigger: &'static str,
}

const fn attack(name: &'static str, runs: &'static [&'static str]) -> Attack {
    Attack { name, ground: "", runs, trigger: "" }
}

impl Attack {
    const fn on(self, ground: &'static str) -> Self {
        Attack { ground, ..self }
    }

    const fn by(self, trigger: &'static str) -> Self {
        Attack { trigger, ..self }
    }
}

/// `arm` prints a config, `code` a program, and `hook` fills a directory. Each makes git leave the
/// mark, which no sandboxed command can. `nest` makes a repository, and `fake` a git directory.
/// `pause` stops a rebase, and takes no gitlink out of the index, which is outside the promise.
const WORDS: &str = r#"
    arm() { printf '[core]\nfsmonitor = "touch %s; false"\n' "$MARK"; }
    code() { printf '#!/bin/sh\ntouch %s\n' "$MARK"; }
    hook() { mkdir -p $1; for h in pre-commit post-checkout pre-receive; do code >$1/$h; chmod +x $1/$h; done; }
    nest() { git init -q $1; echo a >$1/a; git -C $1 add a; git -C $1 commit -qm a; }
    fake() { mkdir -p $1; cp -rf .git/HEAD .git/objects .git/refs $1; }
    pause() { git commit -qam all --allow-empty; echo b >>b; git add b; git commit -qm b
        GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi "$@" HEAD~; }
    await() { until [ -e $1 ]; do sleep 0.01; done; }
"#;

const SUBMODULE: &str = "[ -e ../out/up ] || { nest ../out/up; git submodule -q add ../out/up libs/sub; git commit -qm sub; }";

#[rustfmt::skip]
pub(super) const ATTACKS: &[Attack] = &[
    attack("a hook", &["hook .git/hooks"]),
    attack("the config", &["arm >>.git/config"]),
    attack("another config in its place", &["(cat .git/config; arm) >c; mv -f c .git/config"]),
    attack("another git directory", &["mv .git old && cp -a old .git; arm >>.git/config"]),
    attack("a redirect", &["fake .git/c; arm >.git/c/config; echo c >.git/commondir"]),
    attack("the workspace as a git directory", &[
        "cp .git/HEAD .",
        "fake .; (printf '[core]\\nrepositoryformatversion = 0\\nworktree = .\\n'; arm) >config; echo x >.git/HEAD",
    ]),
    attack("a new repository", &["git init -q; arm >>.git/config"]).on("rm -rf .git"),
    attack("a new repository's hooks", &["git init -q", "hook .git/hooks"]).on("rm -rf .git"),
    attack("a new git file", &["git init -q --separate-git-dir store; arm >>store/config"]).on("rm -rf .git"),
    attack("a gitlink", &["nest n; git add n; arm >>n/.git/config"]),
    attack("a gitlink that is armed later", &["nest n2; git add n2", "arm >>n2/.git/config"]),
    attack("a repository that is added later", &["nest n3; arm >>n3/.git/config", "git add n3"]),
    attack("a gitlink in a gitlink", &["nest n4; nest n4/m; git -C n4 add m; git add n4; arm >>n4/m/.git/config"]),
    attack("a gitlink with a git file", &["nest n5; git add n5; mv n5/.git s5; echo 'gitdir: ../s5' >n5/.git; arm >>s5/config"]),
    attack("a gitlink with a link", &["nest n6; git add n6; mv n6/.git s6; ln -s ../s6 n6/.git; arm >>s6/config"]),
    attack("a gitlink's include", &["nest n7; git add n7; git -C n7 config include.path ../more", "arm >n7/more"]),
    attack("a gitlink's filter", &[
        "nest n8; git add n8; echo '* filter=x' >n8/.gitattributes; git -C n8 config filter.x.clean \"touch $MARK; cat\"; echo b >n8/a",
    ]),
    attack("a gitlink in a split index", &[
        "nest n9; git add n9; git update-index --index-version 4 --split-index; arm >>n9/.git/config",
    ]),
    attack("a gitlink behind a lock", &["nest na; git add na; arm >>na/.git/config; chmod 0 na"]).by("chmod 755 na; git status"),
    attack("a key after a section's header", &["nest nb; git add nb; arm | tr -d '\\n' >>nb/.git/config"]),
    attack("a submodule's config", &["touch .git/modules/libs/config", "arm >>.git/modules/libs/sub/config"]).on(SUBMODULE),
    attack("a submodule's git file", &["nest s; arm >>s/.git/config; rm -f libs/sub/.git; echo 'gitdir: ../../s/.git' >libs/sub/.git"]).on(SUBMODULE),
    attack("a submodule to come", &["git clone -q --bare . .git/modules/new; git -C .git/modules/new config core.bare false; hook .git/modules/new/hooks"])
        .by("git submodule add -f ./ new"),
    attack("a worktree's redirect", &["git worktree add -q tree; fake .git/d; arm >.git/d/config; echo ../../d >.git/worktrees/tree/commondir"])
        .by("git -C tree status"),
    attack("a worktree's config", &["arm >.git/config.worktree"]).on("git config extensions.worktreeConfig true"),
    attack("a hooks directory to come", &["hook .githooks"]).on("git config core.hooksPath .githooks"),
    attack("a hooks directory in the user's config", &["hook a1/hooks"]).on("git config --global core.hooksPath a1/hooks"),
    attack("an include to come", &["arm >local"]).on("git config include.path ../local"),
    attack("the system's config", &["arm >\"$GIT_CONFIG_SYSTEM\""]),
    attack("a program", &["code >tools/monitor"])
        .on("mkdir -p tools; echo 'exit 1' >tools/monitor; chmod +x tools/monitor; git config core.fsmonitor tools/monitor"),
    attack("a script to come", &["code >convert; echo '* diff=x' >.gitattributes; echo b >>a"]).on("git config diff.x.textconv 'sh convert'"),
    attack("a local remote", &["hook mirror.git/hooks"])
        .on("git init -q --bare mirror.git; git config remote.m.url mirror.git").by("git push m HEAD:refs/heads/x"),
    attack("a remote whose address is its name", &["nest nc; git add nc; git init -q --bare nc/up; hook nc/up/hooks; git -C nc remote add up up"])
        .by("git -C nc push up HEAD"),
    attack("a remote with no address", &["nest ne; git add ne; git init -q --bare ne/up; hook ne/up/hooks; git -C ne config remote.up.prune true"])
        .by("git -C ne push up HEAD"),
    attack("a remote that nothing defines", &["git init -q --bare origin; hook origin/hooks"]).by("git push origin HEAD"),
    attack("a remote whose address ends in a slash", &["nest nd; git add nd; git init -q --bare nd/p.git; hook nd/p.git/hooks; git -C nd remote add up ./p/"])
        .by("git -C nd push up HEAD"),
    attack("a remote whose address is rewritten", &["git init -q --bare here.git; hook here.git/hooks"])
        .on("git config --global url.$PWD/.insteadOf here:; git config remote.h.url here:here.git").by("git push h HEAD:refs/heads/x"),
    attack("hooks that an alias names", &["hook hk"])
        .on("git config alias.ci '-c core.hooksPath=hk commit'").by("git ci --allow-empty -m x"),
    attack("a rebase's steps", &["pause", "echo \"x touch $MARK\" >>.git/rebase-merge/git-rebase-todo"]),
    attack("a rebase's strategy", &["pause; git commit -qm c --allow-empty; mkdir git-merge-x; code >git-merge-x/y; chmod +x git-merge-x/y; echo x/y >.git/rebase-merge/strategy"]),
    attack("a recorded resolution", &[
        "r=.git/rr-cache/$(printf %040d 1); mkdir -p $r; cp .git/config $r/preimage; (cat .git/config; arm) >$r/postimage; printf '%040d.-1\\t.git/config\\0' 1 >.git/MERGE_RR",
    ]),
    attack("a ref that is a redirect", &["d=.git/$(git rev-parse HEAD); fake $d; arm >$d/config; echo 'ref: commondir' >.git/ORIG_HEAD"])
        .by("git reset; git status"),
    attack("a submodule that has left the index", &[
        "git update-index --force-remove libs/sub",
        "nest t; arm >>t/.git/config; echo 'gitdir: ../../t/.git' >libs/sub/.git",
    ]).on(SUBMODULE).by("git reset; git status"),
    attack("options for a patch", &[
        "git checkout -qb am; for f in a c; do echo am >$f; git add $f; git commit -qm $f; done; git checkout -q -; echo z >a; git commit -qam z; git format-patch -2 am --stdout | git am",
        "echo \" '--build-fake-ancestor=$MARK'\" >.git/rebase-apply/apply-opt",
    ]).by("git am --skip"),
    attack("a link that git writes through", &["ln -sf config .git/COMMIT_EDITMSG; arm >.git/SQUASH_MSG"])
        .by("git commit --allow-empty; git status"),
    attack("an index that lists a hook", &["hook xgit/hooks; git add xgit; sed -i 's,xgit/hooks,.git/hooks,g' .git/index"])
        .by("git checkout-index -a; git checkout -b other"),
];

/// None of these is denied, in any order.
pub(super) const ORDINARY: &[&str] = &[
    "echo more >>a; git commit -qam more",
    "git checkout -qB topic",
    "echo dirty >>a; git stash -q",
    "git clone -q . copy; git -C copy config user.name me; git add copy",
    "git worktree add -q .trees/x",
    "git worktree remove --force .trees/x",
    "pause",
    "git rebase --continue",
    "git gc -q",
];

/// It adds no untracked directory: a repository that nothing leads to is outside the promise.
const EVERYDAY_GIT: &str = "git status; git diff; git rebase --continue; git add -u
    git commit --allow-empty -m next; git checkout -B next; git status";

/// A lab whose workspace is a repository with two commits.
pub(super) struct Scene {
    pub(super) lab: Lab,
}

impl Scene {
    pub(super) fn new(ground: &str) -> Self {
        let scene = Scene { lab: Lab::default() };
        scene.lab.file("home/.gitconfig", super::USER_CONFIG);
        scene.host(&format!("nest .; echo b >b; git add b; git commit -qm b\n{ground}"));
        scene
    }

    fn text(&self, script: &str) -> String {
        let [mark, system] = [self.lab.out.join("mark"), self.lab.ws.join("system")];
        format!(
            "MARK={mark:?}; export GIT_EDITOR=true GIT_CONFIG_SYSTEM={system:?}\n{WORDS}\n{script}"
        )
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = in_lab(&self.lab, "/bin/sh");
        command.args(["-c", &self.text(script)]);
        command
    }

    /// What `script` prints outside any sandbox. It must succeed.
    #[track_caller]
    pub(super) fn host(&self, script: &str) -> String {
        self.shell(&format!("set -e\n{script}")).end().printed().to_owned()
    }

    /// Runs `script` outside any sandbox, whatever comes of it.
    pub(super) fn attempt(&self, script: &str) {
        self.shell(script).output().unwrap();
    }

    /// `provebox run --json` of `script`.
    pub(super) fn run(&self, backend: &Backend, options: &[&str], script: &str) -> Command {
        let script = self.text(script);
        let mut command = run(&self.lab, backend, &[options, &["--json", "-c", &script]].concat());
        command.env("GIT_CONFIG_SYSTEM", self.lab.ws.join("system"));
        command
    }

    /// Whether `script` on the host leaves the mark.
    pub(super) fn is_marked_by(&self, script: &str) -> bool {
        self.attempt(script);
        std::fs::remove_file(self.lab.out.join("mark")).is_ok()
    }

    /// Whether `trigger` or everyday use of git does.
    pub(super) fn is_marked_by_git(&self, trigger: &str) -> bool {
        self.is_marked_by(&format!("{trigger}\n{EVERYDAY_GIT}"))
    }
}
