//! How much of one stream is passed on: all up to a limit, or only its head and its tail.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::Flag;

/// A character of UTF-8 has no more bytes than this after its first.
const MAX_CONTINUATION: u64 = 3;

/// Makes the caps of one command, and hears from them.
pub(crate) struct Caps {
    alarm: UnboundedSender<String>,
    alarms: UnboundedReceiver<String>,
    overflow: Option<String>,
    is_cut: Arc<AtomicBool>,
}

/// What stands in one stream.
pub(crate) struct Cap {
    name: &'static str,
    limit: u64,
    left: Option<u64>,
    alarm: UnboundedSender<String>,
    ends: Option<Ends>,
    tail: Option<Tail>,
}

/// The last that a command's terminal has shown, in which its complaints are looked for.
#[derive(Clone, Default)]
pub(crate) struct Tail(Arc<Mutex<VecDeque<u8>>>);

/// The head goes on at once, and the tail when the stream has ended.
struct Ends {
    half: u64,
    head: u64,
    tail: VecDeque<u8>,
    dropped: u64,
    is_cut: Arc<AtomicBool>,
}

impl Caps {
    pub(crate) fn new() -> Self {
        let (alarm, alarms) = unbounded_channel();
        Caps { alarm, alarms, overflow: None, is_cut: Arc::default() }
    }

    /// One that raises the alarm past `limit`, and of the bytes before that passes on only `kept`.
    pub(crate) fn cap(&self, name: &'static str, limit: Option<u64>, kept: Option<u64>) -> Cap {
        let ends = kept.map(|size| Ends {
            half: size.div_ceil(2),
            head: 0,
            tail: VecDeque::new(),
            dropped: 0,
            is_cut: Arc::clone(&self.is_cut),
        });
        let limit = limit.unwrap_or(u64::MAX);
        Cap { name, limit, left: Some(limit), alarm: self.alarm.clone(), ends, tail: None }
    }

    /// Waits until a stream goes over its limit, and says which.
    pub(crate) async fn overflowed(&mut self) -> String {
        let reason = self.alarms.recv().await.expect("we hold a sender");
        self.overflow.insert(reason).clone()
    }

    /// Which stream has gone over its limit.
    pub(crate) fn overflow(&mut self) -> Option<String> {
        self.overflow.take().or(self.alarms.try_recv().ok())
    }

    /// Whether the middle of a stream was left out.
    pub(crate) fn is_cut(&self) -> bool {
        self.is_cut.load(Ordering::Relaxed)
    }
}

impl Tail {
    const BYTES: usize = 16 << 10;

    fn lock(&self) -> MutexGuard<'_, VecDeque<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, chunk: &[u8]) {
        let mut bytes = self.lock();
        bytes.extend(chunk);
        let excess = bytes.len().saturating_sub(Tail::BYTES);
        bytes.drain(..excess);
    }

    pub(crate) fn take(&self) -> Vec<u8> {
        std::mem::take(&mut *self.lock()).into()
    }
}

impl Cap {
    /// This, which also keeps the end of its stream in `tail`.
    pub(crate) fn noting(self, tail: Tail) -> Self {
        Cap { tail: Some(tail), ..self }
    }

    /// The part of `chunk` that goes on now.
    pub(crate) fn admit<'a>(&mut self, mut chunk: &'a [u8]) -> &'a [u8] {
        let Some(left) = self.left else { return &[] };
        self.left = left.checked_sub(chunk.len() as u64);
        if self.left.is_none() {
            let (Cap { name, limit, .. }, flag) = (&self, Flag::MaxOutput);
            let reason =
                format!("output limit: {name} exceeded {limit} bytes; raise it with {flag}");
            let _ = self.alarm.send(reason);
            chunk = &chunk[..left as usize];
        }
        self.tail.iter().for_each(|tail| tail.add(chunk));
        self.ends.as_mut().map_or(chunk, |ends| ends.admit(chunk))
    }

    /// What goes on once the stream has ended.
    pub(crate) fn rest(self) -> Vec<u8> {
        let Some(Ends { mut tail, mut dropped, is_cut, .. }) = self.ends else { return Vec::new() };
        if dropped == 0 {
            return tail.into();
        }
        is_cut.store(true, Ordering::Relaxed);
        let broken = continuation(tail.make_contiguous(), MAX_CONTINUATION);
        dropped += broken as u64;
        let mark = format!("\n[provebox: {dropped} bytes left out]\n");
        mark.bytes().chain(tail.drain(broken..)).collect()
    }
}

impl Ends {
    fn admit<'a>(&mut self, chunk: &'a [u8]) -> &'a [u8] {
        let mut count = self.half.saturating_sub(self.head).min(chunk.len() as u64) as usize;
        self.head += count as u64;
        if self.tail.is_empty() {
            // The head ends with a whole character, so that text stays text.
            let more = continuation(&chunk[count..], self.half + MAX_CONTINUATION - self.head);
            (count, self.head) = (count + more, self.head + more as u64);
        }
        self.tail.extend(&chunk[count..]);
        let excess = (self.tail.len() as u64).saturating_sub(self.half);
        self.tail.drain(..excess as usize);
        self.dropped += excess;
        &chunk[..count]
    }
}

/// How many bytes at the start, of the first `most`, are the rest of a character.
fn continuation(bytes: &[u8], most: u64) -> usize {
    bytes.iter().take(most as usize).take_while(|&byte| byte & 0xc0 == 0x80).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(text: &str, size: u64, piece: usize) -> (String, bool) {
        let caps = Caps::new();
        let (mut cap, mut all) = (caps.cap("stdout", None, Some(size)), Vec::new());
        text.as_bytes().chunks(piece).for_each(|chunk| all.extend(cap.admit(chunk)));
        all.extend(cap.rest());
        (String::from_utf8(all).unwrap(), caps.is_cut())
    }

    #[test]
    fn the_head_and_the_tail_are_whole_characters_however_they_arrive() {
        for piece in 1..20 {
            assert_eq!(kept("abcdef", 6, piece), ("abcdef".into(), false));
            let cut = |head, count, tail| {
                (format!("{head}\n[provebox: {count} bytes left out]\n{tail}"), true)
            };
            assert_eq!(kept("abcdefghij", 6, piece), cut("abc", 4, "hij"));
            assert_eq!(kept("€€€€€€", 8, piece), cut("€€", 9, "€"));
        }
    }

    #[test]
    fn the_limit_counts_what_is_left_out() {
        let mut caps = Caps::new();
        let mut cap = caps.cap("stdout", Some(8), Some(2));
        assert_eq!((cap.admit(b"12345678"), caps.overflow()), (&b"1"[..], None));
        assert!(cap.admit(b"9").is_empty() && cap.rest().ends_with(b"]\n8"));
        assert!(caps.overflow().unwrap().contains("exceeded 8 bytes"));
    }
}
