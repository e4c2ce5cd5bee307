//! From a plan to the init's recipe.

use std::path::Path;

use provebox_core::Plan;
use provebox_linux::broker::{Layers, Support};
use provebox_linux::landlock::{Rights, System};
use provebox_linux::{Recipe, Step};

/// The steps that come first, whatever the plan.
pub(crate) const OPENING: [Step; 2] = [Step::CloseInherited, Step::AdoptOrphans];

/// What rendering needs to know of the host, and of one run.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// The kernel's Landlock ABI.
    pub abi: u32,
    /// How much of a broker the host allows.
    pub broker: Support,
    /// The directory for temp files.
    pub temp: &'a Path,
    /// The port of the run's proxy, if it has one.
    pub proxy_port: Option<u16>,
}

/// The recipe that enforces `plan`.
pub fn render(plan: &Plan, facts: &Facts<'_>) -> Recipe {
    let Facts { abi, broker: support, temp, proxy_port } = *facts;
    let (system, private) = (System::Shared, &[(temp, Rights::Write)]);
    let mut steps = Vec::from(OPENING);
    steps.extend(Layers { plan, abi, support, system, private, temp, proxy_port }.steps());
    Recipe { steps }
}

#[cfg(test)]
mod tests {
    use provebox_core::{Network, Sample};

    use super::*;

    fn recipe(sample: Sample, abi: u32, broker: Support) -> String {
        let facts = Facts { abi, broker, temp: Path::new("/tmp/scratch"), proxy_port: None };
        render(&sample.plan(), &facts).to_string()
    }

    #[test]
    fn nested_rules() {
        insta::assert_snapshot!(recipe(Sample::linux().intricate(), 9, Support::Full));
    }

    #[test]
    fn a_writable_root_on_an_old_kernel_leaves_out_the_system() {
        insta::assert_snapshot!(recipe(
            Sample::linux().write("/").network(Network::Open),
            2,
            Support::None("")
        ));
    }
}
