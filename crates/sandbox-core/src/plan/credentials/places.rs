//! Where credentials are kept.

/// Beneath the home directory. These are always hidden, even before they exist, or nothing runs.
pub(super) const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".docker",
    ".npmrc",
    ".pypirc",
    ".netrc",
    ".pgpass",
    ".git-credentials",
    ".password-store",
    ".vault-token",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    #[cfg(target_os = "macos")]
    "Library/Keychains",
];

/// Variables that move some of those, and the names beneath the new place.
pub(super) const MOVED_CREDENTIALS: &[(&str, &[&str])] = &[
    ("CARGO_HOME", &["credentials", "credentials.toml"]),
    ("XDG_CONFIG_HOME", &["gcloud", "gh", "git/credentials"]),
    ("GNUPGHOME", &[""]),
];

/// A directory in which tools keep their own.
pub(super) struct Base {
    /// Beneath the home directory.
    pub(super) path: &'static str,
    /// The variable that moves it.
    pub(super) variable: &'static str,
    /// Each tool's directory, and the files in it that hold secrets. With none, all of it does.
    pub(super) tools: &'static [(&'static str, &'static [&'static str])],
}

/// These are hidden where the backend can, and only if the tool is in use. A grant on the tool's
/// own directory keeps them readable, since the command is then likely to be that tool.
pub(super) const BASES: &[Base] = &[
    Base {
        path: "",
        variable: "",
        tools: &[
            (
                ".claude",
                &[
                    ".credentials.json",
                    "backups",
                    "history.jsonl",
                    "../.claude.json",
                    "../.claude.json.backup",
                ],
            ),
            (".codex", CODEX),
            (".copilot", &["config.json"]),
            (".gemini", &["oauth_creds.json", "mcp-oauth-tokens.json", ".env"]),
            (".qwen", &["oauth_creds.json"]),
            (".huggingface", &["token"]),
            (".kaggle", &["kaggle.json", "access_token"]),
            (".ollama", &["id_ed25519"]),
            (".boto", &[]),
            (".cloudflared", &[]),
            (".databrickscfg", &[]),
            (".fly", &["config.yml"]),
            (".gem", &["credentials"]),
            (".modal.toml", &[]),
            (".my.cnf", &[]),
            (".oci", &[]),
            (".pulumi", &["credentials.json"]),
            (".s3cfg", &[]),
            (".sentryclirc", &[]),
            (".terraform.d", &["credentials.tfrc.json"]),
            (".bash_sessions", &[]),
            (".histfile", &[]),
            (".ipython", &["profile_default/history.sqlite"]),
            (".julia", &["logs/repl_history.jl"]),
            (".lesshst", &[]),
            (".viminfo", &[]),
            (".zsh_sessions", &[]),
            (".librewolf", &[]),
            (".mozilla", &[]),
            (".pki", &[]),
            (".thunderbird", &[]),
            ("snap", &["chromium/common/chromium", "firefox/common/.mozilla"]),
            (
                ".var",
                &[
                    "app/com.brave.Browser",
                    "app/com.google.Chrome",
                    "app/org.chromium.Chromium",
                    "app/org.mozilla.firefox",
                ],
            ),
        ],
    },
    Base {
        path: ".config",
        variable: "XDG_CONFIG_HOME",
        tools: &[
            ("github-copilot", &["apps.json", "hosts.json", "oauth.json"]),
            (".wrangler", &["config"]),
            ("configstore", &["firebase-tools.json", "snyk.json"]),
            ("containers", &["auth.json"]),
            ("doctl", &["config.yaml"]),
            ("glab-cli", &["config.yml"]),
            ("hcloud", &["cli.toml"]),
            ("helm", &["registry/config.json"]),
            ("hub", &[]),
            ("netlify", &["config.json"]),
            ("op", &[]),
            ("pypoetry", &["auth.toml"]),
            ("rclone", &["rclone.conf"]),
            ("sops", &["age/keys.txt"]),
            ("stripe", &["config.toml"]),
            ("BraveSoftware", &[]),
            ("chromium", &[]),
            ("google-chrome", &[]),
            ("google-chrome-beta", &[]),
            ("microsoft-edge", &[]),
            ("mozilla", &[]),
            ("opera", &[]),
            ("vivaldi", &[]),
        ],
    },
    Base {
        path: ".local/share",
        variable: "XDG_DATA_HOME",
        tools: &[
            ("opencode", &["auth.json", "mcp-auth.json"]),
            ("com.vercel.cli", &["auth.json"]),
            ("uv", &["credentials"]),
            ("atuin", &[]),
            ("fish", &["fish_history"]),
            ("keyrings", &[]),
            ("kwalletd", &[]),
            ("python_keyring", &[]),
        ],
    },
    Base { path: ".cache", variable: "XDG_CACHE_HOME", tools: &[("huggingface", HUGGING_FACE)] },
    Base {
        path: "Library",
        variable: "",
        tools: &[
            ("Cookies", &[]),
            ("Keychains", &[]),
            ("Safari", &[]),
            ("Containers", &["com.apple.Safari"]),
        ],
    },
    Base {
        path: "Library/Application Support",
        variable: "",
        tools: &[
            ("com.vercel.cli", &["auth.json"]),
            ("doctl", &["config.yaml"]),
            ("glab-cli", &["config.yml"]),
            ("pypoetry", &["auth.toml"]),
            ("sops", &["age/keys.txt"]),
            ("Arc", &[]),
            ("BraveSoftware", &[]),
            ("Chromium", &[]),
            ("com.operasoftware.Opera", &[]),
            ("Firefox", &[]),
            ("Google", &["Chrome"]),
            ("Microsoft Edge", &[]),
            ("Vivaldi", &[]),
        ],
    },
];
const CODEX: &[&str] = &["auth.json", ".credentials.json", "history.jsonl"];
const HUGGING_FACE: &[&str] = &["token", "stored_tokens"];

/// Variables that name one tool's directory, or a file of secrets itself.
pub(super) const MOVED_TOOLS: &[(&str, &[&str])] = &[
    ("CLAUDE_CONFIG_DIR", &[".credentials.json", "backups", "history.jsonl", ".claude.json"]),
    ("CODEX_HOME", CODEX),
    ("COPILOT_HOME", &["config.json"]),
    ("HF_HOME", HUGGING_FACE),
    ("HF_TOKEN_PATH", &[]),
    ("HISTFILE", &[]),
    ("KAGGLE_CONFIG_DIR", &["kaggle.json"]),
    ("ZDOTDIR", &[".zsh_history"]),
];
