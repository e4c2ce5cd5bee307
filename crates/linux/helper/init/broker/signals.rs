//! Keeping signals inside the run, where Landlock cannot.
//!
//! A call continues only if it names the caller's own process, whose id cannot pass to another
//! while it waits. Other signals are sent by us, so the receiver sees the init as their sender.

use super::proc::Thread;
use super::{Answer, Args, Call};
use crate::rt::Result;
use crate::sys::{self, EBADF, EPERM, ESRCH, O_DIRECTORY, Pid};
use crate::text::{Text, decimal};

type Information = [u8; 128];

impl Call<'_> {
    pub(super) fn kill(&mut self, [target, signal, address, ..]: Args) -> Result<Answer> {
        let own = self.thread.process()?;
        let group = match target as i32 {
            _ if Pid::new(target) == own => return Ok(Answer::Continue),
            1.. => return self.send_with(Pid::new(target), signal, address),
            _ if address != 0 => return Err(ESRCH),
            -1 => None,
            0 => Some(sys::group_of(own)?),
            group => Some(Pid::new(group.unsigned_abs() as usize)),
        };
        self.confirm()?;
        // The init is in the command's first group, and must not get what is sent to that.
        let (mut any, mut has_caller) = (false, false);
        sys::each_entry(&sys::open(c"/proc", O_DIRECTORY)?, |name, _| {
            let is_meant = |&pid: &Pid| group.is_none_or(|it| sys::group_of(pid) == Ok(it));
            match sys::number(name.to_bytes()).map(Pid::new).filter(is_meant) {
                Some(pid) if pid == own => has_caller = group.is_some(),
                Some(pid) => any |= self.send(pid, signal, None).is_ok(),
                None => {}
            }
        })?;
        // The caller comes last, since before Linux 5.19 a signal makes it stop waiting for us.
        any |= has_caller && self.send(own, signal, None).is_ok();
        if any { Ok(Answer::Done) } else { Err(ESRCH) }
    }

    pub(super) fn kill_thread(&mut self, [thread, signal, process, ..]: Args) -> Result<Answer> {
        let (id, process) = (Pid::new(thread), Pid::new(process));
        // With no process named, only the caller's own thread is sure to stay what it is.
        if id == self.thread.id || process == self.thread.process()? {
            return Ok(Answer::Continue);
        }
        let actual = Thread { id, ..self.thread }.process().map_err(|_| ESRCH)?;
        if process != Pid::SELF && process != actual {
            return Err(ESRCH);
        }
        if !self.thread.proc.is_ours(actual) {
            return Err(EPERM);
        }
        self.confirm()?;
        sys::kill_thread(actual, id, signal).map(|()| Answer::Done)
    }

    pub(super) fn kill_by_fd(&mut self, [fd, signal, address, ..]: Args) -> Result<Answer> {
        let entry = Text::<32>::of(&[b"fdinfo/", decimal(fd as u32 as usize).bytes()])?;
        let info = self.thread.open(entry.bytes(), 0);
        let pid = info.and_then(|info| super::proc::number_in(&info, b"Pid:", 10)).map(Pid::new);
        self.send_with(
            pid.map_err(|error| if error == ESRCH { error } else { EBADF })?,
            signal,
            address,
        )
    }

    fn send_with(&self, pid: Pid, signal: usize, address: usize) -> Result<Answer> {
        let mut information = [0; 128];
        if address != 0 {
            self.thread.copy(address, &mut information)?;
        }
        self.confirm()?;
        self.send(pid, signal, (address != 0).then_some(&information)).map(|()| Answer::Done)
    }

    fn send(&self, pid: Pid, signal: usize, information: Option<&Information>) -> Result<()> {
        // Opened first: if the id passes to another process meanwhile, the signal goes to nobody.
        let process =
            Thread { id: pid, ..self.thread }.open(b".", O_DIRECTORY).map_err(|_| ESRCH)?;
        if !self.thread.proc.is_ours(pid) {
            return Err(EPERM);
        }
        sys::signal_process(&process, signal, information)
    }
}
