//! `provebox import`.

use std::path::PathBuf;

use provebox::import;

use crate::print;
use crate::report::Audience;

const AFTER_HELP: &str = "\
The result never allows more than the original. What it leaves out is listed in its first lines; a
restriction that provebox cannot express is an error. Run this in the project's directory.

Examples:
  provebox import srt ~/.srt-settings.json > policy.toml
  provebox import codex ~/.codex/config.toml > policy.toml
  provebox import claude-code .claude/settings.json > policy.toml";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// Whose policy it is
    tool: Tool,
    /// That tool's settings
    file: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tool {
    /// sandbox-runtime's JSON, usually ~/.srt-settings.json
    Srt,
    /// Codex's TOML, usually ~/.codex/config.toml
    Codex,
    /// Claude Code's JSON, usually .claude/settings.json
    ClaudeCode,
}

pub(crate) fn main(Args { tool, file }: Args) -> u8 {
    let imported = match tool {
        Tool::Srt => import::srt(file),
        Tool::Codex => import::codex(file),
        Tool::ClaudeCode => import::claude_code(file),
    };
    match imported {
        Ok(policy) => print::status_after(print::text(&policy.to_string()), 0),
        Err(error) => Audience::default().tell(&error.into()),
    }
}
