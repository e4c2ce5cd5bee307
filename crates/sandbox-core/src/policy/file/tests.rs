//! Reading and writing policy files.

use std::fs;
use std::time::Duration;

use tempfile::TempDir;

use super::keys::{KEYS, Kind};
use super::*;
use crate::{Access, Control, Network, Secret, resolve};

/// A home directory, and the current directory `ws` inside it.
struct Files {
    host: Host,
    home: PathBuf,
    _dir: TempDir,
}

impl Files {
    fn new() -> Self {
        let dir = tempfile::tempdir_in("/var/tmp").unwrap();
        let home = dir.path().canonicalize().unwrap();
        fs::create_dir(home.join("ws")).unwrap();
        let host = Host { cwd: Some(home.join("ws")), home: Some(home.clone()), ..Host::default() };
        Files { host, home, _dir: dir }
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn profile(&self, name: &str, text: &str) {
        self.put(&format!(".config/provebox/profiles/{name}.toml"), text);
    }

    fn load(&self, content: impl AsRef<[u8]>) -> Result<Policy, Error> {
        self.put("p.toml", content);
        Loader::new(&self.host).files(&["~/p.toml"])
    }

    #[track_caller]
    fn error(&self, content: impl AsRef<[u8]>) -> String {
        let error = self.load(content).unwrap_err().to_string();
        error.replace(self.home.to_str().unwrap(), "~")
    }

    #[track_caller]
    fn access(&self, policy: &Policy, path: &str) -> Access {
        resolve(policy, &self.host).unwrap().access(path)
    }
}

#[test]
fn every_key_changes_the_policy_and_survives_being_written() {
    let mut seen = vec![Policy::default()];
    for key in KEYS {
        let value = match key.kind {
            Kind::Schema | Kind::Version => continue,
            Kind::Extends => "hermetic",
            Kind::Switch(_) => "true",
            Kind::Waivers | Kind::Requirements => "ipc",
            Kind::Mode => "open",
            Kind::Hosts(_) => "example.com",
            Kind::Requests => "GET example.com/**",
            Kind::Set => "A=b",
            _ => "7",
        };
        let mut text = PolicyText::empty();
        match key.kind {
            Kind::Secrets => text.add_secret(&Secret::new("A").host("a.test").header("B"), "why"),
            _ => text.add(key.name, value, "why"),
        }
        .unwrap();
        let policy = text.to_policy().unwrap();
        assert!(!seen.contains(&policy), "{text}");
        // Nor is it lost on either side of `extends`.
        assert_eq!(policy.clone().over(Policy::default()), policy);
        assert_ne!(Policy::default().over(policy.clone()), Policy::default(), "{text}");
        seen.push(policy);
    }
}

#[test]
fn a_file_means_what_the_builder_does() {
    let text = "extends = 'read-only'\nwaive = 'ipc'\ntrace = true\nnetwork.mode = 'Open'\n\
                env = { pass = ['A'], set = { B = 'b', C = 1_0, D = true } }\n\
                [limits]\ntimeout = 1.5\ncpu_time = '2 m'\nmemory = '2 gb'\nfile_size = 4_096\nprocesses = 9";
    let built = Policy::read_only().waive(Control::Ipc).trace().network(Network::Open);
    let built = built.pass_env("A").env("B", "b").env("C", "10").env("D", "true");
    let built = built.timeout(Duration::from_millis(1500)).cpu_time(Duration::from_secs(120));
    assert_eq!(
        Policy::from_toml(text),
        Ok(built.memory(2_000_000_000).file_size(4096).processes(9))
    );
}

#[test]
fn a_secret_is_a_table_and_a_mistake_in_it_is_not_quoted() {
    let text = "[secrets.A]\nhosts = ['a.test', 'b.test']\nenv = 'B'\nheaders = 'X-Key'";
    let secret = Secret::new("A").host("b.test").env("B").header("x-key");
    let built = Policy::default().secret(secret).secret("A@a.test".parse().unwrap());
    assert_eq!(Policy::from_toml(text), Ok(built));
    for (rest, expected) in [
        ("A = 'hunter2'", "never the value"),
        ("A.value = 'hunter2'", "unknown key `value`"),
        ("A.env = 'hunter2!'", "no $ and no value"),
        ("A.headers = 'X-Key: hunter2'", "only a name"),
        ("A.headers = 'Host'", "no header that can"),
        ("A.hosts = 'https://me:hunter2@a.test'", "write the host a.test"),
        ("A = { env = 'B', file = 'c' }", "one `env` or one `file`"),
    ] {
        let error = Files::new().error(format!("[secrets]\n{rest}"));
        assert!(error.contains("p.toml:2:") && error.contains(expected), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn other_encodings_and_spellings_read_as_the_clean_form() {
    let files = Files::new();
    let clean = "version = 1\n[files]\nhide = [\"~/é\"]\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let wide = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
    let forms: [Vec<u8>; 6] = [
        clean.replace('\n', "\r").into(),
        windows.clone().into(),
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
        "files.hide = '~/é/'".into(),
        "'$schema' = 'x'\nversion = '1'\nfiles = { hide = [\n'~//é/.',\n] }".into(),
    ];
    for form in forms {
        assert_eq!(files.load(form), files.load(clean));
    }
    assert_eq!(files.access(&files.load(clean).unwrap(), "../é"), Access::None);
}

#[test]
fn an_error_shows_the_file_the_line_and_the_nearest_spelling() {
    let expected = "~/p.toml:3:2: unknown key `hyde`; did you mean `hide`?\n  \
                    3 |  hyde = [\"x\"]\n    |  ^^^^";
    assert_eq!(Files::new().error("\r\n[files]\r\n\thyde = [\"x\"]\r\nbad = 1"), expected);
}

#[test]
fn each_mistake_names_its_remedy() {
    let files = Files::new();
    let cases = [
        ("version = 2\nfuture = 1", ":1:11: version: this provebox reads only version 1"),
        ("[filesystem]", "did you mean `files`?"),
        ("timeout = 1", "`timeout` belongs under [limits]"),
        ("[files]\nwaive = []", "`waive` belongs at the top"),
        ("[network]\nallowHosts = []", "did you mean `allow_hosts`?"),
        ("[env]\nCI = '1'", "under [env.set]"),
        ("'files.read' = []", "`read` belongs under [files]"),
        ("network = 'open'", "`network` is a table"),
        ("network.mode = 'opn'", "did you mean `open`?"),
        ("network.publish = [80, 65536]", ":1:24: network.publish: `65536` is not a number from"),
        ("waive = ['metdata']", "did you mean `metadata`?"),
        ("waive = ['write']", "cannot be waived"),
        ("extends = 'hermitic'", "did you mean `hermetic`?"),
        ("extends = ['hermetic', 'workspace']", "only one built-in profile"),
        ("extends = './absent.toml'", ":1:11: extends: ~/absent.toml: there is no such file"),
        ("limits.timeout = '-1s'", "`-1s` is not a duration"),
        ("limits.memory = 0", "`0` is not a size"),
        ("limits.processes = [1]", "not a list"),
        ("files.hide = [1]", "in place of this integer"),
        ("files.hide = ['']", "empty"),
        ("files.hide = [\"a\\u0000\"]", "NUL"),
        ("files.hide = ['$HOME/x']", "not expanded"),
        ("files.hide = ['~root/x']", "your own home"),
        ("files.hide = ['~/x ']", "ends with a blank"),
        ("files.hide_globs = ['a[']", "unclosed character class"),
        (&format!("files.hide_globs = ['{}']", "*a".repeat(100_000)), "at most 65536 bytes"),
        (&format!("files.hide_globs = ['{}']", "{".repeat(60_000)), "nested too deeply"),
        ("files.hide = [“x”]", "straight quotes"),
        ("[files]\nhide = ['x'\n", ":2:12: this is not TOML"),
        ("[files]\nhide = []\nhide = []", ":3:1: this is not TOML: duplicate key"),
        ("env.pass = ['A=b']", "under [env.set]"),
        ("env.pass = ['AWS_*']", "name each variable"),
        ("env.set = ['A=b']", "write a table"),
        ("env = { set.A = 'b', pass = 'A' }", "keep one"),
        ("network.allow_hosts = 'https://example.com/a'", "write the rule example.com"),
        ("trace = 'yes'", "true or false"),
        ("{\"network\": {}}", "provebox import srt"),
    ];
    for (text, expected) in cases {
        let error = files.error(text);
        assert!(error.starts_with("~/p.toml:") && error.ends_with('^'), "{error}");
        assert!(error.contains(expected), "{text}: {error}");
    }
    assert!(files.error(b"\n# caf\xe9").starts_with("~/p.toml:2:6: this is not UTF-8"));
}

#[test]
fn a_quoted_line_is_short_and_holds_no_terminal_controls() {
    let long = "'a', ".repeat(1000);
    let error = Files::new().error(format!("files.read = [{long}\x1b[2J, {long}]"));
    assert!(error.len() < 500 && !error.contains('\x1b'), "{error}");
}

#[test]
fn damaged_text_never_panics() {
    let good =
        "extends='hermetic'\n[files]\nread=[\"é\\n\",'~/b']\n[env.set]\nA=1\n[limits]\nmemory='1G'";
    let mut random = fastrand::Rng::with_seed(4);
    let mut refused = 0;
    for _ in 0..2000 {
        let mut bytes = good.as_bytes().to_vec();
        bytes.truncate(random.usize(1..bytes.len() + 20));
        let at = random.usize(..bytes.len());
        bytes[at] = *random.choice(b"\0\xff\xc3\r\n\"'[]{}=.#\\ a1").unwrap();
        let read = |source| read::read(&source, &mut 0);
        refused += usize::from(Source::new(Path::new("p"), &bytes).and_then(read).is_err());
    }
    assert!((1000..2000).contains(&refused), "{refused}");
}

#[test]
fn what_is_too_large_or_endless_is_refused() {
    let files = Files::new();
    let load = |path: &str| Loader::new(&files.host).files(&[path]).unwrap_err().to_string();
    assert!(load("/dev/zero").contains("larger than 16 MiB"));
    assert!(load("absent.toml").contains("ws/absent.toml: there is no such file"));
    assert!(load(".").contains("is a directory"));
    assert!(files.error(format!("a = {}", "[".repeat(100_000))).contains("not TOML"));

    let half = format!("files.read = [{}]", "'a',".repeat(50_000));
    files.profile("half", &half);
    assert_eq!(files.load(format!("extends = 'half'\n{half}")).unwrap().paths.len(), 100_000);
    let error = files.error(format!("extends = 'half'\nenv.pass = 'A'\n{half}"));
    assert!(error.contains("more than 100,000 rules"), "{error}");

    files.profile("a", "extends = 'b'");
    files.profile("b", "extends = './a.toml'");
    let error = files.error("extends = 'a'").replace("~/.config/provebox/profiles/", "");
    assert!(error.starts_with("b.toml:1:11: extends: this is a cycle, a.toml -> b.toml -> a.toml"));
    (0..70).for_each(|n| files.profile(&format!("n{n}"), &format!("extends = 'n{}'", n + 1)));
    assert!(files.error("extends = 'n0'").contains("more than 64 files"));
}

#[test]
fn a_file_replaces_what_it_extends_and_the_stricter_of_file_and_flag_wins() {
    let files = Files::new();
    ["ws/a", "ws/b", "ws/c"].iter().for_each(|name| files.put(name, ""));
    files.profile(
        "base",
        "extends = 'read-only'\nfiles.hide = ['a', 'b']\nlimits = { timeout = 1, memory = 1 }",
    );
    files.profile("left", "extends = 'base'\nfiles.write = ['a']");
    files.profile("right", "extends = 'base'\nlimits.timeout = 2");
    let policy = files.load("extends = ['left', 'right']\nfiles.hide = ['c']").unwrap().write("c");
    let access = ["a", "b", "c", "d"].map(|path| files.access(&policy, path));
    assert_eq!(access, [Access::Write, Access::None, Access::None, Access::Read]);
    assert_eq!(
        (policy.limits.timeout, policy.limits.memory),
        (Some(Duration::from_secs(2)), Some(1))
    );
    assert_eq!(policy.files.len(), 4);

    let flags = Policy::hermetic().write("b");
    let policy = Loader::new(&files.host).beneath(flags, "base").unwrap();
    let access = ["a", "b", "d"].map(|path| files.access(&policy, path));
    assert_eq!(access, [Access::None, Access::Write, Access::Read]);
}

#[test]
fn a_built_in_name_cannot_be_taken_and_no_file_in_use_is_writable() {
    let files = Files::new();
    files.profile("read-only", "files.write = ['.']");
    assert_eq!(files.access(&files.load("extends = 'read-only'").unwrap(), "x"), Access::Read);
    files.put("ws/base.toml", "files.write = ['~', 'base.toml']");
    let policy = files.load("extends = 'ws/base.toml'").unwrap();
    let access = ["base.toml", "../p.toml", "../other"].map(|path| files.access(&policy, path));
    assert_eq!(access, [Access::Read, Access::Read, Access::Write]);
}

#[test]
fn paths_start_at_the_workspace_and_an_absent_grant_is_a_note() {
    let files = Files::new();
    files.put("other/secret", "");
    let text = "workspace = '../other'\nfiles = { hide = 'secret', write = '~/absent' }";
    let plan = resolve(&files.load(text).unwrap(), &files.host).unwrap();
    assert_eq!(plan.access(files.home.join("other/secret")), Access::None);
    assert!(matches!(plan.notes(), [note] if note.contains("p.toml") && note.contains("skipped")));
    // A file goes along to any directory, so it has not named the one that it is used in.
    assert!(resolve(&files.load("workspace = '..'").unwrap(), &files.host).is_err());
    assert!(resolve(&files.load("workspace = '~'").unwrap(), &files.host).is_ok());
}

#[test]
fn written_text_stays_text() {
    let odd = "a\"]\nwrite = [\"/\u{9b}\u{202e}\\";
    let mut text = PolicyText::empty();
    text.comment("one\nwaive = ['ipc']\r");
    text.add("files.read", odd, odd).unwrap();
    text.add("env.set", "A=old", "").unwrap();
    text.add("env.set", format!("A={odd}"), "").unwrap();
    assert!(text.add("files.hide", "", "").is_err() && text.add("files.hyde", "a", "").is_err());
    let policy = text.to_policy().unwrap();
    assert!(matches!(&policy.paths[..], [rule] if rule.place.path == Path::new(odd)), "{text}");
    assert_eq!(Policy { paths: Vec::new(), ..policy }, Policy::default().env("A", odd));
    assert!(text.to_string().is_ascii(), "{text}");
}
