//! An address as a client of any protocol would write it. The adapters do the reading.

use crate::http::error::{ApiError, Result};
use crate::http::json::text;
use serde::Deserialize;
use trivium_core::{Syntax, TOPIC_EXCHANGE};
use trivium_mqtt::address::{key_for_topic, pattern_for_filter};
use trivium_stomp::address::route_for_destination;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    Amqp,
    Mqtt,
    Stomp,
}

#[derive(Deserialize)]
pub struct Address {
    protocol: Protocol,
    address: String,
    /// Only AMQP names one apart from the address.
    exchange: Option<String>,
}

pub struct Route {
    pub exchange: String,
    pub key: Vec<u8>,
    pub delay: Option<u64>,
}

impl Address {
    /// As the place to publish to.
    pub fn route(&self) -> Result<Route> {
        let Address { protocol, address, exchange } = self;
        let route = match (protocol, exchange) {
            (Protocol::Amqp, _) => {
                let exchange = exchange.as_deref().unwrap_or(TOPIC_EXCHANGE).into();
                Ok(Route { exchange, key: address.as_bytes().into(), delay: None })
            }
            (_, Some(_)) => Err("only AMQP takes an exchange".into()),
            (Protocol::Mqtt, None) => {
                key_for_topic(address).map(|(key, delay)| Route { exchange: TOPIC_EXCHANGE.into(), key, delay })
            }
            (Protocol::Stomp, None) => route_for_destination(address).map(|(exchange, key)| Route {
                exchange: text(&exchange),
                key,
                delay: None,
            }),
        };
        route.map_err(|why| self.refusal(why))
    }

    /// As what to subscribe to: an exchange, and a pattern with its syntax.
    pub fn pattern(&self) -> Result<(String, Vec<u8>, Syntax)> {
        let syntax = if self.protocol == Protocol::Mqtt { Syntax::Filter } else { Syntax::Binding };
        match self.route() {
            Ok(Route { exchange, key, .. }) => Ok((exchange, key, syntax)),
            Err(_) if syntax == Syntax::Filter && self.exchange.is_none() => {
                Ok((TOPIC_EXCHANGE.into(), pattern_for_filter(&self.address).map_err(|why| self.refusal(why))?, syntax))
            }
            Err(error) => Err(error),
        }
    }

    fn refusal(&self, why: String) -> ApiError {
        ApiError::bad_request(format!("'{}' can't be used: {why}", self.address))
    }
}
