//! Views of queues. Every node knows a queue's definition, and only the one where it runs knows the rest.

use super::meters::{Baseline, Meter};
use super::survey::Question;
use crate::catalog::Id;
use crate::cluster::{Home, NodeId};
use crate::node::Node;
use crate::queue::Queue;
use crate::replica::GroupId;
use crate::{AckMode, Broker, Counters, Error, Policy, QueueSpec, Rates, Result};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// Long enough for a queue to be handed over. One that waits for an election is shown as down.
const HAND_OVER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct QueueView {
    /// Never used twice.
    pub id: u64,
    pub spec: QueueSpec,
    pub is_quorum: bool,
    pub policy: Option<Policy>,
    /// The connection that an exclusive queue belongs to.
    pub owner: Option<u64>,
    pub created_by: Option<Arc<str>>,
    /// The group that replicates it.
    pub group: Option<GroupId>,
    /// Where it runs. While that is nowhere in reach, the figures below are unknown, and zero.
    pub node: Option<NodeId>,
    pub ready: u64,
    pub ready_bytes: u64,
    pub unsettled: u64,
    /// Dead letters and delayed messages that wait for room in it.
    pub waiting: u64,
    pub memory: usize,
    /// Since it began to run on that node.
    pub counters: Counters,
    pub rates: Rates,
    /// Of `ready` and `unsettled`.
    pub depth_rates: Rates,
    pub consumers: Vec<ConsumerView>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConsumerView {
    pub connection: u64,
    pub channel: u16,
    pub name: String,
    pub ack: AckMode,
    pub prefetch: u32,
    pub priority: i32,
    pub exclusive: bool,
    pub is_active: bool,
    /// Milliseconds that a delivery may stay unsettled, or zero for any time.
    pub timeout: u64,
    pub unsettled: u32,
}

/// What is known only where a queue runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Activity {
    node: Option<NodeId>,
    ready: u64,
    ready_bytes: u64,
    unsettled: u64,
    outgoing: u64,
    memory: usize,
    counters: Counters,
    rates: Rates,
    depth_rates: Rates,
    consumers: Vec<ConsumerView>,
}

impl Broker {
    pub fn queues(&self, vhost: &str) -> Result<Vec<QueueView>> {
        let vhost = self.shared().vhost(vhost)?;
        Ok(vhost.node.view_queues(&vhost.queues(), &Question::QueuesIn(vhost.id)))
    }

    pub fn queue(&self, vhost: &str, name: &str) -> Result<QueueView> {
        let queue = self.shared().vhost(vhost)?.queue_for(name, None)?;
        let question = Question::Queues(queue.with_waiting_room().map(|queue| queue.id).collect());
        let view = self.shared().node.view_queues(std::slice::from_ref(&queue), &question).pop();
        view.ok_or_else(|| Error::NotFound(queue.resource()))
    }
}

impl Node {
    /// Of those that run here.
    pub(super) fn activities(&self, queues: impl IntoIterator<Item = Arc<Queue>>) -> Vec<(Id, Activity)> {
        let baseline = self.desk.meters.watch();
        queues.into_iter().filter_map(|queue| Some((queue.id, queue.activity(&baseline)?))).collect()
    }

    /// Leaves out those that are deleted. `question` asks for them, and for their waiting rooms.
    fn view_queues(&self, queues: &[Arc<Queue>], question: &Question) -> Vec<QueueView> {
        let (known, baseline) = (self.locate(queues, question), self.desk.meters.watch());
        let activity = |queue: &Queue| match queue.home() {
            Some(_) => known.get(&queue.id).cloned(),
            None => queue.activity(&baseline),
        };
        let view = |queue: &Arc<Queue>| {
            let waiting = queue.waiting_room().and_then(|room| activity(&room)).map_or(0, |room| room.outgoing);
            queue.view(activity(queue).unwrap_or_default(), waiting)
        };
        queues.iter().filter(|queue| !queue.is_deleted()).map(view).collect()
    }

