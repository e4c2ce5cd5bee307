//! A backend as another project would write it, with nothing but provebox's public API.
//!
//! It confines files with the `landlock` crate, the network with `seccompiler`, and drops
//! capabilities with `caps`. So it claims `write`, `read`, `network` and `privileges`, and no more.
#![cfg(target_os = "linux")]

mod confine;
mod filter;
mod group;
mod ruleset;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use provebox::backend::{
    Backend, Inquiry, Launch, Running, Scratch, SpawnError, Survey, async_trait,
};
use provebox::{Control, Plan, Unavailable};

/// The backend named `three-locks`.
#[derive(Clone, Copy, Debug)]
pub struct ThreeLocks;

#[async_trait]
impl Backend for ThreeLocks {
    fn name(&self) -> &str {
        "three-locks"
    }

    async fn survey(&self, _: &Inquiry) -> Result<Survey, Unavailable> {
        ruleset::empty().map_err(|error| {
            Unavailable::new(error.to_string(), "use Linux 6.2 or later, with Landlock")
        })?;
        // It relies only on the kernel, which the certificate's key covers already.
        Ok(Survey::new("").claim([
            Control::Write,
            Control::Read,
            Control::Network,
            Control::Privileges,
        ]))
    }

    fn describe(&self, plan: &Plan) -> String {
        match ruleset::grants(plan) {
            Ok(grants) => grants.iter().map(|grant| format!("{grant:?}\n")).collect(),
            Err(error) => error.to_string(),
        }
    }

    async fn spawn(&self, plan: &Plan, launch: Launch) -> Result<Box<dyn Running>, SpawnError> {
        if let Some(path) = ruleset::inexpressible(plan) {
            let why = format!("three-locks cannot withhold {path:?}; grant less than its parent");
            return Err(SpawnError::Unsupported(why));
        }
        let failed = |error: io::Error| SpawnError::Failed(error.to_string());
        let temp = Scratch::new().map_err(failed)?;
        let ruleset = ruleset::build(plan, temp.path()).map_err(failed)?;
        let filter = filter::build(plan).map_err(io::Error::other).map_err(failed)?;

        let Launch { program, args, stdio: [stdin, stdout, stderr], .. } = launch;
        let mut command = Command::new(program);
        command.args(args).current_dir(plan.cwd()).env_clear().envs(plan.environment(temp.path()));
        command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
        match confine::spawn(command, ruleset, filter).await {
            Ok(leader) => Ok(Box::new(group::Group::new(leader, temp))),
            Err(error) => Err(match error.kind() {
                io::ErrorKind::NotFound => SpawnError::NotFound,
                io::ErrorKind::PermissionDenied => SpawnError::NotExecutable(error.to_string()),
                _ => failed(error),
            }),
        }
    }
}
