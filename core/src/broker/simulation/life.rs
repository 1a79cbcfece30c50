//! One run of the broker, from recovery to the power cut.

use super::oracle::{Oracle, Place, Promise, body, number_of};
use crate::broker::{Shared, Snapshot};
use crate::session::Peer;
use crate::store::simulated::SimulatedDisk;
use crate::workers::{Keeper, Loader, Scribe, Tidier};
use crate::*;
use fastrand::Rng;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, Waker};

const SEGMENT_SIZE: u64 = 48 << 10;
const QUEUES: [(&str, Place); 4] = [("left", "left"), ("right", "right"), ("work", "work"), ("dead", "work")];

pub struct Life<'a> {
    oracle: &'a mut Oracle,
    random: Rng,
    shared: Arc<Shared>,
    scribe: Scribe,
    client: Client,
    publisher: Channel,
    consumer: Channel,
    /// Tag, queue and number.
    unsettled: Vec<(u64, usize, u64)>,
    /// What holds once a completion does.
    pending: Vec<(Completion, Fact)>,
    unconfirmed: BTreeMap<u64, Vec<Fact>>,
    snapshot: Option<Snapshot>,
}

enum Fact {
    Published(Place, u64),
    Acked(Place, u64),
    Retained(String, u64),
}

fn binding(source: &str, queue: &str, key: &str) -> Binding {
    let (destination, arguments) = (Destination::Queue(queue.into()), Table::default());
    Binding { source: source.into(), destination, key: key.into(), arguments, filter: None }
}

impl<'a> Life<'a> {
    pub fn begin(disk: &SimulatedDisk, oracle: &'a mut Oracle, mut random: Rng) -> Result<Self, OpenError> {
        // A small limit makes every message that waits go to disk at once.
        let settings = Settings { memory_limit: if random.bool() { u64::MAX } else { 40_000 }, ..Settings::default() };
        let shared =
            Arc::new(DataDirectory::read_disk(Arc::new(disk.clone()))?.assemble(settings, Vec::new(), None)?);
        let scribe = Scribe::start(shared.node.clone(), shared.disk.clone(), SEGMENT_SIZE)?;
        shared.resume();
        let broker = Broker::without_threads(shared.clone());
        let peer = Peer::new(([127, 0, 0, 1], 0).into(), Arc::default());
        let Poll::Ready(Ok(user)) = broker.login(None, &peer).poll(Waker::noop()) else { panic!("guest is refused") };
        let client = broker.connect(user, DEFAULT_VHOST, Waker::noop().clone()).unwrap();
        let [mut publisher, consumer] = [(); 2].map(|()| client.open_channel(Waker::noop().clone()));
        for (name, _) in QUEUES {
            let dead_letters =
                [("x-dead-letter-exchange", Value::text("")), ("x-dead-letter-routing-key", Value::text("dead"))];
            let arguments = dead_letters.into_iter().filter(|_| name == "work").collect();
            publisher
                .declare_queue(QueueSpec { name: name.into(), durable: true, arguments, ..Default::default() })
                .unwrap();
        }
        ["left", "right"].into_iter().for_each(|queue| _ = publisher.bind(binding("amq.fanout", queue, "")).unwrap());
        let (unsettled, pending, unconfirmed, snapshot) = Default::default();
        Ok(Life {
            oracle,
            random,
            shared,
            scribe,
            client,
            publisher,
            consumer,
            unsettled,
            pending,
            unconfirmed,
            snapshot,
        })
    }

    pub fn run_while(&mut self, has_power: impl Fn() -> bool) -> Result<(), String> {
        let eagerness = self.random.u32(2..25);
        for _ in (0..400).take_while(|_| has_power()) {
            match self.random.u32(..60 + eagerness) {
                0..16 => self.publish(),
                16..18 => self.commit_transaction(),
                18..20 => self.retain(),
                20..32 => drop(self.scribe.commit()),
                32..42 => drop(Loader::new(&self.shared.node).step()),
                42..45 => drop(Keeper::new(&self.shared).step()),
                45..49 => {
                    self.shared.queues().iter().flat_map(|queue| [queue; 2]).for_each(|queue| queue.spill_if_idle())
                }
                49..53 => self.advance_checkpoint(),
                53..60 => self.settle(),
                _ => self.consume()?,
            }
            self.note_promises();
        }
        Ok(())
    }

