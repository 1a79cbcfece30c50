//! `trivium subscribe`

use super::place::Place;
use super::{Plan, Role, Subscription, Tenure, unique_word};
use crate::cli::network::Access;
use crate::cli::output::{self, harmless};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::pin::pin;

#[derive(clap::Args)]
pub struct Subscribe {
    #[command(flatten)]
    place: Place,
    /// Stop after this many messages [default: at Ctrl-C]
    #[arg(long, short = 'n')]
    count: Option<NonZeroU64>,
    /// Print a line of JSON for each message
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    access: Access,
}

impl Subscribe {
    pub async fn run(self) -> Result<()> {
        let (place, remote) = (&self.place, self.place.remote(&self.access)?);
        let subscription = if place.queue {
            Subscription { queue: place.topic.clone(), tenure: Tenure::Existing, binding: None }
        } else {
            let binding = Some((place.exchange.clone(), remote.protocol.pattern(&place.topic)?));
            Subscription { queue: format!("trivium-{}", unique_word()), tenure: Tenure::Private, binding }
        };
        let mut left = self.count.map_or(u64::MAX, NonZeroU64::get);
        let plan = Plan::reliable(Role::Subscriber(subscription), place.client_id.as_deref());
        // What it takes and does not print would go back marked as redelivered.
        let window = plan.window.min(left.try_into().unwrap_or(u16::MAX));
        let mut client = remote.connect(Plan { window, ..plan }).await?;
        output::note(format_args!("Subscribed to '{}'.", place.topic));

        let mut interrupted = pin!(tokio::signal::ctrl_c());
        while left > 0 {
            let mut lines = String::new();
            let received = client.receive(|topic, body| {
                lines += &self.line(topic, body);
                left -= 1;
                if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            // Only what has been printed is acknowledged.
            output::print(lines).and(received)?;
            tokio::select! {
                exchanged = client.exchange(), if left > 0 => exchanged?,
                _ = &mut interrupted, if left > 0 => break,
                else => {}
            }
        }
        client.close().await;
        Ok(())
    }

    fn line(&self, topic: &[u8], body: &[u8]) -> String {
        if !self.json {
            return format!("{} {}\n", harmless(topic), harmless(body));
        }
        let (payload, encoding) = match str::from_utf8(body) {
            Ok(text) => (text.into(), "string"),
            Err(_) => (BASE64_STANDARD.encode(body), "base64"),
        };
        let topic = String::from_utf8_lossy(topic);
        format!("{}\n", json!({ "topic": topic, "payload": payload, "payload_encoding": encoding }))
    }
}
