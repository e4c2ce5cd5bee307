//! Resolution, against a host that is a small tree of our own.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use std::time::Duration;

use tempfile::TempDir;

use super::Access::{None as Hidden, Read, Write};
use super::*;
use crate::policy::{Form, PathRule, Place, Verb};
use crate::{ErrorKind, Host, Policy};

/// `home`, `out` and `ws` side by side. The current directory is `ws`.
struct Fixture {
    host: Host,
    root: PathBuf,
    _dir: TempDir,
}

impl Fixture {
    /// Makes `entries` from `ws`: `dir/`, `file` or `link -> target`.
    fn new(entries: &[&str]) -> Self {
        // Not `/tmp`, which every plan hides.
        let dir = tempfile::tempdir_in("/var/tmp").unwrap();
        let root = dir.path().canonicalize().unwrap();
        for name in ["home", "out", "ws"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        for entry in entries {
            let (name, target) = entry.split_once(" -> ").unwrap_or((entry, ""));
            let path = root.join("ws").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match target {
                "" if name.ends_with('/') => fs::create_dir_all(path).unwrap(),
                "" => fs::write(path, "").unwrap(),
                _ => std::os::unix::fs::symlink(target, path).unwrap(),
            }
        }
        let (cwd, home) = (Some(root.join("ws")), Some(root.join("home")));
        Fixture { host: Host { cwd, home, ..Host::default() }, root, _dir: dir }
    }

    fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.host.env.insert(name.into(), value.as_ref().into());
    }

    #[track_caller]
    fn plan(&self, policy: Policy) -> Plan {
        resolve(&policy, &self.host).unwrap()
    }

    #[track_caller]
    fn rejects(&self, policy: Policy, kind: ErrorKind, naming: &str) {
        let error = resolve(&policy, &self.host).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(naming), "{error:?}");
    }

    /// The rules inside the fixture, less those for credentials.
    fn rules(&self, policy: Policy) -> Vec<String> {
        let describe = |rule: &Rule| {
            let path = rule.path.strip_prefix(&self.root).ok()?.display();
            Some(format!("{path} {:?}{}", rule.access, if rule.guard { " guard" } else { "" }))
        };
        let plan = self.plan(policy);
        plan.rules()
            .iter()
            .filter(|r| r.origin != Origin::Credential)
            .filter_map(describe)
            .collect()
    }

    /// The controls that `policy` needs beyond the baseline.
    fn extra(&self, policy: Policy) -> Vec<Control> {
        let required = self.plan(policy).needs.required.into_iter();
        required.filter(|control| !Control::BASELINE.contains(control)).collect()
    }

    /// Checks `expected` under every order of the policy's rules.
    #[track_caller]
    fn check(&self, policy: Policy, expected: &[(&str, Access)]) {
        let first = self.plan(policy.clone());
        for paths in orders(&policy.paths) {
            assert_eq!(self.plan(Policy { paths, ..policy.clone() }).rules(), first.rules());
        }
        for &(path, access) in expected {
            assert_eq!(first.access(path), access, "{path} under {:?}", policy.paths);
        }
    }
}

fn orders(rules: &[PathRule]) -> Vec<Vec<PathRule>> {
    let Some((first, rest)) = rules.split_first() else { return vec![Vec::new()] };
    let insert = |order: Vec<PathRule>| {
        (0..=order.len())
            .map(move |at| [&order[..at], std::slice::from_ref(first), &order[at..]].concat())
    };
    orders(rest).into_iter().flat_map(insert).collect()
}

fn policy() -> Policy {
    Policy::default()
}

#[test]
fn the_default_reads_the_host_and_writes_the_workspace() {
    let here = [("new/file", Write), ("../ws2", Read), ("../out", Read), ("../home", Read)];
    let system = [("/usr", Read), ("/dev/null", Write), ("/dev/sda", Hidden), ("/tmp/x", Hidden)];
    Fixture::new(&[]).check(policy(), &[here, system].concat());
}

#[test]
fn the_deepest_rule_decides_in_any_order() {
    let rules = policy().hide("a").read("a/b").write("a/b/c").protect("a/b/c/d").hide("a/b/c/d/e");
    let expected = [
        ("ab", Write),
        ("a/x", Hidden),
        ("a/b/x", Read),
        ("a/b/c/x", Write),
        ("a/b/c/d/x", Read),
        ("a/b/c/d/e/x", Hidden),
    ];
    Fixture::new(&["a/b/c/d/e/"]).check(rules, &expected);
}

