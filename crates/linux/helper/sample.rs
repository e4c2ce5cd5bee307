//! Limits on a whole tree that the kernel does not keep: we add up what `/proc` tells of it.
//!
//! A wrong verdict is worse than a late one, so every sum errs low.

use crate::rt::Result;
use crate::sys::{self, Fd, O_DIRECTORY, Pid};
use crate::text::{Text, decimal};
use crate::tree::each_child;

/// The fewest and the most microseconds between two samples. Sampling takes a fifth of the time at
/// most, unless that would make it rarer than this.
const PAUSE: (u64, u64) = (10_000, 100_000);
/// The microseconds in one of `/proc`'s ticks.
const TICK: u64 = 10_000;
/// A tree of more processes cannot be sampled, and is ended as one that has too many.
const MOST: usize = 4096;
/// The most microseconds that counting shared pages may take, since nothing else is attended to then.
const LONGEST_WALK: u64 = 1_000_000;

/// Bits above a wait status, which say what the tree was found to have too much of.
const MEMORY: u64 = 1 << 16;
const PROCESSES: u64 = 1 << 17;

/// Microseconds of CPU time, bytes of memory, and threads. `u64::MAX` is no limit.
#[derive(Clone, Copy, Default)]
pub struct Amounts {
    pub cpu: u64,
    pub memory: u64,
    pub threads: u64,
}

pub struct Sampler {
    proc: Fd,
    most: Amounts,
    due: u64,
    /// The tree's processes, parents first, each with the ticks that it has used itself.
    present: Census,
    previous: Census,
    /// All such ticks that we have seen. The kernel forgets those of a child that nobody waits for.
    seen_ticks: u64,
    /// When the youngest process started, as of the previous sample and of this one.
    youngest: (u64, u64),
    cpu: u64,
    /// The most KiB of files that one process had mapped, which the kernel could take back.
    mapped: u64,
    /// The KiB of a file on stdin. Its copy counts as shared memory once it is mapped.
    input: u64,
    /// What the previous sample found too much of.
    suspicions: u64,
    findings: u64,
}

struct Census {
    rows: &'static mut [[usize; 2]],
    count: usize,
}

impl Census {
    fn new() -> Result<Self> {
        Ok(Census { rows: sys::allocate(2 * MOST)?.as_chunks_mut().0, count: 0 })
    }

    fn ticks_of(&self, pid: usize) -> Option<usize> {
        self.rows[..self.count].iter().find(|row| row[0] == pid).map(|row| row[1])
    }

    /// An orphan can show up under two parents. Tells whether there was room.
    fn add(&mut self, pid: Pid) -> bool {
        if self.ticks_of(pid.number()).is_none() {
            let Some(row) = self.rows.get_mut(self.count) else { return false };
            *row = [pid.number(), 0];
            self.count += 1;
        }
        true
    }
}

impl Sampler {
    pub fn new(most: Amounts) -> Result<Self> {
        let proc = sys::open(c"/proc", O_DIRECTORY)?;
        sys::open_at(&proc, c"thread-self/children", 0, 0)?;
        Ok(Sampler {
            input: sys::describe(&proc, c"self/fd/0", 0).map_or(0, |it| it[1].div_ceil(1024)),
            proc,
            most,
            due: sys::now() + PAUSE.0,
            present: Census::new()?,
            previous: Census::new()?,
            seen_ticks: 0,
            youngest: (0, 0),
            cpu: 0,
            mapped: 0,
            suspicions: 0,
            findings: 0,
        })
    }

    /// How many microseconds may pass before the next sample.
    pub fn patience(&self) -> u64 {
        self.due.saturating_sub(sys::now())
    }

    /// Takes a sample if one is due, and tells whether the tree has passed a limit. `workers` of our
    /// children are not the command's.
    pub fn is_over(&mut self, workers: u64) -> Result<bool> {
        let began = sys::now();
        if began < self.due {
            return Ok(false);
        }
        let used = self.sample()?;
        self.cpu = self.cpu.max(used.cpu);
        // Until it executes, a child made by `vfork` has all of its parent's memory too.
        let is_too_large = used.memory > self.most.memory && self.unshared() > self.most.memory;
        // A worker that is done may not have been reaped yet.
        let are_too_many = used.threads.saturating_sub(workers) > self.most.threads;
        let excess = (MEMORY * u64::from(is_too_large)) | (PROCESSES * u64::from(are_too_many));
        self.findings |= core::mem::replace(&mut self.suspicions, excess) & excess;
        let ended = sys::now();
        self.due = ended + (4 * (ended - began)).clamp(PAUSE.0, PAUSE.1);
        Ok(self.findings != 0 || self.cpu >= self.most.cpu)
    }

    /// Adds what we know to the tree's wait status and CPU time. `peak` is the most KiB that one
    /// process had, which may have been between two samples.
    pub fn amend(&self, status: u64, cpu: u64, peak: u64) -> (u64, u64) {
        let own = peak.saturating_sub(self.mapped).saturating_sub(self.input);
        let peaked = own.saturating_mul(1024) > self.most.memory;
        (status | self.findings | if peaked { MEMORY } else { 0 }, cpu.max(self.cpu))
    }

