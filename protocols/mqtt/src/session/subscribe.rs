//! SUBSCRIBE and UNSUBSCRIBE. Each filter is a binding to the session's queue.

use super::Turn;
use super::connection::Connection;
use super::lifetime::session_queue;
use super::share::Share;
use crate::codec::{Fault, Reason, Request, RetainHandling, Subscribe, Unsubscribe, topic};
use crate::sys::Feed;
use std::time::Instant;
use trivium_core::{Binding, Completion, Destination, Filter, Syntax, TOPIC_EXCHANGE, Table, TopicTrie};

/// What the connection must know about its filters beyond their bindings. Most sessions have none of it.
#[derive(Default)]
pub struct Interests {
    /// The filters that have a subscription identifier.
    pub identifiers: Option<TopicTrie<u32>>,
    pub shares: Vec<Share>,
    feed: Option<Feed>,
}

pub fn binding(queue: String, filter: &str, options: Filter) -> Binding {
    let (source, destination) = (TOPIC_EXCHANGE.to_owned(), Destination::Queue(queue));
    Binding { source, destination, key: topic::swapped(filter), arguments: Table::default(), filter: Some(options) }
}

impl Connection {
    pub fn on_subscribe(&mut self, subscribe: &Subscribe<'_>, turn: &mut Turn<'_>) {
        let mut completion = Completion::DONE;
        let results = subscribe.requests.iter().map(|request| {
            let added = self.add_filter(request, turn.now).inspect_err(|fault| {
                tracing::warn!(client_id = ?self.client_id, cause = ?fault.cause(), "refused an MQTT subscription");
            });
            completion = completion.max(added?);
            Ok(Reason(request.options.qos as u8))
        });
        let (results, mut packet) = (results.collect::<Vec<_>>(), Vec::new());
        self.encoder.suback(&mut packet, subscribe.id, &results);
        self.answer(packet, completion, turn);
    }

    fn add_filter(&mut self, request: &Request<'_>, now: Instant) -> Result<Completion, Fault> {
        let Request { filter, mut options, retain_handling } = *request;
        options.no_local |= self.is_bridge;
        options.retain_as_published |= self.is_bridge;
        let opened = self.open_queue()?;
        let binding = binding(session_queue(&self.client_id), filter, options);
        // The binding of a shared filter matches no topic. It is there so that the session remembers the filter.
        if topic::shared_filter(filter).is_some() {
            let joined = self.join_share(filter, options)?;
            return Ok(opened.max(joined).max(self.channel.bind(binding)?.completion));
        }
        let bound = self.channel.bind(binding.clone())?;
        self.note_filter(&binding.key, Some(options), now);
        if retain_handling == RetainHandling::Always || (retain_handling == RetainHandling::IfNew && bound.is_new) {
            self.channel.send_retained(&binding)?;
        }
        Ok(opened.max(bound.completion))
    }

    pub fn on_unsubscribe(&mut self, unsubscribe: &Unsubscribe<'_>, turn: &mut Turn<'_>) {
        let mut completion = Completion::DONE;
        let results = unsubscribe.filters.iter().map(|filter| {
            let (existed, removed) = self.remove_filter(filter, turn.now)?;
            completion = completion.max(removed);
            Ok(if existed { Reason::SUCCESS } else { Reason::NO_SUBSCRIPTION_EXISTED })
        });
        let (results, mut packet) = (results.collect::<Vec<_>>(), Vec::new());
        self.encoder.unsuback(&mut packet, unsubscribe.id, &results);
        self.answer(packet, completion, turn);
    }

    fn remove_filter(&mut self, filter: &str, now: Instant) -> Result<(bool, Completion), Fault> {
        if self.queue.is_none() {
            return Ok((false, Completion::DONE));
        }
        let binding = binding(session_queue(&self.client_id), filter, Filter::default());
        let (existed, unbound) = self.channel.unbind(&binding)?;
        self.note_filter(&binding.key, None, now);
        Ok((existed, unbound.max(self.leave_share(filter)?)))
    }

    /// Takes note of a filter that is not shared. Without options, it is gone.
    fn note_filter(&mut self, pattern: &[u8], options: Option<Filter>, now: Instant) {
        let id = options.map(|options| options.id).filter(|id| *id != 0);
        let wants_feed = options.is_some() && Feed::covers(pattern);
        if self.interests.is_none() && id.is_none() && !wants_feed {
            return;
        }
        let Interests { identifiers, feed, .. } = &mut **self.interests.get_or_insert_default();
        if id.is_some() || identifiers.is_some() {
            identifiers.get_or_insert_default().update(pattern, Syntax::Filter, |known| *known = id);
        }
        if wants_feed {
            feed.get_or_insert_with(|| Feed::new(now)).add(pattern, now);
        } else if Feed::covers(pattern) {
            feed.take_if(|feed| !feed.remove(pattern));
        }
    }

    /// The filters of the stored session, as the client wrote them.
    pub fn stored_filters(&mut self) -> Result<Vec<(String, Filter)>, Fault> {
        let bindings = self.channel.bindings_of(&session_queue(&self.client_id))?;
        let as_written =
            |binding: Binding| Some((String::from_utf8(topic::swapped(&binding.key)).ok()?, binding.filter?));
        Ok(bindings.into_iter().filter_map(as_written).collect())
    }

    pub fn restore_interests(&mut self, now: Instant) -> Result<Completion, Fault> {
        let mut completion = Completion::DONE;
        for (filter, options) in self.stored_filters()? {
            if topic::shared_filter(&filter).is_some() {
                completion = completion.max(self.rejoin_share(&filter, options)?);
            } else {
                self.note_filter(&topic::swapped(&filter), Some(options), now);
            }
        }
        Ok(completion)
    }

    pub fn next_report(&self) -> Option<Instant> {
        self.interests.as_ref()?.feed.as_ref().filter(|_| self.answers.is_none()).map(Feed::due)
    }

    /// Sends the figures under `$SYS` that are due.
    #[inline]
    pub fn send_report(&mut self, turn: &mut Turn<'_>) {
        let Some(feed) = self.interests.as_mut().and_then(|interests| interests.feed.as_mut()) else { return };
        for report in feed.take_due(&self.common, turn.now, !turn.output.is_full()) {
            if self.client.may_read_topic(&report.key) {
                self.courier().send_report(&report, turn);
            }
        }
    }
}
