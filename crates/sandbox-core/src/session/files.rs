//! Reading and changing a session's files. Each operation is a command, which the server's own
//! executable performs, so one policy governs it and no path is checked twice.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{mpsc, watch};

use super::command::Entrance;
use super::wire::operation;
use super::{Session, Shared};
use crate::text::show;
use crate::{DenialLog, Input, Invocation, Limit, Output, Overrides, Status, host};

/// The most bytes that a directory's listing may take, which is some millions of entries.
const MAX_LISTING: u64 = 128 << 20;

/// What is known of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// What it is.
    pub kind: FileType,
    /// Its length in bytes.
    pub size: u64,
    /// Its permission bits, such as `0o644`.
    pub mode: u32,
    /// When its content was last changed.
    pub modified: SystemTime,
}

/// The kinds of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileType {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
    /// A FIFO, a socket or a device.
    Other,
}

/// One entry of a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its name, with no directory.
    pub name: OsString,
    /// For a link, this describes the link itself.
    pub metadata: Metadata,
}

/// One operation, ready to be performed.
struct Job {
    shared: Arc<Shared>,
    operation: &'static str,
    paths: Vec<OsString>,
    input: Input,
    most: u64,
}

type Pending<T> = std::pin::Pin<Box<dyn Future<Output = io::Result<T>> + Send>>;

impl Session {
    /// The content of a regular file, if that is no more than `most` bytes.
    pub fn read(&self, path: &Path, most: u64) -> Pending<Vec<u8>> {
        Box::pin(Job { most, ..self.job(operation::READ, [path]) }.perform())
    }

    /// Makes or empties a regular file, and writes `content` to it.
    pub fn write(&self, path: &Path, content: Vec<u8>) -> Pending<()> {
        let job = Job { input: Input::Bytes(content), ..self.job(operation::WRITE, [path]) };
        let shared = Arc::clone(&self.shared);
        Box::pin(async move {
            let _turn = shared.writing.lock().await;
            job.change().await
        })
    }

    /// The entries of a directory, by name.
    pub fn list(&self, path: &Path) -> Pending<Vec<Entry>> {
        let job = self.job(operation::LIST, [path]);
        Box::pin(async {
            let mut entries = entries(&job.perform().await?)?;
            entries.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(entries)
        })
    }

    /// What `path` leads to.
    pub fn stat(&self, path: &Path) -> Pending<Metadata> {
        let job = self.job(operation::STAT, [path]);
        Box::pin(async {
            Ok(entries(&job.perform().await?)?.pop().ok_or_else(malformed)?.metadata)
        })
    }

    /// Makes one directory.
    pub fn create_dir(&self, path: &Path) -> Pending<()> {
        Box::pin(self.job(operation::CREATE_DIR, [path]).change())
    }

    /// Moves a file or a directory.
    pub fn rename(&self, from: &Path, to: &Path) -> Pending<()> {
        Box::pin(self.job(operation::RENAME, [from, to]).change())
    }

    /// Removes a file, a link or an empty directory.
    pub fn remove(&self, path: &Path) -> Pending<()> {
        Box::pin(self.job(operation::REMOVE, [path]).change())
    }

    fn job<const N: usize>(&self, operation: &'static str, paths: [&Path; N]) -> Job {
        let (shared, paths) = (Arc::clone(&self.shared), paths.map(OsString::from).into());
        Job { shared, operation, paths, input: Input::Null, most: MAX_LISTING }
    }
}

