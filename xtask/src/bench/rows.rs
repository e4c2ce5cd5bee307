//! What is measured. To add a figure, add a row.

use anyhow::Result;

use super::fixture::{Choice, Fixture, LARGE, peak_memory, time};
use super::network::{crowd, download};
use super::secrets::{self, GIBIBYTE, fetch};
use super::{checkpoints, sessions, work};

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) what: &'static str,
    pub(super) unit: &'static str,
    /// Takes one sample, and fails unless the command succeeded.
    pub(super) measure: fn(&mut Fixture) -> Result<f64>,
    /// The row that this one's ratio is to.
    pub(super) against: &'static str,
    /// The highest ratio that passes. For a row that is against itself, the highest median.
    pub(super) ceiling: Option<f64>,
    /// Whether it runs only every tenth round.
    pub(super) slow: bool,
    /// A program without which it is skipped, or with `.py` a Python package.
    pub(super) needs: Option<&'static str>,
}

const DEFAULT: Choice = "auto";
const LANDLOCK: Choice = "landlock";

const START: Row = Row {
    name: "bwrap",
    what: "bubblewrap",
    unit: "ms",
    measure: |f| time(f.bwrap()),
    against: "bwrap",
    ceiling: None,
    slow: false,
    needs: None,
};

const MEMORY: Row = Row {
    name: "bwrap-memory",
    what: "Peak memory of bubblewrap",
    unit: "MiB",
    measure: |f| peak_memory(f, &f.bwrap()),
    against: "bwrap-memory",
    ceiling: None,
    slow: true,
    needs: None,
};

const DOWNLOAD: Row = Row {
    name: "download",
    what: "1 GiB over loopback, no sandbox",
    measure: |f| download(f, None, &[]),
    against: "download",
    slow: true,
    ..START
};

const CROWD: Row = Row {
    name: "connections",
    what: "1,000 connections at once, no sandbox",
    measure: |f| crowd(f, None),
    against: "connections",
    slow: true,
    ..START
};

/// A slow row that others are compared with.
const fn baseline(
    name: &'static str,
    what: &'static str,
    measure: fn(&mut Fixture) -> Result<f64>,
) -> Row {
    Row { name, what, measure, against: name, slow: true, ..START }
}

const RATE: Row = Row {
    unit: "runs/s",
    ..baseline("bwrap-rate", "bubblewrap, two at a time", |f| work::throughput(|| Ok(f.bwrap())))
};
const DOCKER: Row =
    Row { needs: Some("docker"), ..baseline("docker-run", "`docker run --rm`", work::docker_run) };
const DOCKER_EXEC: Row = Row {
    needs: Some("docker"),
    ..baseline("docker-exec", "`docker exec`", sessions::docker_exec)
};
const C_BUILD: Row = baseline("c-build", "A C build, no sandbox", |f| work::c_build(f, None));
const CARGO_BUILD: Row =
    baseline("cargo-build", "A cargo build, no sandbox", |f| work::cargo_build(f, None));
const UNPACK: Row =
    baseline("unpack", "Unpacking 20,000 files, no sandbox", |f| work::unpack(f, None));

