//! A message as the log holds it: a fixed head, then its parts as they lie in memory.

use super::{FormatId, Head, Message, Qos};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::Bytes;
use std::sync::atomic::{AtomicU64, Ordering};
use triomphe::ThinArc;

const HEAD_SIZE: usize = 36;

impl Message {
    pub(crate) fn stored_size(&self) -> usize {
        HEAD_SIZE + self.size()
    }

    pub(crate) fn stored_at(&self) -> u64 {
        self.head().stored_at.load(Ordering::Relaxed)
    }

    pub(crate) fn set_stored_at(&self, position: u64) {
        self.head().stored_at.store(position, Ordering::Relaxed);
    }

    /// Tells it from every other message that exists.
    pub(crate) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub(crate) fn write_stored(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.stored_head());
        out.extend_from_slice(&self.0.slice);
        out.extend_from_slice(self.remainder());
    }

    #[inline]
    fn stored_head(&self) -> [u8; HEAD_SIZE] {
        let head = self.head();
        let flags = u8::from(head.persistent) | u8::from(head.retain) << 1;
        let mut fixed = [0; HEAD_SIZE];
        fixed[..4].copy_from_slice(&[head.format.0, flags, head.qos as u8, head.priority]);
        fixed[4..12].copy_from_slice(&head.published_at.to_le_bytes());
        fixed[12..20].copy_from_slice(&head.ttl.to_le_bytes());
        fixed[20..].copy_from_slice(head.ends.map(u32::to_le_bytes).as_flattened());
        fixed
    }

    pub(crate) fn read_stored(stored: &[u8], position: u64) -> Option<Message> {
        let (head, parts) = stored.split_at_checked(HEAD_SIZE)?;
        Message::from_stored(head, parts, &[], position)
    }

    #[inline]
    fn from_stored(head: &[u8], parts: &[u8], remainder: &[u8], position: u64) -> Option<Message> {
        let (&[format, flags, qos, priority], rest) = head.split_first_chunk()?;
        let (published_at, rest) = rest.split_first_chunk()?;
        let (ttl, rest) = rest.split_first_chunk()?;
        let ends = rest.first_chunk::<16>()?;
        let ends: [u32; 4] = std::array::from_fn(|index| u32::from_le_bytes(ends.as_chunks().0[index]));
        let head = Head {
            own_body: (!remainder.is_empty()).then(|| remainder.to_vec().into()),
            stored_at: AtomicU64::new(position),
            published_at: u64::from_le_bytes(*published_at),
            ttl: u64::from_le_bytes(*ttl),
            ends,
            format: FormatId(format),
            persistent: flags & 1 != 0,
            qos: Qos::from_number(qos)?,
            retain: flags & 2 != 0,
            priority,
        };
        (ends.is_sorted() && ends[3] as usize <= parts.len())
            .then(|| Message(ThinArc::from_header_and_slice(head, parts)))
    }
}

/// Between nodes it travels in the same form.
impl Serialize for Message {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        (Bytes::new(&self.stored_head()), Bytes::new(&self.0.slice), Bytes::new(self.remainder())).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Message, D::Error> {
        let (head, parts, remainder) = <(&[u8], &[u8], &[u8])>::deserialize(input)?;
        Message::from_stored(head, parts, remainder, 0)
            .ok_or_else(|| serde::de::Error::custom("a message is malformed"))
    }
}
