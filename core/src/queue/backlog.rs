//! The entries that wait in a queue: a lane for each priority in use, or for each span of due times.

use super::entry::{Entry, Tally};
use super::lane::{Lane, Paging, Wanted};
use super::page::{Page, Pager, Run};
use crate::clock::{Millis, NEVER};

#[derive(Debug)]
pub(super) struct Backlog {
    /// Sorted by key. None is empty.
    lanes: Vec<Lane>,
    /// Nothing expires before this.
    due: Millis,
}

impl Default for Backlog {
    fn default() -> Self {
        Backlog { lanes: Vec::new(), due: NEVER }
    }
}

impl Backlog {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    #[inline]
    pub fn tally(&self) -> Tally {
        self.lanes.iter().map(|lane| lane.tally).sum()
    }

    pub fn resident(&self) -> usize {
        self.lanes.iter().map(|lane| lane.resident).sum()
    }

    pub fn hot_entries(&self) -> usize {
        self.lanes.iter().map(|lane| lane.hot_entries).sum()
    }

    pub fn is_paged(&self) -> bool {
        self.lanes.iter().any(Lane::is_paged)
    }

    pub fn due(&self) -> Millis {
        self.due
    }

    #[inline]
    fn lane_for(&mut self, key: u32, deadline: Millis) -> &mut Lane {
        self.due = self.due.min(deadline);
        let index = self.lanes.binary_search_by_key(&key, |lane| lane.key).unwrap_or_else(|index| {
            self.lanes.reserve_exact(1);
            self.lanes.insert(index, Lane::new(key));
            index
        });
        &mut self.lanes[index]
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        self.lane_for(entry.lane, entry.deadline).push(entry);
    }

    pub fn push_run(&mut self, lane: u32, run: Run) {
        self.lane_for(lane, run.earliest_deadline).push_run(run);
    }

    pub fn restore(&mut self, entry: Entry) {
        self.lane_for(entry.lane, entry.deadline).restore(entry);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Result<Option<Entry>, Wanted> {
        let Some(first) = self.lanes.first_mut() else { return Ok(None) };
        let entry = first.pop(NEVER);
        if first.tally.count == 0 {
            self.drop_empty_lanes();
        }
        entry
    }

    /// Lanes are swept in order, and it stops at the first page that it needs, so delayed messages keep their order.
    pub fn expire(&mut self, now: Millis, expired: &mut Vec<Entry>) -> Result<(), Wanted> {
        let outcome =
            self.lanes.iter_mut().filter(|lane| lane.due() <= now).try_for_each(|lane| lane.expire(now, expired));
        self.drop_empty_lanes();
        self.due = self.lanes.iter().map(Lane::due).min().unwrap_or(NEVER);
        outcome
    }

    pub fn load(&mut self, wanted: &Wanted, page: Option<Page>) {
        self.in_lane(wanted.lane, |lane| lane.load(&wanted.run, page));
    }

    pub fn in_lane<R>(&mut self, key: u32, change: impl FnOnce(&mut Lane) -> R) -> Option<R> {
        let index = self.lanes.binary_search_by_key(&key, |lane| lane.key).ok()?;
        let result = change(&mut self.lanes[index]);
        if self.lanes[index].tally.count == 0 {
            self.drop_empty_lanes();
        }
        Some(result)
    }

    pub fn spill(&mut self, paging: Paging, pager: &mut dyn Pager) {
        self.lanes.iter_mut().for_each(|lane| lane.spill(paging, pager));
    }

    fn drop_empty_lanes(&mut self) {
        self.lanes.retain(|lane| lane.tally.count > 0);
        if self.lanes.is_empty() {
            *self = Backlog::default();
        }
    }
}
