//! `trivium connections`

use super::Api;
use super::view::{Column, NAME, VHOST};
use anyhow::Result;

const CONNECTIONS: &[Column] = &[
    VHOST,
    NAME,
    ("USER", "user"),
    ("PROTOCOL", "protocol"),
    ("STATE", "state"),
    ("CLIENT ID", "client_id"),
    ("CALLED", "user_provided_name"),
];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the connections (the default)
    List {
        /// Only those whose name, user or client id contains this
        containing: Option<String>,
    },
    /// Show all that is known of a connection
    Show { name: String },
    /// Close a connection
    Close { name: String },
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List { containing: None }) {
        Action::List { containing } => {
            api.show_list(&api.all_under_vhost("connections").query("name", containing).get().await?, CONNECTIONS)
        }
        Action::Show { name } => api.show_one(&api.at(&["connections", &name]).get().await?),
        Action::Close { name } => {
            api.at(&["connections", &name]).delete().await?;
            api.show_done(format!("Closed connection '{name}'."))
        }
    }
}
