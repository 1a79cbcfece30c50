//! The arguments that `publish` and `subscribe` share.

use super::{Remote, Via};
use crate::cli::network::Access;
use anyhow::Result;
use trivium_core::TOPIC_EXCHANGE;

#[derive(clap::Args)]
pub struct Place {
    /// MQTT's client id [default: a random one]
    #[arg(long, value_name = "ID")]
    pub client_id: Option<String>,
    /// In the protocol's own notation: a.b in AMQP and STOMP, a/b in MQTT
    pub topic: String,
    /// TOPIC is the name of a queue
    #[arg(long, short, conflicts_with = "exchange")]
    pub queue: bool,
    /// TOPIC is a key on this exchange
    #[arg(long, short, value_name = "NAME", default_value = TOPIC_EXCHANGE)]
    pub exchange: String,
    /// amqp, mqtt or stomp for this machine, or a URL such as amqps://HOST or mqtt+ws://HOST:PORT/PATH
    #[arg(long, value_name = "BROKER", default_value = "amqp", env = "TRIVIUM_VIA", hide_env_values = true)]
    via: Via,
}

impl Place {
    pub fn remote(&self, access: &Access) -> Result<Remote> {
        self.via.resolve(access, "--via")
    }
}
