//! Destinations and the exchanges and keys that they stand for, for tools that show one as the other.

use crate::codec::{BadDestination, Destination, HeaderWriter, Version};

/// The exchange and the key to which a SEND to this destination goes, or why it is refused.
pub fn route_for_destination(text: &str) -> Result<(Vec<u8>, Vec<u8>), String> {
    match Destination::parse(text.as_bytes()).map_err(|why| why.to_string())? {
        Destination::Queue(key) | Destination::Address(key) => Ok((Vec::new(), key.to_vec())),
        Destination::Exchange { name, key } => Ok((name.to_vec(), key.to_vec())),
        Destination::TempQueue => Err(BadDestination::TempQueue.to_string()),
    }
}

/// The destination that a subscriber sees on a message with this exchange and key.
pub fn destination_for_route(exchange: &[u8], key: &[u8]) -> String {
    let mut line = Vec::new();
    // 1.0 has no escapes, so this is the text that a client library takes and gives.
    HeaderWriter { out: &mut line, version: Version::V1_0 }.route("", exchange, key);
    String::from_utf8_lossy(&line[":".len()..line.len() - "\n".len()]).into_owned()
}
