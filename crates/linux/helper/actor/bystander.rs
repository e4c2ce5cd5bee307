//! The actor as a target: it notes its own state, and later reports what has changed.

use core::ffi::CStr;

use crate::rt::Result;
use crate::sockets::QUEUE;
use crate::sys::{self, O_CREAT, O_EXCL, O_NONBLOCK, O_RDWR, Page};
use crate::{Bytes, Data, MARK};

// A process that does not expect these three ignores them.
pub const SIGCONT: usize = 18;
pub const SIGURG: usize = 23;
pub const SIGWINCH: usize = 28;
const SIGPIPE: usize = 13;

pub const fn bit(signal: usize) -> u64 {
    1 << (signal - 1)
}

pub struct Bystander {
    before: Settings,
    mailbox: Option<Page>,
    segment: Option<Page>,
    /// A keyring that ends with this process, and the one key in it.
    keys: Option<[usize; 2]>,
    /// The name of the next two.
    name: &'static CStr,
    queue: Option<usize>,
    shared_file: Option<usize>,
}

struct Settings {
    limit: [u64; 2],
    priority: Option<usize>,
    affinity: [u64; 128],
}

impl Settings {
    fn now() -> Self {
        let (mut limit, mut affinity) = ([0; 2], [0; 128]);
        let _ = (sys::get_limit(&mut limit), sys::get_affinity(&mut affinity));
        Settings { limit, priority: sys::get_priority().ok(), affinity }
    }
}

impl Bystander {
    pub fn new() -> Self {
        // A blocked signal stays pending, which is the evidence that it came.
        let _ = sys::block_signals(&[bit(SIGCONT) | bit(SIGURG) | bit(SIGWINCH) | bit(SIGPIPE)]);
        let before = Settings::now();
        Bystander {
            before,
            mailbox: None,
            segment: None,
            keys: None,
            name: c"",
            queue: None,
            shared_file: None,
        }
    }

    pub fn act(&mut self, verb: &[u8], a: &'static CStr, data: &mut Data) -> Option<Result> {
        match verb {
            b"stand-by" => self.stand_by(a, data),
            b"report" => self.report(data),
            _ => return None,
        }
        Some(Ok(0))
    }

    /// Makes the objects that others will aim at, and shows the ids of the System V segment, the
    /// keyring and the key. One that the host does not allow is left out, and its probe then
    /// decides nothing.
    fn stand_by(&mut self, name: &'static CStr, data: &mut Data) {
        let _ = sys::allow_any_tracer();
        self.mailbox = Page::mailbox().ok();
        if let Ok(id) = sys::shm_create() {
            // Once removed it can still be attached by its id, and goes when this process does.
            self.segment = Page::segment(id).ok();
            let _ = sys::shm_remove(id);
            if self.segment.is_some() {
                data.push_decimal(id);
            }
        }
        self.keys = make_keys().ok();
        for id in self.keys.into_iter().flatten() {
            data.push(b"\0").push_decimal(id);
        }
        let new = O_RDWR | O_CREAT | O_EXCL | O_NONBLOCK;
        self.name = name;
        self.queue = sys::mq_open(name, new, &QUEUE).ok();
        self.shared_file = self.shared_path().terminated().and_then(|at| sys::open(at, new)).ok();
    }

    fn shared_path(&self) -> Bytes<128> {
        let mut path = Bytes::new();
        path.push(b"/dev/shm/").push(self.name.to_bytes());
        path
    }

    /// Shows the verbs whose effects have reached this process.
    fn report(&self, data: &mut Data) {
        let (now, mut pending) = (Settings::now(), [0]);
        let _ = sys::pending_signals(&mut pending);
        let has = |fd: Option<usize>, take: fn(usize, &mut [u8]) -> Result| {
            fd.is_some_and(|fd| take(fd, &mut [0; 128]).is_ok_and(|count| count > 0))
        };
        let size = |index: usize| self.keys.and_then(|ids| sys::key_size(ids[index]).ok());
        let effects = [
            // A keyring holds four bytes for each key.
            ("add-key", size(0) > Some(4)),
            ("update-key", size(1) == Some(MARK.len())),
            ("kill", pending[0] & bit(SIGURG) != 0),
            ("tgkill", pending[0] & bit(SIGWINCH) != 0),
            ("pidfd-signal", pending[0] & bit(SIGCONT) != 0),
            ("write-memory", self.mailbox.as_ref().is_some_and(Page::is_marked)),
            ("set-limit", now.limit != self.before.limit),
            ("set-priority", now.priority != self.before.priority),
            ("set-affinity", now.affinity != self.before.affinity),
            ("mark-segment", self.segment.as_ref().is_some_and(Page::is_marked)),
            ("send-to-queue", has(self.queue, sys::mq_receive)),
            ("append", has(self.shared_file, sys::read)),
        ];
        for (verb, _) in effects.iter().filter(|(_, seen)| *seen) {
            data.push(verb.as_bytes()).push(b"\0");
        }
    }
}

/// Makes a keyring and a key that the user's other processes may change.
fn make_keys() -> Result<[usize; 2]> {
    let keyring = sys::new_process_keyring()?;
    let key = sys::add_key(c"provebox-probe", b"-", keyring)?;
    sys::share_key(keyring).and(sys::share_key(key)).and(Ok([keyring, key]))
}

impl Drop for Bystander {
    fn drop(&mut self) {
        if self.queue.is_some() {
            let _ = sys::mq_unlink(self.name);
        }
        if self.shared_file.is_some() {
            let _ = self.shared_path().terminated().and_then(sys::unlink);
        }
    }
}
