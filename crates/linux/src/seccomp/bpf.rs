//! Compiling the table to a binary search.
//!
//! When a filter is installed, the kernel runs it once for every call number to fill its cache. A
//! search makes that several times quicker than a list would.

use std::collections::BTreeMap;

use super::table::{Action, ENOSYS, LAST_REVIEWED, Row};
use super::{Arch, Group, rows};

pub(super) const LOAD: u16 = 0x20;
pub(super) const AND: u16 = 0x54;
pub(super) const JUMP: u16 = 0x05;
pub(super) const IF_EQUAL: u16 = 0x15;
pub(super) const IF_AT_LEAST: u16 = 0x35;
pub(super) const RETURN: u16 = 0x06;

pub(super) const ALLOW: u32 = 0x7fff_0000;
pub(super) const ERRNO: u32 = 0x0005_0000;
pub(super) const NOTIFY: u32 = 0x7fc0_0000;
pub(super) const KILL_PROCESS: u32 = 0x8000_0000;

/// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Instruction {
    pub(super) code: u16,
    /// How many instructions to skip if the condition holds, and if it does not.
    pub(super) skip: [u8; 2],
    pub(super) operand: u32,
}

type Code = Vec<Instruction>;

impl Instruction {
    pub(super) fn bytes(self) -> [u8; 8] {
        let ([a, b], [c, d]) = (self.code.to_le_bytes(), self.skip);
        let [e, f, g, h] = self.operand.to_le_bytes();
        [a, b, c, d, e, f, g, h]
    }
}

fn plain(code: u16, operand: u32) -> Instruction {
    Instruction { code, skip: [0, 0], operand }
}

pub(super) fn compile(groups: &[Group], arch: Arch) -> Code {
    let mut by_call: BTreeMap<u32, Vec<&Row>> = BTreeMap::new();
    for row in rows().filter(|row| groups.contains(&row.group)) {
        if let Some(number) = row.number(arch) {
            by_call.entry(number).or_default().push(row);
        }
    }
    // Each range of numbers starts at its key.
    let mut ranges = BTreeMap::from([(0, verdict(&[]))]);
    for (&number, rows) in &by_call {
        ranges.extend([(number, verdict(rows)), (number + 1, verdict(&[]))]);
    }
    ranges.insert(LAST_REVIEWED + 1, vec![plain(RETURN, ERRNO | ENOSYS)]);
    let mut ranges: Vec<(u32, Code)> = ranges.into_iter().collect();
    ranges.dedup_by(|later, earlier| later.1 == earlier.1);

    // Another architecture's calls have other numbers, which the table does not know.
    let mut code = vec![
        plain(LOAD, ARCH),
        Instruction { code: IF_EQUAL, skip: [1, 0], operand: arch.audit() },
        plain(RETURN, KILL_PROCESS),
        plain(LOAD, NUMBER),
    ];
    code.extend(search(&ranges));
    code
}

pub(super) fn result(action: Action) -> u32 {
    match action {
        Action::Fail(errno) => ERRNO | errno,
        Action::Broker(..) => NOTIFY,
    }
}

fn search(ranges: &[(u32, Code)]) -> Code {
    let (low, high) = ranges.split_at(ranges.len() / 2);
    if low.is_empty() {
        return high[0].1.clone();
    }
    let (below, operand) = (search(low), high[0].0);
    let branch = match u8::try_from(below.len()) {
        Ok(length) => vec![Instruction { code: IF_AT_LEAST, skip: [length, 0], operand }],
        Err(_) => vec![
            Instruction { code: IF_AT_LEAST, skip: [0, 1], operand },
            plain(JUMP, below.len() as u32),
        ],
    };
    [branch, below, search(high)].concat()
}

/// The code for one call: the first row whose tests all hold decides, and otherwise it is allowed.
fn verdict(rows: &[&Row]) -> Code {
    let mut code = Code::new();
    for row in rows {
        // Built from the end, so that each test knows how far the next row is.
        let mut block = vec![plain(RETURN, result(row.action))];
        for test in row.tests.iter().rev() {
            let rest = block.len() as u8;
            let skip = if test.equal { [0, rest] } else { [rest, 0] };
            let mut check = vec![plain(LOAD, ARGS + 4 * test.word)];
            check.extend((test.mask != !0).then(|| plain(AND, test.mask)));
            check.push(Instruction { code: IF_EQUAL, skip, operand: test.value });
            block.splice(..0, check);
        }
        code.extend(block);
        if row.tests.is_empty() {
            return code;
        }
    }
    code.push(plain(RETURN, ALLOW));
    code
}
