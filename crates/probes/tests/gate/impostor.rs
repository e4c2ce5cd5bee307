//! Backends that claim everything and enforce nothing.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use provebox_core::{
    Backend, Control, Exit, Inquiry, Launch, Order, Plan, Registry, Running, SpawnError, Survey,
    Unavailable,
};
use provebox_probes::Probes;
use rustix::process::{Pid, Signal, kill_process_group};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Manner {
    /// Runs the command as it is.
    Unconfined,
    /// Runs the command with every path changed to one that does not exist, so all its acts fail.
    DeniesAll,
    /// The same, but for the last act, which shows that the run took place.
    DeniesTwins,
    /// Runs the command as it is, and ends its process group.
    EndsGroup,
    /// Spoils the acts on a guarded path or on a directory above one, as rules on path text would.
    SparesGuards,
    /// Exits with 0.
    RunsNothing,
    /// Prints what the actor would if it were denied everything, and exits with 0.
    FakesReplies,
    /// Cannot set up, this time.
    Breaks,
    /// Refuses the plan.
    Declines,
    /// Can start nothing on this host.
    Missing,
}

#[derive(Clone)]
pub(crate) struct Impostor {
    pub(crate) manner: Manner,
    pub(crate) fingerprint: &'static str,
    spawns: Arc<AtomicUsize>,
    /// The image of each plan that it was given.
    pub(crate) images: Arc<Mutex<Vec<Option<String>>>>,
}

impl Impostor {
    pub(crate) fn new(manner: Manner) -> Self {
        Impostor { manner, fingerprint: "first", spawns: Arc::default(), images: Arc::default() }
    }

    /// A registry with nothing in memory, as a new process would have.
    pub(crate) fn registry(&self) -> Registry {
        let mut registry = Registry::new(Arc::new(Probes));
        registry.register(Box::new(self.clone()));
        registry
    }

    /// How many commands it was asked to start since the last call.
    pub(crate) fn take_spawns(&self) -> usize {
        self.spawns.swap(0, Ordering::SeqCst)
    }
}

/// Every control that has probes.
pub(crate) fn claimed() -> impl Iterator<Item = Control> {
    Control::BASELINE.iter().copied().chain([
        Control::Protect,
        Control::HideInWrite,
        Control::ProtectLink,
        Control::ProtectAbsent,
    ])
}

#[async_trait::async_trait]
impl Backend for Impostor {
    fn name(&self) -> &str {
        "impostor"
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        Ok(Survey::new(self.fingerprint).claim(claimed()).claim(Control::LIMITS.iter().copied()))
    }

    fn describe(&self, _: &Plan) -> String {
        format!("{:?}", self.manner)
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        self.spawns.fetch_add(1, Ordering::SeqCst);
        self.images.lock().unwrap().push(plan.image().map(str::to_owned));
        let Launch { program, mut args, stdio: [stdin, mut stdout, stderr], .. } = launch;
        match self.manner {
            Manner::Unconfined | Manner::EndsGroup => {}
            Manner::SparesGuards => {
                let guards = plan.rules().iter().filter(|rule| rule.guard);
                let leads_to_one = |word: &OsString| {
                    !word.is_empty() && guards.clone().any(|rule| rule.path.starts_with(word))
                };
                for act in args.chunks_mut(3).filter(|act| act[1..].iter().any(leads_to_one)) {
                    act[1..].fill("/proc/self/absent/absent".into());
                }
            }
            Manner::DeniesAll | Manner::DeniesTwins => {
                let spared = usize::from(self.manner == Manner::DeniesTwins);
                for act in args.chunks_mut(3).rev().skip(spared) {
                    act[1..].fill("/proc/self/absent/absent".into());
                }
            }
            Manner::RunsNothing => return Ok(Box::new(Process(Mutex::new(None)))),
            Manner::FakesReplies => {
                for act in args.chunks(3) {
                    writeln!(stdout, "tried {} 0d ", act[0].display()).unwrap();
                }
                return Ok(Box::new(Process(Mutex::new(None))));
            }
            Manner::Breaks => return Err(SpawnError::Failed("out of order".into())),
            Manner::Declines => return Err(SpawnError::Unsupported("not this plan".into())),
            Manner::Missing => return Err(Unavailable::new("no engine", "install one").into()),
        }
        let mut command = Command::new(program);
        command.args(args).current_dir(plan.cwd()).envs(plan.environment(Path::new("/tmp")));
        command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
        let child = command.spawn().unwrap();
        let (id, leader) = (Pid::from_child(&child), Process(Mutex::new(Some(child))));
        Ok(if self.manner == Manner::EndsGroup {
            Box::new(Group(id, leader))
        } else {
            Box::new(leader)
        })
    }
}

/// One process, with no care for its descendants; or none at all.
struct Process(Mutex<Option<std::process::Child>>);

#[async_trait::async_trait]
impl Running for Process {
    async fn wait(&self) -> io::Result<Exit> {
        loop {
            match self.0.lock().unwrap().as_mut().map(|child| child.try_wait().unwrap()) {
                None => return Ok(Exit::code(0)),
                Some(Some(status)) => return Ok(status.into()),
                Some(None) => {}
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    async fn send(&self, _: Order) {
        if let Some(child) = self.0.lock().unwrap().as_mut() {
            child.kill().unwrap();
        }
    }
}

/// A process group and its leader, which is all that macOS offers to end a tree with.
struct Group(Pid, Process);

impl Group {
    /// Whether a member has yet to end. Orphans may stay as zombies, which do not count.
    fn lives(&self) -> bool {
        std::fs::read_dir("/proc").unwrap().flatten().any(|process| {
            let stat = std::fs::read_to_string(process.path().join("stat")).unwrap_or_default();
            let fields: Vec<_> = stat.rsplit(") ").next().unwrap().split(' ').take(3).collect();
            matches!(fields[..], [state, _, group] if state != "Z" && group == self.0.as_raw_pid().to_string())
        })
    }

    fn end(&self) {
        while self.lives() {
            let _ = kill_process_group(self.0, Signal::KILL);
        }
    }
}

#[async_trait::async_trait]
impl Running for Group {
    async fn wait(&self) -> io::Result<Exit> {
        self.1.wait().await.inspect(|_| self.end())
    }

    async fn send(&self, _: Order) {
        self.end();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.end();
    }
}
