//! Putting a run's secrets into requests, and remembering what to look for in the answers.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hyper::header::{HeaderMap, HeaderValue};
use memchr::memmem;
use provebox_core::hosts::{HeldSecret, Target, Value};
use tokio::sync::watch;

use crate::message::basic_login;
use crate::scrub::{Swap, Swaps};

/// How long a file or a callback may take to give a value.
const RENEWING: Duration = Duration::from_secs(60);
/// How many values of one secret are looked for. An older one has probably expired.
const REMEMBERED: usize = 8;
/// How many bytes of a Basic login may stand beside a placeholder. The whole is looked for too.
const MAX_LOGIN: usize = 1024;

/// The secrets of one run.
pub(crate) struct Vault {
    entries: Vec<Entry>,
    /// All that an answer must not show, whichever request it is to: a host may have kept a value.
    swaps: watch::Sender<Swaps>,
}

struct Entry {
    secret: HeldSecret,
    past: Mutex<Past>,
}

/// Each value that hosts may have been sent of one secret, the latest last, with its swaps.
type Past = VecDeque<(Value, [Arc<Swap>; 4])>;

/// Why a secret has no value now: its name, and the cause.
pub(crate) struct Lapse(pub(crate) String, pub(crate) String);

impl Vault {
    pub(crate) fn new(secrets: &[HeldSecret]) -> Self {
        let entry = |secret: &HeldSecret| {
            let first = (secret.value.clone(), swaps(secret, &secret.value));
            Entry { secret: secret.clone(), past: Mutex::new([first].into()) }
        };
        let vault =
            Vault { entries: secrets.iter().map(entry).collect(), swaps: Default::default() };
        vault.publish();
        vault
    }

    /// Whether any of `headers` has the placeholder of one of `target`'s secrets.
    pub(crate) fn is_used(&self, headers: &HeaderMap, target: &Target) -> bool {
        let mut entries = self.entries.iter().filter(|entry| entry.secret.is_for(target));
        entries.any(|entry| headers.values().any(|value| entry.find(value).is_some()))
    }

    /// Puts `target`'s secrets in the place of their placeholders. It returns a swap for each
    /// header that it changed.
    pub(crate) async fn fill(
        &self,
        headers: &mut HeaderMap,
        target: &Target,
    ) -> Result<Vec<Arc<Swap>>, Lapse> {
        let mut filled = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.secret.is_for(target)) {
            let mut current = None;
            for (name, header) in &mut *headers {
                let is_named = entry.secret.headers.iter().any(|it| it == name.as_str());
                let Some(found) = is_named.then(|| entry.find(header)).flatten() else { continue };
                let value = match &current {
                    Some(value) => value,
                    None => current.insert(entry.current().await?),
                };
                if entry.remember(value) {
                    self.publish();
                }
                filled.push(entry.put(value, found, header));
            }
        }
        Ok(filled)
    }

    pub(crate) fn swaps(&self) -> watch::Receiver<Swaps> {
        self.swaps.subscribe()
    }

    fn publish(&self) {
        let mut all = Vec::new();
        for past in self.entries.iter().map(Entry::past) {
            all.extend(past.iter().flat_map(|(_, swaps)| swaps).cloned());
        }
        self.swaps.send_replace(all);
    }
}

/// Where a header has a placeholder.
struct Found {
    /// The header's value, or the decoded login of its Basic authentication.
    text: Vec<u8>,
    at: usize,
    is_basic: bool,
}

