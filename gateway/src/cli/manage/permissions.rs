//! `trivium permissions`

use super::Api;
use super::view::{Column, VHOST};
use anyhow::Result;
use serde_json::json;

const PERMISSIONS: &[Column] =
    &[VHOST, ("USER", "user"), ("CONFIGURE", "configure"), ("WRITE", "write"), ("READ", "read")];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the permissions (the default)
    List,
    /// Let a user into the virtual host, with a regular expression for the names that each action may use
    Set {
        #[arg(value_name = "USER")]
        name: String,
        /// What it may declare and delete
        configure: String,
        /// What it may publish to
        write: String,
        /// What it may consume from
        read: String,
    },
    /// Shut a user out of the virtual host
    Delete {
        #[arg(value_name = "USER")]
        name: String,
    },
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => api.show_list(&api.all_under_vhost("permissions").get().await?, PERMISSIONS),
        Action::Set { name, configure, write, read } => {
            let patterns = json!({ "configure": configure, "write": write, "read": read });
            api.item("permissions", &[&name]).put(patterns).await?;
            api.show_done(format!("Set the permissions of '{name}' in '{}'.", api.vhost))
        }
        Action::Delete { name } => {
            api.item("permissions", &[&name]).delete().await?;
            api.show_done(format!("Shut '{name}' out of '{}'.", api.vhost))
        }
    }
}
