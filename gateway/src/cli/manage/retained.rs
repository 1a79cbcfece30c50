//! `trivium retained`

use super::Api;
use super::queues::PREVIEW;
use super::view::Column;
use crate::cli::output;
use anyhow::Result;

const MESSAGES: &[Column] = &[("TOPIC", "topic"), ("QOS", "qos"), ("BYTES", "payload_bytes"), ("BODY", "payload")];

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the retained messages (the default)
    List {
        /// An MQTT topic filter [default: #]
        filter: Option<String>,
    },
    /// Forget a topic's retained message, without telling its subscribers
    Delete { topic: String },
}

pub async fn run(api: &Api, action: Option<Action>) -> Result<()> {
    match action.unwrap_or(Action::List { filter: None }) {
        Action::List { filter } => list(api, filter.as_deref()).await,
        Action::Delete { topic } => {
            api.item("retained", &[&topic]).delete().await?;
            api.show_done(format!("Deleted the retained message of '{topic}'."))
        }
    }
}

async fn list(api: &Api, filter: Option<&str>) -> Result<()> {
    let (mut messages, mut after) = (Vec::new(), None);
    let progress = output::progress(None, "reading");
    loop {
        let page = api.item("retained", &[]).query("filter", filter).query("after", after).query("count", Some(500));
        let mut page = page.query("truncate", (!api.prints_json).then_some(PREVIEW)).get().await?;
        messages.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
        progress.set_message(format!("{} messages", messages.len()));
        after = page["next"].as_str().map(str::to_owned);
        if after.is_none() {
            drop(progress);
            return api.show_list(&messages.into(), MESSAGES);
        }
    }
}
