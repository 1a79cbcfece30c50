//! A queue's index on disk: a tree of pages, of which memory holds only a few summaries.

use super::entry::{Entry, Tally};
use crate::Message;
use crate::clock::{Millis, NEVER};
use crate::store::{Location, Position};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Page {
    Entries(Vec<Entry>),
    Runs(Vec<Run>),
}

/// Stands for the consecutive entries under one page.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    pub location: Location,
    pub last_sequence: u64,
    pub all: Tally,
    /// The part that outlives a restart.
    pub durable: Tally,
    pub earliest_deadline: Millis,
    /// Zero for a page of entries.
    pub depth: u8,
}

/// Takes what a queue moves out of memory, and says where it will be. It copies to a buffer and does no I/O.
pub(crate) trait Pager {
    fn body(&mut self, message: &Message) -> Position;
    fn page(&mut self, page: &Page) -> Location;
}

impl Entry {
    /// Lets the message go from memory, and returns the bytes that this frees.
    pub fn evict(&mut self, pager: &mut dyn Pager) -> usize {
        let freed = self.resident();
        if let Some(message) = self.message.take()
            && self.position == 0
        {
            self.position = pager.body(&message);
        }
        freed
    }

    fn as_run(&self) -> Run {
        Run {
            location: Location { position: 0, size: 0 },
            last_sequence: self.sequence,
            all: self.tally(),
            durable: if self.durable { self.tally() } else { Tally::default() },
            earliest_deadline: self.deadline,
            depth: 0,
        }
    }
}

/// Evicts from `entries` until nothing of `resident` is left.
pub(super) fn evict<'a>(entries: impl Iterator<Item = &'a mut Entry>, resident: &mut usize, pager: &mut dyn Pager) {
    let mut remaining = *resident;
    // Callers offer the newest first, as those are still in memory. They are written oldest first, as they are read.
    let found: Vec<_> = entries
        .map_while(|entry| {
            let had_more = remaining > 0;
            remaining -= entry.resident();
            had_more.then_some(entry)
        })
        .filter(|entry| entry.message.is_some())
        .collect();
    found.into_iter().rev().for_each(|entry| *resident -= entry.evict(pager));
}

impl Page {
    pub(super) fn write(&self, pager: &mut dyn Pager) -> Run {
        let (all, durable) = Default::default();
        let location = pager.page(self);
        let mut whole = Run { location, last_sequence: 0, all, durable, earliest_deadline: NEVER, depth: 0 };
        let mut add = |part: &Run, depth| {
            whole.last_sequence = part.last_sequence;
            whole.all += part.all;
            whole.durable += part.durable;
            whole.earliest_deadline = whole.earliest_deadline.min(part.earliest_deadline);
            whole.depth = depth;
        };
        match self {
            Page::Entries(entries) => entries.iter().for_each(|entry| add(&entry.as_run(), 0)),
            Page::Runs(runs) => runs.iter().for_each(|run| add(run, run.depth + 1)),
        }
        whole
    }

    /// Drops what did not outlive the restart at which the queue had counted up to `restarted_at`.
    pub(super) fn keep_survivors(&mut self, restarted_at: u64) {
        match self {
            Page::Entries(entries) => entries.retain(|entry| entry.durable || entry.sequence >= restarted_at),
            Page::Runs(runs) => {
                runs.iter_mut().filter(|run| run.last_sequence < restarted_at).for_each(|run| run.all = run.durable);
                runs.retain(|run| run.all.count > 0);
            }
        }
    }
}
