//! A queue in a cluster. Every node has it, for routing, but it is awake only at its home.

use super::{Effects, Fate, Queue, State};
use crate::catalog::Id;
use crate::clock::{Millis, NEVER};
use crate::cluster::{Answer, Home, PATIENCE, Request};
use crate::replica::Op;
use crate::{DeleteIf, Error, Message, QueueRole, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

impl Queue {
    /// `None` if it is simply here.
    #[inline]
    pub fn home(&self) -> Option<Home> {
        self.home.as_deref().copied()
    }

    pub fn runs_here(&self) -> bool {
        self.is_awake(self.spell())
    }

    /// Changes whenever the state is replaced.
    pub fn spell(&self) -> u32 {
        self.locked.lock().spell
    }

    #[inline]
    pub(super) fn is_awake(&self, spell: u32) -> bool {
        self.home.is_none() || spell % 2 == 1
    }

    /// Runs a command unless the state has been replaced since `spell`.
    pub fn run_in<R>(self: &Arc<Self>, spell: u32, command: impl FnOnce(&mut State, &mut Effects) -> R) -> Option<R> {
        let (mut effects, mut locked) = (Effects::default(), self.locked.lock());
        let result = (locked.spell == spell).then(|| command(&mut locked.state, &mut effects));
        self.conclude(locked, effects, None);
        result
    }

    /// Starts from `committed`, or empty. If it had a past, it does not expire before `spared_until`.
    pub fn awaken(self: &Arc<Self>, committed: Option<State>, spared_until: Millis) {
        let (now, mut effects, mut locked) = (self.vhost.node.clock.now(), Effects::default(), self.locked.lock());
        let rules = locked.state.rules().clone();
        locked.spell |= 1;
        if let Some(state) = committed {
            locked.state = state.declared(self.nature, rules);
            locked.state.spare_until(spared_until);
            locked.state.tick(now, &mut effects);
        } else {
            locked.state = State::new(self.nature, rules, now);
            locked.state.touch(now, &mut effects);
        }
        self.conclude(locked, effects, None);
    }

    /// Drops its state. For a hand-over, its group is first told what it has delivered.
    pub fn put_to_sleep(self: &Arc<Self>, hands_over: bool) {
        let mut locked = self.locked.lock();
        let empty = State::new(self.nature, locked.state.rules().clone(), NEVER);
        let state = std::mem::replace(&mut locked.state, empty);
        let delivered = if hands_over { state.delivered() } else { Vec::new() };
        if let Some(Home::Group(group)) = self.home().filter(|_| !delivered.is_empty()) {
            self.vhost.node.clustered().journal(group, Op::Queue(self.id, delivered));
        }
        locked.spell = locked.spell.wrapping_add(locked.spell % 2);
        self.is_deleted.store(false, Ordering::Release);
        self.conclude(locked, Effects::default(), None);
    }

    /// See [`State::begin_forwarding`]. A group lends only what it has committed, since the rest may never have happened.
    pub fn begin_forwarding(self: &Arc<Self>, spell: u32) -> Vec<(Message, Fate)> {
        let lend = |below| self.run_in(spell, |state, _| state.begin_forwarding(below)).unwrap_or_default();
        let cluster = self.vhost.cluster().filter(|cluster| cluster.queues.contains_key(&self.id));
        let (Some(cluster), Some(Home::Group(group))) = (cluster, self.home()) else { return lend(u64::MAX) };
        let group = cluster.group(group);
        let machine = group.machine.lock();
        let lent = lend(machine.next_sequence(self.id));
        group.waiting_outboxes.lock().extend((lent.is_empty() && self.read(State::has_outgoing)).then_some(self.id));
        lent
    }

    /// See [`State::forwarded`].
    pub fn end_forwarding(self: &Arc<Self>, spell: u32, count: usize, now: Millis) -> bool {
        let has_more = self.run_in(spell, |state, effects| state.forwarded(count, now, effects));
        if has_more == Some(false) && self.home.is_some() {
            self.vhost.reap(self);
        }
        has_more == Some(true)
    }

    /// Whether its definition must stay for the sake of its outbox, which its group would forget with it. What is in a
    /// waiting room may never leave.
    pub fn is_departing(&self) -> bool {
        self.home().is_some() && self.waiting_room_of().is_none() && self.read(State::has_outgoing)
    }

    /// Blocks while it is departing.
    pub fn await_departure(&self) -> Result<()> {
        const PAUSE: Duration = Duration::from_millis(10);
        let has_outbox = self.spec.role == QueueRole::Delay || self.read(|state| state.rules().dead_letter.is_some());
        let Some(home @ Home::Group(_)) = self.home().filter(|_| has_outbox) else { return Ok(()) };
        let (node, since) = (&self.vhost.node, Instant::now());
        while node.clustered().call(home, Request::Touch(self.id), node)? == Answer::Departing {
            if since.elapsed() > PATIENCE {
                return Err(Error::NoMajority);
            }
            node.clustered().block(|| std::thread::sleep(PAUSE));
        }
        Ok(())
    }

    /// Has its home do something. If it is simply here, `here` does the same.
    pub fn ask(self: &Arc<Self>, request: Request, here: impl FnOnce(&Arc<Queue>) -> Answer) -> Result<Answer> {
        let node = &self.vhost.node;
        self.home().map_or_else(|| Ok(here(self)), |home| node.clustered().call(home, request, node))
    }

    /// Counts as a use, and returns its ready messages and its consumers, unless it is deleted.
    pub fn touch_here(self: &Arc<Self>) -> Answer {
        let touch = |state: &mut State, effects: &mut Effects| {
            state.revisit(self.vhost.node.clock.now(), effects);
            let waiting = if self.spec.role == QueueRole::Delay { state.outgoing_count() } else { 0 };
            let counts = Answer::Counts { ready: state.ready_count() + waiting, consumers: state.consumer_count() };
            if state.is_deleted() { Answer::Gone } else { counts }
        };
        match self.run(touch).0 {
            Answer::Gone if self.is_departing() => Answer::Departing,
            answer => answer,
        }
    }

    pub fn watch_here(self: &Arc<Self>, watch: Id) -> Answer {
        self.run(|state, _| state.start_watch(watch, self.vhost.node.clock.now()));
        Answer::Done
    }

    /// Returns how many messages went. [`Vhost::reap`](crate::vhost::Vhost::reap) must follow.
    pub fn delete_here(self: &Arc<Self>, only: DeleteIf) -> Answer {
        let delete = |state: &mut State, effects: &mut Effects| match state.ready_count() {
            _ if only.unused && state.consumer_count() > 0 => Answer::InUse,
            1.. if only.empty => Answer::NotEmpty,
            count => {
                state.delete(effects);
                Answer::Count(count)
            }
        };
        self.run(delete).0
    }
}