#[test]
fn at_one_path_the_stricter_rule_wins() {
    let fixture = Fixture::new(&["a/", "../out/a/"]);
    let cases = [
        ([Verb::Read, Verb::Write], Write),
        ([Verb::Write, Verb::Protect], Read),
        ([Verb::Read, Verb::Protect], Read),
        ([Verb::Write, Verb::Hide], Hidden),
        ([Verb::Read, Verb::Hide], Hidden),
        ([Verb::Protect, Verb::Hide], Hidden),
    ];
    for path in ["a", "../out/a"] {
        for (verbs, access) in cases {
            let paths = verbs
                .map(|verb| PathRule {
                    verb,
                    form: Form::Literal,
                    place: Place::given(path),
                    distance: 0,
                })
                .to_vec();
            fixture.check(Policy { paths, ..policy() }, &[(path, access)]);
        }
    }
}

#[test]
fn at_one_path_the_user_replaces_the_profile() {
    let fixture = Fixture::new(&["../home/.ssh/key", "../home/.aws/key"]);
    let (ssh, aws) = ("../home/.ssh/key", "../home/.aws/key");
    fixture.check(policy().read("~/.ssh"), &[(ssh, Read), (aws, Hidden)]);
    fixture.check(policy().write("~/.ssh"), &[(ssh, Write), (aws, Hidden)]);
    fixture.check(policy().write("~"), &[("../home/x", Write), (ssh, Hidden)]);
    fixture.check(policy().protect("."), &[("x", Read)]);
}

#[test]
fn read_neither_takes_nor_gives_write() {
    let fixture = Fixture::new(&["a/b/"]);
    fixture.check(policy().read(".").read("a").read(".."), &[("x", Write), ("a/x", Write)]);
    fixture.check(policy().hide("a").read("a/b"), &[("a/b/x", Read)]);
    fixture.check(policy().protect("a").read("a/b"), &[("a/b/x", Read)]);
}

#[test]
fn protect_never_reveals() {
    let fixture = Fixture::new(&["a/b", "../home/.ssh/key"]);
    fixture.check(policy().hide("a").protect("a/b"), &[("a/b", Hidden)]);
    for path in ["~", "~/.ssh", "~/.ssh/key"] {
        fixture.check(policy().protect(path), &[("../home/.ssh/key", Hidden)]);
    }
    fixture.check(policy().protect("/tmp"), &[("/tmp/x", Hidden)]);
}

#[test]
fn rules_that_change_nothing_collapse() {
    let fixture = Fixture::new(&["a/b/c/", "a b/", "../out/d/"]);
    let idle = policy().write("a").write("./a/b/../b/").read("a/b/c").protect("../out");
    assert_eq!(fixture.rules(idle), ["ws Write"]);
    // By bytes, `a b` would sort between `a` and its children.
    let nested = policy().hide("a").hide("a").protect("a b").hide("a/b").protect("a/b/c");
    assert_eq!(fixture.rules(nested), ["ws Write", "ws/a None guard", "ws/a b Read guard"]);
    // A backend may show less than the default, so a read that was asked for stays.
    assert_eq!(fixture.rules(policy().read("../out").read("../out/d")), ["out Read", "ws Write"]);
}

#[test]
fn the_directories_that_lead_to_a_guard_are_pinned() {
    let fixture = Fixture::new(&["a/b/c", "d/"]);
    let plan = fixture.plan(policy().protect("a/b/c").protect("d/absent"));
    assert!(plan.pinned().iter().eq(&["ws/a", "ws/a/b"].map(|dir| fixture.root.join(dir))));
}

#[test]
fn controls_follow_from_the_rules() {
    use Control::{HideInWrite, Protect, ProtectAbsent};
    let fixture = Fixture::new(&["a", "../out/a"]);
    assert!(fixture.plan(policy()).needs.required.iter().eq(Control::BASELINE));
    assert_eq!(fixture.extra(policy().hide("../out/a").hide("../out/absent")), []);
    assert_eq!(fixture.extra(policy().protect("a")), [Protect]);
    assert_eq!(fixture.extra(policy().hide("a")), [Protect, HideInWrite]);
    assert_eq!(fixture.extra(policy().hide("a").waive(Protect)), [HideInWrite]);
    assert_eq!(fixture.extra(policy().protect("absent")), [ProtectAbsent]);
    assert!(
        !fixture.plan(policy().network(Network::Open)).needs.required.contains(&Control::Network)
    );
    fixture.rejects(policy().waive(Control::Write), ErrorKind::Invalid, "cannot be waived");
}

