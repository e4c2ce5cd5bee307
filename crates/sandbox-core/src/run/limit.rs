//! Telling that a limit of the backend's ended a command.

use std::time::Duration;

use crate::{Exit, Flag, Limit, Limits};

/// These have the same numbers on Linux and macOS.
const SIGKILL: i32 = 9;
const SIGXCPU: i32 = 24;
const SIGXFSZ: i32 = 25;
/// How many processes the init can sample.
const MOST_SAMPLED: u64 = 4096;

/// The limit that `exit` shows to have been reached, with the reason to give. A shell reports its
/// child's signal as a code, but any program can exit with that, so it counts only if it `is_believed`.
pub(crate) fn reached(limits: &Limits, exit: &Exit, is_believed: bool) -> Option<(Limit, String)> {
    if let Some(bytes) = limits.memory.filter(|_| exit.out_of_memory) {
        return Some((
            Limit::Memory,
            format!("memory passed the limit of {bytes} bytes; raise {}", Flag::Memory),
        ));
    }
    if exit.too_many_processes {
        let reason = match limits.processes.filter(|&most| most <= MOST_SAMPLED) {
            Some(most) => {
                format!("processes passed the limit of {most}; raise {}", Flag::Processes)
            }
            None => {
                format!("processes passed {MOST_SAMPLED}, the most that a sampled limit allows")
            }
        };
        return Some((Limit::Processes, reason));
    }
    if let Some(time) = limits.total_cpu_time.filter(|&time| exit.cpu >= Some(time)) {
        let (time, flag) = (humantime::format_duration(time), Flag::TotalCpuTime);
        let reason = format!("total cpu time reached the limit of {time}; raise {flag}");
        return Some((Limit::TotalCpuTime, reason));
    }
    let is_believed = is_believed || exit.signal.is_some();
    match exit.signal.or_else(|| exit.code?.checked_sub(128)) {
        Some(SIGXFSZ) if is_believed => limits.file_size.map(|bytes| {
            (
                Limit::FileSize,
                format!("file size reached the limit of {bytes} bytes; raise {}", Flag::FileSize),
            )
        }),
        Some(SIGKILL | SIGXCPU) => {
            let seconds = limits.cpu_seconds()?;
            // The kernel enforces by sampled ticks, and under load the exact time is far less.
            let share = if is_believed { 0.5 } else { 0.95 };
            (exit.cpu? > Duration::from_secs(seconds).mul_f64(share)).then(|| {
                (
                    Limit::CpuTime,
                    format!("cpu time reached the limit of {seconds}s; raise {}", Flag::CpuTime),
                )
            })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_limit_that_was_set_and_met_is_blamed() {
        let (cpu_time, some) = (Some(Duration::from_millis(1500)), Some(1));
        let all = Limits { cpu_time, memory: some, file_size: some, ..Limits::default() };
        let after = |seconds, exit| Exit { cpu: Some(Duration::from_secs(seconds)), ..exit };
        for (exit, expected) in [
            (after(2, Exit::signal(9)), Some("cpu")),
            (after(2, Exit::code(137)), Some("cpu")),
            (after(1, Exit::signal(9)), None),
            (after(2, Exit::signal(15)), None),
            (after(2, Exit::code(9)), None),
            (Exit::signal(25), Some("file")),
            (Exit::code(153), Some("file")),
            (after(2, Exit { out_of_memory: true, ..Exit::signal(9) }), Some("memory")),
            (Exit { out_of_memory: true, ..Exit::code(0) }, Some("memory")),
        ] {
            let reason = reached(&all, &exit, true).map(|(_, reason)| reason);
            assert_eq!(
                reason.as_deref().and_then(|text| text.split(' ').next()),
                expected,
                "{exit:?}"
            );
            assert_eq!(reached(&Limits::default(), &exit, true), None, "{exit:?}");
        }
        let early = |exit| Exit { cpu: Some(Duration::from_millis(1400)), ..exit };
        for (exit, expected) in [
            (early(Exit::signal(9)), Some(Limit::CpuTime)),
            (early(Exit::code(137)), None),
            (after(2, Exit::code(137)), Some(Limit::CpuTime)),
            (Exit::code(153), None),
            (Exit::signal(25), Some(Limit::FileSize)),
        ] {
            assert_eq!(reached(&all, &exit, false).map(|(limit, _)| limit), expected, "{exit:?}");
        }
    }
}
