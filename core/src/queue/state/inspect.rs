//! What an operator sees of a queue, and takes out of it.

use super::State;
use crate::MessageId;
use crate::queue::consumers::{Origin, Standing, Terms};
use crate::queue::effects::Effects;
use crate::queue::entry::Entry;
use crate::queue::lane::{Part, Wanted};

impl State {
    /// In the order of delivery, and then those that are held for a retry.
    pub(in crate::queue) fn waiting_parts(&self) -> impl Iterator<Item = Part<&Entry>> {
        let ready = self.ready.lanes().iter().flat_map(|lane| lane.returned().map(Part::Entry).chain(lane.parts()));
        ready.chain(self.rare.iter().flat_map(|rare| rare.held.values().map(Part::Entry)))
    }

    pub(in crate::queue) fn restarted_at(&self) -> u64 {
        self.restarted_at
    }

    pub(in crate::queue) fn find_waiting(&mut self, id: MessageId, remove: bool) -> Result<Option<Entry>, Wanted> {
        if let Some(found) = self.ready.in_lane(id.lane, |lane| lane.find(id.sequence, remove)).transpose()?.flatten() {
            return Ok(Some(found));
        }
        let Some(held) = self.rare.as_mut().map(|rare| &mut rare.held) else { return Ok(None) };
        let Some(key) = held.keys().find(|(_, sequence)| *sequence == id.sequence).copied() else { return Ok(None) };
        if !remove {
            return Ok(held.get(&key).cloned());
        }
        Ok(held.remove(&key).inspect(|entry| self.aside_resident -= entry.resident()))
    }

    pub(in crate::queue) fn withdraw(&mut self, id: MessageId, effects: &mut Effects) -> Result<bool, Wanted> {
        Ok(self.find_waiting(id, true)?.inspect(|entry| effects.removed(entry)).is_some())
    }

    /// Each with whether it is active, and how many deliveries it owes.
    pub fn subscribers(&self) -> impl Iterator<Item = (&Origin, Terms, bool, u32)> {
        let subscribed =
            self.consumers.all.iter().filter(|(_, c)| c.standing == Standing::Subscribed && !c.terms.is_getter);
        subscribed
            .map(|(key, consumer)| (&consumer.origin, consumer.terms, self.consumers.is_active(key), consumer.owed))
    }

    /// What is in the outbox.
    pub fn outgoing_count(&self) -> u64 {
        self.rare.as_ref().map_or(0, |rare| rare.outbox.tally().count + rare.outgoing.entries().len() as u64)
    }
}
