//! A policy's bounds on time and resources.

use std::time::Duration;

use super::Policy;
use crate::Control;
use crate::Flag;

/// What a run may use. `None` sets no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Elapsed time. Supervision enforces it, not the backend.
    pub timeout: Option<Duration>,
    /// Bytes on stdout or on stderr. Supervision enforces it too.
    pub max_output: Option<u64>,
    /// Bytes of each of those that are kept: half from its start, and half from its end.
    pub keep_output: Option<u64>,
    /// CPU time of each process.
    pub cpu_time: Option<Duration>,
    /// CPU time of the whole tree.
    pub total_cpu_time: Option<Duration>,
    /// Bytes of memory that the whole tree really uses.
    pub memory: Option<u64>,
    /// Bytes of address space of each process.
    pub address_space: Option<u64>,
    /// Bytes of any one file.
    pub file_size: Option<u64>,
    /// Processes and threads at one time.
    pub processes: Option<u64>,
}

impl Limits {
    /// [`cpu_time`](Limits::cpu_time) in the whole seconds that kernels count, rounded up.
    pub fn cpu_seconds(&self) -> Option<u64> {
        // Linux multiplies it into nanoseconds, where a larger one would wrap around.
        const MOST: u128 = u32::MAX as u128;
        self.cpu_time.map(|time| time.as_nanos().div_ceil(1_000_000_000).min(MOST) as u64)
    }

    /// [`total_cpu_time`](Limits::total_cpu_time) in microseconds, rounded up.
    #[doc(hidden)]
    pub fn total_cpu_micros(&self) -> Option<u64> {
        self.total_cpu_time.map(|time| time.as_nanos().div_ceil(1000).min(i64::MAX as u128) as u64)
    }

    /// These limits, with `others` where they set none.
    pub(crate) fn or(self, others: Limits) -> Limits {
        Limits {
            timeout: self.timeout.or(others.timeout),
            max_output: self.max_output.or(others.max_output),
            keep_output: self.keep_output.or(others.keep_output),
            cpu_time: self.cpu_time.or(others.cpu_time),
            total_cpu_time: self.total_cpu_time.or(others.total_cpu_time),
            memory: self.memory.or(others.memory),
            address_space: self.address_space.or(others.address_space),
            file_size: self.file_size.or(others.file_size),
            processes: self.processes.or(others.processes),
        }
    }

    /// The controls that enforce those that are set.
    pub(crate) fn controls(&self) -> impl Iterator<Item = Control> + use<> {
        let controls = [
            self.cpu_time.and(Some(Control::LimitCpu)),
            self.total_cpu_time.and(Some(Control::LimitTotalCpu)),
            self.memory.and(Some(Control::LimitMemory)),
            self.address_space.and(Some(Control::LimitAddressSpace)),
            self.file_size.and(Some(Control::LimitFileSize)),
            self.processes.and(Some(Control::LimitProcesses)),
        ];
        controls.into_iter().flatten()
    }

    /// The flag of a limit that is set to zero.
    pub(crate) fn zero(&self) -> Option<Flag> {
        let is_zero = [
            (Flag::Timeout, self.timeout == Some(Duration::ZERO)),
            (Flag::MaxOutput, self.max_output == Some(0)),
            (Flag::KeepOutput, self.keep_output == Some(0)),
            (Flag::CpuTime, self.cpu_time == Some(Duration::ZERO)),
            (Flag::TotalCpuTime, self.total_cpu_time == Some(Duration::ZERO)),
            (Flag::Memory, self.memory == Some(0)),
            (Flag::AddressSpace, self.address_space == Some(0)),
            (Flag::FileSize, self.file_size == Some(0)),
            (Flag::Processes, self.processes == Some(0)),
        ];
        is_zero.into_iter().find_map(|(flag, is_zero)| is_zero.then_some(flag))
    }
}

impl Policy {
    /// Ends the run this long after the command started.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.limits.timeout = Some(limit);
        self
    }

    /// Ends the run when stdout or stderr exceeds this many bytes. Without it, captured streams
    /// are capped at 8 MiB and others not at all. A stream piped to the caller is never capped.
    pub fn max_output(mut self, bytes: u64) -> Self {
        self.limits.max_output = Some(bytes);
        self
    }

    /// Keeps only the first and the last half of `bytes` of stdout and of stderr, marks the cut, and
    /// lets the command go on. The cap of 8 MiB then does not apply; [`max_output`](Policy::max_output)
    /// still does. A terminal, and a stream piped to the caller, are never cut.
    pub fn keep_output(mut self, bytes: u64) -> Self {
        self.limits.keep_output = Some(bytes);
        self
    }

    /// Kills any one process that has used this much CPU time, rounded up to whole seconds.
    pub fn cpu_time(mut self, limit: Duration) -> Self {
        self.limits.cpu_time = Some(limit);
        self
    }

    /// Ends the run when its processes together have used this much CPU time.
    pub fn total_cpu_time(mut self, limit: Duration) -> Self {
        self.limits.total_cpu_time = Some(limit);
        self
    }

    /// Ends the run when its processes together really use more than this many bytes.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.limits.memory = Some(bytes);
        self
    }

    /// Lets no process map more than this many bytes. Node and the JVM reserve gigabytes that they
    /// never use, so [`memory`](Policy::memory) is usually the better limit.
    pub fn address_space(mut self, bytes: u64) -> Self {
        self.limits.address_space = Some(bytes);
        self
    }

    /// Lets no file grow past this many bytes.
    pub fn file_size(mut self, bytes: u64) -> Self {
        self.limits.file_size = Some(bytes);
        self
    }

    /// Lets this run have no more than `count` processes and threads at one time.
    pub fn processes(mut self, count: u64) -> Self {
        self.limits.processes = Some(count);
        self
    }
}
