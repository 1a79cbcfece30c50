//! Random commands under a fake clock, against a model that is a plain sorted list.

use super::{Nature, Replay, Roots, Squeeze, State};
use crate::clock::Millis;
use crate::queue::effects::{Change, Effects, Load};
use crate::queue::page::{Page, Pager};
use crate::queue::rules::{DeadLetter, Overflow, Retry, Rules};
use crate::queue::{ConsumerKey, Entry, Fate, Terms, deadline_after};
use crate::store::{Location, Position};
use crate::{AckMode, Draft, Label, Message, Qos, QueueRole, Settlement};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

#[derive(Clone, Debug)]
enum Command {
    Publish {
        count: usize,
        priority: u8,
        ttl: Option<u64>,
        persistent: bool,
    },
    /// A consumer comes, takes what its prefetch allows, and goes.
    Consume(u32),
    Settle {
        every: usize,
        settlement: Settlement,
    },
    Wait(u64),
    Spill(Squeeze),
    Purge,
    Checkpoint,
    Crash,
    /// Like a crash, but a cluster's member takes over, from a replay that has paged its own index.
    Failover,
}

fn commands() -> impl Strategy<Value = Vec<Command>> {
    let count = prop_oneof![12 => 1..30usize, 1 => 500..1500usize];
    let settlements = [Settlement::Ack, Settlement::Requeue, Settlement::Fail, Settlement::Reject];
    let command = prop_oneof![
        12 => (count, 0..4u8, prop::option::weighted(0.3, 1..200u64), prop::bool::weighted(0.8))
            .prop_map(|(count, priority, ttl, persistent)| Command::Publish { count, priority, ttl, persistent }),
        8 => (1..60u32).prop_map(Command::Consume),
        8 => (1..4usize, prop::sample::select(settlements.to_vec())).prop_map(|(every, settlement)| Command::Settle { every, settlement }),
        4 => (1..120u64).prop_map(Command::Wait),
        8 => prop::sample::select(vec![Squeeze::None, Squeeze::All, Squeeze::Idle]).prop_map(Command::Spill),
        1 => Just(Command::Purge),
        2 => Just(Command::Checkpoint),
        2 => Just(Command::Crash),
        2 => Just(Command::Failover),
    ];
    prop::collection::vec(command, 1..90)
}

fn rules() -> impl Strategy<Value = Rules> {
    let retry = Retry { after_failure: true, after_return: false, min: 20, max: 50, multiplier: None };
    let limits = (prop::option::weighted(0.3, 5..100u64), any::<bool>(), prop::option::weighted(0.3, 0..3u32));
    (prop::option::weighted(0.2, 50..400u64), 0..3u8, any::<bool>(), limits).prop_map(
        move |(message_ttl, max_priority, retries, (max_length, rejects, delivery_limit))| Rules {
            message_ttl,
            max_priority,
            max_length,
            overflow: if rejects { Overflow::RejectPublish } else { Overflow::DropHead },
            delivery_limit,
            // The model does not follow the moments at which held messages come back into a limited queue.
            retry: (retries && max_length.is_none()).then_some(retry),
            dead_letter: Some(DeadLetter { exchange: Vec::new(), key: None }),
            ..Rules::default()
        },
    )
}

#[derive(Default)]
struct Shelf(Vec<Result<Message, Page>>);

impl Pager for Shelf {
    fn body(&mut self, message: &Message) -> Position {
        self.0.push(Ok(message.clone()));
        self.0.len() as Position
    }

    fn page(&mut self, page: &Page) -> Location {
        self.0.push(Err(page.clone()));
        Location { position: self.0.len() as Position, size: 0 }
    }
}

impl Shelf {
    fn at(&self, location: Location) -> Result<Message, Page> {
        self.0[location.position as usize - 1].clone()
    }
}

/// A message as the model knows it. They sort in the order of delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Known {
    lane: u8,
    number: u64,
    deadline: Millis,
    held_until: Millis,
    returns: u32,
    persistent: bool,
}

struct Bench {
    state: State,
    rules: Rules,
    shelf: Shelf,
    journal: Vec<Change>,
    now: Millis,
    published: u64,
    waiting: BTreeSet<Known>,
    unsettled: BTreeMap<u64, Known>,
    expected_dead: BTreeMap<u64, Fate>,
    dead: BTreeMap<u64, Fate>,
}

const NATURE: Nature = Nature { is_stored: true, stores_all: false, auto_delete: false, role: crate::QueueRole::Plain };

