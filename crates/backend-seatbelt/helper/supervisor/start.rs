//! Running `sandbox-exec`, and telling how far it got.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread::Builder;

use crate::enter::ENTERED;
use crate::sys;
use crate::wire::{self, Message};

/// How much of what `sandbox-exec` printed is passed on.
const QUOTED: usize = 1024;

pub enum Start {
    /// The program is executing.
    Executed,
    /// The sandbox was entered, and this is the report of what failed there.
    Failed(Message),
    /// It was not entered, and this was printed.
    Rejected(Vec<u8>),
}

/// Starts `line`. Its own output comes to the returned pipe and the command's streams travel past
/// it, so neither can be taken for the other.
pub fn spawn(
    line: &[OsString],
    settings: &[Message],
    terminal: Option<&File>,
) -> io::Result<(Child, PipeReader)> {
    let (program, args) = line.split_first().ok_or_else(wire::malformed)?;
    let (output, theirs) = io::pipe()?;
    let mut command = Command::new(program);
    command.args(args).env_clear().current_dir("/");
    // In our group no key could stop it, since nobody in its session could continue that group.
    if terminal.is_some() {
        command.process_group(0);
    }
    let mut child =
        command.stdin(Stdio::piped()).stdout(theirs.try_clone()?).stderr(theirs).spawn()?;
    // The command waits for its settings, so it does not begin in the background.
    terminal.map_or(Ok(()), |terminal| sys::set_foreground(terminal, child.id() as i32))?;
    // A reader sees the end of a stream only when every copy is closed.
    wire::STREAMS.into_iter().for_each(sys::close);
    let bytes: Vec<u8> = settings.iter().flat_map(Message::encode).collect();
    let mut input = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    // A failure here shows as one of the reader's.
    Builder::new().spawn(move || input.write_all(&bytes))?;
    Ok((child, output))
}

/// Waits until the child has executed the program or ended.
pub fn observe(mut output: PipeReader) -> Start {
    let mut bytes = Vec::new();
    if let Err(error) = output.read_to_end(&mut bytes) {
        return Start::Failed(Message::failure(wire::ENTER, &error));
    }
    let Some(at) = bytes.windows(ENTERED.len()).position(|window| window == ENTERED) else {
        bytes.truncate(QUOTED);
        return Start::Rejected(bytes);
    };
    match &bytes[at + ENTERED.len()..] {
        [] => Start::Executed,
        mut rest => Start::Failed(
            Message::read(&mut rest).unwrap_or_else(|error| Message::failure(wire::ENTER, &error)),
        ),
    }
}
