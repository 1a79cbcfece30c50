//! Counters in bulk, from which rates are worked out.

use crate::access::Counted;
use crate::session::TrafficCounts;
use crate::{Broker, Counters};

/// What a [`Reading`] is of, by id, and the counts that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meter {
    /// Received, delivered, acked and redelivered.
    Queue(u64),
    /// A queue's ready and unsettled messages.
    Depth(u64),
    /// Received and routed.
    Exchange(u64),
    /// Published, delivered, acked and unroutable, here and in the next two.
    Connection(u64),
    Channel(u64, u16),
    Broker,
}

pub type Reading = [u64; 4];

impl From<Counters> for Reading {
    fn from(Counters { received, delivered, acked, redelivered, .. }: Counters) -> Reading {
        [received, delivered, acked, redelivered]
    }
}

impl From<TrafficCounts> for Reading {
    fn from(TrafficCounts { published, delivered, acked, unroutable }: TrafficCounts) -> Reading {
        [published, delivered, acked, unroutable]
    }
}

/// How many have come and gone in the vhosts that exist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turnover {
    pub opened: u64,
    pub closed: u64,
}

impl Broker {
    /// Reads every meter but [`Meter::Broker`], which is the sum of the entrances. Far cheaper than the views.
    pub fn read_meters(&self, mut take: impl FnMut(Meter, Reading)) {
        for vhost in self.shared().vhosts() {
            for queue in vhost.queues() {
                let (counters, ready, unsettled) =
                    queue.read(|state| (state.counters, state.ready_count(), state.unsettled_count()));
                take(Meter::Queue(queue.id), counters.into());
                take(Meter::Depth(queue.id), [ready, unsettled, 0, 0]);
            }
            for exchange in vhost.exchanges() {
                let [received, routed] = [&exchange.received, &exchange.routed]
                    .map(|count| count.load(std::sync::atomic::Ordering::Relaxed));
                take(Meter::Exchange(exchange.id), [received, routed, 0, 0]);
            }
        }
        for presence in self.shared().node.connections_where(|_| true) {
            let details = presence.details.lock();
            take(Meter::Connection(presence.id), details.traffic().into());
            for channel in details.channels.iter().map(|inbox| inbox.view()).filter(|view| view.facts.number > 0) {
                take(Meter::Channel(presence.id, channel.facts.number), channel.traffic.into());
            }
        }
    }

    /// Of connections, channels and queues.
    pub fn turnover(&self) -> [Turnover; 3] {
        let vhosts = self.shared().vhosts();
        [Counted::Connections, Counted::Channels, Counted::Queues].map(|what| {
            let open: u64 = vhosts.iter().map(|vhost| u64::from(vhost.usage.of(what))).sum();
            let opened: u64 = vhosts.iter().map(|vhost| vhost.usage.ever(what)).sum();
            Turnover { opened, closed: opened.saturating_sub(open) }
        })
    }
}
