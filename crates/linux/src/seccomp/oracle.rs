//! Our compiler against seccompiler, which shares no code with it.
//!
//! A filter of seccompiler's has one answer for all the calls that it matches, so each row of the
//! table becomes a filter of its own.

use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule, TargetArch,
};

use super::bpf::{ALLOW, Instruction, NOTIFY, compile};
use super::table::{Action, LAST_REVIEWED, Row, Test};
use super::tests::{ALL, run};
use super::{Arch, rows};

/// seccompiler cannot send a call to a listener, so this answer stands for that one.
const BROKERED: SeccompAction = SeccompAction::Trap;

/// Conditions of which one holds just if `test` does.
fn alternatives(&Test { word, mask, value, equal }: &Test) -> Vec<SeccompCondition> {
    let (argument, shift) = ((word / 2) as u8, word % 2 * 32);
    let masked = |mask: u32, value: u32| {
        let [mask, value] = [mask, value].map(|half| u64::from(half) << shift);
        SeccompCondition::new(argument, Qword, MaskedEq(mask), value).unwrap()
    };
    if equal {
        vec![masked(mask, value)]
    } else if (mask, shift) == (!0, 0) {
        vec![SeccompCondition::new(argument, Dword, Ne, value.into()).unwrap()]
    } else {
        let bits = (0..32).map(|at| 1 << at).filter(|bit| mask & bit != 0);
        bits.map(|bit| masked(bit, !value & bit)).collect()
    }
}

fn filter(row: &Row, arch: Arch) -> Option<Vec<Instruction>> {
    let ways = row.tests.iter().map(alternatives).fold(vec![Vec::new()], |ways, next| {
        let extend = |way: &Vec<_>| {
            Vec::from_iter(next.iter().map(|it| [&way[..], std::slice::from_ref(it)].concat()))
        };
        ways.iter().flat_map(extend).collect()
    });
    // A call with no rule always matches.
    let ways = ways.into_iter().filter(|way| !way.is_empty());
    let rules = ways.map(|way| SeccompRule::new(way).unwrap()).collect();
    let answer = match row.action {
        Action::Fail(errno) => SeccompAction::Errno(errno),
        Action::Broker(..) => BROKERED,
    };
    let target = if arch == Arch::X86_64 { TargetArch::x86_64 } else { TargetArch::aarch64 };
    let calls = [(row.number(arch)?.into(), rules)].into();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, answer, target).unwrap();
    let program = BpfProgram::try_from(filter).unwrap().into_iter();
    Some(
        program
            .map(|it| Instruction { code: it.code, skip: [it.jt, it.jf], operand: it.k })
            .collect(),
    )
}

#[test]
fn seccompiler_gives_every_call_the_same_answer() {
    let mut random = fastrand::Rng::with_seed(2);
    let values = Vec::from_iter(rows().flat_map(|row| row.tests).map(|it| it.value).chain([!0]));
    for arch in [Arch::X86_64, Arch::Aarch64] {
        for groups in ALL.chunks(1).chain([ALL]) {
            let chosen = Vec::from_iter(rows().filter(|row| groups.contains(&row.group)));
            let theirs = Vec::from_iter(chosen.iter().filter_map(|row| filter(row, arch)));
            let ours = compile(groups, arch);
            let check = |number, words| {
                let mut answers = theirs.iter().map(|code| run(code, arch.audit(), number, words));
                let wanted = answers.find(|&answer| answer != ALLOW).unwrap_or(ALLOW);
                let wanted = if wanted == u32::from(BROKERED) { NOTIFY } else { wanted };
                let found = run(&ours, arch.audit(), number, words);
                assert_eq!(found, wanted, "{arch:?} {number} {words:?}");
            };
            (0..=LAST_REVIEWED).for_each(|number| check(number, [0; 12]));
            for row in chosen.iter().cycle().take(chosen.len() * 20) {
                let mut words = [(); 12].map(|()| values[random.usize(..values.len())]);
                // Chance alone would seldom meet several of a row's tests at once.
                for test in row.tests.iter().filter(|_| random.u8(..4) > 0) {
                    words[test.word as usize] = test.value;
                }
                row.number(arch).into_iter().for_each(|number| check(number, words));
            }
        }
    }
}
