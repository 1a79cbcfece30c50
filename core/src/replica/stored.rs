//! The records in which the log and the checkpoint hold groups, and how a start rebuilds the groups from them.

use super::entries::{Entries, Slot};
use super::machine::{Image, Machine};
use super::{Batch, DEFINITIONS, GROUPS, Group, GroupId, Op, RETAINED, Stamp, group_of};
use crate::catalog::{Catalog, Definition, Edit, Id};
use crate::encoding;
use crate::queue::{ReadPage, Replay};
use crate::store::{Location, Log, OpenError};
use crate::vhost::Retained;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io;
use std::sync::Arc;

/// The order of the variants is part of the storage format.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum GroupRecord<'a> {
    Vote(Vec<u8>),
    Committed(Option<Stamp>),
    /// With the messages that its entries count in.
    Appended(Stamp, Contents<'a>, Vec<Location>),
    /// The entries from this index on are void.
    Cut(u64),
    /// Replaces the state, and purges the entries that are in it.
    Installed(Image),
    /// Replaces the entries.
    Indexed(Entries),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Contents<'a> {
    Blank,
    Membership(Cow<'a, [u8]>),
    Batch(Cow<'a, Batch>),
}

/// All groups, while the broker starts.
pub(crate) struct Groups(Vec<(Entries, Machine)>);

impl Default for Groups {
    fn default() -> Groups {
        Groups((0..GROUPS).map(|_| Default::default()).collect())
    }
}

impl Groups {
    /// `at` is where the record lies.
    pub fn apply(
        &mut self,
        group: GroupId,
        record: GroupRecord<'_>,
        at: Location,
        read: ReadPage<'_>,
    ) -> io::Result<()> {
        let (entries, machine) = self.0.get_mut(usize::from(group)).ok_or(io::ErrorKind::InvalidData)?;
        match record {
            GroupRecord::Vote(vote) => entries.vote = Some(vote),
            GroupRecord::Committed(stamp) => entries.committed = stamp,
            GroupRecord::Appended(stamp, _, messages) => entries.push(Slot::new(stamp, at, &messages, None)),
            GroupRecord::Cut(index) => entries.cut_from(index),

            GroupRecord::Installed(image) => {
                image.head.applied.into_iter().for_each(|applied| entries.purge(applied));
                *machine = Machine::from_image(image, read)?;
            }
            GroupRecord::Indexed(index) => *entries = index,
        }
        Ok(())
    }

    /// Shares a single node's data out among the groups, as if each had applied it in a first entry that has been
    /// purged. So the other members get it as a snapshot.
    pub fn found(
        catalog: &Catalog,
        mut queues: HashMap<Id, Replay>,
        retained: HashMap<Id, Retained>,
        stopped_cleanly: bool,
        mut first_entry: impl FnMut(GroupId) -> (Stamp, Vec<u8>),
    ) -> postcard::Result<Groups> {
        let mut groups = Groups::default();
        for (id, definition) in catalog.definitions()? {
            if let Definition::Queue { spec, .. } = &definition {
                let replica = groups.machine(group_of(&spec.name)).queues.entry(id).or_default();
                replica.replay = queues.remove(&id).unwrap_or_default();
                replica.state.extend(catalog.state_of(id));
            }
            groups.machine(DEFINITIONS).edits.push(Op::Edit(Edit::define(id, &definition)));
        }
        groups.machine(RETAINED).retained.extend(retained.into_iter().map(|(id, topics)| (id, Arc::new(topics))));
        for (id, (entries, Machine { head, .. })) in (0..).zip(&mut groups.0) {
            let (stamp, membership) = first_entry(id);
            (entries.purged, head.applied, head.membership) = (Some(stamp), Some(stamp), Some((stamp, membership)));
            (head.definitions, head.may_have_delivered) = (stamp.index, !stopped_cleanly);
        }
        Ok(groups)
    }

    pub fn machine(&mut self, group: GroupId) -> &mut Machine {
        &mut self.0[usize::from(group)].1
    }

    /// Appends all that they hold.
    pub fn write(&self, log: &Log, now: crate::Millis) {
        for (id, (entries, machine)) in (0..).zip(&self.0) {
            let image = machine.image(now, &mut Default::default());
            for record in [GroupRecord::Installed(image), GroupRecord::Indexed(entries.clone())] {
                log.append().change(&encoding::to_bytes(&crate::catalog::Record::Group(id, record)));
            }
        }
    }

    /// The definitions move to `catalog`.
    pub fn finish(mut self, catalog: &Catalog) -> Result<Vec<Group>, OpenError> {
        for op in std::mem::take(&mut self.machine(DEFINITIONS).edits) {
            if let Op::Edit(edit) = op {
                catalog.replay(edit);
            }
        }
        let has_gap = |(entries, machine): &(Entries, Machine)| {
            let mut next = machine.head.applied.map_or(0, |stamp| stamp.index + 1);
            entries
                .range(next..u64::MAX)
                .any(|slot| slot.stamp.index != std::mem::replace(&mut next, slot.stamp.index + 1))
        };
        if self.0.iter().any(has_gap) {
            return Err(OpenError::DamagedMember);
        }
        Ok((0..).zip(self.0).map(|(id, (entries, machine))| Group::new(id, entries, machine)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Or a leader that has a group's snapshot before that of the definitions would take all its queues for deleted.
    #[test]
    fn a_founders_groups_wait_for_its_definitions() {
        let first_entry = |_| (Stamp { term: 0, leader: 7, index: 1 }, Vec::new());
        let groups = Groups::found(&Catalog::default(), HashMap::default(), HashMap::default(), true, first_entry);
        assert!(groups.unwrap().0.iter().all(|(_, machine)| machine.head.definitions == 1));
    }
}
