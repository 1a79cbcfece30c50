//! Entries in order, any stretch of which may be on disk.

use super::entry::{Entry, Tally};
use super::page::{self, Page, Pager, Run};
use crate::clock::{Millis, NEVER};
use std::collections::vec_deque::Drain;
use std::collections::{BTreeMap, VecDeque};

pub(super) const PAGE_ENTRIES: usize = 1024;
/// This many runs of one depth become one. Small, since every long queue keeps up to this many for each depth.
const RUNS_PER_PAGE: usize = 4;
/// The entries that a search for expired ones may pass per millisecond, so that it takes little of a core.
const SWEEP_PACE: u64 = 500;

#[derive(Debug)]
pub(super) struct Lane {
    pub key: u32,
    /// Entries that came back. They are older than all in `chunks`.
    returned: BTreeMap<u64, Entry>,
    chunks: VecDeque<Chunk>,
    pub tally: Tally,
    /// The entries in `chunks` that are in memory, and the bytes of all messages that are.
    pub hot_entries: usize,
    pub resident: usize,
    /// No entry has an earlier deadline.
    earliest: Millis,
    sweep: Sweep,
}

#[derive(Debug)]
enum Chunk {
    Hot(Hot),
    Cold(Run),
}

#[derive(Debug)]
struct Hot {
    /// Never empty.
    entries: VecDeque<Entry>,
    earliest: Millis,
    /// Entries are being taken from it, so at the front it stays in memory.
    in_use: bool,
}

#[derive(Clone, Copy, Debug)]
enum Sweep {
    NotBefore(Millis),
    /// Under way, for all deadlines up to this.
    UpTo(Millis),
}

/// A page that must be read before the lane can go on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wanted {
    pub lane: u32,
    pub run: Run,
}

/// How much of a lane's index to move to disk.
#[derive(Clone, Copy)]
pub(super) struct Paging {
    /// Shorter stretches stay.
    pub least_entries: usize,
    pub even_in_use: bool,
}

impl Chunk {
    fn last_sequence(&self) -> u64 {
        match self {
            Chunk::Hot(hot) => hot.entries.back().map_or(0, |entry| entry.sequence),
            Chunk::Cold(run) => run.last_sequence,
        }
    }

    fn earliest(&self) -> Millis {
        match self {
            Chunk::Hot(hot) => hot.earliest,
            Chunk::Cold(run) => run.earliest_deadline,
        }
    }

    fn as_cold(&self) -> Option<Run> {
        if let Chunk::Cold(run) = self { Some(*run) } else { None }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Chunk::Hot(hot) if hot.entries.is_empty())
    }
}

fn earliest_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Millis {
    entries.into_iter().map(|entry| entry.deadline).min().unwrap_or(NEVER)
}

impl Lane {
    pub fn new(key: u32) -> Lane {
        let (returned, chunks, tally) = (BTreeMap::new(), VecDeque::with_capacity(1), Tally::default());
        Lane { key, returned, chunks, tally, hot_entries: 0, resident: 0, earliest: NEVER, sweep: Sweep::NotBefore(0) }
    }

    /// Whether the lane has outgrown memory. Its end tells, since that is what goes to disk first.
    pub fn is_paged(&self) -> bool {
        self.chunks.iter().rev().take(2).any(|chunk| matches!(chunk, Chunk::Cold(_)))
    }

    #[inline]
    fn count_in(&mut self, entry: &Entry) {
        self.tally += entry.tally();
        self.resident += entry.resident();
        self.earliest = self.earliest.min(entry.deadline);
    }

    #[inline]
    fn count_out(&mut self, entry: &Entry) {
        self.tally -= entry.tally();
        self.resident -= entry.resident();
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        self.count_in(&entry);
        self.hot_entries += 1;
        match self.chunks.back_mut() {
            Some(Chunk::Hot(hot)) if hot.entries.len() < PAGE_ENTRIES => {
                hot.earliest = hot.earliest.min(entry.deadline);
                hot.entries.push_back(entry);
            }
            last => {
                let mut entries =
                    VecDeque::with_capacity(if let Some(Chunk::Hot(_)) = last { PAGE_ENTRIES } else { 1 });
                let earliest = entry.deadline;
                entries.push_back(entry);
                self.chunks.push_back(Chunk::Hot(Hot { entries, earliest, in_use: false }));
            }
        }
    }

    pub fn push_run(&mut self, run: Run) {
        self.tally += run.all;
        self.earliest = self.earliest.min(run.earliest_deadline);
        self.chunks.push_back(Chunk::Cold(run));
    }

    /// Puts an entry that was taken back in its old place.
    pub fn restore(&mut self, entry: Entry) {
        self.count_in(&entry);
        self.returned.insert(entry.sequence, entry);
    }

