//! Topics and the routing keys that stand for them, for tools that show one as the other.

use crate::codec::topic;
use crate::session::apply_prefix;
use trivium_core::Draft;

pub use crate::session::{client_id_of, session_queue};
pub use topic::name_for_key as topic_for_key;

/// The key under which a publish to this topic is routed and its delay in milliseconds, or why it is refused.
pub fn key_for_topic(name: &str) -> Result<(Vec<u8>, Option<u64>), String> {
    let mut key = Vec::new();
    topic::name_to_key(name.as_bytes(), &mut key).map_err(|fault| fault.cause().to_owned())?;
    let mut draft = Draft::default();
    draft.label.key = &key;
    apply_prefix(&mut draft).map_err(|fault| fault.cause().to_owned())?;
    Ok((draft.label.key.to_vec(), draft.delay))
}

/// The pattern that a topic filter is bound with, or why it is refused.
pub fn pattern_for_filter(filter: &str) -> Result<Vec<u8>, String> {
    topic::check_filter(filter).map_err(|fault| fault.cause().to_owned())?;
    Ok(topic::swapped(topic::shared_filter(filter).unwrap_or(filter)))
}

/// The topic filter that was bound with this pattern.
pub fn filter_for_pattern(pattern: &[u8]) -> String {
    topic::escape_unprintable(&topic::swapped(pattern))
}

/// A key as a topic, with nothing escaped, so that [`exact_key`] gives it back even if no client could publish to it.
pub fn exact_topic(key: &[u8]) -> String {
    String::from_utf8_lossy(&topic::swapped(key)).into()
}

pub fn exact_key(name: &str) -> Vec<u8> {
    topic::swapped(name)
}
