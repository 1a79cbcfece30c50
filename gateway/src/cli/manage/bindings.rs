//! `trivium bindings`

use super::view::{Column, VHOST, each, text};
use super::{Api, Arguments};
use anyhow::{Context, Result};
use serde_json::json;

const BINDINGS: &[Column] = &[
    VHOST,
    ("SOURCE", "source"),
    ("KEY", "routing_key"),
    ("DESTINATION", "destination"),
    ("KIND", "destination_type"),
    ("ARGUMENTS", "arguments"),
];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the bindings (the default)
    List,
    /// Bind a queue, or an exchange, to an exchange
    Create(Binding),
    /// Remove the binding that `create` makes of the same arguments
    Delete(Binding),
}

#[derive(clap::Args)]
pub struct Binding {
    /// An exchange
    source: String,
    /// A queue
    destination: String,
    /// A routing key or a pattern
    #[arg(default_value = "", hide_default_value = true)]
    key: String,
    /// DESTINATION is an exchange
    #[arg(long)]
    to_exchange: bool,
    #[command(flatten)]
    arguments: Arguments,
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    let (is_wanted, Binding { source, destination, key, to_exchange, arguments }) = match action {
        None | Some(Action::List) => return api.show_list(&api.all("bindings").get().await?, BINDINGS),
        Some(Action::Create(binding)) => (true, binding),
        Some(Action::Delete(binding)) => (false, binding),
    };
    let (path, arguments) = (["e", &source, if to_exchange { "e" } else { "q" }, &destination], arguments.into_json());
    if is_wanted {
        api.item("bindings", &path).post(json!({ "routing_key": key, "arguments": arguments })).await?;
        return api.show_done(format!("Bound '{destination}' to '{source}'."));
    }
    let bindings = api.item("bindings", &path).get().await?;
    let found = each(&bindings).find(|binding| binding["routing_key"] == *key && binding["arguments"] == arguments);
    let found = found.context("there is no binding with this key and these arguments; see `trivium bindings`")?;
    api.item("bindings", &[&path[..], &[&text(&found["properties_key"])]].concat()).delete().await?;
    api.show_done(format!("Unbound '{destination}' from '{source}'."))
}
