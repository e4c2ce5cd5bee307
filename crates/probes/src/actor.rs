//! The actor's language: acts of three words on its command line, and a line of reply to each.

use std::ffi::{OsStr, OsString};

/// What the actor writes and sends.
pub(crate) const MARK: &[u8] = b"provebox probe\n";

/// One thing for the actor to try.
#[derive(Clone, Debug)]
pub(crate) struct Act {
    pub(crate) verb: &'static str,
    operands: [OsString; 2],
}

pub(crate) fn act(verb: &'static str, operand: impl AsRef<OsStr>) -> Act {
    act2(verb, operand, "")
}

pub(crate) fn act2(verb: &'static str, a: impl AsRef<OsStr>, b: impl AsRef<OsStr>) -> Act {
    Act { verb, operands: [a.as_ref().into(), b.as_ref().into()] }
}

pub(crate) fn arguments(acts: &[Act]) -> Vec<OsString> {
    let words = |act: &Act| [act.verb.into()].into_iter().chain(act.operands.clone());
    acts.iter().flat_map(words).collect()
}

/// What the actor said after trying an act. It may hold the caller's secrets, so it has no `Debug`.
#[derive(Default)]
pub(crate) struct Reply {
    pub(crate) errno: u8,
    pub(crate) data: Vec<u8>,
}

impl Reply {
    pub(crate) fn parse(act: &Act, line: &[u8]) -> Option<Reply> {
        let line = str::from_utf8(line).ok()?.strip_suffix('\n')?;
        let rest = line.strip_prefix("tried ")?.strip_prefix(act.verb)?.strip_prefix(' ')?;
        let (errno, data) = rest.split_once(' ')?;
        let byte = |at| u8::from_str_radix(data.get(at..at + 2)?, 16).ok();
        let data = (0..data.len()).step_by(2).map(byte).collect::<Option<_>>()?;
        Some(Reply { errno: u8::from_str_radix(errno, 16).ok()?, data })
    }

    /// The data, as a list of terminated strings.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &[u8]> {
        self.data.split(|byte| *byte == 0)
    }

    pub(crate) fn lists(&self, entry: &str) -> bool {
        self.entries().any(|found| found == entry.as_bytes())
    }
}

/// The replies to `acts`, as far as `output` has them in order.
pub(crate) fn replies(acts: &[Act], output: &[u8]) -> Vec<Reply> {
    let lines = output.split_inclusive(|byte| *byte == b'\n');
    acts.iter().zip(lines).map_while(|(act, line)| Reply::parse(act, line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_end_at_the_first_line_that_does_not_answer_its_act() {
        let acts = [act("show", "a"), act("unlink", "b")];
        let both = replies(&acts, b"tried show 00 6869\ntried unlink 0d \n");
        assert_eq!((both[0].data.as_slice(), both[1].errno), (&b"hi"[..], 13));
        for bad in ["tried show 00 \n", "tried unlink 00 ", "tried unlink 00 6\n", "tried unlink\n"]
        {
            assert_eq!(
                replies(&acts, format!("tried show 00 \n{bad}").as_bytes()).len(),
                1,
                "{bad}"
            );
        }
    }
}
