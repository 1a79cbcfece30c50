//! One subscriber's view of the figures.

use super::figures::Figures;
use crate::Common;
use std::time::{Duration, Instant};
use trivium_core::{Syntax, TopicTrie};

const INTERVAL: Duration = Duration::from_secs(10);

pub struct Feed {
    /// Whether each filter is still to get its first values.
    filters: TopicTrie<bool>,
    fresh: Vec<Vec<u8>>,
    sent: Figures,
    due: Instant,
}

pub struct Report {
    pub key: Vec<u8>,
    pub value: String,
    /// A subscription starts with every value, marked as retained. After that it gets those that change.
    pub is_first: bool,
}

impl Feed {
    /// Whether a filter can match any figure.
    pub fn covers(pattern: &[u8]) -> bool {
        pattern.starts_with(b"$SYS.")
    }

    pub fn new(now: Instant) -> Feed {
        Feed { filters: TopicTrie::default(), fresh: Vec::new(), sent: Figures::default(), due: now }
    }

    pub fn add(&mut self, pattern: &[u8], now: Instant) {
        self.filters.update(pattern, Syntax::Filter, |is_fresh| *is_fresh = Some(true));
        self.fresh.push(pattern.to_vec());
        self.due = now;
    }

    /// Returns whether any filter is left.
    pub fn remove(&mut self, pattern: &[u8]) -> bool {
        self.filters.update(pattern, Syntax::Filter, |is_fresh| *is_fresh = None);
        self.filters.values().next().is_some()
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// A client whose output has no room misses its turn.
    pub fn take_due(&mut self, common: &Common, now: Instant, has_room: bool) -> Vec<Report> {
        if now < self.due {
            return Vec::new();
        }
        self.due = now + INTERVAL;
        if !has_room {
            return Vec::new();
        }
        let figures = common.statistics.figures(&common.broker, now);
        let reports = figures.iter().enumerate().filter_map(|(index, figure @ (key, value))| {
            let (mut is_wanted, mut is_first) = (false, false);
            self.filters.for_each_match(key, |is_fresh| (is_wanted, is_first) = (true, is_first | is_fresh));
            let is_news = is_first || self.sent.get(index) != Some(figure);
            (is_wanted && is_news).then(|| Report { key: key.clone(), value: value.clone(), is_first })
        });
        let reports = reports.collect();
        for pattern in self.fresh.drain(..) {
            self.filters.update(&pattern, Syntax::Filter, |is_fresh| *is_fresh = is_fresh.and(Some(false)));
        }
        self.sent = figures;
        reports
    }
}
