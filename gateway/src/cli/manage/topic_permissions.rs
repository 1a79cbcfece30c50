//! `trivium topic-permissions`

use super::Api;
use super::view::{Column, VHOST};
use anyhow::Result;
use serde_json::json;
use trivium_core::TOPIC_EXCHANGE;

const KIND: &str = "topic-permissions";
const PERMISSIONS: &[Column] =
    &[VHOST, ("USER", "user"), ("EXCHANGE", "exchange"), ("WRITE", "write"), ("READ", "read")];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the topic permissions (the default)
    List,
    /// Keep a user to the keys that match regular expressions, which may have {username}, {client_id} and {vhost}
    Set {
        #[command(flatten)]
        whose: Whose,
        /// The keys that it may publish
        write: String,
        /// The keys that it may receive
        read: String,
    },
    /// Allow a user every key again
    Delete(Whose),
}

#[derive(clap::Args)]
pub struct Whose {
    #[arg(value_name = "USER")]
    name: String,
    /// A topic exchange
    #[arg(long, short, value_name = "NAME", default_value = TOPIC_EXCHANGE)]
    exchange: String,
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => api.show_list(&api.all_under_vhost(KIND).get().await?, PERMISSIONS),
        Action::Set { whose: Whose { name, exchange }, write, read } => {
            api.item(KIND, &[&name]).put(json!({ "exchange": exchange, "write": write, "read": read })).await?;
            api.show_done(format!("Set the topic permissions of '{name}' on '{exchange}'."))
        }
        Action::Delete(Whose { name, exchange }) => {
            api.item(KIND, &[&name, &exchange]).delete().await?;
            api.show_done(format!("'{name}' may use every key on '{exchange}' again."))
        }
    }
}
