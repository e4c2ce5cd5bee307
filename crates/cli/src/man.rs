//! The pages in `man/` are made here, by a test, so that the binary holds no generator.

use std::path::PathBuf;
use std::{env, fs};

use clap::CommandFactory;

use crate::Cli;

#[test]
fn the_man_pages_are_current() {
    let dir = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("man");
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let nested = cli.get_subcommands().flat_map(|command| command.get_subcommands());
    for command in [&cli].into_iter().chain(cli.get_subcommands()).chain(nested) {
        let man = clap_mangen::Man::new(command.clone()).source("provebox");
        let mut page = Vec::new();
        man.render(&mut page).unwrap();
        let page = String::from_utf8(page).unwrap().replace(".SH EXTRA", ".SH NOTES");
        let file = dir.join(man.get_filename());
        if env::var_os("PROVEBOX_CODEGEN").is_some() {
            fs::write(&file, &page).unwrap();
        }
        let kept = fs::read_to_string(&file).unwrap_or_default().replace("\r\n", "\n");
        assert!(kept == page, "{} is out of date; run `cargo xtask codegen`", file.display());
    }
}
