//! `provebox completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, print};

const AFTER_HELP: &str = "\
Examples:
  provebox completions bash > ~/.local/share/bash-completion/completions/provebox
  provebox completions zsh > ~/.zfunc/_provebox
  provebox completions fish > ~/.config/fish/completions/provebox.fish";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub(crate) fn main(Args { shell }: Args) -> u8 {
    // The generator panics if a write fails, so it does not get stdout.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "provebox", &mut script);
    print::status_after(print::text(&String::from_utf8_lossy(&script)), 0)
}
