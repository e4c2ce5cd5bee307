//! An explanation as JSON. Every key is always present.

use std::path::Path;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::{Explanation, kind_name, origin_name};
use crate::Rule;
use crate::hosts::HeldSecret;

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (plan, selection) = (&self.plan, self.selection.as_ref().ok());
        let answers = |answer: &dyn Fn(&Path) -> Value| -> Map<String, Value> {
            self.questions.iter().map(|(typed, real)| (lossy(typed), answer(real))).collect()
        };
        let passed_over = selection.iter().flat_map(|selection| &selection.passed_over);
        let passed_over: Vec<Value> =
            passed_over.map(|it| json!({ "backend": it.backend, "reason": it.reason })).collect();
        let millis = |limit: Option<Duration>| limit.map(|limit| limit.as_secs_f64() * 1e3);
        json!({
            "backend": selection.map(|selection| &selection.backend),
            "reason": self.selection.as_ref().err().map(ToString::to_string),
            "passed_over": passed_over,
            "required": plan.needs.required,
            "waived": plan.needs.waived.difference(&plan.needs.required).collect::<Vec<_>>(),
            "gaps": selection.map_or(&[][..], |selection| &selection.gaps),
            "profile": plan.sandbox.profile.name(),
            "workspace": lossy(&plan.sandbox.workspace),
            "cwd": lossy(&plan.command.cwd),
            "image": plan.image(),
            "rules": plan.sandbox.rules.iter().map(rule).collect::<Vec<_>>(),
            "paths": answers(&|real| json!(plan.rule_for(real).access)),
            "decided_by": answers(&|real| rule(plan.rule_for(real))),
            "network": {
                "mode": plan.sandbox.network.name(),
                "allow_hosts": self.openings.allow_hosts,
                "deny_hosts": self.openings.deny_hosts,
                "allow_http": self.openings.allow_http,
                "allow_ports": plan.allowed_ports(),
                "publish": plan.published_ports(),
                "allow_sockets": plan.allowed_sockets().iter().map(|path| lossy(path)).collect::<Vec<_>>(),
            },
            "secrets": plan.routes().inspection.secrets.iter().map(secret).collect::<Map<_, _>>(),
            "env": self.variables(),
            "limits": {
                "timeout_ms": millis(plan.command.limits.timeout),
                "cpu_time_ms": millis(plan.command.limits.cpu_time),
                "total_cpu_time_ms": millis(plan.command.limits.total_cpu_time),
                "memory": plan.command.limits.memory,
                "address_space": plan.command.limits.address_space,
                "file_size": plan.command.limits.file_size,
                "max_output": plan.command.limits.max_output,
                "keep_output": plan.command.limits.keep_output,
                "processes": plan.command.limits.processes,
            },
            "notes": plan.sandbox.notes,
            "rendering": self.rendering,
        })
        .serialize(serializer)
    }
}

fn rule(rule: &Rule) -> Value {
    json!({
        "path": lossy(&rule.path),
        "access": rule.access,
        "kind": kind_name(rule.kind),
        "guard": rule.guard,
        "origin": origin_name(rule),
        "file": rule.file.as_deref().map(lossy),
    })
}

fn secret(HeldSecret { name, hosts, headers, .. }: &HeldSecret) -> (String, Value) {
    let hosts = Vec::from_iter(hosts.iter().map(ToString::to_string));
    (name.clone(), json!({ "hosts": hosts, "headers": headers }))
}

fn lossy(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
