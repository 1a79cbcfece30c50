//! What the stewards of two nodes say to each other, encoded with postcard. A change to it is a new wire version.

use super::{Epoch, Home, NodeId};
use crate::access::Binder;
use crate::catalog::{Edit, Id};
use crate::clock::Millis;
use crate::queue::{Entry, Origin, Terms};
use crate::replica::{GroupId, HasEntries, Laden};
use crate::{Binding, CancelReason, DeleteIf, MessageId, QueueSpec, Settlement, Shortage};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::sync::Arc;

/// The number of the parcel with [`Request::Resume`]. It goes ahead of all others, and gets no reply.
pub(super) const RESUMPTION: u64 = 0;

/// When a consumer was last served, and since when it is subscribed. The least goes first at a new home.
pub(crate) type Precedence = (Reverse<Millis>, Millis);

#[derive(Serialize, Deserialize)]
pub(super) enum Frame {
    /// Its requests follow, as a `Laden<Vec<Request>>`.
    Parcel(Envelope),
    Reply {
        group: Option<GroupId>,
        number: u64,
        reply: Reply,
    },
    Deliveries(Deliveries),
    /// A relay has passed on this many bytes, and has room for as many more.
    Room {
        relay: Id,
        attachment: u32,
        bytes: u64,
    },
    Pulse(Pulse),
    /// The sender's consumers and its unanswered parcels for this reign have all gone before.
    Resumed {
        group: GroupId,
        reign: u64,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Envelope {
    /// The group that it is for, and the reign that the sender knows. Without one, it is for the node itself.
    pub group: Option<(GroupId, u64)>,
    pub run: u64,
    pub number: u64,
    /// It waits until the receiver has applied the definitions this far, as the sender had.
    pub definitions: u64,
    /// The sender's time, by which the deadlines in it count.
    pub sent_at: Millis,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Pulse {
    /// The groups that it serves, each with the index at which its reign began.
    pub reigns: Vec<(GroupId, u64)>,
    pub shortage: Option<Shortage>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Deliveries {
    pub relay: Id,
    pub attachment: u32,
    pub entries: Laden<Vec<Entry>>,
    pub reports_delivery_count: bool,
    /// The messages that still wait in the queue.
    pub remaining: u64,
    pub cancelled: Option<CancelReason>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Each entry's sequence is its publisher's ticket.
    Deposit {
        queue: Id,
        entries: Vec<Entry>,
        may_refuse: bool,
    },
    /// The queue takes from the front for as long as it has room, and says how many that was.
    Offer(Id, Vec<Entry>),
    /// A subscription's retained messages follow, in portions.
    Watch {
        queue: Id,
        watch: Id,
    },
    RetainedFor {
        queue: Id,
        watch: Id,
        entries: Vec<Entry>,
        is_last: bool,
    },
    Touch(Id),
    Purge(Id),
    Delete(Id, DeleteIf),
    /// Makes all in a delay queue due.
    Release(Id),
    SetState {
        queue: Id,
        key: Vec<u8>,
        value: Option<Vec<u8>>,
    },
    State(Id),

    Attach(Box<Attach>),
    /// All the consumers that the sender had at the group's last home.
    Resume(Vec<(Precedence, Attach)>),
    Credit {
        relay: Id,
        prefetch: u32,
    },
    /// Each with the number of its delivery.
    Settle {
        queue: Id,
        settlements: Vec<(Id, u64, MessageId, Settlement)>,
    },
    /// A consumer that does not ack has been sent the deliveries below this number.
    Sent {
        relay: Id,
        below: u64,
    },
    /// The consumer wants no more until it gets credit, and was not sent the deliveries from this number on.
    Stop {
        relay: Id,
        attachment: u32,
        unsent_from: u64,
        unsubscribes: bool,
    },
    /// Follows a `Stop`, if the node of the relay is stopping.
    Excuse {
        relay: Id,
        queue: Id,
    },

    /// An empty body forgets the topic.
    Retain(Id, Entry),
    Define(Vec<Edit>),
    Revise(Edit),
    /// Deletes the auto-delete exchange of this name in a vhost, if it still has no binding.
    DropUnused(Id, String),

    Notice(Notice),
    /// The receiver now knows all that ends with the sender.
    Introduced,
    /// Is answered once the receiver's peers beyond these, to which the sender has no link, have its definitions too.
    Spread(Vec<NodeId>),
    /// Whether the receiver holds a name in a vhost.
    IsHeld(Id, String),
    Claim {
        vhost: Id,
        client_id: String,
        user: String,
    },
    /// The client ids that the sender holds in a vhost, and since when.
    Claims(Id, Vec<(String, Millis)>),
    /// Asks for the index by which all that the receiver's clients have retained is committed.
    LastRetained,
    /// An operator's [`Question`](crate::admin::survey::Question).
    Query(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// Starts a consumer at its queue's home, or has it go on at a new one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attach {
    pub relay: Id,
    /// Counts the relay's fresh starts. It passes over deliveries that were sent before the last.
    pub attachment: u32,
    pub queue: Id,
    pub terms: Terms,
    pub origin: Origin,
    /// The unsettled deliveries that the relay has from earlier homes, by number.
    pub held: Vec<(u64, MessageId)>,
    pub next_number: u64,
}

/// A change to a queue that is not durable. Its home tells every node, and another node tells its home.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Notice {
    Declared { queue: Id, vhost: Id, spec: QueueSpec, owner: Option<Id>, creator: Option<String> },
    Gone(Id),
    Bound { queue: Id, route: Id, binding: Binding, binder: Option<Binder> },
    Unbound { queue: Id, binding: Binding },
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    /// The tickets of the messages that a full queue turned away.
    pub refused: Vec<u64>,
    /// The entry by which its group has committed the parcel.
    pub index: u64,
    /// To its last request.
    pub answer: Answer,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Answer {
    #[default]
    Done,
    /// The queue is no more, or the node.
    Gone,
    InUse,
    NotEmpty,
    /// The queue is deleted, but its dead letters are still on their way.
    Departing,
    /// The watch is gone, so the portion was not taken.
    Unwatched,
    Count(u64),
    Counts {
        ready: u64,
        consumers: u32,
    },
    State(Vec<(Vec<u8>, Vec<u8>)>),
    /// Another connection had the client id, and has gone.
    TookOver,
    /// Another user has the client id.
    Forbidden,
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Answer {
    pub fn count(&self) -> u64 {
        if let Answer::Count(count) = self { *count } else { 0 }
    }
}

impl Request {
    /// Whether it must be passed over when its parcel comes again, after its answer was lost.
    pub(super) fn counts_once(&self) -> bool {
        use Request::*;
        matches!(self, Deposit { .. } | Offer(..) | Purge(_) | SetState { .. } | Retain(..) | Define(_) | Revise(_))
    }
}

impl HasEntries for Request {
    fn for_each_entry(&mut self, visit: &mut impl FnMut(&mut Entry)) {
        match self {
            Request::Deposit { entries, .. } | Request::Offer(_, entries) | Request::RetainedFor { entries, .. } => {
                entries.for_each_entry(visit)
            }
            Request::Retain(_, entry) => visit(entry),
            _ => {}
        }
    }
}

/// Requests, sorted by where they go.
#[derive(Default)]
pub(crate) struct Parcels {
    pub by_home: Vec<(Home, Vec<Request>)>,
    /// The one in which the first retained message among them was routed. It must be held until they are posted.
    pub epoch: Option<Arc<Epoch>>,
}

impl Parcels {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_home.is_empty()
    }

    pub fn add(&mut self, home: Home, request: Request) {
        match self.by_home.iter_mut().find(|(other, _)| *other == home) {
            Some((_, requests)) => requests.push(request),
            None => self.by_home.push((home, vec![request])),
        }
    }
}
