//! What operators do with messages, under their own permissions. These calls block on the disk.

use super::{Channel, Client};
use crate::access::Action;
use crate::admin::{Errand, Pick};
use crate::clock::Millis;
use crate::cluster::{Home, Request};
use crate::publish::{Batch, Sender};
use crate::queue::{Browser, Entry, Queue, Trace};
use crate::replica::RETAINED;
use crate::{Completion, Draft, Error, Label, Message, QueueRole, Result, Syntax, TOPIC_EXCHANGE, Tap, Value};
use std::sync::Arc;
use std::{fmt, str::FromStr};

/// Entries are looked up this many at a time.
pub(super) const PORTION: usize = 1024;

/// Names a waiting message within its queue. Its text form is for APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct MessageId {
    pub(crate) lane: u32,
    pub(crate) sequence: u64,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Browsed {
    pub id: MessageId,
    pub message: Message,
    pub redelivered: bool,
    pub delivery_count: u32,
    /// When it expires, or in a delay queue when it is due.
    pub deadline: Option<Millis>,
}

pub enum Selection {
    /// From the front, as many as wait when the call begins at most.
    First(u64),
    These(Vec<MessageId>),
}

pub enum MoveTo {
    Queue(String),
    /// Under another key, or each under its own.
    Exchange(String, Option<Vec<u8>>),
    /// Back to the queue in which it last died, with the exchange and key that it had there.
    Origin,
    Nowhere,
}

/// Each message moves whole or not at all, also through a crash. One that can't stays where it is. For a cluster,
/// see `ferrying`.
#[derive(Debug, Default)]
pub struct Moved {
    pub count: u64,
    pub left_behind: u64,
    /// Why the first that stayed did.
    pub first_error: Option<Error>,
    pub completion: Completion,
}

impl Moved {
    pub(super) fn leave_behind(&mut self, why: Error) {
        self.left_behind += 1;
        self.first_error.get_or_insert(why);
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.lane, self.sequence)
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<MessageId> {
        let parse = |(lane, sequence): (&str, &str)| {
            Some(MessageId { lane: lane.parse().ok()?, sequence: sequence.parse().ok()? })
        };
        text.split_once('-').and_then(parse).ok_or_else(|| Error::Invalid(format!("'{text}' is not a message id")))
    }
}

fn unreadable(error: std::io::Error) -> Error {
    Error::Unreadable(error.to_string())
}

impl Channel {
    fn readable_queue(&mut self, name: &str) -> Result<Arc<Queue>> {
        self.connection.principal().check_queue(Action::Read, name)?;
        self.flush_first();
        self.open_queue(name, |role| role == QueueRole::Delay)
    }

    /// Topic permissions guard what is in some kinds of queue, so going around them takes an administrator.
    fn open_queue(&self, name: &str, is_guarded: fn(QueueRole) -> bool) -> Result<Arc<Queue>> {
        let actor = self.connection.actor();
        let queue = self.connection.vhost.queue_for(name, Some(actor))?;
        if is_guarded(queue.spec.role) && !actor.is_operator {
            return Err(Error::AccessRefused(format!("{} is open only to administrators", queue.resource()).into()));
        }
        Ok(queue)
    }

    /// Up to `count` waiting messages after the first `skip`, in the order of delivery. It stops early once their
    /// bodies have `max_bytes`.
    pub fn browse(&mut self, queue: &str, skip: u64, count: usize, max_bytes: usize) -> Result<Vec<Browsed>> {
        let errand = Errand::Look { pick: Pick::Window { skip, count }, max_bytes, is_for_move: false };
        Ok(errand.run(&self.readable_queue(queue)?)?.messages)
    }

