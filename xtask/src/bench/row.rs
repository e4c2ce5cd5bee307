//! One figure, and what it should be.

use std::fmt;

use anyhow::Result;

use super::fixture::Fixture;

/// Takes one sample, and fails unless the command succeeded.
type Measure = fn(&mut Fixture) -> Result<f64>;

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) what: &'static str,
    pub(super) unit: &'static str,
    pub(super) measure: Measure,
    /// The earlier row that this one's ratio is to.
    pub(super) against: Option<&'static str>,
    /// It bounds the ratio, or the median of a row that has none.
    pub(super) target: Option<Target>,
    /// Whether it runs only every tenth round.
    pub(super) slow: bool,
    /// A program without which it is skipped, or with `.py` a Python package.
    pub(super) needs: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    AtMost(f64),
    AtLeast(f64),
}

pub(super) const fn row(name: &'static str, what: &'static str, measure: Measure) -> Row {
    Row { name, what, unit: "ms", measure, against: None, target: None, slow: false, needs: None }
}

impl Row {
    pub(super) const fn against(self, other: &'static str) -> Row {
        Row { against: Some(other), ..self }
    }

    pub(super) const fn at_most(self, ratio: f64, other: &'static str) -> Row {
        Row { target: Some(Target::AtMost(ratio)), ..self.against(other) }
    }

    pub(super) const fn at_least(self, ratio: f64, other: &'static str) -> Row {
        Row { target: Some(Target::AtLeast(ratio)), ..self.against(other) }
    }

    /// A size with a ceiling of its own.
    pub(super) const fn mebibytes(self, most: f64) -> Row {
        Row { target: Some(Target::AtMost(most)), ..self.unit("MiB").slow() }
    }

    pub(super) const fn unit(self, unit: &'static str) -> Row {
        Row { unit, ..self }
    }

    pub(super) const fn slow(self) -> Row {
        Row { slow: true, ..self }
    }

    pub(super) const fn needs(self, program: &'static str) -> Row {
        Row { needs: Some(program), ..self }
    }
}

impl Target {
    pub(super) fn is_met_by(self, figure: f64) -> bool {
        match self {
            Target::AtMost(most) => figure <= most,
            Target::AtLeast(least) => figure >= least,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::AtMost(most) => write!(f, "≤ {most}"),
            Target::AtLeast(least) => write!(f, "≥ {least}"),
        }
    }
}
