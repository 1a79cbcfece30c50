//! The packet ids of deliveries that the client has not finished acknowledging.
//!
//! A persistent session must send a message again under the same id. So that QoS 1 needs no record for that, the id
//! follows from the message's sequence in the session's queue, and only one that could not have that id is recorded.

use super::record::Step;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use trivium_core::{Qos, SubscriptionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The id is taken, but this connection has not sent the PUBLISH yet.
    Reserved,
    AwaitsPuback,
    AwaitsPubrec,
    AwaitsPubcomp,
}

impl Stage {
    #[inline]
    pub fn after_sending(qos: Qos) -> Stage {
        if qos == Qos::ExactlyOnce { Stage::AwaitsPubrec } else { Stage::AwaitsPuback }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Flight {
    pub stage: Stage,
    pub tag: u64,
    pub sequence: u64,
    pub is_recorded: bool,
}

#[derive(Default)]
pub struct Flights {
    by_id: HashMap<u16, Flight>,
    /// The ids that an earlier connection used, by source and sequence, until their messages come round again.
    expected: BTreeMap<(u32, u64), (u16, Step)>,
}

/// The id that follows `number`, which is a sequence or the last id.
#[inline]
pub fn natural_id(number: u64) -> u16 {
    (number % u64::from(u16::MAX)) as u16 + 1
}

impl Flights {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    #[inline]
    pub fn has_room(&self, window: u16) -> bool {
        self.by_id.len() - self.expected.len() < window.into() && self.by_id.len() < u16::MAX.into()
    }

    #[inline]
    pub fn expects_any(&self) -> bool {
        !self.expected.is_empty()
    }

    /// Returns whether the id was free.
    #[inline]
    pub fn try_start(&mut self, id: u16, flight: Flight) -> bool {
        let Entry::Vacant(vacant) = self.by_id.entry(id) else { return false };
        vacant.insert(flight);
        true
    }

    /// The first free id from `id` on. There must be room.
    pub fn free_id(&self, mut id: u16) -> u16 {
        while self.by_id.contains_key(&id) {
            id = natural_id(id.into());
        }
        id
    }

    pub fn set(&mut self, id: u16, flight: Flight) {
        self.by_id.insert(id, flight);
    }

    #[inline]
    pub fn get_mut(&mut self, id: u16) -> Option<&mut Flight> {
        self.by_id.get_mut(&id)
    }

    #[inline]
    pub fn remove(&mut self, id: u16) -> Option<Flight> {
        self.by_id.remove(&id)
    }

    /// Keeps an id for the message that had it on an earlier connection.
    pub fn expect(&mut self, id: u16, source: SubscriptionId, sequence: u64, step: Step) {
        if self.expected.insert((source.0, sequence), (id, step)).is_none() {
            self.set(id, Flight { stage: Stage::Reserved, tag: 0, sequence, is_recorded: true });
        }
    }

    pub fn take_expected(&mut self, source: SubscriptionId, sequence: u64) -> Option<u16> {
        self.expected.remove(&(source.0, sequence)).map(|(id, _)| id)
    }

    /// Stops expecting one of the source's messages from before `sequence`, and returns its id, step and sequence.
    pub fn take_overtaken(&mut self, source: SubscriptionId, sequence: u64) -> Option<(u16, Step, u64)> {
        let key = *self.expected.range((source.0, 0)..(source.0, sequence)).next()?.0;
        self.expected.remove(&key).map(|(id, step)| (id, step, key.1))
    }
}
