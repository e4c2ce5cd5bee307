//! What makes a policy invalid, or unsafe on this host.

use std::path::{Path, PathBuf};

use super::realpath::{Real, real_path};
use super::resolve::{Draft, Wish};
use super::{Access, Link, Origin, Plan, Rule, rule_for};
use crate::policy::{Form, Verb};
use crate::text::{show, word};
use crate::{Control, Error, Flag, Limits, Network, Policy};

pub(super) fn limits(limits: &Limits) -> Result<(), Error> {
    if let Some(flag) = limits.zero() {
        let problem = format!("{flag}: a limit of zero allows nothing; give a larger one, or none");
        return Err(Error::invalid(problem));
    }
    Ok(())
}

pub(super) fn values(policy: &Policy) -> Result<(), Error> {
    if let Some(control) = policy.required.intersection(&policy.waived).next() {
        let problem = format!("the control `{control}` is both required and waived; take one out");
        return Err(Error::invalid(problem));
    }
    let mut closed = [Control::Network].iter().chain(Control::OPENINGS);
    if let Some(control) = closed.find(|control| policy.required.contains(control))
        && policy.network == Some(Network::Open)
    {
        let problem = format!("`{control}` is required, and the network is open; take one out");
        return Err(Error::invalid(problem));
    }
    let problem = if policy.waived.contains(&Control::Write) {
        format!(
            "the control `write` cannot be waived; grant the paths that you need with {}",
            Flag::Write
        )
    } else if policy.image.as_ref().is_some_and(|name| name.trim().is_empty()) {
        format!("the image's name is empty; name one, or leave {} out", Flag::Image)
    } else {
        return Ok(());
    };
    Err(Error::invalid(problem))
}

/// Refuses a grant that gains access through a link which an earlier run could have made.
pub(super) fn planted_links(draft: &Draft) -> Result<(), Error> {
    let is_linked = |wish: &Wish| {
        let is_given = matches!(
            wish.origin,
            Origin::User | Origin::Workspace | Origin::Scratch | Origin::Cache
        );
        is_given && matches!(wish.verb, Verb::Read | Verb::Write) && !wish.real.links.is_empty()
    };
    if !draft.wishes.iter().any(is_linked) {
        return Ok(());
    }
    // Where a command can plant a link, and what it could reach without the grants in question.
    let everything = draft.rules(|_| true);
    let workspace = draft.wishes.iter().find(|wish| wish.origin == Origin::Workspace);
    let is_planted = |link: &&Link, verb| {
        // A run under another profile may have written the workspace. Build systems link their
        // inputs into it, so that counts only against writing.
        let in_workspace = workspace.is_some_and(|dir| link.path.starts_with(&dir.real.path));
        rule_for(&everything, link.path.parent().unwrap_or(&link.path)).access == Access::Write
            || in_workspace && verb == Verb::Write
    };
    let planted = |wish: &Wish| {
        let link = wish.real.links.iter().find(|link| is_planted(link, wish.verb));
        link.filter(|_| is_linked(wish)).cloned()
    };
    let honest = draft.rules(|wish| planted(wish).is_none());
    for wish in &draft.wishes {
        let Some(link) = planted(wish) else { continue };
        let there = rule_for(&honest, &wish.real.path);
        let stays_inside = wish.origin != Origin::Workspace
            && workspace.is_some_and(|dir| wish.real.path.starts_with(&dir.real.path))
            && rule_for(&everything, link.path.parent().unwrap_or(&link.path)).access
                != Access::Write;
        let gains = match wish.verb {
            Verb::Write => there.access != Access::Write && !stays_inside,
            _ => there.access == Access::None,
        };
        if gains {
            let flag = match wish.origin {
                Origin::Workspace => Flag::Workspace,
                Origin::Scratch => Flag::Scratch,
                _ => wish.verb.flag(Form::Literal),
            };
            return Err(planted_link(&link, flag, &wish.real.path));
        }
    }
    Ok(())
}

impl Plan {
    /// Where the absolute `path` leads, for a file of `flag` that provebox itself is to write.
    #[doc(hidden)]
    pub fn follow_safely(&self, path: &Path, flag: Flag) -> Result<PathBuf, Error> {
        let real = real_path(path);
        self.trust(&real, flag).map(|()| real.path)
    }

    /// Refuses a path of `flag` that leads through a link which a command could have made.
    pub(super) fn trust(&self, real: &Real, flag: Flag) -> Result<(), Error> {
        self.planted_link(real).map_or(Ok(()), |link| Err(planted_link(link, flag, &real.path)))
    }

    /// The first link on the way to `real` that a command could have made.
    pub(super) fn planted_link<'a>(&self, real: &'a Real) -> Option<&'a Link> {
        real.links.iter().find(|link| {
            link.path.starts_with(&self.sandbox.workspace)
                || link.path.parent().is_some_and(|dir| self.rule_for(dir).access == Access::Write)
        })
    }
}

/// The refusal of `link`, by which a path of `flag` leads to `real`.
fn planted_link(link: &Link, flag: Flag, real: &Path) -> Error {
    Error::refused(format!(
        "{} is a link that a sandboxed command could have made, and it leads to {}; if you mean \
         that, say {flag} {}",
        show(&link.path),
        show(real),
        word(real),
    ))
}

pub(super) fn guards(plan: &Plan, wishes: &[Wish]) -> Result<(), Error> {
    for Wish { verb, origin, real, .. } in wishes {
        // A command could undo the obstacle, and find the path behind it unguarded.
        if let Some(error) = real.obstacle.as_ref().filter(|_| !verb.is_grant())
            && plan.rule_for(real.path.parent().unwrap_or(&real.path)).access == Access::Write
        {
            return Err(Error::invalid(format!(
                "cannot tell whether the guarded path {} exists: {error}; make the directories \
                 that lead to it searchable",
                show(&real.path)
            )));
        }
        if *origin != Origin::State {
            continue;
        }
        let inside =
            |rule: &&Rule| rule.access == Access::Write && rule.path.starts_with(&real.path);
        if let Some(grant) = plan.sandbox.rules.iter().find(inside) {
            return Err(Error::refused(format!(
                "{} is inside provebox's state directory, which no command may write; move that \
                 with PROVEBOX_STATE_DIR",
                show(&grant.path)
            )));
        }
    }
    Ok(())
}

pub(super) fn cwd(plan: &Plan) -> Result<(), Error> {
    let rule = plan.rule_for(&plan.command.cwd);
    let is_usable = match rule.origin {
        _ if rule.access != Access::None => true,
        // A command that may read only what is declared still starts somewhere.
        Origin::Default => true,
        Origin::System => {
            rule.path == plan.command.cwd || plan.command.cwd.starts_with(&plan.sandbox.workspace)
        }
        _ => false,
    };
    let leads_on =
        |rule: &Rule| rule.access != Access::None && rule.path.starts_with(&plan.command.cwd);
    if is_usable || plan.sandbox.rules.iter().any(leads_on) {
        return Ok(());
    }
    let cwd = word(&plan.command.cwd);
    Err(Error::invalid(format!(
        "the command would start in {cwd}, which it cannot see; add {} {cwd}, or use {}",
        Flag::Read,
        Flag::Cwd
    )))
}
