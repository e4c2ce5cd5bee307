//! Carrying a WebSocket (RFC 6455). No secret is filled into it, and none comes out of it.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::host::Io;
use crate::scrub::Scrubber;

/// In a frame's first byte: it ends its message; it belongs to an extension; it is a ping, a pong or
/// a close.
const LAST: u8 = 0x80;
const EXTENDED: u8 = 0x70;
const CONTROL: u8 = 0x08;
/// In its second: the length follows in two bytes, or in eight.
const MEDIUM: u8 = 126;
const LONG: u8 = 127;
/// A larger frame is passed on as several.
const MAX_FRAME: u64 = 1 << 20;

pub(super) async fn carry(
    client: impl Io,
    server: impl Io,
    scrubber: Option<Scrubber>,
) -> io::Result<()> {
    let (mut from_client, mut to_client) = tokio::io::split(client);
    let (mut from_server, mut to_server) = tokio::io::split(server);
    let outward = async {
        tokio::io::copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await
    };
    let inward = async {
        match scrubber {
            Some(scrubber) => scrub(from_server, &mut to_client, scrubber).await?,
            None => drop(tokio::io::copy(&mut from_server, &mut to_client).await?),
        }
        to_client.shutdown().await
    };
    tokio::try_join!(outward, inward).map(drop)
}

/// Passes a server's frames on. A value may lie across two, so their sizes can change.
async fn scrub(
    from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    mut scrubber: Scrubber,
) -> io::Result<()> {
    let mut from = BufReader::new(from);
    while !from.fill_buf().await?.is_empty() {
        let (mut first, second) = (from.read_u8().await?, from.read_u8().await?);
        let mut left = match second {
            // We offered no extension, and a server masks nothing.
            _ if first & EXTENDED != 0 || second > LONG => {
                return Err(io::ErrorKind::InvalidData.into());
            }
            MEDIUM => from.read_u16().await?.into(),
            LONG => from.read_u64().await?,
            short => short.into(),
        };
        loop {
            let mut piece = vec![0; left.min(MAX_FRAME) as usize];
            left -= from.read_exact(&mut piece).await? as u64;
            let head = if left == 0 { first } else { first & !LAST };
            let ready = match first & CONTROL {
                0 => scrubber.push(&piece, head & LAST != 0),
                _ => scrubber.whole(&piece),
            };
            to.write_all(&frame(head, &ready)).await?;
            to.flush().await?;
            if left == 0 {
                break;
            }
            // The rest continues the message, and so has no kind of its own.
            first &= LAST;
        }
    }
    Ok(())
}

fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u64).to_be_bytes();
    let (second, more) = match payload.len() {
        short @ ..126 => (short as u8, &[][..]),
        ..0x1_0000 => (MEDIUM, &length[6..]),
        _ => (LONG, &length[..]),
    };
    [&[first, second], more, payload].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scrub::Swap;

    async fn scrubbed(frames: &[(u8, &[u8])]) -> io::Result<Vec<u8>> {
        let (mut passed, swap) = (Vec::new(), Swap::new(b"value1", b"PLACE2", 0));
        scrub(&*joined(frames), &mut passed, Scrubber::new(vec![swap])).await.map(|()| passed)
    }

    fn joined(frames: &[(u8, &[u8])]) -> Vec<u8> {
        frames.iter().flat_map(|(first, payload)| frame(*first, payload)).collect()
    }

    #[tokio::test]
    async fn a_value_is_replaced_across_frames_and_in_a_ping_between_them() {
        let passed = scrubbed(&[(1, b"a val"), (0x89, b"value1"), (LAST, b"ue1"), (0x82, b"val")]);
        let expected = joined(&[(1, b"a "), (0x89, b"PLACE2"), (LAST, b"PLACE2"), (0x82, b"val")]);
        assert_eq!(passed.await.unwrap(), expected);
    }

    #[tokio::test]
    async fn a_huge_frame_is_split_and_a_compressed_one_is_refused() {
        let zeros = vec![0; MAX_FRAME as usize + 300];
        let (start, end) = zeros.split_at(MAX_FRAME as usize);
        assert!(scrubbed(&[(0x82, &zeros)]).await.unwrap() == joined(&[(2, start), (LAST, end)]));
        assert!(scrubbed(&[(0xc1, b"x")]).await.is_err());
    }
}
