//! From a plan to the init's recipe.

use std::path::Path;

use provebox_core::{Network, Plan};
use provebox_linux::landlock::{self, ABI_TRUNCATE, Rights, System};
use provebox_linux::seccomp::{self, Group};
use provebox_linux::{Recipe, Step};

/// The recipe that enforces `plan` under Landlock ABI `abi`, with `temp` for temp files.
pub fn render(plan: &Plan, abi: u32, temp: &Path) -> Recipe {
    let mut denied = seccomp::common(abi);
    denied.extend([Group::IpcObjects, Group::OtherProcesses]);
    denied.extend((plan.network() != Network::Open).then_some(Group::Internet));
    denied.extend((abi < ABI_TRUNCATE).then_some(Group::Truncation));

    let mut steps = vec![Step::CloseInherited, Step::AdoptOrphans];
    steps.extend(landlock::ruleset(plan, abi, System::Shared, &[(temp, Rights::Write)]));
    steps.extend(Step::last(plan, denied, temp));
    Recipe { steps }
}

#[cfg(test)]
mod tests {
    use provebox_core::Sample;

    use super::*;

    fn recipe(sample: Sample, abi: u32) -> String {
        render(&sample.plan(), abi, Path::new("/tmp/scratch")).to_string()
    }

    #[test]
    fn nested_rules() {
        insta::assert_snapshot!(recipe(Sample::linux().intricate(), 9));
    }

    #[test]
    fn a_writable_root_on_an_old_kernel_leaves_out_the_system() {
        insta::assert_snapshot!(recipe(Sample::linux().write("/").network(Network::Open), 2));
    }
}
