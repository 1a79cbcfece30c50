//! `trivium cluster`

use super::Api;
use super::view::{Column, each, text};
use crate::cli::output;
use crate::config::node_address;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::timeout;

const NODES: &[Column] = &[("ADDRESS", "address"), ("ID", "id"), ("STATE", "state"), ("LEADS", "leads")];

/// A node that runs answers for itself at once.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the members and their state (the default)
    Status,
    /// Admit a new node, which must be running with an empty data directory
    Add {
        /// The HOST:PORT at which the other nodes reach it
        #[arg(value_parser = node_address)]
        address: String,
    },
    /// Remove a member, running or not. It stops once the others hold its data
    Remove {
        #[arg(value_name = "ADDRESS|ID")]
        node: String,
    },
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::Status) {
        Action::Status => {
            let hint = "the node does not answer, as while it waits for a cluster: its log says what it waits for";
            show(api, &timeout(PATIENCE, api.at(&["cluster"]).get()).await.ok().context(hint)??)
        }
        Action::Add { address } => {
            api.at(&["cluster", "nodes", &address]).put(json!({})).await?;
            api.show_done(format!("{address} is a member. `trivium cluster status` shows when it has caught up."))
        }
        Action::Remove { node } => {
            api.at(&["cluster", "nodes", node.trim()]).delete().await?;
            api.show_done(format!("Removed {node} from the cluster."))
        }
    }
}

fn show(api: &Api, status: &Value) -> Result<()> {
    if api.prints_json {
        return output::print_json(status);
    }
    let own = each(&status["nodes"]).find(|node| node["id"] == status["node"]);
    let majority = if status["has_majority"] == true { "yes" } else { "NO: this node refuses durable work" };
    let led = each(&status["groups"]).filter(|group| !group["leader"].is_null()).count();
    let all = each(&status["groups"]).count();
    let warning = if led < all { "; the others are OUT OF REACH" } else { "" };
    let lines = [
        ("cluster", text(&status["cluster"])),
        ("seen from", text(own.map_or(&status["node"], |node| &node["address"]))),
        ("majority", majority.into()),
        ("groups", format!("{led} of {all} have a leader{warning}")),
    ];
    output::print_table(lines.map(|(name, value)| vec![name.into(), value]))?;
    output::print("\n")?;
    api.show_list(&status["nodes"], NODES)
}
