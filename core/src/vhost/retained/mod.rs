//! The last retained message of each topic. All are in the log; only the first few megabytes stay in memory too.

mod sending;

use super::Vhost;
use crate::access::{Action, Principal};
use crate::catalog::Record;
use crate::clock::Millis;
use crate::queue::{Entry, Roots};
use crate::routing::{Part, levels, parts};
use crate::store::Position;
use crate::{Message, Syntax, TopicTrie, encoding};
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ops::Bound;

const RESIDENT_BYTES: usize = 4 << 20;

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
