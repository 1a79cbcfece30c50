//! Follows a message through exchanges, to queues.

use super::directives::as_millis;
use crate::queue::Queue;
use crate::routing::{Exchange, Query, Route, Target};
use crate::vhost::Vhost;
use crate::{Filter, QueueRole};
use foldhash::HashSet;
use std::sync::Arc;

/// What a walk comes upon.
pub(super) trait Visitor {
    /// Perhaps more than once for a queue.
    fn queue(&mut self, queue: &Arc<Queue>, filter: Option<Filter>);
    /// An exchange that holds the message back for so many milliseconds.
    fn delay(&mut self, exchange: &Exchange, delay: u64);
}

/// `copies` are further keys to route by.
#[inline]
pub(super) fn walk(vhost: &Vhost, first: &Exchange, query: &Query<'_>, copies: &[Vec<u8>], visitor: &mut impl Visitor) {
    let mut pending = Vec::new();
    visit(vhost, first, query, copies, visitor, &mut pending);
    if !pending.is_empty() {
        let mut seen = HashSet::from_iter([first.id]);
        while let Some(next) = pending.pop() {
            if seen.insert(next.id) {
                visit(vhost, &next, query, copies, visitor, &mut pending);
            }
        }
    }
}

/// Further exchanges go to `pending`, so that no two are ever locked together.
fn visit(
    vhost: &Vhost,
    exchange: &Exchange,
    query: &Query<'_>,
    copies: &[Vec<u8>],
    visitor: &mut impl Visitor,
    pending: &mut Vec<Arc<Exchange>>,
) {
    if exchange.delays
        && let Some(delay @ 1..) = query.properties().headers.get("x-delay").and_then(as_millis)
    {
        return visitor.delay(exchange, delay);
    }
    let mut has_matched = false;
    for key in std::iter::once(query.message.key()).chain(copies.iter().map(Vec::as_slice)) {
        if exchange.is_default() {
            let queue = str::from_utf8(key).ok().and_then(|name| vhost.find_queue(name));
            queue
                .iter()
                .filter(|queue| queue.spec.role != QueueRole::Delay)
                .for_each(|queue| visitor.queue(queue, None));
            continue;
        }
        exchange.route(key, query, |route: &Route| {
            has_matched = true;
            match &route.target {
                Target::Queue(queue) => visitor.queue(queue, route.filter),
                Target::Exchange(next) => pending.push(next.clone()),
            }
        });
    }
    if !has_matched && let Some(alternate) = &exchange.alternate {
        pending.extend(vhost.find_exchange(alternate));
    }
}
