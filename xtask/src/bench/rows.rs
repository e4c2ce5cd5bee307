//! What is measured. To add a figure, add a row.

use super::fixture::{Choice, Fixture, LARGE, peak_memory, time};
use super::network::{crowd, download};
use super::row::{Row, row};
use super::secrets::{self, GIBIBYTE, fetch};
use super::{checkpoints, files, policies, sessions, work};

const DEFAULT: Choice = "auto";
const LANDLOCK: Choice = "landlock";

/// Each has a table of its own.
pub(super) const GROUPS: &[(&str, &[Row])] = &[
    ("Single runs", STARTS),
    ("Sessions", SESSIONS),
    ("Python", PYTHON),
    ("Real work", WORK),
    ("Large policies and trees", POLICIES),
    ("The proxy and secrets", NETWORK),
    ("Checkpoints", CHECKPOINTS),
    ("Memory", MEMORY),
];

const STARTS: &[Row] = &[
    row("bwrap", "bubblewrap", |f| time(f.bwrap())),
    row("bare", "No sandbox", |f| time(f.command("/bin/true"))).against("bwrap"),
    row("sandlock", "sandlock", work::sandlock).against("bwrap").needs("sandlock"),
    row("zerobox", "zerobox", work::zerobox).against("bwrap").needs("zerobox").slow(),
    row("cli", "A run from the CLI", |f| time(f.cli(DEFAULT)?)).at_most(0.8, "bwrap"),
    row("cli-landlock", "The same on landlock", |f| time(f.cli(LANDLOCK)?)).at_most(0.65, "bwrap"),
    row("cli-static", "A run from a static build of the CLI", |f| {
        time(f.other_cli(work::find("provebox-static").unwrap_or_default(), "static")?)
    })
    .against("bwrap")
    .needs("provebox-static"),
    row("cli-without-mcp", "A run from a build without the MCP server", |f| {
        time(f.cli_without_mcp()?)
    }),
    row("cli-with-mcp", "The same with it, as by default", |f| {
        let program = f.cli(DEFAULT)?.get_program().into();
        time(f.other_cli(program, "with-mcp")?)
    })
    .at_most(1.03, "cli-without-mcp"),
    row("library", "A run from the library", |f| f.time_library(DEFAULT)).at_most(0.5, "bwrap"),
    row("library-landlock", "The same on landlock", |f| f.time_library(LANDLOCK)).against("bwrap"),
    row("library-large", "A run from a caller with 2 GiB resident", |f| {
        f.time_large_library(DEFAULT)
    })
    .at_most(1.3, "library"),
    row("first-run", "A run from the CLI that has to probe first", |f| {
        let (mut cli, empty) = (f.cli(DEFAULT)?, tempfile::tempdir()?);
        cli.env("PROVEBOX_STATE_DIR", empty.path().join("state"));
        time(cli)
    })
    .at_most(25., "bwrap")
    .slow(),
    row("bwrap-rate", "bubblewrap, with every core busy", |f| work::throughput(|| Ok(f.bwrap())))
        .unit("runs/s")
        .slow(),
    row("cli-rate", "The CLI, with every core busy", |f| work::throughput(|| f.cli(DEFAULT)))
        .unit("runs/s")
        .at_least(1.15, "bwrap-rate")
        .slow(),
    row("docker-run", "`docker run --rm`", work::docker_run).needs("docker").slow(),
    row("cli-docker", "A run from the CLI on docker", |f| time(f.cli("docker")?))
        .at_most(1., "docker-run")
        .needs("docker")
        .slow(),
];

const SESSIONS: &[Row] = &[
    row("spawn", "No sandbox, from the library's caller", Fixture::time_spawning).against("bwrap"),
    row("session", "A session's command from the library", |f| f.time_session(DEFAULT))
        .at_most(2., "spawn"),
    row("session-landlock", "The same on landlock", |f| f.time_session(LANDLOCK))
        .at_most(2., "spawn"),
    row("exec", "A session's command from the CLI", |f| time(sessions::exec(f, DEFAULT)?))
        .at_most(0.5, "bwrap"),
    row("open", "Opening a session, and its first command", |f| f.time_opening(DEFAULT))
        .at_most(1.5, "library"),
    row("docker-exec", "`docker exec`", sessions::docker_exec).needs("docker").slow(),
    row("session-docker", "A session's command on docker, from the library", |f| {
        f.time_session("docker")
    })
    .at_most(0.1, "docker-exec")
    .needs("docker")
    .slow(),
    row("exec-docker", "The same from the CLI", |f| time(sessions::exec(f, "docker")?))
        .at_most(0.1, "docker-exec")
        .needs("docker")
        .slow(),
];

