//! `trivium definitions`

use super::Api;
use super::view::{each, text};
use crate::cli::output;
use anyhow::{Context, Result};
use serde_json::Value;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Write the definitions in RabbitMQ's format: all, or with --vhost those of one virtual host
    Export {
        /// [default: standard output]
        file: Option<PathBuf>,
    },
    /// Add a file's definitions, all or none; with --vhost, the file is that of one virtual host
    Import {
        /// A file from Trivium or RabbitMQ, or - for standard input
        file: PathBuf,
    },
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    let scope =
        if api.is_vhost_named { format!("the definitions of '{}'", api.vhost) } else { "all definitions".into() };
    match action.context("say whether to export or import")? {
        Action::Export { file } => {
            let definitions = api.all("definitions").get().await?;
            each(&definitions["warnings"]).for_each(|warning| output::note(format_args!("note: {}", text(warning))));
            let Some(path) = file.filter(|path| path != "-") else { return output::print_json(&definitions) };
            save(&path, &definitions).with_context(|| format!("cannot write {}", path.display()))?;
            api.show_done(format!("Wrote {scope} to {}.", path.display()))
        }
        Action::Import { file } => {
            api.all("definitions").post(output::read_text(&file)?).await?;
            api.show_done(format!("Imported {scope} from {}.", file.display()))
        }
    }
}

/// Only its owner can read the file, which has password hashes. An older one stays until this one is whole.
fn save(path: &Path, definitions: &Value) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(format!("{definitions:#}\n").as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
