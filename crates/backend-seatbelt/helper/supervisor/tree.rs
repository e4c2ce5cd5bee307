//! Finding and ending the command's descendants, with no PID namespace and no way to adopt orphans.
//! A session's server compiles this file too.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use crate::sys::{self, Process, SIGKILL, SIGSTOP};

/// How long killed processes may take to go.
const PATIENCE: Duration = Duration::from_secs(30);
/// How many times we look for processes that were born while we stopped the others.
const FREEZES: usize = 16;

pub struct Tree {
    /// The process that started the command, and leads its session. It is no member itself.
    root: i32,
    /// A Mach service that only this run's profile allows, and one that it does not.
    marks: Option<[CString; 2]>,
    /// When this process started.
    birth: u64,
    /// The ids and birth times of the members found so far, which may have lost their parents since.
    known: BTreeSet<(i32, u64)>,
}

impl Tree {
    /// `root` is this process or a child of it. Only a whole sandbox has a `mark`.
    pub fn new(root: i32, mark: Option<&OsStr>) -> io::Result<Self> {
        let name = |mark: &OsStr, suffix: &[u8]| CString::new([mark.as_bytes(), suffix].concat());
        let marks = match mark {
            Some(mark) => Some([name(mark, b"")?, name(mark, b".other")?]),
            None => None,
        };
        // Nothing starts unless processes can be listed.
        let own = sys::processes()?.into_iter().find(|it| it.pid as u32 == std::process::id());
        let birth = own.ok_or(io::Error::other("processes cannot be listed"))?.birth;
        Ok(Tree { root, marks, birth, known: BTreeSet::new() })
    }

    pub fn signal(&mut self, signal: i32) -> io::Result<()> {
        self.members()?.into_iter().for_each(|pid| sys::kill(pid, signal));
        Ok(())
    }

    /// Returns once no member is alive, with the number of those that it killed beside `command`.
    pub fn end(&mut self, command: Option<i32>) -> io::Result<usize> {
        // Stopped first, so that no parent dies before its newest child has been seen.
        let (mut members, mut stopped) = (Vec::new(), BTreeSet::new());
        for _ in 0..FREEZES {
            let before = stopped.len();
            members = self.members()?;
            members.iter().for_each(|&pid| sys::kill(pid, SIGSTOP));
            stopped.extend(members.iter().copied());
            if stopped.len() == before {
                break;
            }
        }
        let (began, mut killed) = (Instant::now(), BTreeSet::new());
        while let Some(first) = members.first() {
            if began.elapsed() > PATIENCE {
                return Err(io::Error::other(format!("process {first} outlived SIGKILL")));
            }
            members.iter().for_each(|&pid| sys::kill(pid, SIGKILL));
            killed.extend(members.into_iter().filter(|&pid| Some(pid) != command));
            std::thread::sleep(Duration::from_millis(1));
            members = self.members()?;
        }
        Ok(killed.len())
    }

    /// The living processes that carry the mark, or whose parent or session is a member's. A
    /// session cannot be joined from outside, so all in it descend from its founder.
    pub fn members(&mut self) -> io::Result<Vec<i32>> {
        let root = self.root;
        // However the mark misleads, nothing from before the run is taken for a member. The root's
        // session is exempt, since births follow a clock that can be set back.
        let is_new = |it: &Process| it.birth >= self.birth || it.session == root;
        let all = sys::processes()?.into_iter().filter(|it| it.pid != root && is_new(it));
        let (mut members, mut others): (Vec<_>, Vec<_>) = all.partition(|process| {
            self.known.contains(&(process.pid, process.birth)) || self.is_marked(process)
        });
        loop {
            let parents: BTreeSet<_> = members.iter().map(|it| it.pid).chain([root]).collect();
            let sessions: BTreeSet<_> = members.iter().map(|it| it.session).chain([root]).collect();
            let is_kin =
                |it: &mut Process| parents.contains(&it.parent) || sessions.contains(&it.session);
            let before = members.len();
            members.extend(others.extract_if(.., is_kin));
            if members.len() == before {
                break;
            }
        }
        self.known.extend(members.iter().map(|process| (process.pid, process.birth)));
        Ok(members.into_iter().map(|process| process.pid).collect())
    }

    /// A process with no sandbox may look up both names, and one in another sandbox both or neither.
    fn is_marked(&self, process: &Process) -> bool {
        let may_look_up = |name: &CString| sys::may_look_up(process.pid, name);
        self.marks.as_ref().is_some_and(|[mark, other]| {
            may_look_up(mark) == Some(true) && may_look_up(other) == Some(false)
        })
    }
}
