//! Starting the init before its recipe is known.
//!
//! Executing it and making its namespaces take as long as finding the certificate and rendering the
//! plan. So it is sent the recipe's first phase at once, on another core, and the rest when that is ready.

use std::any::Any;
use std::io;
use std::os::fd::AsFd;

use async_trait::async_trait;
use provebox_core::{HeadStart, Launch, Plan, Running, Scratch, SpawnError};
use rustix::net::SendFlags;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::{Init, control_socket, failed, process};
use crate::{Encoded, Isolate, Recipe};

/// An init that has been sent the first phase of a recipe, and waits for the rest.
struct Early {
    init: Init,
    isolate: Vec<Isolate>,
}

/// Starts an init on the first phase of a recipe. If that fails, so will [`launch`], with the reason.
pub fn head_start(isolate: Vec<Isolate>) -> Option<Box<dyn HeadStart>> {
    Some(Box::new(Early::start(isolate).ok()?))
}

/// Starts `command` under `recipe`, which enforces `plan`. `scratch` is removed once the tree is gone.
pub async fn launch(
    plan: &Plan,
    recipe: &Recipe,
    command: Launch,
    scratch: Option<Scratch>,
) -> Result<Box<dyn Running>, SpawnError> {
    let Launch { program, args, stdio, denials, head_start, .. } = command;
    let early = head_start.and_then(|any| (any as Box<dyn Any>).downcast::<Early>().ok());
    let mut init = match early.filter(|early| early.isolate == recipe.isolate) {
        Some(early) => early.init,
        None => Early::start(recipe.isolate.clone())?.init,
    };
    init.own(scratch);
    let mut encoded = Encoded::rest(recipe, &program, &args);
    let [stdin, stdout, stderr] = stdio.each_ref().map(AsFd::as_fd);
    // Any process of this user's can keep descriptors from being sent, but not from being inherited.
    if init.send_with(&[stdin, stdout, stderr], &encoded.bytes).await.is_err() {
        let scratch = init.own(None);
        init.finish().await;
        let (control, theirs) = control_socket().map_err(failed)?;
        init = Init::new(control, process::spawn_init(&[stdin, stdout, stderr, theirs.as_fd()])?);
        drop(theirs);
        encoded = Encoded::new(recipe, &program, &args);
        init.own(scratch);
        let _ = init.write(&encoded.bytes).await;
    }
    drop(stdio);
    init.start(plan, recipe, encoded, denials, failed).await
}

impl Early {
    fn start(isolate: Vec<Isolate>) -> Result<Self, SpawnError> {
        let (control, theirs) = control_socket().map_err(failed)?;
        // The socket also stands in for the streams, which keeps their numbers taken.
        let process = process::spawn_init(&[theirs.as_fd(); 4])?;
        let pid = process.id();
        let init = Init::new(control, process);
        pid.map_or(Ok(()), send_away).map_err(failed)?;
        // An empty socket has room for it. If this fails the init has ended, which shows later.
        let bytes = Encoded::opening(&isolate, true).bytes;
        let _ = rustix::net::send(&init.control, &bytes, SendFlags::NOSIGNAL);
        Ok(Early { init, isolate })
    }
}

#[async_trait]
impl HeadStart for Early {
    async fn abandon(self: Box<Self>) {
        self.init.finish().await;
    }
}

/// Like the function of this name in the init's `isolate`.
fn send_away(child: Pid) -> io::Result<()> {
    let Ok(allowed) = sched_getaffinity(None) else { return Ok(()) };
    let (mut others, mut all) = (allowed, CpuSet::new());
    others.unset(sched_getcpu());
    if sched_setaffinity(Some(child), &others).is_err() {
        return Ok(());
    }
    (0..CpuSet::MAX_CPU).for_each(|core| all.set(core));
    sched_setaffinity(Some(child), &all)?;
    if sched_getaffinity(Some(child))? != allowed {
        sched_setaffinity(Some(child), &allowed)?;
    }
    Ok(())
}
