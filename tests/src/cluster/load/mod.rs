//! A steady flow of numbered messages through a cluster, and the record of what became of them.
//!
//! Each of two topics has a publisher and a consumer on each protocol. The first also feeds an archive, a queue that
//! is seldom emptied, so its messages have to outlast many faults.

mod client;
mod dialect;

use super::history::{History, Inbox, Violation};
use crate::clients::amqp::{Amqp, table};
use crate::clients::mqtt::Hello;
use crate::clients::stomp::Stomp;
use crate::cross::party::{PROTOCOLS, Protocol};
use crate::harness::{Cluster, PATIENCE};
use client::{Client, Role};
use dialect::Source;
use parking_lot::Mutex;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio::task::JoinSet;

const TOPICS: [&str; 2] = ["north", "south"];
/// The publishers are the first clients. As many consumers follow, and then the archive's.
pub const PUBLISHERS: usize = TOPICS.len() * PROTOCOLS.len();
const ROUNDS_PER_AUDIT: usize = 12;

/// What the clients are to do.
#[derive(Clone, Default)]
struct Round {
    number: usize,
    /// Each with its addresses, in the order of [`PROTOCOLS`].
    nodes: Vec<(usize, [SocketAddr; 3])>,
    publishes: bool,
    empties_archive: bool,
}

/// How a client has fared since [`Load::watch`].
#[derive(Clone, Debug, Default)]
pub struct Experience {
    pub node: usize,
    /// Between two acknowledgements, or two deliveries.
    pub longest_gap: Duration,
    /// Why it last left a node.
    pub last_mishap: Option<String>,
    last_progress: Option<Instant>,
}

impl Experience {
    fn note_progress(&mut self) {
        let last = self.last_progress.replace(Instant::now());
        self.longest_gap = self.longest_gap.max(last.map_or(Duration::ZERO, |last| last.elapsed()));
    }
}

struct Record {
    history: History,
    /// By client.
    experiences: Vec<Experience>,
    connections: usize,
}

impl Record {
    fn count_connection(&mut self) -> usize {
        self.connections += 1;
        self.connections
    }
}

pub struct Load {
    record: Arc<Mutex<Record>>,
    /// By inbox.
    sources: Vec<(Protocol, Source)>,
    clients: JoinSet<()>,
    round: watch::Sender<Round>,
}

impl Load {
    /// Returns once messages flow through the first three nodes.
    pub async fn start(cluster: &mut Cluster) -> Load {
        let mut sources = Vec::new();
        // Whatever the groups of the others are, each node leads one of the three AMQP queues.
        for (node, topic) in TOPICS.into_iter().enumerate() {
            let name = cluster.queue_led_by(node, topic).await;
            sources.extend(PROTOCOLS.map(|protocol| (protocol, Source { name: name.clone(), topic })));
        }
        sources.push((Protocol::Amqp, Source { name: cluster.queue_led_by(2, "archive").await, topic: TOPICS[0] }));

        let publishers = (0..PUBLISHERS)
            .map(|number| (PROTOCOLS[number % 3], Role::Publisher { number, topic: TOPICS[number / 3] }));
        let consumers = sources.iter().cloned().enumerate().map(|(inbox, (protocol, source))| {
            (protocol, Role::Consumer { inbox, source, is_occasional: inbox == PUBLISHERS })
        });
        let inboxes = sources.iter().map(|(_, source)| {
            let first = 3 * TOPICS.iter().position(|topic| *topic == source.topic).unwrap();
            Inbox { publishers: first..first + 3, deliveries: Vec::new() }
        });
        let history = History { sent: vec![Vec::new(); PUBLISHERS], inboxes: inboxes.collect() };
        let experiences = vec![Experience::default(); PUBLISHERS + sources.len()];
        let record = Arc::new(Mutex::new(Record { history, experiences, connections: 0 }));
        let (round, mut clients) = (watch::Sender::default(), JoinSet::new());
        for (number, (protocol, role)) in publishers.chain(consumers).enumerate() {
            clients.spawn(Client { number, protocol, role, record: record.clone() }.run(round.subscribe()));
        }
        let mut load = Load { record, sources, clients, round };
        load.declare(cluster).await;
        load.spread_over(cluster, 0..3).await;
        load
    }

    /// Each queue has one active consumer, or what a failed node holds would rightly be overtaken.
    pub async fn declare(&self, cluster: &Cluster) {
        let (node, amqp) = (cluster.node(0), Amqp::connect(cluster.node(0)).await);
        for (protocol, source @ Source { name, topic }) in &self.sources {
            match protocol {
                Protocol::Amqp => {
                    amqp.queue(name, table! { "x-single-active-consumer" => true }).await;
                    amqp.bind(name, "amq.topic", topic).await;
                }
                Protocol::Mqtt => Hello::persistent(name).connect(node).await.subscribe(topic, 1).await,
                Protocol::Stomp => {
                    Stomp::connect(node).await.subscribe(&format!("/topic/{topic}"), &source.stomp_headers()).await;
                }
            }
        }
    }

