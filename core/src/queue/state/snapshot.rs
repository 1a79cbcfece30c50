//! A queue's part of a checkpoint.

use super::State;
use crate::clock::NEVER;
use crate::queue::effects::Change;
use crate::queue::entry::Entry;
use crate::queue::lane::Part;
use crate::store::Location;

/// What memory refers to in the log. The rest that is in use is found by reading the pages.
#[derive(Default)]
pub(crate) struct Roots {
    pub messages: Vec<Location>,
    pub pages: Vec<Location>,
}

impl State {
    /// Adds to `roots`, and returns the changes that rebuild the durable part.
    pub fn snapshot(&self, roots: &mut Roots) -> Vec<Change> {
        let rare = self.rare.as_deref();
        let lanes = || self.ready.lanes().iter().chain(rare.into_iter().flat_map(|rare| rare.outbox.lanes()));
        let held = || rare.into_iter().flat_map(|rare| &rare.held);

        // Whatever has left its lane is older than all that is still in it, and goes back in front.
        let mut loose: Vec<&Entry> = (self.unsettled.values().map(|unsettled| &unsettled.entry))
            .chain(self.dealt())
            .chain(rare.into_iter().flat_map(|rare| rare.outgoing.entries()))
            .chain(held().map(|(_, entry)| entry))
            .chain(lanes().flat_map(|lane| lane.returned()))
            .filter(|entry| entry.position != 0)
            .collect();
        loose.sort_by_key(|entry| entry.sequence);
        let loose = loose.into_iter().map(|entry| (entry.lane, Part::Entry(entry)));

        let mut changes = Vec::new();
        for (lane, part) in loose.chain(lanes().flat_map(|lane| lane.parts().map(|part| (lane.key, part)))) {
            match part {
                Part::Entry(entry) => {
                    roots.messages.extend(entry.location());
                    changes.extend(entry.durable.then(|| Change::Added(entry.without_message())));
                }
                Part::Run(run) => {
                    roots.pages.push(run.location);
                    changes.extend((run.durable.count > 0).then_some(Change::Paged { lane, run }));
                }
            }
        }
        if !self.nature.is_stored {
            return Vec::new();
        }
        for (&(held_until, sequence), &Entry { lane, returns, .. }) in held().filter(|(_, entry)| entry.durable) {
            changes.push(Change::Returned { lane, sequence, returns, held_until });
        }
        changes.push(Change::Counters { next_sequence: self.next_sequence, redelivered_below: self.redelivered_below });
        changes.push(Change::UnusedSince(Some(self.unused_since).filter(|since| *since != NEVER)));
        changes.extend(rare.map(|rare| rare.consumed_at).filter(|time| *time > 0).map(Change::Consumed));
        changes
    }
}
