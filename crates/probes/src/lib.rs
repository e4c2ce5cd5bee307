//! The escape tests.

use provebox_core::{Exam, Finding, Suite, Unavailable};

/// The escape suite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Probes;

#[async_trait::async_trait]
impl Suite for Probes {
    async fn examine(&self, _exam: Exam<'_>) -> Result<Vec<Finding>, Unavailable> {
        Ok(Vec::new())
    }
}