#[test]
fn the_profiles_absent_guards_are_watched_and_not_required() {
    let fixture = Fixture::new(&[]);
    assert_eq!(fixture.extra(policy().write("~")), []);
    let ssh = fixture.root.join("home/.ssh");
    assert!(fixture.plan(policy().write("~")).watched().any(|rule| rule.path == ssh));
    assert_eq!(fixture.plan(policy()).watched().count(), 0);
}

#[test]
fn a_guard_through_a_link_holds_the_target_and_the_link() {
    let fixture = Fixture::new(&["real/key", "link -> real", "../out/link -> ../ws/real"]);
    let expected = ["ws Write", "ws/link Read guard", "ws/real/key None guard"];
    assert_eq!(fixture.rules(policy().hide("link/key")), expected);
    fixture.check(policy().hide("link/key"), &[("real/key", Hidden), ("link/other", Write)]);
    // Nothing can replace a link outside the write grants.
    assert_eq!(fixture.rules(policy().protect("../out/link")), ["ws Write", "ws/real Read guard"]);
}

#[test]
fn credentials_are_hidden_where_they_really_are() {
    let links = ["../out/keys/id", "../home/.ssh -> ../out/keys", "../home/.netrc -> /dev/null"];
    let mut fixture = Fixture::new(&links);
    fixture.set("CARGO_HOME", fixture.root.join("out/cargo"));
    let cargo = [("../out/cargo/credentials.toml", Hidden), ("../out/cargo/bin", Read)];
    fixture.check(policy(), &cargo);
    fixture.check(policy(), &[("../out/keys/id", Hidden), ("/dev/null", Write)]);
}

#[test]
fn a_link_that_a_run_could_have_planted_gains_nothing() {
    let links = ["out -> ../out", "keys -> ../home/.ssh", "in -> a"];
    let fixture = Fixture::new(&[&["a/", "../out/d/", "../home/.ssh/"], &links[..]].concat());
    fixture.check(policy(), &[("out/x", Read), ("keys/x", Hidden)]);
    fixture.rejects(policy().write("out"), ErrorKind::Refused, "ws/out is a link");
    fixture.rejects(policy().write("out/d"), ErrorKind::Refused, "ws/out is a link");
    fixture.rejects(policy().write("out").write("out/d"), ErrorKind::Refused, "is a link");
    fixture.rejects(policy().read("keys"), ErrorKind::Refused, "ws/keys is a link");
    fixture.check(policy().write("in").read("out"), &[("a", Write), ("../out", Read)]);
    fixture.check(policy().write("out").write("../out"), &[("../out", Write)]);
}

#[test]
fn a_grant_follows_a_link_that_no_run_can_change() {
    let fixture = Fixture::new(&["../out/real/", "../out/link -> real"]);
    assert_eq!(fixture.rules(policy().write("../out/link")), ["out/real Write", "ws Write"]);
    let link = Link { path: fixture.root.join("out/link"), target: "real".into() };
    assert_eq!(fixture.plan(policy().write("../out/link")).links(), [link]);
}

#[test]
fn home_and_above_are_a_workspace_only_by_name() {
    let mut fixture = Fixture::new(&["../home/.ssh/key"]);
    for dir in [fixture.root.join("home"), fixture.root.clone(), "/".into()] {
        fixture.host.cwd = Some(dir);
        fixture.rejects(policy(), ErrorKind::Refused, "--workspace");
    }
    fixture.check(Policy::workspace("~"), &[("notes", Write), (".ssh/key", Hidden)]);
    assert_eq!(fixture.extra(Policy::workspace("~")), [Control::Protect, Control::HideInWrite]);
}

#[test]
fn the_state_directory_is_never_writable() {
    let mut fixture = Fixture::new(&["../out/state/inner/"]);
    fixture.host.state_dir = Some(fixture.root.join("out/state"));
    assert_eq!(fixture.extra(policy()), []);
    for grant in ["../out", "../out/state"] {
        fixture.check(policy().write(grant), &[("../out/state/x", Read)]);
    }
    assert_eq!(fixture.extra(policy().write("../out").waive(Control::Protect)), [Control::Protect]);
    fixture.rejects(policy().write("../out/state/inner"), ErrorKind::Refused, "PROVEBOX_STATE_DIR");
}

