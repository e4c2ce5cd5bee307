//! What the library and the relay say to each other. Both compile this file.
//!
//! They share one stream each way, which carries numbered channels in frames. A side may have at
//! most [`WINDOW`] bytes of a channel outstanding, so the other can always take the next frame,
//! and no channel waits behind another.

/// The channels 0 to 2 are the command's standard streams, and this is the init's socket.
pub const CONTROL: u16 = 3;
/// The channels after that, up to this one, are for connections. The library chooses their numbers.
pub const LAST_CHANNEL: u16 = 4351;
/// The most ports that the relay listens on.
pub const MAX_PORTS: usize = 1024;
/// Added to the port of a [`Kind::Dial`], it means `::1`.
pub const IPV6: usize = 1 << 16;
/// How many bytes of one channel may be sent and not yet taken.
pub const WINDOW: usize = 128 << 10;
/// The bytes of a [`Header`].
pub const HEADER: usize = 8;

/// What a frame says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `count` bytes follow.
    Data = 1,
    /// `count` more bytes have reached their reader.
    Taken = 2,
    /// The sender has no more. For [`CONTROL`] this is the relay's last frame.
    End = 3,
    /// The channel's reader has left.
    Gone = 4,
    /// To the relay: give this channel the next connection to the port with the index `count`.
    Accept = 5,
    /// To the relay: connect this channel to the loopback port `count`.
    Dial = 6,
    /// The answer to either, with an error number or 0. Once the tree is gone, a port at which no
    /// connection waits gives EAGAIN.
    Opened = 7,
    /// To the relay: forget this connection. It answers in kind, and the number is then free.
    ///
    /// A relay with ports sends this for [`CONTROL`] when the tree is gone, and goes on carrying
    /// connections until the library answers.
    Close = 8,
}

/// The start of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What it says.
    pub kind: Kind,
    /// Of which channel.
    pub channel: u16,
    /// A number of bytes, at most [`WINDOW`].
    pub count: usize,
}

impl Header {
    /// As it is sent.
    pub fn bytes(self) -> [u8; HEADER] {
        (self.kind as u64 | u64::from(self.channel) << 16 | (self.count as u64) << 32).to_le_bytes()
    }

    /// Reads one, unless it is malformed.
    pub fn parse(bytes: [u8; HEADER]) -> Option<Self> {
        let word = u64::from_le_bytes(bytes);
        let kinds = [
            Kind::Data,
            Kind::Taken,
            Kind::End,
            Kind::Gone,
            Kind::Accept,
            Kind::Dial,
            Kind::Opened,
            Kind::Close,
        ];
        let kind = kinds.into_iter().find(|&kind| kind as u16 == word as u16)?;
        let count = (word >> 32) as usize;
        (count <= WINDOW).then_some(Header { kind, channel: (word >> 16) as u16, count })
    }
}

/// What the command gets for a standard stream. The relay's second argument has one for each.
pub mod stream {
    /// A pipe to the channel of that number.
    pub const PIPE: u8 = b'p';
    /// For stdin: the file at [`INPUT`]. When the tree is gone, channel 0 carries the position at
    /// which the command left it, in eight little-endian bytes.
    pub const FILE: u8 = b'f';
    /// Where that is in the container.
    pub const INPUT: &core::ffi::CStr = c"/.provebox/input";
    /// The null device.
    pub const NULL: u8 = b'n';
    /// The terminal that is mounted at `/dev/console`.
    pub const CONSOLE: u8 = b't';
    /// The same as the stream before it, which keeps the order of what is written to both.
    pub const SAME: u8 = b's';
}