    /// Numbers a new message, and says where it goes.
    fn compose(&mut self, persistent: bool) -> (Label<'static>, u64, &'static [Place]) {
        self.oracle.last_number += 1;
        let (exchange, places) =
            if self.random.bool() { ("amq.fanout", &["left", "right"][..]) } else { ("", &["work"][..]) };
        // A transient message has no promise, so finding it after a restart counts as an invention.
        for place in places.iter().filter(|_| persistent) {
            self.oracle.promises.insert((place, self.oracle.last_number), Promise::Either);
        }
        let label = Label { exchange: exchange.as_bytes(), key: b"work", persistent, ..Label::default() };
        (label, self.oracle.last_number, if persistent { places } else { &[] })
    }

    fn publish(&mut self) {
        for _ in 0..self.random.u32(1..6) {
            let persistent = self.random.u32(..5) > 0;
            let (label, number, places) = self.compose(persistent);
            if self.publisher.publish(&Draft { label, body: &body(number), ..Draft::default() }, Some(number)).is_ok() {
                self.unconfirmed.insert(number, places.iter().map(|place| Fact::Published(place, number)).collect());
            }
        }
        self.publisher.flush_first();
    }

    fn commit_transaction(&mut self) {
        let (mut transaction, mut members) = (Transaction::default(), Vec::new());
        for _ in 0..3 {
            let (label, number, places) = self.compose(true);
            if self
                .publisher
                .publish_in(&mut transaction, &Draft { label, body: &body(number), ..Draft::default() })
                .is_ok()
            {
                members.extend(places.iter().map(|place| (*place, number)));
            }
        }
        let (_, completion) = self.publisher.commit(transaction, |_, _| panic!("unroutable"));
        self.pending.extend(members.iter().map(|(place, number)| (completion, Fact::Published(place, *number))));
        self.oracle.transactions.push(members);
    }

    fn retain(&mut self) {
        self.oracle.last_number += 1;
        let (number, topic) = (self.oracle.last_number, format!("t.{}", self.random.u32(..6)));
        let label =
            Label { exchange: b"amq.topic", key: topic.as_bytes(), persistent: true, retain: true, ..Label::default() };
        if self.publisher.publish(&Draft { label, body: &body(number), ..Draft::default() }, Some(number)).is_ok() {
            self.oracle.retained.entry(topic.clone()).or_default().1.push(number);
            self.unconfirmed.insert(number, vec![Fact::Retained(topic, number)]);
        }
        self.publisher.flush_first();
    }

    fn consume(&mut self) -> Result<(), String> {
        let queue = self.random.usize(..QUEUES.len());
        let options = SubscribeOptions { ack: AckMode::Manual, prefetch: self.random.u32(1..20), ..Default::default() };
        let subscription = self.consumer.subscribe(QUEUES[queue].0, options).unwrap();
        Loader::new(&self.shared.node).step();
        Loader::new(&self.shared.node).step();
        for delivery in deliveries(&mut self.consumer) {
            let number = number_of(delivery.message.body())?;
            self.unsettled.push((delivery.tag, queue, number));
            self.oracle.delivered.insert((QUEUES[queue].0, number));
        }
        self.consumer.cancel(subscription);
        Ok(())
    }

    fn settle(&mut self) {
        let mut acked = Vec::new();
        // Some stay unsettled for long, which leaves segments with little in them.
        for (tag, queue, number) in self
            .unsettled
            .extract_if(.., |(.., number)| *number % 16 != 0 && self.random.u32(..4) > 0)
            .collect::<Vec<_>>()
        {
            let (name, place) = QUEUES[queue];
            let settlement = match self.random.u32(..8) {
                0 => Settlement::Requeue,
                1..4 if name == "work" => Settlement::Reject,
                _ => Settlement::Ack,
            };
            self.consumer.settle(Tags::One(tag), settlement).unwrap();
            if settlement == Settlement::Ack && self.oracle.promises.contains_key(&(place, number)) {
                self.oracle.promises.insert((place, number), Promise::Either);
                self.oracle.transactions.retain(|members| !members.contains(&(place, number)));
                let is_other = |fact: &Fact| !matches!(*fact, Fact::Published(p, n) if (p, n) == (place, number));
                self.unconfirmed.get_mut(&number).into_iter().for_each(|facts| facts.retain(is_other));
                self.pending.retain(|(_, fact)| is_other(fact));
                acked.push(Fact::Acked(place, number));
            }
        }
        let completion = self.consumer.flush();
        self.pending.extend(acked.into_iter().map(|fact| (completion, fact)));
    }

