//! A spell in which this node runs a group's queues.
//!
//! They start as copies of the committed state and run ahead of it. Nothing that they did is answered, delivered or
//! forwarded until it is committed, so when the reign ends they are simply dropped.

use super::Steward;
use super::gathering::Gathering;
use super::parcels::Owed;
use crate::catalog::Id;
use crate::clock::Millis;
use crate::cluster::{Home, NodeId};
use crate::queue::{Browser, OUTBOX, Queue, State};
use crate::random_id;
use crate::replica::{Batch, GroupId, Laden, Machine, Op, Proposal, Taken};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;

/// While this many batches await their commit, the journal gathers the next.
const MAX_IN_FLIGHT: usize = 2;
/// How long consumers have to find a queue's new home, before it counts as unused.
pub(super) const MOVING_TIME: Millis = 5000;
const SWEEP_EVERY: Millis = 1000;

pub(super) struct Reign {
    id: u64,
    propose: Box<dyn Fn(Proposal) + Send>,
    phase: Phase,
    /// Until this has ended, its queues sleep.
    pub gathering: Option<Gathering>,
    next_batch: u64,
    /// Runs ahead of the machine's.
    pub taken: BTreeMap<NodeId, Taken>,
    /// The replies that wait for the next batch, and for each of those in flight.
    pub owed: Vec<Owed>,
    in_flight: VecDeque<Vec<Owed>>,
    /// Agents whose deliveries wait for a commit.
    pub awaiting: Vec<(NodeId, Id)>,
    /// When to look for what has lost its definition.
    sweep_at: Option<Millis>,
    /// Auto-delete queues that may have lost their consumers through no wish of those, and until when they wait.
    deserted: BTreeMap<Id, Millis>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Starting,
    /// Since this index.
    Serving(u64),
    Ending,
}

impl Reign {
    /// The index at which it began, while it takes parcels.
    pub fn announced(&self) -> Option<u64> {
        if let Phase::Serving(since) = self.phase { Some(since) } else { None }
    }

    pub fn runs_queues(&self) -> bool {
        self.announced().is_some() && self.gathering.is_none()
    }

    pub fn note_deserted(&mut self, queue: &Queue, now: Millis) {
        self.deserted.extend(queue.spec.auto_delete.then_some((queue.id, now + MOVING_TIME)));
    }

    fn send(&mut self, ops: Vec<Op>, definitions: u64) {
        let batch = Batch { reign: self.id, number: self.next_batch, definitions, ops };
        self.next_batch += 1;
        self.in_flight.push_back(std::mem::take(&mut self.owed));
        (self.propose)(Proposal(Arc::new(Laden::pack(batch))));
    }
}

