//! System V objects.

use super::plain;
use crate::rt::{Result, nr};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectKind {
    Memory,
    Semaphores,
    Queue,
}

/// Makes one that has no key, and returns its id.
pub fn make_object(kind: ObjectKind, size: usize, flags: usize) -> Result {
    match kind {
        ObjectKind::Memory => plain(nr::SHMGET, [0, size, flags]),
        ObjectKind::Semaphores => plain(nr::SEMGET, [0, size, flags]),
        ObjectKind::Queue => plain(nr::MSGGET, [0, flags]),
    }
}

/// `IPC_RMID` is 0, and reads no pointer.
pub fn remove_object(kind: ObjectKind, id: i32) -> Result<()> {
    let call = match kind {
        ObjectKind::Memory => nr::SHMCTL,
        ObjectKind::Semaphores => nr::SEMCTL,
        ObjectKind::Queue => nr::MSGCTL,
    };
    plain(call, [id as usize]).map(drop)
}
