//! A recipe as the init reads it. The library's own `Recipe` has the same four phases.
//!
//! A field of bytes that is called a list holds strings, each with a NUL after it.

use core::ffi::CStr;

use super::{Steps, Wire};

wire! {
    /// The one message before the command starts.
    struct Recipe<'a> {
        isolate: Steps<'a, Isolate<'a>>,
        arrange: Steps<'a, Arrange<'a>>,
        prepare: Steps<'a, Prepare<'a>>,
        confine: Steps<'a, Confine<'a>>,
        /// The list of its arguments.
        args: &'a [u8],
    }
}

wire! {
    /// Phase 1: the init cuts itself off from the caller.
    enum Isolate<'a> {
        /// Check that we are the first process of a PID namespace. Descriptor 4 is a pidfd of the
        /// caller, and 5 to 7 become the standard streams.
        TakeOver,
        CloseInherited,
        /// End the tree when this process ends.
        WatchCaller { pid: u64 },
        /// Continue in a child in new namespaces, given as `CLONE_NEW` flags.
        Namespaces { flags: u64, uid_map: &'a [u8], gid_map: &'a [u8] },
        AdoptOrphans,
        /// Join the mount namespace that arrives on descriptor 0, mount `path` there if it is not
        /// any more, report `STARTED` and exit. See `order::LEND_VIEW`.
        GuardAgain { path: &'a CStr, writable: bool, hides: bool },
    }
}

wire! {
    /// Phase 2: the init makes or checks the command's view of the file system.
    enum Arrange<'a> {
        /// Put a view together, and make it the root.
        Build { pieces: Steps<'a, Piece<'a>> },
        /// Check that `path` is the root of a mount and, unless `inode` is 0, is that file.
        Verify { path: &'a CStr, device: u64, inode: u64 },
        /// Make the mount at `path` read-only, if there is one.
        Seal { path: &'a CStr },
        /// Add mounts to the view that we are in.
        Amend { pieces: Steps<'a, Piece<'a>> },
        ReopenNull,
    }
}

wire! {
    /// A part of a new view. The first mount is its root.
    enum Piece<'a> {
        /// Replace the stage, which is still empty, with one of at most `size` bytes.
        BoundStage { size: &'a CStr },
        StageDirectory { path: &'a CStr, mode: u64 },
        StageFile { path: &'a CStr },
        StageLink { path: &'a CStr, text: &'a CStr },
        /// If it is `optional`, a path that is missing or out of reach is no error.
        Mount { source: Source<'a>, target: &'a CStr, writable: bool, devices: bool, optional: bool },
    }
}

wire! {
    /// What a mount shows.
    enum Source<'a> {
        Host { path: &'a CStr },
        /// The symbolic link itself. The target is one too.
        HostLink { path: &'a CStr },
        Staged { path: &'a CStr },
        Proc,
        Terminals,
    }
}

wire! {
    /// Phase 3: the init makes what needs its capabilities, and gives those up.
    enum Prepare<'a> {
        /// Take the socket channel, which comes with one byte after the recipe, and send this many
        /// IPv4 sockets on it.
        OpenChannel { listeners: u64 },
        /// Be a broker, in a Landlock `layer` of our own. The rest is as in `broker::wire`. The
        /// command's filter then gets a listener.
        Broker { layer: Option<Ruleset<'a>>, flags: u64, reach: u64, places: &'a [u8], table: &'a [u8] },
        /// Build the ruleset that the command must enter.
        Ruleset { ruleset: Ruleset<'a> },
        /// Make the terminal on stdio the controlling one.
        TakeTerminal,
        DropCapabilities,
        NoNewPrivileges,
        /// End the tree this long after its start, if the library has not.
        Deadline { microseconds: u64 },
        /// End the tree when it is seen to use more microseconds, bytes or threads than these.
        Sample { cpu: u64, memory: u64, threads: u64 },
        /// Wait for `channel::SERVING`.
        AwaitService,
    }
}

wire! {
    /// A Landlock ruleset, in the kernel's own bits.
    struct Ruleset<'a> {
        handled: u64,
        scopes: u64,
        grants: Steps<'a, Grant<'a>>,
    }
}

wire! {
    /// One rule of a ruleset.
    enum Grant<'a> {
        /// Unless it is `optional`, the path must exist.
        Beneath { path: &'a CStr, rights: u64, optional: bool },
        /// Beneath each entry of `dir` that is not in the list `except`.
        Entries { dir: &'a CStr, rights: u64, except: &'a [u8] },
        /// On the empty file that is mounted at `path`, if one is.
        Mask { path: &'a CStr, rights: u64 },
        /// On each standard stream that is a terminal.
        Terminal { rights: u64 },
    }
}

wire! {
    /// Phase 4: the command's process confines itself, between its fork and its exec.
    enum Confine<'a> {
        EnterRuleset,
        /// Lead the terminal's foreground job.
        LeadJob,
        /// Lower the soft and the hard limit.
        Limit { resource: u64, most: u64 },
        /// Report `JOINING`, answer one byte with another, which carries our credentials, and go on
        /// after a second byte.
        JoinCgroups,
        /// Make the directory, if the confinement so far allows that.
        MakeCache { path: &'a CStr },
        /// Install a seccomp program.
        Filter { program: &'a [u8] },
        Directory { path: &'a CStr },
        /// The list of `NAME=VALUE`.
        Environment { variables: &'a [u8] },
    }
}
