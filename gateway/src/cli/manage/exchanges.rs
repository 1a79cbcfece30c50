//! `trivium exchanges`

use super::view::{Column, NAME, VHOST};
use super::{Api, Arguments};
use anyhow::Result;
use serde_json::json;

const EXCHANGES: &[Column] =
    &[VHOST, NAME, ("TYPE", "type"), ("DURABLE", "durable"), ("POLICY", "policy"), ("ARGUMENTS", "arguments")];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the exchanges (the default)
    List,
    /// Show all that is known of an exchange
    Show { name: String },
    /// Make a durable exchange
    Create {
        name: String,
        /// Such as direct, fanout, topic or headers
        #[arg(long = "type", short = 't', value_name = "TYPE", default_value = "direct")]
        kind: String,
        /// Only other exchanges may send to it
        #[arg(long)]
        internal: bool,
        #[command(flatten)]
        arguments: Arguments,
    },
    /// Delete an exchange and its bindings
    Delete { name: String },
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => api.show_list(&api.all("exchanges").get().await?, EXCHANGES),
        Action::Show { name } => api.show_one(&api.item("exchanges", &[&name]).get().await?),
        Action::Create { name, kind, internal, arguments } => {
            let body =
                json!({ "type": kind, "durable": true, "internal": internal, "arguments": arguments.into_json() });
            api.item("exchanges", &[&name]).put(body).await?;
            api.show_done(format!("Exchange '{name}' is ready."))
        }
        Action::Delete { name } => {
            api.item("exchanges", &[&name]).delete().await?;
            api.show_done(format!("Deleted exchange '{name}'."))
        }
    }
}
