//! Where the options come from, so that they can be read again while the broker runs.

use super::{ConfigFile, Options};
use crate::Error;
use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};
use std::ffi::OsString;
use std::path::PathBuf;

/// The flags of the command line, which stand above the variables and the file.
pub struct Source {
    flags: Vec<OsString>,
    file: Option<PathBuf>,
}

impl Source {
    /// `matches` are those of a command that has had [`Options::add_to`].
    pub fn of(matches: &ArgMatches) -> Source {
        let given = values(matches).filter(|(key, _)| matches.value_source(key) == Some(ValueSource::CommandLine));
        let flag = |(key, value): (String, OsString)| [format!("--{}=", key.replace('_', "-")).into(), value];
        let flags = given.map(|option| flag(option).into_iter().collect()).collect();
        Source { flags, file: matches.get_one("config").cloned() }
    }

    pub fn read(&self) -> Result<Options, Error> {
        let file = self.file.as_deref().map(ConfigFile::read).transpose()?.unwrap_or_default();
        let command = command().mut_args(|option| match file.get(option.get_id().as_str()) {
            Some(value) => option.default_value(value.to_owned()),
            None => option,
        });
        let matches = command.try_get_matches_from(&self.flags)?;
        Ok(Options { as_written: values(&matches).collect(), ..Options::from_arg_matches(&matches)? })
    }
}

fn command() -> Command {
    Options::add_to(Command::new("trivium").no_binary_name(true))
}

/// Each key that has a value, with that value as it was written.
fn values(matches: &ArgMatches) -> impl Iterator<Item = (String, OsString)> {
    let keys: Vec<_> = command().get_arguments().map(|option| option.get_id().to_string()).collect();
    keys.into_iter().filter_map(|key| matches.get_raw(&key)?.next().map(|value| (key, value.into())))
}
