//! `cargo xtask codegen`

use anyhow::Result;

use crate::process::Run;
use crate::workspace::cargo;

/// The test that checks the schema also writes it, so the product holds no generator.
pub(crate) fn run() -> Result<()> {
    let mut test = cargo("test");
    test.args(["--package=provebox-core", "--lib", "the_published_schema_is_current"]);
    test.env("PROVEBOX_CODEGEN", "1").run()
}