fn number_of(message: &Message) -> u64 {
    u64::from_le_bytes(message.body().try_into().unwrap())
}

impl Bench {
    /// Runs a command and all that follows from it.
    fn run<R>(&mut self, command: impl FnOnce(&mut State, Millis, &mut Effects) -> R) -> R {
        let (mut effects, now) = (Effects::default(), self.now);
        let result = command(&mut self.state, now, &mut effects);
        loop {
            self.journal.append(&mut effects.changes);
            match effects.loads.pop() {
                Some(Load::Page(wanted)) => {
                    self.state.page_loaded(&wanted, self.shelf.at(wanted.run.location).err(), now, &mut effects)
                }
                Some(Load::Messages(taker)) => {
                    let read = self.state.missing_messages(taker).into_iter().map(|at| (at, self.shelf.at(at).ok()));
                    self.state.messages_loaded(taker, read, now, &mut effects);
                }
                None => {
                    let letters = self.state.begin_forwarding(u64::MAX);
                    if letters.is_empty() {
                        return result;
                    }
                    self.state.forwarded(letters.len(), now, &mut effects);
                    for (message, fate) in letters {
                        assert_eq!(self.dead.insert(number_of(&message), fate), None, "dead-lettered twice");
                    }
                }
            }
        }
    }

    /// Lets time pass, with a tick at each deadline that the queue names.
    fn wait_until(&mut self, end: Millis) {
        while self.state.deadline() <= end {
            self.now = self.now.max(self.state.deadline());
            self.run(State::tick);
        }
        self.now = end;
    }

    /// Leaves time for the search in mid-queue, and stops where no deadline is near, so that the model can be exact.
    fn wait(&mut self, span: u64) {
        let slack = self.waiting.len() as u64 / 500 + 1;
        let mut end = self.now + span;
        while self.waiting.iter().any(|known| (end - slack..=end).contains(&known.deadline)) {
            end += 1;
        }
        self.wait_until(end);
        self.expected_dead.extend(
            self.waiting.extract_if(.., |known| known.deadline <= end).map(|known| (known.number, Fate::Expired)),
        );
    }

    fn trim(&mut self) {
        let limit = self.rules.max_length.filter(|_| self.rules.overflow == Overflow::DropHead).unwrap_or(u64::MAX);
        while self.waiting.len() as u64 > limit
            && let Some(first) = self.waiting.pop_first()
        {
            self.expected_dead.insert(first.number, Fate::TooMany);
        }
    }

    fn publish(&mut self, count: usize, priority: u8, ttl: Option<u64>, persistent: bool) {
        let (mut arrivals, mut refused, mut expected_refused) = (Vec::new(), Vec::new(), Vec::new());
        for number in self.published..self.published + count as u64 {
            let label = Label { priority, ttl, persistent, ..Label::default() };
            let message = Message::new(&Draft { label, body: &number.to_le_bytes(), ..Draft::default() }, self.now);
            let position = if persistent { self.shelf.body(&message) } else { 0 };
            arrivals.push(Entry { sequence: number, position, ..Entry::new(message, self.now) });
            let deadline = ttl
                .into_iter()
                .chain(self.rules.message_ttl)
                .min()
                .map_or(Millis::MAX, |ttl| deadline_after(self.now, ttl));
            let lane = 255 - priority.min(self.rules.max_priority);
            if self.rules.overflow == Overflow::RejectPublish
                && self.rules.max_length.is_some_and(|max| self.waiting.len() as u64 >= max)
            {
                expected_refused.push(number);
            } else {
                self.waiting.insert(Known { lane, number, deadline, held_until: 0, returns: 0, persistent });
            }
        }
        self.published += count as u64;
        self.run(|state, now, effects| state.enqueue(&mut arrivals, Some(&mut refused), now, effects));
        assert_eq!(refused, expected_refused);
    }

    fn consume(&mut self, prefetch: u32) {
        let terms = Terms { ack: AckMode::Manual, prefetch, ..Terms::default() };
        let key: ConsumerKey = self
            .run(|state, now, effects| state.subscribe(terms, Default::default(), Waker::noop().clone(), now, effects))
            .unwrap();
        let taken = self.run(|state, now, effects| state.take(key, usize::MAX, now, effects));
        self.run(|state, now, effects| state.unsubscribe(key, now, effects));

        let due: Vec<_> =
            self.waiting.iter().filter(|known| known.held_until <= self.now).take(prefetch as usize).copied().collect();
        let got = taken.entries.iter().map(|entry| (number_of(entry.message.as_ref().unwrap()), entry.returns));
        assert_eq!(taken.entries.len(), due.len());
        got.zip(&due).for_each(|(got, known)| assert_eq!(got, (known.number, known.returns)));
        assert!(taken.entries.iter().all(|entry| entry.returns == 0 || entry.redelivered));
        due.iter().for_each(|known| assert!(self.waiting.remove(known)));
        self.unsettled.extend((taken.first_receipt..).zip(due));
    }