    /// Finds the queues that have a home, and waits for no more nodes than that takes.
    fn locate(&self, queues: &[Arc<Queue>], question: &Question) -> HashMap<Id, Activity> {
        let mut known = HashMap::default();
        let Some(cluster) = &self.cluster else { return known };
        let mut missing: Vec<_> = queues.iter().flat_map(Queue::with_waiting_room).collect();
        missing.retain(|queue| queue.home().is_some());
        self.while_moving(HAND_OVER, || {
            let own = self.activities(missing.iter().cloned());
            let others = std::iter::once_with(|| self.survey(question)).flatten();
            for activities in std::iter::once(own).chain(others) {
                known.extend(activities);
                missing.retain(|queue| !known.contains_key(&queue.id) && !queue.is_deleted());
                if missing.is_empty() {
                    return Some(());
                }
            }
            (!cluster.reaches_all_groups()).then_some(())
        });
        known
    }
}

impl Queue {
    /// Whether it runs here, and not under a leader that the majority may have replaced.
    pub(super) fn is_live_here(&self) -> bool {
        self.home().is_none() || self.runs_here() && !self.vhost.node.clustered().is_cut_off()
    }

    fn waiting_room(&self) -> Option<Arc<Queue>> {
        self.read(|state| state.rules().has_length_limit()).then(|| self.find_waiting_room())?
    }

    fn with_waiting_room(self: &Arc<Self>) -> impl Iterator<Item = Arc<Queue>> + use<> {
        std::iter::once(self.clone()).chain(self.waiting_room())
    }

    /// `None` unless it is live here.
    fn activity(&self, baseline: &Baseline) -> Option<Activity> {
        let spell = self.home().map(|_| self.spell());
        let activity = self.is_live_here().then(|| {
            self.read(|state| Activity {
                node: Some(self.vhost.node.id()),
                ready: state.ready_count(),
                ready_bytes: state.ready_bytes(),
                unsettled: state.unsettled_count(),
                outgoing: state.outgoing_count(),
                memory: size_of::<Queue>() + state.resident(),
                counters: state.counters,
                consumers: Vec::from_iter(state.subscribers().map(|(origin, terms, is_active, unsettled)| {
                    ConsumerView {
                        connection: origin.connection,
                        channel: origin.channel,
                        name: origin.name.to_string(),
                        ack: if terms.is_acked_by_relay { AckMode::Auto } else { terms.ack },
                        prefetch: terms.prefetch,
                        priority: terms.priority,
                        exclusive: terms.exclusive,
                        is_active,
                        timeout: terms.timeout,
                        unsettled,
                    }
                })),
                ..Activity::default()
            })
        });
        // One that left while it was read has looked empty.
        let activity = activity.filter(|_| spell.is_none_or(|spell| spell == self.spell()))?;
        Some(Activity {
            rates: baseline.rates(Meter::Queue(self.id), activity.counters),
            depth_rates: baseline.rates(Meter::Depth(self.id), [activity.ready, activity.unsettled, 0, 0]),
            ..activity
        })
    }

    fn view(&self, activity: Activity, waiting: u64) -> QueueView {
        let Activity { node, ready, ready_bytes, unsettled, memory, counters, rates, depth_rates, consumers, .. } =
            activity;
        QueueView {
            id: self.id,
            spec: QueueSpec { arguments: self.arguments(), ..self.spec.clone() },
            is_quorum: self.nature.stores_all,
            policy: self.vhost.policy_of_queue(self).map(|active| active.policy.clone()),
            owner: self.owner(),
            created_by: self.creator.as_ref().map(|account| account.name.clone()),
            group: if let Some(Home::Group(group)) = self.home() { Some(group) } else { None },
            node,
            ready,
            ready_bytes,
            unsettled,
            waiting,
            memory,
            counters,
            rates,
            depth_rates,
            consumers,
        }
    }
}
