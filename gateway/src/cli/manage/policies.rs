//! `trivium policies`

use super::view::{Column, NAME, VHOST};
use super::{Api, parse_setting};
use anyhow::Result;
use serde_json::{Value, json};

const POLICIES: &[Column] = &[
    VHOST,
    NAME,
    ("PATTERN", "pattern"),
    ("APPLIES TO", "apply-to"),
    ("PRIORITY", "priority"),
    ("DEFINITION", "definition"),
];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the policies (the default)
    List,
    /// Make or replace a policy
    Set {
        name: String,
        /// A regular expression for the names that it applies to
        pattern: String,
        /// Such as max-length=1000; a value is JSON or else text
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = parse_setting)]
        definition: Vec<(String, Value)>,
        /// all, exchanges, queues, classic_queues or quorum_queues
        #[arg(long, value_name = "KIND", default_value = "all")]
        apply_to: String,
        /// Of the policies that match, only the highest applies
        #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
        priority: i32,
    },
    /// Delete a policy
    Delete { name: String },
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List) {
        Action::List => api.show_list(&api.all("policies").get().await?, POLICIES),
        Action::Set { name, pattern, definition, apply_to, priority } => {
            let definition = Value::from_iter(definition);
            let policy =
                json!({ "pattern": pattern, "definition": definition, "apply-to": apply_to, "priority": priority });
            api.item("policies", &[&name]).put(policy).await?;
            api.show_done(format!("Set policy '{name}'."))
        }
        Action::Delete { name } => {
            api.item("policies", &[&name]).delete().await?;
            api.show_done(format!("Deleted policy '{name}'."))
        }
    }
}
