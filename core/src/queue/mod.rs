//! A queue is a [`State`] behind a short lock. This file is the shell around it: it hands the state's effects to the
//! log, the timers, the loader and the consumers.

mod backlog;
mod browse;
mod consumers;
mod effects;
mod entry;
mod hand;
mod home;
mod lane;
mod page;
mod rules;
mod state;

pub(crate) use browse::Browser;
pub(crate) use consumers::{ConsumerKey, Origin, Terms};
pub(crate) use effects::{Change, Effects, Load};
pub(crate) use entry::{Entry, Fate, OUTBOX, deadline_after};
pub(crate) use page::{Page, Pager};
pub(crate) use rules::{DEFINING_ARGUMENTS, DeadLetter, Overflow, Rules};
pub use state::Counters;
pub(crate) use state::{Nature, ReadPage, Refusal, Replay, Roots, Squeeze, State, Taken};

use crate::access::Account;
use crate::catalog::{Id, Record};
use crate::clock::{Millis, NEVER};
use crate::cluster::{Home, NodeId};
use crate::replica::Op;
use crate::store::{Appender, Location, Log, Position};
use crate::vhost::Vhost;
use crate::{Message, QueueSpec, Resource, Table, Value, encoding};
use std::num::NonZeroU64;

use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(crate) struct Queue {
    pub id: Id,
    pub spec: QueueSpec,
    pub nature: Nature,
    owner: Option<NonZeroU64>,
    /// Boxed, since a single node's many queues have none.
    home: Option<Box<Home>>,
    pub creator: Option<Arc<Account>>,
    pub vhost: Arc<Vhost>,
    /// Replaces the `x-expires` in `spec`, since a session's can change. [`NEVER`] for none.
    pub expires: AtomicU64,
    /// A copy of the state's, for look-ups that take no lock.
    is_deleted: AtomicBool,
    locked: Mutex<Locked>,
}

struct Locked {
    state: State,
    /// The time for which the agenda has this queue.
    timer: Millis,
    /// What the broker's total counts for it.
    resident: usize,
    is_idle: bool,
    /// Counts its wakings and its fallings asleep, if it has a home.
    spell: u32,
}

/// Whose a new queue is.
#[derive(Default)]
pub(crate) struct Origins {
    /// The client that an exclusive queue belongs to.
    pub owner: Option<Id>,
    pub creator: Option<Arc<Account>>,
    /// The other node that it is on.
    pub node: Option<NodeId>,
}

/// What an operation left behind.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trace {
    /// The end of the changes that it logged, or zero.
    pub logged: Position,
    pub used_disk: bool,
    pub has_outgoing: bool,
}

impl Trace {
    pub fn add(&mut self, other: Trace) {
        self.logged = self.logged.max(other.logged);
        self.used_disk |= other.used_disk;
        self.has_outgoing |= other.has_outgoing;
    }
}

impl Queue {
    /// `replayed` is its state from before a restart.
    pub fn new(
        id: Id,
        spec: QueueSpec,
        rules: Rules,
        Origins { owner, creator, node }: Origins,
        vhost: Arc<Vhost>,
        replayed: Option<State>,
    ) -> Queue {
        let (is_stored, stores_all) = (spec.durable && !spec.exclusive, rules.is_quorum);
        let nature = Nature { is_stored, stores_all, auto_delete: spec.auto_delete, role: spec.role };
        let expires = rules.expires.unwrap_or(NEVER).into();
        let rules = rules.shared();
        let state = match replayed {
            Some(state) => state.declared(nature, rules),
            None => State::new(nature, rules, vhost.node.clock.now()),
        };
        let locked = Mutex::new(Locked { state, timer: NEVER, resident: 0, is_idle: false, spell: 0 });
        let group = (is_stored && vhost.cluster().is_some()).then(|| Home::Group(crate::replica::group_of(&spec.name)));
        let (owner, home) = (owner.and_then(NonZeroU64::new), group.or(node.map(Home::Node)).map(Box::new));
        Queue { id, spec, nature, owner, home, creator, vhost, expires, is_deleted: false.into(), locked }
    }

