//! From a plan to the init's recipe.

use std::path::Path;

use provebox_core::Plan;
use provebox_linux::broker::{Layers, Support};
use provebox_linux::landlock::{Rights, System};
use provebox_linux::limits::TreeLimits;
use provebox_linux::network::Proxy;
use provebox_linux::{Isolate, Recipe};

/// What rendering needs to know of the host, and of one run.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// The kernel's Landlock ABI.
    pub abi: u32,
    /// How much of a broker the host allows.
    pub broker: Support,
    /// The directory for temp files.
    pub temp: &'a Path,
}

/// The recipe that enforces `plan`. `host_proxy` is the run's, if it has one.
pub fn render(
    plan: &Plan,
    facts: &Facts<'_>,
    tree: &TreeLimits,
    host_proxy: Option<&Proxy>,
) -> Recipe {
    let Facts { abi, broker: support, temp } = *facts;
    let (system, private) = (System::Shared, &[(temp, Rights::Write)]);
    let layers = Layers { plan, abi, support, system, private, temp, host_proxy };
    let isolate = vec![Isolate::CloseInherited, Isolate::WatchCaller, Isolate::AdoptOrphans];
    layers.recipe(isolate, Vec::new(), tree)
}

#[cfg(test)]
mod tests {
    use provebox_core::{Network, Sample};

    use super::*;

    fn recipe(sample: Sample, abi: u32, broker: Support) -> String {
        let facts = Facts { abi, broker, temp: Path::new("/tmp/scratch") };
        render(&sample.plan(), &facts, &TreeLimits::default(), None).to_string()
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
