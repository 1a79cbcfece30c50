//! A queue's consumers, and whose turn it is.

use super::effects::{Effects, Load, Taker};
use super::entry::Entry;
use super::hand::{Hand, Needs};
use crate::{AckMode, CancelReason, Qos};
use serde::{Deserialize, Serialize};
use slab::Slab;
use std::collections::VecDeque;
use std::task::Waker;
use std::vec::Drain;

pub(crate) type ConsumerKey = usize;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub ack: AckMode,
    /// Zero for no limit.
    pub prefetch: u32,
    pub priority: i32,
    pub exclusive: bool,
    /// Wants one message and no subscription: it goes first, and does not count as a consumer.
    pub is_getter: bool,
    /// Milliseconds that a delivery may stay unsettled, or zero for any time.
    pub timeout: u64,
    /// The client does not ack, but its node does as it passes a delivery on.
    pub is_acked_by_relay: bool,
}

/// Whose a consumer is, for operators.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub connection: u64,
    pub channel: u16,
    pub name: Box<str>,
}

impl AckMode {
    #[inline]
    pub(crate) fn applies_to(self, entry: &Entry) -> bool {
        self == AckMode::Manual || self == AckMode::ByQos && entry.qos != Qos::AtMostOnce
    }
}

#[derive(Debug)]
pub(super) struct Consumer {
    pub terms: Terms,
    pub origin: Origin,
    pub hand: Hand,
    waker: Waker,
    /// Entries in its hand or unsettled that count against its prefetch.
    pub owed: u32,
    /// Its channel has no credit left.
    pub is_paused: bool,
    pub standing: Standing,
    in_turn: bool,
    /// Orders consumers by arrival.
    seniority: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Subscribed,
    /// By the broker; the client has yet to hear of it.
    Cancelled(CancelReason),
    /// Kept only until what it owes is settled.
    Left,
}

impl Consumer {
    #[inline]
    fn can_take(&self) -> bool {
        self.hand.has_room()
            && (self.terms.prefetch == 0 || self.owed < self.terms.prefetch)
            && self.standing == Standing::Subscribed
            && !self.is_paused
            && (!self.terms.is_getter || self.owed == 0 && self.hand.entries().is_empty())
    }

