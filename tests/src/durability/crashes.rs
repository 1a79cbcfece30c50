//! SIGKILL under load from all three protocols. `TRIVIUM_KILL_ROUNDS=200` makes for a longer run.

use super::bulk::{Bulk, numbered};
use super::files::CHECKPOINTS;
use crate::clients::amqp::{Amqp, persistent, table};
use crate::clients::mqtt::{Mqtt, message};
use crate::clients::raw_amqp::method;
use crate::clients::stomp::Stomp;
use crate::harness::Broker;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason, Publish};
use std::cell::RefCell;
use std::collections::BTreeSet;

const PROTOCOLS: usize = 3;
/// The messages that each publisher has in flight.
const WINDOW: usize = 32;
/// The queue that nobody consumes is checked this often, so that its messages go through several crashes.
const ROUNDS_PER_AUDIT: usize = 10;

/// A message is known by its number, which leaves its publisher as the remainder of a division by [`PROTOCOLS`].
#[derive(Default)]
struct Account {
    sent: [usize; PROTOCOLS],
    /// Since the last audit.
    acknowledged: Vec<usize>,
    /// What the consumer that runs beside the publishers has had.
    worked: BTreeSet<usize>,
}

impl Account {
    fn next_number(&mut self, publisher: usize) -> usize {
        self.sent[publisher] += 1;
        (self.sent[publisher] - 1) * PROTOCOLS + publisher
    }

    /// Fails unless that very body was sent.
    fn number_of(&self, received: &[u8]) -> usize {
        let number = str::from_utf8(received).unwrap()[1..].split_once('>').unwrap().0.parse().unwrap();
        assert!(number / PROTOCOLS < self.sent[number % PROTOCOLS] && received == body(number), "{number} is invented");
        number
    }
}

fn body(number: usize) -> Vec<u8> {
    numbered(number, [10, 200, 1000, 20_000][number.trailing_zeros() as usize / 2 % 4])
}

trait Publisher {
    async fn post(&mut self, number: usize);
    /// Waits until the oldest message in flight is acknowledged. It is the `count`-th of this connection.
    async fn await_answer(&mut self, count: u64);
}

impl Publisher for Bulk {
    async fn post(&mut self, number: usize) {
        self.publish("kept", &body(number), persistent().with_headers(table! { "BCC" => ["worked"] })).await;
    }

    async fn await_answer(&mut self, count: u64) {
        self.await_confirms_up_to(count).await;
    }
}

impl Publisher for Mqtt {
    async fn post(&mut self, number: usize) {
        let pkid = (number % 60_000) as u16 + 1;
        self.send(Packet::Publish(Publish { pkid, ..message("load", 1, body(number)) })).await;
    }

    async fn await_answer(&mut self, _: u64) {
        assert!(matches!(self.packet().await, Packet::PubAck(ack) if ack.reason == PubAckReason::Success));
    }
}

impl Publisher for Stomp {
    async fn post(&mut self, number: usize) {
        let headers = [("destination", "/topic/load"), ("persistent", "true"), ("receipt", &number.to_string())];
        self.write("SEND", &headers, body(number)).await;
    }

    async fn await_answer(&mut self, _: u64) {
        assert_eq!(self.frame().await.command, "RECEIPT");
    }
}

/// Returns right after an acknowledgement, which is when a crash is the most dangerous.
async fn publish_until(
    has_killed: &impl Fn() -> bool,
    mut client: impl Publisher,
    id: usize,
    account: &RefCell<Account>,
) {
    let first = account.borrow().sent[id];
    for answered in 0.. {
        while account.borrow().sent[id] < first + answered + WINDOW {
            let number = account.borrow_mut().next_number(id);
            client.post(number).await;
        }
        client.await_answer(answered as u64 + 1).await;
        account.borrow_mut().acknowledged.push((first + answered) * PROTOCOLS + id);
        if has_killed() {
            return;
        }
        tokio::task::yield_now().await;
    }
}

async fn work(mut client: Bulk, account: &RefCell<Account>) {
    client.raw.call(1, method!(basic::Qos { prefetch_count: 100u16 })).await;
    client.consume("worked", false).await;
    for tag in 1u64.. {
        let received = client.next_body().await;
        let number = account.borrow().number_of(&received);
        account.borrow_mut().worked.insert(number);
        client.raw.send(1, method!(basic::Ack { delivery_tag: tag })).await;
    }
}

/// Every third crash comes as a checkpoint lands and collection starts, and the others after some acknowledgements.
async fn load_and_kill(broker: &Broker, round: usize, account: &RefCell<Account>) {
    let checkpoint = broker.data_dir().join(CHECKPOINTS[round % 2]);
    let written_at = || checkpoint.metadata().and_then(|file| file.modified()).ok();
    let (last_written, enough) = (written_at(), account.borrow().acknowledged.len() + 100 + round * 379 % 900);
    let kill_if_due = || {
        let is_due =
            if round % 3 == 2 { written_at() != last_written } else { account.borrow().acknowledged.len() >= enough };
        if is_due {
            broker.signal(rustix::process::Signal::KILL);
        }
        is_due
    };
    let (amqp, worker) = (Bulk::connect(broker).await, Bulk::connect(broker).await);
    let (mqtt, stomp) = (Mqtt::connect(broker).await, Stomp::connect(broker).await);
    tokio::select! {
        () = publish_until(&kill_if_due, amqp, 0, account) => {}
        () = publish_until(&kill_if_due, mqtt, 1, account) => {}
        () = publish_until(&kill_if_due, stomp, 2, account) => {}
        () = work(worker, account) => {}
    }
}

/// Empties a queue, in which each publisher's messages must be in order, and none twice.
async fn drain(broker: &Broker, queue: &str, account: &Account) -> BTreeSet<usize> {
    let mut client = Bulk::connect(broker).await;
    let count = client.count(queue).await;
    client.consume(queue, true).await;
    let (mut numbers, mut last) = (BTreeSet::new(), [None; PROTOCOLS]);
    for _ in 0..count {
        let number = account.number_of(&client.next_body().await);
        assert!(last[number % PROTOCOLS].replace(number) < Some(number), "{number} is out of order in '{queue}'");
        numbers.insert(number);
    }
    numbers
}

/// Returns how many acknowledged messages it found.
async fn audit(broker: &Broker, account: &mut Account) -> usize {
    let (kept, unworked) = (drain(broker, "kept", account).await, drain(broker, "worked", account).await);
    for number in &account.acknowledged {
        assert!(kept.contains(number), "{number} is missing from 'kept'");
        assert!(account.worked.contains(number) || unworked.contains(number), "{number} is missing from 'worked'");
    }
    account.worked.clear();
    std::mem::take(&mut account.acknowledged).len()
}

#[tokio::test]
async fn nothing_acknowledged_is_missing_and_nothing_is_invented() {
    let rounds = std::env::var("TRIVIUM_KILL_ROUNDS").map_or(3, |count| count.parse().unwrap());
    let mut broker = Broker::start();
    for queue in ["kept", "worked"] {
        Amqp::connect(&broker).await.bound_queue(queue, "amq.topic", "load").await;
    }
    let (mut account, mut found) = (RefCell::default(), 0);
    for round in 1..=rounds {
        load_and_kill(&broker, round, &account).await;
        broker.wait();
        broker.restart();
        if round % ROUNDS_PER_AUDIT == 0 || round == rounds {
            found += audit(&broker, account.get_mut()).await;
        }
    }
    assert!(!broker.log().contains("ERROR"));
    println!("{found} acknowledged messages outlived {rounds} crashes");
}
