//! A message's place in one queue.

use crate::clock::{Millis, NEVER};
use crate::store::{Location, Position};
use crate::{Message, MessageId, Qos};
use serde::{Deserialize, Serialize};
use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

/// The lane of entries that have left the queue and wait to be published elsewhere.
pub(crate) const OUTBOX: u32 = u32::MAX;

/// The order of the fields is part of the storage format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// Counts up within the queue, and is never used twice for a durable entry. Until a queue takes the entry,
    /// this is the publisher's ticket for it.
    pub sequence: u64,
    /// Lower lanes go first. Until a queue takes the entry, this is the message's priority.
    pub lane: u32,
    #[serde(with = "never_as_zero")]
    pub deadline: Millis,
    /// `None` while the message is only on disk.
    #[serde(skip)]
    pub message: Option<Message>,
    /// Zero while the message is only in memory.
    pub position: Position,
    /// Of its record in the log, which is also about what it takes in memory.
    pub size: u32,
    pub body_size: u32,
    /// How often consumers gave it back.
    pub returns: u32,
    pub qos: Qos,
    /// Outlives a restart. Until a queue takes the entry, this is whether the message is persistent.
    pub durable: bool,
    pub retained: bool,
    pub redelivered: bool,
    /// Why it is in the outbox.
    pub fate: Option<Fate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fate {
    Rejected,
    Expired,
    TooMany,
    DeliveryLimit,
}

/// The first moment at which `span` has surely passed, though the clock counts whole milliseconds.
pub(crate) fn deadline_after(now: Millis, span: u64) -> Millis {
    now.saturating_add(span).saturating_add(u64::from(span > 0))
}

impl Entry {
    #[inline(always)]
    pub fn new(message: Message, now: Millis) -> Entry {
        let label = message.label();
        Entry {
            sequence: 0,
            lane: label.priority.into(),
            deadline: label.ttl.map_or(NEVER, |ttl| deadline_after(now, ttl)),
            position: 0,
            size: Location::size_for(message.stored_size()),
            body_size: message.body().len() as u32,
            returns: 0,
            qos: label.qos,
            durable: label.persistent,
            retained: false,
            redelivered: false,
            fate: None,
            message: Some(message),
        }
    }

    #[inline]
    pub fn without_message(&self) -> Entry {
        Entry { message: None, ..*self }
    }

    #[inline]
    pub fn id(&self) -> MessageId {
        MessageId { lane: self.lane, sequence: self.sequence }
    }

    pub fn location(&self) -> Option<Location> {
        (self.position != 0).then_some(Location { position: self.position, size: self.size })
    }

    /// The bytes of its message that are in memory.
    #[inline]
    pub fn resident(&self) -> usize {
        if self.message.is_some() { self.size as usize } else { 0 }
    }

    #[inline]
    pub fn tally(&self) -> Tally {
        let sheddable = if self.qos == Qos::AtMostOnce { self.size.into() } else { 0 };
        Tally { count: 1, bytes: self.body_size.into(), sheddable }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub count: u64,
    /// Of the bodies alone, as length limits count them.
    pub bytes: u64,
    /// The whole size of the entries at QoS 0.
    pub sheddable: u64,
}

impl AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Tally) {
        self.count += other.count;
        self.bytes += other.bytes;
        self.sheddable += other.sheddable;
    }
}

impl SubAssign for Tally {
    #[inline]
    fn sub_assign(&mut self, other: Tally) {
        self.count -= other.count;
        self.bytes -= other.bytes;
        self.sheddable -= other.sheddable;
    }
}

impl Sum for Tally {
    #[inline]
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        let mut total = Tally::default();
        tallies.for_each(|tally| total += tally);
        total
    }
}

/// Most entries have no deadline, and zero takes one byte where the largest number takes ten.
mod never_as_zero {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(deadline: &u64, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_u64(deadline.wrapping_add(1))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
        Ok(u64::deserialize(input)?.wrapping_sub(1))
    }
}
