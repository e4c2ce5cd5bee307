//! The one result of every run, on every backend.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use crate::{Changes, Control, Denial, Error, ErrorKind, Signal};

/// How a run ended, including the runs that never started.
///
/// It serializes to the JSON that `provebox run --json` prints.
#[derive(Clone, Debug)]
#[must_use = "a refused or failed run is reported only here"]
#[non_exhaustive]
pub struct Outcome {
    /// The kind of ending.
    pub status: Status,
    /// Whether the program began to execute.
    pub started: bool,
    /// The command's exit code, unless a signal ended it or it never started.
    pub exit_code: Option<i32>,
    /// The signal that ended the command.
    pub signal: Option<i32>,
    /// What provebox has to say about the ending: the cause and, if there is one, the remedy.
    pub reason: Option<String>,
    /// The backend that was selected.
    pub backend: Option<String>,
    /// Captured standard output.
    pub stdout: Vec<u8>,
    /// Captured standard error.
    pub stderr: Vec<u8>,
    /// Whether output was dropped: what went beyond the cap, or the middle of a stream whose head
    /// and tail were kept.
    pub truncated: bool,
    /// How many processes were still running when the command ended, and were ended with it. In a
    /// session they go on, unless a timeout, a limit or a cancel ended the command.
    pub ended_processes: u64,
    /// The denials that were seen. An empty list does not show that there were none.
    pub denials: Vec<Denial>,
    /// The controls that the policy needed and the backend had proved.
    pub enforced: Vec<Control>,
    /// The controls that the policy waived.
    pub waived: Vec<Control>,
    /// What was wanted but not required, and not enforced in full.
    pub gaps: Vec<Gap>,
    /// What the run used.
    pub usage: Usage,
    /// What changed in the workspace, if the command ran with a [checkpoint](crate::Policy::checkpoint).
    pub changes: Option<Changes>,
    /// The shell's status for a program that could not be found or executed.
    pub(crate) exec_status: Option<u8>,
    /// It counts only while the status is [`Status::Limit`].
    pub(crate) limit: Option<Limit>,
}

/// The limit that ended a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Limit {
    /// [`Policy::memory`](crate::Policy::memory)
    Memory,
    /// [`Policy::cpu_time`](crate::Policy::cpu_time)
    CpuTime,
    /// [`Policy::total_cpu_time`](crate::Policy::total_cpu_time)
    TotalCpuTime,
    /// [`Policy::processes`](crate::Policy::processes), where it is sampled. Elsewhere `fork` fails.
    Processes,
    /// [`Policy::file_size`](crate::Policy::file_size)
    FileSize,
    /// [`Policy::max_output`](crate::Policy::max_output), or the cap on captured output
    Output,
}

/// The kinds of ending. If provebox ended the run, the first cause decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// The command exited with 0.
    Ok,
    /// It ended with another code or a signal, and no denial was seen.
    Nonzero,
    /// It ended with another code or a signal, and a denial was seen.
    Blocked,
    /// It ran out of time.
    Timeout,
    /// The caller cancelled it.
    Cancelled,
    /// A limit ended it, which `reason` names.
    Limit,
    /// Nothing ran: no backend proved the required controls, or the profile forbids the request.
    Refused,
    /// Nothing ran, because of a bad request, a missing program or a failed set-up. Or, if
    /// `started` is set, supervision failed and the tree was ended.
    Error,
}

/// A guarantee that did not hold in full during a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The guarantee.
    pub control: Control,
    /// What was not enforced.
    pub detail: String,
}

/// What a run used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Elapsed time.
    pub wall: Duration,
    /// User and system time of the whole tree, if the backend measures it.
    pub cpu: Option<Duration>,
    /// Peak resident memory in bytes, if the backend measures it.
    pub peak_memory: Option<u64>,
}

impl Outcome {
    pub(crate) fn new(status: Status, reason: Option<String>) -> Self {
        Outcome {
            status,
            started: false,
            exit_code: None,
            signal: None,
            reason,
            backend: None,
            stdout: Vec::new(),
            stderr: Vec::new(),
            truncated: false,
            ended_processes: 0,
            denials: Vec::new(),
            enforced: Vec::new(),
            waived: Vec::new(),
            gaps: Vec::new(),
            usage: Usage::default(),
            changes: None,
            exec_status: None,
            limit: None,
        }
    }

    /// An outcome with [`Status::Error`], for a failure around the run.
    #[doc(hidden)]
    pub fn error(reason: impl Into<String>) -> Self {
        Outcome::new(Status::Error, Some(reason.into()))
    }

