//! The settings of Claude Code: sandbox-runtime's under `sandbox`, and the rules on files and hosts
//! among its `permissions`.

use provebox_core::text::show;
use provebox_core::{Error, Host, PolicyText, Source};
use serde_json::Value;

use super::files::Target;
use super::srt::{self, Implied};
use super::{Node, Output, node};

/// Settings of when it asks and of what it runs outside its sandbox. provebox runs nothing outside.
const IDLE: &[&str] = &[
    "allowUnsandboxedCommands",
    "autoAllowBashIfSandboxed",
    "enabled",
    "enabledPlatforms",
    "excludedCommands",
    "failIfUnavailable",
];
/// The lists among the permissions. The other keys there say when it asks.
const LISTS: &[&str] = &["additionalDirectories", "allow", "ask", "deny"];
/// A command that could write these could loosen its next sandbox.
const SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

pub(crate) fn import(source: &Source, host: &Host) -> Result<PolicyText, Error> {
    let value = node::json(source)?;
    let top = Node::top(source, &value);
    let (sandbox, permissions) = (top.get("sandbox"), top.get("permissions"));
    top.entries()?;
    sandbox.only(&[srt::SECTIONS, srt::IDLE, IDLE])?;
    let mut out = Output::new("Claude Code", source);
    if sandbox.get("excludedCommands").is_set() {
        out.leave_out(&sandbox.get("excludedCommands"), "every command is confined");
    }
    if let Some((_, rule)) =
        permissions.entries()?.iter().find(|(key, it)| key.starts_with("blockReads") && it.is_set())
    {
        return Err(rule.inexpressible("to read only what is granted, use the profile `hermetic`"));
    }

    permissions.only_among(Value::is_array, &[LISTS])?;

    // In the user's own settings, a path from the project's top starts at their directory instead.
    let own = host.home.as_ref().map(|home| provebox_core::follow(&home.join(".claude")));
    let file = provebox_core::follow(&host.cwd.clone().unwrap_or_default().join(&source.name));
    let top_dir = if file.parent() == own.as_deref() { "~/.claude" } else { "." };
    let mut implied = Implied { base: top_dir, ..Implied::default() };
    implied.writes.push(Target::literal(".", &top).because("the project is always writable"));
    implied
        .guards
        .extend(SETTINGS.map(|it| Target::literal(it, &top).because("they configure its sandbox")));
    for dir in permissions.get("additionalDirectories").items()? {
        implied.writes.push(Target::literal(dir.text()?, &dir));
    }
    let mut others = 0;
    for (list, is_denial) in [("allow", false), ("deny", true)] {
        for rule in permissions.get(list).items()? {
            let text = rule.text()?.trim();
            let parts = text.strip_suffix(')').and_then(|it| it.split_once('('));
            let is_ours =
                ["Edit", "Read", "WebFetch", "Write"].iter().any(|it| text.starts_with(it));
            if is_denial && is_ours && parts.is_none() && text.contains(['(', ')']) {
                return Err(rule.error(format_args!("`{}` lacks a bracket; add it", show(text))));
            }
            let (tool, subject) = parts.unwrap_or_default();
            let domain = subject.strip_prefix("domain:").filter(|_| tool == "WebFetch");
            match (tool, domain, is_denial) {
                (_, Some(host), false) => implied.allowed.push((host.into(), rule.clone())),
                (_, Some(host), true) => implied.denied.push((host.into(), rule.clone())),
                ("Read", _, true) => implied.hidden.extend(places(subject, top_dir, &rule)?),
                ("Edit" | "Write", _, true) => {
                    implied.protected.extend(places(subject, top_dir, &rule)?)
                }
                ("Edit", _, false) => {
                    implied.writes.extend(places(subject, top_dir, &rule)?.into_iter().take(1))
                }
                _ => others += usize::from(is_denial),
            }
        }
    }
    if others > 0 {
        out.0.comment(&format!("Rules in permissions.deny that are about tools and not files or hosts ({others}) do not apply here."));
    }
    srt::sections(&sandbox, implied, host, out)
}

/// What the path of a rule stands for. As in `.gitignore`, a bare name is one at any depth.
fn places<'a>(path: &str, top: &str, from: &Node<'a>) -> Result<Vec<Target<'a>>, Error> {
    let path = path.trim();
    let spellings = match path.strip_prefix('/') {
        _ if path.is_empty() => return Err(from.error("a rule names no path")),
        Some(absolute) if absolute.starts_with('/') => vec![absolute.to_owned()],
        Some(rest) => vec![format!("{top}/{rest}")],
        None if path.trim_end_matches('/').contains('/') || ["~", ".", "**"].contains(&path) => {
            vec![path.to_owned()]
        }
        None => vec![path.to_owned(), format!("**/{}", path.trim_end_matches('/'))],
    };
    spellings
        .iter()
        .map(|it| {
            srt::pattern(it.strip_prefix("./").filter(|it| it.starts_with('*')).unwrap_or(it), from)
        })
        .collect()
}
