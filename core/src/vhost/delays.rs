//! The broker's own queues, in which messages wait for their time or for room.

use super::{Actor, IfPresent, Vhost};
use crate::queue::Queue;
use crate::{Error, QueueRole, QueueSpec, Result, Table, Value};
use std::sync::Arc;

/// Where a vhost's delayed messages wait.
pub const DELAY_QUEUE: &str = "amq.delayed";
/// With a queue's name after it, where dead letters and due messages wait while that queue is full.
const WAITING_ROOM: &str = "amq.waiting.";

impl Vhost {
    /// A queue whose messages are published when they are due. Any but [`DELAY_QUEUE`] goes once it is empty.
    pub fn delay_queue(self: &Arc<Self>, name: &str, client: Option<Actor<'_>>) -> Result<Arc<Queue>> {
        /// Long enough for its maker to put a message in.
        const LINGER: u32 = 1000;
        let is_temporary = name != DELAY_QUEUE;
        if let Some(queue) = self.find_queue(name).filter(|_| !is_temporary) {
            return Ok(queue);
        }
        let arguments = is_temporary.then_some(("x-expires", Value::U32(LINGER))).into_iter().collect();
        self.declare_own(name.into(), arguments, client).map(|(queue, _)| queue)
    }

    /// Also returns whether it is new.
    fn declare_own(
        self: &Arc<Self>,
        name: String,
        arguments: Table<'static>,
        client: Option<Actor<'_>>,
    ) -> Result<(Arc<Queue>, bool)> {
        let spec = QueueSpec { name, durable: true, role: QueueRole::Delay, arguments, ..Default::default() };
        let (queue, info) = self.declare_queue(spec, IfPresent::Accept, true, client)?;
        if queue.spec.role == QueueRole::Delay { Ok((queue, info.is_new)) } else { Err(Error::InUse(queue.resource())) }
    }
}

impl Queue {
    /// The name of the queue whose waiting room this is.
    pub fn waiting_room_of(&self) -> Option<&str> {
        self.name().strip_prefix(WAITING_ROOM)
    }

    pub fn find_waiting_room(&self) -> Option<Arc<Queue>> {
        self.vhost.find_queue(&[WAITING_ROOM, self.name()].concat())
    }

    /// All in a waiting room is due at once, and so lies in its outbox. It goes a minute after its last use.
    pub fn open_waiting_room(&self) -> Result<Arc<Queue>> {
        let arguments = [("x-message-ttl", Value::U32(0)), ("x-expires", Value::U32(60_000))].into_iter().collect();
        let (room, is_new) = self.vhost.declare_own([WAITING_ROOM, self.name()].concat(), arguments, None)?;
        if is_new && self.home().is_none() {
            tracing::warn!(queue = self.name(), "a queue is full, so dead letters and delayed messages wait for it");
        }
        Ok(room)
    }
}
