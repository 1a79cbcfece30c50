//! Counts and their rates, in RabbitMQ's fields.

use super::{Api, blocking};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use std::ops::{Add, AddAssign};
use trivium_core::{ExchangeView, QueueView, Rates, Reading, SAMPLING_PERIOD};

pub async fn keep_sampling(api: Api) {
    loop {
        let broker = api.broker.clone();
        _ = blocking(move || {
            broker.sample_meters();
            Ok(())
        })
        .await;
        tokio::time::sleep(SAMPLING_PERIOD).await;
    }
}

/// A number, and its change per second.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub total: u64,
    rate: f64,
}

pub fn counts(reading: impl Into<Reading>, rates: Rates) -> [Count; 4] {
    let reading = reading.into();
    std::array::from_fn(|index| Count { total: reading[index], rate: rates[index].into() })
}

impl Add for Count {
    type Output = Count;

    fn add(self, other: Count) -> Count {
        Count { total: self.total + other.total, rate: self.rate + other.rate }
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

    pub fn of_queue(queue: &QueueView) -> Stats {
        Stats { names: &QUEUE, counts: counts(queue.counters, queue.rates) }
    }

    pub fn of_exchange(exchange: &ExchangeView) -> Stats {
        Stats { names: &EXCHANGE, counts: counts([exchange.received, exchange.routed, 0, 0], exchange.rates) }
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

impl Depth {
    /// `None` while the queue is down.
    pub fn of(queue: &QueueView) -> Option<Depth> {
        let [ready, unsettled, ..] = counts([queue.ready, queue.unsettled, 0, 0], queue.depth_rates);
        queue.node.map(|_| Depth { ready, unsettled })
    }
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
