//! What the fuzz targets share.
//!
//! The codecs are private to their crates, so their sources are compiled here once more.

#[allow(dead_code, unused_imports)]
#[path = "../../protocols/amqp/src/codec/mod.rs"]
pub mod amqp;
#[allow(dead_code, unused_imports)]
#[path = "../../protocols/mqtt/src/codec/mod.rs"]
pub mod mqtt;
#[allow(dead_code, unused_imports)]
#[path = "../../protocols/stomp/src/codec/mod.rs"]
pub mod stomp;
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