#[test]
fn bad_requests_are_named() {
    let fixture = Fixture::new(&["file", "a/", "loop -> loop"]);
    let cases = [
        (policy().write("absent"), "--write absent"),
        (policy().read("file/x"), "does not exist"),
        (policy().read("loop"), "symbolic links"),
        (policy().hide("loop"), "cannot tell"),
        (policy().hide(""), "empty"),
        (policy().protect("a\0b"), "NUL"),
        (Policy::workspace("file"), "name a directory"),
        (policy().cwd("a").hide("a"), "cannot see"),
        (policy().timeout(Duration::ZERO), "timeout"),
        (policy().max_output(0), "output"),
        (policy().env("A=B", ""), "A=B"),
        (policy().pass_env(""), "variable's name"),
        (policy().env("A", "\0"), "NUL"),
    ];
    for (policy, naming) in cases {
        fixture.rejects(policy, ErrorKind::Invalid, naming);
    }
}

#[test]
fn relative_paths_start_at_the_current_directory() {
    let fixture = Fixture::new(&["a/"]);
    let plan = fixture.plan(Policy::workspace("../out").write("a"));
    assert_eq!(plan.cwd(), fixture.root.join("out"));
    assert_eq!((plan.access("../ws/a"), plan.access("../ws/b")), (Write, Read));
}

// Other systems refuse such names.
#[cfg(target_os = "linux")]
#[test]
fn a_path_resolves_alike_whether_or_not_its_neighbours_came_first() {
    let fixture = Fixture::new(&["d/a", "d/b", "d/dir/", "d/file", "d/link -> ../../out"]);
    for name in ["dir", "file", "link", "absent"] {
        let [first, last] = [[name, "a", "b"], ["a", "b", name]].map(|names| {
            fixture
                .plan(names.iter().fold(policy(), |policy, name| policy.hide(format!("d/{name}"))))
        });
        assert_eq!(first.rules(), last.rules(), "{name}");
    }
}

#[test]
fn paths_are_bytes() {
    let [hidden, lookalike] = [b"\xff", b"\xfe"].map(|name| OsStr::from_bytes(name));
    let plan = Fixture::new(&[]).plan(policy().hide(hidden).hide("*"));
    assert_eq!((plan.access(hidden), plan.access(lookalike)), (Hidden, Write));
}

#[test]
fn the_environment_is_built_from_nothing() {
    let mut fixture = Fixture::new(&[]);
    for name in ["TOKEN", "LC_TOKEN", "LD_PRELOAD", "TMPDIR", "LANG", "TERM", "JAVA_HOME", "ASKED"]
    {
        fixture.set(name, "host");
    }
    let odd = OsStr::from_bytes(b"\xff=");
    let asked = policy().pass_env("ASKED").pass_env("UNSET").env("TERM", odd).env("TMP", "");
    let home = fixture.root.join("home");
    let corepack = home.join(".cache/node/corepack");
    let expected = [
        ("ASKED", OsStr::new("host")),
        ("COREPACK_HOME", corepack.as_ref()),
        ("HOME", home.as_ref()),
        ("JAVA_HOME", "host".as_ref()),
        ("JAVA_TOOL_OPTIONS", "-Djava.io.tmpdir=/private -XX:-UsePerfData".as_ref()),
        ("LANG", "host".as_ref()),
        ("PATH", "/usr/local/bin:/usr/bin:/bin".as_ref()),
        ("TEMP", "/private".as_ref()),
        ("TERM", odd),
        ("TMP", "".as_ref()),
        ("TMPDIR", "/private".as_ref()),
        ("TMPPREFIX", "/private/zsh".as_ref()),
        ("TMUX_TMPDIR", "/private".as_ref()),
        ("XDG_CACHE_HOME", "/private/.cache".as_ref()),
        ("npm_config_cache", "/private/.cache/npm".as_ref()),
    ];
    let expected = BTreeMap::from(expected.map(|(name, value)| (name.into(), value.into())));
    assert_eq!(fixture.plan(asked).environment(Path::new("/private")), expected);
}

#[test]
fn tools_are_not_led_away_from_places_that_they_can_write() {
    let fixture = Fixture::new(&[]);
    std::fs::create_dir_all(fixture.root.join("home/.npm")).unwrap();
    let env = fixture.plan(policy().write("~/.npm")).environment(Path::new("/tmp"));
    for name in ["JAVA_TOOL_OPTIONS", "TMPPREFIX", "npm_config_cache"] {
        assert!(!env.contains_key(OsStr::new(name)), "{name}");
    }
}
