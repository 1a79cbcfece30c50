//! A queue in a cluster. Every node has it, for routing, but it is awake only at its home.

use super::{Effects, Queue, State};
use crate::clock::{Millis, NEVER};
use crate::cluster::{Answer, Home, Request};
use crate::replica::Op;
use crate::{DeleteIf, QueueRole, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering;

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

    /// Has its home do something. If it is simply here, `here` does the same.
    pub fn ask(self: &Arc<Self>, request: Request, here: impl FnOnce(&Arc<Queue>) -> Answer) -> Result<Answer> {
        let node = &self.vhost.node;
        self.home().map_or_else(|| Ok(here(self)), |home| node.clustered().call(home, request, node))
    }

    /// Counts as a use, and returns its ready messages and its consumers, unless it is deleted.
    pub fn touch_here(self: &Arc<Self>) -> Answer {
        let touch = |state: &mut State, effects: &mut Effects| {
            state.touch(self.vhost.node.clock.now(), effects);
            let waiting = if self.spec.role == QueueRole::Delay { state.outgoing_count() } else { 0 };
            let counts = Answer::Counts { ready: state.ready_count() + waiting, consumers: state.consumer_count() };
            if state.is_deleted() { Answer::Gone } else { counts }
        };
        self.run(touch).0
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
