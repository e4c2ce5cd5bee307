//! What an imported policy allows, on a host that is a small tree of our own.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use provebox_core::Access::{self, None as Hidden, Read, Write};
use provebox_core::{Network, Plan, resolve};

type Importer = fn(&Source, &Host) -> Result<PolicyText, Error>;

/// A home directory, and the current directory `ws` inside it.
struct Home {
    host: Host,
    path: PathBuf,
    _dir: TempDir,
}

impl Home {
    /// Makes `files`, from `ws`.
    fn new(files: &str) -> Self {
        let dir = tempfile::tempdir_in("/var/tmp").unwrap();
        let path = dir.path().canonicalize().unwrap();
        for file in files.split_whitespace().chain(["file"]).map(|name| path.join("ws").join(name))
        {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let names = ["PATH", "USER", "LANG", "CARGO_HOME", "CI", "MY_TOKEN"];
        let env = names.map(|name| (name.into(), "/theirs".into())).into();
        let host =
            Host { cwd: Some(path.join("ws")), home: Some(path.clone()), env, state_dir: None };
        Home { host, path, _dir: dir }
    }

    fn import(&self, importer: Importer, text: &str) -> Result<PolicyText, Error> {
        importer(&Source::new(&self.path.join("settings"), text.as_bytes())?, &self.host)
    }

    #[track_caller]
    fn check(&self, importer: Importer, text: &str, expected: &[(Access, &str)]) -> (Plan, String) {
        let imported = self.import(importer, text).unwrap();
        let policy = imported.to_policy().unwrap().cwd("/usr");
        let plan = resolve(&policy, &self.host).unwrap();
        for (access, paths) in expected {
            for path in paths.split_whitespace() {
                let found = plan.access(self.path.join("ws").join(path));
                assert_eq!(found, *access, "{path} under\n{imported}");
            }
        }
        (plan, imported.to_string())
    }

    /// The allowed and the denied hosts.
    fn hosts(&self, importer: Importer, text: &str) -> [String; 2] {
        let plan = self.check(importer, text, &[]).0;
        plan.routes().hosts.listed().map(|rules| rules.join(" "))
    }

    fn variables(&self, importer: Importer, text: &str) -> String {
        let env = self.check(importer, text, &[]).0.environment("/tmp".as_ref());
        let theirs = env.iter().filter(|(_, value)| *value == "/theirs" || *value == "set");
        theirs.map(|(name, _)| show(name)).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn srt_writes_only_what_is_listed_less_its_unlisted_guards() {
    let home = Home::new(
        "a/b/.vscode/x a/node_modules/c/.vscode/x a/.git/config .git/config .git/HEAD ../out/x",
    );
    home.check(srt::import, "{}", &[(Read, "file ../out")]);
    let text = r#"{"filesystem": {"allowWrite": [".", "~/out/**", ".idea/x"]}}"#;
    let guarded = ".mcp.json .claude/agents/x a/b/.vscode/x a/.git/config .git/config .git/hooks/x .idea/x ../out/.bashrc ../x";
    home.check(
        srt::import,
        text,
        &[(Write, "file .claude/x a/b/x a/node_modules/c/.vscode/x ../out/x"), (Read, guarded)],
    );
    let text = r#"{"filesystem": {"allowWrite": ["."], "allowGitConfig": true}}"#;
    home.check(srt::import, text, &[(Write, ".git/config a/.git/config"), (Read, ".git/hooks/x")]);
    home.check(
        srt::import,
        r#"{"filesystem": {"allowGitConfig": true}}"#,
        &[(Read, ".git/config")],
    );
}

#[test]
fn srt_deny_write_wins_at_any_depth() {
    let home = Home::new("a/b/x build1/out/x c/d/x");
    std::os::unix::fs::symlink("c", home.path.join("ws/link")).unwrap();
    let text = r#"{"filesystem": {"allowWrite": [".", "a/b", "build1/out", "c/d", "../x*"],
                                  "denyWrite": ["~/ws/a", "build*", "link"]}}"#;
    let (_, printed) =
        home.check(srt::import, text, &[(Write, "file"), (Read, "a/b/x build1/out/x c/d/x")]);
    assert_eq!(printed.matches("# Left out: filesystem.allowWrite").count(), 4, "{printed}");
}

#[test]
fn srt_hides_all_that_is_not_reopened() {
    let home = Home::new("a/b.pem [x] x {y}1 $z ../out/x ../keys/k");
    let hide_home = r#"{"filesystem": {"denyRead": ["~"], "allowWrite": [".", "~/out"]"#;
    home.check(srt::import, &format!("{hide_home}}}}}"), &[(Hidden, "file ../out/x")]);
    let reopened = format!(r#"{hide_home}, "allowRead": ["."]}}}}"#);
    home.check(srt::import, &reopened, &[(Write, "file"), (Hidden, "../out/x")]);
    let text = r#"{"filesystem": {"denyRead": ["**.pem", {"path": "[x]", "literal": true}, "{y}*", "$z"],
                                  "allowRead": ["~/keys/k"]},
                   "credentials": {"files": [{"path": "~/keys", "mode": "mask"}], "envVars": [{"name": "USER"}]}}"#;
    home.check(srt::import, text, &[(Hidden, "a/b.pem [x] {y}1 $z ../keys/k"), (Read, "x")]);
    assert_eq!(home.variables(srt::import, text), "CARGO_HOME LANG PATH");
}

