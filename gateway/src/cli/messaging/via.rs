//! The broker that a client talks to: its protocol, its transport and its address.

use super::{Client, Dialogue, Plan, amqp, mqtt, stomp};
use crate::cli::network::{self, Access, Endpoint, Login, PATIENCE, Socket, Url};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use futures_util::{SinkExt, TryStreamExt};
use hyper::header::{HeaderValue, SEC_WEBSOCKET_PROTOCOL};
use std::future::ready;
use std::io;
use std::str::FromStr;
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};
use tokio_websockets::{ClientBuilder, Limits, Message};
use trivium_mqtt::address;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Amqp,
    Mqtt,
    Stomp,
}

impl Protocol {
    /// The key for a topic in this protocol's notation.
    pub(super) fn key(self, topic: &str) -> Vec<u8> {
        if self == Protocol::Mqtt { trivium_mqtt::codec::topic::swapped(topic) } else { topic.into() }
    }

    pub(super) fn pattern(self, filter: &str) -> Result<Vec<u8>> {
        if self == Protocol::Mqtt {
            address::pattern_for_filter(filter).map_err(anyhow::Error::msg)?;
        }
        Ok(self.key(filter))
    }
}

/// Each with its protocol, its usual port and whether it has TLS.
const SCHEMES: [(&str, Protocol, u16, bool); 10] = [
    ("amqp", Protocol::Amqp, 5672, false),
    ("amqps", Protocol::Amqp, 5671, true),
    ("mqtt", Protocol::Mqtt, 1883, false),
    ("mqtts", Protocol::Mqtt, 8883, true),
    ("mqtt+ws", Protocol::Mqtt, 15675, false),
    ("mqtt+wss", Protocol::Mqtt, 15676, true),
    ("stomp", Protocol::Stomp, 61613, false),
    ("stomps", Protocol::Stomp, 61614, true),
    ("stomp+ws", Protocol::Stomp, 15674, false),
    ("stomp+wss", Protocol::Stomp, 15673, true),
];

/// A URL, or only a scheme for this machine.
#[derive(Clone)]
pub struct Via {
    pub url: Url,
    pub protocol: Protocol,
    default_port: u16,
    is_tls: bool,
}

impl FromStr for Via {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Via> {
        let is_scheme = text.chars().all(|character| character.is_ascii_alphabetic() || character == '+');
        let url: Url = if is_scheme { format!("{text}://localhost").parse()? } else { text.parse()? };
        let Some((_, protocol, default_port, is_tls)) = SCHEMES.into_iter().find(|known| known.0 == url.scheme) else {
            bail!("the schemes are {}", SCHEMES.map(|known| known.0).join(", "));
        };
        let via = Via { url, protocol, default_port, is_tls };
        let takes_path = via.is_websocket() || protocol == Protocol::Amqp;
        ensure!(takes_path || via.url.path.is_empty(), "this scheme has no path; name a virtual host with --vhost");
        Ok(via)
    }
}

impl Via {
    fn is_websocket(&self) -> bool {
        self.url.scheme.contains("+ws")
    }

    /// May ask for a password. `flag` is the argument that gave this.
    pub fn resolve(&self, access: &Access, flag: &'static str) -> Result<Remote> {
        let path = &self.url.path;
        let in_url = path.strip_prefix('/').filter(|_| self.protocol == Protocol::Amqp).map(network::decode);
        Ok(Remote {
            protocol: self.protocol,
            endpoint: access.endpoint(&self.url, self.default_port, self.is_tls)?,
            websocket_path: self.is_websocket().then(|| if path.is_empty() { "/ws".into() } else { path.clone() }),
            login: access.login(&self.url)?,
            vhost: in_url.unwrap_or_else(|| access.vhost().into()),
            flag,
        })
    }
}

pub struct Remote {
    pub protocol: Protocol,
    endpoint: Endpoint,
    websocket_path: Option<String>,
    pub(super) login: Option<Login>,
    pub(super) vhost: String,
    flag: &'static str,
}

impl Remote {
    /// Returns once the client may publish, or is subscribed.
    pub async fn connect(&self, plan: Plan) -> Result<Client> {
        let is_confirmed = plan.is_reliable();
        let dialogue: Box<dyn Dialogue> = match self.protocol {
            Protocol::Amqp => Box::new(amqp::Amqp::new(self, plan)),
            Protocol::Mqtt => Box::new(mqtt::Mqtt::new(self, plan)),
            Protocol::Stomp => Box::new(stomp::Stomp::new(self, plan)),
        };
        let socket = self.endpoint.connect(self.flag).await?;
        let opening = async { Client::open(self.upgrade(socket).await?, dialogue, is_confirmed).await };
        let silence = |_| anyhow!("no answer; check that this is the protocol's port");
        let opened = tokio::time::timeout(PATIENCE, opening).await.map_err(silence).flatten();
        opened.with_context(|| self.endpoint.to_string())
    }

    /// Turns a WebSocket's messages into a stream of bytes.
    async fn upgrade(&self, socket: Box<dyn Socket>) -> Result<Box<dyn Socket>> {
        let Some(path) = &self.websocket_path else { return Ok(socket) };
        let subprotocol = HeaderValue::from_static(if self.protocol == Protocol::Mqtt { "mqtt" } else { "v12.stomp" });
        let request = ClientBuilder::new().uri(&format!("ws://{}{path}", self.endpoint))?.limits(Limits::unlimited());
        let request = request.add_header(SEC_WEBSOCKET_PROTOCOL, subprotocol)?;
        let (messages, _) = request.connect_on(socket).await.context("cannot open a WebSocket")?;
        let data = |message: Message| (message.is_binary() || message.is_text()).then(|| message.into_payload().into());
        let pieces = messages
            .sink_map_err(io::Error::other)
            .with(|bytes: Bytes| ready(io::Result::Ok(Message::binary(bytes))))
            .map_err(io::Error::other)
            .try_filter_map(move |message| ready(Ok::<Option<Bytes>, _>(data(message))));
        Ok(Box::new(SinkWriter::new(StreamReader::new(CopyToBytes::new(pieces)))))
    }
}