    /// The client that an exclusive queue belongs to.
    pub fn owner(&self) -> Option<Id> {
        self.owner.map(NonZeroU64::get)
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn expires(&self) -> Option<u64> {
        Some(self.expires.load(Ordering::Relaxed)).filter(|expires| *expires != NEVER)
    }

    pub fn arguments(&self) -> Table<'static> {
        self.arguments_with(self.expires())
    }

    pub fn arguments_with(&self, expires: Option<u64>) -> Table<'static> {
        let mut arguments = self.spec.arguments.clone();
        if arguments.get("x-expires").and_then(Value::as_integer) != expires.map(i128::from) {
            arguments.remove("x-expires");
            expires.into_iter().for_each(|expires| arguments.set("x-expires", Value::U64(expires)));
        }
        arguments
    }

    pub fn resource(&self) -> Box<Resource> {
        self.vhost.resource("queue", self.name())
    }

    #[inline]
    pub fn is_deleted(&self) -> bool {
        self.is_deleted.load(Ordering::Acquire)
    }

    pub fn read<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        look(&self.locked.lock().state)
    }

    /// Runs a command and carries out its effects. If it may have deleted the queue, [`Vhost::reap`] must follow.
    #[inline]
    pub fn run<R>(self: &Arc<Self>, command: impl FnOnce(&mut State, &mut Effects) -> R) -> (R, Trace) {
        let mut effects = Effects::default();
        let mut locked = self.locked.lock();
        let shed = locked.state.counters.shed;
        let result = command(&mut locked.state, &mut effects);
        // Shedding is no use, or a flood would keep a deaf subscriber's backlog in memory.
        locked.is_idle &= locked.state.counters.shed > shed;
        (result, self.conclude(locked, effects, None))
    }

    /// Empties `arrivals` into the queue. See [`State::enqueue`] for `refused`.
    pub fn enqueue(self: &Arc<Self>, arrivals: &mut Vec<Entry>, refused: Option<&mut Vec<u64>>, now: Millis) -> Trace {
        self.take_in(arrivals, refused, now, |state, arrivals| state.note_new_values(arrivals))
    }

    /// The same for a portion of retained messages, unless the watch for them is gone. See [`State::freshen`].
    pub fn enqueue_watched(
        self: &Arc<Self>,
        watch: Id,
        portion: &mut Vec<Entry>,
        is_last: bool,
        now: Millis,
    ) -> Option<Trace> {
        let mut is_watched = false;
        let freshen = |state: &mut State, portion: &mut _| is_watched = state.freshen(watch, portion, is_last, now);
        Some(self.take_in(portion, Some(&mut Vec::new()), now, freshen)).filter(|_| is_watched)
    }

    fn take_in(
        self: &Arc<Self>,
        arrivals: &mut Vec<Entry>,
        refused: Option<&mut Vec<u64>>,
        now: Millis,
        look_over: impl FnOnce(&mut State, &mut Vec<Entry>),
    ) -> Trace {
        let node = &self.vhost.node;
        let command = |state: &mut State, effects: &mut Effects| {
            look_over(state, arrivals);
            // Under the queue's lock, so that no checkpoint falls between writing a body and referring to it.
            if self.nature.is_stored {
                let mut pager = LogPager::new(&node.log);
                for entry in arrivals.iter_mut().filter(|entry| self.nature.keeps(entry.durable) && entry.position == 0)
                {
                    entry.position = entry.message.as_ref().map_or(0, |message| pager.body(message));
                }
            }
            state.enqueue(arrivals, refused, now, effects);
            state.limit_backlog(node.settings.max_subscription_backlog, effects);
        };
        self.run(command).1
    }

    pub fn tick(self: &Arc<Self>, now: Millis) {
        let mut effects = Effects::default();
        let mut locked = self.locked.lock();
        self.vhost.node.agenda.reschedule(self, std::mem::replace(&mut locked.timer, NEVER), NEVER);
        if self.is_awake(locked.spell) {
            locked.state.tick(now, &mut effects);
        }
        self.conclude(locked, effects, None);
    }

    /// Moves all that it can to disk, if the queue was not used since the last call.
    pub fn spill_if_idle(self: &Arc<Self>) {
        let mut locked = self.locked.lock();
        if std::mem::replace(&mut locked.is_idle, true) && locked.resident > 0 {
            self.conclude(locked, Effects::default(), Some(Squeeze::Idle));
        }
    }

    /// Returns the durable state, and the position from which the log is not in it.
    pub fn snapshot(&self, roots: &mut Roots) -> (Position, Vec<Change>) {
        let locked = self.locked.lock();
        (self.vhost.node.log.end(), locked.state.snapshot(roots))
    }

    fn conclude(
        self: &Arc<Self>,
        mut locked: MutexGuard<'_, Locked>,
        effects: Effects,
        squeeze: Option<Squeeze>,
    ) -> Trace {
        let node = &self.vhost.node;
        let Effects { changes, wake, loads, has_outgoing, freed_disk, found_damage } = effects;
        let (is_awake, is_deleted) = (self.is_awake(locked.spell), locked.state.is_deleted());
        let mut trace = Trace { has_outgoing, ..Trace::default() };

        // Appending is a copy. It comes before unlocking, so that the log's order is the queue's.
        let mut pager = LogPager::new(&node.log);
        if let Some(Home::Group(group)) = self.home().filter(|_| is_awake) {
            let cluster = node.clustered();
            if found_damage {
                cluster.fail(&format_args!("part of {} can't be read", self.resource()));
            }
            let deletion = (is_deleted && !self.is_deleted()).then_some(Op::Deleted(self.id));
            let changes = (!changes.is_empty()).then_some(Op::Queue(self.id, changes));
            changes.into_iter().chain(deletion).for_each(|op| cluster.journal(group, op));
        } else if is_awake && !changes.is_empty() {
            let record = encoding::to_bytes(&Record::Queue(self.id, changes));
            pager.appender().change(&record);
            trace.logged = pager.appender().end();
        }
        let mut resident = locked.state.resident();
        if let Some(squeeze) = squeeze.or_else(|| (resident > locked.resident).then(|| node.pressure.squeeze())) {
            locked.state.spill(squeeze, &mut pager);
            resident = locked.state.resident();
        }
        trace.used_disk = pager.appender.is_some();
        drop(pager);
        node.pressure.account(std::mem::replace(&mut locked.resident, resident), resident);

        let deadline = if is_awake { locked.state.deadline() } else { NEVER };
        if deadline < locked.timer || is_deleted {
            node.agenda.reschedule(self, std::mem::replace(&mut locked.timer, deadline), deadline);
            self.is_deleted.store(is_deleted, Ordering::Release);
        }
        drop(locked);

        wake.into_iter().for_each(|waker| waker.wake());
        loads.into_iter().for_each(|load| node.loads.request(self.clone(), load));
        if has_outgoing {
            node.agenda.forward_soon(self.clone());
        }
        if trace.used_disk {
            node.untidiness.note_write();
        }
        if freed_disk {
            node.untidiness.note_garbage();
        }
        trace
    }
}

/// Locks the log only if something is written.
pub(crate) struct LogPager<'a> {
    log: &'a Log,
    appender: Option<Appender<'a>>,
}

impl<'a> LogPager<'a> {
    pub fn new(log: &'a Log) -> Self {
        LogPager { log, appender: None }
    }

    fn appender(&mut self) -> &mut Appender<'a> {
        self.appender.get_or_insert_with(|| self.log.append())
    }
}

impl Pager for LogPager<'_> {
    fn body(&mut self, message: &Message) -> Position {
        self.appender().body(message)
    }

    fn page(&mut self, page: &Page) -> Location {
        self.appender().page(&encoding::to_bytes(page))
    }
}
