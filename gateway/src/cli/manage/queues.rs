//! `trivium queues`

use super::view::{Column, NAME, VHOST, text};
use super::{Api, Arguments};
use crate::cli::output;
use anyhow::{Result, ensure};
use serde_json::{Value, json};

const QUEUES: &[Column] = &[
    VHOST,
    NAME,
    ("READY", "messages_ready"),
    ("UNACKED", "messages_unacknowledged"),
    ("CONSUMERS", "consumers"),
    ("DURABLE", "durable"),
    ("POLICY", "policy"),
];
const MESSAGES: &[Column] =
    &[("ID", "id"), ("EXCHANGE", "exchange"), ("KEY", "routing_key"), ("BYTES", "payload_bytes"), ("BODY", "payload")];
/// The bytes of a body that a table shows.
pub const PREVIEW: usize = 80;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the queues (the default)
    List {
        /// Only those whose names contain this
        containing: Option<String>,
    },
    /// Show all that is known of a queue
    Show { name: String },
    /// Make a durable queue
    Create {
        name: String,
        #[command(flatten)]
        arguments: Arguments,
    },
    /// Delete the messages that wait in a queue
    Purge { name: String },
    /// Delete an empty queue
    Delete {
        name: String,
        /// Even if it has messages
        #[arg(long)]
        force: bool,
    },
    /// Show waiting messages, and leave them in place
    Peek {
        name: String,
        /// How many
        #[arg(long, short = 'n', default_value_t = 20)]
        count: u32,
        /// How many to pass over first
        #[arg(long, default_value_t = 0)]
        offset: u64,
    },
    /// Move waiting messages to a queue or an exchange
    Move {
        name: String,
        /// The queue that gets them
        #[arg(required_unless_present = "exchange")]
        destination: Option<String>,
        /// The exchange that gets them instead
        #[arg(long, short, value_name = "NAME", conflicts_with = "destination")]
        exchange: Option<String>,
        /// Their key on that exchange [default: each keeps its own]
        #[arg(long, conflicts_with = "destination")]
        key: Option<String>,
        #[command(flatten)]
        selection: Selection,
    },
    /// Send dead letters back to the queues that they came from
    Replay {
        name: String,
        #[command(flatten)]
        selection: Selection,
    },
}

#[derive(clap::Args)]
pub struct Selection {
    /// Only this many, from the front [default: all]
    #[arg(long, short = 'n')]
    count: Option<u64>,
    /// Only the message with this id, as `peek` shows it; may be repeated
    #[arg(long = "id", value_name = "ID", conflicts_with = "count")]
    ids: Vec<String>,
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List { containing: None }) {
        Action::List { containing } => api.show_list(&api.all("queues").query("name", containing).get().await?, QUEUES),
        Action::Show { name } => api.show_one(&api.item("queues", &[&name]).get().await?),
        Action::Create { name, arguments } => {
            api.item("queues", &[&name]).put(json!({ "durable": true, "arguments": arguments.into_json() })).await?;
            api.show_done(format!("Queue '{name}' is ready."))
        }
        Action::Purge { name } => {
            api.item("queues", &[&name, "contents"]).delete().await?;
            api.show_done(format!("Purged queue '{name}'."))
        }
        Action::Delete { name, force } => {
            let queue = || api.item("queues", &[&name]);
            let messages = queue().get().await?["messages"].as_u64().unwrap_or_default();
            ensure!(
                force || messages == 0,
                "queue '{name}' is not empty; --force deletes it with its {messages} message(s)"
            );
            queue().query("if-empty", (!force).then_some(true)).delete().await?;
            api.show_done(format!("Deleted queue '{name}'."))
        }
        Action::Peek { name, count, offset } => peek(api, &name, count, offset).await,
        Action::Move { name, destination, exchange, key, selection } => {
            let to = [("queue", destination), ("exchange", exchange), ("routing_key", key)];
            let to = to.into_iter().filter_map(|(field, value)| Some((field, value?))).collect();
            transfer(api, &name, ("move", "Moved"), selection, to).await
        }
        Action::Replay { name, selection } => transfer(api, &name, ("replay", "Replayed"), selection, json!({})).await,
    }
}

async fn peek(api: &Api, name: &str, count: u32, offset: u64) -> Result<()> {
    let (mut messages, count) = (Vec::new(), count as usize);
    let progress = output::progress(Some(count as u64), "reading");
    // The broker cuts a page short when it grows large.
    while messages.len() < count {
        let page = api.item("queues", &[name, "messages"]).query("offset", Some(offset + messages.len() as u64));
        let page = page.query("count", Some((count - messages.len()).min(500)));
        let mut page = page.query("truncate", (!api.prints_json).then_some(PREVIEW)).get().await?;
        let Some(items) = page["items"].as_array_mut().filter(|items| !items.is_empty()) else { break };
        messages.append(items);
        progress.set_position(messages.len() as u64);
    }
    drop(progress);
    api.show_list(&messages.into(), MESSAGES)
}

async fn transfer(
    api: &Api,
    name: &str,
    (verb, done): (&str, &str),
    selection: Selection,
    mut body: Value,
) -> Result<()> {
    let named = selection.ids.len() as u64;
    match selection {
        Selection { count: Some(count), .. } => body["count"] = count.into(),
        Selection { ids, .. } if ids.is_empty() => body["all"] = true.into(),
        Selection { ids, .. } => body["ids"] = ids.into(),
    }
    let answer = api.item("queues", &[name, "messages", verb]).post(body).await?;
    api.show_outcome(&answer, format!("{done} {} message(s).", answer["count"]))?;
    let left = answer["left_behind"].as_u64().unwrap_or_default();
    ensure!(left == 0, "{left} message(s) stay in '{name}': {}", text(&answer["reason"]));
    let missing = named.saturating_sub(answer["count"].as_u64().unwrap_or_default());
    ensure!(missing == 0, "{missing} of those messages no longer wait in '{name}'");
    Ok(())
}
