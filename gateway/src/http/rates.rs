//! Rates: how far a counter has come since a sample that is a few seconds old.

use super::{Api, blocking};
use parking_lot::Mutex;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use std::ops::{Add, AddAssign};
use std::sync::Arc;
use std::time::{Duration, Instant};
use trivium_core::{ExchangeView, Meter, QueueView, Reading};

const PERIOD: Duration = Duration::from_secs(5);
/// A shorter stretch says little about a rate.
const SHORTEST: Duration = Duration::from_secs(2);
/// For this many periods after a request, samples are taken even without traffic: timers move messages too.
const WATCHED_FOR: u32 = 60;

pub struct Rates(Mutex<Samples>);

struct Samples {
    older: Baseline,
    newer: Baseline,
    unwatched_for: u32,
}

/// The readings that were not all zero, sorted. Their low halves are enough to tell a difference.
#[derive(Clone)]
pub struct Baseline {
    readings: Arc<Vec<(Meter, [u32; 4])>>,
    taken: Instant,
}

impl Default for Rates {
    fn default() -> Rates {
        let nothing = Baseline { readings: Arc::default(), taken: Instant::now() };
        Rates(Mutex::new(Samples { older: nothing.clone(), newer: nothing, unwatched_for: WATCHED_FOR }))
    }
}

impl Rates {
    pub fn baseline(&self) -> Baseline {
        let mut samples = self.0.lock();
        samples.unwatched_for = 0;
        if samples.newer.taken.elapsed() < SHORTEST { samples.older.clone() } else { samples.newer.clone() }
    }
}

/// With no traffic and nobody asking, a turn of this only compares a few numbers.
pub async fn keep_sampling(api: Api) {
    let mut last_traffic = None;
    loop {
        let (now, is_first) = (traffic(&api), last_traffic.is_none());
        let is_quiet = last_traffic.replace(now) == Some(now) && api.rates.0.lock().unwatched_for >= WATCHED_FOR;
        let reader = api.clone();
        let readings = if is_quiet { None } else { blocking(move || Ok(read_all(&reader))).await.ok() };
        {
            let mut samples = api.rates.0.lock();
            let readings = readings.map_or_else(|| samples.newer.readings.clone(), Arc::new);
            let sample = Baseline { readings, taken: Instant::now() };
            samples.older = if is_first { sample.clone() } else { samples.newer.clone() };
            (samples.newer, samples.unwatched_for) = (sample, samples.unwatched_for.saturating_add(1));
        }
        tokio::time::sleep(PERIOD).await;
    }
}

fn traffic(api: &Api) -> Reading {
    let readings = api.entrances.iter().map(|entrance| Reading::from(entrance.traffic.counts()));
    readings.fold([0; 4], |sum, reading| std::array::from_fn(|index| sum[index] + reading[index]))
}

fn read_all(api: &Api) -> Vec<(Meter, [u32; 4])> {
    let mut readings = Vec::new();
    let mut take = |meter, reading: Reading| {
        readings.extend((reading != [0; 4]).then(|| (meter, reading.map(|count| count as u32))));
    };
    take(Meter::Broker, traffic(api));
    api.broker.read_meters(take);
    readings.sort_unstable_by_key(|(meter, _)| *meter);
    readings.shrink_to_fit();
    readings
}

/// A number, and its change per second.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub total: u64,
    rate: f64,
}

impl Add for Count {
    type Output = Count;

    fn add(self, other: Count) -> Count {
        Count { total: self.total + other.total, rate: self.rate + other.rate }
    }
}

