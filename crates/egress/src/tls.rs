//! Reading the server's name out of a TLS ClientHello.

use crate::stream::{Cursor, Parsed, Short};

/// The first byte that a client sends.
pub(crate) const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: usize = 0;
/// The second byte of every record.
pub(crate) const MAJOR_VERSION: u8 = 3;
/// The first byte of a record.
pub(crate) const RECORD_TYPES: std::ops::RangeInclusive<u8> = 20..=24;
/// A fatal alert.
pub(crate) const ACCESS_DENIED: &[u8] = &[21, 3, 3, 0, 2, 2, 49];

/// The name that the greeting at the start of `bytes` asks for, if it has one. The greeting may be
/// spread over any number of records.
pub(crate) fn server_name(bytes: &[u8]) -> Parsed<Option<Vec<u8>>> {
    let (mut records, mut handshake) = (Cursor(bytes), Vec::new());
    loop {
        records.expect(HANDSHAKE)?;
        records.take(2)?;
        handshake.extend_from_slice(records.counted(2)?);
        let mut message = Cursor(&handshake);
        match message.expect(CLIENT_HELLO).and_then(|()| message.counted(3)) {
            Ok(hello) => {
                let name = name_in(Cursor(hello)).map_err(|_| Short::Malformed)?;
                return Ok((name.map(Vec::from), bytes.len() - records.0.len()));
            }
            Err(Short::Incomplete) => {}
            Err(error) => return Err(error),
        }
    }
}

fn name_in(mut hello: Cursor<'_>) -> Result<Option<&[u8]>, Short> {
    // The version and the random bytes; then the session, the ciphers and the compressions.
    hello.take(34)?;
    [1, 2, 1].into_iter().try_for_each(|width| hello.counted(width).map(drop))?;
    if hello.0.is_empty() {
        return Ok(None);
    }
    let (mut extensions, mut name) = (Cursor(hello.counted(2)?), None);
    while !extensions.0.is_empty() {
        let (kind, mut body) = (extensions.number(2)?, Cursor(extensions.counted(2)?));
        if kind == SERVER_NAME {
            let mut list = Cursor(body.counted(2)?);
            list.expect(0)?;
            // Of two names, a server may take either.
            if name.replace(list.counted(2)?).is_some() || list.0.len() + body.0.len() > 0 {
                return Err(Short::Malformed);
            }
        }
    }
    if hello.0.is_empty() { Ok(name) } else { Err(Short::Malformed) }
}

/// A greeting with an extension for each of `names`, in records of `size` bytes.
#[cfg(test)]
pub(crate) fn hello(names: &[&str], size: usize) -> Vec<u8> {
    let counted = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let mut extensions = vec![0, 21, 0, 1, 0];
    for name in names {
        let list = counted(&[vec![0], counted(name.as_bytes())].concat());
        extensions.extend([vec![0, 0], counted(&list)].concat());
    }
    let body = [&[3; 34][..], &[0, 0, 2, 0x13, 1, 1, 0], &counted(&extensions)].concat();
    let message = [vec![CLIENT_HELLO, 0], counted(&body)].concat();
    message.chunks(size).flat_map(|part| [vec![HANDSHAKE, 3, 1], counted(part)].concat()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_found_however_the_greeting_is_cut() {
        for size in 1..90 {
            let bytes = hello(&["example.com"], size);
            assert_eq!(server_name(&bytes), Ok((Some(b"example.com".into()), bytes.len())));
            assert!(
                (0..bytes.len()).all(|cut| server_name(&bytes[..cut]) == Err(Short::Incomplete))
            );
        }
        assert_eq!(server_name(&hello(&[], 99)).unwrap().0, None);
        assert_eq!(server_name(&hello(&["a", "b"], 99)), Err(Short::Malformed));
    }

    #[test]
    fn a_damaged_greeting_is_never_read_past_its_end() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..10_000 {
            let mut bytes = hello(&["example.com"], rng.usize(1..200));
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
            assert!(server_name(&bytes).map_or(true, |(_, length)| length <= bytes.len()));
        }
    }
}
