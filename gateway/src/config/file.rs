//! The configuration file. Its values go through the same parsers as the flags.

use super::Options;
use crate::Error;
use clap::error::{ContextKind, ErrorKind};
use clap::{Args, Command};
use std::collections::HashMap;
use std::error::Error as _;
use std::fs;
use std::path::Path;
use toml::de::{DeTable, DeValue};

/// Checked values, as text, by key.
#[derive(Default)]
pub struct ConfigFile(HashMap<String, String>);

impl ConfigFile {
    pub fn read(path: &Path) -> Result<ConfigFile, Error> {
        let text = read_text(path)?;
        let refuse = |offset: usize, why: String| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            Error::BadConfig { path: path.into(), line, why }
        };
        let table = DeTable::parse(&text)
            .map_err(|error| refuse(error.span().map_or(0, |span| span.start), error.message().into()))?;
        let mut values = HashMap::new();
        for (key, value) in table.get_ref() {
            let offset = key.span().start;
            let key = key.get_ref().to_lowercase().replace('-', "_");
            let value = check(&key, value.get_ref()).map_err(|why| refuse(offset, why))?;
            if values.insert(key.clone(), value).is_some() {
                return Err(refuse(offset, format!("'{key}' is set twice")));
            }
        }
        Ok(ConfigFile(values))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }
}

/// Without the byte order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let text = fs::read_to_string(path).map_err(|source| Error::Unreadable { path: path.into(), source })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Returns the value as its flag would be given it.
fn check(key: &str, value: &DeValue<'_>) -> Result<String, String> {
    let text = match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Array(items) if key == "cluster_peers" => {
            let peers: Option<Vec<_>> = items.iter().map(|item| item.get_ref().as_str()).collect();
            peers.ok_or_else(|| format!("'{key}' has an item that is not a string"))?.join(",")
        }
        other => return Err(format!("'{key}' has a value of type {}, not a string or an integer", other.type_str())),
    };
    if key == "config" {
        return Err("one configuration file cannot name another".into());
    }
    let flags = Options::augment_args(Command::new("").no_binary_name(true).disable_help_flag(true));
    let Err(error) = flags.try_get_matches_from([format!("--{}={text}", key.replace('_', "-"))]) else {
        return Ok(text);
    };
    Err(match (error.kind(), error.get(ContextKind::SuggestedArg)) {
        (ErrorKind::UnknownArgument, Some(flag)) => {
            format!("unknown key '{key}'; did you mean '{}'?", flag.to_string().trim_matches('-').replace('-', "_"))
        }
        (ErrorKind::UnknownArgument, None) => format!("unknown key '{key}'"),
        _ => {
            let choices = error.get(ContextKind::ValidValue).map(ToString::to_string).filter(|list| !list.is_empty());
            let why = error.source().map(ToString::to_string).or(choices.map(|list| format!("expected one of {list}")));
            format!("bad value {text:?} for '{key}': {}", why.as_deref().unwrap_or("it is empty"))
        }
    })
}
