//! The consistent-hash exchange, by rendezvous hashing: each destination draws a lot for the key, and the best wins.
//! A lot depends only on the key and the destination's name, so a new one takes keys from the others and moves no
//! more, and a restart moves none.

use super::{Query, Route};
use crate::arguments::{Arguments, Invalid};
use crate::catalog::Id;
use foldhash::HashMap;
use siphasher::sip::SipHasher13;
use std::sync::Arc;

pub(super) struct HashRouter {
    input: Input,
    bound: Vec<Share>,
    /// Where each route is in `bound`.
    places: HashMap<Id, usize>,
}

#[derive(Clone)]
enum Input {
    Key,
    Header(Vec<u8>),
    Property(Property),
}

#[derive(Clone, Copy)]
enum Property {
    MessageId,
    CorrelationId,
    Timestamp,
}

struct Share {
    route: Arc<Route>,
    name_hash: u64,
    weight: f64,
}

fn hash(bytes: &[u8]) -> u64 {
    SipHasher13::new().hash(bytes)
}

impl HashRouter {
    pub fn new(arguments: Arguments<'_>) -> Result<HashRouter, Invalid> {
        let properties = [
            ("message_id", Property::MessageId),
            ("correlation_id", Property::CorrelationId),
            ("timestamp", Property::Timestamp),
        ];
        let input = match (arguments.bytes("hash-header")?, arguments.choice("hash-property", &properties)?) {
            (None, None) => Input::Key,
            (Some(header), None) => Input::Header(header.to_vec()),
            (None, Some(property)) => Input::Property(property),
            _ => return Err(Invalid::new("hash-header", "hash-header and hash-property are mutually exclusive")),
        };
        Ok(HashRouter { input, bound: Vec::new(), places: HashMap::default() })
    }

    /// A binding's key is its weight.
    pub fn weight(key: &[u8]) -> Result<u32, Invalid> {
        let weight = str::from_utf8(key).ok().and_then(|key| key.parse().ok()).filter(|weight| *weight > 0);
        weight.ok_or_else(|| Invalid::new("routing_key", "the binding key must be an integer above 0"))
    }

    pub fn set(&mut self, route: &Arc<Route>, is_present: bool) {
        if is_present {
            let weight = HashRouter::weight(&route.key).unwrap_or(1).into();
            self.places.insert(route.id, self.bound.len());
            self.bound.push(Share { route: route.clone(), name_hash: hash(route.target.name().as_bytes()), weight });
        } else if let Some(place) = self.places.remove(&route.id) {
            self.bound.swap_remove(place);
            self.places.extend(self.bound.get(place).map(|moved| (moved.route.id, place)));
        }
    }

    pub fn routes(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.bound.iter().map(|share| &share.route)
    }

    pub fn choose(&self, key: &[u8], query: &Query<'_>) -> Option<&Arc<Route>> {
        let text = |text: &Option<crate::Text<'_>>| hash(text.as_deref().unwrap_or_default());
        let input = match &self.input {
            Input::Key => hash(key),
            Input::Header(name) => {
                query.properties().headers.get(name).map_or(0, |value| hash(value.to_string().as_bytes()))
            }
            Input::Property(Property::MessageId) => text(&query.properties().message_id),
            Input::Property(Property::CorrelationId) => text(&query.properties().correlation_id),
            Input::Property(Property::Timestamp) => hash(&query.properties().timestamp.unwrap_or(0).to_le_bytes()),
        };
        let (mut best, mut winner) = (f64::NEG_INFINITY, self.bound.first()?);
        for share in &self.bound {
            let product = u128::from(input ^ share.name_hash) * u128::from(share.name_hash.rotate_left(32) | 1);
            let uniform = ((product as u64 ^ (product >> 64) as u64) >> 1) as i64 as f64 * (1.0 / i64::MAX as f64);
            // ln x is at most x - 1, which rules out nearly all without a logarithm.
            if uniform - 1.0 > best * share.weight
                && let lot = uniform.ln() / share.weight
                && lot > best
            {
                (best, winner) = (lot, share);
            }
        }
        Some(&winner.route)
    }
}