    /// A copy with empty streams, which is cheap however much they hold.
    #[doc(hidden)]
    pub fn without_output(&self) -> Self {
        Outcome {
            reason: self.reason.clone(),
            backend: self.backend.clone(),
            stdout: Vec::new(),
            stderr: Vec::new(),
            denials: self.denials.clone(),
            enforced: self.enforced.clone(),
            waived: self.waived.clone(),
            gaps: self.gaps.clone(),
            changes: self.changes.clone(),
            ..*self
        }
    }

    /// Whether the command ran and exited with 0, within its limits.
    pub fn success(&self) -> bool {
        self.status == Status::Ok
    }

    /// Which limit ended it, if the status is [`Status::Limit`].
    pub fn limit(&self) -> Option<Limit> {
        self.limit.filter(|_| self.status == Status::Limit)
    }

    /// Whether the sandbox was seen to deny the command something.
    pub fn denied(&self) -> bool {
        !self.denials.is_empty()
    }

    /// `Ok` on [`success`](Outcome::success). Either way the whole outcome is kept.
    pub fn into_result(self) -> Result<Outcome, Box<Outcome>> {
        if self.success() { Ok(self) } else { Err(Box::new(self)) }
    }

    /// The status that a wrapper process should exit with: the command's, 128+N for signal N, 124
    /// for a timeout, 125 for a refusal or failure, and 126 or 127 for a program that could not be
    /// executed or found. It is 0 only on success.
    pub fn exit_status(&self) -> u8 {
        match (self.status, self.signal, self.exit_code) {
            (Status::Ok, ..) => 0,
            (Status::Timeout, ..) => 124,
            (Status::Refused | Status::Error, ..) => self.exec_status.unwrap_or(125),
            (_, Some(signal), _) => 128 | signal as u8,
            (_, _, Some(code)) if code as u8 != 0 => code as u8,
            // It ended cleanly while it was being told to end.
            _ => 128 | Signal::Terminate.number() as u8,
        }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid | ErrorKind::Failed => Status::Error,
            ErrorKind::Refused => Status::Refused,
        };
        Outcome::new(status, Some(error.to_string()))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.reason, self.signal, self.exit_code) {
            (Some(reason), ..) => f.write_str(reason)?,
            (_, Some(signal), _) => write!(f, "signal {signal} ended the command")?,
            (_, _, code) => write!(f, "the command exited with {}", code.unwrap_or(-1))?,
        }
        self.denials.first().map_or(Ok(()), |denial| write!(f, "; {denial}"))
    }
}

impl std::error::Error for Outcome {}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("status", &self.status)?;
        map.serialize_entry("started", &self.started)?;
        map.serialize_entry("exit_code", &self.exit_code)?;
        map.serialize_entry("signal", &self.signal)?;
        map.serialize_entry("limit", &self.limit())?;
        map.serialize_entry("reason", &self.reason)?;
        map.serialize_entry("backend", &self.backend)?;
        for (name, bytes) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            map.serialize_entry(name, &String::from_utf8_lossy(bytes))?;
            if std::str::from_utf8(bytes).is_err() {
                let whole = base64::engine::general_purpose::STANDARD.encode(bytes);
                map.serialize_entry(&format!("{name}_base64"), &whole)?;
            }
        }
        map.serialize_entry("truncated", &self.truncated)?;
        map.serialize_entry("ended_processes", &self.ended_processes)?;
        map.serialize_entry("denials", &self.denials)?;
        map.serialize_entry("enforced", &self.enforced)?;
        map.serialize_entry("waived", &self.waived)?;
        map.serialize_entry("gaps", &self.gaps)?;
        map.serialize_entry("usage", &self.usage)?;
        let changes = self.changes.as_ref();
        map.serialize_entry("checkpoint", &changes.map(|it| &it.checkpoint))?;
        map.serialize_entry("changes", &changes.map(|it| &it.changes))?;
        map.serialize_entry("changes_omitted", &changes.map(|it| it.changes_omitted))?;
        map.serialize_entry("not_covered", &changes.map(|it| &it.not_covered))?;
        map.end()
    }
}

impl Serialize for Usage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let millis = |time: Duration| time.as_micros() as f64 / 1000.0;
        let mut map = serializer.serialize_map(Some(3))?;
        map.serialize_entry("wall_ms", &millis(self.wall))?;
        map.serialize_entry("cpu_ms", &self.cpu.map(millis))?;
        map.serialize_entry("peak_memory_bytes", &self.peak_memory)?;
        map.end()
    }
}
