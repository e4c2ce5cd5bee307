//! Turning a secret's value back into its placeholder, in a stream that may be cut anywhere.
//!
//! The end of a piece has to wait for the next if a value could begin there. Whether it waits must
//! not depend on the value: a command that can have a host send chosen bytes would watch for the
//! delay, and guess the value a byte at a time. So it depends only on what the placeholder tells.

use std::sync::Arc;

use memchr::memmem::Finder;
use tokio::sync::watch;

/// One text to look for, and one of the same length to put in its place.
pub(crate) struct Swap {
    /// What both start with. The command knows it.
    prefix: Vec<u8>,
    private: Finder<'static>,
    stand_in: Vec<u8>,
    /// Whether the private part has only the characters of a usual token.
    is_token: bool,
}

impl Swap {
    /// `real` and `stand_in` have the same length, and the same `prefix` bytes at their start.
    pub(crate) fn new(real: &[u8], stand_in: &[u8], prefix: usize) -> Arc<Self> {
        let (prefix, private) = real.split_at(prefix);
        Arc::new(Swap {
            stand_in: stand_in[prefix.len()..].into(),
            is_token: private.iter().copied().all(is_of_token),
            private: Finder::new(private).into_owned(),
            prefix: prefix.into(),
        })
    }

    fn len(&self) -> usize {
        self.prefix.len() + self.stand_in.len()
    }

    /// How many bytes at the end of `recent` could be the start of such a private part.
    fn undecided(&self, recent: &[u8]) -> usize {
        let fits =
            |&&byte: &&u8| is_of_token(byte) || !self.is_token && matches!(byte, b' '..=b'~');
        let run = recent.iter().rev().take(self.stand_in.len() - 1).take_while(fits).count();
        let follows_prefix = |count: &usize| recent[..recent.len() - count].ends_with(&self.prefix);
        (1..=run).rev().find(follows_prefix).unwrap_or(0)
    }
}

fn is_of_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte)
}

pub(crate) type Swaps = Vec<Arc<Swap>>;

/// Replaces values in one stream. It never changes the stream's length.
#[derive(Clone)]
pub(crate) struct Scrubber {
    /// The shortest first, so that a value which holds another has the last word.
    swaps: Vec<Arc<Swap>>,
    /// The run's swaps, which a renewal changes while a stream is open, and this stream's own.
    sources: Option<(watch::Receiver<Swaps>, Swaps)>,
    /// The last bytes that came, as many as the longest swap has.
    recent: Vec<u8>,
    /// The end of those that has not been passed on, with its replacements.
    held: Vec<u8>,
}

impl Scrubber {
    pub(crate) fn new(mut swaps: Vec<Arc<Swap>>) -> Self {
        swaps.sort_by_key(|swap| swap.stand_in.len());
        Scrubber { swaps, sources: None, recent: Vec::new(), held: Vec::new() }
    }

    /// One for its `own` swaps, and for those that are in `shared` when each piece comes.
    pub(crate) fn following(mut shared: watch::Receiver<Swaps>, own: Swaps) -> Self {
        shared.mark_changed();
        Scrubber { sources: Some((shared, own)), ..Scrubber::new(Vec::new()) }
    }

    fn current(&mut self) -> &Swaps {
        if let Some((shared, own)) = &mut self.sources
            && shared.has_changed().unwrap_or(true)
        {
            self.swaps = Scrubber::new([&shared.borrow_and_update()[..], own].concat()).swaps;
        }
        &self.swaps
    }

    /// Takes the next `piece`, and returns what can be passed on. That is all, if the piece
    /// `ends_message`.
    pub(crate) fn push(&mut self, piece: &[u8], ends_message: bool) -> Vec<u8> {
        let reach = self.current().iter().map(|swap| swap.len()).max().unwrap_or(0);
        let (before, gone) = (self.recent.len(), self.recent.len() - self.held.len());
        let mut ready = [&self.held, piece].concat();
        self.recent.extend(&piece[..piece.len().min(reach)]);
        for swap in &self.swaps {
            let start = before.saturating_sub(swap.stand_in.len() - 1);
            let across = swap.private.find_iter(&self.recent[start..]).map(|at| start + at);
            // Each place counts from the start of `recent`, of which `gone` bytes are out of reach.
            for at in across.chain(swap.private.find_iter(piece).map(|at| before + at)) {
                let rest = swap.stand_in.get(gone.saturating_sub(at)..).unwrap_or_default();
                ready[at.saturating_sub(gone)..][..rest.len()].copy_from_slice(rest);
            }
        }
        if piece.len() > reach {
            self.recent.clear();
            self.recent.extend(&piece[piece.len() - reach..]);
        }
        self.recent.drain(..self.recent.len().saturating_sub(reach));
        let swaps = self.swaps.iter().filter(|_| !ends_message);
        let undecided = swaps.map(|swap| swap.undecided(&self.recent)).max().unwrap_or(0);
        self.held = ready.split_off(ready.len().saturating_sub(undecided));
        ready
    }

