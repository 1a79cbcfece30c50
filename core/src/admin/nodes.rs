//! Figures for each node as a whole.

use super::meters::Meter;
use super::survey::Question;
use crate::access::Counted;
use crate::broker::Shared;
use crate::ceiling::resident_bytes;
use crate::cluster::NodeId;
use crate::pressure::Level;
use crate::session::{Entrance, TrafficCounts};
use crate::{Broker, EntranceView, QueueRole, Rates, Reading, Shortage, Totals};
use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Subscribers of `$SYS` wait for the totals, so a node that takes longer is left out of them.
const GLANCE: Duration = Duration::from_secs(1);

/// What costs next to nothing to read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeView {
    pub id: NodeId,
    pub entrances: Vec<(EntranceView, TrafficCounts)>,
    /// The sum of those.
    pub traffic: Reading,
    pub rates: Rates,
    pub connections: Turnover,
    pub channels: Turnover,
    /// Every node counts every queue.
    pub queues: Turnover,
}

/// How many have come and gone in the vhosts that exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turnover {
    pub opened: u64,
    pub closed: u64,
}

impl Turnover {
    pub fn open(self) -> u64 {
        self.opened - self.closed
    }
}

/// What a node's process uses, and may use. The names are RabbitMQ's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub os_pid: String,
    pub processors: usize,
    pub mem_used: u64,
    pub mem_limit: u64,
    pub mem_alarm: bool,
    pub disk_free: u64,
    pub disk_free_limit: u64,
    pub disk_free_alarm: bool,
    pub fd_used: u64,
    pub fd_total: u64,
    pub sockets_used: usize,
    pub sockets_total: u64,
    /// Milliseconds.
    pub uptime: u64,
}

impl Broker {
    /// Makes the listeners known, for the figures of their traffic. Only the first call counts.
    pub fn list_entrances(&self, entrances: Arc<[Arc<Entrance>]>) {
        self.shared().node.desk.entrances.get_or_init(|| entrances);
    }

    /// This node.
    pub fn node(&self) -> NodeView {
        self.shared().view_node()
    }

    /// This node first, and the others that are in reach.
    pub fn nodes(&self) -> Vec<NodeView> {
        std::iter::once(self.node()).chain(self.shared().node.survey(&Question::Node)).collect()
    }

    /// This node's.
    pub fn machine(&self) -> Machine {
        self.shared().machine().1
    }

    pub fn machines(&self) -> Vec<(NodeId, Machine)> {
        std::iter::once(self.shared().machine()).chain(self.shared().node.survey(&Question::Machine)).collect()
    }

    /// What this node itself is short of.
    pub fn own_shortage(&self) -> Option<Shortage> {
        self.shared().own_shortage()
    }

    /// Like [`Broker::totals`], with only the queues that run on this node.
    pub fn own_totals(&self) -> Totals {
        self.shared().totals()
    }

    /// Walks every queue, on every node. The memory is this node's.
    pub fn totals(&self) -> Totals {
        let others = self.shared().node.survey_within(GLANCE, &Question::Totals);
        others.fold(self.own_totals(), |sum, other: Totals| Totals {
            queues: sum.queues + other.queues,
            messages: sum.messages + other.messages,
            message_bytes: sum.message_bytes + other.message_bytes,
            delayed: sum.delayed + other.delayed,
            absent_subscribers: sum.absent_subscribers + other.absent_subscribers,
            shed: sum.shed + other.shed,
            ..sum
        })
    }
}

impl Shared {
    pub(super) fn entrances(&self) -> &[Arc<Entrance>] {
        self.node.desk.entrances.get().map_or(&[], |entrances| entrances)
    }

    fn own_shortage(&self) -> Option<Shortage> {
        self.node.pressure.shortage_at(Level::Short)
    }

    pub(super) fn view_node(&self) -> NodeView {
        let (vhosts, traffic) = (self.vhosts(), self.traffic());
        let [connections, channels, queues] = [Counted::Connections, Counted::Channels, Counted::Queues].map(|what| {
            let open: u64 = vhosts.iter().map(|vhost| u64::from(vhost.usage.of(what))).sum();
            let opened: u64 = vhosts.iter().map(|vhost| vhost.usage.ever(what)).sum();
            Turnover { opened, closed: opened.saturating_sub(open) }
        });
        let entrances = self.entrances().iter().map(|entrance| ((&**entrance).into(), entrance.traffic.counts()));
        let rates = self.node.desk.meters.baseline().rates(Meter::Node, traffic);
        NodeView { id: self.node.id(), entrances: entrances.collect(), traffic, rates, connections, channels, queues }
    }

    pub(super) fn machine(&self) -> (NodeId, Machine) {
        let (settings, shortage) = (&self.node.settings, self.own_shortage());
        let (disk_free, disk_size) = self.disk.space().map_or((0, 0), |space| (space.free, space.total));
        let fd_total = getrlimit(Resource::Nofile).current.unwrap_or_default();
        let machine = Machine {
            os_pid: std::process::id().to_string(),
            processors: std::thread::available_parallelism().map_or(1, usize::from),
            mem_used: resident_bytes(),
            mem_limit: settings.memory_limit,
            mem_alarm: shortage == Some(Shortage::Memory),
            disk_free,
            disk_free_limit: settings.free_limit_on(disk_size),
            disk_free_alarm: shortage == Some(Shortage::Disk),
            fd_used: std::fs::read_dir("/dev/fd").map_or(0, |files| files.count() as u64),
            fd_total,
            sockets_used: self.node.connections.len(),
            sockets_total: fd_total,
            uptime: self.node.clock.uptime(),
        };
        (self.node.id(), machine)
    }

    pub(super) fn totals(&self) -> Totals {
        let shed = self.node.shed_earlier.load(Relaxed);
        let mut totals = Totals { shed, resident_bytes: resident_bytes(), ..Totals::default() };
        for vhost in self.vhosts() {
            totals.bindings += vhost.binding_count() as u64;
            totals.retained += vhost.retained.count() as u64;
        }
        for queue in self.queues().into_iter().filter(|queue| queue.is_live_here()) {
            queue.read(|state| {
                if queue.spec.role == QueueRole::Delay {
                    totals.delayed += state.ready_count();
                } else {
                    totals.queues += 1;
                    totals.messages += state.ready_count() + state.unsettled_count();
                    totals.message_bytes += state.ready_bytes();
                    totals.shed += state.counters.shed;
                    let is_subscriber = queue.spec.role.is_subscriber() && queue.nature.is_stored;
                    totals.absent_subscribers += u64::from(is_subscriber && state.consumer_count() == 0);
                }
            });
        }
        totals
    }
}
