//! Trivium's core: RabbitMQ's model of exchanges, bindings, queues and acks, with no sockets and no wire formats.
//!
//! An adapter implements [`session::Protocol`], and does all its work through a [`Client`] and its [`Channel`]s.

mod access;
mod admin;
mod arguments;
mod bell;
mod broker;
mod catalog;
mod ceiling;
mod client;
mod clock;
pub mod cluster;
mod encoding;
mod error;
mod holds;
mod ledger;
mod message;
mod node;
mod pressure;
mod publish;
mod queue;
pub mod replica;
mod routing;
pub mod session;
mod settings;
mod store;
mod vhost;
mod workers;

pub use access::{
    Action, Credentials, Digest, Limits, Login, PasswordHash, Pending, Permission, Scope, Token, TokenVerifier,
    TopicPermission, User, UserSpec, as_levels,
};
pub use admin::*;
pub use broker::{Broker, DataDirectory};
pub use client::*;
pub use clock::Millis;
pub use error::{Error, ErrorKind, Resource, Result, Shortage};
pub use holds::Hold;
pub use message::*;
pub use queue::Counters;
pub use routing::{Binding, Destination, Filter, Syntax, TopicTrie};
pub use settings::{FirstUser, Settings};
pub use store::OpenError;
pub use vhost::{ApplyTo, DELAY_QUEUE, Policy, Tap, Tapped, VhostSpec};

use base64::Engine;

/// The name and version by which the broker introduces itself.
pub const PRODUCT: &str = "Trivium";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub const DEFAULT_VHOST: &str = "/";
/// The exchange on which MQTT topics and STOMP `/topic/` destinations live.
pub const TOPIC_EXCHANGE: &str = "amq.topic";
/// Queues that are generated under this prefix carry direct replies, and their maker needs no permission for them.
pub const DIRECT_REPLY_PREFIX: &str = "amq.rabbitmq.reply-to.";

/// 22 URL-safe characters that can't be guessed, for generated names.
pub fn random_token() -> String {
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(random_bytes())
}

/// Far above the ids that a single node counts up to, and far enough below the end to count on from.
pub fn random_id() -> u64 {
    (u128::from_le_bytes(random_bytes()) as u64 >> 1).max(1 << 48)
}

fn random_bytes() -> [u8; 16] {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
