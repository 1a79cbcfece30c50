//! The command line.

use crate::config::{ConfigFile, Options};
use crate::{Error, server};
use clap::{Command, FromArgMatches};

/// Does what the process's arguments ask.
pub fn run() -> Result<(), Error> {
    let mut options = parse(&ConfigFile::default());
    if let Some(path) = &options.config {
        options = parse(&ConfigFile::read(path)?);
    }
    server::serve(&options)
}

/// Ends the process for `--help` and for a bad flag or variable.
fn parse(file: &ConfigFile) -> Options {
    let serve = Options::add_to(Command::new("serve"), file).about("Run the broker (the default)");
    let matches = Options::add_to(Command::new("trivium"), file)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(trivium_core::VERSION)
        .args_conflicts_with_subcommands(true)
        .subcommand(serve)
        .get_matches();
    Options::from_arg_matches(matches.subcommand_matches("serve").unwrap_or(&matches))
        .unwrap_or_else(|error| error.exit())
}
