//! The last hour of the whole broker's figures, for the charts.

use crate::http::error::{ApiError, Result};
use crate::http::extract::Query;
use crate::http::{Api, blocking};
use axum::Json;
use axum::extract::State;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, VecDeque};
use std::time::Duration;
use trivium_core::Millis;
use trivium_core::cluster::NodeId;

const KEPT_SECONDS: u64 = 3600;
/// Between samples while nobody looks. A request takes one of its own, unless the last is `FRESH_FOR` old.
const INTERVAL: Duration = Duration::from_secs(10);
const FRESH_FOR: Millis = 1000;
/// A broker without traffic has its queues walked this seldom.
const IDLE_WALK: Millis = 60_000;
const MAX_POINTS: u64 = 200;

#[derive(Default)]
pub struct History {
    samples: Mutex<VecDeque<Sample>>,
    tally: Mutex<Tally>,
}

/// Adds up what each node's counts have risen by, so that the sums neither fall nor leap when one goes or returns.
#[derive(Default)]
struct Tally {
    /// Published and delivered, by node and by the entrance's place there.
    last: HashMap<(NodeId, usize), [u64; 2]>,
    sums: HashMap<String, [u64; 2]>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    time: Millis,
    #[serde(flatten)]
    activity: Activity,
    #[serde(skip)]
    walked_at: Millis,
    messages: u64,
    delayed: u64,
    queues: u64,
    memory: u64,
    disk_free: u64,
}

/// What costs next to nothing to read.
#[derive(Clone, Copy, PartialEq, Serialize)]
struct Activity {
    published: ByProtocol,
    delivered: ByProtocol,
    connections: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
struct ByProtocol {
    amqp: u64,
    mqtt: u64,
    stomp: u64,
    http: u64,
}

fn activity(api: &Api) -> Activity {
    // Held while the nodes are asked, or an older answer could be taken for a restart.
    let mut tally = api.console.history.tally.lock();
    let nodes = api.broker.nodes();
    for node in &nodes {
        for (place, (entrance, traffic)) in node.entrances.iter().enumerate() {
            let counts = [traffic.published, traffic.delivered];
            let before = tally.last.insert((node.id, place), counts).unwrap_or_default();
            let sums = tally.sums.entry(entrance.protocol.to_string()).or_default();
            *sums = [0, 1].map(|flow| sums[flow] + counts[flow].checked_sub(before[flow]).unwrap_or(counts[flow]));
        }
    }
    let [published, delivered] = [0, 1].map(|flow| {
        let sum = |protocol: &str| tally.sums.get(protocol).map_or(0, |sums| sums[flow]);
        ByProtocol { amqp: sum("amqp"), mqtt: sum("mqtt"), stomp: sum("stomp"), http: sum("http") }
    });
    Activity { published, delivered, connections: nodes.iter().map(|node| node.connections.open()).sum() }
}

/// Walks every queue.
fn measure(api: &Api, activity: Activity) -> Sample {
    let (time, totals) = (api.broker.now(), api.broker.totals());
    Sample {
        time,
        activity,
        walked_at: time,
        messages: totals.messages,
        delayed: totals.delayed,
        queues: totals.queues,
        memory: totals.resident_bytes,
        disk_free: api.broker.disk_space().map_or(0, |(free, _)| free),
    }
}

impl History {
    fn latest(&self) -> Option<Sample> {
        self.samples.lock().back().copied()
    }

    fn add(&self, sample: Sample) {
        let mut samples = self.samples.lock();
        if samples.back().is_none_or(|last| sample.time >= last.time + FRESH_FOR) {
            samples.push_back(sample);
        }
        while samples.pop_front_if(|oldest| oldest.time + KEPT_SECONDS * 1000 < sample.time).is_some() {}
    }
}

fn next_sample(api: &Api) -> Sample {
    let (activity, time) = (activity(api), api.broker.now());
    match api.console.history.latest() {
        Some(last) if last.activity == activity && time < last.walked_at + IDLE_WALK => Sample { time, ..last },
        _ => measure(api, activity),
    }
}

pub async fn record(api: Api) {
    loop {
        let sampled = api.clone();
        let sample = blocking(move || Ok(next_sample(&sampled))).await;
        sample.into_iter().for_each(|sample| api.console.history.add(sample));
        tokio::time::sleep(INTERVAL).await;
    }
}

#[derive(Deserialize)]
pub struct Period {
    seconds: Option<u64>,
}

#[derive(Serialize)]
pub struct Samples {
    samples: Vec<Sample>,
}

pub async fn list(State(api): State<Api>, Query(Period { seconds }): Query<Period>) -> Result<Json<Samples>> {
    let span = match seconds.unwrap_or(KEPT_SECONDS) {
        seconds @ 1..=KEPT_SECONDS => seconds * 1000,
        _ => return Err(ApiError::bad_request(format!("seconds must be from 1 to {KEPT_SECONDS}"))),
    };
    let (history, now) = (&api.console.history, api.broker.now());
    let latest =
        history.latest().filter(|last| now < last.time + FRESH_FOR).unwrap_or_else(|| measure(&api, activity(&api)));
    history.add(latest);
    let is_before = |sample: &&Sample| sample.time + span >= now && sample.time < latest.time;
    let mut samples: Vec<Sample> = history.samples.lock().iter().filter(is_before).copied().collect();
    // Thinned by the clock, so that a chart keeps its points from one answer to the next.
    samples.dedup_by_key(|sample| sample.time / (span / MAX_POINTS));
    samples.push(latest);
    Ok(Json(Samples { samples }))
}
