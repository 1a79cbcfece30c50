//! Rebuilds a queue from its snapshot and the changes after it: at a start, or all the time on a cluster's nodes.

use super::memory::spill_backlog;
use super::{Nature, Roots, Squeeze, State};
use crate::clock::{Millis, NEVER};
use crate::queue::backlog::Backlog;
use crate::queue::effects::Change;
use crate::queue::entry::Entry;
use crate::queue::lane::{Lane, Wanted};
use crate::queue::page::{Page, Pager};
use crate::store::{Location, Position};
use std::collections::BTreeMap;
use std::io;

pub(crate) type ReadPage<'a> = &'a mut dyn FnMut(Location) -> io::Result<Option<Page>>;

pub(crate) struct Replay {
    state: State,
    /// Until when, and after how many returns. Entries stay in their lanes until the end, so that a change finds them
    /// by their sequence.
    holds: BTreeMap<(u32, u64), (Millis, u32)>,
    /// Of the entry that was removed last.
    last_position: Position,
}

impl Default for Replay {
    fn default() -> Replay {
        let nature = Nature { is_stored: true, ..Nature::default() };
        let state =
            State { restarted_at: u64::MAX, ..State::new(nature, crate::queue::Rules::default().shared(), NEVER) };
        Replay { state, holds: BTreeMap::new(), last_position: 0 }
    }
}

impl Replay {
    pub fn apply(&mut self, change: Change, read: ReadPage<'_>) -> io::Result<()> {
        let state = &mut self.state;
        match change {
            Change::Added(entry) => {
                state.next_sequence = state.next_sequence.max(entry.sequence + 1);
                // A group's entry that moves to the outbox does not bring its message along again.
                let position = if entry.position == 0 { self.last_position } else { entry.position };
                state.backlog_of(entry.lane).push(Entry { position, message: None, ..entry });
            }
            Change::Paged { lane, mut run } => {
                run.all = run.durable;
                state.backlog_of(lane).push_run(lane, run);
            }
            Change::Removed { lane, first, count } => {
                for sequence in first..first + u64::from(count) {
                    self.holds.remove(&(lane, sequence));
                    self.last_position = self.edit(lane, sequence, read, |_| false)?.map_or(0, |entry| entry.position);
                }
            }
            Change::Returned { lane, sequence, returns, held_until } => {
                self.holds.remove(&(lane, sequence));
                self.holds.extend((held_until > 0).then_some(((lane, sequence), (held_until, returns))));
                self.edit(lane, sequence, read, |entry| {
                    (entry.returns, entry.redelivered) = (returns, true);
                    true
                })?;
            }
            Change::Purged => (state.ready, self.holds) = (Backlog::default(), BTreeMap::new()),
            Change::Consumed(time) => state.rare().consumed_at = time,
            Change::UnusedSince(since) => state.unused_since = since.unwrap_or(NEVER),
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
                    Some((until, _)) => self.state.hold(entry, *until),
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
    pub fn assume_delivered(&mut self) {
        self.state.redelivered_below = self.state.next_sequence;
    }

    pub fn finish(mut self, now: Millis, read: ReadPage<'_>) -> io::Result<State> {
        self.holds.retain(|_, (until, _)| *until > now);
        self.take_out_held(read)?;
        let mut state = self.state;
        state.restarted_at = state.next_sequence;
        if state.unused_since == NEVER {
            state.unused_since = now;
        }
        Ok(state)
    }

    /// Like [`Replay::finish`], for a replay that goes on. The two share their pages.
    pub fn fork(&self, now: Millis, read: ReadPage<'_>) -> io::Result<State> {
        let mut copy = Replay::default();
        self.snapshot(&mut Roots::default()).into_iter().try_for_each(|change| copy.apply(change, read))?;
        copy.finish(now, read)
    }

    /// See [`State::snapshot`].
    pub fn snapshot(&self, roots: &mut Roots) -> Vec<Change> {
        let mut changes = self.state.snapshot(roots);
        let holds = self.holds.iter();
        changes.extend(holds.map(|(&(lane, sequence), &(held_until, returns))| Change::Returned {
            lane,
            sequence,
            returns,
            held_until,
        }));
        changes
    }

    pub fn next_sequence(&self) -> u64 {
        self.state.next_sequence
    }

    pub fn hot_entries(&self) -> usize {
        self.state.resident() / size_of::<Entry>()
    }

    pub fn spill(&mut self, squeeze: Squeeze, pager: &mut dyn Pager) {
        spill_backlog(&mut self.state.ready, true, squeeze, pager);
        self.state.rare.iter_mut().for_each(|rare| spill_backlog(&mut rare.outbox, true, squeeze, pager));
    }
}
