//! Committed entries and snapshots, and what they change in the running broker.

use super::Steward;
use crate::catalog::Edit;
use crate::cluster::Home;
use crate::replica::{DEFINITIONS, Group, GroupId, Incoming, LogEntry, Machine, Op, Payload, RETAINED};
use crate::store::Position;
use std::io;
use std::sync::atomic::Ordering::SeqCst;

impl Steward<'_> {
    pub(super) fn apply(&mut self, group: GroupId, entries: &[LogEntry]) -> io::Result<()> {
        // Held throughout, so that a checkpoint finds the catalog as the machine's last entry left it.
        let mut machine = self.cluster.group(group).machine.lock();
        for entry in entries {
            let counts = Group::apply(&mut machine, entry, self.node)?;
            if group == DEFINITIONS {
                self.cluster.definitions_seen.store(entry.stamp.index, SeqCst);
            }
            for op in std::mem::take(&mut machine.edits) {
                match op {
                    Op::Edit(edit) => self.enact(edit)?,
                    Op::Revise(edit) if self.node.catalog.definition(edit.id()).is_some() => self.enact(edit)?,
                    _ => {}
                }
            }
            self.note_progress(group, &machine);
            if let Payload::Proposal(proposal) = &entry.payload {
                self.note_applied(group, &proposal.0.value, counts, &machine);
            }
        }
        drop(machine);
        if group == DEFINITIONS {
            self.take_early_parcels();
        }
        Ok(())
    }

    fn enact(&mut self, edit: Edit) -> io::Result<()> {
        let (id, removes) = (edit.id(), edit.is_removal());
        let was_known = self.cluster.queues.contains_key(&id);
        self.broker.enact(edit);
        self.cluster.changes.fetch_add(1, SeqCst);
        if removes {
            self.sweep_soon();
        } else if let Some(queue) = self.cluster.queues.get(&id).map(|queue| queue.clone()).filter(|_| !was_known)
            && let Some(Home::Group(group)) = queue.home()
            && self.reign(group).is_some_and(|reign| reign.runs_queues())
        {
            self.awaken(&queue, &self.cluster.group(group).machine.lock())?;
        }
        Ok(())
    }

    fn note_progress(&self, group: GroupId, machine: &Machine) {
        let index = machine.head.index();
        match group {
            DEFINITIONS => self.cluster.definitions.set(index),
            RETAINED => self.cluster.retained.set(index),
            _ => {}
        }
    }

    pub(super) fn install(&mut self, snapshot: Incoming) -> Position {
        let group = snapshot.group();
        self.abdicate(group);
        let mut machine = self.cluster.group(group).machine.lock();
        let position = snapshot.install(&mut machine);
        if group == DEFINITIONS {
            self.cluster.definitions_seen.store(machine.head.index(), SeqCst);
            let wanted =
                machine.edits.drain(..).filter_map(|op| if let Op::Edit(edit) = op { Some(edit) } else { None });
            if let Err(error) =
                self.node.catalog.edits_towards(wanted).into_iter().try_for_each(|edit| self.enact(edit))
            {
                self.cluster.fail(&error);
            }
        }
        self.note_progress(group, &machine);
        drop(machine);
        self.take_early_parcels();
        position
    }
}
