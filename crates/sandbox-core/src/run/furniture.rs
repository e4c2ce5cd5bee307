//! What is made on the host for one sandbox, and removed with it.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use super::accounts::Accounts;
use super::terminal::PrivateTerminal;
use crate::text::word;
use crate::{Error, Plan, Scratch};

#[derive(Default)]
pub(crate) struct Furniture {
    accounts: Option<Accounts>,
    /// Other files of the host's, each with the copy to show in its place.
    copies: Vec<(PathBuf, PathBuf)>,
    /// Where the proxy puts the certificates that the command is to trust.
    trust: Option<Scratch>,
}

impl Furniture {
    /// Makes it, and the granted directories that are missing.
    pub(crate) async fn make(plan: &Plan) -> Result<Self, Error> {
        let failed = |dir, error| {
            Error::broken(format!("cannot make {}: {error}; correct the path", word(dir)))
        };
        for dir in &plan.sandbox.missing {
            let is_cache = plan.sandbox.caches.as_ref().is_some_and(|it| it.dir == *dir);
            let made = match is_cache || plan.scratch() == Some(dir) {
                true => crate::host::make_private_dir(dir, true),
                false => std::fs::create_dir_all(dir),
            };
            made.map_err(|error| failed(dir, error))?;
        }
        #[cfg(unix)]
        if let Some(caches) = plan.sandbox.caches.clone() {
            let plan = plan.clone();
            let _ =
                tokio::task::spawn_blocking(move || super::mirror::refresh(&plan, &caches)).await;
        }
        let inspection = Some(&plan.routes().inspection).filter(|it| !it.is_empty());
        let trust = inspection
            .map(|it| Scratch::new_in(&it.directory).map_err(|error| failed(&it.directory, error)));
        #[cfg(target_os = "linux")]
        let copies = super::ssh::copies(plan);
        #[cfg(not(target_os = "linux"))]
        let copies = Vec::new();
        Ok(Furniture { trust: trust.transpose()?, accounts: Accounts::of(plan), copies })
    }

    /// `plan`, with this and the command's terminal in it.
    pub(crate) fn place<'a>(
        &self,
        plan: &'a Plan,
        private: Option<&PrivateTerminal>,
    ) -> Cow<'a, Plan> {
        let mut plan = Cow::Borrowed(plan);
        if let Some(private) = private {
            plan.to_mut().command.terminal = Some(private.path().into());
        }
        if let Some(trust) = &self.trust {
            let sandbox = Arc::make_mut(&mut plan.to_mut().sandbox);
            sandbox.routes.inspection.directory = trust.path().into();
        }
        if !self.copies.is_empty() {
            plan.to_mut().command.stand_ins.clone_from(&self.copies);
        }
        if let Some(Accounts { copies, name, .. }) = &self.accounts {
            let plan = plan.to_mut();
            plan.command.stand_ins.extend_from_slice(copies);
            // Many programs look here first, and under Landlock alone it is all that they get.
            for variable in ["USER", "LOGNAME"] {
                plan.command.env.entry(variable.into()).or_insert(name.into());
            }
        }
        plan
    }
}
