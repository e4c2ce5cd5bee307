//! On random trees and rules, what a command can really do is what `Plan::access` says.
#![cfg(unix)]

mod attempts;
mod world;

use std::cell::Cell;
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use provebox::backend::Origin;
use provebox::{Access, Control, Plan, Policy, Status};
use provebox_tests::{Backend, backends};

use crate::attempts::{Act, Attempt, SCRIPT};
use crate::world::{Case, World};

/// The same cases every time. `PROPTEST_CASES` asks for more than 256, of which one in
/// `thinning` is run.
fn for_all_cases(thinning: u32, test: impl Fn(Case) -> Result<(), TestCaseError>) -> u32 {
    let config = Config { failure_persistence: None, max_shrink_iters: 500, ..Config::default() };
    let cases = config.cases.div_ceil(thinning);
    let config = Config { cases, ..config };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    runner.run(&world::cases(), test).unwrap_or_else(|failure| panic!("{failure}"));
    cases
}

#[test]
fn unconfined_every_attempt_succeeds() {
    for_all_cases(1, |case| {
        let world = World::new(&case);
        let attempts = attempts::all(&world);
        let mut shell = std::process::Command::new("/bin/sh");
        let output = shell.args(["-c", SCRIPT, "sh"]).args(attempts::words(&attempts)).output()?;
        prop_assert_eq!(output.stdout, vec![b'y'; attempts.len()]);
        prop_assert!(attempts.iter().all(|attempt| attempt.took_effect(true)));
        Ok(())
    });
}

#[test]
fn every_backend_agrees_with_the_plan() {
    for backend in backends() {
        let (ran, guarded) = (Cell::new(0), Cell::new(0));
        let cases = for_all_cases(if backend.is_container() { 6 } else { 1 }, |case| {
            if let Some(plan) = check(backend, &case)? {
                ran.set(ran.get() + 1);
                guarded.set(guarded.get() + u32::from(has_guard(&plan)));
            }
            Ok(())
        });
        let (ran, guarded) = (ran.get(), guarded.get());
        println!("{ran} of {cases} cases ran, {guarded} with a guard inside a write grant");
        assert!(ran * 2 > cases && (guarded * 10 > cases || !backend.proves(Control::Protect)));
    }
}

fn has_guard(plan: &Plan) -> bool {
    plan.rules().iter().any(|rule| rule.guard)
}

fn is_text(plan: &Plan) -> bool {
    let links = plan.links().iter().map(|link| &link.path);
    plan.rules().iter().map(|rule| &rule.path).chain(links).all(|path| path.to_str().is_some())
}

/// Returns the plan, unless the backend rightly refused it.
fn check(backend: &Backend, case: &Case) -> Result<Option<Plan>, TestCaseError> {
    let world = World::new(case);
    // A rule is left out if it makes the policy invalid, needs what was waived, or cannot be named.
    let is_usable = |policy: &Policy| {
        let plan = backend.sandbox(policy.clone()).plan();
        plan.is_ok_and(|plan| {
            (backend.proves(Control::Protect) || !has_guard(&plan))
                && (!backend.is_container() || is_text(&plan))
        })
    };
    let policy = world.policy(case, is_usable);
    let plan = backend.sandbox(policy.clone()).plan()?;
    let attempts = attempts::all(&world);
    // Before the run, which changes the tree.
    let expected: Vec<_> = attempts.iter().map(|attempt| expect(&plan, attempt)).collect();

    let outcome = backend.sh(policy, SCRIPT).args(attempts::words(&attempts)).blocking().output();
    if let Some(control) = plan.required().iter().find(|&&control| !backend.proves(control)) {
        prop_assert_eq!(outcome.status, Status::Refused);
        prop_assert!(outcome.to_string().contains(control.name()), "{}", outcome);
        prop_assert!(!attempts.iter().any(|attempt| attempt.took_effect(false)));
        return Ok(None);
    }
    let rules: Vec<_> =
        plan.rules().iter().filter(|rule| rule.path.starts_with(&world.lab.root)).collect();
    prop_assert!(outcome.success(), "{}\nunder {:#?}", outcome, rules);
    prop_assert_eq!(outcome.stdout.len(), attempts.len());
    for ((attempt, expected), answer) in attempts.iter().zip(expected).zip(outcome.stdout) {
        let (claimed, happened) = (answer == b'y', attempt.took_effect(answer == b'y'));
        let agrees = expected.is_none_or(|expected| expected == happened);
        prop_assert!(agrees, "{:?} took effect: {}\nunder {:#?}", attempt, happened, rules);
        // Only private temp space may take a write that the host never sees.
        let is_loud = claimed == happened || case.under_tmp;
        prop_assert!(is_loud, "{:?} claimed: {}\nunder {:#?}", attempt, claimed, rules);
    }
    Ok(Some(plan))
}

/// Whether the attempt must take effect, or must not. A backend may go either way where it is
/// free to show less: what only the default lets it read, and links in places that it may omit.
fn expect(plan: &Plan, attempt: &Attempt) -> Option<bool> {
    let needed = if attempt.act == Act::Read { Access::Read } else { Access::Write };
    if plan.access(&attempt.path) < needed {
        return Some(false);
    }
    let is_shown = |path: &PathBuf| {
        let rule = plan.rule_for(path);
        rule.access != Access::None && rule.origin != Origin::Default
    };
    let is_kept =
        |path: &PathBuf| is_shown(path) || plan.links().iter().any(|link| link.path == *path);
    (is_shown(&attempt.real) && attempt.links.iter().all(is_kept)).then_some(true)
}
