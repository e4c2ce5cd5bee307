//! A rendering as the body of the engine's `create` call.

use std::collections::HashMap;
use std::path::Path;

use bollard::models::{
    self, ContainerCreateBody, DeviceMapping, HealthConfig, HostConfig, HostConfigLogConfig,
    MountType,
};
use provebox_core::{Network, SpawnError};

use super::paths::{outside, text};
use super::{Mount, OWN, Rendering, podman};
use crate::engine::{STAGE_LABEL, USER_LABEL};

/// The relay and the init.
const OWN_PROCESSES: u64 = 2;
/// The kernel takes no larger count, and an engine's arithmetic no larger size.
const MOST_PROCESSES: u64 = 1 << 22;
const MOST_MEMORY: u64 = 1 << 60;

/// What differs between two runs of one rendering.
pub(crate) struct Particulars<'a> {
    /// The stage's path on the host.
    pub(crate) stage: &'a Path,
    /// The caller's user id on the host.
    pub(crate) owner: u32,
    /// The relay's letter for each standard stream.
    pub(crate) streams: [u8; 3],
    pub(crate) umask: u32,
}

impl Rendering {
    /// Anyone who may use the engine can read this, so it holds nothing of the command's.
    pub(crate) fn spec(&self, run: &Particulars<'_>) -> Result<ContainerCreateBody, SpawnError> {
        let (mut binds, mut temps, mut devices) = (Vec::new(), HashMap::new(), Vec::new());
        for (path, mount) in &self.layout.mounts {
            let target = text(path)?.to_owned();
            let (source, writable) = match mount {
                Mount::Host { writable } if self.facts.drive_letters => {
                    (outside(&target), writable)
                }
                Mount::Host { writable } => (target.clone(), writable),
                Mount::Staged { name, writable } => (text(&run.stage.join(name))?.into(), writable),
                Mount::Alias(source) => (text(source)?.into(), &false),
                Mount::Temp => {
                    let size =
                        self.temp_size.map(|bytes| format!(",size={bytes}")).unwrap_or_default();
                    temps.insert(target, format!("rw,exec,nosuid,nodev,mode=1777{size}"));
                    continue;
                }
                Mount::Device => {
                    devices.push(DeviceMapping {
                        path_on_host: Some(target.clone()),
                        path_in_container: Some(target),
                        cgroup_permissions: Some("rw".into()),
                    });
                    continue;
                }
            };
            // Unlike `Binds`, on Docker this needs no quoting, and never creates a missing source.
            binds.push(models::Mount {
                typ: Some(MountType::BIND),
                source: Some(source),
                target: Some(target),
                read_only: Some(!writable),
                ..Default::default()
            });
        }
        let (user, is_closed) = (&self.facts.user, self.network != Network::Open);
        let memory = self.facts.memory.map(|bytes| bytes.min(MOST_MEMORY) as i64);
        let processes = self.facts.processes.map(|count| count.saturating_add(OWN_PROCESSES));
        let mut host_config = HostConfig {
            memory,
            // That is memory and swap together.
            memory_swap: memory,
            pids_limit: processes.map(|count| count.min(MOST_PROCESSES) as i64),
            mounts: Some(binds),
            tmpfs: Some(temps),
            devices: Some(devices),
            readonly_rootfs: Some(true),
            readonly_paths: Some(self.sealed.clone()),
            cap_drop: Some(vec!["ALL".into()]),
            // SELinux would deny the mounts, and the cure for that relabels the user's files.
            security_opt: Some(vec!["no-new-privileges".into(), "label=disable".into()]),
            group_add: Some(user.groups.iter().map(u32::to_string).collect()),
            userns_mode: Some("host".into()),
            ipc_mode: Some("private".into()),
            network_mode: Some(if is_closed { "none" } else { "host" }.into()),
            init: Some(false),
            auto_remove: Some(true),
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            ..Default::default()
        };
        if self.facts.is_podman {
            podman::adapt(&mut host_config)?;
        }
        let streams = run.streams.into_iter().map(char::from).collect();
        let mut relay = vec![
            format!("{OWN}/relay"),
            format!("{OWN}/init"),
            streams,
            format!("{:o}", run.umask),
        ];
        if !self.routes.is_empty() {
            relay.push("--".to_owned());
            relay.extend(provebox_egress::ports_inside(&self.routes).iter().map(u16::to_string));
        }
        let labels = [(USER_LABEL, run.owner.to_string()), (STAGE_LABEL, text(run.stage)?.into())];
        Ok(ContainerCreateBody {
            image: Some(self.facts.image.id.clone()),
            entrypoint: Some(relay),
            user: Some(format!("{}:{}", user.uid, user.gid)),
            working_dir: Some("/".into()),
            labels: Some(labels.map(|(name, value)| (name.to_owned(), value)).into()),
            // An image's check would run beside the init, and so outside its rules.
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            // The host's /etc serves then, and the engine skips the slowest part of starting.
            network_disabled: Some(is_closed && self.facts.image.is_empty),
            hostname: self
                .facts
                .hostname
                .clone()
                .filter(|_| is_closed && self.facts.image.is_empty),
            // Stdin closes when we detach or die, and the relay then ends the container.
            open_stdin: Some(true),
            stdin_once: Some(true),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            host_config: Some(host_config),
            ..Default::default()
        })
    }
}
