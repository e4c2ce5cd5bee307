//! The `run` tool.

use std::time::Duration;

use provebox::{Flag, Outcome, Session, Status};

use super::arguments::Arguments;
use super::diff::History;
use super::{Reply, text};

/// `longest` is the timeout that no call may exceed.
pub(super) async fn run(
    session: &Session,
    arguments: &Arguments,
    longest: Option<Duration>,
    history: &History,
) -> Reply {
    let mut command = session.command("/bin/sh");
    command.args(["-c", arguments.text("command")]);
    if !arguments.text("cwd").is_empty() {
        command.current_dir(arguments.path("cwd")?);
    }
    let mut timeout = session.plan().limits().timeout;
    if let Some(seconds) = arguments.number("timeout") {
        let asked = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        if let Some(longest) = longest.filter(|&longest| asked > longest) {
            return Err(format!(
                "nothing ran: `timeout` can be at most {} seconds, which only the user can raise, \
                 with {}",
                longest.as_secs_f64(),
                Flag::Timeout
            ));
        }
        command.timeout(asked);
        timeout = Some(asked);
    }
    // `output` gives the command no input and captures what it prints, so it never has our streams.
    let outcome = command.output().await;
    let changes = outcome.changes.as_ref().and_then(|it| history.note(it));
    let reply = describe(&outcome, changes, longest.is_none() || timeout < longest);
    if outcome.success() { Ok(reply) } else { Err(reply) }
}

/// The output comes last, so that a command cannot print what reads as our own first lines.
fn describe(outcome: &Outcome, changes: Option<String>, can_ask_for_longer: bool) -> String {
    let mut lines = vec![status(outcome)];
    lines.extend(outcome.reason.as_ref().map(|reason| format!("reason: {}", text::shown(reason))));
    if outcome.status == Status::Timeout {
        let longer = if can_ask_for_longer { "give a longer `timeout`, or " } else { "" };
        lines.push(format!("If it needs more time, {longer}run it in the background with `&`."));
    }
    lines.extend(changes);
    lines.extend(text::denials(&outcome.denials));
    for (name, bytes) in [("stdout", &outcome.stdout), ("stderr", &outcome.stderr)] {
        if !bytes.is_empty() {
            let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
            lines.push(format!("{name}:\n{}", String::from_utf8_lossy(bytes)));
        }
    }
    lines.join("\n")
}

/// The status by the name that it has in JSON, and how the shell ended if it did so by itself.
fn status(outcome: &Outcome) -> String {
    let name = serde_json::to_value(outcome.status).expect("it is a plain name");
    let name = name.as_str().unwrap_or_default();
    let is_own_end = matches!(outcome.status, Status::Ok | Status::Nonzero | Status::Blocked);
    match (outcome.exit_code, outcome.signal) {
        (Some(code), _) if is_own_end => format!("status: {name} (exit code {code})"),
        (_, Some(signal)) if is_own_end => format!("status: {name} (signal {signal})"),
        _ => format!("status: {name}"),
    }
}
