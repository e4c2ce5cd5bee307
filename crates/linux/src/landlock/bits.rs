//! A ruleset's rights as the kernel takes them.

use landlock::{ABI, Access, AccessFs, Scope, make_bitflags};

use super::{ABI_TRUNCATE, Rights, Ruleset};

impl Rights {
    pub(crate) fn bits(self) -> u64 {
        let read = AccessFs::from_read(ABI::V1);
        let write = AccessFs::from_all(ABI::from(ABI_TRUNCATE as i32))
            & !make_bitflags!(AccessFs::{MakeChar | MakeBlock});
        let rights = match self {
            Rights::List => AccessFs::ReadDir.into(),
            // Only for the host's sockets: a server that the run made itself needs no grant.
            Rights::Connect => AccessFs::ResolveUnix.into(),
            Rights::Read => read,
            Rights::ReadFile | Rights::ReadMask => read & !AccessFs::ReadDir,
            Rights::Write => write,
            Rights::WriteDevices => write | AccessFs::IoctlDev,
            Rights::Device => {
                make_bitflags!(AccessFs::{ReadDir | ReadFile | WriteFile | Truncate | IoctlDev})
            }
        };
        rights.bits()
    }
}

impl Ruleset {
    /// The file rights that it denies unless they are granted.
    pub(crate) fn handled(&self) -> u64 {
        let left_open = if self.reads { 0 } else { Rights::Read.bits() };
        AccessFs::from_all(self.version()).bits() & !left_open
    }

    /// What it keeps inside: abstract sockets and signals, where the ABI can.
    pub(crate) fn scopes(&self) -> u64 {
        Scope::from_all(self.version()).bits()
    }

    /// A right of a later ABI has no grant here yet, so handling it would deny it everywhere.
    fn version(&self) -> ABI {
        ABI::from(self.abi as i32).min(ABI::V9)
    }
}
