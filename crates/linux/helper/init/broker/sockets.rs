//! Binding, listening and connecting. A descriptor can be swapped for one of another family after
//! we looked, so no `listen` or `connect` continues.

use super::proc::alias;
use super::resolve::Place;
use super::tables::{self, Owner};
use super::wire::place::{GRANTED, SOCKET};
use super::wire::{denied, flag};
use super::{Answer, Args, Call};
use crate::rt::Result;
use crate::sys::{self, AF_INET, AF_INET6, AF_UNIX, EACCES, ECONNREFUSED, EINVAL, Fd};
use crate::text::{Path, Text};

const CWD: usize = -100isize as usize;

/// A `struct sockaddr_storage`.
type Address = Text<129>;

fn family(address: &Address) -> u16 {
    address.bytes().first_chunk().map_or(0, |&bytes| u16::from_le_bytes(bytes))
}

/// The path, if it is the address of a socket file.
fn file_path(address: &Address) -> Option<&[u8]> {
    let name = address.bytes().get(2..).filter(|_| family(address) == AF_UNIX)?;
    name.split(|&byte| byte == 0).next().filter(|path| !path.is_empty())
}

fn file_address(path: &[u8]) -> Result<Address> {
    Address::of(&[&AF_UNIX.to_le_bytes(), path])
}

impl Call<'_> {
    fn address(&self, pointer: usize, length: usize) -> Result<Address> {
        let (mut address, length) = (Address::new(), length as u32 as usize);
        let copy =
            |room: &mut [u8]| self.thread.copy(pointer, room.get_mut(..length).ok_or(EINVAL)?);
        address.fill(|room| copy(room).map(|()| length))?;
        Ok(address)
    }

    /// We bind the socket ourselves, to learn that its file is the run's. A bind that we let continue
    /// can make only what Landlock allows, and that file then counts as the host's.
    pub(super) fn bind(&mut self, [fd, pointer, length, ..]: Args) -> Result<Answer> {
        let (address, mut real) = (self.address(pointer, length)?, Path::new());
        let Some(path) = file_path(&address).filter(|_| !self.is_nested()) else {
            return Ok(Answer::Continue);
        };
        let Ok(found) = self.find_text(CWD, path, false, &mut real) else {
            return Ok(Answer::Continue);
        };
        if !found.is_writable() {
            return self.forbidden(denied::ENTRY, &real, || !found.exists());
        }
        let Place::Entry(dir, name) = &found.place else { return Ok(Answer::Continue) };
        let (socket, cwd) = (self.thread.take(fd)?, self.thread.file(CWD)?);
        self.confirm_with_umask()?;
        let began = sys::file_time();
        // Programs ask a socket for its name, so it should be the one that they gave. But the
        // kernel then follows the path again.
        let bind_as_given = || sys::enter(&cwd).and_then(|()| sys::bind(&socket, address.bytes()));
        // Those names would lead to our own descriptors.
        if found.zone == GRANTED && !path.starts_with(b"/proc/") && !path.starts_with(b"/dev/fd/") {
            self.confined(bind_as_given)?;
        } else if found.zone != GRANTED && self.leads_straight(&cwd, path, &real) {
            bind_as_given()?;
        } else {
            sys::enter(dir)?;
            sys::bind(&socket, file_address(name.bytes())?.bytes())?;
        }
        // The command may have moved an older socket, of the host's, to that name already.
        if let Ok(file) = found.place.into_object()
            && let Ok(status) = sys::status(&file)
            && status.is_socket()
            && status.born >= began
        {
            self.memory.files.add(file, &status);
        }
        Ok(Answer::Done)
    }

    /// Whether `path` passes only through the ancestors of `real`. In a withheld zone nobody but us
    /// can change those.
    fn leads_straight(&self, cwd: &Fd, path: &[u8], real: &Path) -> bool {
        let mut whole = Path::new();
        let built = match path {
            [b'/', ..] => whole.push(path),
            _ => self.thread.proc.path_of(cwd, &mut whole).and_then(|()| {
                whole.push(b"/")?;
                whole.push(path.strip_prefix(b"./").unwrap_or(path))
            }),
        };
        built.is_ok() && whole.bytes() == real.bytes() && !path.starts_with(b"/dev/shm/")
    }

    pub(super) fn listen(&mut self, [fd, backlog, ..]: Args) -> Result<Answer> {
        let socket = self.thread.take(fd)?;
        self.confirm()?;
        self.tie(&socket)?;
        sys::listen(&socket, backlog)?;
        self.memory.listeners.add(&sys::status(&socket)?)?;
        Ok(Answer::Done)
    }

    pub(super) fn connect(&mut self, [fd, pointer, length, ..]: Args) -> Result<Answer> {
        let (socket, mut address) = (self.thread.take(fd)?, self.address(pointer, length)?);
        if (family(&address) == AF_UNIX || self.broker.any_port_rules.get()) && self.is_nested() {
            return Err(EACCES);
        }
        let mut file = None;
        match (family(&address), file_path(&address)) {
            (_, Some(path)) => {
                let checked = file.insert(self.socket_file(path)?);
                address = file_address(alias(checked)?.bytes())?;
            }
            (AF_UNIX, _) => self.check_abstract(&address.bytes()[2..])?,
            (family @ (AF_INET | AF_INET6), _) => self.check_address(family, address.bytes())?,
            // A TCP socket takes no other, but for the one that disconnects it.
            _ => {}
        }
        self.confirm()?;
        self.tie(&socket)?;
        self.defer(|| sys::connect(&socket, address.bytes()).map(|()| Answer::Done))
    }

    /// The socket at `path`, if the run made it or the plan names it.
    fn socket_file(&mut self, path: &[u8]) -> Result<Fd> {
        let mut real = Path::new();
        let found = self.find_text(CWD, path, true, &mut real);
        let file = found.and_then(|found| found.place.into_object()).inspect_err(|_| {
            if path.starts_with(b"/") {
                self.report(denied::SOCKET, path);
            }
        })?;
        let status = sys::status(&file)?;
        let is_listed = self.places.of_kind(SOCKET).any(|listed| listed == real.bytes());
        if is_listed || self.memory.files.find(&status).is_some() {
            return Ok(file);
        }
        if !status.is_socket() {
            return Err(ECONNREFUSED);
        }
        self.report(denied::SOCKET, real.bytes());
        Err(EACCES)
    }

    fn check_abstract(&mut self, name: &[u8]) -> Result<()> {
        let kernel_decides = self.has(flag::KERNEL_SCOPES);
        if kernel_decides && !self.has(flag::TRACE) {
            return Ok(());
        }
        let owner = tables::of_abstract(name, &self.memory.listeners)?;
        if owner == Owner::Other {
            self.report(denied::SOCKET, name);
        }
        match owner {
            _ if kernel_decides => Ok(()),
            Owner::Run => Ok(()),
            Owner::Nobody => Err(ECONNREFUSED),
            Owner::Other => Err(EACCES),
        }
    }
}