    /// Moves, replays or deletes waiting messages. A destination that is missing or barred moves nothing.
    pub fn move_messages(&mut self, queue: &str, selection: Selection, to: &MoveTo) -> Result<Moved> {
        let queue = self.readable_queue(queue)?;
        match to {
            MoveTo::Queue(name) => drop(self.writable_queue(name)?),
            MoveTo::Exchange(name, _) => {
                self.connection.permit_publishing(Batch::default().select_public(&queue.vhost, name.as_bytes())?)?;
            }
            MoveTo::Origin | MoveTo::Nowhere => {}
        }
        if queue.vhost.cluster().is_some() {
            return self.ferry(&queue, selection, to);
        }
        let (mut browser, mut moved) = (Browser::new(&queue.vhost.node), Moved::default());
        match selection {
            Selection::These(ids) => {
                for id in ids {
                    let entry = browser.with_pages(&queue, || queue.peek(id)).map_err(unreadable)?;
                    entry
                        .iter()
                        .try_for_each(|entry| self.move_one(&queue, entry, to, &mut browser, &mut moved).map(drop))?;
                }
            }
            Selection::First(count) => {
                let mut remaining = count.min(queue.read(|state| state.ready_count())) as usize;
                while remaining > 0 {
                    let entries =
                        browser.entries(&queue, moved.left_behind, remaining.min(PORTION)).map_err(unreadable)?;
                    remaining = if entries.is_empty() { 0 } else { remaining - entries.len() };
                    entries.iter().try_for_each(|entry| self.move_one(&queue, entry, to, &mut browser, &mut moved))?;
                }
            }
        }
        Ok(moved)
    }

    fn writable_queue(&self, name: &str) -> Result<Arc<Queue>> {
        self.connection.principal().check_exchange(Action::Write, "")?;
        let queue = self.open_queue(name, QueueRole::is_subscriber)?;
        if queue.spec.role == QueueRole::Delay { Err(Error::InExclusiveUse(queue.resource())) } else { Ok(queue) }
    }

    fn move_one(
        &self,
        from: &Arc<Queue>,
        entry: &Entry,
        to: &MoveTo,
        browser: &mut Browser<'_>,
        moved: &mut Moved,
    ) -> Result<()> {
        let node = &from.vhost.node;
        let mut batch = Batch::default();
        batch.now = node.clock.now();
        let mut message = None;
        if !matches!(to, MoveTo::Nowhere) {
            let Some(original) = browser.message(entry).map_err(unreadable)? else { return Ok(()) };
            match self.aim(&original, to, &mut batch) {
                Ok(readdressed) => message = Some(readdressed),
                Err(error) => {
                    moved.leave_behind(error);
                    return Ok(());
                }
            }
        }
        browser.await_room().map_err(unreadable)?;
        let trace = browser.with_pages(from, || {
            let _together = node.atomically();
            let (was_there, mut trace): (bool, Trace) = from.withdraw(entry.id())?;
            if let Some(message) = message.take().filter(|_| was_there) {
                batch.stage(message, 0);
                batch.hand_over(None, &mut Vec::new());
                trace.add(batch.finish());
            }
            moved.count += u64::from(was_there);
            Ok(trace)
        });
        moved.completion = moved.completion.max(Completion(trace.map_err(unreadable)?.logged));
        Ok(())
    }

    /// Returns the message under its new label, and leaves its queues as the batch's hits.
    pub(super) fn aim(&self, message: &Message, to: &MoveTo, batch: &mut Batch) -> Result<Message> {
        let (vhost, now) = (&self.connection.vhost, batch.now);
        let readdress = |exchange: &[u8], key: &[u8]| {
            let draft =
                Draft { label: Label { exchange, key, retain: false, ..message.label() }, ..message.as_draft() };
            match message.annotations() {
                Some(annotations) => Message::annotated(&draft, &annotations.for_new_route(), now),
                None => Message::new(&draft, now),
            }
        };
        let readdressed = match to {
            MoveTo::Queue(name) => {
                batch.aim_at(&self.writable_queue(name)?);
                readdress(message.exchange(), message.key())
            }
            MoveTo::Exchange(name, key) => {
                let readdressed = readdress(name.as_bytes(), key.as_deref().unwrap_or(message.key()));
                let exchange = batch.select_public(vhost, name.as_bytes())?;
                if exchange.delays {
                    return Err(Error::Invalid("messages can't be moved to an exchange that delays them".into()));
                }
                self.connection.principal().check_key(Action::Write, exchange, Some(readdressed.key()))?;
                batch.route(vhost, &readdressed, &Sender { ticket: 0, avoids: &|_, _| false })?;
                readdressed
            }
            MoveTo::Origin | MoveTo::Nowhere => {
                let properties = message.properties(&vhost.node.formats);
                let Some(Value::Array(deaths)) = properties.headers.get("x-death") else { return Err(not_dead()) };
                let Some(Value::Table(death)) = deaths.first() else { return Err(not_dead()) };
                batch.aim_at(&self.writable_queue(death.get("queue").and_then(Value::as_str).ok_or_else(not_dead)?)?);
                let key = if let Some(Value::Array(keys)) = death.get("routing-keys") { keys.first() } else { None };
                let exchange = death.get("exchange").and_then(Value::as_bytes).unwrap_or(message.exchange());
                readdress(exchange, key.and_then(Value::as_bytes).unwrap_or(message.key()))
            }
        };
        if let Some(full) =
            batch.hits().find(|queue| queue.read(|state| state.would_refuse(message.body().len() as u32)))
        {
            return Err(Error::Invalid(format!("{} is full", full.resource())));
        }
        if batch.hits().next().is_none() {
            return Err(Error::Invalid(format!(
                "no queue is bound for the key '{}'",
                String::from_utf8_lossy(readdressed.key())
            )));
        }
        Ok(readdressed)
    }
}

