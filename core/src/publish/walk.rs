//! Follows a message through exchanges, to queues.

use super::directives::as_millis;
use crate::queue::Queue;
use crate::routing::{Exchange, Query, Route, Target};
use crate::vhost::Vhost;
use crate::{Explanation, Message, QueueRole, Result};
use foldhash::HashSet;
use std::sync::Arc;

/// What a walk comes upon.
pub(super) trait Visitor {
    /// Perhaps more than once for a queue.
    fn queue(&mut self, queue: &Arc<Queue>, by: Option<&Arc<Route>>);
    /// A binding to another exchange.
    fn link(&mut self, route: &Arc<Route>);
    fn alternate(&mut self, _of: &Exchange, _alternate: &Exchange) {}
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
        exchange.route(key, query, |route| {
            if !route.may_carry(key) {
                return;
            }
            has_matched = true;
            match &route.target {
                Target::Queue(queue) => visitor.queue(queue, Some(route)),
                Target::Exchange(next) => {
                    visitor.link(route);
                    pending.push(next.clone());
                }
            }
        });
    }
    if !has_matched
        && let Some(alternate) = exchange.alternate.read().as_ref().and_then(|name| vhost.find_exchange(name))
    {
        visitor.alternate(exchange, &alternate);
        pending.push(alternate);
    }
}

pub(crate) fn explain(vhost: &Vhost, message: &Message) -> Result<Explanation> {
    let first = vhost.exchange(&String::from_utf8_lossy(message.exchange()))?;
    let copies = message.copies();
    let mut explanation = Explanation::default();
    walk(vhost, &first, &Query::new(message, &vhost.node.formats), &copies, &mut explanation);
    explanation.queues.sort();
    explanation.queues.dedup();
    Ok(explanation)
}

impl Visitor for Explanation {
    fn queue(&mut self, queue: &Arc<Queue>, by: Option<&Arc<Route>>) {
        self.queues.push(queue.name().into());
        by.into_iter().for_each(|route| self.link(route));
    }

    fn link(&mut self, route: &Arc<Route>) {
        let binding = route.to_binding();
        // An exchange can find one binding several times in a row.
        if self.bindings.last() != Some(&binding) {
            self.bindings.push(binding);
        }
    }

    fn alternate(&mut self, of: &Exchange, alternate: &Exchange) {
        self.alternates.push((of.name().into(), alternate.name().into()));
    }

    fn delay(&mut self, exchange: &Exchange, delay: u64) {
        self.delays.push((exchange.name().into(), delay));
    }
}