    /// Takes the first entry, if its deadline is `due_by` at the latest.
    #[inline(always)]
    pub fn pop(&mut self, due_by: Millis) -> Result<Option<Entry>, Wanted> {
        let entry = if let Some(first) = self.returned.first_entry() {
            (first.get().deadline <= due_by).then(|| first.remove())
        } else {
            match self.chunks.front_mut() {
                Some(Chunk::Hot(hot)) => {
                    let entry = hot.entries.pop_front_if(|entry| entry.deadline <= due_by);
                    self.hot_entries -= usize::from(entry.is_some());
                    hot.in_use |= entry.is_some();
                    if hot.entries.is_empty() {
                        self.chunks.pop_front();
                    }
                    entry
                }
                Some(Chunk::Cold(run)) if run.earliest_deadline <= due_by => {
                    return Err(Wanted { lane: self.key, run: *run });
                }
                _ => None,
            }
        };
        Ok(entry.inspect(|entry| self.count_out(entry)))
    }

    /// Some of the first entries, if they lie together in memory.
    #[inline]
    pub fn front(&self) -> &[Entry] {
        match self.chunks.front() {
            Some(Chunk::Hot(hot)) if self.returned.is_empty() => hot.entries.as_slices().0,
            _ => &[],
        }
    }

    /// Gives `take` so many entries of [`Lane::front`].
    #[inline]
    pub fn take_front(&mut self, count: usize, take: impl FnOnce(Drain<'_, Entry>)) {
        let taken = &self.front()[..count];
        let (tally, resident) =
            (taken.iter().map(Entry::tally).sum(), taken.iter().map(Entry::resident).sum::<usize>());
        let Some(Chunk::Hot(hot)) = self.chunks.front_mut() else { return };
        self.tally -= tally;
        (self.resident, self.hot_entries, hot.in_use) = (self.resident - resident, self.hot_entries - count, true);
        take(hot.entries.drain(..count));
        self.chunks.pop_front_if(|chunk| chunk.is_empty());
    }

    /// When [`Lane::expire`] may next find something.
    pub fn due(&self) -> Millis {
        let front = match (self.returned.first_key_value(), self.chunks.front()) {
            (Some((_, entry)), _) => entry.deadline,
            (None, Some(Chunk::Hot(hot))) => hot.entries[0].deadline,
            (None, chunk) => chunk.map_or(NEVER, Chunk::earliest),
        };
        match self.sweep {
            Sweep::NotBefore(time) => front.min(self.earliest.max(time)),
            Sweep::UpTo(time) => time,
        }
    }

    /// Takes out what has expired: at the front at once, elsewhere at a pace that follows the lane's length.
    pub fn expire(&mut self, now: Millis, expired: &mut Vec<Entry>) -> Result<(), Wanted> {
        while let Some(entry) = self.pop(now)? {
            expired.push(entry);
        }
        let cutoff = match self.sweep {
            Sweep::NotBefore(time) if now < self.earliest.max(time) => return Ok(()),
            Sweep::NotBefore(_) => now,
            Sweep::UpTo(time) => time,
        };
        let first_found = expired.len();
        expired.extend(self.returned.extract_if(.., |_, entry| entry.deadline <= cutoff).map(|(_, entry)| entry));
        let mut wanted = None;
        for chunk in self.chunks.iter_mut().filter(|chunk| chunk.earliest() <= cutoff) {
            let Chunk::Hot(hot) = chunk else {
                wanted = chunk.as_cold().map(|run| Wanted { lane: self.key, run });
                break;
            };
            let mut entries = Vec::from(std::mem::take(&mut hot.entries));
            self.hot_entries -= entries.len();
            expired.extend(entries.extract_if(.., |entry| entry.deadline <= cutoff));
            self.hot_entries += entries.len();
            (hot.earliest, hot.entries) = (earliest_of(&entries), entries.into());
        }
        self.chunks.retain(|chunk| !chunk.is_empty());
        expired[first_found..].iter().for_each(|entry| self.count_out(entry));
        if let Some(wanted) = wanted {
            self.sweep = Sweep::UpTo(cutoff);
            return Err(wanted);
        }
        self.earliest = self.chunks.iter().map(Chunk::earliest).fold(earliest_of(self.returned.values()), Millis::min);
        self.sweep = Sweep::NotBefore(now + self.tally.count / SWEEP_PACE);
        Ok(())
    }

    fn chunk_of(&self, sequence: u64) -> usize {
        self.chunks.partition_point(|chunk| chunk.last_sequence() < sequence)
    }

    /// Finds an entry that has not come back. If `change` returns false, the entry is taken out.
    pub fn edit(&mut self, sequence: u64, change: impl FnOnce(&mut Entry) -> bool) -> Result<Option<Entry>, Wanted> {
        let index = self.chunk_of(sequence);
        let hot = match self.chunks.get_mut(index) {
            Some(Chunk::Hot(hot)) => hot,
            Some(Chunk::Cold(run)) => return Err(Wanted { lane: self.key, run: *run }),
            None => return Ok(None),
        };
        let found = hot.entries.binary_search_by_key(&sequence, |entry| entry.sequence).ok();
        let removed = found.filter(|at| !change(&mut hot.entries[*at])).and_then(|at| hot.entries.remove(at));
        if hot.entries.is_empty() {
            self.chunks.remove(index);
        }
        self.hot_entries -= usize::from(removed.is_some());
        Ok(removed.inspect(|entry| self.count_out(entry)))
    }

    /// Copies an entry, or takes it out.
    pub fn find(&mut self, sequence: u64, remove: bool) -> Result<Option<Entry>, Wanted> {
        let mut found = self.returned.get(&sequence).cloned();
        if found.is_none() {
            self.edit(sequence, |entry| {
                found = Some(entry.clone());
                !remove
            })?;
        } else if remove {
            self.returned.remove(&sequence).inspect(|entry| self.count_out(entry));
        }
        Ok(found)
    }

    /// Puts a page in the place of its run, if that is still there. `None` is a page that is lost.
    pub fn load(&mut self, run: &Run, page: Option<Page>) {
        let index = self.chunk_of(run.last_sequence);
        let Some(run) = self.chunks.get(index).and_then(Chunk::as_cold).filter(|found| found.location == run.location)
        else {
            return;
        };
        self.chunks.remove(index);
        self.tally -= run.all;
        match page {
            Some(Page::Entries(entries)) if !entries.is_empty() => {
                entries.iter().for_each(|entry| self.count_in(entry));
                self.hot_entries += entries.len();
                let hot = Hot { earliest: earliest_of(&entries), entries: entries.into(), in_use: true };
                self.chunks.insert(index, Chunk::Hot(hot));
            }
            Some(Page::Runs(runs)) => {
                for run in runs.into_iter().rev() {
                    self.tally += run.all;
                    self.chunks.insert(index, Chunk::Cold(run));
                }
            }
            _ => tracing::error!(messages = run.all.count, "part of a queue's index can't be read"),
        }
    }

    /// Moves all messages out of memory, and as much of the index as `paging` says.
    pub fn spill(&mut self, paging: Paging, pager: &mut dyn Pager) {
        let hot = self.chunks.iter_mut().filter_map(|chunk| if let Chunk::Hot(hot) = chunk { Some(hot) } else { None });
        let entries = self.returned.values_mut().chain(hot.flat_map(|hot| &mut hot.entries));
        page::evict(entries.rev(), &mut self.resident, pager);

        let mut index = 0;
        while index < self.chunks.len() {
            let is_last = index + 1 == self.chunks.len();
            if let Chunk::Hot(hot) = &mut self.chunks[index]
                && (hot.entries.len() >= paging.least_entries || !is_last)
                && (index > 0 || !hot.in_use || paging.even_in_use)
            {
                self.hot_entries -= hot.entries.len();
                let page = Page::Entries(std::mem::take(&mut hot.entries).into());
                self.chunks[index] = Chunk::Cold(page.write(pager));
                index = self.group_runs_up_to(index, pager);
            }
            index += 1;
        }
        if paging.even_in_use {
            self.chunks.shrink_to_fit();
        }
    }

    /// Carries like a counter, so that the runs in memory are few. Returns the new index of the chunk at `last`.
    fn group_runs_up_to(&mut self, mut last: usize, pager: &mut dyn Pager) -> usize {
        // Runs in the middle stay apart, since a search for expired entries has just opened them.
        while last + 2 >= self.chunks.len()
            && let Some(first) = last.checked_sub(RUNS_PER_PAGE - 1)
            && let Some(runs) = self.chunks.range(first..=last).map(Chunk::as_cold).collect::<Option<Vec<_>>>()
            && runs.iter().all(|run| run.depth == runs[0].depth)
        {
            self.chunks.drain(first..last);
            self.chunks[first] = Chunk::Cold(Page::Runs(runs).write(pager));
            last = first;
        }
        last
    }

    pub fn returned(&self) -> impl Iterator<Item = &Entry> {
        self.returned.values()
    }

    /// All but the returned entries, in order.
    pub fn parts(&self) -> impl Iterator<Item = Part<&Entry>> {
        self.chunks.iter().flat_map(|chunk| {
            let entries = if let Chunk::Hot(hot) = chunk { Some(&hot.entries) } else { None };
            entries.into_iter().flatten().map(Part::Entry).chain(chunk.as_cold().map(Part::Run))
        })
    }
}

pub(super) enum Part<E> {
    Entry(E),
    Run(Run),
}

impl<E> Part<E> {
    pub fn count(&self) -> u64 {
        if let Part::Run(run) = self { run.all.count } else { 1 }
    }
}

impl Part<&Entry> {
    pub fn cloned(self) -> Part<Entry> {
        match self {
            Part::Entry(entry) => Part::Entry(entry.clone()),
            Part::Run(run) => Part::Run(run),
        }
    }
}
