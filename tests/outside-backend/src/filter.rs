//! From a plan to a seccomp filter.

use provebox::{Network, Plan};
use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule,
};

/// The bit that marks a call of the x32 ABI, which seccomp takes for x86-64.
const X32: i64 = 0x4000_0000;

/// Denies what would bring capabilities back and, unless the plan opens the network, its sockets.
pub(crate) fn build(plan: &Plan) -> Result<BpfProgram, BackendError> {
    let first_argument = |test, value| {
        SeccompRule::new(vec![SeccompCondition::new(0, Dword, test, value)?]).map(|rule| vec![rule])
    };
    let new_user = libc::CLONE_NEWUSER as u64;
    let makes_a_user_namespace = first_argument(MaskedEq(new_user), new_user)?;
    // A call with no rule is always denied.
    let mut denied = vec![
        (libc::SYS_clone, makes_a_user_namespace.clone()),
        (libc::SYS_unshare, makes_a_user_namespace),
        (libc::SYS_clone3, Vec::new()),
    ];
    if plan.network() != Network::Open {
        denied.push((libc::SYS_socket, first_argument(Ne, libc::AF_UNIX as u64)?));
        // A ring makes sockets with no system call to filter.
        denied.push((libc::SYS_io_uring_setup, Vec::new()));
    }
    let both_abis = |(call, rules): (i64, Vec<_>)| [(call | X32, rules.clone()), (call, rules)];
    // A filter has one answer. This is the one on which libc falls back from `clone3` to `clone`.
    let answer = SeccompAction::Errno(libc::ENOSYS as u32);
    let calls = denied.into_iter().flat_map(both_abis).collect();
    SeccompFilter::new(calls, SeccompAction::Allow, answer, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