    fn settle(&mut self, every: usize, settlement: Settlement) {
        let receipts: Vec<_> = self.unsettled.keys().copied().step_by(every).collect();
        for receipt in &receipts {
            let known = self.unsettled.remove(receipt).unwrap();
            let returns = known.returns + 1;
            let fate = match settlement {
                Settlement::Ack => continue,
                Settlement::Reject => Fate::Rejected,
                _ if self.rules.delivery_limit.is_some_and(|limit| returns > limit) => Fate::DeliveryLimit,
                _ if known.deadline <= self.now => Fate::Expired,
                _ => {
                    let is_held = self.rules.retry.is_some() && settlement == Settlement::Fail;
                    let held_until =
                        if is_held { deadline_after(self.now, (20 * u64::from(returns)).min(50)) } else { 0 };
                    self.waiting.insert(Known { returns, held_until, ..known });
                    continue;
                }
            };
            self.expected_dead.insert(known.number, fate);
        }
        self.run(|state, now, effects| {
            state.settle(receipts.iter().map(|receipt| (*receipt, settlement)), now, effects)
        });
    }

    fn crash(&mut self, fails_over: bool) {
        let mut replay = Replay::default();
        for change in &self.journal {
            replay.apply(change.clone(), &mut |location| Ok(self.shelf.at(location).err())).unwrap();
            if fails_over {
                replay.spill(Squeeze::All, &mut self.shelf);
            }
        }
        replay.assume_delivered();
        let mut read = |location| Ok(self.shelf.at(location).err());
        let state = if fails_over { replay.fork(self.now, &mut read) } else { replay.finish(self.now, &mut read) };
        self.state = state.unwrap().declared(NATURE, self.rules.clone().shared());
        self.waiting.extend(std::mem::take(&mut self.unsettled).into_values());
        self.waiting.retain(|known| known.persistent);
        let expired = self.waiting.extract_if(.., |known| known.deadline <= self.now);
        self.expected_dead.extend(expired.map(|known| (known.number, Fate::Expired)));
        self.run(State::tick);
    }

