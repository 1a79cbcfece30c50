//! Rebuilds a queue from its snapshot and the changes after it.

use super::{Nature, State};
use crate::clock::{Millis, NEVER};
use crate::queue::backlog::Backlog;
use crate::queue::effects::Change;
use crate::queue::entry::Entry;
use crate::queue::lane::{Lane, Wanted};
use crate::queue::page::Page;
use crate::store::Location;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

type ReadPage<'a> = &'a mut dyn FnMut(Location) -> io::Result<Option<Page>>;

pub(crate) struct Replay {
    state: State,
    started_at: Millis,
    /// Entries stay in their lanes until the end, so that a change finds them by their sequence.
    holds: BTreeMap<(u32, u64), Millis>,
}

impl Replay {
    pub fn new(now: Millis) -> Replay {
        let state = State { restarted_at: u64::MAX, ..State::new(Nature::default(), Arc::default(), now) };
        Replay { state, started_at: now, holds: BTreeMap::new() }
    }

    pub fn apply(&mut self, change: Change, read: ReadPage<'_>) -> io::Result<()> {
        let state = &mut self.state;
        match change {
            Change::Added(entry) => {
                state.next_sequence = state.next_sequence.max(entry.sequence + 1);
                state.backlog_of(entry.lane).push(entry);
            }
            Change::Paged { lane, mut run } => {
                run.all = run.durable;
                state.backlog_of(lane).push_run(lane, run);
            }
            Change::Removed { lane, first, count } => {
                for sequence in first..first + u64::from(count) {
                    self.holds.remove(&(lane, sequence));
                    self.edit(lane, sequence, read, |_| false)?;
                }
            }
            Change::Returned { lane, sequence, returns, held_until } => {
                self.holds.remove(&(lane, sequence));
                self.holds.extend((held_until > self.started_at).then_some(((lane, sequence), held_until)));
                self.edit(lane, sequence, read, |entry| {
                    (entry.returns, entry.redelivered) = (returns, true);
                    true
                })?;
            }
            Change::Purged => (state.ready, self.holds) = (Backlog::default(), BTreeMap::new()),
            Change::UnusedSince(since) => state.unused_since = since.unwrap_or(self.started_at),
            Change::Counters { next_sequence, redelivered_below } => {
                (state.next_sequence, state.redelivered_below) = (next_sequence, redelivered_below);
            }
        }
        Ok(())
    }

    fn edit(
        &mut self,
        lane: u32,
        sequence: u64,
        read: ReadPage<'_>,
        change: impl Fn(&mut Entry) -> bool,
    ) -> io::Result<Option<Entry>> {
        self.in_lane(lane, read, |lane| lane.edit(sequence, &change))
    }

    /// Reads pages until `take` needs no more.
    fn in_lane(
        &mut self,
        lane: u32,
        read: ReadPage<'_>,
        take: impl Fn(&mut Lane) -> Result<Option<Entry>, Wanted>,
    ) -> io::Result<Option<Entry>> {
        loop {
            match self.state.backlog_of(lane).in_lane(lane, &take).unwrap_or(Ok(None)) {
                Ok(removed) => return Ok(removed),
                Err(wanted) => self.state.insert_page(&wanted, read(wanted.run.location)?),
            }
        }
    }

    /// A held entry comes back in front of its lane, so all that are older must count as having come back too.
    fn take_out_held(&mut self, read: ReadPage<'_>) -> io::Result<()> {
        let mut older = Vec::new();
        let newest_held: BTreeMap<u32, u64> = self.holds.keys().copied().collect();
        for (lane, newest) in newest_held {
            while let Some(entry) = self.in_lane(lane, read, |lane| lane.pop(NEVER))? {
                let is_last = entry.sequence >= newest;
                match self.holds.get(&(lane, entry.sequence)) {
                    Some(until) => self.state.hold(entry, *until),
                    None => older.push(entry),
                }
                if is_last {
                    break;
                }
            }
        }
        older.into_iter().for_each(|entry| self.state.ready.restore(entry));
        Ok(())
    }

    /// Deliveries wait for no sync, so after a crash any entry may have been sent.
    pub fn finish(mut self, stopped_cleanly: bool, read: ReadPage<'_>) -> io::Result<State> {
        self.take_out_held(read)?;
        let mut state = self.state;
        state.restarted_at = state.next_sequence;
        if !stopped_cleanly {
            state.redelivered_below = state.next_sequence;
        }
        Ok(state)
    }
}
