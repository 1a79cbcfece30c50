//! What the fuzz targets share.

pub use trivium_amqp::codec as amqp;
pub use trivium_mqtt::codec as mqtt;
pub use trivium_stomp::codec as stomp;

// It is private to the gateway, so its source is compiled here once more.
#[path = "../../gateway/src/transport/websocket/frames/mod.rs"]
pub mod websocket;

mod link;
pub mod script;
mod wire;

pub use wire::Wire;

use std::path::Path;
use std::sync::Arc;
use trivium_core::session::{Entrance, Peer, Protocol};
use trivium_core::{Broker, OpenError, Settings};

/// Opens a broker whose limits are low enough for a short input to reach.
pub fn open(directory: &Path, disk_free_limit: u64) -> Result<Broker, OpenError> {
    let settings = Settings {
        max_message_size: 2048,
        max_transaction_size: 4096,
        disk_free_limit: Some(disk_free_limit),
        ..Settings::default()
    };
    let formats = [trivium_amqp::Amqp::FORMAT, trivium_mqtt::Mqtt::FORMAT, trivium_stomp::Stomp::FORMAT];
    Broker::open(directory, settings, formats.into())
}

pub fn local_peer(entrance: Entrance) -> Peer {
    Peer::new(([127, 0, 0, 1], 1).into(), Arc::new(entrance))
}
