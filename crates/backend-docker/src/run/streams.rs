//! Copying between the caller's three files and their channels.
//!
//! The files may be shared with other processes, so they stay blocking, and each has a thread.

use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom};

use provebox_core::files::{self, Source};
use provebox_linux::frame::{Kind, stream};
use tokio::sync::oneshot;

use super::link::{Channel, Event, Link};

const CHUNK: usize = 64 << 10;

/// The threads of one run. Dropping this stops them.
pub(super) struct Streams {
    /// The relay's letter for each stream.
    pub(super) letters: [u8; 3],
    input: Option<Pump>,
    outputs: Vec<Pump>,
}

struct Pump {
    /// Closing it wakes the thread.
    stop: File,
    done: oneshot::Receiver<io::Result<()>>,
}

impl Streams {
    /// With `has_console`, a stream that is a terminal is mounted in the container.
    /// With `has_input`, stdin has been copied to the stage.
    pub(super) fn start(
        stdio: [File; 3],
        has_console: bool,
        has_input: bool,
        link: &mut Link,
    ) -> io::Result<Self> {
        let mut letters = stdio.each_ref().map(|file| match file {
            _ if has_console && file.is_terminal() => stream::CONSOLE,
            _ if files::is_null(file) => stream::NULL,
            _ => stream::PIPE,
        });
        if has_input {
            letters[0] = stream::FILE;
        }
        if files::is_same(&stdio[1], &stdio[2]) {
            letters[2] = stream::SAME;
        }
        let mut streams = Streams { letters, input: None, outputs: Vec::new() };
        for ((number, file), letter) in (0..).zip(stdio).zip(letters) {
            match (number, letter) {
                (0, stream::PIPE) => streams.input = Some(Pump::start(feed, file, link.open(0))?),
                (_, stream::FILE) => streams.input = Some(Pump::start(follow, file, link.open(0))?),
                (_, stream::PIPE) => {
                    streams.outputs.push(Pump::start(drain, file, link.open(number))?)
                }
                _ => {}
            }
        }
        Ok(streams)
    }

    /// Waits, once the link has ended, until all output has been passed on.
    pub(super) async fn finish(mut self) -> io::Result<()> {
        if let Some(Pump { stop, done }) = self.input.take() {
            drop(stop);
            // A read cannot be interrupted on Windows. And input that fails has merely ended.
            if cfg!(unix) {
                let _ = done.await;
            }
        }
        let mut result = Ok(());
        for pump in &mut self.outputs {
            result =
                result.and((&mut pump.done).await.unwrap_or_else(|e| Err(io::Error::other(e))));
        }
        result
    }
}

impl Pump {
    fn start(
        copy: fn(File, &mut Channel, &File) -> io::Result<()>,
        file: File,
        mut channel: Channel,
    ) -> io::Result<Self> {
        let (stopped, stop) = provebox_core::pipe()?;
        let (report, done) = oneshot::channel();
        std::thread::Builder::new().name("provebox-docker".into()).spawn(move || {
            let _ = report.send(copy(file, &mut channel, &stopped));
        })?;
        Ok(Pump { stop, done })
    }
}

/// Sends `file` as the command reads it. What the command leaves unread stays in the file where
/// that can be done, for whoever shares it with the caller.
fn feed(file: File, channel: &mut Channel, stop: &File) -> io::Result<()> {
    let copy = || {
        let mut source = Source::new(file)?;
        let mut chunk = vec![0; CHUNK];
        loop {
            let mut outstanding = source.peek(&mut chunk, stop)?;
            if outstanding == 0 {
                return Ok(());
            }
            channel.sender.data(&chunk[..outstanding]);
            while outstanding > 0 {
                let Some(Event::Taken(count)) = channel.events.blocking_recv() else {
                    return Ok(());
                };
                let count = count.min(outstanding);
                source.consume(&mut chunk[..count])?;
                outstanding -= count;
            }
        }
    };
    let result = copy();
    channel.sender.say(Kind::End, 0);
    result
}

/// Moves `file` to where the command left its copy.
fn follow(mut file: File, channel: &mut Channel, _: &File) -> io::Result<()> {
    if let Some(Event::Data(bytes)) = channel.events.blocking_recv()
        && let Some(&position) = bytes.first_chunk()
    {
        file.seek(SeekFrom::Start(u64::from_le_bytes(position).min(file.metadata()?.len())))?;
    }
    Ok(())
}

fn drain(file: File, channel: &mut Channel, stop: &File) -> io::Result<()> {
    while let Some(Event::Data(bytes)) = channel.events.blocking_recv() {
        if let Err(error) = files::write_all(&file, &bytes, stop) {
            // The command then sees the same broken pipe.
            channel.sender.say(Kind::Gone, 0);
            return if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) };
        }
        channel.sender.say(Kind::Taken, bytes.len());
    }
    Ok(())
}
