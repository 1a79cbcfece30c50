//! The HTTP API.

mod definitions;
mod logins;
mod messages;
mod monitoring;
mod topology;

use crate::clients::http::Http;
use crate::harness::Broker;
use serde_json::Value;

fn start() -> (Broker, Http) {
    let broker = Broker::start();
    let api = Http::guest(&broker);
    (broker, api)
}

/// One field of each item in a list.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}