    /// A parent is read before its children, so that none counts both itself and as reaped.
    fn sample(&mut self) -> Result<Amounts> {
        core::mem::swap(&mut self.present, &mut self.previous);
        (self.present.count, self.youngest.0) = (0, self.youngest.1);
        let mut used = Amounts { cpu: sys::usage_of_children().0, ..Amounts::default() };
        self.add_children(&sys::open_at(&self.proc, c"thread-self/children", 0, 0)?)?;
        let mut index = 0;
        while index < self.present.count {
            // It fails if the process has gone.
            let _ = self.measure(index, &mut used);
            index += 1;
        }
        Ok(Amounts { cpu: used.cpu.max(self.seen_ticks * TICK), ..used })
    }

    fn add_children(&mut self, list: &Fd) -> Result<()> {
        each_child(list, |child| {
            self.findings |= if self.present.add(child) { 0 } else { PROCESSES };
            Ok(())
        })
    }

    fn measure(&mut self, index: usize, used: &mut Amounts) -> Result<()> {
        let (pid, mut buffer) = (self.present.rows[index][0], [0; 4096]);
        let tasks = self.tasks(pid)?;
        let [own, reaped, threads, start] = figures(read(&tasks, b"..", b"/stat", &mut buffer));
        // A sample can miss a process whose parent ends, and its ticks must not count again.
        let counted = if start > self.youngest.0 { 0 } else { own };
        let before = self.previous.ticks_of(pid).map_or(counted, |it| it as u64);
        self.youngest.1 = self.youngest.1.max(start);
        self.present.rows[index][1] = own.max(before) as usize;
        self.seen_ticks += own.saturating_sub(before);
        used.cpu += (own + reaped) * TICK;
        used.threads += threads;

        // The first thread may have ended, and then tells of no memory.
        let mut is_weighed = self.most.memory == u64::MAX;
        sys::each_entry(&tasks, |thread, _| {
            if !is_weighed {
                let status = read(&tasks, thread.to_bytes(), b"/status", &mut buffer);
                let bytes = self.bytes(status, RESIDENT);
                self.mapped = self.mapped.max(kibibytes(status, b"RssFile:").unwrap_or(0));
                (used.memory, is_weighed) = (used.memory + bytes.unwrap_or(0), bytes.is_some());
            }
            let _ = open(&tasks, thread.to_bytes(), b"/children").map(|it| self.add_children(&it));
        })
    }

    /// The tree's memory, with each shared page counted once. The kernel walks every page for this.
    fn unshared(&self) -> u64 {
        let (mut sum, mut buffer, end) = (0, [0; 4096], sys::now() + LONGEST_WALK);
        for tasks in self.present.rows[..self.present.count].iter().flat_map(|it| self.tasks(it[0]))
        {
            let mut own = None;
            let _ = sys::each_entry(&tasks, |thread, _| {
                // A process that is not dumpable shows only the coarser figure.
                let sources = [(&b"/smaps_rollup"[..], SHARES), (b"/status", RESIDENT)];
                for (file, labels) in sources.into_iter().skip(usize::from(sys::now() > end)) {
                    if own.is_none() {
                        own =
                            self.bytes(read(&tasks, thread.to_bytes(), file, &mut buffer), labels);
                    }
                }
            });
            sum += own.unwrap_or(0);
        }
        sum
    }

    /// A process's memory, if `text` tells of both its private and its shared part.
    fn bytes(&self, text: &[u8], [private, shared]: [&[u8]; 2]) -> Option<u64> {
        let shared = kibibytes(text, shared)?.saturating_sub(self.input);
        Some((kibibytes(text, private)? + shared) * 1024)
    }

    fn tasks(&self, pid: usize) -> Result<Fd> {
        open(&self.proc, decimal(pid).bytes(), b"/task")
    }
}

const RESIDENT: [&[u8]; 2] = [b"RssAnon:", b"RssShmem:"];
const SHARES: [&[u8]; 2] = [b"Pss_Anon:", b"Pss_Shmem:"];

fn open(dir: &Fd, name: &[u8], rest: &[u8]) -> Result<Fd> {
    sys::open_at(dir, Text::<64>::of(&[name, rest])?.c(), 0, 0)
}

/// The start of a file, or nothing if its thread has gone.
fn read<'a>(dir: &Fd, name: &[u8], rest: &[u8], buffer: &'a mut [u8]) -> &'a [u8] {
    let count = open(dir, name, rest).and_then(|file| sys::read(file.raw(), buffer));
    &buffer[..count.unwrap_or(0)]
}

/// From a process's `stat`: its own ticks, those of the children that it reaped, its threads, and
/// when it started.
fn figures(stat: &[u8]) -> [u64; 4] {
    // It chooses its name, which ends at the last parenthesis. Field 3 follows that.
    let fields = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    let field = |number: usize| {
        fields.split(|&byte| byte == b' ').nth(number - 2).and_then(sys::number).unwrap_or(0) as u64
    };
    [field(14) + field(15), field(16) + field(17), field(20), field(22)]
}

fn kibibytes(text: &[u8], label: &[u8]) -> Option<u64> {
    let rest = text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(label))?;
    Some(sys::number(rest.strip_suffix(b"kB")?.trim_ascii())? as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_cannot_change_its_figures_by_its_name() {
        let stat = b"7 (a) R 0 0 0 0 (b) S 1 7 7 0 -1 4194304 90 0 0 0 3 4 50 60 20 0 2 0 11 9\n";
        assert_eq!(figures(stat), [7, 110, 2, 11]);
        let status = b"Name:\tRssAnon: 1 kB\nRssAnon:\t     100 kB\nRssShmem:\t  20 kB\n";
        assert_eq!(RESIDENT.map(|label| kibibytes(status, label)), [Some(100), Some(20)]);
        assert_eq!(kibibytes(status, SHARES[0]), None);
    }
}