fn not_dead() -> Error {
    Error::Invalid("the message is not a dead letter".into())
}

/// The way that a message would take.
#[derive(Debug, Default)]
pub struct Explanation {
    /// The bindings that match, in the order in which they are found.
    pub bindings: Vec<crate::Binding>,
    /// Each exchange that nothing matched in, with the alternate that took over.
    pub alternates: Vec<(String, String)>,
    /// Exchanges that would hold it back, and for how many milliseconds.
    pub delays: Vec<(String, u64)>,
    pub queues: Vec<String>,
}

impl Client {
    /// Routes a message without publishing it.
    pub fn explain(&self, draft: &Draft<'_>) -> Result<Explanation> {
        let vhost = &self.0.vhost;
        let message = crate::publish::prepare(draft, false, vhost, vhost.node.clock.now())?.message;
        crate::publish::explain(vhost, &message)
    }

    /// Shows what is published under a pattern, to one exchange or to any, as far as this user may read it.
    pub fn tap(&self, exchange: Option<&str>, pattern: &[u8], syntax: Syntax) -> Tap {
        Tap::open(self.0.vhost.clone(), self.0.principal().clone(), exchange, pattern, syntax)
    }

    /// Up to `count` retained messages that match and that this user may read, by key, after the key `after`.
    pub fn retained(&self, pattern: &[u8], syntax: Syntax, after: Option<&[u8]>, count: usize) -> Result<Vec<Message>> {
        let (vhost, principal) = (&self.0.vhost, self.0.principal());
        principal.check_exchange(Action::Read, TOPIC_EXCHANGE)?;
        vhost.cluster().inspect(|cluster| cluster.await_retained(&vhost.node));
        let mut browser = Browser::new(&vhost.node);
        let entries = vhost.list_retained(pattern, syntax, after, count, principal);
        entries.iter().filter_map(|entry| browser.message(entry).map_err(unreadable).transpose()).collect()
    }

    /// Forgets a retained message without telling subscribers. Returns whether there was one.
    pub fn delete_retained(&self, key: &[u8]) -> Result<(bool, Completion)> {
        let vhost = &self.0.vhost;
        self.0.principal().check_exchange(Action::Write, TOPIC_EXCHANGE)?;
        self.0.principal().check_key(Action::Write, &vhost.topic_exchange, Some(key))?;
        vhost.cluster().inspect(|cluster| cluster.await_retained(&vhost.node));
        let existed = vhost.retained.has(key);
        let empty = Message::new(&Draft { label: Label { key, ..Label::default() }, ..Draft::default() }, 0);
        let Some(cluster) = vhost.cluster() else { return Ok((existed, Completion(vhost.retain(&empty, 0)))) };
        cluster.call(Home::Group(RETAINED), Request::Retain(vhost.id, Entry::new(empty, 0)), &vhost.node)?;
        Ok((existed, Completion::DONE))
    }
}