pub(super) const ROWS: &[Row] = &[
    START,
    Row { name: "bare", what: "No sandbox", measure: |f| time(f.command("/bin/true")), ..START },
    Row {
        name: "cli",
        what: "CLI, default backend",
        measure: |f| time(f.cli(DEFAULT)?),
        ceiling: Some(0.7),
        ..START
    },
    Row {
        name: "cli-landlock",
        what: "CLI, landlock",
        measure: |f| time(f.cli(LANDLOCK)?),
        ceiling: Some(0.5),
        ..START
    },
    Row {
        name: "cli-without-mcp",
        what: "CLI, built without the MCP server",
        measure: |f| time(f.cli_without_mcp(DEFAULT)?),
        against: "cli-without-mcp",
        ..START
    },
    Row {
        name: "cli-with-mcp",
        what: "CLI, built with it, as by default",
        measure: |f| time(f.cli_with_mcp(DEFAULT)?),
        against: "cli-without-mcp",
        ceiling: Some(1.03),
        ..START
    },
    Row {
        name: "library",
        what: "Library, default backend",
        measure: |f| f.time_library(DEFAULT),
        ceiling: Some(0.5),
        ..START
    },
    Row {
        name: "library-landlock",
        what: "Library, landlock",
        measure: |f| f.time_library(LANDLOCK),
        against: "bare",
        ceiling: Some(2.5),
        ..START
    },
    Row {
        name: "library-large",
        what: "Library, from a caller with 2 GiB resident",
        measure: |f| f.time_large_library(DEFAULT),
        against: "library",
        ceiling: Some(1.3),
        ..START
    },
    Row {
        name: "spawn",
        what: "No sandbox, from the library's caller",
        measure: Fixture::time_spawning,
        ..START
    },
    Row {
        name: "session",
        what: "Library, in a session",
        measure: |f| f.time_session(DEFAULT),
        against: "spawn",
        ceiling: Some(2.0),
        ..START
    },
    Row {
        name: "session-landlock",
        what: "Library, in a session on landlock",
        measure: |f| f.time_session(LANDLOCK),
        against: "spawn",
        ceiling: Some(2.0),
        ..START
    },
    Row {
        name: "exec",
        what: "CLI, in a session",
        measure: |f| time(sessions::exec(f, DEFAULT)?),
        ceiling: Some(0.5),
        ..START
    },
    Row {
        name: "open",
        what: "Library, opening a session and its first command",
        measure: |f| f.time_opening(DEFAULT),
        against: "library",
        ceiling: Some(1.5),
        ..START
    },
    Row {
        name: "python-bare",
        what: "Python, `subprocess.run`",
        measure: |f| f.time_python("bare"),
        ..START
    },
    Row {
        name: "python-bwrap",
        what: "Python, `subprocess.run` of bubblewrap",
        measure: |f| f.time_python("bwrap"),
        ..START
    },
    Row {
        name: "python-session",
        what: "Python, `Session.run`",
        measure: |f| f.time_python("session"),
        against: "python-bare",
        ceiling: Some(1.5),
        ..START
    },
    Row {
        name: "python-run",
        what: "Python, `Sandbox.run`",
        measure: |f| f.time_python("run"),
        against: "python-bwrap",
        ceiling: Some(0.7),
        ..START
    },
    Row {
        name: "python-sandlock",
        what: "Python, sandlock's package",
        measure: |f| f.time_python("sandlock"),
        against: "python-bwrap",
        needs: Some("sandlock.py"),
        ..START
    },
    Row {
        name: "python-zerobox",
        what: "Python, zerobox's package",
        measure: |f| f.time_python("zerobox"),
        against: "python-bwrap",
        needs: Some("zerobox.py"),
        slow: true,
        ..START
    },
    Row {
        name: "hermetic",
        what: "CLI, `hermetic` with 1,000 read grants",
        measure: |f| work::hermetic(f, DEFAULT),
        ceiling: Some(2.5),
        ..START
    },
    Row {
        name: "sandlock",
        what: "sandlock",
        measure: work::sandlock,
        needs: Some("sandlock"),
        ..START
    },
    Row {
        name: "first-run",
        what: "CLI, default backend, with certification",
        measure: |f| {
            let (mut cli, empty) = (f.cli(DEFAULT)?, tempfile::tempdir()?);
            cli.env("PROVEBOX_STATE_DIR", empty.path().join("state"));
            time(cli)
        },
        ceiling: Some(25.0),
        slow: true,
        ..START
    },
    RATE,
    Row {
        name: "cli-rate",
        what: "CLI, two at a time",
        measure: |f| work::throughput(|| f.cli(DEFAULT)),
        ..RATE
    },
    DOCKER,
    Row {
        name: "cli-docker",
        what: "CLI, docker",
        measure: |f| time(f.cli("docker")?),
        ceiling: Some(1.0),
        ..DOCKER
    },
    DOCKER_EXEC,
    Row {
        name: "session-docker",
        what: "Library, in a session on docker",
        measure: |f| f.time_session("docker"),
        ceiling: Some(0.1),
        ..DOCKER_EXEC
    },
    Row {
        name: "exec-docker",
        what: "CLI, in a session on docker",
        measure: |f| time(sessions::exec(f, "docker")?),
        ceiling: Some(0.1),
        ..DOCKER_EXEC
    },
    C_BUILD,
    Row {
        name: "c-build-inside",
        what: "The same, default backend",
        measure: |f| work::c_build(f, Some(DEFAULT)),
        ceiling: Some(1.08),
        ..C_BUILD
    },
    CARGO_BUILD,
    Row {
        name: "cargo-build-inside",
        what: "The same, default backend",
        measure: |f| work::cargo_build(f, Some(DEFAULT)),
        ceiling: Some(1.08),
        ..CARGO_BUILD
    },
    UNPACK,
    Row {
        name: "unpack-brokered",
        what: "The same, through the broker",
        measure: |f| work::unpack(f, Some(LANDLOCK)),
        ceiling: Some(2.0),
        ..UNPACK
    },
    Row {
        name: "empty-workspace",
        what: "CLI, in a repository with no files",
        measure: |f| time(f.cli_among(0, DEFAULT)?),
        against: "empty-workspace",
        ..START
    },
    Row {
        name: "large-workspace",
        what: "CLI, in a repository of 100,000 files",
        measure: |f| time(f.cli_among(LARGE, DEFAULT)?),
        against: "empty-workspace",
        ceiling: Some(1.1),
        ..START
    },
    Row {
        name: "resolve-5000",
        what: "Reading and resolving 5,000 rules",
        measure: |f| f.time_resolving(5_000),
        against: "resolve-5000",
        slow: true,
        ..START
    },
    Row {
        name: "resolve-50000",
        what: "Reading and resolving 50,000 rules",
        measure: |f| f.time_resolving(50_000),
        against: "resolve-5000",
        ceiling: Some(15.0),
        slow: true,
        ..START
    },
    Row {
        name: "cli-proxy",
        what: "CLI, default backend, with the proxy on",
        measure: |f| {
            time(f.cli_with(DEFAULT, &["--allow-host", "example.com", "--", "/bin/true"])?)
        },
        against: "cli",
        ceiling: Some(1.3),
        ..START
    },
    DOWNLOAD,
    Row {
        name: "download-proxy",
        what: "1 GiB through the proxy, plain HTTP",
        measure: |f| download(f, Some(DEFAULT), &[]),
        ceiling: Some(2.0),
        ..DOWNLOAD
    },
    Row {
        name: "download-tunnel",
        what: "1 GiB through the proxy, CONNECT",
        measure: |f| download(f, Some(DEFAULT), &["--proxytunnel"]),
        ceiling: Some(2.0),
        ..DOWNLOAD
    },
    CROWD,
    Row {
        name: "connections-proxy",
        what: "1,000 connections at once through the proxy, every byte checked",
        measure: |f| crowd(f, Some(DEFAULT)),
        ..CROWD
    },
    Row {
        name: "cli-secret",
        what: "CLI, default backend, with a secret",
        measure: |f| time(secrets::start(f, DEFAULT)?),
        against: "cli-proxy",
        ceiling: Some(1.25),
        ..START
    },
    baseline(
        "tls",
        "1 GiB over TLS, no sandbox",
        |f| Ok(fetch(f, None, GIBIBYTE, 1)?.milliseconds),
    ),
    Row {
        name: "tls-secret",
        what: "The same from a host that has a secret",
        measure: |f| Ok(fetch(f, Some(DEFAULT), GIBIBYTE, 1)?.milliseconds),
        against: "tls",
        ceiling: Some(2.5),
        ..DOWNLOAD
    },
    baseline("requests", "2,000 small requests on one TLS connection, no sandbox", |f| {
        Ok(fetch(f, None, 100, 2000)?.milliseconds)
    }),
    Row {
        name: "requests-secret",
        what: "The same, each with a secret",
        measure: |f| Ok(fetch(f, Some(DEFAULT), 100, 2000)?.milliseconds),
        against: "requests",
        ceiling: Some(2.5),
        ..DOWNLOAD
    },
    baseline("git-status", "`git status` among 100,000 files", |f| {
        checkpoints::git_status(f, LARGE)
    }),
    Row {
        against: "git-status",
        ceiling: Some(4.0),
        ..baseline("checkpoint", "A later run there with a checkpoint, 10 files changed", |f| {
            checkpoints::later(f, LARGE)
        })
    },
    baseline("checkpoint-small", "The same among 10,000 files", |f| {
        checkpoints::later(f, LARGE / 10)
    }),
    Row {
        against: "checkpoint-small",
        ceiling: Some(12.0),
        ..baseline("checkpoint-large", "The same among 100,000 again", |f| {
            checkpoints::later(f, LARGE)
        })
    },
    baseline("copy", "`cp -a` of the 100,000 files", |f| checkpoints::copy(f, LARGE)),
    Row {
        against: "copy",
        ceiling: Some(1.2),
        ..baseline("checkpoint-first", "Their first checkpoint", |f| checkpoints::first(f, LARGE))
    },
    Row {
        unit: "MiB",
        ..baseline("checkpoint-memory", "Peak memory of a later run among 10,000 files", |f| {
            checkpoints::memory(f, LARGE / 10)
        })
    },
    Row {
        unit: "MiB",
        against: "checkpoint-memory",
        ceiling: Some(12.0),
        ..baseline("checkpoint-memory-large", "The same among 100,000", |f| {
            checkpoints::memory(f, LARGE)
        })
    },
    Row {
        unit: "MiB",
        ceiling: Some(1.0),
        ..baseline(
            "checkpoint-growth",
            "What a run there that changes nothing adds to the store",
            |f| checkpoints::growth(f, LARGE),
        )
    },
    Row {
        name: "secret-memory",
        what: "Peak memory of the CLI after 16 MiB from a host that has a secret",
        measure: |f| Ok(fetch(f, Some(DEFAULT), 16 << 20, 1)?.mebibytes),
        against: "secret-memory",
        ..MEMORY
    },
    Row {
        name: "secret-memory-large",
        what: "The same after 1 GiB",
        measure: |f| Ok(fetch(f, Some(DEFAULT), GIBIBYTE, 1)?.mebibytes),
        against: "secret-memory",
        ceiling: Some(1.1),
        ..MEMORY
    },
    MEMORY,
    Row {
        name: "cli-memory",
        what: "Peak memory of the CLI, default backend",
        measure: |f| {
            let cli = f.cli(DEFAULT)?;
            peak_memory(f, &cli)
        },
        against: "cli-memory",
        ceiling: Some(6.0),
        ..MEMORY
    },
    Row {
        name: "session-memory",
        what: "Memory of an idle named session, all its processes",
        measure: |f| sessions::idle_memory(f, DEFAULT),
        against: "session-memory",
        ceiling: Some(8.0),
        ..MEMORY
    },
];