impl Entry {
    fn past(&self) -> std::sync::MutexGuard<'_, Past> {
        self.past.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, header: &HeaderValue) -> Option<Found> {
        let look = |text: Vec<u8>, is_basic| {
            Some(Found {
                at: memmem::find(&text, self.secret.placeholder.as_bytes())?,
                text,
                is_basic,
            })
        };
        let is_short = |login: &Vec<u8>| login.len() <= self.secret.placeholder.len() + MAX_LOGIN;
        look(header.as_bytes().into(), false)
            .or_else(|| look(basic_login(header).filter(is_short)?, true))
    }

    async fn current(&self) -> Result<Value, Lapse> {
        let Some(renewal) = self.secret.renewal.clone() else {
            return Ok(self.secret.value.clone());
        };
        let asked = tokio::task::spawn_blocking(move || renewal.get());
        let answer = tokio::time::timeout(RENEWING, asked).await.ok().and_then(Result::ok);
        let value = answer.unwrap_or_else(|| Err("getting it took over a minute".into()));
        value.map_err(|why| Lapse(self.secret.name.clone(), why))
    }

    /// Notes that `value` is about to be sent, and tells whether it is new.
    fn remember(&self, value: &Value) -> bool {
        let mut past = self.past();
        let is_new = !past.iter().any(|(known, _)| known == value);
        past.extend(is_new.then(|| (value.clone(), swaps(&self.secret, value))));
        if past.len() > REMEMBERED {
            past.pop_front();
        }
        is_new
    }

    fn put(&self, value: &Value, found: Found, header: &mut HeaderValue) -> Arc<Swap> {
        let Found { text, at, is_basic } = found;
        let (stand_in, prefix) = stand_in(&self.secret, value);
        let value = value.expose().as_bytes();
        let real = self.replace(&text, value);
        let (real, swap) = if is_basic {
            let (real, fake) = (STANDARD.encode(real), self.replace(&text, &stand_in));
            let swap =
                Swap::new(real.as_bytes(), STANDARD.encode(fake).as_bytes(), digits(at + prefix));
            (format!("Basic {real}").into(), swap)
        } else {
            (real, Swap::new(value, &stand_in, prefix))
        };
        *header = HeaderValue::try_from(real).expect("a value is printable ASCII");
        // HTTP/2 then keeps it out of its compression tables.
        header.set_sensitive(true);
        swap
    }

    /// `text` with `value` for the placeholder. Some logins have a token as both name and password.
    fn replace(&self, text: &[u8], value: &[u8]) -> Vec<u8> {
        let (placeholder, mut parts, mut done) = (&self.secret.placeholder, Vec::new(), 0);
        for at in memmem::find_iter(text, placeholder).take(2) {
            parts.push(&text[done..at]);
            done = at + placeholder.len();
        }
        parts.push(&text[done..]);
        parts.join(value)
    }
}

/// The placeholder, cut or repeated to the length of `value`, and how many bytes they share.
fn stand_in(secret: &HeldSecret, value: &Value) -> (Vec<u8>, usize) {
    let (value, prefix) = (value.expose(), &secret.placeholder[..secret.prefix]);
    let is_shared = value.strip_prefix(prefix).is_some_and(|rest| rest.len() >= 6);
    let stand_in = secret.placeholder.bytes().cycle().take(value.len()).collect();
    (stand_in, if is_shared { prefix.len() } else { 0 })
}

/// The swap for `value`, and one for each of the three places at which it can start in base64.
fn swaps(secret: &HeldSecret, value: &Value) -> [Arc<Swap>; 4] {
    let ((stand_in, prefix), value) = (stand_in(secret, value), value.expose().as_bytes());
    let encoded = |shift: usize| {
        // The digits at both ends also hold bits of the neighbouring bytes.
        let (start, end) = ((shift * 8).div_ceil(6), digits(shift + value.len()));
        let [real, fake] = [value, &stand_in]
            .map(|text| STANDARD_NO_PAD.encode([&[0; 2][..shift], text].concat()));
        let prefix = digits(shift + prefix).saturating_sub(start);
        Swap::new(&real.as_bytes()[start..end], &fake.as_bytes()[start..end], prefix)
    };
    [Swap::new(value, &stand_in, prefix), encoded(0), encoded(1), encoded(2)]
}

/// How many base64 digits the first `bytes` of a text decide.
fn digits(bytes: usize) -> usize {
    bytes * 8 / 6
}
