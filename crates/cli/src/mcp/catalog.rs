//! What the model is told in advance: the tools, and what the sandbox allows.

use std::time::Duration;

use provebox::backend::Origin;
use provebox::{Access, Network, Plan, Session};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

use super::files::{PAGE_BYTES, PAGE_ENTRIES};
use super::text::{ONLY_THE_USER, shown};

pub(super) const RUN: &str = "run";
pub(super) const READ_FILE: &str = "read_file";
pub(super) const WRITE_FILE: &str = "write_file";
pub(super) const LIST_FILES: &str = "list_files";
pub(super) const DIFF: &str = "diff";

/// The most paths that one sentence names.
const NAMED: usize = 8;

pub(super) fn instructions(session: &Session) -> String {
    format!(
        "These tools work inside one sandbox, and share its temp files and background processes. \
         {} When the sandbox denies something, the reply says what would allow it. {ONLY_THE_USER}",
        sandbox(session)
    )
}

/// The tools. `longest` is the timeout that no call may exceed.
pub(super) fn tools(session: &Session, longest: Option<Duration>) -> Vec<Tool> {
    let plan = session.plan();
    let seconds = plan.limits().timeout.unwrap_or_default().as_secs_f64();
    let bound = if longest.is_some() { "The default and the most" } else { "The default" };
    let timeout = format!("Seconds until the command is ended. {bound} is {seconds}.");
    let start = format!("absolute or relative to {}", shown(plan.cwd()));
    let file = format!("The file, {start}");
    let directory = format!("The directory, {start}, which is the default");
    // Some clients do not show the server's instructions, so this describes the sandbox again.
    let run = format!(
        "Run a shell command in the sandbox. The reply has its status, what the sandbox denied, and \
         up to {} bytes each of stdout and stderr, from their start and end. It has no input. Each \
         call has a new shell, so `cd` and `export` do not last, but temp files and background \
         processes do: start a server with `COMMAND >\"$TMPDIR/log\" 2>&1 &`. {}",
        plan.limits().keep_output.unwrap_or_default(),
        sandbox(session)
    );
    let read = format!(
        "Read a text file as the sandbox sees it. A reply has up to {PAGE_BYTES} bytes, and gives \
         the offset of the rest."
    );
    let write = "Make or replace a text file in the sandbox, with any directories that lead to it.";
    let list = format!(
        "List one directory as the sandbox sees it, sorted by name. A reply has up to \
         {PAGE_ENTRIES} entries, and gives the offset of the rest."
    );
    let offset = |about| ("offset", "integer", about);
    let reads = || ToolAnnotations::new().read_only(true).open_world(false);
    let is_offline = plan.network() == Network::None && plan.routes().is_empty();
    vec![
        Tool::new(
            RUN,
            run,
            schema(
                &[("command", "string", "A command line or a script for /bin/sh")],
                &[("cwd", "string", &directory), ("timeout", "number", &timeout)],
            ),
        )
        .annotate(ToolAnnotations::new().open_world(!is_offline)),
        Tool::new(
            READ_FILE,
            read,
            schema(&[("path", "string", &file)], &[offset("How many bytes to skip")]),
        )
        .annotate(reads()),
        Tool::new(
            WRITE_FILE,
            write,
            schema(&[("path", "string", &file), ("content", "string", "Its whole text")], &[]),
        )
        .annotate(ToolAnnotations::new().idempotent(true).open_world(false)),
        Tool::new(
            LIST_FILES,
            list,
            schema(&[], &[("path", "string", &directory), offset("How many entries to skip")]),
        )
        .annotate(reads()),
        Tool::new(
            DIFF,
            "Show what one call changed in the workspace, as a patch, if the user has turned checkpoints \
             on. Only the user can undo a call.",
            schema(
                &[],
                &[
                    ("checkpoint", "string", "From that call's reply. The default is the last call that changed something."),
                    ("path", "string", "Only what is at or beneath this"),
                    offset("How many bytes to skip"),
                ],
            ),
        )
        .annotate(reads()),
    ]
}

/// An argument's name, its JSON type and its description.
type Property<'a> = (&'a str, &'a str, &'a str);

fn schema(required: &[Property<'_>], optional: &[Property<'_>]) -> JsonObject {
    let property = |&(name, kind, about): &Property<'_>| {
        (name.to_owned(), json!({"type": kind, "description": about}))
    };
    JsonObject::from_iter([
        ("type".into(), "object".into()),
        (
            "properties".into(),
            Value::Object(required.iter().chain(optional).map(property).collect()),
        ),
        ("required".into(), required.iter().map(|(name, ..)| *name).collect()),
        ("additionalProperties".into(), false.into()),
    ])
}

/// What the sandbox allows, in a few sentences.
fn sandbox(session: &Session) -> String {
    let plan = session.plan();
    // A container shows only what is granted, even where the policy would let it show more.
    let reads = if plan.rule_for("/").access == Access::None || session.backend() == "docker" {
        format!("the system's programs{}; nothing else", grants(plan, Access::Read))
    } else {
        "the host's files, less credentials and what the user has hidden".to_owned()
    };
    let mode = match plan.network() {
        Network::Open => "open",
        Network::Loopback => "the host's loopback",
        _ => "servers started in the sandbox",
    };
    let routes = Some(plan.routes()).filter(|routes| !routes.is_empty());
    let routes =
        routes.map(|routes| format!("; {}", shown(routes.to_string()))).unwrap_or_default();
    let rest = if plan.network() == Network::Open { "" } else { "; nothing else" };
    format!(
        "The workspace is {}. Writable: $TMPDIR{}. Also readable: {reads}. Network: \
         {mode}{routes}{rest}.",
        shown(plan.workspace()),
        grants(plan, Access::Write),
    )
}

/// The paths that the user has granted with `access`, each after a comma.
fn grants(plan: &Plan, access: Access) -> String {
    let rules = plan.rules().iter().filter(|rule| rule.access == access && !rule.guard);
    let mut rules = rules.filter(|rule| matches!(rule.origin, Origin::Workspace | Origin::User));
    let named: String =
        rules.by_ref().take(NAMED).map(|rule| format!(", {}", shown(&rule.path))).collect();
    match rules.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
