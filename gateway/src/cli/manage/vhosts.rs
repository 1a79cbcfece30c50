//! `trivium vhosts`

use super::Api;
use super::view::{Column, NAME, each};
use anyhow::{Result, ensure};
use serde_json::json;

const VHOSTS: &[Column] = &[NAME, ("MESSAGES", "messages"), ("DESCRIPTION", "description")];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the virtual hosts (the default)
    List,
    /// Make a virtual host, in which you get every permission
    Create {
        name: String,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
    },
    /// Delete a virtual host that has no queues, with all else that is in it
    Delete {
        name: String,
        /// Even if it has queues
        #[arg(long)]
        force: bool,
    },
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => api.show_list(&api.at(&["vhosts"]).get().await?, VHOSTS),
        Action::Create { name, description } => {
            api.at(&["vhosts", &name]).put(json!({ "description": description })).await?;
            api.show_done(format!("Virtual host '{name}' is ready."))
        }
        Action::Delete { name, force } => {
            let queues = each(&api.at(&["queues", &name]).query("columns", Some("name")).get().await?).count();
            ensure!(force || queues == 0, "'{name}' is not empty; --force deletes it with its {queues} queue(s)");
            api.at(&["vhosts", &name]).delete().await?;
            api.show_done(format!("Deleted virtual host '{name}'."))
        }
    }
}
