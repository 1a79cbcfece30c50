//! A connection's subscriptions, and the message ids that lead back to them: `<tag>@@<session>@@<number>`.

use crate::codec::number;
use foldhash::HashMap;
use smallvec::SmallVec;
use trivium_core::SubscriptionId;

/// Names a subscription: `T_` and its id, or `Q_` and its destination if it has no id, as they are on the wire.
#[derive(Clone, Debug)]
pub struct Tag(SmallVec<[u8; 48]>);

impl Tag {
    pub fn of_id(id: &[u8]) -> Tag {
        Tag(b"T_".iter().chain(id).copied().collect())
    }

    pub fn of_destination(destination: &[u8]) -> Tag {
        Tag(b"Q_".iter().chain(destination).copied().collect())
    }

    pub fn id(&self) -> Option<&[u8]> {
        self.0.strip_prefix(b"T_")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Auto,
    Cumulative,
    Individual,
}

#[derive(Debug)]
pub struct Subscription {
    pub tag: Tag,
    pub acks: Acks,
    /// As it is on the wire.
    pub destination: Box<[u8]>,
    pub queue: String,
    /// Whether the queue was made to stand for this subscription.
    pub owns_queue: bool,
}

pub struct Active {
    pub subscription: Subscription,
    /// How each of its MESSAGE frames starts, up to the number in `message-id`.
    opening: Box<[u8]>,
    id_start: usize,
}

impl Active {
    #[inline]
    pub fn opening(&self) -> &[u8] {
        &self.opening
    }

    /// A message id without its number.
    #[inline]
    pub fn id_prefix(&self) -> &[u8] {
        &self.opening[self.id_start..]
    }
}

pub struct Subscriptions {
    /// `@@<session>@@`. It keeps an ACK from an earlier connection from settling the wrong message.
    infix: Box<[u8]>,
    by_id: Vec<Option<Active>>,
    by_tag: HashMap<Box<[u8]>, SubscriptionId>,
}

impl Subscriptions {
    pub fn new(session: &str) -> Subscriptions {
        let infix = format!("@@{session}@@").into_bytes().into();
        Subscriptions { infix, by_id: Vec::new(), by_tag: HashMap::default() }
    }

    pub fn insert(&mut self, id: SubscriptionId, subscription: Subscription) {
        let mut opening = b"MESSAGE\n".to_vec();
        if let Some(id) = subscription.tag.id() {
            opening.extend([b"subscription:", id, b"\n"].concat());
        }
        opening.extend(b"message-id:");
        let id_start = opening.len();
        opening.extend(subscription.tag.0.iter().chain(&self.infix));

        let index = id.0 as usize;
        if self.by_id.len() <= index {
            self.by_id.resize_with(index + 1, || None);
        }
        self.by_tag.insert(subscription.tag.0[..].into(), id);
        self.by_id[index] = Some(Active { subscription, opening: opening.into(), id_start });
    }

    pub fn remove(&mut self, id: SubscriptionId) -> Option<Subscription> {
        let subscription = self.by_id.get_mut(id.0 as usize)?.take()?.subscription;
        self.by_tag.remove(&subscription.tag.0[..]);
        Some(subscription)
    }

    #[inline]
    pub fn get(&self, id: SubscriptionId) -> Option<&Active> {
        self.by_id.get(id.0 as usize)?.as_ref()
    }

    pub fn find(&self, tag: &Tag) -> Option<SubscriptionId> {
        self.by_tag.get(&tag.0[..]).copied()
    }

    pub fn find_by_destination(&self, destination: &[u8]) -> Option<SubscriptionId> {
        let goes_there = |id: &_| self.get(*id).is_some_and(|active| *active.subscription.destination == *destination);
        self.find(&Tag::of_destination(destination)).or_else(|| self.by_tag.values().copied().find(goes_there))
    }

    /// The ack mode and the number of the delivery that a message id names.
    #[inline]
    pub fn resolve(&self, message_id: &[u8]) -> Option<(Acks, u64)> {
        let (prefix, digits) = message_id.split_at(message_id.iter().rposition(|byte| *byte == b'@')? + 1);
        let id = self.by_tag.get(prefix.strip_suffix(&*self.infix)?)?;
        Some((self.get(*id)?.subscription.acks, number(digits)?))
    }
}
