//! Compiling the table to a binary search.
//!
//! Installing a filter is among the dearest steps of a start. The kernel compiles it, at a cost
//! that follows its length, and runs it once for every call number to fill its cache. So the code
//! is a search, and shares its returns.

use super::table::{Action, ENOSYS, LAST_REVIEWED, Row, Test};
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

impl Instruction {
    pub(super) fn bytes(self) -> [u8; 8] {
        let ([a, b], [c, d]) = (self.code.to_le_bytes(), self.skip);
        let [e, f, g, h] = self.operand.to_le_bytes();
        [a, b, c, d, e, f, g, h]
    }
}

/// Where a jump leads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    /// Any instruction that returns this.
    Return(u32),
    /// The instruction that has this many after it.
    At(usize),
}

/// The call numbers from the first up to those of the next range, and their rows.
type Range<'a> = (u32, Verdict<'a>);

#[derive(Clone, Copy)]
enum Verdict<'a> {
    Always(u32),
    /// The first whose tests all hold decides, and otherwise the call is allowed.
    ByRows(&'a [(u32, &'static Row)]),
}

pub(super) fn compile(groups: &[Group], arch: Arch) -> Vec<Instruction> {
    compile_rows(rows().filter(|row| groups.contains(&row.group)), arch)
}

pub(super) fn compile_rows(
    chosen: impl Iterator<Item = &'static Row>,
    arch: Arch,
) -> Vec<Instruction> {
    let mut rows: Vec<_> = chosen.filter_map(|row| Some((row.number(arch)?, row))).collect();
    rows.sort_by_key(|&(number, _)| number);

    let mut code = Backwards::default();
    let search = code.search(&ranges(&rows));
    let search = code.load(NUMBER, !0, search);
    // Another architecture's calls have other numbers, which the table does not know.
    let check = code.branch(IF_EQUAL, arch.audit(), search, Target::Return(KILL_PROCESS));
    code.load(ARCH, !0, check);
    code.0.reverse();
    code.0
}

pub(super) fn result(action: Action) -> u32 {
    match action {
        Action::Fail(errno) => ERRNO | errno,
        Action::Broker(..) => NOTIFY,
    }
}

/// Divides all numbers among `rows`, which are sorted. Neighbours with one answer share a range.
fn ranges<'a>(rows: &'a [(u32, &'static Row)]) -> Vec<Range<'a>> {
    let mut ranges = vec![(0, Verdict::Always(ALLOW))];
    let mut begin = |number, verdict| {
        ranges.pop_if(|(start, _)| *start == number);
        match (ranges.last(), verdict) {
            (Some((_, Verdict::Always(before))), Verdict::Always(now)) if *before == now => {}
            _ => ranges.push((number, verdict)),
        }
    };
    for rows in rows.chunk_by(|a, b| a.0 == b.0) {
        let (number, first) = rows[0];
        match first.tests {
            [] => begin(number, Verdict::Always(result(first.action))),
            _ => begin(number, Verdict::ByRows(rows)),
        }
        begin(number + 1, Verdict::Always(ALLOW));
    }
    begin(LAST_REVIEWED + 1, Verdict::Always(ERRNO | ENOSYS));
    ranges
}

/// Code that is written from its end, since every jump leads forwards.
#[derive(Default)]
struct Backwards(Vec<Instruction>);

impl Backwards {
    fn search(&mut self, ranges: &[Range<'_>]) -> Target {
        match ranges.split_at(ranges.len() / 2) {
            ([], [(_, Verdict::Always(result))]) => Target::Return(*result),
            ([], [(_, Verdict::ByRows(rows))]) => self.decide(rows),
            (low, high) => {
                let (above, below) = (self.search(high), self.search(low));
                self.branch(IF_AT_LEAST, high[0].0, above, below)
            }
        }
    }

    fn decide(&mut self, rows: &[(u32, &Row)]) -> Target {
        let mut next_row = Target::Return(ALLOW);
        for (index, (_, row)) in rows.iter().enumerate().rev() {
            let mut next = Target::Return(result(row.action));
            for (at, test) in row.tests.iter().enumerate().rev() {
                let (same, other) = if test.equal { (next, next_row) } else { (next_row, next) };
                next = self.branch(IF_EQUAL, test.value, same, other);
                // The tests that lead here may all have left this very value behind.
                let before = match (at, index) {
                    (0, 0) => &[],
                    (0, _) => rows[index - 1].1.tests,
                    _ => &row.tests[at - 1..at],
                };
                let differs = |it: &Test| (it.word, it.mask) != (test.word, test.mask);
                if before.is_empty() || before.iter().any(differs) {
                    next = self.load(ARGS + 4 * test.word, test.mask, next);
                }
            }
            next_row = next;
        }
        next_row
    }

    /// Loads a word and goes on to `next`, which must be the last thing written.
    fn load(&mut self, offset: u32, mask: u32, next: Target) -> Target {
        assert!(next == Target::At(self.0.len() - 1), "a load cannot jump");
        if mask != !0 {
            self.push(AND, [0, 0], mask);
        }
        Target::At(self.push(LOAD, [0, 0], offset))
    }

    fn branch(&mut self, code: u16, operand: u32, holds: Target, fails: Target) -> Target {
        let places = [holds, fails].map(|target| self.within_reach(target));
        let skip = places.map(|place| (self.0.len() - 1 - place) as u8);
        Target::At(self.push(code, skip, operand))
    }

    /// A place that stands for `target`. A branch skips at most 255 instructions, and its other
    /// target may yet add one.
    fn within_reach(&mut self, target: Target) -> usize {
        let mut near = self.0.len().saturating_sub(255)..self.0.len();
        match target {
            Target::At(place) if near.contains(&place) => place,
            Target::At(place) => self.push(JUMP, [0, 0], (self.0.len() - 1 - place) as u32),
            Target::Return(result) => near
                .find(|&place| (self.0[place].code, self.0[place].operand) == (RETURN, result))
                .unwrap_or_else(|| self.push(RETURN, [0, 0], result)),
        }
    }

    fn push(&mut self, code: u16, skip: [u8; 2], operand: u32) -> usize {
        self.0.push(Instruction { code, skip, operand });
        self.0.len() - 1
    }
}
