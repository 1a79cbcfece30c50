//! Gives a new subscription the retained messages that it matches.

use super::{RESIDENT_BYTES, Topics};
use crate::catalog::Id;
use crate::cluster::{Answer, Cluster, Request};
use crate::pressure::Level;
use crate::queue::{Browser, Entry, Queue, State};
use crate::vhost::{Actor, Vhost};
use crate::{Binding, Destination, Error, Result, Shortage, Syntax, random_id};
use std::sync::Arc;

/// Entries go to the subscriber's queue in portions, so that it can page them out as they come.
const PORTION: usize = 4096;
/// The most that an entry takes in the log, where it is written twice.
const STORED_ENTRY: usize = 128;

impl Vhost {
    /// Returns whether it wrote to this node's log.
    pub fn send_retained(&self, binding: &Binding, client: Option<Actor<'_>>) -> Result<bool> {
        let Destination::Queue(name) = &binding.destination else { return Ok(false) };
        let queue = self.queue_for(name, client)?;
        self.node.admit_growth()?;
        if let Some(cluster) = self.cluster() {
            return self.send_retained_in(cluster, &queue, binding, client);
        }
        // Held throughout: a checkpoint looks here before it looks at queues, so it sees each body in one of them.
        let (topics, mut after, mut used_disk) = (self.retained.0.read(), None, false);
        loop {
            let (mut entries, last_key) = self.portion_after(&topics, after.as_deref(), binding, client);
            if !entries.is_empty() {
                self.ration(&queue, &entries)?;
                used_disk |= queue.enqueue(&mut entries, Some(&mut Vec::new()), self.node.clock.now()).used_disk;
            }
            after = last_key;
            if after.is_none() {
                return Ok(used_disk);
            }
        }
    }

    /// While the disk is short, entries that need it draw on the allowance that publishes have.
    fn ration(&self, queue: &Queue, portion: &[Entry]) -> Result<()> {
        let pressure = &self.node.pressure;
        let lacks_room = pressure.is_at(Level::Short, Shortage::Disk)
            && (portion.iter().any(|entry| queue.nature.keeps(entry.durable)) || queue.read(State::is_paged))
            && !pressure.claim_disk(portion.len() * STORED_ENTRY);
        if lacks_room { Err(Error::Exhausted(Shortage::Disk)) } else { Ok(()) }
    }

    /// No lock can be held while other nodes are asked, so a watch on the queue keeps old values from following new ones.
    fn send_retained_in(
        &self,
        cluster: &Cluster,
        queue: &Arc<Queue>,
        binding: &Binding,
        client: Option<Actor<'_>>,
    ) -> Result<bool> {
        // Most subscriptions match none, and need not ask their queue's home.
        let matches_none = || self.portion_after(&self.retained.0.read(), None, binding, client).0.is_empty();
        if matches_none() {
            cluster.await_retained(&self.node);
            if matches_none() {
                return Ok(false);
            }
        }
        let (mut browser, mut after, mut used_disk) = (Browser::new(&self.node), None, false);
        let mut watch = self.start_watch(cluster, queue)?;
        loop {
            let (mut entries, last_key) =
                self.portion_after(&self.retained.0.read(), after.as_deref(), binding, client);
            cluster.block(|| browser.fill(&mut entries, |_| true)).map_err(|why| Error::Unreadable(why.to_string()))?;
            match self.send_watched(queue, watch, entries, last_key.is_none())? {
                None => watch = self.start_watch(cluster, queue)?,
                Some(used) if last_key.is_none() => return Ok(used_disk | used),
                Some(used) => (after, used_disk) = (last_key, used_disk | used),
            }
        }
    }

    /// Afterwards, every value that this node lacks is one that the watch sees.
    fn start_watch(&self, cluster: &Cluster, queue: &Arc<Queue>) -> Result<Id> {
        let watch = random_id();
        queue.ask(Request::Watch { queue: queue.id, watch }, |queue| queue.watch_here(watch))?;
        cluster.await_retained(&self.node);
        Ok(watch)
    }

    /// Returns whether it wrote to this node's log, or `None` if the watch is gone.
    fn send_watched(
        &self,
        queue: &Arc<Queue>,
        watch: Id,
        mut entries: Vec<Entry>,
        is_last: bool,
    ) -> Result<Option<bool>> {
        if let Some(home) = queue.home() {
            let answer = self.node.clustered().call(
                home,
                Request::RetainedFor { queue: queue.id, watch, entries, is_last },
                &self.node,
            )?;
            return Ok((answer != Answer::Unwatched).then_some(false));
        }
        // Nothing keeps their place in the log any more.
        entries.iter_mut().for_each(|entry| entry.position = 0);
        self.ration(queue, &entries)?;
        Ok(queue.enqueue_watched(watch, &mut entries, is_last, self.node.clock.now()).map(|trace| trace.used_disk))
    }

    /// Also returns the last key, if more may follow.
    fn portion_after(
        &self,
        topics: &Topics,
        after: Option<&[u8]>,
        binding: &Binding,
        client: Option<Actor<'_>>,
    ) -> (Vec<Entry>, Option<Vec<u8>>) {
        let (mut portion, mut bytes, mut last_key, now) = (Vec::new(), 0, None, self.node.clock.now());
        topics.for_each_match(&binding.key, Syntax::of(binding.filter), after, |key, entry| {
            if self.shows(key, entry, client.map(|client| &**client.principal), now) {
                bytes += entry.size as usize;
                let qos = binding.filter.map_or(entry.qos, |filter| filter.qos.min(entry.qos));
                portion.push(Entry { qos, ..entry.clone() });
            }
            last_key = (portion.len() == PORTION || bytes >= RESIDENT_BYTES).then(|| key.to_vec());
            last_key.is_none()
        });
        (portion, last_key)
    }
}
