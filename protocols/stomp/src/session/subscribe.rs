//! SUBSCRIBE and UNSUBSCRIBE, and the subscriptions that `reply-to` implies.

use super::answers::{Answer, ReceiptId};
use super::link::{Link, Phase};
use super::queues;
use super::refusal::{Refusal, Result, flag};
use super::subscriptions::{Acks, Subscription, Tag};
use crate::codec::{BadDestination, Destination, Frame, excerpt, number};
use trivium_core::session::Output;
use trivium_core::{
    AckMode, Binding, Completion, DeleteIf, Settlement, SubscribeOptions, SubscriptionId, TOPIC_EXCHANGE, Table, Tags,
};

/// A subscription whose queue is ready.
pub struct Start {
    subscription: Subscription,
    options: SubscribeOptions,
}

impl Link {
    pub fn subscribe(&mut self, frame: &Frame<'_>, output: &mut Output) -> Result<()> {
        let raw = frame.raw("destination");
        let raw = raw.ok_or_else(|| Refusal::missing_header("Missing destination", "destination"))?;
        let tag = frame.raw("id").map_or_else(|| Tag::of_destination(raw), Tag::of_id);
        if self.subscriptions.find(&tag).is_some() {
            let detail = format!("'{}' names a subscription already", excerpt(tag.id().unwrap_or(raw)));
            return Err(Refusal::mild("Duplicated subscription identifier", detail));
        }
        let (acks, options) = options(frame)?;
        let text = frame.unescape(raw);
        let destination = Destination::parse(&text).map_err(|why| Refusal::bad_destination(&text, why))?;
        let wants_retained = flag("retained", frame.raw("retained"))? == Some(true);
        let is_topic =
            matches!(&destination, Destination::Exchange { name, .. } if **name == *TOPIC_EXCHANGE.as_bytes());
        if wants_retained && !is_topic {
            return Err(Refusal::fatal("Invalid header", "retained:true needs a /topic/ destination"));
        }

        let (queue, completion) = match &destination {
            Destination::Queue(name) => {
                let queue = self.channel.ensure_queue(queues::shared(frame, name)?)?;
                (queue.name, queue.completion)
            }
            Destination::Address(name) => (queues::text_name(name)?, Completion::DONE),
            Destination::Exchange { name, key } => self.bind_queue(frame, name, key, wants_retained)?,
            Destination::TempQueue => return Err(Refusal::bad_destination(&text, BadDestination::TempQueue)),
        };
        let owns_queue = matches!(destination, Destination::Exchange { .. });
        let subscription = Subscription { tag, acks, destination: raw.into(), queue, owns_queue };
        let start = Start { subscription, options };
        let Some(receipt) = frame.raw("receipt") else {
            self.hold_answers(completion);
            return self.start(start).map(drop);
        };
        self.phase = Phase::Subscribing;
        self.answer_after(Answer::Subscribed(Box::new((start, ReceiptId::from_slice(receipt)))), completion);
        self.flush();
        self.answer(output);
        Ok(())
    }

    fn bind_queue(
        &mut self,
        frame: &Frame<'_>,
        exchange: &[u8],
        key: &[u8],
        wants_retained: bool,
    ) -> Result<(String, Completion)> {
        let source = queues::text_name(exchange)?;
        let queue = self.channel.ensure_queue(queues::subscription(frame, exchange, key)?)?;
        let destination = trivium_core::Destination::Queue(queue.name.clone());
        let binding = Binding { source, destination, key: key.to_vec(), arguments: Table::default(), filter: None };
        let bound = match self.channel.bind(binding.clone()) {
            Ok(bound) => bound,
            Err(error) => {
                if queue.is_new {
                    let (_, _unawaited) = self.channel.delete_queue(&queue.name, DeleteIf::default())?;
                }
                return Err(error.into());
            }
        };
        if wants_retained {
            self.channel.send_retained(&binding)?;
        }
        Ok((queue.name, queue.completion.max(bound.completion)))
    }

    pub fn start(&mut self, Start { subscription, options }: Start) -> Result<SubscriptionId> {
        let id = self.channel.subscribe(&subscription.queue, options)?;
        self.subscriptions.insert(id, subscription);
        Ok(id)
    }

    /// The queue behind a `/temp-queue/` destination, which is made and subscribed to on first use.
    pub fn temp_queue(&mut self, destination: &[u8]) -> Result<&str> {
        let tag = Tag::of_id(destination);
        let id = match self.subscriptions.find(&tag) {
            Some(id) => id,
            None => {
                let queue = self.channel.generate_queue(queues::temporary())?.name;
                let subscription =
                    Subscription { tag, acks: Acks::Auto, destination: destination.into(), queue, owns_queue: true };
                self.start(Start { subscription, options: SubscribeOptions::default() })?
            }
        };
        Ok(self.subscriptions.get(id).map_or("", |active| &active.subscription.queue))
    }

    pub fn unsubscribe(&mut self, frame: &Frame<'_>) -> Result<()> {
        let (id, name) = match (frame.raw("id"), frame.raw("destination")) {
            (Some(id), _) => (self.subscriptions.find(&Tag::of_id(id)), id),
            (None, Some(destination)) => (self.subscriptions.find_by_destination(destination), destination),
            (None, None) => return Err(Refusal::missing_header("Missing destination or id", "id")),
        };
        let ends_for_good = queues::is_durable(frame)?;
        let Some((id, subscription)) = id.and_then(|id| Some((id, self.subscriptions.remove(id)?))) else {
            let detail = format!("there is no subscription '{}'", excerpt(name));
            return Err(Refusal::mild("No subscription found", detail));
        };
        // No ACK can name its deliveries any more. They go back first, so that the next consumer starts with them.
        self.channel.settle(Tags::Of(id), Settlement::Requeue)?;
        self.channel.cancel(id);
        let completion = match ends_for_good && subscription.owns_queue {
            true => self.channel.delete_queue(&subscription.queue, DeleteIf::default())?.1,
            false => Completion::DONE,
        };
        self.receipt_after(frame, completion);
        Ok(())
    }
}

fn options(frame: &Frame<'_>) -> Result<(Acks, SubscribeOptions)> {
    if frame.raw("selector").is_some_and(|selector| !selector.is_empty()) {
        return Err(Refusal::fatal("Invalid header", "selector is not supported: filter with a topic pattern instead"));
    }
    let (acks, ack) = match frame.raw("ack") {
        None | Some(b"auto") => (Acks::Auto, AckMode::Auto),
        Some(b"client") => (Acks::Cumulative, AckMode::Manual),
        Some(b"client-individual") => (Acks::Individual, AckMode::Manual),
        Some(other) => return Err(Refusal::invalid_header("ack", other, "auto, client or client-individual")),
    };
    let count = frame.raw("prefetch-count").unwrap_or(b"0");
    let prefetch = number(count).ok_or_else(|| Refusal::invalid_header("prefetch-count", count, "a whole number"))?;
    Ok((
        acks,
        SubscribeOptions {
            ack,
            prefetch,
            exclusive: false,
            arguments: queues::consumer_arguments(frame),
            name: frame.raw("id").map(excerpt).unwrap_or_default(),
        },
    ))
}
