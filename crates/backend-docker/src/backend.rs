//! Surveying the engine, and starting commands.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use provebox_core::text::word;
use provebox_core::{
    Access, Backend, Control, Host, Inquiry, Launch, PerProcess, Plan, Running, SpawnError, Survey,
    Unavailable,
};
use provebox_linux::broker::Support;
use provebox_linux::view;
use tokio::sync::Mutex;

use crate::engine::Engine;
use crate::image::Image;
use crate::render::{paths, render};
use crate::{host, locate, run};

/// An engine is slow to describe itself, so its answer is used for this long.
const FRESH: Duration = Duration::from_secs(10);

const NO_BROKER: &str = "a container has no broker; use a backend that is not docker";

/// The backend named `docker`.
#[derive(Debug, Default)]
pub struct Docker {
    socket: Option<PathBuf>,
    /// Held while asking, so that runs which start together ask once and import once.
    engine: PerProcess<Mutex<Option<(Instant, Engine)>>>,
    /// What the last survey of each image found. Commands run there, and not wherever the name
    /// has come to lead since, because that is what the certificate covers.
    surveyed: PerProcess<std::sync::Mutex<Surveyed>>,
}

type Surveyed = BTreeMap<Option<String>, (Engine, Image)>;

impl Docker {
    /// The backend for the engine that listens at `socket`, whatever the environment says.
    pub fn at(socket: impl Into<PathBuf>) -> Self {
        Docker { socket: Some(socket.into()), ..Docker::default() }
    }

    async fn find(&self, name: Option<&str>) -> Result<(Engine, Image), Unavailable> {
        if provebox_linux::RELAY.is_empty() {
            let target = format!("{}-unknown-linux-musl", std::env::consts::ARCH);
            return Err(Unavailable::new(
                "this build lacks the Linux programs that provebox runs inside a container",
                format!("on x86-64 or AArch64, run `rustup target add {target}` and build afresh"),
            ));
        }
        let sockets = match &self.socket {
            Some(socket) => vec![socket.clone()],
            None => {
                let (home, env) = (std::env::home_dir(), std::env::vars_os().collect());
                locate::candidates(&Host { home, env, ..Host::default() })?
            }
        };
        let mut known = self.engine.get().lock().await;
        let socket = locate::first_open(&sockets).await?;
        let engine = match &*known {
            Some((asked, engine)) if asked.elapsed() < FRESH && engine.socket == socket => engine,
            _ => {
                let engine = Engine::at(socket).await?;
                &known.insert((Instant::now(), engine)).1
            }
        };
        let image = match name {
            Some(name) => Image::named(engine, name).await?,
            None => Image::empty(engine).await?,
        };
        let found = (engine.clone(), image);
        if let Ok(mut surveyed) = self.surveyed.get().lock() {
            surveyed.insert(name.map(str::to_owned), found.clone());
        }
        Ok(found)
    }

    fn surveyed(&self, plan: &Plan) -> Option<(Engine, Image)> {
        self.surveyed.get().lock().ok()?.get(&plan.image().map(str::to_owned)).cloned()
    }
}

#[async_trait]
impl Backend for Docker {
    fn name(&self) -> &str {
        "docker"
    }

    fn runs_images(&self) -> bool {
        true
    }

    async fn survey(&self, inquiry: &Inquiry) -> Result<Survey, Unavailable> {
        let (engine, image) = self.find(inquiry.image.as_deref()).await?;
        let abi = host::landlock_abi(&engine);
        let fingerprint = format!("{} {} {abi}", engine.identity, image.id);
        let mut survey = view::survey(fingerprint, abi, Support::None(NO_BROKER)).lack(
            Control::ProtectLink,
            "an engine cannot mount a link on itself; guard the path that it leads to",
        );
        for (control, is_offered) in [
            (Control::LimitMemory, engine.limits_memory),
            (Control::LimitProcesses, engine.limits_processes),
        ] {
            let why = "the engine has no cgroup for it; a rootless one needs cgroup v2 and systemd";
            let why = format!("{why}. {}", provebox_linux::limits::IF_WAIVED);
            survey = if is_offered { survey.claim([control]) } else { survey.lack(control, why) };
        }
        Ok(survey)
    }

    fn describe(&self, plan: &Plan) -> String {
        let Some((engine, image)) = self.surveyed(plan) else {
            return "no engine has been found".to_owned();
        };
        match render(plan, host::facts(plan, &engine, &image)) {
            Ok(rendering) => rendering.to_string(),
            Err(error) => error.to_string(),
        }
    }

    async fn spawn(&self, plan: &Plan, mut launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        let (engine, image) = match self.surveyed(plan) {
            Some(found) => found,
            None => self.find(plan.image()).await?,
        };
        if cfg!(unix)
            && engine.socket.ancestors().skip(1).any(|dir| plan.access(dir) == Access::Write)
        {
            return Err(SpawnError::Unsupported(format!(
                "the command could replace the engine's socket, {}, for the next run; keep it outside the write grants",
                word(&engine.socket)
            )));
        }
        if cfg!(windows) {
            launch.program = paths::inside(launch.program.as_ref())?.into();
        }
        let rendering = render(plan, host::facts(plan, &engine, &image))?;
        run::start(engine, plan, rendering, launch).await
    }
}
