//! A queue's consumers, and whose turn it is.

use super::effects::{Effects, Load, Taker};
use super::entry::Entry;
use super::hand::{Hand, Needs};
use crate::{AckMode, CancelReason, Qos};
use serde::{Deserialize, Serialize};
use slab::Slab;
use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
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
    /// The client whose session the queue is. Only nodes that have lost touch can bring two of them together.
    pub is_owner: bool,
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
    turn: Turn,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Turn {
    Out,
    In,
    /// Out, but still listed, since finding it would take a search.
    Lapsed,
}

/// Entries that one consumer gets together.
#[derive(Clone, Copy, Default)]
pub(super) struct Stretch {
    pub count: usize,
    weight: usize,
    owed: u32,
}

/// For a queue with a single active consumer.
#[derive(Debug)]
struct Succession {
    /// The only one that gets messages.
    active: ConsumerKey,
    heirs: BTreeSet<(Reverse<i32>, u32, ConsumerKey)>,
}

impl Consumer {
    fn is_finished(&self) -> bool {
        self.standing == Standing::Left && self.owed == 0 && self.turn == Turn::Out
    }

    fn as_heir(&self, key: ConsumerKey) -> (Reverse<i32>, u32, ConsumerKey) {
        (Reverse(self.terms.priority), self.seniority, key)
    }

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
    /// How many of the turns have lapsed: never the first, and at most about half.
    lapsed: u32,
    /// Subscribed, and no getter.
    count: u32,
    arrivals: u32,
    pub has_exclusive: bool,
    succession: Option<Box<Succession>>,
}

impl Consumers {
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn is_active(&self, key: ConsumerKey) -> bool {
        self.succession.as_ref().is_none_or(|succession| succession.active == key)
    }

    pub fn subscribed(&self) -> Vec<ConsumerKey> {
        self.all.iter().filter(|(_, consumer)| consumer.standing == Standing::Subscribed).map(|(key, _)| key).collect()
    }

    /// Whether none is left but those that were cancelled for their backlog.
    pub fn are_cut_off(&self) -> bool {
        let is_cut_off =
            |consumer: &Consumer| matches!(consumer.standing, Standing::Cancelled(CancelReason::Backlog(_)));
        self.count == 0 && self.all.iter().any(|(_, consumer)| is_cut_off(consumer))
    }

    #[inline]
    pub fn anyone_can_take(&self) -> bool {
        !self.turns.is_empty()
    }

    /// A getter that waited for a page must hear of it even if all in it had expired.
    pub fn wake_getters(&self, effects: &mut Effects) {
        let waiting = self.turns.iter().map(|key| &self.all[*key]).take_while(|consumer| consumer.terms.is_getter);
        effects.wake.extend(waiting.filter(|getter| getter.turn == Turn::In).map(|getter| getter.waker.clone()));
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
            turn: Turn::Out,
            seniority,
        });
        if !terms.is_getter {
            self.count += 1;
            self.has_exclusive = terms.exclusive;
            match &mut self.succession {
                Some(succession) => drop(succession.heirs.insert(self.all[key].as_heir(key))),
                none => *none = single_active.then(|| Succession { active: key, heirs: BTreeSet::new() }.into()),
            }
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
        if let Some(succession) = &mut self.succession {
            succession.heirs.remove(&consumer.as_heir(key));
        }
        let hand = self.empty_hand(key);
        if let Some(mut succession) = self.succession.take_if(|succession| succession.active == key)
            && let Some((.., heir)) = succession.heirs.pop_first()
        {
            succession.active = heir;
            self.succession = Some(succession);
            self.review(heir);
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
        match (consumer.turn, belongs) {
            (Turn::Out, true) => {
                consumer.turn = Turn::In;
                self.line_up(key);
            }
            (Turn::Lapsed, true) => (consumer.turn, self.lapsed) = (Turn::In, self.lapsed - 1),
            (Turn::In, false) => {
                (consumer.turn, self.lapsed) = (Turn::Lapsed, self.lapsed + 1);
                self.drop_lapsed();
            }
            _ if consumer.is_finished() => drop(self.all.remove(key)),
            _ => {}
        }
    }

    fn drop_lapsed(&mut self) {
        let Consumers { all, turns, lapsed, .. } = self;
        let are_many = 2 * *lapsed as usize >= turns.len();
        let mut drop_if_lapsed = |key: ConsumerKey| {
            let has_lapsed = all[key].turn == Turn::Lapsed;
            if has_lapsed {
                (all[key].turn, *lapsed) = (Turn::Out, *lapsed - 1);
                if all[key].is_finished() {
                    all.remove(key);
                }
            }
            has_lapsed
        };
        if are_many {
            turns.retain(|key| !drop_if_lapsed(*key));
        }
        while turns.pop_front_if(|key| drop_if_lapsed(*key)).is_some() {}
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

    /// Deals one new entry or more, and logs them.
    pub fn deal_arrivals(&mut self, arrivals: &mut Drain<'_, Entry>, effects: &mut Effects) {
        let stretch = self.measure(arrivals.as_slice(), |_| true);
        if stretch.count > 0 {
            arrivals.as_slice()[..stretch.count].iter().for_each(|entry| effects.added(entry));
            self.deal_stretch(stretch, arrivals.take(stretch.count), effects);
        } else if let Some(entry) = arrivals.next() {
            effects.added(&entry);
            self.deal(entry, arrivals.len(), effects);
        }
    }

    /// How many of the first entries the consumer whose turn it is gets at once: all that it can take, if it has no rival.
    #[inline]
    pub fn measure(&self, entries: &[Entry], is_live: impl Fn(&Entry) -> bool) -> Stretch {
        let (consumer, mut stretch) = (&self.all[self.turns[0]], Stretch::default());
        let Terms { ack, prefetch, is_getter, .. } = consumer.terms;
        if self.turns.len() == 1 && !is_getter {
            let (room, credit) =
                (consumer.hand.room(), if prefetch == 0 { u32::MAX } else { prefetch.saturating_sub(consumer.owed) });
            for entry in entries {
                if stretch.weight >= room || stretch.owed >= credit || entry.message.is_none() || !is_live(entry) {
                    break;
                }
                stretch.count += 1;
                stretch.weight += entry.size as usize;
                stretch.owed += u32::from(ack.applies_to(entry));
            }
        }
        stretch
    }

    /// Deals the entries that were just measured.
    #[inline]
    pub fn deal_stretch(&mut self, stretch: Stretch, entries: impl Iterator<Item = Entry>, effects: &mut Effects) {
        let key = self.turns[0];
        let consumer = &mut self.all[key];
        consumer.owed += stretch.owed;
        let needs = consumer.hand.extend(entries, stretch.weight);
        consumer.signal(key, needs, effects);
        self.end_turn(key);
    }

    #[inline(always)]
    fn end_turn(&mut self, key: ConsumerKey) {
        let consumer = &mut self.all[key];
        if !consumer.can_take() {
            consumer.turn = Turn::Out;
            self.turns.pop_front();
        } else if self.turns.len() > 1 {
            self.turns.pop_front();
            self.line_up(key);
        }
        if self.lapsed > 0 {
            self.drop_lapsed();
        }
    }
}
