//! The broker's figures as topics and texts.

use super::counters::{Counters, NAMES, Traffic};
use crate::codec::topic;
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use trivium_core::{Broker, PRODUCT, VERSION};

/// Totals walk every queue, so subscribers share a sample for this long.
const SAMPLE_LIFE: Duration = Duration::from_secs(1);

const LOAD_MINUTES: [f64; 3] = [1.0, 5.0, 15.0];

/// Routing keys and their values. Every sample has the same keys, in the same order.
pub type Figures = Arc<[(Vec<u8>, String)]>;

pub struct Statistics {
    started: Instant,
    traffic: Counters,
    connections: AtomicU64,
    connected: AtomicU64,
    most_connected: AtomicU64,
    sample: Mutex<Sample>,
}

struct Sample {
    taken: Instant,
    figures: Figures,
    loads: HashMap<&'static str, Load>,
}

/// Moving averages of how much a count grows in a minute.
#[derive(Default)]
struct Load {
    count: u64,
    averages: [f64; LOAD_MINUTES.len()],
}

impl Load {
    fn update(&mut self, count: u64, elapsed: Duration) {
        let minutes = elapsed.as_secs_f64().max(1.0) / 60.0;
        let rate = count.saturating_sub(self.count) as f64 / minutes;
        for (average, span) in self.averages.iter_mut().zip(LOAD_MINUTES) {
            *average = rate + (*average - rate) * (-minutes / span).exp();
        }
        self.count = count;
    }
}

impl Statistics {
    pub fn new() -> Statistics {
        let started = Instant::now();
        let sample = Mutex::new(Sample { taken: started, figures: Figures::default(), loads: HashMap::default() });
        let (traffic, connections, connected, most_connected) = Default::default();
        Statistics { started, traffic, connections, connected, most_connected, sample }
    }

    #[inline]
    pub fn count(&self, traffic: &Traffic) {
        self.traffic.add(traffic);
    }

    pub fn count_arrival(&self) {
        self.connections.fetch_add(1, Relaxed);
        self.most_connected.fetch_max(self.connected.fetch_add(1, Relaxed) + 1, Relaxed);
    }

    pub fn count_departure(&self) {
        self.connected.fetch_sub(1, Relaxed);
    }

    pub fn figures(&self, broker: &Broker, now: Instant) -> Figures {
        let mut sample = self.sample.lock();
        if sample.figures.is_empty() || now >= sample.taken + SAMPLE_LIFE {
            sample.figures = self.measure(broker, now, &mut sample);
            sample.taken = now;
        }
        sample.figures.clone()
    }

    fn measure(&self, broker: &Broker, now: Instant, sample: &mut Sample) -> Figures {
        let (totals, connected) = (broker.own_totals(), self.connected.load(Relaxed));
        let mut figures = Vec::new();
        let mut put = |name: &str, value| figures.push((topic::swapped(format!("$SYS/broker/{name}")), value));
        put("version", format!("{PRODUCT} version {VERSION}"));
        put("uptime", format!("{} seconds", (now - self.started).as_secs()));
        let gauges = [
            ("clients/connected", connected),
            ("clients/active", connected),
            ("clients/disconnected", totals.absent_subscribers),
            ("clients/inactive", totals.absent_subscribers),
            ("clients/total", connected + totals.absent_subscribers),
            ("clients/maximum", self.most_connected.load(Relaxed)),
            ("subscriptions/count", totals.bindings),
            ("retained messages/count", totals.retained),
            ("messages/stored", totals.messages),
            ("store/messages/count", totals.messages),
            ("store/messages/bytes", totals.message_bytes),
            ("publish/messages/dropped", totals.shed),
            ("heap/current", totals.resident_bytes),
        ];
        gauges.into_iter().for_each(|(name, number)| put(name, number.to_string()));
        let mut rates = vec![("connections", self.connections.load(Relaxed)), ("publish/dropped", totals.shed)];
        for ((name, rate), count) in NAMES.into_iter().zip(self.traffic.read()) {
            put(name, count.to_string());
            rates.extend(rate.map(|name| (name, count)));
        }
        for (name, count) in rates {
            let load = sample.loads.entry(name).or_default();
            load.update(count, now - sample.taken);
            for (average, span) in load.averages.iter().zip(LOAD_MINUTES) {
                put(&format!("load/{name}/{span}min"), format!("{average:.2}"));
            }
        }
        figures.into()
    }
}