const PYTHON: &[Row] = &[
    row("python-bare", "`subprocess.run`", |f| f.time_python("bare")),
    row("python-bwrap", "`subprocess.run` of bubblewrap", |f| f.time_python("bwrap")),
    row("python-session", "`Session.run`", |f| f.time_python("session"))
        .at_most(1.5, "python-bare"),
    row("python-run", "`Sandbox.run`", |f| f.time_python("run")).at_most(0.7, "python-bwrap"),
    row("python-sandlock", "sandlock's package", |f| f.time_python("sandlock"))
        .against("python-bwrap")
        .needs("sandlock.py"),
    row("python-zerobox", "zerobox's package", |f| f.time_python("zerobox"))
        .against("python-bwrap")
        .needs("zerobox.py")
        .slow(),
];

const WORK: &[Row] = &[
    row("c-build", "A C build, no sandbox", |f| work::c_build(f, None)).slow(),
    row("c-build-inside", "The same inside", |f| work::c_build(f, Some(DEFAULT)))
        .at_most(1.08, "c-build")
        .slow(),
    row("cargo-build", "A cargo build, no sandbox", |f| work::cargo_build(f, None)).slow(),
    row("cargo-build-inside", "The same inside", |f| work::cargo_build(f, Some(DEFAULT)))
        .at_most(1.08, "cargo-build")
        .slow(),
    row("unpack", "Unpacking 20,000 files, no sandbox", |f| files::unpack(f, None)).slow(),
    row("unpack-landlock", "The same on landlock", |f| files::unpack(f, Some(LANDLOCK)))
        .at_most(3., "unpack")
        .slow(),
    row("unpack-new", "The same into a new directory at the top of the repository", |f| {
        files::unpack_into_new(f, Some(LANDLOCK))
    })
    .at_most(3., "unpack")
    .slow(),
    row("churn", "Unpacking and removing 5,000 files, no sandbox", |f| files::churn(f, None))
        .slow(),
    row("churn-landlock", "The same on landlock", |f| files::churn(f, Some(LANDLOCK)))
        .at_most(2., "churn")
        .slow(),
    row("git-add", "`git add` of 2,500 files, no sandbox", |f| files::git_add(f, None)).slow(),
    row("git-add-landlock", "The same on landlock", |f| files::git_add(f, Some(LANDLOCK)))
        .at_most(1.3, "git-add")
        .slow(),
    row("wheel", "uv installing a wheel of 1,000 files, no sandbox", |f| files::wheel(f, None))
        .needs("uv")
        .slow(),
    row("wheel-landlock", "The same on landlock", |f| files::wheel(f, Some(LANDLOCK)))
        .at_most(1.3, "wheel")
        .needs("uv")
        .slow(),
];

const POLICIES: &[Row] = &[
    row("empty-workspace", "A run in a repository with no files", |f| {
        time(f.cli_among(0, DEFAULT)?)
    }),
    row("large-workspace", "The same among 100,000 files", |f| time(f.cli_among(LARGE, DEFAULT)?))
        .at_most(1.1, "empty-workspace"),
    row("git-status", "`git status` among 100,000 files", |f| checkpoints::git_status(f, LARGE))
        .slow(),
    row("srt", "A run there under a policy imported from srt", policies::srt)
        .at_most(2., "git-status")
        .slow(),
    row("hermetic", "A `hermetic` run with 1,000 read grants", policies::hermetic)
        .at_most(2.5, "bwrap"),
    row("hidden-100", "CPU time on bwrap with 100 hidden files", |f| policies::hidden(f, 100))
        .slow(),
    row("hidden-1000", "The same with 1,000", |f| policies::hidden(f, 1000))
        .at_most(12., "hidden-100")
        .slow(),
    row("resolve-5000", "Reading and resolving 5,000 rules", |f| f.time_resolving(5_000)).slow(),
    row("resolve-50000", "The same with 50,000", |f| f.time_resolving(50_000))
        .at_most(15., "resolve-5000")
        .slow(),
];