    /// Other steps come between taking a snapshot and saving it, as they do in the real broker.
    fn advance_checkpoint(&mut self) {
        match self.snapshot.take_if(|snapshot| snapshot.end <= self.shared.node.log.synced()) {
            Some(snapshot) => {
                if let Ok((limit, roots)) = snapshot.save(&self.shared, false) {
                    Tidier::new(&self.shared).collect(limit, &roots).ok();
                }
            }
            None => drop(self.snapshot.get_or_insert_with(|| Snapshot::take(&self.shared))),
        }
    }

    fn note_promises(&mut self) {
        let confirmed: Vec<_> = std::iter::from_fn(|| self.publisher.next_confirm()).collect();
        let mut facts: Vec<_> =
            confirmed.iter().flat_map(|(token, _)| self.unconfirmed.remove(token).unwrap()).collect();
        facts.extend(
            self.pending
                .extract_if(.., |(completion, _)| self.publisher.is_complete(*completion))
                .map(|(_, fact)| fact),
        );
        for fact in facts {
            match fact {
                Fact::Published(place, number) => drop(self.oracle.promises.insert((place, number), Promise::Kept)),
                Fact::Acked(place, number) => drop(self.oracle.promises.insert((place, number), Promise::Gone)),
                Fact::Retained(topic, number) => {
                    let (confirmed, later) = self.oracle.retained.get_mut(&topic).unwrap();
                    *confirmed = Some(number);
                    later.retain(|other| *other > number);
                }
            }
        }
    }

    /// Reads everything that was recovered, and gives it back.
    pub fn audit(&mut self) -> Result<(), String> {
        let mut channel = self.client.open_channel(Waker::noop().clone());
        channel.declare_queue(QueueSpec { name: "retained".into(), auto_delete: true, ..Default::default() }).unwrap();
        channel.send_retained(&binding("amq.topic", "retained", "#")).unwrap();
        let retained = self.read_all(&mut channel, "retained").into_iter().map(|delivery| {
            Ok((String::from_utf8_lossy(delivery.message.key()).into(), number_of(delivery.message.body())?))
        });
        self.oracle.audit_retained(&retained.collect::<Result<_, String>>()?)?;

        let mut places = BTreeMap::<Place, Vec<u64>>::new();
        for (name, place) in QUEUES {
            let mut numbers = Vec::new();
            for delivery in self.read_all(&mut channel, name) {
                let number = number_of(delivery.message.body())?;
                // A dead letter that had not reached the disk is a new message to its queue.
                if name != "dead" && !delivery.redelivered && self.oracle.delivered.contains(&(name, number)) {
                    return Err(format!("{number} from {name} is not marked redelivered"));
                }
                numbers.push(number);
            }
            if name != "dead" && !numbers.is_sorted() {
                return Err(format!("{name} is out of order: {numbers:?}"));
            }
            places.entry(place).or_default().extend(numbers);
        }
        places.iter().try_for_each(|(place, found)| self.oracle.audit(place, found))?;
        self.oracle.audit_transactions()
    }

    fn read_all(&mut self, channel: &mut Channel, queue: &str) -> Vec<Delivery> {
        channel.subscribe(queue, SubscribeOptions { ack: AckMode::Manual, ..Default::default() }).unwrap();
        let (mut all, mut quiet_rounds) = (Vec::new(), 0);
        while quiet_rounds < 2 {
            self.scribe.commit().unwrap();
            Keeper::new(&self.shared).step();
            let (has_loaded, new) = (Loader::new(&self.shared.node).step(), deliveries(channel));
            quiet_rounds = if has_loaded || !new.is_empty() { 0 } else { quiet_rounds + 1 };
            all.extend(new);
        }
        all
    }
}

fn deliveries(channel: &mut Channel) -> Vec<Delivery> {
    let mut all = Vec::new();
    while channel.deliver(|event| all.extend(if let Event::Delivery(delivery) = event { Some(delivery) } else { None }))
    {
    }
    all
}
