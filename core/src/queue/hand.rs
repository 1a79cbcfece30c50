//! Entries that were dealt to one taker and wait to be picked up. Messages that are on disk are read in here.

use super::entry::Entry;
use crate::Message;
use crate::store::Location;

/// About one write to a socket. A taker with a full hand is passed over.
const ROOM: usize = 256 * 1024;

#[derive(Debug, Default)]
pub(super) struct Hand {
    entries: Vec<Entry>,
    weight: usize,
    /// Whether messages are missing and have been asked for.
    is_fetching: bool,
}

/// What must follow on a change to a hand.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    pub wake: bool,
    pub fetch: bool,
}

impl Hand {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.weight < ROOM
    }

    pub fn room(&self) -> usize {
        ROOM.saturating_sub(self.weight)
    }

    /// Takes entries that have their messages, and weigh `weight` together.
    #[inline]
    pub fn extend(&mut self, entries: impl Iterator<Item = Entry>, weight: usize) -> Needs {
        let is_first = self.entries.is_empty();
        self.entries.extend(entries);
        self.weight += weight;
        Needs { wake: is_first, fetch: false }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// `expected` says how many more may follow, so that the hand is allocated once.
    #[inline(always)]
    pub fn push(&mut self, entry: Entry, expected: usize) -> Needs {
        let (is_first, is_loaded) = (self.entries.is_empty(), entry.message.is_some());
        if is_first {
            self.entries.reserve_exact(1 + expected.min(ROOM / entry.size as usize));
        }
        let fetch = !is_loaded && !std::mem::replace(&mut self.is_fetching, true);
        self.weight += entry.size as usize;
        self.entries.push(entry);
        Needs { wake: is_first && is_loaded, fetch }
    }

    /// How many entries at the front have their message.
    pub fn loaded(&self) -> usize {
        match self.is_fetching {
            true => self.entries.iter().take_while(|entry| entry.message.is_some()).count(),
            false => self.entries.len(),
        }
    }

    pub fn take(&mut self, count: usize) -> Vec<Entry> {
        let rest = self.entries.split_off(count);
        self.weight = rest.iter().map(|entry| entry.size as usize).sum();
        std::mem::replace(&mut self.entries, rest)
    }

    pub fn take_all(&mut self) -> Vec<Entry> {
        self.take(self.entries.len())
    }

    pub fn missing(&self) -> Vec<Location> {
        self.entries.iter().filter(|entry| entry.message.is_none()).filter_map(Entry::location).collect()
    }

    /// Fills in what was read for [`Hand::missing`]. Entries whose message could not be read go to `lost`.
    pub fn fill(&mut self, read: impl Iterator<Item = (Location, Option<Message>)>, lost: &mut Vec<Entry>) -> Needs {
        let mut read = read.peekable();
        lost.extend(self.entries.extract_if(.., |entry| {
            let found = read.next_if(|(location, _)| entry.message.is_none() && location.position == entry.position);
            found.is_some_and(|(_, message)| {
                entry.message = message;
                entry.message.is_none()
            })
        }));
        self.weight = self.entries.iter().map(|entry| entry.size as usize).sum();
        self.is_fetching = self.entries.iter().any(|entry| entry.message.is_none());
        Needs { wake: true, fetch: self.is_fetching }
    }
}
