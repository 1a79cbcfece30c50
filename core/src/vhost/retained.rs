//! The last retained message of each topic. All are in the log; only the first few megabytes stay in memory too.

use super::{Actor, Vhost};
use crate::access::{Action, Principal};
use crate::catalog::{Id, Record};
use crate::clock::Millis;
use crate::cluster::{Answer, Cluster, Request};
use crate::pressure::Level;
use crate::queue::{Browser, Entry, Queue, Roots, State};
use crate::routing::{Part, levels, parts};
use crate::store::Position;
use crate::{Binding, Destination, Error, Message, Result, Shortage, Syntax, TopicTrie, encoding, random_id};
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

const RESIDENT_BYTES: usize = 4 << 20;
/// Entries go to the subscriber's queue in portions, so that it can page them out as they come.
const PORTION: usize = 4096;
/// The most that an entry takes in the log, where it is written twice.
const STORED_ENTRY: usize = 128;

#[derive(Default)]
pub(crate) struct Retained(RwLock<Topics>);

#[derive(Default)]
struct Topics {
    by_key: BTreeMap<Box<[u8]>, Entry>,
    resident: usize,
}

impl Topics {
    fn set(&mut self, key: &[u8], entry: Option<Entry>) {
        let fits = |entry: &Entry| self.resident + entry.resident() <= RESIDENT_BYTES;
        let entry = entry.map(|entry| if fits(&entry) { entry } else { entry.without_message() });
        self.resident += entry.as_ref().map_or(0, Entry::resident);
        let old = match entry {
            Some(entry) => self.by_key.insert(key.into(), entry),
            None => self.by_key.remove(key),
        };
        self.resident -= old.as_ref().map_or(0, Entry::resident);
    }

