//! RabbitMQ's definitions file. Its items are also what the API's resources take and show.

mod access;
mod export;
mod import;
mod password;
mod topology;

pub use access::{Grant, LimitValues, TopicGrant, UserItem, VhostItem};
pub use export::{export, export_vhost};
pub use import::{import, import_file};
pub use password::HashText;
pub use topology::{BindingItem, ExchangeItem, PolicyItem, QueueItem};

/// The release of RabbitMQ whose API and definitions these are. Its tools choose their requests by this.
pub const RABBITMQ_VERSION: &str = "4.2.0";