impl Steward<'_> {
    pub(super) fn reign(&mut self, group: GroupId) -> Option<&mut Reign> {
        self.reigns.get_mut(usize::from(group))?.as_mut()
    }

    pub(super) fn queues_at(&self, home: Home) -> Vec<Arc<Queue>> {
        self.cluster.queues.iter().filter(|queue| queue.home() == Some(home)).map(|queue| queue.clone()).collect()
    }

    pub(super) fn lead(&mut self, group: GroupId, propose: Box<dyn Fn(Proposal) + Send>) {
        self.abdicate(group);
        self.cluster.group(group).journal.lock().clear();
        let (gathering, taken, owed, in_flight, awaiting, sweep_at, deserted) = Default::default();
        let (id, phase) = (random_id(), Phase::Starting);
        let mut reign = Reign {
            id,
            propose,
            phase,
            gathering,
            next_batch: 0,
            taken,
            owed,
            in_flight,
            awaiting,
            sweep_at,
            deserted,
        };
        reign.send(Vec::new(), 0);
        self.reigns[usize::from(group)] = Some(reign);
    }

    /// Call for each batch that is applied. `counts` is false for one that is void.
    pub(super) fn note_applied(&mut self, group: GroupId, batch: &Batch, counts: bool, machine: &Machine) {
        let Some(reign) = self.reign(group) else { return };
        let is_own = batch.reign == reign.id;
        if is_own != counts && reign.phase != Phase::Starting {
            return self.abdicate(group);
        } else if !is_own {
            return;
        }
        let (owed, awaiting) = (reign.in_flight.pop_front().unwrap_or_default(), std::mem::take(&mut reign.awaiting));
        let is_over = reign.phase == Phase::Ending && reign.in_flight.is_empty();
        if reign.phase == Phase::Starting {
            (reign.phase, reign.taken) = (Phase::Serving(machine.head.index()), machine.head.taken.clone());
            let gathering = Some(self.begin_gathering());
            self.reign(group).expect("it has just begun").gathering = gathering;
            self.pulse();
        }
        awaiting.into_iter().for_each(|agent| self.send_committed(agent, Some(machine)));
        owed.into_iter().for_each(|owed| self.pay(owed.applied(machine)));
        let outboxes = std::mem::take(&mut *self.cluster.group(group).waiting_outboxes.lock());
        outboxes
            .into_iter()
            .filter_map(|queue| self.queue(queue))
            .for_each(|queue| self.node.agenda.forward_soon(queue));
        if is_over {
            self.abdicate(group);
        }
    }

    pub(super) fn take_office(&mut self, group: GroupId, machine: &Machine) -> io::Result<()> {
        let (queues, now) = (self.queues_at(Home::Group(group)), self.node.clock.now());

        if let Some(reign) = self.reign(group) {
            reign.sweep_at = Some(now);
            queues.iter().for_each(|queue| reign.note_deserted(queue, now));
        }
        queues.iter().try_for_each(|queue| self.awaken(queue, machine))
    }

    /// Starts a queue from what its group has committed.
    pub(super) fn awaken(&self, queue: &Arc<Queue>, machine: &Machine) -> io::Result<()> {
        let (now, replica) = (self.node.clock.now(), machine.queues.get(&queue.id));
        let mut browser = Browser::new(self.node);
        let state = replica.map(|replica| replica.replay.fork(now, &mut |page| browser.intact_page(page).map(Some)));
        queue.awaken(state.transpose()?, now + MOVING_TIME);
        if replica.is_some_and(|replica| replica.is_deleted) {
            queue.run(State::delete);
            queue.vhost.reap(queue);
        }
        Ok(())
    }

    pub(super) fn propose(&mut self, group: GroupId) {
        if self.reign(group).is_some_and(|reign| reign.runs_queues() && reign.in_flight.len() < MAX_IN_FLIGHT) {
            self.propose_journal(group);
        }
    }

    fn propose_journal(&mut self, group: GroupId) {
        let (cluster, node) = (self.cluster, self.node);
        let mut ops = std::mem::take(&mut *cluster.group(group).journal.lock());
        if ops.is_empty() {
            return;
        }
        // An entry that moves to the outbox keeps its message, which every member has already.
        if let Err(error) = Browser::new(node).fill(&mut ops, |entry| entry.lane != OUTBOX) {
            cluster.fail(&error);
        }
        match self.reign(group) {
            Some(reign) if cluster.failure.get().is_none() => reign.send(ops, cluster.definitions.get()),
            _ => self.abdicate(group),
        }
    }

    pub(super) fn hand_over(&mut self, group: GroupId) {
        match self.reign(group) {
            Some(reign) if reign.phase == Phase::Starting || reign.gathering.is_some() => self.abdicate(group),
            Some(reign) if reign.phase != Phase::Ending => {
                reign.phase = Phase::Ending;
                self.agents_at(group).for_each(|(_, agent)| agent.retire());
                self.queues_at(Home::Group(group)).iter().for_each(|queue| queue.put_to_sleep(true));
                self.cluster.journal(group, Op::HandOver);
                self.propose_journal(group);
            }
            _ => {}
        }
    }

    pub(super) fn abdicate(&mut self, group: GroupId) {
        if self.reigns[usize::from(group)].take().is_some() {
            self.agents.retain(|_, agent| agent.queue.home() != Some(Home::Group(group)));
            self.queues_at(Home::Group(group)).iter().for_each(|queue| queue.put_to_sleep(false));
            self.early.retain(|(_, of), _| *of != Some(group));
            self.pulse();
        }
    }

    /// Definitions have been removed.
    pub(super) fn sweep_soon(&mut self) {
        let soon = self.node.clock.now() + SWEEP_EVERY;
        self.reigns.iter_mut().flatten().for_each(|reign| reign.sweep_at = reign.sweep_at.or(Some(soon)));
    }

    pub(super) fn tend_groups(&mut self) {
        let (cluster, now) = (self.cluster, self.node.clock.now());
        for group in cluster.groups() {
            let machine = group.machine.lock();
            let applied = machine.head.index();
            group.entries.lock().uncache(applied + 1, self.node.log.synced());
            let Some(reign) = self.reign(group.id).filter(|reign| reign.runs_queues()) else { continue };
            let deserted: Vec<_> = reign.deserted.extract_if(.., |_, time| *time <= now).collect();
            if reign.sweep_at.take_if(|time| *time <= now).is_some() {
                let queues = machine.queues.keys().filter(|id| !cluster.queues.contains_key(id));
                let vhosts = machine.retained.keys().filter(|id| self.broker.vhost_by_id(**id).is_none());
                queues.chain(vhosts).for_each(|id| cluster.journal(group.id, Op::Forget(*id)));
            }
            for queue in deserted.into_iter().filter_map(|(queue, _)| self.queue(queue)) {
                if queue.read(|state| state.is_deserted(self.started_at)) {
                    queue.run(State::delete);
                    queue.vhost.reap(&queue);
                }
            }
        }
    }
}
