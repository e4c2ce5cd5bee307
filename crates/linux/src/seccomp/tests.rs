//! The compiled filter, run by a small interpreter, against the table.

use super::Group::*;
use super::bpf::*;
use super::table::{Action, ENOSYS, LAST_REVIEWED, Row, Test, is};
use super::{Arch, Duty, Group, rows};

#[path = "../../helper/rt/nr.rs"]
#[allow(unreachable_pub, reason = "it is written for the helpers")]
mod nr;

pub(super) const ALL: &[Group] = &[
    Privileges,
    Terminal,
    Leases,
    OddSockets,
    Internet,
    UnixSockets,
    IpcObjects,
    OtherProcesses,
    Truncation,
    UnixDatagrams,
    OddInternet,
    Evasion,
    OddMetadata,
    OddSignals,
    ControlOnly,
    Init,
    Bypass,
    TerminalPeer,
    Broker(Duty::Files),
    Broker(Duty::Reads),
    Broker(Duty::Metadata),
    Broker(Duty::Sockets),
    Broker(Duty::Signals),
    Broker(Duty::Threads),
    Broker(Duty::Nesting),
];

pub(super) fn run(code: &[Instruction], audit: u32, number: u32, words: [u32; 12]) -> u32 {
    let data: Vec<u32> = [number, audit, 0, 0].into_iter().chain(words).collect();
    let (mut at, mut value) = (0, 0);
    loop {
        let Instruction { code: operation, skip, operand } = code[at];
        at += 1;
        match operation {
            LOAD => value = data[operand as usize / 4],
            AND => value &= operand,
            JUMP => at += operand as usize,
            IF_EQUAL => at += usize::from(skip[usize::from(value != operand)]),
            IF_AT_LEAST => at += usize::from(skip[usize::from(value < operand)]),
            RETURN => return operand,
            other => panic!("unknown operation {other:#x}"),
        }
    }
}

fn by_table(groups: &[Group], arch: Arch, number: u32, words: [u32; 12]) -> u32 {
    let mut rows =
        rows().filter(|row| groups.contains(&row.group) && row.number(arch) == Some(number));
    let row = rows.find(|row| {
        row.tests
            .iter()
            .all(|test| (words[test.word as usize] & test.mask == test.value) == test.equal)
    });
    match row {
        _ if number > LAST_REVIEWED => ERRNO | ENOSYS,
        Some(row) => result(row.action),
        None => ALLOW,
    }
}

#[test]
fn the_filter_does_what_the_table_says() {
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<u32> =
        rows().flat_map(|row| row.tests).map(|test| test.value).chain([!0]).collect();
    for arch in [Arch::X86_64, Arch::Aarch64] {
        for groups in ALL.chunks(1).chain([ALL, &[]]) {
            let code = compile(groups, arch);
            for number in (0..LAST_REVIEWED + 9).chain([0x4000_0029, u32::MAX]) {
                let listed = rows().any(|row| row.number(arch) == Some(number));
                for _ in 0..if listed { 100 } else { 1 } {
                    let words = [(); 12].map(|()| values[random.usize(..values.len())]);
                    let wanted = by_table(groups, arch, number, words);
                    assert_eq!(
                        run(&code, arch.audit(), number, words),
                        wanted,
                        "{arch:?} {number} {words:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_filter_may_be_longer_than_a_branch_can_skip() {
    const TESTS: &[Test] = &[is(0, 1), is(1, 2)];
    let row = |number| {
        let action = Action::Fail(number % 7 + 1);
        &*Box::leak(Box::new(Row {
            group: Init,
            call: "",
            x86_64: number,
            aarch64: 0,
            tests: TESTS,
            action,
        }))
    };
    let code = compile_rows((0..400).map(row), Arch::X86_64);
    assert!(code.iter().any(|instruction| instruction.code == JUMP));
    for number in 0..400 {
        let answers = [2, 3].map(|second| {
            run(&code, Arch::X86_64.audit(), number, [1, 0, second, 0, 0, 0, 0, 0, 0, 0, 0, 0])
        });
        assert_eq!(answers, [ERRNO | (number % 7 + 1), ALLOW], "{number}");
    }
}

#[test]
fn upper_bits_do_not_disguise_an_ioctl_and_foreign_code_is_killed() {
    let code = compile(ALL, Arch::X86_64);
    let ioctl = |request, upper| {
        run(&code, Arch::X86_64.audit(), 16, [0, 0, request, upper, 0, 0, 0, 0, 0, 0, 0, 0])
    };
    assert_eq!(
        [ioctl(0x5412, 0), ioctl(0x5412, 1), ioctl(0x5401, 0)],
        [ERRNO | 1, ERRNO | 1, ALLOW]
    );
    assert_eq!(run(&code, 0x4000_0003, 1, [0; 12]), KILL_PROCESS);
}

#[test]
fn call_numbers_match_the_kernels_tables() {
    let known = |name: &str| {
        let x86_64 = name.parse::<syscalls::x86_64::Sysno>().ok().map(|call| call.id() as u32);
        // The generic table has another name for this one.
        let name = if name == "newfstatat" { "fstatat" } else { name };
        (x86_64, name.parse::<syscalls::aarch64::Sysno>().ok().map(|call| call.id() as u32))
    };
    for row in rows() {
        assert_eq!(
            (row.number(Arch::X86_64), row.number(Arch::Aarch64)),
            known(row.call),
            "{}",
            row.call
        );
    }
    for &(name, x86_64, aarch64) in nr::TABLE {
        assert_eq!(
            (Some(x86_64 as u32), Some(aarch64 as u32)),
            known(&name.to_lowercase()),
            "{name}"
        );
    }
}
