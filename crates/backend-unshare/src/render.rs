//! From a plan to the init's recipe.

use provebox_core::Plan;
use provebox_linux::broker::{self, Support};
use provebox_linux::limits::TreeLimits;
use provebox_linux::network::Proxy;
use provebox_linux::view::View;
use provebox_linux::{Arrange, Isolate, Namespace, Recipe};

use crate::view::lay_out;

/// What rendering needs to know of the host.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// The kernel's Landlock ABI, or 0.
    pub landlock_abi: u32,
    /// How much of a broker the host allows.
    pub broker: Support,
    /// The caller's effective user id.
    pub uid: u32,
    /// The caller's effective group id.
    pub gid: u32,
}

/// The recipe that enforces `plan`. `proxy` is the run's, if it is in the host's network.
pub fn render(plan: &Plan, facts: &Facts, tree: &TreeLimits, proxy: Option<&Proxy>) -> Recipe {
    let Facts { landlock_abi: abi, broker: support, uid, gid } = *facts;
    let view = View::folded(plan, abi);
    let pieces =
        plan.temp_size().map(provebox_linux::Piece::Bound).into_iter().chain(lay_out(&view.items));
    let arrange = vec![Arrange::Build(pieces.collect()), Arrange::ReopenNull];
    view.layers(plan, abi, support, proxy).recipe(isolate(plan, (uid, gid)), arrange, tree)
}

/// The first phase, which is the same whatever the plan's paths.
fn isolate(plan: &Plan, (uid, gid): (u32, u32)) -> Vec<Isolate> {
    use Namespace::{Ipc, Mount, Network, Pid, Uts};

    let mut namespaces = vec![Mount, Pid, Ipc, Uts];
    namespaces.extend(broker::has_own_network(plan).then_some(Network));
    vec![
        Isolate::CloseInherited,
        Isolate::WatchCaller,
        Isolate::Namespaces { namespaces, uid, gid },
    ]
}

#[cfg(test)]
mod tests {
    use provebox_core::{Network, Sample};

    use super::*;

    fn recipe(sample: Sample, landlock_abi: u32) -> String {
        let text = render(
            &sample.plan(),
            &Facts { landlock_abi, broker: Support::Full, uid: 1000, gid: 1000 },
            &TreeLimits::default(),
            None,
        )
        .to_string();
        // Windows joins paths with its own separator.
        text.replace('\\', "/").replace('\'', "")
    }

    #[test]
    fn nested_rules_and_links() {
        let sample =
            Sample::linux().intricate().protect("/home/u/ws/hooks@").link("/tmp/alias", "in");
        insta::assert_snapshot!(recipe(sample, 9));
    }

    #[test]
    fn the_hosts_tmp_and_network_on_the_first_abi() {
        insta::assert_snapshot!(recipe(Sample::linux().write("/tmp/").network(Network::Open), 1));
    }
}