impl Baseline {
    fn counts(&self, meter: Meter, now: Reading) -> [Count; 4] {
        let found = self.readings.binary_search_by_key(&meter, |(meter, _)| *meter);
        let before = found.map_or([0; 4], |index| self.readings[index].1);
        std::array::from_fn(|index| {
            let rate = match (now[index] as u32).wrapping_sub(before[index]).cast_signed() {
                0 => 0.0,
                // A channel's number can be used again, and then it counts from zero.
                ..0 if !matches!(meter, Meter::Depth(_)) => 0.0,
                change => f64::from(change) / self.taken.elapsed().max(SHORTEST).as_secs_f64(),
            };
            Count { total: now[index], rate }
        })
    }

    pub fn of_queue(&self, queue: &QueueView) -> (Depth, Stats) {
        let [ready, unsettled, ..] = self.counts(Meter::Depth(queue.id), [queue.ready, queue.unsettled, 0, 0]);
        let counts = self.counts(Meter::Queue(queue.id), queue.counters.into());
        (Depth { ready, unsettled }, Stats { names: &QUEUE, counts })
    }

    pub fn of_exchange(&self, exchange: &ExchangeView) -> Stats {
        let counts = self.counts(Meter::Exchange(exchange.id), [exchange.received, exchange.routed, 0, 0]);
        Stats { names: &EXCHANGE, counts }
    }

    /// For a connection or a channel.
    pub fn of_traffic(&self, meter: Meter, traffic: impl Into<Reading>) -> Stats {
        Stats::of_traffic(self.counts(meter, traffic.into()))
    }

    pub fn of_broker(&self, api: &Api) -> Stats {
        self.of_traffic(Meter::Broker, traffic(api))
    }
}

/// A count's place in a reading, its field, and the field for its rate.
type Name = (usize, &'static str, &'static str);

const PUBLISH: Name = (0, "publish", "publish_details");
const DELIVER: Name = (1, "deliver", "deliver_details");
const DELIVER_GET: Name = (1, "deliver_get", "deliver_get_details");
const ACK: Name = (2, "ack", "ack_details");
const QUEUE: [Name; 5] = [PUBLISH, DELIVER, DELIVER_GET, ACK, (3, "redeliver", "redeliver_details")];
const TRAFFIC: [Name; 5] = [PUBLISH, DELIVER, DELIVER_GET, ACK, (3, "drop_unroutable", "drop_unroutable_details")];
const EXCHANGE: [Name; 2] = [(0, "publish_in", "publish_in_details"), (1, "publish_out", "publish_out_details")];
const DEPTH: [Name; 3] = [
    (0, "messages", "messages_details"),
    (1, "messages_ready", "messages_ready_details"),
    (2, "messages_unacknowledged", "messages_unacknowledged_details"),
];

/// RabbitMQ's `message_stats`.
pub struct Stats {
    names: &'static [Name],
    pub counts: [Count; 4],
}

impl Stats {
    /// Published, delivered, acked and unroutable.
    pub fn of_traffic(counts: [Count; 4]) -> Stats {
        Stats { names: &TRAFFIC, counts }
    }
}

impl Count {
    pub fn without(self, part: Count) -> Count {
        Count { total: self.total.saturating_sub(part.total), rate: (self.rate - part.rate).max(0.0) }
    }
}

#[derive(Serialize)]
struct Details {
    rate: f64,
}

impl Serialize for Stats {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(None)?;
        for (index, name, details) in self.names {
            let Count { total, rate } = self.counts[*index];
            map.serialize_entry(name, &total)?;
            map.serialize_entry(details, &Details { rate: (rate * 100.0).round() / 100.0 })?;
        }
        map.end()
    }
}

/// The messages in one queue or in several.
#[derive(Default)]
pub struct Depth {
    ready: Count,
    unsettled: Count,
}

impl AddAssign for Depth {
    fn add_assign(&mut self, other: Depth) {
        *self = Depth { ready: self.ready + other.ready, unsettled: self.unsettled + other.unsettled };
    }
}

impl Serialize for Depth {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let counts = [self.ready + self.unsettled, self.ready, self.unsettled, Count::default()];
        Stats { names: &DEPTH, counts }.serialize(out)
    }
}