    fn apply(&mut self, command: Command) {
        match command {
            Command::Publish { count, priority, ttl, persistent } => self.publish(count, priority, ttl, persistent),
            Command::Consume(prefetch) => self.consume(prefetch),
            Command::Settle { every, settlement } => self.settle(every, settlement),
            Command::Wait(span) => self.wait(span),
            Command::Spill(squeeze) => self.state.spill(squeeze, &mut self.shelf),
            Command::Purge => {
                let purged = self.run(|state, _, effects| state.purge(effects));
                assert_eq!(purged, std::mem::take(&mut self.waiting).len() as u64);
            }
            Command::Checkpoint => self.journal = self.state.snapshot(&mut Roots::default()),
            Command::Crash => self.crash(false),
            Command::Failover => self.crash(true),
        }
        self.trim();
        if self.expected_dead.len() > self.dead.len() {
            self.wait(self.waiting.len() as u64 / 500 + 4);
        }
        assert_eq!(std::mem::take(&mut self.dead), std::mem::take(&mut self.expected_dead));
        assert_eq!(self.state.ready_count(), self.waiting.len() as u64);
        assert_eq!(self.state.unsettled_count(), self.unsettled.len() as u64);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_message_is_accounted_for(rules in rules(), commands in commands()) {
        let now = 1_000_000;
        let state = State::new(NATURE, rules.clone().shared(), now);
        let (shelf, journal, published, waiting, unsettled, expected_dead, dead) = Default::default();
        let mut bench = Bench { state, rules, shelf, journal, now, published, waiting, unsettled, expected_dead, dead };
        commands.into_iter().for_each(|command| bench.apply(command));

        bench.apply(Command::Settle { every: 1, settlement: Settlement::Ack });
        bench.apply(Command::Wait(60));
        while !bench.waiting.is_empty() {
            bench.apply(Command::Consume(1000));
            bench.apply(Command::Settle { every: 1, settlement: Settlement::Ack });
        }
        prop_assert_eq!(bench.state.resident(), 0);
    }
}

#[test]
fn with_an_expiry_of_zero_a_queue_goes_with_its_last_consumer_and_waits_for_no_timer() {
    for (expires, is_deleted) in [(0, true), (1, false)] {
        let rules = Rules { expires: Some(expires), ..Rules::default() };
        let (mut state, effects) = (State::new(Nature::default(), rules.shared(), 0), &mut Effects::default());
        let [first, last] = [(); 2].map(|()| {
            state.subscribe(Terms::default(), Default::default(), Waker::noop().clone(), 0, effects).unwrap()
        });
        state.unsubscribe(first, 0, effects);
        assert!(!state.is_deleted());
        state.unsubscribe(last, 0, effects);
        assert_eq!(state.is_deleted(), is_deleted);
    }
}

#[test]
fn a_use_puts_off_a_queues_expiry_only_if_it_comes_in_time() {
    let mut state = State::new(Nature::default(), Rules { expires: Some(100), ..Rules::default() }.shared(), 0);
    for (now, is_deleted) in [(99, false), (198, false), (299, true)] {
        state.revisit(now, &mut Effects::default());
        assert_eq!(state.is_deleted(), is_deleted, "at {now}");
    }
}

#[test]
fn a_few_large_messages_stay_in_memory_while_a_consumer_is_at_work() {
    let (mut state, mut shelf) = (State::new(Nature::default(), Rules::default().shared(), 0), Shelf::default());
    let (terms, effects) = (Terms { prefetch: 1, ..Terms::default() }, &mut Effects::default());
    state.subscribe(terms, Default::default(), Waker::noop().clone(), 0, effects).unwrap();
    let message = Message::new(&Draft { body: &vec![0; 4 << 20], ..Draft::default() }, 0);
    for (count, spills) in [(16, false), (2, true)] {
        state.enqueue(&mut vec![Entry::new(message.clone(), 0); count], None, 0, effects);
        state.spill(Squeeze::Waiting, &mut shelf);
        assert_eq!(!shelf.0.is_empty(), spills);
    }
}

#[test]
fn what_a_subscriber_would_shed_stays_in_memory_while_there_is_room() {
    let cases = [
        (Qos::AtMostOnce, Squeeze::Waiting, false),
        (Qos::AtMostOnce, Squeeze::Sheddable, true),
        (Qos::AtLeastOnce, Squeeze::Waiting, true),
    ];
    for (qos, squeeze, spills) in cases {
        let nature = Nature { role: QueueRole::Session, ..Nature::default() };
        let (mut state, mut shelf) = (State::new(nature, Rules::default().shared(), 0), Shelf::default());
        let effects = &mut Effects::default();
        state.subscribe(Terms::default(), Default::default(), Waker::noop().clone(), 0, effects).unwrap();
        let draft = Draft { label: Label { qos, ..Label::default() }, body: &[0; 4096], ..Draft::default() };
        state.enqueue(&mut vec![Entry::new(Message::new(&draft, 0), 0); 8192], None, 0, effects);
        state.spill(squeeze, &mut shelf);
        assert_eq!((state.counters.shed > 0, !shelf.0.is_empty()), (qos == Qos::AtMostOnce, spills));
    }
}

#[test]
fn retained_messages_give_way_to_values_that_came_while_they_were_awaited() {
    let value = |key: &str, body: &str| {
        let label = Label { key: key.as_bytes(), retain: true, ..Label::default() };
        Entry::new(Message::new(&Draft { label, body: body.as_bytes(), ..Draft::default() }, 0), 0)
    };
    let mut state = State::new(Nature::default(), Rules::default().shared(), 0);
    let bodies = |state: &mut State, watch| {
        let mut portion = vec![value("kept", "old"), value("changed", "old"), value("deleted", "old")];
        let is_watched = state.freshen(watch, &mut portion, true, 0);
        let bodies = portion.iter().map(|entry| entry.message.as_ref().unwrap().body().escape_ascii().to_string());
        (is_watched, bodies.collect::<Vec<_>>().join(" "))
    };
    state.start_watch(1, 0);
    state.start_watch(2, 0);
    state.note_new_values(&[value("changed", "new"), value("deleted", "")]);
    state.start_watch(3, 0);
    assert_eq!(bodies(&mut state, 1), (true, "old new".into()));
    assert_eq!(bodies(&mut state, 1), (false, String::new()));
    assert_eq!(bodies(&mut state, 3), (true, "old old old".into()));
    state.tick(state.deadline(), &mut Effects::default());
    assert_eq!(bodies(&mut state, 2), (false, String::new()));
}
