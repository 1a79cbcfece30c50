//! The command line.

use crate::config::{Options, Source};
use crate::{Error, server};
use clap::Command;

/// Does what the process's arguments ask. Ends the process for `--help` and for a bad flag or variable.
pub fn run() -> Result<(), Error> {
    let serve = Options::add_to(Command::new("serve")).about("Run the broker (the default)");
    let matches = Options::add_to(Command::new("trivium"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(trivium_core::VERSION)
        .args_conflicts_with_subcommands(true)
        .subcommand(serve)
        .get_matches();
    server::serve(Source::of(matches.subcommand_matches("serve").unwrap_or(&matches)))
}
