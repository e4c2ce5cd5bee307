//! From what the broker reports to denials with their hints.

use std::ffi::OsStr;
use std::net::{Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use provebox_core::DenialSource::Broker;
use provebox_core::{Denial, DenialKind, Plan};

use crate::broker::wire::denied;

/// `None` if the act would have failed without a sandbox too, as far as we can tell.
pub(super) fn interpret(plan: &Plan, kind: u64, bytes: &[u8]) -> Option<Denial> {
    let path = Path::new(OsStr::from_bytes(bytes));
    match (kind & !denied::UNSEEN, bytes) {
        _ if kind & denied::UNSEEN != 0 && !has_parent(path) => None,
        (denied::WRITE, _) => Denial::write(plan, path, Broker),
        (denied::ENTRY, _) => Denial::entry(plan, path, false, Broker),
        (denied::DIRECTORY, _) if path.exists() => None,
        (denied::DIRECTORY, _) => Denial::entry(plan, path, true, Broker),
        (denied::SOCKET, [0, name @ ..]) => {
            let target = [b"@", name].concat();
            let hint = "no flag opens the host's abstract sockets";
            Some(Denial::new(DenialKind::Socket, OsStr::from_bytes(&target), Broker, hint))
        }
        (denied::SOCKET, _) => {
            let real = path.canonicalize().ok()?;
            real.metadata().ok()?.file_type().is_socket().then(|| Denial::socket(&real, Broker))
        }
        _ => {
            let (ip, port) = bytes.split_first_chunk::<16>()?;
            let ip = Ipv6Addr::from(*ip).to_canonical();
            let port = u16::from_be_bytes(port.try_into().ok()?);
            let is_local = ip.is_loopback() || ip.is_unspecified();
            (!is_local || host_listens(port))
                .then(|| Denial::address(SocketAddr::new(ip, port), Broker))
        }
    }
}

/// Whether the directory that `path` is in exists on the host, and so only the view lacks it.
fn has_parent(path: &Path) -> bool {
    path.parent().is_some_and(Path::is_dir)
}

/// A command often knocks at its own server's port before that is up.
fn host_listens(port: u16) -> bool {
    let suffix = format!(":{port:04X}");
    ["/proc/self/net/tcp", "/proc/self/net/tcp6"].iter().any(|table| {
        std::fs::read_to_string(table).unwrap_or_default().lines().any(|line| {
            let mut fields = line.split_whitespace();
            fields.nth(1).is_some_and(|local| local.ends_with(&suffix))
                && fields.nth(1) == Some("0A")
        })
    })
}
