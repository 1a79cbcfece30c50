//! Looks at waiting messages without disturbing them, and takes chosen ones out. These calls block on the disk.

use super::lane::{Part, Wanted};
use super::{Entry, Page, Queue, Trace};
use crate::Message;
use crate::bell::Bell;
use crate::node::Node;
use crate::replica::HasEntries;
use crate::store::{Location, Reader};
use std::io;
use std::sync::Arc;

/// Reads what the log holds or is about to.
pub(crate) struct Browser<'a> {
    node: &'a Node,
    reader: Reader<'a>,
}

impl<'a> Browser<'a> {
    pub fn new(node: &'a Node) -> Self {
        Browser { node, reader: Reader::new(&node.segments) }
    }

    fn await_disk(&self, location: Location) -> io::Result<()> {
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
        if self.node.log.synced() < location.end() {
            let bell = Arc::new(Bell::default());
            if !self.node.log.sync_to(location.end(), &bell.clone().into()) {
                bell.wait(Some(PATIENCE));
            }
        }
        if self.node.log.synced() < location.end() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }

    /// Keeps a long move from outrunning the disk.
    pub fn await_room(&self) -> io::Result<()> {
        let log = &self.node.log;
        if log.is_congested() { self.await_disk(Location { position: log.end(), size: 0 }) } else { Ok(()) }
    }

    fn page(&mut self, location: Location) -> io::Result<Option<Page>> {
        self.await_disk(location)?;
        self.reader.page(location)
    }

    /// For what must be there, since a group's state refers to it.
    pub fn intact_page(&mut self, location: Location) -> io::Result<Page> {
        self.page(location)?.ok_or_else(|| io::Error::other("part of a queue's index is damaged"))
    }

    pub fn change(&mut self, location: Location) -> io::Result<Option<Vec<u8>>> {
        self.await_disk(location)?;
        self.reader.change(location)
    }

    pub fn messages(&mut self, locations: &[Location]) -> io::Result<Vec<Option<Message>>> {
        locations.iter().max().map_or(Ok(()), |last| self.await_disk(*last))?;
        self.reader.messages(locations)
    }

    /// Reads the messages that the `wanted` entries lack, which must be there.
    pub fn fill(&mut self, entries: &mut impl HasEntries, wanted: impl Fn(&Entry) -> bool) -> io::Result<()> {
        let missing = |entry: &Entry| entry.location().filter(|_| entry.message.is_none() && wanted(entry));
        let mut locations = Vec::new();
        entries.for_each_entry(&mut |entry| locations.extend(missing(entry)));
        let messages: Option<Vec<_>> = self.messages(&locations)?.into_iter().collect();
        let mut messages = messages.ok_or_else(|| io::Error::other("a message is damaged"))?.into_iter();
        entries.for_each_entry(&mut |entry| {
            if missing(entry).is_some() {
                entry.message = messages.next();
            }
        });
        Ok(())
    }

    /// `None` if it has been consumed and collected meanwhile, or is damaged.
    pub fn message(&mut self, entry: &Entry) -> io::Result<Option<Message>> {
        let (None, Some(location)) = (&entry.message, entry.location()) else { return Ok(entry.message.clone()) };
        Ok(self.messages(&[location])?.pop().flatten())
    }

    /// Up to `count` waiting entries in the order of delivery, after the first `skip`.
    pub fn entries(&mut self, queue: &Queue, mut skip: u64, count: usize) -> io::Result<Vec<Entry>> {
        let (mut pending, restarted_at) = queue.read(|state| {
            let mut parts = state.waiting_parts().peekable();
            while let Some(passed) = parts.next_if(|part| part.count() <= skip) {
                skip -= passed.count();
            }
            (parts.take(count).map(Part::cloned).collect::<Vec<_>>(), state.restarted_at())
        });
        pending.reverse();
        let mut found = Vec::new();
        while found.len() < count
            && let Some(part) = pending.pop()
        {
            match part {
                part if part.count() <= skip => skip -= part.count(),
                Part::Entry(entry) => found.push(entry),
                Part::Run(run) => {
                    let mut page = self.page(run.location)?.unwrap_or(Page::Runs(Vec::new()));
                    page.keep_survivors(restarted_at);
                    match page {
                        Page::Entries(entries) => pending.extend(entries.into_iter().rev().map(Part::Entry)),
                        Page::Runs(runs) => pending.extend(runs.into_iter().rev().map(Part::Run)),
                    }
                }
            }
        }
        Ok(found)
    }

    /// Runs `attempt` until it no longer asks for a page of the queue.
    pub fn with_pages<R>(
        &mut self,
        queue: &Arc<Queue>,
        mut attempt: impl FnMut() -> Result<R, Wanted>,
    ) -> io::Result<R> {
        loop {
            match attempt() {
                Ok(result) => return Ok(result),
                Err(wanted) => {
                    let page = self.page(wanted.run.location)?;
                    queue.install_page(&wanted, page);
                }
            }
        }
    }
}

impl Queue {
    /// Unlike a command, this moves nothing to disk afterwards, so the page is still there for the next attempt.
    fn install_page(&self, wanted: &Wanted, page: Option<Page>) {
        let mut locked = self.locked.lock();
        locked.state.insert_page(wanted, page);
        let resident = locked.state.resident();
        self.vhost.node.pressure.account(std::mem::replace(&mut locked.resident, resident), resident);
        self.vhost.node.agenda.note_traffic();
    }

    /// A copy of the waiting entry with this id.
    pub fn peek(self: &Arc<Self>, id: crate::MessageId) -> Result<Option<Entry>, Wanted> {
        self.run(|state, _| state.find_waiting(id, false)).0
    }

    /// Takes a waiting entry out for good. Returns whether it was still there.
    pub fn withdraw(self: &Arc<Self>, id: crate::MessageId) -> Result<(bool, Trace), Wanted> {
        let (removed, trace) = self.run(|state, effects| state.withdraw(id, effects));
        Ok((removed?, trace))
    }
}