    /// Starts a round: every client drops its connection, and comes back on one of these nodes.
    pub async fn spread_over(&mut self, cluster: &Cluster, nodes: impl IntoIterator<Item = usize>) {
        let addresses =
            |node| (node, [cluster.node(node).amqp(), cluster.node(node).mqtt(), cluster.node(node).stomp()]);
        let number = self.round.borrow().number + 1;
        let (nodes, empties_archive) =
            (nodes.into_iter().map(addresses).collect(), number.is_multiple_of(ROUNDS_PER_AUDIT));
        self.round.send_replace(Round { number, nodes, publishes: true, empties_archive });
        self.flows().await;
    }

    /// Waits until a message that each publisher has yet to send is acknowledged, and has reached its consumers.
    pub async fn flows(&mut self) {
        let sent: Vec<_> = self.record.lock().history.sent.iter().map(Vec::len).collect();
        self.wait_until("messages flow", |history| {
            let is_heard =
                |publisher| history.acknowledged(publisher).next_back().is_some_and(|id| id.number >= sent[publisher]);
            (0..PUBLISHERS).all(is_heard) && history.inboxes[..PUBLISHERS].iter().all(|inbox| has_reached(inbox, &sent))
        })
        .await;
    }

    /// Every client stays away until the next round.
    pub fn suspend(&self) {
        self.round.send_modify(|round| round.nodes.clear());
    }

    /// Shows a violation in the round that caused it. Only a loss can't be told before the end.
    pub fn assert_sound_so_far(&self) {
        let mut violations = self.record.lock().history.check();
        violations.retain(|(_, violation)| !matches!(violation, Violation::Lost(_)));
        assert_none(&violations);
    }

    /// Lets the consumers have all that there is, and returns what the checker finds.
    pub async fn finish(mut self) -> Vec<(usize, Violation)> {
        self.round.send_modify(|round| (round.publishes, round.empties_archive) = (false, true));
        self.wait_until("the last messages have come", |history| {
            let last = |publisher| history.acknowledged(publisher).next_back().unwrap().number;
            let last: Vec<_> = (0..PUBLISHERS).map(last).collect();
            history.inboxes.iter().all(|inbox| has_reached(inbox, &last))
        })
        .await;
        self.clients.shutdown().await;
        let Record { history, connections, .. } = &*self.record.lock();
        let sent: usize = history.sent.iter().map(Vec::len).sum();
        let acknowledged = (0..PUBLISHERS).flat_map(|publisher| history.acknowledged(publisher)).count();
        let deliveries = || history.inboxes.iter().flat_map(|inbox| &inbox.deliveries);
        let (delivered, marked) = (deliveries().count(), deliveries().filter(|one| one.is_redelivered).count());
        println!("{sent} sent, {acknowledged} acknowledged, {delivered} deliveries ({marked} marked as redelivered)");
        println!("{connections} connections");
        history.check()
    }

    /// Fails the test unless the checker finds nothing.
    pub async fn verify(self) {
        assert_none(&self.finish().await);
    }

    /// Returns each regular client's experience, and starts them anew.
    pub fn watch(&self) -> Vec<Experience> {
        let experiences = &mut self.record.lock().experiences[..2 * PUBLISHERS];
        let restart = |old: &mut Experience| {
            std::mem::replace(
                old,
                Experience { node: old.node, last_progress: old.last_progress, ..Default::default() },
            )
        };
        experiences.iter_mut().map(restart).collect()
    }

    async fn wait_until(&mut self, what: &str, condition: impl Fn(&History) -> bool) {
        let deadline = Instant::now() + 2 * PATIENCE;
        while !condition(&self.record.lock().history) {
            assert!(self.clients.try_join_next().is_none(), "a client has failed");
            assert!(Instant::now() < deadline, "timed out waiting until {what}: {:#?}", self.record.lock().experiences);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

/// Whether it has lately had a message of this number, or a later one, from each of its publishers.
fn has_reached(inbox: &Inbox, numbers: &[usize]) -> bool {
    let recent = || inbox.deliveries.iter().rev().take(5000).filter_map(|delivery| delivery.id);
    inbox
        .publishers
        .clone()
        .all(|publisher| recent().any(|id| id.publisher == publisher && id.number >= numbers[publisher]))
}

#[track_caller]
fn assert_none(violations: &[(usize, Violation)]) {
    assert!(violations.is_empty(), "{} violations: {:?}", violations.len(), &violations[..violations.len().min(40)]);
}
