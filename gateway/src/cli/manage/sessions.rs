//! `trivium sessions`

use super::Api;
use super::view::{Column, VHOST};
use anyhow::Result;

const SESSIONS: &[Column] = &[
    VHOST,
    ("CLIENT ID", "name"),
    ("USER", "user"),
    ("CONNECTED", "connected"),
    ("PERSISTENT", "persistent"),
    ("MESSAGES", "messages"),
    ("SUBSCRIPTIONS", "subscriptions"),
];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the sessions (the default)
    List {
        /// Only those whose client id contains this
        containing: Option<String>,
    },
    /// Show all that is known of a session
    Show { client_id: String },
    /// End a session: drop its subscriptions and messages, and disconnect its client
    Delete { client_id: String },
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List { containing: None }) {
        Action::List { containing } => {
            api.show_list(&api.all("sessions").query("name", containing).get().await?, SESSIONS)
        }
        Action::Show { client_id } => api.show_one(&api.item("sessions", &[&client_id]).get().await?),
        Action::Delete { client_id } => {
            api.item("sessions", &[&client_id]).delete().await?;
            api.show_done(format!("Ended session '{client_id}'."))
        }
    }
}
