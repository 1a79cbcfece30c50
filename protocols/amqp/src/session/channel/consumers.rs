//! A channel's consumers, by tag and by subscription, and their prefetch.

use std::collections::BTreeMap;
use std::sync::Arc;
use trivium_core::SubscriptionId;

#[derive(Default)]
pub struct Consumers {
    by_subscription: Vec<Option<Consumer>>,
    by_tag: BTreeMap<Arc<[u8]>, SubscriptionId>,
    /// What the next consumer gets.
    prefetch: u16,
    /// Whether the prefetch was set after the latest consumer started.
    is_prefetch_new: bool,
}

struct Consumer {
    tag: Arc<[u8]>,
    prefetch: u16,
    /// Its prefetch before the last `basic.qos`.
    earlier_prefetch: u16,
}

impl Consumers {
    pub fn find(&self, tag: &[u8]) -> Option<SubscriptionId> {
        self.by_tag.get(tag).copied()
    }

    #[inline]
    pub fn tag(&self, subscription: SubscriptionId) -> &[u8] {
        self.by_subscription.get(subscription.0 as usize).and_then(Option::as_ref).map_or(&[], |consumer| &consumer.tag)
    }

    pub fn add(&mut self, tag: &[u8], subscription: SubscriptionId) {
        let (tag, index) = (Arc::<[u8]>::from(tag), subscription.0 as usize);
        if self.by_subscription.len() <= index {
            self.by_subscription.resize_with(index + 1, || None);
        }
        self.by_tag.insert(tag.clone(), subscription);
        self.by_subscription[index] = Some(Consumer { tag, prefetch: self.prefetch, earlier_prefetch: self.prefetch });
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        if let Some(consumer) = self.by_subscription.get_mut(subscription.0 as usize).and_then(Option::take) {
            self.by_tag.remove(&consumer.tag);
        }
    }

    /// Applies to running consumers too, as Celery expects of a broker that is not RabbitMQ.
    pub fn set_prefetch(&mut self, prefetch: u16, core: &mut trivium_core::Channel) {
        (self.prefetch, self.is_prefetch_new) = (prefetch, true);
        self.change_each(core, |_| prefetch);
    }

    /// The prefetch for a consumer that starts now. RabbitMQ's users give consumers different limits by a
    /// `basic.qos` before each, so the running ones get back what they had before it.
    pub fn claim_prefetch(&mut self, core: &mut trivium_core::Channel) -> u16 {
        if std::mem::take(&mut self.is_prefetch_new) {
            self.change_each(core, |consumer| consumer.earlier_prefetch);
        }
        self.prefetch
    }

    fn change_each(&mut self, core: &mut trivium_core::Channel, choose: impl Fn(&Consumer) -> u16) {
        for (id, consumer) in (0..).zip(&mut self.by_subscription) {
            let Some(consumer) = consumer else { continue };
            (consumer.earlier_prefetch, consumer.prefetch) = (consumer.prefetch, choose(consumer));
            if consumer.prefetch != consumer.earlier_prefetch {
                core.set_prefetch(SubscriptionId(id), consumer.prefetch.into());
            }
        }
    }
}
