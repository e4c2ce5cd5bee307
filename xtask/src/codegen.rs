//! `cargo xtask codegen`

use anyhow::Result;

use crate::process::Run;
use crate::workspace::cargo;

/// The tests that check the schema and the man pages also write them, so the product holds no
/// generator.
pub(crate) fn run() -> Result<()> {
    [
        ["--package=provebox-core", "--lib", "the_published_schema_is_current"],
        ["--package=provebox-cli", "--lib", "the_man_pages_are_current"],
    ]
    .iter()
    .try_for_each(|test| cargo("test").args(test).env("PROVEBOX_CODEGEN", "1").run())
}
