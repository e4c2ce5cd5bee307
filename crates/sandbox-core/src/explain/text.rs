//! An explanation for a person.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use super::{Explanation, access_name, origin_name};
use crate::text::{show, word};
use crate::units::format_size;
use crate::{Access, FileKind, Origin, Rule};

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let answers = self.questions.iter().map(|(typed, real)| {
            let rule = self.plan.rule_for(real);
            let via = if typed == real { String::new() } else { format!(", is {}", show(real)) };
            format!(
                "{:5}  {}{via}\n       by the {} rule for {}",
                access_name(rule.access),
                show(typed),
                origin_name(rule),
                describe(rule),
            )
        });
        answers.into_iter().try_for_each(|answer| writeln!(f, "{answer}\n"))?;
        self.summary(f)?;
        section(f, "Rules, of which the deepest decides", tree(&self.plan.sandbox.rules))?;
        section(f, "Notes", self.plan.sandbox.notes.iter().cloned())?;
        if let (Ok(selection), Some(rendering)) = (&self.selection, &self.rendering) {
            let title = format!("As {} enforces it", selection.backend);
            section(f, &title, rendering.lines().map(show))?;
        }
        // Last, where a terminal leaves it in sight.
        section(f, "Refused", self.selection.as_ref().err().map(ToString::to_string).into_iter())
    }
}

impl Explanation {
    fn summary(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plan = &self.plan;
        match &self.selection {
            Err(_) => field(f, "Backend", ["none; the reason is at the end"])?,
            Ok(selection) => {
                field(f, "Backend", [&selection.backend])?;
                for it in &selection.passed_over {
                    field(f, "Passed over", [format!("{}: {}", it.backend, it.reason)])?;
                }
                for gap in &selection.gaps {
                    field(f, "Gap", [format!("{}: {}", gap.control, gap.detail)])?;
                }
            }
        }
        field(f, "Requires", &plan.needs.required)?;
        field(f, "Waived", plan.needs.waived.difference(&plan.needs.required))?;
        field(f, "Profile", [plan.sandbox.profile.name()])?;
        field(f, "Image", plan.image().map(show))?;
        field(f, "Workspace", [show(&plan.sandbox.workspace)])?;
        field(
            f,
            "Starts in",
            (plan.command.cwd != plan.sandbox.workspace).then(|| show(&plan.command.cwd)),
        )?;
        field(f, "Network", [plan.sandbox.network.name()])?;
        field(f, "Hosts", self.openings.allow_hosts.iter().map(show))?;
        field(f, "Not hosts", self.openings.deny_hosts.iter().map(show))?;
        field(f, "Requests", self.openings.allow_http.iter().map(word))?;
        for secret in &plan.routes().inspection.secrets {
            field(f, "Secret", secret.hosts.iter().map(|host| format!("{}@{host}", secret.name)))?;
        }
        field(f, "Ports", plan.allowed_ports())?;
        field(f, "Publishes", plan.published_ports())?;
        field(f, "Sockets", plan.allowed_sockets().iter().map(show))?;
        let time = |limit| humantime::format_duration(limit).to_string();
        let limits = [
            ("timeout", plan.command.limits.timeout.map(time)),
            ("CPU time", plan.command.limits.cpu_time.map(time)),
            ("total CPU time", plan.command.limits.total_cpu_time.map(time)),
            ("memory", plan.command.limits.memory.map(format_size)),
            ("address space", plan.command.limits.address_space.map(format_size)),
            ("file size", plan.command.limits.file_size.map(format_size)),
            ("output", plan.command.limits.max_output.map(format_size)),
            ("kept output", plan.command.limits.keep_output.map(format_size)),
            ("processes", plan.command.limits.processes.map(|count| count.to_string())),
        ];
        field(
            f,
            "Limits",
            limits.into_iter().filter_map(|(name, n)| Some(format!("{name} {}", n?))),
        )?;
        field(f, "Variables", self.variables())
    }
}

/// A line of the summary, unless it has no values.
fn field(
    f: &mut Formatter<'_>,
    name: &str,
    values: impl IntoIterator<Item = impl Display>,
) -> fmt::Result {
    let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
    for (index, line) in values.join(", ").lines().enumerate() {
        writeln!(f, "{:13}{line}", if index == 0 { name } else { "" })?;
    }
    Ok(())
}

fn section(f: &mut Formatter<'_>, title: &str, items: impl Iterator<Item = String>) -> fmt::Result {
    for (index, item) in items.enumerate() {
        if index == 0 {
            writeln!(f, "\n{title}:")?;
        }
        item.lines().try_for_each(|line| writeln!(f, "  {line}"))?;
    }
    Ok(())
}

/// Each rule, indented beneath the one that it overrides.
fn tree(rules: &[Rule]) -> impl Iterator<Item = String> {
    let mut above: Vec<&Path> = Vec::new();
    rules.iter().map(move |rule| {
        above.retain(|dir| rule.path.starts_with(dir));
        let indent = "  ".repeat(above.len());
        above.push(&rule.path);
        let (access, origin) = (access_name(rule.access), origin_name(rule));
        format!("{access:5}  {origin:10}  {indent}{}", describe(rule))
    })
}

fn describe(rule: &Rule) -> String {
    let is_private = rule.origin == Origin::System && rule.access == Access::None;
    let remarks = [
        rule.guard.then(|| "guarded".to_owned()),
        (rule.kind == FileKind::Absent).then(|| "absent".to_owned()),
        (rule.kind == FileKind::Link).then(|| "a link".to_owned()),
        is_private.then(|| "the host's; the run may get its own".to_owned()),
        rule.file.as_deref().map(|file| format!("in {}", show(file))),
    ];
    match remarks.into_iter().flatten().collect::<Vec<_>>().join(", ") {
        remarks if remarks.is_empty() => show(&rule.path),
        remarks => format!("{}  ({remarks})", show(&rule.path)),
    }
}
