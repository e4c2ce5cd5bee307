//! What the library and a session's server say to each other. The servers compile this file too.
//!
//! The library writes frames to the server's stdin, and reads frames from its stdout. A frame is a
//! [`Header`] and, for some kinds, `count` bytes after it. Several processes may write to that stdout,
//! so each frame there is one write of at most `PIPE_BUF` bytes. When stdin closes, the server ends
//! all that it started, and exits.
//!
//! With arguments the server is an ordinary command, which performs one [`operation`] on a file.
#![allow(dead_code, reason = "each side uses its own half")]

pub(crate) const HEADER: usize = 12;
/// The most bytes after a header of [`kind::DATA`]. Input goes one frame at a time.
pub(crate) const CHUNK: usize = 32 << 10;
/// The most bytes after a header of [`kind::START`].
pub(crate) const MAX_REQUEST: usize = 8 << 20;
/// How much of one output may be on its way before the library has said that it is taken.
pub(crate) const WINDOW: usize = 256 << 10;
/// How much more may follow once the command has ended: what was left in its pipe.
pub(crate) const LAST_OUTPUT: usize = 4 << 20;
/// How many commands may be running, or have a process that is.
pub(crate) const MAX_COMMANDS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) kind: u8,
    /// A [`stream`], unless the kind says otherwise.
    pub(crate) detail: u8,
    /// The library gives each command a number of its own.
    pub(crate) command: u32,
    pub(crate) count: u32,
}

impl Header {
    pub(crate) fn bytes(self) -> [u8; HEADER] {
        let ([a, b, c, d], [e, f, g, h]) = (self.command.to_le_bytes(), self.count.to_le_bytes());
        [self.kind, self.detail, 0, 0, a, b, c, d, e, f, g, h]
    }

    pub(crate) fn parse([kind, detail, _, _, a, b, c, d, e, f, g, h]: [u8; HEADER]) -> Self {
        let [command, count] = [[a, b, c, d], [e, f, g, h]].map(u32::from_le_bytes);
        Header { kind, detail, command, count }
    }

    /// How many bytes follow it.
    pub(crate) fn payload(self) -> usize {
        match self.kind {
            kind::START | kind::DATA | kind::ENDED => self.count as usize,
            _ => 0,
        }
    }
}

pub(crate) mod kind {
    /// Either way: bytes of a stream follow.
    pub(crate) const DATA: u8 = 1;
    /// Either way: `count` more bytes of a stream have been read by whoever they were for.
    pub(crate) const TAKEN: u8 = 2;

    /// To the server: start a command. There follow a [`place`](super::place) for each of its three
    /// streams, the terminal's size as in [`RESIZE`], and terminated [`word`](super::word)s.
    pub(crate) const START: u8 = 3;
    /// To the server: stdin has ended, or nobody reads this output any more.
    pub(crate) const CLOSE: u8 = 4;
    /// To the server: send signal `count`, by Linux's numbering, to [`whom`](super::whom) `detail` names.
    pub(crate) const SIGNAL: u8 = 5;
    /// To the server: the terminal's rows are in the lower half of `count`, and its columns above.
    pub(crate) const RESIZE: u8 = 6;
    /// The server itself sends this back.
    pub(crate) const PING: u8 = 7;

    /// The program is executing.
    pub(crate) const STARTED: u8 = 8;
    /// The [`step`](super::step) in `detail` failed with error number `count`, and nothing ran.
    pub(crate) const FAILED: u8 = 9;
    /// `count` is 1 if a command with a terminal has stopped, and 0 if it goes on.
    pub(crate) const PAUSED: u8 = 10;
    /// The command does more with its terminal than read lines from stdin, so it needs every key.
    pub(crate) const INTERACTIVE: u8 = 11;
    /// The command has ended, and its output has been sent. If its tree was signalled, that is gone.
    /// Five little-endian 64-bit numbers follow: its system's wait status, wall and CPU time in microseconds,
    /// peak memory in KiB, and how many other processes were killed. Bit 17 of the status says that it had
    /// too many to sample.
    pub(crate) const ENDED: u8 = 12;
    /// The command's tree can no longer be found or ended.
    pub(crate) const LOST: u8 = 13;
}

pub(crate) mod stream {
    pub(crate) const STDIN: u8 = 0;
    pub(crate) const STDOUT: u8 = 1;
    pub(crate) const STDERR: u8 = 2;
    /// Its keys one way, and its screen the other.
    pub(crate) const TERMINAL: u8 = 3;
}

/// What a command has on one of its standard streams.
pub(crate) mod place {
    pub(crate) const NULL: u8 = b'n';
    pub(crate) const PIPE: u8 = b'p';
    /// For stderr: the pipe that is on stdout.
    pub(crate) const SAME: u8 = b's';
    /// A new terminal, which is also its controlling one.
    pub(crate) const TERMINAL: u8 = b't';
}

/// The first byte of each word of a request.
pub(crate) mod word {
    /// The program, and then each argument.
    pub(crate) const ARGUMENT: u8 = b'a';
    /// Where to start.
    pub(crate) const DIRECTORY: u8 = b'd';
    /// `NAME=VALUE`, in the place of the server's own variable, or `NAME` alone to leave that out.
    pub(crate) const VARIABLE: u8 = b'v';
    /// The most CPU time of each of its processes, in seconds. The server has no such limit itself,
    /// since it works for every command.
    pub(crate) const CPU_TIME: u8 = b'c';
    /// The most CPU time of its whole tree, in microseconds. Only Linux's server heeds it.
    pub(crate) const TOTAL_CPU_TIME: u8 = b't';
}

pub(crate) mod whom {
    pub(crate) const COMMAND: u8 = 1;
    pub(crate) const GROUP: u8 = 2;
    /// The terminal's foreground group, or without one the command's.
    pub(crate) const FOREGROUND: u8 = 3;
    /// The whole tree. What is left of it when the command ends is then killed.
    pub(crate) const TREE: u8 = 4;
}

pub(crate) mod step {
    /// Making the process and its streams.
    pub(crate) const PROCESS: u8 = 1;
    pub(crate) const DIRECTORY: u8 = 2;
    pub(crate) const EXECUTE: u8 = 3;
}

/// The first argument, which one path follows. The exit code is 0, or an error number.
pub(crate) mod operation {
    /// Copies a regular file to stdout. Any other kind but a directory gives `EINVAL`.
    pub(crate) const READ: &str = "read";
    /// Copies stdin to a regular file, which is made or emptied first.
    pub(crate) const WRITE: &str = "write";
    /// Prints a record for each entry of a directory, and follows no link. A record is four
    /// little-endian 64-bit numbers (the mode, the size, and the seconds and nanoseconds of the last
    /// change of content), and then the terminated name.
    pub(crate) const LIST: &str = "list";
    /// Prints a record with an empty name, for what the path leads to.
    pub(crate) const STAT: &str = "stat";
    pub(crate) const CREATE_DIR: &str = "create-dir";
    /// It takes a second path.
    pub(crate) const RENAME: &str = "rename";
    /// Removes a file, a link or an empty directory.
    pub(crate) const REMOVE: &str = "remove";
}
