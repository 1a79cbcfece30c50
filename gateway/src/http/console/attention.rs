//! What in a vhost needs an operator's attention.

use crate::http::auth::Operator;
use crate::http::error::Result;
use crate::http::extract::Path;
use crate::http::members::name_at;
use axum::Json;
use parking_lot::Mutex;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::HashMap;
use trivium_core::{Millis, QueueRole, QueueView};

const MAX_FINDINGS: usize = 8;
/// How long a backlog that rose counts as growing.
const GROWING_FOR: Millis = 60_000;
/// How long lost messages are news.
const NEWS_FOR: Millis = 300_000;

/// The most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Minority,
    Down,
    Shortage,
    Growing,
    Shed,
    Unroutable,
    Waiting,
}

#[derive(Serialize)]
struct Finding<N> {
    kind: Kind,
    name: N,
    count: u64,
    rose_ms_ago: Option<Millis>,
}

#[derive(Serialize)]
pub struct Findings {
    findings: Vec<Finding<String>>,
    omitted: usize,
}

/// For each vhost, the counts that its last request saw.
#[derive(Default)]
pub struct Trends(Mutex<HashMap<String, Counts>>);

/// By the id of a queue or an exchange.
type Counts = HashMap<(Kind, u64), Trend>;

#[derive(Clone, Copy)]
struct Trend {
    count: u64,
    first_seen_at: Millis,
    rose_at: Option<Millis>,
}

/// Compares this request's counts with the last one's.
struct Comparison<'a> {
    before: Option<&'a Counts>,
    after: Counts,
    now: Millis,
}

impl Comparison<'_> {
    fn note(&mut self, kind: Kind, id: u64, count: u64) -> Trend {
        let trend = match self.before.and_then(|before| before.get(&(kind, id))) {
            Some(known) if count > known.count => Trend { count, rose_at: Some(self.now), ..*known },
            Some(known) => Trend { count, ..*known },
            None => Trend { count, first_seen_at: self.now, rose_at: None },
        };
        self.after.insert((kind, id), trend);
        trend
    }

    fn backlog<'n>(&mut self, queue: &'n QueueView) -> Option<Finding<&'n str>> {
        if queue.ready == 0 || !queue.consumers.is_empty() || queue.spec.role == QueueRole::Delay {
            return None;
        }
        let rose_ms_ago = self.note(Kind::Waiting, queue.id, queue.ready).rose_at.map(|at| self.now.saturating_sub(at));
        let kind = match rose_ms_ago {
            Some(..GROWING_FOR) => Kind::Growing,
            // Keeping messages for a subscriber that is away is what these are for.
            _ if queue.spec.role.is_subscriber() => return None,
            _ => Kind::Waiting,
        };
        Some(Finding { kind, name: &queue.spec.name, count: queue.ready, rose_ms_ago })
    }

    fn loss<'n>(&mut self, kind: Kind, id: u64, name: &'n str, count: u64) -> Option<Finding<&'n str>> {
        let Trend { first_seen_at, rose_at, .. } = (count > 0).then(|| self.note(kind, id, count))?;
        let rose_ms_ago = rose_at.map(|at| self.now.saturating_sub(at));
        (self.now < rose_at.unwrap_or(first_seen_at) + NEWS_FOR).then_some(Finding { kind, name, count, rose_ms_ago })
    }
}

pub async fn list(operator: Operator, Path(vhost): Path<String>) -> Result<Json<Findings>> {
    operator.check_vhost(&vhost)?;
    let broker = &operator.api.broker;
    let (queues, exchanges) = (broker.queues(&vhost)?, broker.exchanges(&vhost)?);
    let shortage = broker.shortage().map(|shortage| shortage.to_string());

    let mut found = Vec::from_iter(shortage.as_deref().map(|name| {
        let blocked =
            broker.connections().into_iter().filter(|connection| connection.is_blocked && *connection.vhost == vhost);
        Finding { kind: Kind::Shortage, name, count: blocked.count() as u64, rose_ms_ago: None }
    }));
    let members = operator.api.members();
    let down: Vec<_> = members.nodes().filter(|node| node.state == "down").map(|node| name_at(&node.address)).collect();
    found.extend(down.iter().map(|name| Finding { kind: Kind::Down, name: &**name, count: 1, rose_ms_ago: None }));
    if !members.has_majority() {
        let count = queues.iter().filter(|queue| queue.node.is_none()).count() as u64;
        found.push(Finding { kind: Kind::Minority, name: members.own_name(), count, rose_ms_ago: None });
    }
    let mut trends = operator.api.console.trends.0.lock();
    let mut comparison = Comparison { before: trends.get(&vhost), after: Counts::new(), now: broker.now() };
    for queue in &queues {
        found.extend(comparison.backlog(queue));
        found.extend(comparison.loss(Kind::Shed, queue.id, &queue.spec.name, queue.counters.shed));
    }
    for exchange in &exchanges {
        let unroutable = exchange.received.saturating_sub(exchange.routed);
        found.extend(comparison.loss(Kind::Unroutable, exchange.id, &exchange.spec.name, unroutable));
    }
    let counts = comparison.after;
    trends.insert(vhost, counts);
    trends.retain(|vhost, _| broker.has_vhost(vhost));
    drop(trends);

    found.sort_unstable_by_key(|finding| (finding.kind, Reverse(finding.count), finding.name));
    let omitted = found.len().saturating_sub(MAX_FINDINGS);
    let shown = found.into_iter().take(MAX_FINDINGS);
    let findings =
        shown.map(|Finding { kind, name, count, rose_ms_ago }| Finding { kind, name: name.into(), count, rose_ms_ago });
    Ok(Json(Findings { findings: findings.collect(), omitted }))
}
