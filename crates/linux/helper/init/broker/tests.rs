//! The broker's zones, as they arrive from the library, against the plan that they stand for.

use std::path::Path;

use provebox_core::{Access, Plan, Sample};
use provebox_linux::broker::{Layers, Support};
use provebox_linux::landlock::System;
use provebox_linux::{Encoded, limits::TreeLimits};

use super::places::Places;
use super::wire::place::{CLOSED, GRANTED, HIDDEN, WITHHELD};
use crate::wire::{Prepare, Recipe, Wire};

/// What the init reads of the recipe that `landlock` renders for `plan`.
fn places(plan: &Plan) -> Places {
    let (abi, support, system, temp) = (9, Support::Full, System::Shared, Path::new("/temp"));
    let layers = Layers { plan, abi, support, system, private: &[], temp, host_proxy: None };
    let recipe = layers.recipe(Vec::new(), Vec::new(), &TreeLimits::default());
    let mut bytes: &[u8] = Encoded::new(&recipe, "true".as_ref(), &[]).bytes.leak();
    let mut message = <&[u8]>::take(&mut bytes).unwrap();
    let mut steps = Recipe::take(&mut message).unwrap().prepare.iter().map(Option::unwrap);
    let places = steps.find_map(|(_, step)| match step {
        Prepare::Broker { places, .. } => Some(places),
        _ => None,
    });
    Places(places.unwrap())
}

#[test]
fn the_zones_allow_just_what_the_plan_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..300 {
        // None of these exists, so `Plan::access` follows no link. One name begins with another.
        let path = |random: &mut fastrand::Rng| {
            let top = random.choice(["/home/u/ws", "/home/u/w", "/nowhere"]).unwrap().to_owned();
            (0..random.usize(..4))
                .fold(top, |path, _| path + random.choice(["/a", "/ab", "/b"]).unwrap())
        };
        let mut sample = Sample::linux();
        for _ in 0..random.usize(1..8) {
            let verb = random.choice([Sample::read, Sample::write, Sample::protect, Sample::hide]);
            sample = verb.unwrap()(sample, &(path(&mut random) + "/"));
        }
        let plan = sample.plan();
        let places = places(&plan);
        for path in [(); 40].map(|()| path(&mut random)) {
            let (zone, rule) = (places.zone(path.as_bytes()), plan.rule_for(&path));
            let story = format!("{path} is {} under {:#?}", char::from(zone), plan.rules());
            let is_writable = plan.access(&path) == Access::Write;
            assert_eq!(matches!(zone, GRANTED | WITHHELD), is_writable, "{story}");
            assert_eq!(zone == HIDDEN, rule.guard && rule.access == Access::None, "{story}");
            // Landlock must not grant what leads to a guard, and that must not be moved.
            let leads_to_a_guard =
                plan.rules().iter().any(|it| it.guard && it.path.starts_with(&path));
            assert!(
                !leads_to_a_guard || zone != GRANTED && places.is_fixed(path.as_bytes()),
                "{story}"
            );
            seen.insert(zone);
        }
    }
    assert_eq!(seen, [CLOSED, GRANTED, HIDDEN, WITHHELD].into());
}

#[test]
fn a_guard_holds_for_a_deleted_name_and_for_another_case() {
    let places = places(&Sample::linux().protect("/home/u/ws/keep?").plan());
    let zones = ["keep (deleted)", "KEEP/x", "keeper"]
        .map(|it| places.zone(format!("/home/u/ws/{it}").as_bytes()));
    assert_eq!(zones, [CLOSED, CLOSED, WITHHELD]);
}
