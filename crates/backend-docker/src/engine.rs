//! An engine: what it is, and the life of containers on it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bollard::container::AttachContainerResults;
use bollard::errors::Error;
use bollard::models::ContainerCreateBody;
use bollard::query_parameters::{
    AttachContainerOptions, EventsOptions, ListContainersOptions, RemoveContainerOptions,
    WaitContainerOptions,
};
use futures_util::StreamExt;
use provebox_core::text::{show, word};
use provebox_core::{Scratch, Unavailable};
use tokio::time::timeout;

use crate::host;

/// The label that holds the id of the user who made a container.
pub(crate) const USER_LABEL: &str = "provebox.user";
/// The label that holds the path of its stage, which is locked while its run lasts.
pub(crate) const STAGE_LABEL: &str = "provebox.stage";
/// How long the engine may take to answer.
const PATIENCE: Duration = Duration::from_secs(40);

/// An engine that has answered.
#[derive(Clone, Debug)]
pub(crate) struct Engine {
    pub(crate) api: bollard::Docker,
    pub(crate) socket: PathBuf,
    pub(crate) is_podman: bool,
    /// Whether its containers' root is the user who started it.
    pub(crate) is_rootless: bool,
    /// Whether it runs on our kernel, and not in a virtual machine.
    pub(crate) is_native: bool,
    pub(crate) limits_memory: bool,
    pub(crate) limits_processes: bool,
    /// It changes when the engine's way of confining may have.
    pub(crate) identity: String,
}

impl Engine {
    pub(crate) async fn at(socket: &Path) -> Result<Self, Unavailable> {
        let broken = |why: String| {
            let cause = format!("the engine at {} does not work ({why})", word(socket));
            Unavailable::new(cause, "restart it, or name another in DOCKER_HOST")
        };
        let (address, version) = (socket.to_string_lossy(), bollard::API_DEFAULT_VERSION);
        let api = bollard::Docker::connect_with_socket(&address, PATIENCE.as_secs(), version)
            .map_err(|error| broken(message(&error)))?;
        let (info, parts) = tokio::try_join!(answer(api.info()), answer(api.version()))
            .map_err(|error| broken(message(&error)))?;
        let is_podman = parts.components.iter().flatten().any(|part| part.name.contains("Podman"));

        let (os, arch) = (info.os_type.unwrap_or_default(), info.architecture.unwrap_or_default());
        let ours = std::env::consts::ARCH;
        if os != "linux" || arch.replace("amd64", "x86_64").replace("arm64", "aarch64") != ours {
            return Err(Unavailable::new(
                format!("the engine runs containers for {} on {}", word(os), word(arch)),
                format!("switch it to Linux containers on {ours}"),
            ));
        }
        let options = info.security_options.unwrap_or_default();
        let kernel = info.kernel_version;
        let runtime = (info.default_runtime, info.runc_commit.and_then(|commit| commit.id));
        let identity = (socket, info.server_version, &kernel, info.driver, runtime, &options);
        // Under WSL, Docker Desktop shares the kernel but not the mounts.
        let is_desktop = info.operating_system.is_some_and(|name| name.contains("Docker Desktop"));
        Ok(Engine {
            api,
            socket: socket.into(),
            is_podman,
            is_rootless: options.iter().any(|option| option.contains("name=rootless")),
            is_native: kernel.is_some() && kernel == host::kernel() && !is_desktop,
            limits_memory: info.memory_limit == Some(true),
            limits_processes: info.pids_limit == Some(true),
            identity: format!("{identity:?}"),
        })
    }

    /// Makes a container, and returns its id.
    pub(crate) async fn create(&self, spec: ContainerCreateBody) -> Result<String, Error> {
        Ok(answer(self.api.create_container(None, spec)).await?.id)
    }

    /// Attaches first, so that none of its output is missed.
    pub(crate) async fn start(&self, id: &str) -> Result<AttachContainerResults, Error> {
        let options = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            logs: false,
            // Podman would otherwise look for its key sequence in our frames.
            detach_keys: Some(String::new()),
        };
        let attachment = answer(self.api.attach_container(id, Some(options))).await?;
        answer(self.api.start_container(id, None)).await?;
        Ok(attachment)
    }

    /// Calls `ran_out` whenever the container runs out of memory, until it is removed.
    pub(crate) async fn watch_memory(&self, id: &str, ran_out: impl Fn()) {
        let filters = HashMap::from([("container".into(), vec![id.to_owned()])]);
        // Past events too, since the container may start before we are heard.
        let options =
            EventsOptions { since: Some("1".into()), until: None, filters: Some(filters) };
        let mut events = self.api.events(Some(options));
        while let Some(Ok(event)) = events.next().await {
            match event.action.as_deref() {
                Some("oom") => ran_out(),
                Some("destroy" | "remove") => break,
                _ => {}
            }
        }
    }

    /// Kills and removes a container, and returns once it is gone.
    pub(crate) async fn remove(&self, id: &str) -> Result<(), Error> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        let mut result = answer(self.api.remove_container(id, Some(options))).await;
        // The engine is removing it already.
        if result.as_ref().is_err_and(|error| status(error) == Some(409)) {
            let options = WaitContainerOptions { condition: "removed".into() };
            let mut waiting = self.api.wait_container(id, Some(options));
            result = answer(async { waiting.next().await.transpose().map(drop) }).await;
        }
        match result {
            // That is how bollard reports an exit status other than 0.
            Err(Error::DockerContainerWaitError { error, .. }) if error.is_empty() => Ok(()),
            Err(error) if status(&error) == Some(404) => Ok(()),
            result => result,
        }
    }

    /// Removes the containers that this user's killed callers left. One that was running has
    /// ended by itself, since its attachment closed.
    pub(crate) async fn sweep(&self) {
        let filters = HashMap::from([
            ("label".into(), vec![format!("{USER_LABEL}={}", host::user().uid)]),
            ("status".into(), vec!["created".into(), "exited".into()]),
        ]);
        let options =
            ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
        for found in answer(self.api.list_containers(Some(options))).await.unwrap_or_default() {
            let stage = found.labels.as_ref().and_then(|labels| labels.get(STAGE_LABEL));
            if let (Some(id), Some(stage)) = (&found.id, stage)
                && Scratch::is_abandoned(Path::new(stage))
            {
                // A failure leaves it for the next run.
                let _ = self.remove(id).await;
            }
        }
    }
}

/// bollard's own timeout does not cover the body of a response.
pub(crate) async fn answer<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(PATIENCE, call).await.unwrap_or(Err(Error::RequestTimeoutError))
}

pub(crate) fn status(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

/// What went wrong, in the engine's words if it had any.
pub(crate) fn message(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } => show(message.trim()),
        Error::RequestTimeoutError => format!("no answer in {}s", PATIENCE.as_secs()),
        error => {
            let error: &dyn std::error::Error = error;
            let causes = std::iter::successors(Some(error), |error| error.source());
            show(causes.last().unwrap_or(error).to_string())
        }
    }
}