    /// `text`, which is no part of the stream, with its values replaced.
    pub(crate) fn whole(&mut self, text: &[u8]) -> Vec<u8> {
        Scrubber::new(self.current().clone()).push(text, true)
    }

    /// Whether `name` holds a value in any case, since a header's name loses that.
    pub(crate) fn is_in_name(&mut self, name: &str) -> bool {
        self.current().iter().map(|swap| swap.private.needle()).any(|private| {
            name.as_bytes().windows(private.len()).any(|it| it.eq_ignore_ascii_case(private))
        })
    }

    /// How many bytes are waiting.
    pub(crate) fn held(&self) -> usize {
        self.held.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each value, its placeholder and the length of its prefix. One holds another.
    const SECRETS: [(&str, &str, usize); 4] = [
        ("0123456789", "QRSTUVWXYZ", 0),
        ("tok_a0123456789b", "tok_HIJKLMNOPQRS", 4),
        ("pass word!", "ABCDEFGHIJ", 0),
        ("sk-sk-sk-abcdefgh", "sk-KKKKKKKKKKKKKK", 3),
    ];

    fn scrubber(secrets: &[(&str, &str, usize)]) -> Scrubber {
        let swap = |&(real, fake, prefix): &(&str, &str, _)| {
            Swap::new(real.as_bytes(), fake.as_bytes(), prefix)
        };
        Scrubber::new(secrets.iter().map(swap).collect())
    }

    #[test]
    fn an_echoed_value_is_replaced_however_the_stream_is_cut() {
        let mut rng = fastrand::Rng::with_seed(16);
        for _ in 0..5000 {
            let secrets = &SECRETS[rng.usize(..SECRETS.len())..];
            let mut text = String::new();
            for _ in 0..rng.usize(..12) {
                let value = secrets[rng.usize(..secrets.len())].0;
                text += match rng.u8(..4) {
                    0 => &value[..rng.usize(..value.len())],
                    1 => ["\n", "x", "\"", "tok_", "sk-"][rng.usize(..5)],
                    _ => value,
                };
            }
            let mut longest_first = secrets.to_vec();
            longest_first.sort_by_key(|(real, ..)| usize::MAX - real.len());
            let whole = scrubber(secrets).whole(text.as_bytes());
            let expected =
                longest_first.iter().fold(text.clone(), |text, (a, b, _)| text.replace(a, b));
            assert_eq!(String::from_utf8_lossy(&whole), expected);

            let (mut scrubber, mut rest, mut passed) = (scrubber(secrets), text.as_bytes(), vec![]);
            let largest = [1, 3, 20, 60][rng.usize(..4)];
            while let Some(piece) = rest.split_off(..rng.usize(..=largest)) {
                passed.extend(scrubber.push(piece, false));
            }
            passed.extend(scrubber.push(rest, true));
            assert_eq!(String::from_utf8_lossy(&passed), expected, "{text}");
        }
    }

    #[test]
    fn a_value_that_is_renewed_while_a_stream_is_open_is_replaced_there() {
        let shared = watch::Sender::new(scrubber(&SECRETS[..1]).swaps);
        let mut open = Scrubber::following(shared.subscribe(), Vec::new());
        assert_eq!(open.push(b"0123456789\n", false), b"QRSTUVWXYZ\n");
        shared.send_replace(scrubber(&SECRETS[2..]).swaps);
        assert_eq!(open.push(b"pass word!\n", false), b"ABCDEFGHIJ\n");
    }

    #[test]
    fn what_waits_does_not_depend_on_the_value() {
        for (secret, start) in [(SECRETS[0], "0123"), (SECRETS[1], "tok_a012")] {
            let held = |last: char| {
                let mut scrubber = scrubber(&[secret]);
                scrubber.push(format!("\n{start}{last}").as_bytes(), false);
                scrubber.held()
            };
            assert!(('0'..='9').all(|guess| held(guess) == 5));
        }
    }

    #[test]
    fn an_event_or_a_message_does_not_wait() {
        for (secrets, piece, ends_message) in [
            (&SECRETS[..], "data: tok_a\n\n", false),
            (&SECRETS[..], "tok_a012", true),
            (&SECRETS[1..2], "any words", false),
        ] {
            assert_eq!(scrubber(secrets).push(piece.as_bytes(), ends_message), piece.as_bytes());
        }
    }
}