    /// Visits the matches in order, until `visit` returns false.
    /// Past a key that differs from a word of the pattern, it seeks instead of scanning.
    fn for_each_match(
        &self,
        pattern: &[u8],
        syntax: Syntax,
        after: Option<&[u8]>,
        mut visit: impl FnMut(&[u8], &Entry) -> bool,
    ) {
        let mut trie = TopicTrie::default();
        trie.update(pattern, syntax, |value| *value = Some(()));
        let fixed: Vec<_> = parts(pattern, syntax).take_while(|part| *part != Part::Many).collect();
        let mut range =
            self.by_key.range::<[u8], _>((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let mut goes_on = true;
        while goes_on && let Some((key, entry)) = range.next() {
            match next_candidate(key, &fixed) {
                Candidate::This => trie.for_each_match(key, |()| goes_on = visit(key, entry)),
                Candidate::From(start) => {
                    range = self.by_key.range::<[u8], _>((Bound::Included(&*start), Bound::Unbounded))
                }
                Candidate::None => return,
            }
        }
    }
}

enum Candidate {
    This,
    From(Vec<u8>),
    None,
}

/// Where the next key lies that can match a pattern that starts with `fixed`.
fn next_candidate(key: &[u8], fixed: &[Part<'_>]) -> Candidate {
    let mut start = 0;
    for (level, part) in levels(key).zip(fixed) {
        if let Part::Word(word) = *part
            && !level.starts_with(word)
        {
            let (parent, rest) = key.split_at(start);
            return match parent.split_last() {
                _ if rest < word => Candidate::From([parent, word].concat()),
                // The byte after `.` ends all that is under the parent.
                Some((_, name)) => Candidate::From([name, b"/"].concat()),
                None => Candidate::None,
            };
        }
        start += level.len() + 1;
    }
    Candidate::This
}

impl Retained {
    pub fn count(&self) -> usize {
        self.0.read().by_key.len()
    }

    pub fn has(&self, key: &[u8]) -> bool {
        self.0.read().by_key.contains_key(key)
    }

    /// For an entry whose message is in the log already.
    pub fn set(&self, key: &[u8], entry: Option<Entry>) {
        self.0.write().set(key, entry);
    }

    pub fn take_over(&self, other: &Retained) {
        *self.0.write() = std::mem::take(&mut other.0.write());
    }

    /// Drops what has expired, and shows the rest to `write`, with what `begin` returns once nothing can change.
    pub fn snapshot<T: Copy>(
        &self,
        now: Millis,
        roots: &mut Roots,
        begin: impl FnOnce() -> T,
        mut write: impl FnMut(T, &[u8], Entry),
    ) {
        let mut expired = Vec::new();
        let topics = self.0.upgradable_read();
        let begun = begin();
        for (key, entry) in &topics.by_key {
            if entry.deadline <= now {
                expired.push(key.clone());
            } else {
                roots.messages.extend(entry.location());
                write(begun, key, entry.without_message());
            }
        }
        if !expired.is_empty() {
            let mut topics = parking_lot::RwLockUpgradableReadGuard::upgrade(topics);
            expired.iter().for_each(|key| topics.set(key, None));
        }
    }
}

fn as_filtered(entry: Entry, binding: &Binding) -> Entry {
    Entry { qos: binding.filter.map_or(entry.qos, |filter| filter.qos.min(entry.qos)), ..entry }
}

impl Vhost {
    /// Keeps a message for its topic, or forgets the topic if the body is empty. Returns the end of the change.
    pub fn retain(&self, message: &Message, now: Millis) -> Position {
        let mut topics = self.retained.0.write();
        let mut appender = self.node.log.append();
        let entry = (!message.body().is_empty()).then(|| Entry {
            position: appender.body(message),
            retained: true,
            ..Entry::new(message.clone(), now)
        });
        let record =
            Record::Retained { vhost: self.id, key: message.key(), entry: entry.as_ref().map(Entry::without_message) };
        appender.change(&encoding::to_bytes(&record));
        let end = appender.end();
        drop(appender);
        topics.set(message.key(), entry);
        self.node.untidiness.note_garbage();
        end
    }

    /// Returns whether it wrote to this node's log.
    pub fn send_retained(&self, binding: &Binding, client: Option<Actor<'_>>) -> Result<bool> {
        let Destination::Queue(name) = &binding.destination else { return Ok(false) };
        let queue = self.queue_for(name, client)?;
        self.node.admit_growth()?;
        if let Some(cluster) = self.cluster() {
            return self.send_retained_in(cluster, &queue, binding, client);
        }
        let now = self.node.clock.now();
        let (mut portion, mut used_disk) = (Vec::new(), Ok(false));
        // Held throughout: a checkpoint looks here before it looks at queues, so it sees each body in one of them.
        let topics = self.retained.0.read();
        topics.for_each_match(&binding.key, Syntax::of(binding.filter), None, |key, entry| {
            let is_shown = self.shows(key, entry, client.map(|client| &**client.principal), now);
            portion.extend(is_shown.then(|| as_filtered(entry.clone(), binding)));
            if portion.len() == PORTION {
                used_disk =
                    self.send_portion(&queue, &mut portion, now).map(|used| used || matches!(used_disk, Ok(true)));
            }
            used_disk.is_ok()
        });
        Ok(used_disk? | (!portion.is_empty() && self.send_portion(&queue, &mut portion, now)?))
    }

    fn send_portion(&self, queue: &Arc<Queue>, portion: &mut Vec<Entry>, now: Millis) -> Result<bool> {
        self.ration(queue, portion)?;
        Ok(queue.enqueue(portion, Some(&mut Vec::new()), now).used_disk)
    }

    /// While the disk is short, entries that need it draw on the allowance that publishes have.
    fn ration(&self, queue: &Queue, portion: &[Entry]) -> Result<()> {
        let pressure = &self.node.pressure;
        let lacks_room = pressure.is_at(Level::Short, Shortage::Disk)
            && (portion.iter().any(|entry| queue.nature.keeps(entry.durable)) || queue.read(State::is_paged))
            && !pressure.claim_disk(portion.len() * STORED_ENTRY);
        if lacks_room { Err(Error::Exhausted(Shortage::Disk)) } else { Ok(()) }
    }

    /// Sends a portion at a time, so that memory does not grow with their number.
    fn send_retained_in(
        &self,
        cluster: &Cluster,
        queue: &Arc<Queue>,
        binding: &Binding,
        client: Option<Actor<'_>>,
    ) -> Result<bool> {
        // Most subscriptions match none, and need not ask their queue's home.
        let matches_none = || self.portion_after(None, binding, client).0.is_empty();
        if matches_none() {
            cluster.await_retained(&self.node);
            if matches_none() {
                return Ok(false);
            }
        }
        let (mut browser, mut after, mut used_disk) = (Browser::new(&self.node), None, false);
        let mut watch = self.start_watch(cluster, queue)?;
        loop {
            let (mut entries, last_key) = self.portion_after(after.as_deref(), binding, client);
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
        after: Option<&[u8]>,
        binding: &Binding,
        client: Option<Actor<'_>>,
    ) -> (Vec<Entry>, Option<Vec<u8>>) {
        let (mut portion, mut bytes, mut last_key, now) = (Vec::new(), 0, None, self.node.clock.now());
        self.retained.0.read().for_each_match(&binding.key, Syntax::of(binding.filter), after, |key, entry| {
            if self.shows(key, entry, client.map(|client| &**client.principal), now) {
                bytes += entry.size as usize;
                portion.push(as_filtered(entry.clone(), binding));
            }
            last_key = (portion.len() == PORTION || bytes >= RESIDENT_BYTES).then(|| key.to_vec());
            last_key.is_none()
        });
        (portion, last_key)
    }

    fn shows(&self, key: &[u8], entry: &Entry, to: Option<&Principal>, now: Millis) -> bool {
        entry.deadline > now && to.is_none_or(|to| to.may_use_key(Action::Read, &self.topic_exchange, Some(key)))
    }

    pub fn list_retained(
        &self,
        pattern: &[u8],
        syntax: Syntax,
        after: Option<&[u8]>,
        count: usize,
        to: &Principal,
    ) -> Vec<Entry> {
        let (mut found, now) = (Vec::new(), self.node.clock.now());
        self.retained.0.read().for_each_match(pattern, syntax, after, |key, entry| {
            found.extend((found.len() < count && self.shows(key, entry, Some(to), now)).then(|| entry.clone()));
            found.len() < count
        });
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::tests::{dotted, matches};
    use crate::{Draft, Label};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

            #[test]
            fn seeking_skips_no_match(
                keys in prop::collection::btree_set(dotted(&["a", "a-", "a/", "ab", "b", "", "$s"]), 0..150),
                pattern in dotted(&["a", "a-", "ab", "b", "", "$s", "+", "+", "#"]),
            ) {
                let mut topics = Topics::default();
                for key in &keys {
                    let draft = Draft { label: Label { key: key.as_bytes(), ..Label::default() }, ..Draft::default() };
                    topics.set(key.as_bytes(), Some(Entry::new(Message::new(&draft, 0), 0)));
                }
                let mut found = Vec::new();
                topics.for_each_match(pattern.as_bytes(), Syntax::Filter, None, |_, entry| {
                    found.push(String::from_utf8_lossy(entry.message.as_ref().unwrap().key()).into_owned());
    true
    });
                let expected: Vec<_> = keys.into_iter().filter(|key| matches(&pattern, Syntax::Filter, key)).collect();
                prop_assert_eq!(found, expected);
            }
        }
}