const NETWORK: &[Row] = &[
    row("cli-proxy", "A run with the proxy on", |f| {
        time(f.cli_with(DEFAULT, &["--allow-host", "example.com", "--", "/bin/true"])?)
    })
    .at_most(1.3, "cli"),
    row("cli-secret", "A run with a secret", |f| time(secrets::start(f, DEFAULT)?))
        .at_most(1.25, "cli-proxy"),
    row("download", "1 GiB over loopback, no sandbox", |f| download(f, None, &[])).slow(),
    row("download-proxy", "The same through the proxy", |f| download(f, Some(DEFAULT), &[]))
        .at_most(2., "download")
        .slow(),
    row("download-tunnel", "The same with CONNECT", |f| {
        download(f, Some(DEFAULT), &["--proxytunnel"])
    })
    .at_most(2., "download")
    .slow(),
    row("connections", "1,000 connections at once, no sandbox", |f| crowd(f, None)).slow(),
    row("connections-proxy", "The same through the proxy", |f| crowd(f, Some(DEFAULT)))
        .against("connections")
        .slow(),
    row("tls", "1 GiB over TLS, no sandbox", |f| Ok(fetch(f, None, GIBIBYTE, 1)?.milliseconds))
        .slow(),
    row("tls-secret", "The same from a host that has a secret", |f| {
        Ok(fetch(f, Some(DEFAULT), GIBIBYTE, 1)?.milliseconds)
    })
    .at_most(2.5, "tls")
    .slow(),
    row("requests", "2,000 small requests on one TLS connection, no sandbox", |f| {
        Ok(fetch(f, None, 100, 2000)?.milliseconds)
    })
    .slow(),
    row("requests-secret", "The same, each with a secret", |f| {
        Ok(fetch(f, Some(DEFAULT), 100, 2000)?.milliseconds)
    })
    .at_most(2.5, "requests")
    .slow(),
];

const CHECKPOINTS: &[Row] = &[
    row("checkpoint", "A later run that changes 10 of 100,000 files", |f| {
        checkpoints::later(f, LARGE)
    })
    .at_most(4., "git-status")
    .slow(),
    row("checkpoint-small", "The same among 10,000", |f| checkpoints::later(f, LARGE / 10)).slow(),
    row("checkpoint-large", "The same among 100,000 again", |f| checkpoints::later(f, LARGE))
        .at_most(12., "checkpoint-small")
        .slow(),
    row("copy", "`cp -a` of the 100,000 files", |f| checkpoints::copy(f, LARGE)).slow(),
    row("checkpoint-first", "Their first checkpoint", |f| checkpoints::first(f, LARGE))
        .at_most(1.2, "copy")
        .slow(),
    row("checkpoint-growth", "What a run that changes nothing adds to the store", |f| {
        checkpoints::growth(f, LARGE)
    })
    .mebibytes(1.),
];

const MEMORY: &[Row] = &[
    row("bwrap-memory", "bubblewrap", |f| peak_memory(f, &f.bwrap())).unit("MiB").slow(),
    row("cli-memory", "The CLI", |f| {
        let cli = f.cli(DEFAULT)?;
        peak_memory(f, &cli)
    })
    .mebibytes(6.),
    row("session-memory", "An idle named session, all its processes", |f| {
        sessions::idle_memory(f, DEFAULT)
    })
    .mebibytes(8.),
    row("secret-memory", "The CLI after 16 MiB from a host that has a secret", |f| {
        Ok(fetch(f, Some(DEFAULT), 16 << 20, 1)?.mebibytes)
    })
    .unit("MiB")
    .slow(),
    row("secret-memory-large", "The same after 1 GiB", |f| {
        Ok(fetch(f, Some(DEFAULT), GIBIBYTE, 1)?.mebibytes)
    })
    .unit("MiB")
    .at_most(1.1, "secret-memory")
    .slow(),
    row("checkpoint-memory", "A later run with a checkpoint among 10,000 files", |f| {
        checkpoints::memory(f, LARGE / 10)
    })
    .unit("MiB")
    .slow(),
    row("checkpoint-memory-large", "The same among 100,000", |f| checkpoints::memory(f, LARGE))
        .unit("MiB")
        .at_most(12., "checkpoint-memory")
        .slow(),
];