impl Job {
    /// Returns what it printed.
    async fn perform(self) -> io::Result<Vec<u8>> {
        let Job { shared, operation, paths, input, most } = self;
        if paths.iter().any(|path| path.as_encoded_bytes().contains(&0)) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the path holds a NUL byte"));
        }
        let mut plan = shared.plan.clone();
        (plan.command.limits.max_output, plan.command.limits.keep_output) = (Some(most), None);
        let invocation = Invocation {
            program: shared.server.clone().into(),
            args: [operation.into()].into_iter().chain(paths).collect(),
            stdin: input,
            stdout: Output::Capture,
            stderr: Output::Null,
            terminal: Default::default(),
        };
        let entrance =
            Entrance::new(&shared, &Overrides::default(), &invocation, watch::Sender::new(false));
        let (_keep_running, requests) = mpsc::unbounded_channel();
        let outcome = shared.supervise(&plan, entrance, invocation, requests).await;
        let is_for_content = [operation::READ, operation::WRITE].contains(&operation);
        let (kind, reason) = match (outcome.status, outcome.exit_code) {
            (Status::Ok, _) => return Ok(outcome.stdout),
            (Status::Limit, _) if outcome.limit == Some(Limit::Output) => {
                (io::ErrorKind::FileTooLarge, format!("it is larger than the cap of {most} bytes"))
            }
            (Status::Nonzero | Status::Blocked, Some(number)) => {
                let error = shared.os_error(number as u32);
                if !is_for_content || error.kind() != io::ErrorKind::InvalidInput {
                    return Err(error);
                }
                (error.kind(), "it is not a regular file".to_owned())
            }
            (Status::Timeout, _) => (io::ErrorKind::TimedOut, outcome.to_string()),
            _ => (io::ErrorKind::Other, outcome.to_string()),
        };
        Err(io::Error::new(kind, reason))
    }

    /// Performs it, and fails too if what it made had to be set aside.
    async fn change(self) -> io::Result<()> {
        let Some(checker) = self.shared.checker.clone() else {
            return self.perform().await.map(drop);
        };
        let path = self.shared.plan.cwd().join(self.paths.last().ok_or_else(malformed)?);
        let findings = DenialLog::default();
        let mut others = checker.findings.forward_to(&findings);
        let performed = self.perform().await;
        let walk = checker.walk().await;
        let path = PathBuf::from(show(crate::follow(&path)));
        let (ours, found): (Vec<_>, Vec<_>) = findings.to_vec().into_iter().partition(|denial| {
            path.starts_with(&denial.target) || Path::new(&denial.target).starts_with(&path)
        });
        // The next command is to hear of the rest.
        drop(findings);
        others.extend(found);
        others.into_iter().for_each(|denial| checker.findings.report(denial));
        match ours.first() {
            Some(denial) => {
                Err(io::Error::new(io::ErrorKind::PermissionDenied, denial.to_string()))
            }
            None => walk.map_err(io::Error::other).and(performed).map(drop),
        }
    }
}

pub(super) fn entries(mut bytes: &[u8]) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    while !bytes.is_empty() {
        let (numbers, rest) = bytes.split_first_chunk::<32>().ok_or_else(malformed)?;
        let [mode, size, seconds, nanos] =
            std::array::from_fn(|at| u64::from_le_bytes(numbers.as_chunks().0[at]));
        let end = rest.iter().position(|&byte| byte == 0).ok_or_else(malformed)?;
        // A caller may join it to a path of the host's.
        if matches!(&rest[..end], b"." | b"..") || rest[..end].contains(&b'/') {
            return Err(malformed());
        }
        let kind = match mode & 0o170_000 {
            0o100_000 => FileType::File,
            0o040_000 => FileType::Directory,
            0o120_000 => FileType::Symlink,
            _ => FileType::Other,
        };
        let modified = time(seconds as i64, nanos).unwrap_or(SystemTime::UNIX_EPOCH);
        let metadata = Metadata { kind, size, mode: mode as u32 & 0o7777, modified };
        entries.push(Entry { name: host::path_from_bytes(&rest[..end]).into(), metadata });
        bytes = &rest[end + 1..];
    }
    Ok(entries)
}

fn time(seconds: i64, nanos: u64) -> Option<SystemTime> {
    let (epoch, whole) = (SystemTime::UNIX_EPOCH, Duration::from_secs(seconds.unsigned_abs()));
    let time = if seconds < 0 { epoch.checked_sub(whole) } else { epoch.checked_add(whole) };
    time?.checked_add(Duration::from_nanos(nanos))
}

fn malformed() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "something inside tampered with the session's answer",
    )
}
