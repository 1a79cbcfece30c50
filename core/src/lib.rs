//! Trivium's core: RabbitMQ's model of exchanges, bindings, queues and acks, with no sockets and no wire formats.
#![allow(dead_code)]

mod client;
mod clock;
mod encoding;
mod error;
mod message;
mod routing;
pub mod session;
mod settings;

pub use client::*;
pub use clock::Millis;
pub use error::{Error, ErrorKind, Resource, Result, Shortage};
pub use message::*;
pub use routing::{Binding, Destination, Filter, Syntax, TopicTrie};
pub use settings::Settings;

/// The name and version by which the broker introduces itself.
pub const PRODUCT: &str = "Trivium";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub const DEFAULT_VHOST: &str = "/";
/// The exchange on which MQTT topics and STOMP `/topic/` destinations live.
pub const TOPIC_EXCHANGE: &str = "amq.topic";