    #[inline]
    pub fn signal(&self, key: ConsumerKey, needs: Needs, effects: &mut Effects) {
        if needs.wake {
            effects.wake.push(self.waker.clone());
        }
        if needs.fetch {
            effects.loads.push(Load::Messages(Taker::Consumer(key)));
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Consumers {
    pub all: Slab<Consumer>,
    /// Those who can take more, the highest priority first, and within one priority in turn.
    turns: VecDeque<ConsumerKey>,
    /// Subscribed, and no getter.
    count: u32,
    arrivals: u32,
    pub has_exclusive: bool,
    /// The only one that gets messages, on a queue with a single active consumer.
    active: Option<u32>,
}

impl Consumers {
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn is_active(&self, key: ConsumerKey) -> bool {
        self.active.is_none_or(|active| active == key as u32)
    }

    pub fn subscribed(&self) -> Vec<ConsumerKey> {
        self.all.iter().filter(|(_, consumer)| consumer.standing == Standing::Subscribed).map(|(key, _)| key).collect()
    }

    #[inline]
    pub fn anyone_can_take(&self) -> bool {
        !self.turns.is_empty()
    }

    /// A getter that waited for a page must hear of it even if all in it had expired.
    pub fn wake_getters(&self, effects: &mut Effects) {
        let waiting = self.turns.iter().map(|key| &self.all[*key]).take_while(|consumer| consumer.terms.is_getter);
        effects.wake.extend(waiting.map(|getter| getter.waker.clone()));
    }

    pub fn add(&mut self, terms: Terms, origin: Origin, waker: Waker, single_active: bool) -> ConsumerKey {
        if self.all.capacity() == 0 {
            self.all.reserve_exact(1);
            self.turns.reserve_exact(1);
        }
        self.arrivals = self.arrivals.wrapping_add(1);
        let (hand, standing, seniority) = (Hand::default(), Standing::Subscribed, self.arrivals);
        let key = self.all.insert(Consumer {
            terms,
            origin,
            hand,
            waker,
            owed: 0,
            is_paused: false,
            standing,
            in_turn: false,
            seniority,
        });
        if !terms.is_getter {
            self.count += 1;
            self.has_exclusive = terms.exclusive;
            self.active = self.active.or(single_active.then_some(key as u32));
        }
        self.review(key);
        key
    }

    /// Takes a consumer out of the turns for good, and returns its hand.
    pub fn end(&mut self, key: ConsumerKey, standing: Standing) -> Vec<Entry> {
        let consumer = &mut self.all[key];
        if std::mem::replace(&mut consumer.standing, standing) == Standing::Subscribed && !consumer.terms.is_getter {
            self.count -= 1;
            self.has_exclusive = false;
        }
        let hand = self.empty_hand(key);
        if self.active == Some(key as u32) {
            let waiting = self.all.iter().filter(|(_, c)| c.standing == Standing::Subscribed && !c.terms.is_getter);
            let heir = waiting.min_by_key(|(_, c)| (-i64::from(c.terms.priority), c.seniority)).map(|(key, _)| key);
            self.active = heir.map(|key| key as u32);
            heir.into_iter().for_each(|key| self.review(key));
        }
        hand
    }

    pub fn empty_hand(&mut self, key: ConsumerKey) -> Vec<Entry> {
        let consumer = &mut self.all[key];
        let hand = consumer.hand.take_all();
        consumer.owed -= hand.iter().filter(|entry| consumer.terms.ack.applies_to(entry)).count() as u32;
        self.review(key);
        hand
    }

    /// Brings the turns up to date after any change to a consumer, and forgets one that is finished.
    pub fn review(&mut self, key: ConsumerKey) {
        let is_active = self.is_active(key);
        let consumer = &mut self.all[key];
        let belongs = (is_active || consumer.terms.is_getter) && consumer.can_take();
        let is_finished = consumer.standing == Standing::Left && consumer.owed == 0;
        match (std::mem::replace(&mut consumer.in_turn, belongs), belongs) {
            (false, true) => self.line_up(key),
            (true, false) => self.leave_turns(key),
            _ => {}
        }
        if is_finished {
            self.all.remove(key);
        }
    }

    /// Consumers mostly leave in the order in which they stand, which takes no search.
    fn leave_turns(&mut self, key: ConsumerKey) {
        if let Some(place) = self.turns.iter().position(|other| *other == key) {
            self.turns.remove(place);
        }
    }

    #[inline]
    fn line_up(&mut self, key: ConsumerKey) {
        let rank = |key: ConsumerKey| (self.all[key].terms.is_getter, self.all[key].terms.priority);
        if self.turns.back().is_none_or(|last| rank(*last) >= rank(key)) {
            self.turns.push_back(key);
        } else {
            let place = self.turns.partition_point(|other| rank(*other) >= rank(key));
            self.turns.insert(place, key);
        }
    }

    /// Gives an entry to the consumer whose turn it is. There must be one. `expected` more may follow.
    #[inline(always)]
    pub fn deal(&mut self, entry: Entry, expected: usize, effects: &mut Effects) {
        let (key, takers) = (self.turns[0], self.turns.len());
        let consumer = &mut self.all[key];
        consumer.owed += u32::from(consumer.terms.ack.applies_to(&entry));
        let credit = consumer.terms.prefetch.wrapping_sub(consumer.owed) as usize;
        let share = if consumer.hand.entries().is_empty() { credit.min(expected / takers) } else { 0 };
        let needs = consumer.hand.push(entry, share);
        consumer.signal(key, needs, effects);
        self.end_turn(key);
    }

    /// Deals one new entry or more, and logs them. A consumer that has no rival gets all that it can take at once.
    pub fn deal_arrivals(&mut self, arrivals: &mut Drain<'_, Entry>, effects: &mut Effects) {
        let (key, expected) = (self.turns[0], arrivals.len() - 1);
        let consumer = &mut self.all[key];
        let Terms { ack, prefetch, is_getter, .. } = consumer.terms;
        let (mut count, mut weight) = (0, 0);
        if self.turns.len() == 1 && !is_getter {
            let (room, most_owed) = (consumer.hand.room(), if prefetch == 0 { u32::MAX } else { prefetch });
            for entry in arrivals.as_slice() {
                if weight >= room || consumer.owed >= most_owed || entry.message.is_none() {
                    break;
                }
                effects.added(entry);
                consumer.owed += u32::from(ack.applies_to(entry));
                (count, weight) = (count + 1, weight + entry.size as usize);
            }
        }
        if count > 0 {
            let needs = consumer.hand.extend(arrivals.take(count), weight);
            consumer.signal(key, needs, effects);
            self.end_turn(key);
        } else if let Some(entry) = arrivals.next() {
            effects.added(&entry);
            self.deal(entry, expected, effects);
        }
    }

    #[inline(always)]
    fn end_turn(&mut self, key: ConsumerKey) {
        let consumer = &mut self.all[key];
        if !consumer.can_take() {
            consumer.in_turn = false;
            self.turns.pop_front();
        } else if self.turns.len() > 1 {
            self.turns.pop_front();
            self.line_up(key);
        }
    }
}
