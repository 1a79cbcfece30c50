//! Rates: how far a counter has come since a sample that is a few seconds old.
//!
//! Each node samples only its own counters, and its views carry their rates. So sampling needs no other node.

use crate::broker::Shared;
use crate::catalog::Id;
use crate::routing::Exchange;
use crate::session::TrafficCounts;
use crate::{Broker, Counters};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How often [`Broker::sample_meters`] is to be called.
pub const SAMPLING_PERIOD: Duration = Duration::from_secs(5);
/// A shorter stretch says little about a rate.
const SHORTEST: Duration = Duration::from_secs(2);
/// For this many periods after a view, samples are taken even without traffic: timers move messages too.
const WATCHED_FOR: u32 = 60;

/// What a [`Reading`] is of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meter {
    Queue(Id),
    /// A queue's ready and unsettled messages.
    Depth(Id),
    Exchange(Id),
    Connection(Id),
    Channel(Id, u16),
    Node,
}

pub type Reading = [u64; 4];
/// The change per second of each count in a [`Reading`].
pub type Rates = [f32; 4];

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

impl From<&Exchange> for Reading {
    fn from(exchange: &Exchange) -> Reading {
        [exchange.received.load(Relaxed), exchange.routed.load(Relaxed), 0, 0]
    }
}

#[derive(Default)]
pub(crate) struct Meters {
    samples: Mutex<Samples>,
    /// Whether a parcel has come since the last sample. It may have changed a queue, with no traffic at an entrance.
    is_stirred: AtomicBool,
}

#[derive(Default)]
struct Samples {
    older: Baseline,
    newer: Baseline,
    /// At the last sample.
    traffic: Option<Reading>,
    watched_for: u32,
}

/// The readings that were not all zero, sorted. Their low halves are enough to tell a difference.
#[derive(Clone)]
pub(super) struct Baseline {
    readings: Arc<Vec<(Meter, [u32; 4])>>,
    taken: Instant,
}

impl Default for Baseline {
    fn default() -> Baseline {
        Baseline { readings: Arc::default(), taken: Instant::now() }
    }
}

impl Meters {
    #[inline]
    pub fn stir(&self) {
        self.is_stirred.store(true, Relaxed);
    }

    /// The baseline, which is then kept current for some minutes.
    pub(super) fn watch(&self) -> Baseline {
        self.samples.lock().watched_for = WATCHED_FOR;
        self.baseline()
    }

    pub(super) fn baseline(&self) -> Baseline {
        let samples = self.samples.lock();
        if samples.newer.taken.elapsed() < SHORTEST { samples.older.clone() } else { samples.newer.clone() }
    }
}

impl Baseline {
    pub fn rates(&self, meter: Meter, now: impl Into<Reading>) -> Rates {
        let found = self.readings.binary_search_by_key(&meter, |(meter, _)| *meter);
        let (now, before) = (now.into(), found.map_or([0; 4], |index| self.readings[index].1));
        std::array::from_fn(|index| match (now[index] as u32).wrapping_sub(before[index]).cast_signed() {
            0 => 0.0,
            // A channel whose number is used again counts from zero, and so does a queue that has moved.
            ..0 if !matches!(meter, Meter::Depth(_)) => 0.0,
            change => change as f32 / self.taken.elapsed().max(SHORTEST).as_secs_f32(),
        })
    }
}

impl Broker {
    /// With no traffic and nobody watching, this only compares a few numbers.
    pub fn sample_meters(&self) {
        let (shared, meters) = (self.shared(), &self.shared().node.desk.meters);
        shared.vhosts.iter().for_each(|vhost| vhost.taps.dismiss_guests(self.now()));
        let (traffic, is_stirred) = (shared.traffic(), meters.is_stirred.swap(false, Relaxed));
        let is_quiet = |samples: &Samples| !is_stirred && samples.traffic == Some(traffic) && samples.watched_for == 0;
        let is_quiet = is_quiet(&meters.samples.lock());
        let readings = (!is_quiet).then(|| Arc::new(shared.read_meters()));

        let mut samples = meters.samples.lock();
        let readings = readings.unwrap_or_else(|| samples.newer.readings.clone());
        let (sample, is_first) = (Baseline { readings, taken: Instant::now() }, samples.traffic.is_none());
        let older = if is_first { sample.clone() } else { samples.newer.clone() };
        let watched_for = samples.watched_for.saturating_sub(1);
        *samples = Samples { older, newer: sample, traffic: Some(traffic), watched_for };
    }
}

impl Shared {
    /// The sum of its entrances.
    pub(super) fn traffic(&self) -> Reading {
        let readings = self.entrances().iter().map(|entrance| Reading::from(entrance.traffic.counts()));
        readings.fold([0; 4], |sum, reading| std::array::from_fn(|index| sum[index] + reading[index]))
    }

    fn read_meters(&self) -> Vec<(Meter, [u32; 4])> {
        let mut readings = Vec::new();
        let mut take = |meter, reading: Reading| {
            readings.extend((reading != [0; 4]).then(|| (meter, reading.map(|count| count as u32))));
        };
        take(Meter::Node, self.traffic());
        for vhost in self.vhosts() {
            for queue in vhost.queues() {
                let (counters, ready, unsettled) =
                    queue.read(|state| (state.counters, state.ready_count(), state.unsettled_count()));
                take(Meter::Queue(queue.id), counters.into());
                take(Meter::Depth(queue.id), [ready, unsettled, 0, 0]);
            }
            vhost.exchanges().iter().for_each(|exchange| take(Meter::Exchange(exchange.id), (&**exchange).into()));
        }
        for presence in self.node.connections_where(|_| true) {
            let details = presence.details.lock();
            take(Meter::Connection(presence.id), details.traffic().into());
            for channel in details.channels.iter().map(|inbox| inbox.view()).filter(|view| view.facts.number > 0) {
                take(Meter::Channel(presence.id, channel.facts.number), channel.traffic.into());
            }
        }
        readings.sort_unstable_by_key(|(meter, _)| *meter);
        readings.shrink_to_fit();
        readings
    }
}
