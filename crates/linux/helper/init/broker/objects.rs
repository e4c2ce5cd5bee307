//! System V objects of the run's own, where there is no IPC namespace.
//!
//! We make each with no key, and keep the keys here. An id is a plain number in a call, so no thread
//! can change it after we have looked.

use super::{Answer, Args};
use crate::rt::Result;
use crate::sys::{self, EEXIST, EINVAL, ENOENT, ENOSPC, ObjectKind};

const PRIVATE: i32 = 0;
const CREATE: usize = 0o1000;
const EXCLUSIVE: usize = 0o2000;
const REMOVE: i32 = 0;
const KINDS: [ObjectKind; 3] = [ObjectKind::Memory, ObjectKind::Semaphores, ObjectKind::Queue];

#[derive(Clone, Copy)]
struct Object {
    kind: ObjectKind,
    key: i32,
    id: i32,
    size: usize,
}

/// Dropping it removes them. The host's limits are shared, so a run gets only so many.
pub struct Objects([Option<Object>; 256]);

impl Objects {
    pub fn new() -> Self {
        Objects([None; 256])
    }

    pub fn get(&mut self, [kind, key, size, flags, ..]: Args) -> Result<Answer> {
        let (kind, key) = (KINDS[kind], key as i32);
        let size = if kind == ObjectKind::Memory { size } else { size as u32 as usize };
        let mut known = self.0.iter().flatten().filter(|_| key != PRIVATE);
        match known.find(|it| (it.kind, it.key) == (kind, key)) {
            Some(_) if flags & (CREATE | EXCLUSIVE) == CREATE | EXCLUSIVE => Err(EEXIST),
            Some(object) if size > object.size => Err(EINVAL),
            Some(object) => Ok(Answer::Number(object.id as u64)),
            None if key != PRIVATE && flags & CREATE == 0 => Err(ENOENT),
            None => {
                let slot = self.0.iter_mut().find(|slot| slot.is_none()).ok_or(ENOSPC)?;
                // The host's other users get no rights.
                let id = sys::make_object(kind, size, flags & !0o077)? as i32;
                *slot = Some(Object { kind, key, id, size });
                Ok(Answer::Number(id as u64))
            }
        }
    }

    /// We remove an object ourselves, so that we never hold an id that the host could get next.
    pub fn admit(&mut self, [kind, id, command, ..]: Args) -> Result<Answer> {
        const NEW_LAYOUT: i32 = 0x100;
        let is_it = |it: &Object| (it.kind, it.id) == (KINDS[kind], id as i32);
        let slot = self.0.iter_mut().find(|slot| slot.as_ref().is_some_and(is_it)).ok_or(EINVAL)?;
        match slot.take_if(|_| command as i32 & !NEW_LAYOUT == REMOVE) {
            Some(object) => sys::remove_object(object.kind, object.id).map(|()| Answer::Done),
            None => Ok(Answer::Continue),
        }
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        for object in self.0.iter().flatten() {
            let _ = sys::remove_object(object.kind, object.id);
        }
    }
}