#[test]
fn srt_domains() {
    let home = Home::new("");
    let hosts = |denied: &str| {
        let allowed = r#"["*.example.com", "example.org:22"]"#;
        let text = format!(
            r#"{{"network": {{"allowedDomains": {allowed}, "deniedDomains": [{denied}]}}}}"#
        );
        home.hosts(srt::import, &text)
    };
    assert_eq!(
        hosts(r#""a.example.com", "b.example.com:25", "c.example.com:443""#),
        ["*.example.com example.org:22", "a.example.com b.example.com:25 c.example.com:443"]
    );
    assert_eq!(hosts(r#""*:22", "*:80""#), ["*.example.com:443", ""]);
    assert_eq!(hosts(r#""*""#), ["", ""]);
}

/// The lines of `text` that give a secret or a rule on requests, without their comments.
fn secrets_and_rules(text: Result<PolicyText, Error>) -> Vec<String> {
    let text = text.unwrap();
    drop(text.to_policy().unwrap());
    let text = text.to_string();
    let lines = text.lines().filter_map(|line| Some(line.split_once(" # ")?.0.trim()));
    let is_wanted = |line: &&str| line.contains("hosts =") || line.ends_with("/**\",");
    lines.filter(is_wanted).map(|line| line.replace('"', "")).collect()
}

#[test]
fn srt_masks_become_secrets_for_allowed_hosts_only() {
    let check = |network: &str, variables: &str, expected: &[&str]| {
        let text = format!(
            r#"{{"network": {{"allowedDomains": ["*.a.test", "b.test:8443"], "tlsTerminate": {{{network}}}}},
                "credentials": {{"envVars": [{{"name": "T", "mode": "mask"{variables}}}]}}}}"#
        );
        assert_eq!(secrets_and_rules(Home::new("").import(srt::import, &text)), expected, "{text}");
    };
    check("", "", &["T = { hosts = [*.a.test, b.test:8443] }"]);
    let listed = r#", "injectHosts": ["x.a.test", "a.test", "*.test", "c.test", "y.a.test:22"]"#;
    check("", listed, &["T = { hosts = [*.a.test, b.test:8443, x.a.test] }"]);
    for withheld in
        [r#", "injectHosts": []"#, r#", "extract": "(.)""#, r#"}, {"name": "T", "mode": "deny""#]
    {
        check("", withheld, &[]);
    }
    check(r#""excludeDomains": ["x.a.test"]"#, "", &[]);
}

#[test]
fn codex_credentials_become_secrets_and_its_limited_mode_rules() {
    let check = |more: &str, expected: &[&str]| {
        let text = format!(
            "sandbox_mode = 'workspace-write'\nsandbox_workspace_write.network_access = true\n\
             [features.network_proxy]\ndomains.'a.test' = 'allow'\n\
             credentials.a.env = ['MY_TOKEN', 'UNSET']\n{more}"
        );
        assert_eq!(
            secrets_and_rules(Home::new("").import(codex::import, &text)),
            expected,
            "{text}"
        );
    };
    let secret = "MY_TOKEN = { hosts = [a.test:443], headers = [authorization] }";
    let (whole, part) = (
        "credentials.a.url_prefixes = ['a.test', 'b.test']\n",
        "credentials.a.url_prefixes = ['https://a.test/v1/']\n",
    );
    let limited = "GET,HEAD,OPTIONS a.test/**,";
    check(whole, &[secret]);
    check(part, &["* a.test:443/v1/**,", secret]);
    check(&format!("{whole}mode = 'limited'"), &[limited, secret]);
    check(&format!("{part}mode = 'limited'"), &[limited]);
    check(&format!("{part}credentials.b.url_prefixes = 'a.test/v2'"), &[]);
    check(&format!("{part}credentials.b.url_prefixes = 'a.test./v2'"), &[]);
    let again = "credentials.b = { env = 'MY_TOKEN', url_prefixes = 'a.test:8443' }";
    check(&format!("{whole}{again}"), &[secret]);
    check(&format!("{whole}[shell_environment_policy]\nexclude = ['MY_*', 'UNSET']"), &[]);
    check("credentials.a.url_prefixes = ['http://a.test']", &[]);
    let header = format!("{whole}credentials.a.auth = ['header']\ncredentials.a.header = 'X-Key'");
    check(&header, &[&secret.replace("authorization", "x-key")]);
}

#[test]
fn claude_code_writes_the_project_less_what_its_rules_deny() {
    let home = Home::new(
        ".env a/.env a/key.pem keys/k lock a/lock docs/x ../out/x ../extra/x ../lib/x ../notes/x",
    );
    home.check(
        claude::import,
        r#"{"model": "m"}"#,
        &[(Write, "file"), (Read, "../out .claude/settings.json .mcp.json")],
    );
    let text = format!(
        r#"{{"hooks": {{}}, "sandbox": {{"enabled": true, "excludedCommands": ["docker"],
               "filesystem": {{"allowWrite": ["/{}/out"], "allowRead": ["keys/k"]}},
               "network": {{"allowedDomains": ["a.test"]}}}},
            "permissions": {{"defaultMode": "plan", "additionalDirectories": ["../extra"],
               "allow": ["Bash(ls:*)", "Edit(~/lib/**)", "Read(~/notes/x)", "WebFetch(domain:*.b.test)"],
               "deny": ["Read(.env)", "Read(*.pem)", "Read(./keys/**)", "Read(~/notes)", "Edit(/lock)",
                        "Write(docs/**)", "Bash(curl:*)", "WebFetch(domain:x.b.test)", "WebSearch"]}}}}"#,
        home.path.display()
    );
    let hidden = ".env a/.env a/key.pem keys/k ../notes/x";
    let expected = [
        (Write, "file a/lock ../out/x ../extra/x ../lib/x"),
        (Read, "lock docs/x ../x"),
        (Hidden, hidden),
    ];
    let (_, policy) = home.check(claude::import, &text, &expected);
    assert!(policy.contains("excludedCommands") && policy.contains("or hosts (2)"), "{policy}");
    assert_eq!(home.hosts(claude::import, &text), ["*.b.test a.test", "x.b.test"]);
    for (text, expected) in [
        (r#"{"sandbox": {"netwrok": {}}}"#, "sandbox.netwrok: "),
        (r#"{"permissions": {"deny": "Read(x)"}}"#, "permissions.deny: this must be a list"),
        (r#"{"permissions": {"deny": ["Read()"]}}"#, "names no path"),
        (r#"{"permissions": {"deny": ["Read(.env"]}}"#, "`Read(.env` lacks a bracket"),
        (r#"{"permissions": {"denny": ["Read(.env)"]}}"#, "permissions.denny: "),
        ("[]", "must be a table"),
    ] {
        let error = home.import(claude::import, text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn with_a_proxy_of_the_users_own_no_host_is_allowed() {
    let text = r#"{"javaAgentJarPath": "a.jar", "network": {"httpProxyPort": 1, "allowedDomains": ["a.test"]}}"#;
    assert_eq!(Home::new("").hosts(srt::import, text), ["", ""]);
}

#[test]
fn codex_modes() {
    let home = Home::new("../out/x ../rel/x .git/x/y");
    let (plan, _) = home.check(codex::import, "model = 'm'", &[(Read, "file")]);
    assert_eq!(plan.network(), Network::None);
    let text = "sandbox_mode = 'workspace-write'\n\
                [sandbox_workspace_write]\nwritable_roots = ['~/out', 'rel', '~/ws/.git/x']\nnetwork_access = true";
    let guarded = ".git/x/y .codex/x .agents .aws ../out/.git ../x";
    let (plan, _) =
        home.check(codex::import, text, &[(Write, "file ../out/x ../rel/x"), (Read, guarded)]);
    assert_eq!(plan.network(), Network::Open);
    let overridden = format!("profile = 'p'\nprofiles.p.sandbox_mode = 'read-only'\n{text}");
    let (plan, _) = home.check(codex::import, &overridden, &[(Read, "file ../out/x")]);
    assert_eq!(plan.network(), Network::None);
    home.check(
        codex::import,
        "sandbox_mode = 'danger-full-access'",
        &[(Write, "file"), (Read, "../x")],
    );
}

#[test]
fn codex_keeps_the_directory_read_only_that_a_git_file_names() {
    let home = Home::new(".bare/refs/x");
    fs::write(home.path.join("ws/.git"), "gitdir: ./.bare\n").unwrap();
    let expected = [(Write, "file"), (Read, ".git .bare/refs/x")];
    home.check(codex::import, "sandbox_mode = 'workspace-write'", &expected);
}

#[test]
fn codex_permission_profiles() {
    let home = Home::new("docs/gen/x a/.env ../out/x ../keys/pub ../keys/k");
    let text = r#"default_permissions = "p"
        [permissions.base]
        extends = ":workspace"
        filesystem = { "~/out" = "write", "~/keys" = "deny", "~/keys/pub" = "read" }
        [permissions.p]
        extends = "base"
        filesystem."~/out" = "read"
        filesystem.":workspace_roots" = { docs = "read", "docs/gen" = "write", "**/.env" = "deny" }"#;
    let expected = [
        (Write, "file docs/gen/x"),
        (Read, "docs/x ../out/x ../keys/pub .git"),
        (Hidden, "a/.env ../keys/k"),
    ];
    home.check(codex::import, text, &expected);
    let minimal = "default_permissions = 'p'\n[permissions.p.filesystem]\n':minimal' = 'read'\n'~/out' = 'write'";
    home.check(
        codex::import,
        minimal,
        &[(Write, "../out/x"), (Read, "/usr/bin"), (Hidden, "file ../keys/k")],
    );
    let no_home = "default_permissions = 'p'\npermissions.p = { extends = ':read-only', filesystem.'~' = 'deny' }";
    home.check(codex::import, no_home, &[(Hidden, "file")]);
}

#[test]
fn codex_domains() {
    let home = Home::new("");
    let text = |enabled| {
        format!(
            "default_permissions = 'p'\n[permissions.p]\nextends = ':read-only'\n[permissions.p.network]\nenabled = {enabled}\n\
         domains = {{ '**.example.com' = 'allow', 'a*.example.org' = 'allow', 'x.example.com' = 'deny' }}"
        )
    };
    assert_eq!(
        home.hosts(codex::import, &text(true)),
        ["*.example.com example.com", "x.example.com"]
    );
    assert_eq!(home.hosts(codex::import, &text(false)), ["", ""]);
}

#[test]
fn codex_keeps_the_stricter_of_a_mode_and_a_profile() {
    let home = Home::new("../notes/x ../out/x ../both/x ../mode/x .git/x/y");
    let text = |mode: &str, network: bool| {
        format!(
            "sandbox_mode = '{mode}'\ndefault_permissions = 'p'
             sandbox_workspace_write = {{ writable_roots = ['~/both', '~/mode'], network_access = {network} }}
             [permissions.p]
             extends = ':workspace'
             network.enabled = true
             filesystem = {{ '~/notes' = 'deny', '~/out' = 'write', '~/both' = 'write' }}"
        )
    };
    let check = |text: &str, writable, readable| {
        let expected = [(Write, writable), (Read, readable), (Hidden, "../notes/x")];
        home.check(codex::import, text, &expected).0.network()
    };
    let readable = "../out/x ../mode/x .git/x/y";
    assert_eq!(check(&text("workspace-write", true), "file ../both/x", readable), Network::Open);
    assert_eq!(check(&text("workspace-write", false), "file ../both/x", readable), Network::None);
    assert_eq!(check(&text("read-only", true), "", "file ../both/x ../out/x"), Network::None);
    let full = text("danger-full-access", false);
    assert_eq!(check(&full, "file ../out/x", "../mode/x"), Network::Open);
    assert_eq!(check(&full.replace("enabled = true", "enabled = false"), "", ""), Network::None);
    let only_git = text("workspace-write", true).replace(":workspace", ":read-only");
    check(&only_git.replace("~/out", "~/ws/.git/x"), "../both/x", "file .git/x/y");
    check(&text("read-only", true).replace("~/out", ":root"), "", "file ../out/x");
}

#[test]
fn codex_proxy_feature_narrows_the_network_and_never_opens_it() {
    let home = Home::new("");
    let by_mode = "sandbox_mode = 'workspace-write'\nsandbox_workspace_write.network_access = true";
    let by_profile = "default_permissions = 'p'\npermissions.p = { extends = ':workspace', network = \
        { enabled = true, domains = { 'a.example.com' = 'allow', 'b.example.com' = 'deny' } } }";
    let list =
        "features.network_proxy = { enabled = true, domains = { '*.example.com' = 'allow' } }";
    let off = list.replace("true", "false");
    let switched_on = format!("{off}\nprofile = 'q'\nprofiles.q.features.network_proxy = true");
    for (opener, feature, is_open, hosts) in [
        (by_mode, list, false, ["*.example.com", ""]),
        (by_mode, &switched_on, false, ["*.example.com", ""]),
        (by_mode, &list.replace("enabled = true,", ""), false, ["*.example.com", ""]),
        (by_mode, "features.network_proxy = true", false, ["", ""]),
        (by_mode, "features.network_proxy = false", true, ["", ""]),
        (by_mode, &off, true, ["", ""]),
        ("sandbox_mode = 'danger-full-access'", list, false, ["*.example.com", ""]),
        ("sandbox_mode = 'workspace-write'", list, false, ["", ""]),
        (by_profile, list, false, ["*.example.com", "b.example.com"]),
        (by_profile, "features.network_proxy = true", false, ["a.example.com", "b.example.com"]),
    ] {
        let text = format!("{opener}\n{feature}");
        let network = home.check(codex::import, &text, &[]).0.network();
        assert_eq!(network == Network::Open, is_open, "{text}");
        assert_eq!(home.hosts(codex::import, &text), hosts, "{text}");
    }
    let masked = "features.network_proxy.credentials.a.env = ['CI', 'LANG']
                  shell_environment_policy.include_only = ['PATH', 'CI', 'LANG']";
    assert_eq!(home.variables(codex::import, masked), "PATH");
}

#[test]
fn codex_variables() {
    let home = Home::new("");
    for (settings, expected) in [
        ("", "CARGO_HOME LANG PATH USER"),
        ("inherit = 'core'", "PATH USER"),
        ("inherit = 'none'\nset.USER = 'set'", "USER"),
        ("exclude = ['cargo_*', 'L?NG']", "PATH USER"),
        ("include_only = ['PATH', 'CI', 'MY_TOKEN']\nset.OTHER = 'set'", "CI PATH"),
    ] {
        let text = format!("[shell_environment_policy]\n{settings}");
        assert_eq!(home.variables(codex::import, &text), expected, "{settings}");
    }
}

#[test]
fn what_cannot_be_expressed_or_understood_is_an_error_that_names_its_key() {
    let home = Home::new("");
    let profile = |rest: &str| format!("default_permissions = 'p'\n[permissions.p]\n{rest}");
    let network = |rest: &str| {
        profile(&format!("extends = ':read-only'\nnetwork = {{ enabled = true, {rest} }}"))
    };
    let open = |rest: &str| format!("sandbox_mode = 'danger-full-access'\n{rest}");
    let huge = "*a".repeat(100_000);
    let cases: [(Importer, &str, &str); _] = [
        (
            srt::import,
            r#"{"network": {"denyWrite": ["example.com"]}}"#,
            "network.denyWrite: provebox cannot",
        ),
        (
            srt::import,
            r#"{"network": {"denyWrite": ["example.com"]}}"#,
            "network.denyWrite: provebox cannot",
        ),
        (srt::import, r#"{"network": {"mitmProxy": 1}}"#, "network.mitmProxy: provebox cannot"),
        (
            srt::import,
            r#"{"filesystem": {"denyRead": ["a**b"]}}"#,
            "filesystem.denyRead: provebox cannot",
        ),
        (srt::import, r#"{"filesystem": {"denyReed": []}}"#, "did you mean `denyRead`?"),
        (
            srt::import,
            r#"{"filesystem": {"denyRead": "a"}}"#,
            "filesystem.denyRead: this must be a list",
        ),
        (srt::import, r#"{"filesystem": {"denyRead": [""]}}"#, "filesystem.denyRead: "),
        (srt::import, "{\n\"a\": 1,\n}", "settings:3:1: this is not JSON"),
        (srt::import, "null", "must be a table"),
        (srt::import, r#"{"filesystem": {"allowWrite": [{"path": "a", "x": 1}]}}"#, "key `x`"),
        (srt::import, &format!(r#"{{"filesystem": {{"denyRead": ["{huge}"]}}}}"#), "65536 bytes"),
        (codex::import, &open("features.network_proxy.domain = {}"), "did you mean `domains`?"),
        (codex::import, &open("features.network_proxy.credentials.a.x = 1"), "key `x`"),
        (codex::import, &open("features.network_proxy = 'on'"), "must be true or false"),
        (codex::import, &open("experimental_network.enabled = true"), "experimental_network: "),
        (codex::import, &open("permissions.network.denied_domains = []"), "`denied_domains`"),
        (codex::import, &open("default_permissions = 'p'"), "default_permissions: unknown"),
        (codex::import, "sandbox_mode = 'readonly'", "sandbox_mode: unknown value"),
        (codex::import, "default_permissions = 'p'", "default_permissions: unknown profile"),
        (codex::import, &profile("extends = 'p'"), "permissions.p.extends: `p` extends itself"),
        (codex::import, &profile("filesystem.'/x' = 'read'"), "neither :root nor :minimal"),
        (
            codex::import,
            &profile("filesystem.':new' = 'deny'"),
            "permissions.p.filesystem.\":new\"",
        ),
        (
            codex::import,
            &network("mode = 'limited'"),
            "permissions.p.network.mode: provebox cannot",
        ),
        (
            codex::import,
            &network("domains = { 'example.com' = 'allow', 'e*.com' = 'deny' }"),
            "domains.\"e*.com\"",
        ),
    ];
    for (importer, text, expected) in cases {
        let error = home.import(importer, text).unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains("settings"), "{text}: {error}");
    }
}
